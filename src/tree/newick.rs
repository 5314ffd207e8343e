//! Export to Newick, the format that phylogeny programs read.

use std::fmt::Write;

use super::Dendrogram;
use crate::{Error, Result};

/// What [`Dendrogram::to_newick`] writes besides the names.
#[derive(Clone, Copy, Debug, Default)]
pub struct NewickOptions<'a> {
    /// Puts each node at its full height. By default heights are halved, as by R's `ape`, so that
    /// the path between two tips is as long as their cophenetic distance.
    pub full_heights: bool,
    /// A label for each merge, such as its bootstrap support.
    pub merge_labels: Option<&'a [String]>,
}

enum Step {
    Open { node: usize, parent_height: f64 },
    Comma,
    Close { merge: usize, parent_height: Option<f64> },
}

impl Dendrogram {
    /// The tree as Newick text, in linear time.
    ///
    /// A name is quoted unless every reader would take it literally: a bare underscore, for one,
    /// stands for a blank. Branch lengths have all the digits that they need to be read back
    /// exactly, and are negative at an inversion.
    ///
    /// ```
    /// use clustrs::tree::{Dendrogram, NewickOptions};
    ///
    /// let tree = Dendrogram::from_linkage_matrix(&[[0.0, 1.0, 3.0, 2.0]])?;
    /// let text = tree.to_newick(&["E. coli", "K12"], NewickOptions::default())?;
    /// assert_eq!(text, "('E. coli':1.5,K12:1.5);");
    /// # Ok::<(), clustrs::Error>(())
    /// ```
    ///
    /// # Errors
    /// Unless there is one name for each leaf, and one label, if any, for each merge.
    pub fn to_newick(&self, names: &[impl AsRef<str>], options: NewickOptions) -> Result<String> {
        let (merges, leaves) = (self.merges(), self.leaves());
        if names.len() != leaves {
            return Err(Error::argument("names", format!("{} for {leaves} leaves", names.len())));
        }
        if let Some(labels) = options.merge_labels.filter(|labels| labels.len() != merges.len()) {
            let reason = format!("{} for {} merges", labels.len(), merges.len());
            return Err(Error::argument("merge labels", reason));
        }
        let scale = if options.full_heights { 1.0 } else { 0.5 };
        let mut text = String::new();
        let mut steps = vec![Step::Open { node: self.root(), parent_height: 0.0 }];
        while let Some(step) = steps.pop() {
            match step {
                Step::Open { node, parent_height } if node < leaves => {
                    write_label(&mut text, names[node].as_ref());
                    if leaves > 1 {
                        write_length(&mut text, scale * parent_height);
                    }
                }
                Step::Open { node, parent_height } => {
                    let (merge, is_root) = (node - leaves, text.is_empty());
                    let open = |node| Step::Open { node, parent_height: merges[merge].height };
                    let parent_height = (!is_root).then_some(parent_height);
                    text.push('(');
                    steps.push(Step::Close { merge, parent_height });
                    steps.extend([
                        open(merges[merge].right),
                        Step::Comma,
                        open(merges[merge].left),
                    ]);
                }
                Step::Comma => text.push(','),
                Step::Close { merge, parent_height } => {
                    text.push(')');
                    let label = options.merge_labels.map(|labels| &labels[merge]);
                    if let Some(label) = label.filter(|label| !label.is_empty()) {
                        write_label(&mut text, label);
                    }
                    if let Some(parent_height) = parent_height {
                        write_length(&mut text, scale * (parent_height - merges[merge].height));
                    }
                }
            }
        }
        text.push(';');
        Ok(text)
    }
}

fn write_label(text: &mut String, label: &str) {
    let plain = |letter: char| letter.is_alphanumeric() || "-.+/|".contains(letter);
    if !label.is_empty() && label.chars().all(plain) {
        text.push_str(label);
    } else {
        // The format has no way to write a line break inside a label.
        let label = label.replace('\'', "''").replace(['\n', '\r'], " ");
        text.extend(["'", &label, "'"]);
    }
}

fn write_length(text: &mut String, length: f64) {
    // `Debug` switches to an exponent where `Display` would write hundreds of zeros.
    write!(text, ":{length:?}").expect("a String accepts any write");
    if text.ends_with(".0") {
        text.truncate(text.len() - 2);
    }
}
