//! How each merge's height compares with those just below it.

use super::{Dendrogram, safe_scale};
use crate::job::Job;
use crate::{Control, Result};

/// Statistics of the heights of one merge and of those within some depth below it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Inconsistency {
    /// Their mean.
    pub mean: f64,
    /// Their sample standard deviation.
    pub deviation: f64,
    /// How many they are.
    pub count: usize,
    /// The merge's own height as a z-score among them, or 0 if they are all equal.
    pub coefficient: f64,
}

const MERGES_PER_TASK: usize = 1024;

impl Dendrogram {
    /// The statistics of each merge over `depth` levels, its own included, as SciPy rounds them.
    ///
    /// Each merge takes time proportional to its `count`, which is below `2^depth`.
    ///
    /// ```
    /// # let rows = [[0.0, 2.0, 1.0, 2.0], [1.0, 3.0, 4.0, 3.0]];
    /// # let tree = clustrs::tree::Dendrogram::from_linkage_matrix(&rows)?;
    /// let top = tree.inconsistency(2, None)?[1];
    /// assert_eq!((top.mean, top.count), (2.5, 2));
    /// # Ok::<(), clustrs::Error>(())
    /// ```
    ///
    /// # Errors
    /// Only if cancelled.
    pub fn inconsistency(
        &self,
        depth: usize,
        control: Option<&Control>,
    ) -> Result<Vec<Inconsistency>> {
        let mut statistics = vec![Inconsistency::default(); self.merges().len()];
        let job = Job::new(control).sized(self.inconsistency_work(depth));
        job.begin("inconsistency", statistics.len());
        let tasks = self.merges().chunks(MERGES_PER_TASK);
        job.for_each(tasks.zip(statistics.chunks_mut(MERGES_PER_TASK)), |(merges, statistics)| {
            let (mut pending, mut heights) = (Vec::new(), Vec::new());
            for (top, statistics) in merges.iter().zip(statistics) {
                heights.clear();
                pending.push((top, 1));
                while let Some((merge, level)) = pending.pop() {
                    heights.push(merge.height);
                    for child in merge.children().into_iter().filter(|_| level < depth) {
                        pending.extend(self.merge_of(child).map(|child| (child, level + 1)));
                    }
                }
                *statistics = summarise(&heights);
                job.check()?;
            }
            job.advance(merges.len())
        })?;
        Ok(statistics)
    }

    pub(crate) fn inconsistency_work(&self, depth: usize) -> usize {
        self.leaves().saturating_mul(depth.clamp(1, self.leaves())).saturating_mul(16)
    }
}

/// `heights` starts with the merge's own. Summing from the end is SciPy's order: children first.
fn summarise(heights: &[f64]) -> Inconsistency {
    let scale = safe_scale(heights.iter().fold(0.0, |largest, height| height.abs().max(largest)));
    let scaled = heights.iter().rev().map(|height| height * scale);
    let (sum, squares) = scaled.fold((0.0, 0.0), |(sum, squares), x| (sum + x, squares + x * x));
    let count = heights.len() as f64;
    let mean = sum / count;
    let variance = (squares - sum * sum / count) / (count - 1.0);
    let (deviation, coefficient) = if variance > 0.0 {
        (variance.sqrt(), (heights[0] * scale - mean) / variance.sqrt())
    } else {
        (0.0, 0.0)
    };
    Inconsistency {
        mean: mean / scale,
        deviation: deviation / scale,
        count: heights.len(),
        coefficient,
    }
}
