//! The validated tree type.

/// One row of a linkage matrix. Leaves are `0..n`; merge `k` creates cluster `n + k`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Merge {
    /// One of the two clusters joined.
    pub left: usize,
    /// The other.
    pub right: usize,
    /// The distance between them.
    pub height: f64,
    /// The number of leaves in their union.
    pub size: usize,
}

/// A binary tree over one or more leaves, as the list of its merges.
#[derive(Clone, Debug, PartialEq)]
pub struct Dendrogram {
    merges: Vec<Merge>,
}

impl Dendrogram {
    /// For merges that form a tree by construction.
    pub(crate) fn from_valid_merges(merges: Vec<Merge>) -> Self {
        Self { merges }
    }

    /// The merges, children before parents.
    pub fn merges(&self) -> &[Merge] {
        &self.merges
    }

    /// The number of observations.
    pub fn leaves(&self) -> usize {
        self.merges.len() + 1
    }

    /// SciPy's linkage matrix, row by row: left, right, height, size.
    pub fn to_linkage_matrix(&self) -> Vec<[f64; 4]> {
        let row = |merge: &Merge| {
            [merge.left as f64, merge.right as f64, merge.height, merge.size as f64]
        };
        self.merges.iter().map(row).collect()
    }
}
