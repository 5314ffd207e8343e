//! Cuts whose groups are numbered from 0 by first appearance.

use super::Dendrogram;
use crate::job::Job;
use crate::simd::dispatch;
use crate::{Control, Error, Result, memory};

/// The cuts that [`Dendrogram::cut_many`] makes.
#[derive(Clone, Copy, Debug)]
pub enum Cuts<'a> {
    /// One for each of these numbers of groups.
    Groups(&'a [usize]),
    /// One for each of these heights. A subtree stays whole if all its merges lie strictly below.
    Below(&'a [f64]),
}

/// Consecutive cuts in one task follow from each other, far faster than from the tree.
const CUTS_PER_TASK: usize = 64;

impl Dendrogram {
    /// Each leaf's group among exactly `groups`, made by the first `n - groups` merges.
    ///
    /// Groups count from 0 by first appearance. Ties and inversions make no difference.
    ///
    /// # Errors
    /// Unless `groups` is between 1 and the number of leaves.
    pub fn cut(&self, groups: usize) -> Result<Vec<usize>> {
        let applied = self.merges_for(groups)?;
        Ok(self.labels_where(|row| row < applied))
    }

    /// Each leaf's group, where a group is a largest subtree with no merge above `height`.
    ///
    /// Groups count from 0 by first appearance.
    ///
    /// ```
    /// # let rows = [[0.0, 2.0, 1.0, 2.0], [1.0, 3.0, 4.0, 3.0]];
    /// # let tree = clustrs::tree::Dendrogram::from_linkage_matrix(&rows)?;
    /// assert_eq!(tree.cut_at_height(1.0)?, [0, 1, 0]);
    /// # Ok::<(), clustrs::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `height` is NaN.
    pub fn cut_at_height(&self, height: f64) -> Result<Vec<usize>> {
        ensure_number("height", height)?;
        let tops = self.max_heights();
        Ok(self.labels_where(|row| tops[row] <= height))
    }

    /// Several cuts at once, as SciPy's `cut_tree` makes them: `n` labels for each, end to end.
    ///
    /// Merges apply from the lowest up, and among equal heights the deepest and leftmost first, so
    /// on ties the groups may differ from those of [`cut`](Self::cut). If the tree has inversions,
    /// a number of groups gives just what `cut` gives. Takes O(n log n) time, plus O(n) a cut.
    ///
    /// ```
    /// use clustrs::tree::{Cuts, Dendrogram};
    ///
    /// let tree = Dendrogram::from_linkage_matrix(&[[0.0, 2.0, 1.0, 2.0], [1.0, 3.0, 4.0, 3.0]])?;
    /// assert_eq!(tree.cut_many(Cuts::Groups(&[3, 2]), None)?, [0, 1, 2, 0, 1, 0]);
    /// # Ok::<(), clustrs::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for `cut` and `cut_at_height`, or if the labels do not fit in memory.
    pub fn cut_many(&self, cuts: Cuts, control: Option<&Control>) -> Result<Vec<usize>> {
        let (sequence, steps) = self.plan(cuts)?;
        let leaves = self.leaves();
        let mut ranks = vec![0; sequence.len()];
        sequence.iter().enumerate().for_each(|(rank, &row)| ranks[row] = rank);
        let mut some_leaf: Vec<usize> = (0..leaves).collect();
        self.merges().iter().for_each(|merge| some_leaf.push(some_leaf[merge.left]));

        let mut labels = memory::zeroed("the table of cuts", steps.len(), leaves)
            .map_err(|error| error.advising(|_| "ask only for the cuts that you need".into()))?;
        let job = Job::new(control).sized(labels.len());
        job.begin("cuts", steps.len());
        let tasks = steps.chunks(CUTS_PER_TASK).zip(labels.chunks_mut(CUTS_PER_TASK * leaves));
        job.for_each(tasks, |(steps, labels)| {
            let mut previous: Option<(usize, &[usize])> = None;
            for (&step, labels) in steps.iter().zip(labels.chunks_mut(leaves)) {
                match previous {
                    Some((done, before)) if done + 1 == step => {
                        let children = self.merges()[sequence[done]].children();
                        let [a, b] = children.map(|child| before[some_leaf[child]]);
                        dispatch!(job.level, |_| join_groups(before, a, b, labels));
                    }
                    _ => labels.copy_from_slice(&self.labels_where(|row| ranks[row] < step)),
                }
                previous = Some((step, labels));
                job.advance(1)?;
            }
            Ok(())
        })?;
        Ok(labels)
    }

    /// The order in which the merges apply, and how many of them each cut takes.
    fn plan(&self, cuts: Cuts) -> Result<(Vec<usize>, Vec<usize>)> {
        let tops = self.max_heights();
        let sequence = match cuts {
            Cuts::Groups(_) if self.has_inversions() => (0..tops.len()).collect(),
            _ => {
                let mut rows = self.rows_from_the_deepest();
                rows.sort_by(|&a, &b| tops[a].partial_cmp(&tops[b]).expect("no height is NaN"));
                rows
            }
        };
        let below = |&height: &f64| {
            ensure_number("height", height)?;
            Ok(sequence.partition_point(|&row| tops[row] < height))
        };
        let steps: Result<_> = match cuts {
            Cuts::Groups(counts) => counts.iter().map(|&groups| self.merges_for(groups)).collect(),
            Cuts::Below(heights) => heights.iter().map(below).collect(),
        };
        Ok((sequence, steps?))
    }

    /// The merges level by level towards the root, each level from left to right.
    fn rows_from_the_deepest(&self) -> Vec<usize> {
        let mut rows = Vec::with_capacity(self.merges().len());
        rows.extend(self.merges().len().checked_sub(1));
        for next in 0..self.merges().len() {
            let merge = self.merges()[rows[next]];
            rows.extend(merge.right.checked_sub(self.leaves()));
            rows.extend(merge.left.checked_sub(self.leaves()));
        }
        rows.reverse();
        rows
    }

    fn merges_for(&self, groups: usize) -> Result<usize> {
        let leaves = self.leaves();
        if !(1..=leaves).contains(&groups) {
            let reason = format!("{leaves} observations make 1 to {leaves} groups, not {groups}");
            return Err(Error::argument("number of groups", reason));
        }
        Ok(leaves - groups)
    }

    /// The labels after the merges that are `applied`, which include their children's.
    fn labels_where(&self, applied: impl Fn(usize) -> bool) -> Vec<usize> {
        const UNSEEN: usize = usize::MAX;
        let leaves = self.leaves();
        let mut owners: Vec<usize> = (0..=self.root()).collect();
        for (node, merge) in self.top_down().filter(|(node, _)| applied(node - leaves)) {
            owners[merge.left] = owners[node];
            owners[merge.right] = owners[node];
        }
        let (mut labels, mut groups) = (vec![UNSEEN; owners.len()], 0);
        let label = |&owner: &usize| {
            if labels[owner] == UNSEEN {
                labels[owner] = groups;
                groups += 1;
            }
            labels[owner]
        };
        owners[..leaves].iter().map(label).collect()
    }
}

/// Whether two lists of labels make the same groups, in O(n log k) time for `k` groups.
///
/// ```
/// assert!(clustrs::tree::same_groups(&[1, 7, 1], &['b', 'a', 'b'], None)?);
/// assert!(!clustrs::tree::same_groups(&[1, 2, 3], &[1, 2, 1], None)?);
/// # Ok::<(), clustrs::Error>(())
/// ```
///
/// # Errors
/// If memory is short, or the job is cancelled.
pub fn same_groups<A: Ord + Copy + Send, B: Ord + Copy + Send>(
    first: &[A],
    second: &[B],
    control: Option<&Control>,
) -> Result<bool> {
    let job = Job::new(control);
    let mut pairs = memory::collect(first.iter().copied().zip(second.iter().copied()))?;
    job.sort_in_steps(&mut pairs, &|a, b| a.0.cmp(&b.0))?;
    pairs.dedup();
    let first_decides = pairs.is_sorted_by(|a, b| a.0 < b.0);
    job.sort_in_steps(&mut pairs, &|a, b| a.1.cmp(&b.1))?;
    Ok(first.len() == second.len() && first_decides && pairs.is_sorted_by(|a, b| a.1 < b.1))
}

/// The labels once groups `a` and `b` are one, still numbered by first appearance.
#[inline(always)]
fn join_groups(before: &[usize], a: usize, b: usize, after: &mut [usize]) {
    let (kept, gone) = (a.min(b), a.max(b));
    for (new, &old) in after.iter_mut().zip(before) {
        *new = if old == gone { kept } else { old - usize::from(old > gone) };
    }
}

pub(super) fn ensure_number(name: &'static str, value: f64) -> Result<()> {
    if value.is_nan() {
        return Err(Error::argument(name, "it is NaN, but a cut needs a number"));
    }
    Ok(())
}
