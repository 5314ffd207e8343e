//! The validated tree type, and the walks that the other modules share.

use crate::{Error, Result, memory};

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
///
/// A *node* is a leaf or a cluster, numbered as in [`Merge`]. No method recurses, so a tree of any
/// depth works. Unless a method says otherwise, it takes time and memory linear in the leaves.
///
/// ```
/// use clustrs::tree::Dendrogram;
///
/// let tree = Dendrogram::from_linkage_matrix(&[[0.0, 2.0, 1.0, 2.0], [1.0, 3.0, 4.0, 3.0]])?;
/// assert_eq!(tree.leaf_order(), [1, 0, 2]);
/// assert_eq!(tree.cut(2)?, [0, 1, 0]);
/// # Ok::<(), clustrs::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Dendrogram {
    merges: Vec<Merge>,
}

impl Dendrogram {
    /// For merges that form a tree by construction.
    pub(crate) fn from_valid_merges(merges: Vec<Merge>) -> Self {
        Self { merges }
    }

    /// Reads SciPy's linkage matrix: left, right, height, size. No rows stand for a single leaf.
    ///
    /// Sizes are recomputed. Heights may be negative, infinite or out of order.
    ///
    /// # Errors
    /// If a height is NaN, a size is negative or above the number of leaves, or a child is not a
    /// whole number, does not exist yet or was merged before.
    pub fn from_linkage_matrix(rows: &[[f64; 4]]) -> Result<Self> {
        let leaves = rows.len() + 1;
        // For the merges, and for the walk that follows.
        memory::ensure_room(leaves, 256)?;
        let mut merges = Vec::with_capacity(rows.len());
        // Zero marks a node that has been merged.
        let mut free_sizes = vec![1; leaves + rows.len()];
        for (merge, &[left, right, height, count]) in rows.iter().enumerate() {
            let invalid = |reason| Error::InvalidTree { merge, reason };
            let mut size = 0;
            for child in [left, right] {
                let node = child as usize;
                if node as f64 != child {
                    return Err(invalid(format!("joins {child}, which is not a cluster's number")));
                }
                if node >= leaves + merge {
                    return Err(invalid(format!("uses cluster {child} before it is formed")));
                }
                if free_sizes[node] == 0 {
                    return Err(invalid(format!("uses the same cluster, {node}, more than once")));
                }
                size += std::mem::take(&mut free_sizes[node]);
            }
            if height.is_nan() {
                return Err(invalid("has a height of NaN".into()));
            }
            // SciPy lets a lone merge state any size, and its users' fixtures rely on that.
            if leaves > 2 && (count < 0.0 || count > leaves as f64) {
                let fault = if count < 0.0 { "negative" } else { "excessive" };
                return Err(invalid(format!("counts {fault} observations: {count} of {leaves}")));
            }
            free_sizes[leaves + merge] = size;
            merges.push(Merge { left: left as usize, right: right as usize, height, size });
        }
        Ok(Self { merges })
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

    /// The node that holds every leaf.
    pub fn root(&self) -> usize {
        2 * self.merges.len()
    }

    /// The merge that formed `node`, or `None` if it is a leaf or lies beyond the root.
    #[inline]
    pub fn merge_of(&self, node: usize) -> Option<&Merge> {
        self.merges.get(node.wrapping_sub(self.leaves()))
    }

    /// The leaves from left to right, with each merge's `left` child drawn first.
    pub fn leaf_order(&self) -> Vec<usize> {
        self.order_from(&self.starts())
    }

    /// Whether some merge lies below one of its children, as centroid and median linkage allow.
    pub fn has_inversions(&self) -> bool {
        self.merges.iter().any(|merge| {
            let mut children = merge.children().into_iter().filter_map(|node| self.merge_of(node));
            children.any(|child| child.height > merge.height)
        })
    }

    /// For each merge, the greatest height at or below it.
    pub fn max_heights(&self) -> Vec<f64> {
        self.raise_to_subtree_maxima(self.merges.iter().map(|merge| merge.height).collect())
    }

    /// For each merge, the greatest of `values`, which has one for each merge, at or below it.
    ///
    /// # Errors
    /// If `values` has another length.
    pub fn subtree_maxima(&self, values: &[f64]) -> Result<Vec<f64>> {
        self.ensure_one_per_merge("values", values)?;
        Ok(self.raise_to_subtree_maxima(values.to_vec()))
    }

    fn raise_to_subtree_maxima(&self, mut values: Vec<f64>) -> Vec<f64> {
        for (row, merge) in self.merges.iter().enumerate() {
            for child in merge.children() {
                match values.get(child.wrapping_sub(self.leaves())) {
                    Some(&below) if below > values[row] => values[row] = below,
                    _ => {}
                }
            }
        }
        values
    }

    pub(super) fn ensure_one_per_merge(&self, name: &'static str, values: &[f64]) -> Result<()> {
        let (given, merges) = (values.len(), self.merges.len());
        if given != merges {
            return Err(Error::argument(name, format!("{given} values for {merges} merges")));
        }
        Ok(())
    }

    pub(super) fn ensure_leaves(&self, name: &'static str, observations: usize) -> Result<()> {
        let leaves = self.leaves();
        if observations != leaves {
            let reason =
                format!("they cover {observations} observations, but the tree has {leaves}");
            return Err(Error::argument(name, reason));
        }
        Ok(())
    }

    /// The number of leaves under `node`.
    #[inline]
    pub(crate) fn size(&self, node: usize) -> usize {
        self.merge_of(node).map_or(1, |merge| merge.size)
    }

    /// The height of `node`: zero for a leaf.
    #[inline]
    pub(crate) fn height(&self, node: usize) -> f64 {
        self.merge_of(node).map_or(0.0, |merge| merge.height)
    }

    /// Each cluster with its merge, parents before children.
    pub(crate) fn top_down(&self) -> impl Iterator<Item = (usize, &Merge)> {
        (self.leaves()..self.root() + 1).zip(&self.merges).rev()
    }

    /// For each node, the position of its first leaf in [`leaf_order`](Self::leaf_order).
    pub(crate) fn starts(&self) -> Vec<usize> {
        let mut starts = vec![0; self.root() + 1];
        for (node, merge) in self.top_down() {
            starts[merge.left] = starts[node];
            starts[merge.right] = starts[node] + self.size(merge.left);
        }
        starts
    }

    /// The leaves in the order of their `starts`.
    pub(crate) fn order_from(&self, starts: &[usize]) -> Vec<usize> {
        let mut order = vec![0; self.leaves()];
        for (leaf, &position) in starts[..self.leaves()].iter().enumerate() {
            order[position] = leaf;
        }
        order
    }
}

impl Merge {
    /// The two clusters joined: left, then right.
    #[inline]
    pub fn children(&self) -> [usize; 2] {
        [self.left, self.right]
    }
}
