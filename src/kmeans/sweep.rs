//! Finds the nearest centres of sixteen rows at once, by screening every centre.
//!
//! A vector's lanes are rows, so the least two distances need no work across lanes, and nothing is
//! remembered from pass to pass.

use fearless_simd::{f32x16, i32x16, prelude::*};

use super::bits::{bits, ones};
use super::codebook::{Codebook, GROW};
use super::exact;
use super::rows::Rows;
use crate::Result;
use crate::memory::Aligned;
use crate::search::screen::{PANEL, Panel, tile};

const QUERIES: usize = 4;
/// A key is a squared distance between codes, with its low bits replaced by the centre's place in a
/// batch of at most this many.
const BATCH: usize = 256;

/// One thread's pass.
pub(super) struct Sweep<'a> {
    rows: &'a Rows<'a>,
    /// Its slots are in the centres' order.
    codebook: &'a Codebook,
    /// The last panel's squared distances between codes, by centre.
    squares: Aligned<i32>,
    /// The rows that the screen has left open, with each centre that may be the nearest.
    undecided: Vec<(usize, usize)>,
    candidates: Vec<(usize, f64)>,
    buffer: Vec<f64>,
}

impl<'a> Sweep<'a> {
    pub fn new(rows: &'a Rows<'a>, codebook: &'a Codebook) -> Result<Self> {
        let squares =
            Aligned::zeroed("a panel's distances", codebook.k.next_multiple_of(QUERIES), PANEL)?;
        Ok(Self {
            rows,
            codebook,
            squares,
            undecided: Vec::new(),
            candidates: Vec::new(),
            buffer: rows.buffer(),
        })
    }

    /// Labels the rows of one panel, but for those that must wait for [`settle`](Self::settle).
    #[inline(always)]
    pub fn screen<S: Simd>(
        &mut self,
        simd: S,
        first_row: usize,
        panel: &Panel,
        [below, above]: &[[f32; PANEL]; 2],
        labels: &mut [u32],
    ) {
        let codebook = self.codebook;
        let place_bits = codebook.k.next_power_of_two().clamp(QUERIES, BATCH) as i32 - 1;
        let mut best = i32x16::splat(simd, i32::MAX);
        let (mut runner_up, mut best_batch) = (best, i32x16::splat(simd, 0));
        let all_squares = self.squares.as_chunks_mut::<PANEL>().0;
        for (batch, kept) in (0..).step_by(BATCH).zip(all_squares.chunks_mut(BATCH)) {
            let best_before = best;
            let mut place = i32x16::splat(simd, 0);
            for (index, kept) in kept.as_chunks_mut::<QUERIES>().0.iter_mut().enumerate() {
                let squares = tile(simd, codebook.codes::<QUERIES>(batch + index * QUERIES), panel);
                for (squares, kept) in squares.into_iter().zip(kept) {
                    squares.store_array(kept);
                    let keys = (squares & !place_bits) | place;
                    runner_up = runner_up.min(best.max(keys));
                    best = best.min(keys);
                    place += 1;
                }
            }
            best_batch =
                best.simd_lt(best_before).select(i32x16::splat(simd, batch as i32), best_batch);
        }
        // An empty lane may have overflowed into any centre's place, or none.
        let centres = (best_batch | (best & place_bits)).min(codebook.k as i32 - 1);
        match <&mut [u32; PANEL]>::try_from(&mut *labels) {
            Ok(labels) => centres.cast_unsigned().store_array(labels),
            Err(_) => labels.copy_from_slice(&centres.cast_unsigned().as_slice()[..labels.len()]),
        }
        let upper =
            codebook.upper_bounds(best | place_bits, f32x16::load_array_ref(simd, above), centres);
        let radii = f32x16::load_array_ref(simd, below) + codebook.below;
        let lower = (runner_up & !place_bits).to_float::<f32x16<S>>().sqrt() - radii;
        let open = !bits(lower.simd_gt(upper)) & u16::MAX >> (PANEL - labels.len());
        for lane in ones(open.into()) {
            self.rows.prefetch(first_row + lane);
            let limit = ((upper[lane] + radii[lane]) * GROW).powi(2);
            for (centre, squares) in all_squares[..codebook.k].iter().enumerate() {
                if squares[lane] as f32 <= limit {
                    self.undecided.push((first_row + lane, centre));
                }
            }
        }
    }

    /// Labels the undecided rows in `f64`. `labels` starts at `first_row`.
    #[inline(always)]
    pub fn settle<S: Simd>(&mut self, simd: S, first_row: usize, labels: &mut [u32]) {
        for pairs in self.undecided.chunk_by(|a, b| a.0 == b.0) {
            let (row, _) = pairs[0];
            let point = self.rows.stored(row, &mut self.buffer);
            self.candidates.clear();
            for &(_, centre) in pairs {
                self.candidates
                    .push((centre, exact::distance(simd, point, self.codebook.point(centre))));
            }
            labels[row - first_row] = self.codebook.pick(point, &self.candidates) as u32;
        }
        self.undecided.clear();
    }
}
