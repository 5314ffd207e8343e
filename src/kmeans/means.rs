//! From the clusters' means to the next centres, and the means of several blocks as one.

use super::Metric;
use super::direction::normalise;
use crate::job::Job;
use crate::simd::{dispatch, first_undefined};

/// Each cluster's weight and, unless that is 0, the mean of its rows.
#[derive(Clone, Copy)]
pub(crate) struct Means<'a> {
    pub weights: &'a [f64],
    /// Cluster by cluster. Under cosine and Pearson distance the rows are normalised first.
    pub cells: &'a [f64],
}

impl<'a> Means<'a> {
    fn clusters(self) -> impl Iterator<Item = (f64, &'a [f64])> {
        let columns = self.cells.len() / self.weights.len();
        self.weights.iter().copied().zip(self.cells.chunks(columns))
    }

    pub fn are_finite(self, job: Job) -> bool {
        let mut filled = self.clusters().filter(|(weight, _)| *weight > 0.0);
        dispatch!(job.level, |_| filled.all(|(_, mean)| first_undefined(mean).is_none()))
    }

    /// A cluster that is empty, or whose directions cancel out, keeps its centre.
    pub fn move_centres(self, centres: &mut [f64], metric: Metric) {
        let mut point = vec![0.0; self.cells.len() / self.weights.len()];
        for (centre, (weight, mean)) in centres.chunks_mut(point.len()).zip(self.clusters()) {
            point.copy_from_slice(mean);
            if weight > 0.0 && normalise(&mut point, metric) {
                centre.copy_from_slice(&point);
            }
        }
    }

    /// The weights and cells of two blocks together. The mean of equal means is exactly that.
    #[cfg(feature = "python")]
    pub fn merge(self, other: Self) -> (Vec<f64>, Vec<f64>) {
        let (mut weights, mut cells) = (Vec::new(), Vec::with_capacity(self.cells.len()));
        for (own, other) in self.clusters().zip(other.clusters()) {
            let (heavy, light) = if own.0 >= other.0 { (own, other) } else { (other, own) };
            weights.push(heavy.0 + light.0);
            if light.0 == 0.0 {
                cells.extend(heavy.1);
                continue;
            }
            // The difference of the means themselves could overflow.
            let share = light.0 / (heavy.0 + light.0);
            cells.extend(heavy.1.iter().zip(light.1).map(|(a, b)| a + (b * share - a * share)));
        }
        (weights, cells)
    }
}
