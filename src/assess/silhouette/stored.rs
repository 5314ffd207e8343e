//! The silhouette from distances that are stored.
//!
//! A band of rows reads its own in the order in which they lie, and keeps a sum for every group.

use std::ops::Range;

use super::{Means, Silhouette, widths};
use crate::assess::groups::Groups;
use crate::distance::Condensed;
use crate::distance::condensed::{pair_count, pair_index};
use crate::job::Job;
use crate::matrix::{blocks, widen, with_slice};
use crate::simd::dispatch;
use crate::{Real, Result, memory};

const BAND: usize = 64;
/// Rows read side by side, so that no addition waits for the one before.
const ABREAST: usize = 8;

pub(super) fn silhouette(distances: Condensed, groups: &Groups, job: Job) -> Result<Silhouette> {
    let (rows, job) = (distances.rows(), job.sized(4 * pair_count(distances.rows())));
    let mut means = memory::collect(std::iter::repeat_n(Means::UNSEEN, rows))?;
    job.begin("silhouette", rows);
    job.for_each_with(
        blocks(rows, BAND).zip(means.chunks_mut(BAND)),
        || memory::zeroed("the sums for each group", groups.spans.len(), 1),
        |sums: &mut Vec<[f64; BAND]>, (band, means)| {
            sums.fill([0.0; BAND]);
            with_slice!(distances.values(), |cells| dispatch!(job.level, |_| {
                add_band(cells, band.clone(), &groups.of_row, sums)
            }));
            for (group, ((label, span), sums)) in groups.spans.iter().zip(&*sums).enumerate() {
                for ((means, &sum), row) in means.iter_mut().zip(sums).zip(band.clone()) {
                    means.note(sum, (*label, span.len()), groups.of_row[row] == group);
                }
            }
            job.advance(band.len())
        },
    )?;
    widths(rows, means.into_iter().enumerate())
}

/// Adds the distances from a `band` of rows to the `sums` of the other rows' groups.
#[inline(always)]
fn add_band<T: Real>(
    cells: &[T],
    band: Range<usize>,
    group_of: &[usize],
    sums: &mut [[f64; BAND]],
) {
    let rows = group_of.len();
    let from = |row: usize, first: usize| &cells[pair_index(rows, row, first)..][..rows - first];
    for earlier in 0..band.end - 1 {
        let first = band.start.max(earlier + 1);
        let sums = &mut sums[group_of[earlier]][first - band.start..band.len()];
        sums.iter_mut().zip(from(earlier, first)).for_each(|(sum, &cell)| *sum += widen(cell));
    }
    for row in band.start..band.end - 1 {
        for (&group, &cell) in group_of[row + 1..band.end].iter().zip(from(row, row + 1)) {
            sums[group][row - band.start] += widen(cell);
        }
    }
    // Only the last band is short, and no row comes after it.
    let later = &group_of[band.end..];
    for top in (0..if later.is_empty() { 0 } else { BAND }).step_by(ABREAST) {
        let own: [&[T]; ABREAST] =
            std::array::from_fn(|lane| &from(band.start + top + lane, band.end)[..later.len()]);
        for (at, &group) in later.iter().enumerate() {
            let sums = &mut sums[group][top..top + ABREAST];
            (0..ABREAST).for_each(|lane| sums[lane] += widen(own[lane][at]));
        }
    }
}
