//! One block's side of k-means|| (Bahmani and others, 2012).

use super::{Metric, Nearest, Observations, nearest};
use crate::{Control, Matrix, Result, memory};

/// Each row's nearest among the rows that have been drawn so far, from any block.
#[derive(Default)]
pub(crate) struct Race {
    nearest: Option<Nearest>,
    drawn: usize,
}

impl Race {
    /// Takes in the rows that one more round drew.
    pub fn add(
        &mut self,
        rows: Observations,
        drawn: Matrix,
        control: Option<&Control>,
    ) -> Result<()> {
        let new = nearest(rows, drawn, control)?;
        match &mut self.nearest {
            None => self.nearest = Some(new),
            Some(known) => {
                let known = known.labels.iter_mut().zip(&mut known.distances);
                for ((label, least), (new, distance)) in
                    known.zip(new.labels.into_iter().zip(new.distances))
                {
                    if distance < *least {
                        (*label, *least) = (self.drawn as u32 + new, distance);
                    }
                }
            }
        }
        self.drawn += drawn.rows();
        Ok(())
    }

    /// A score for each row, given its uniform draw. The rows that score highest are a sample without
    /// replacement, in proportion to their weighted costs.
    ///
    /// It is the weighted cost over an exponential variate, which needs no total; and the root of
    /// that, which stays in range.
    pub fn scores(&self, rows: Observations, draws: &[f64]) -> Result<Vec<f64>> {
        memory::collect((0..rows.shape().0).zip(draws).map(|(row, draw)| {
            let variate = (-(-draw).ln_1p()).max(f64::EPSILON);
            let root_of_cost = match &self.nearest {
                None => 1.0,
                Some(nearest) if rows.metric == Metric::Euclidean => nearest.distances[row],
                Some(nearest) => nearest.distances[row].sqrt(),
            };
            (weight(rows, row) / variate).sqrt() * root_of_cost
        }))
    }

    /// For each row that was drawn, the weight of those to which it is the nearest.
    pub fn weights(&self, rows: Observations) -> Vec<f64> {
        let mut weights = vec![0.0; self.drawn];
        for (row, &label) in self.nearest.iter().flat_map(|nearest| &nearest.labels).enumerate() {
            weights[label as usize] += weight(rows, row);
        }
        weights
    }
}

fn weight(rows: Observations, row: usize) -> f64 {
    rows.weights.map_or(1.0, |weights| weights[row])
}
