//! Rows and centres as vectors of length 1, for cosine and Pearson distance.

use super::Metric;
use crate::distance::defined::{ALL_ZEROS, CONSTANT};
use crate::search::screen::length;

/// A vector this near to length 1 is left alone, so that normalising twice changes nothing.
const UNIT_TOLERANCE: f64 = 1e-13;

/// The shift and the factor that normalise a row, unless it has no direction.
pub(super) fn normaliser_of(
    cells: impl ExactSizeIterator<Item = f64> + Clone,
    metric: Metric,
) -> Option<[f64; 2]> {
    let mut shift = 0.0;
    if metric == Metric::Pearson {
        // Summing offsets from the first cell makes a constant row exactly zero.
        let first = cells.clone().next()?;
        shift = first + cells.clone().map(|cell| cell - first).sum::<f64>() / cells.len() as f64;
    }
    let factor = length(cells.map(move |cell| cell - shift)).recip();
    (factor.is_finite() && factor > 0.0).then_some([shift, factor])
}

/// Makes a centre of `point` under `metric`, unless it has no direction.
pub(super) fn normalise(point: &mut [f64], metric: Metric) -> bool {
    if metric == Metric::Euclidean {
        return true;
    }
    let Some([shift, factor]) = normaliser_of(point.iter().copied(), metric) else { return false };
    if shift.abs().max((factor - 1.0).abs()) > UNIT_TOLERANCE {
        point.iter_mut().for_each(|cell| *cell = (*cell - shift) * factor);
    }
    true
}

pub(super) fn no_direction(metric: Metric) -> &'static str {
    if metric == Metric::Pearson { CONSTANT } else { ALL_ZEROS }
}
