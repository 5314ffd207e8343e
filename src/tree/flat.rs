//! Flat clusters by SciPy's criteria and in its numbering, and the nodes that lead them.

use std::collections::HashSet;
use std::hash::Hash;

use super::Dendrogram;
use super::cut::ensure_number;
use crate::{Error, Result};

/// When [`Dendrogram::flat_clusters`] keeps a subtree whole.
#[derive(Clone, Copy, Debug)]
pub enum Criterion {
    /// If its score is at most this.
    Threshold(f64),
    /// By the lowest threshold that leaves at most this many clusters. Tied scores leave fewer.
    ///
    /// The threshold is found by bisection over the merges, as in SciPy. If the scores do not rise
    /// from each merge to the next, it may not be the lowest.
    MaxClusters(usize),
}

/// The node whose leaves are exactly one flat cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leader<Label> {
    /// The node.
    pub node: usize,
    /// The cluster's label.
    pub label: Label,
}

impl Dendrogram {
    /// Each leaf's cluster, in the order of SciPy's `fcluster` but counting from 0.
    ///
    /// `scores` has one for each merge, and no merge should score below its children: pass
    /// [`max_heights`](Self::max_heights), or the [`subtree_maxima`](Self::subtree_maxima) of any
    /// statistic, such as the [`inconsistency`](Self::inconsistency) coefficient.
    ///
    /// ```
    /// use clustrs::tree::{Criterion, Dendrogram};
    ///
    /// let tree = Dendrogram::from_linkage_matrix(&[[1.0, 2.0, 1.0, 2.0], [0.0, 3.0, 4.0, 3.0]])?;
    /// assert_eq!(tree.flat_clusters(&tree.max_heights(), Criterion::MaxClusters(2))?, [1, 0, 0]);
    /// # Ok::<(), clustrs::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `scores` has the wrong length, the threshold is NaN or no cluster is allowed.
    pub fn flat_clusters(&self, scores: &[f64], criterion: Criterion) -> Result<Vec<usize>> {
        self.ensure_one_per_merge("criterion", scores)?;
        let threshold = match criterion {
            Criterion::Threshold(threshold) => threshold,
            Criterion::MaxClusters(0) => {
                return Err(Error::argument("number of clusters", "it must be at least 1"));
            }
            Criterion::MaxClusters(most) if most >= self.leaves() => {
                return Ok((0..self.leaves()).collect());
            }
            Criterion::MaxClusters(most) => self.threshold_for(scores, most),
        };
        ensure_number("threshold", threshold)?;
        let mut labels = vec![usize::MAX; self.root() + 1];
        for (label, node) in self.whole_subtrees(scores, threshold).enumerate() {
            labels[node] = label;
        }
        for (node, merge) in self.top_down() {
            for child in merge.children() {
                labels[child] = labels[child].min(labels[node]);
            }
        }
        labels.truncate(self.leaves());
        Ok(labels)
    }

    fn threshold_for(&self, scores: &[f64], most: usize) -> f64 {
        let (mut low, mut high) = (0, scores.len());
        while low < high {
            let row = (low + high - 1) / 2;
            if self.whole_subtrees(scores, scores[row]).nth(most).is_some() {
                low = row + 1;
            } else {
                high = row;
            }
        }
        // Only a root that scores NaN is never kept whole.
        scores.get(high).copied().unwrap_or(f64::NAN)
    }

    /// The largest subtrees that score at most `threshold`: depth first, clusters before leaves.
    fn whole_subtrees(&self, scores: &[f64], threshold: f64) -> impl Iterator<Item = usize> {
        let (leaves, mut pending) = (self.leaves(), vec![self.root()]);
        std::iter::from_fn(move || {
            loop {
                let node = pending.pop()?;
                if node < leaves || scores[node - leaves] <= threshold {
                    return Some(node);
                }
                pending.extend(match self.merges()[node - leaves].children() {
                    [left, right] if left < leaves && right >= leaves => [left, right],
                    [left, right] => [right, left],
                });
            }
        })
    }

    /// The node that leads each of the flat clusters in `labels`, in the order of SciPy's
    /// `leaders`.
    ///
    /// ```
    /// # let rows = [[0.0, 2.0, 1.0, 2.0], [1.0, 3.0, 4.0, 3.0]];
    /// # let tree = clustrs::tree::Dendrogram::from_linkage_matrix(&rows)?;
    /// let leaders = tree.leaders(&["a", "b", "a"])?;
    /// assert_eq!((leaders[1].node, leaders[1].label), (3, "a"));
    /// # Ok::<(), clustrs::Error>(())
    /// ```
    ///
    /// # Errors
    /// Unless there is a label for each leaf, and each cluster is a whole subtree.
    pub fn leaders<Label: Copy + Eq + Hash>(&self, labels: &[Label]) -> Result<Vec<Leader<Label>>> {
        self.ensure_leaves("labels", labels.len())?;
        let mut shared: Vec<Option<Label>> = labels.iter().copied().map(Some).collect();
        for merge in self.merges() {
            shared.push(shared[merge.left].filter(|_| shared[merge.left] == shared[merge.right]));
        }
        let leader = |node: usize| shared[node].map(|label| Leader { node, label });
        let mut leaders = Vec::from_iter(leader(self.root()));
        let mut pending = vec![self.root()];
        while let Some(node) = pending.pop() {
            if let (None, Some(merge)) = (shared[node], self.merge_of(node)) {
                leaders.extend([merge.right, merge.left].into_iter().filter_map(leader));
                pending.extend(merge.children());
            }
        }
        leaders.reverse();
        let mut seen = HashSet::new();
        if let Some(Leader { node, .. }) = leaders.iter().find(|leader| !seen.insert(leader.label))
        {
            let reason = format!(
                "they are not a cut of this tree: the cluster at node {node} has members elsewhere"
            );
            return Err(Error::argument("labels", reason));
        }
        Ok(leaders)
    }
}
