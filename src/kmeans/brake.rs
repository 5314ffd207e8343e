//! The rule by which a run stops early.

use super::rows::Rows;
use super::sums::Sums;
use super::{Metric, Options, exact};
use crate::job::Job;
use crate::search::screen::length;
use crate::{Result, memory};

/// Decides when progress has become too slow, mostly without a pass over the rows.
pub(super) struct Brake {
    tolerance: f64,
    shift_tolerance: Option<f64>,
    /// What the last move of the centres saved.
    saving: f64,
    /// The sum of the centres' squared shifts in that move.
    shift: f64,
    /// The cost when it was last measured, which it has not exceeded since.
    ceiling: f64,
    variance: Option<f64>,
}

impl Brake {
    pub fn new(options: &Options) -> Self {
        let Options { tolerance, shift_tolerance, .. } = *options;
        Self {
            tolerance,
            shift_tolerance,
            saving: 0.0,
            shift: 0.0,
            ceiling: f64::INFINITY,
            variance: None,
        }
    }

    pub fn note_move(
        &mut self,
        rows: &Rows,
        sums: &Sums,
        before: &[f64],
        after: &[f64],
        relocated: bool,
    ) {
        (self.saving, self.shift) = (if relocated { f64::INFINITY } else { 0.0 }, 0.0);
        let moves = before.chunks(rows.columns).zip(after.chunks(rows.columns));
        for ((before, after), (mean, &weight)) in
            moves.zip(sums.means.chunks(rows.columns).zip(&sums.weights))
        {
            if before != after {
                let shift = exact::plain_squared(exact::offsets(before, after), rows.zoom);
                let is_euclidean = rows.given.metric == Metric::Euclidean;
                self.saving +=
                    shift * weight * if is_euclidean { 1.0 } else { length(mean.iter().copied()) };
                self.shift += shift;
            }
        }
    }

    pub fn applies(
        &mut self,
        rows: &Rows,
        centres: &[f64],
        before: &[u32],
        after: &[u32],
        job: Job,
    ) -> Result<bool> {
        let moves_far = |brake: &Self| {
            brake
                .shift_tolerance
                .zip(brake.variance)
                .is_some_and(|(share, variance)| brake.shift > share * variance)
        };
        if self.saving >= self.tolerance * self.ceiling || moves_far(self) {
            return Ok(false);
        }
        let saving = self.saving + rows.saving(centres, before, after, job)?;
        if saving >= self.tolerance * self.ceiling {
            return Ok(false);
        }
        self.ceiling = rows.cost(centres, after, job)?;
        if saving >= self.tolerance * (self.ceiling + saving) {
            return Ok(false);
        }
        if self.shift_tolerance.is_some() && self.variance.is_none() {
            let mut variance = mean_variance(rows, job)?;
            if rows.given.weights.is_some() {
                let mut unweighted = Rows::new(rows.given.unweighted(), job)?;
                unweighted.zoom = rows.zoom;
                variance = variance.min(mean_variance(&unweighted, job)?);
            }
            self.variance = Some(variance);
        }
        Ok(!moves_far(self))
    }
}

/// The mean of the columns' variances, zoomed.
fn mean_variance(rows: &Rows, job: Job) -> Result<f64> {
    let (mut sums, labels) = (Sums::new(rows, 1)?, memory::zeroed("the labels", rows.len, 1)?);
    sums.update(rows, &labels, job)?;
    Ok(rows.cost(&sums.means, &labels, job)? / sums.weights[0] / rows.columns as f64)
}
