//! Labels rows without the screen, where making codes would cost more than it saves.
//!
//! A vector's lanes are rows, each summed from left to right. That is a plain loop's arithmetic, so
//! a tie needs no second look.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::rows::Rows;
use super::{exact, sparse};
use crate::distance::term::Lanes;
use crate::job::Job;
use crate::matrix::{blocks, widen, with_slice};
use crate::simd::{dispatch, set_bits};
use crate::view::Abreast;
use crate::{Real, Result};

/// The vectors of rows, and the centres, whose sums stay in registers together.
const VECTORS: usize = 2;
const CENTRES: usize = 4;
/// Columns transposed at a time: so many fit the first-level cache.
const DEPTH: usize = 128;
/// Fewer rows leave most lanes idle, and are quicker one by one.
const FEWEST_ROWS: usize = 4;

/// Whether measuring each row against `centres` in all is quicker this way than making codes.
///
/// It must not ask the instruction set: at extreme scales the two ways round a distance differently.
pub(super) fn pays(rows: &Rows, centres: usize) -> bool {
    // In distances: fitting the codes, and encoding the rows and the centres.
    let encoding = 20 * rows.len.min(400) + 5 * rows.len + centres.saturating_mul(50) + 400;
    // Very wide codes are coarse, and leave more centres to be measured after all.
    rows.len.saturating_mul(centres) <= encoding.saturating_mul((1 + rows.columns / 8192).min(4))
}

/// Labels the rows, and names the first cell of a dense table that is not finite.
pub(super) fn assign(rows: &Rows, centres: &[f64], labels: &mut [u32], job: Job) -> Result<()> {
    if rows.is_sparse() {
        return sparse::assign(rows, centres, labels, job);
    }
    let size = ((1 << 19) / (centres.len() + 64) + 1).next_multiple_of(8 * VECTORS);
    let job = job.sized(rows.len.saturating_mul(centres.len() + 8) / 4);
    job.for_each(blocks(rows.len, size).zip(labels.chunks_mut(size)), |(block, labels)| {
        let (mut points, mut candidates) = (Vec::new(), Vec::new());
        dispatch!(job.level, |simd| {
            let mut panel = Panel::new(simd, rows.columns, centres);
            let height = panel.height();
            for (first, labels) in block.step_by(height).zip(labels.chunks_mut(height)) {
                let run = first..first + labels.len();
                let open = match rows.as_given(run.clone()) {
                    _ if labels.len() < FEWEST_ROWS => (1 << labels.len()) - 1,
                    Some(cells) => with_slice!(cells, |cells| panel.label(cells, labels, job)?),
                    None => panel.label(rows.run(run, &mut points), labels, job)?,
                };
                for lane in set_bits(open) {
                    let point = rows.run(first + lane..first + lane + 1, &mut points);
                    candidates.clear();
                    for (index, centre) in centres.chunks_exact(rows.columns).enumerate() {
                        candidates.push((index, exact::distance(simd, point, centre)));
                    }
                    if !candidates[0].1.is_finite() {
                        rows.given.table.ensure_finite(rows.position(first + lane))?;
                    }
                    let offsets = |centre| exact::offsets(point, &centres[centre * rows.columns..]);
                    labels[lane] = exact::pick(&candidates, rows.columns, offsets) as u32;
                }
            }
            Ok(())
        })
    })
}

/// One number for each of a panel's rows.
type Column<S> = [Lanes<S>; VECTORS];

/// A few rows side by side, on their way past all the centres.
struct Panel<'a, S: Simd> {
    simd: S,
    columns: usize,
    centres: &'a [f64],
    /// Up to [`DEPTH`] columns of the rows.
    cells: Vec<Column<S>>,
    /// Each centre's sum over the earlier columns, if there are more than that.
    sums: Vec<Column<S>>,
}

/// Each row's least sum so far, and the centre that has it.
struct Leader<S: Simd> {
    sum: Column<S>,
    centre: [S::i64s; VECTORS],
}

impl<'a, S: Simd> Panel<'a, S> {
    #[inline(always)]
    fn new(simd: S, columns: usize, centres: &'a [f64]) -> Self {
        let zeros = [Lanes::<S>::splat(simd, 0.0); VECTORS];
        let sums = vec![zeros; if columns > DEPTH { centres.len() / columns } else { 0 }];
        Self { simd, columns, centres, cells: vec![zeros; columns.min(DEPTH)], sums }
    }

    #[inline(always)]
    fn height(&self) -> usize {
        VECTORS * Lanes::<S>::LEN
    }

    /// Labels the rows in `cells`. Returns a bit for each whose sums were out of range.
    #[inline(always)]
    fn label<T: Real>(&mut self, cells: &[T], labels: &mut [u32], job: Job) -> Result<u64> {
        let (simd, columns, lanes) = (self.simd, self.columns, Lanes::<S>::LEN);
        let k = self.centres.len() / columns;
        let mut leader = Leader::<S> {
            sum: [Lanes::<S>::splat(simd, f64::INFINITY); VECTORS],
            centre: [S::i64s::splat(simd, 0); VECTORS],
        };
        for left in (0..columns).step_by(DEPTH) {
            job.check()?;
            let span = left..columns.min(left + DEPTH);
            self.transpose(cells, span.clone());
            for first in (0..k - k % CENTRES).step_by(CENTRES) {
                self.add::<CENTRES>(first, span.clone(), &mut leader);
            }
            for centre in k - k % CENTRES..k {
                self.add::<1>(centre, span.clone(), &mut leader);
            }
        }
        let (mut doubtful, mut found) = (0, [0; 8 * VECTORS]);
        for (vector, (sum, centre)) in leader.sum.into_iter().zip(leader.centre).enumerate() {
            let is_safe =
                sum.simd_ge(exact::SAFE_SQUARES.start) & sum.simd_lt(exact::SAFE_SQUARES.end);
            doubtful |= (!is_safe).to_bitmask() << (vector * lanes);
            centre.store_slice(&mut found[vector * lanes..][..lanes]);
        }
        labels.iter_mut().zip(found).for_each(|(label, centre)| *label = centre as u32);
        // Mostly such a sum is zero, and rightly so.
        let mut open = 0;
        for lane in set_bits(doubtful & ((1 << labels.len()) - 1)) {
            let centre = &self.centres[labels[lane] as usize * columns..][..columns];
            let pairs = cells[lane * columns..][..columns].iter().zip(centre);
            open |= u64::from(pairs.fold(false, |any, (&a, &b)| any | (widen(a) != b))) << lane;
        }
        Ok(open)
    }

    /// Takes a `span` of columns from the rows in `cells`.
    #[inline(always)]
    fn transpose<T: Real>(&mut self, cells: &[T], span: Range<usize>) {
        let lanes = Lanes::<S>::LEN;
        for vector in 0..VECTORS {
            let rows = Abreast::new(self.simd, cells, self.columns, vector * lanes);
            let mut squares = self.cells[..span.len()].chunks_exact_mut(lanes);
            for (index, columns) in (&mut squares).enumerate() {
                let square = rows.square(span.start + index * lanes);
                for at in 0..lanes {
                    columns[at][vector] = square[at];
                }
            }
            for (at, column) in (span.len() / lanes * lanes..).zip(squares.into_remainder()) {
                column[vector] = rows.column(span.start + at);
            }
        }
    }

    /// Adds the transposed `span` to the sums of `COUNT` centres, from `first` on.
    #[inline(always)]
    fn add<const COUNT: usize>(
        &mut self,
        first: usize,
        span: Range<usize>,
        leader: &mut Leader<S>,
    ) {
        let cells = &self.cells[..span.len()];
        let mut sums = [[Lanes::<S>::splat(self.simd, 0.0); VECTORS]; COUNT];
        let mut centres = [self.centres; COUNT];
        for (index, centre) in centres.iter_mut().enumerate() {
            *centre = &self.centres[(first + index) * self.columns + span.start..][..cells.len()];
        }
        if span.start > 0 {
            sums.copy_from_slice(&self.sums[first..first + COUNT]);
        }
        for at in 0..cells.len() {
            for index in 0..COUNT {
                for vector in 0..VECTORS {
                    let offset = cells[at][vector] - centres[index][at];
                    sums[index][vector] += offset * offset;
                }
            }
        }
        if span.end < self.columns {
            return self.sums[first..first + COUNT].copy_from_slice(&sums);
        }
        for (centre, sums) in (first as i64..).zip(sums) {
            for (vector, sum) in sums.into_iter().enumerate() {
                let leads = sum.simd_lt(leader.sum[vector]);
                leader.sum[vector] = leads.select(sum, leader.sum[vector]);
                leader.centre[vector] =
                    leads.select(S::i64s::splat(self.simd, centre), leader.centre[vector]);
            }
        }
    }
}
