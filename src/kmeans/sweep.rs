//! Finds the nearest centres of sixteen rows at once, by screening every centre.
//!
//! A vector's lanes are rows, so the least two distances need no work across lanes, and nothing is
//! remembered from pass to pass.

use fearless_simd::{f32x16, i32x16, prelude::*};

use super::bits::{bits, ones};
use super::codebook::Codebook;
use super::rows::Rows;
use crate::search::screen::{PANEL, Panel, Quantiser, tile};

const QUERIES: usize = 4;
/// A key is a squared distance between codes, with its low bits replaced by the centre's place in a
/// batch of at most this many.
const BATCH: usize = 256;

/// One thread's pass.
pub(super) struct Sweep<'a> {
    rows: &'a Rows<'a>,
    quantiser: &'a Quantiser,
    /// Its slots are in the centres' order.
    codebook: &'a Codebook,
    /// The rows that the screen has left open, each with an upper bound on its least distance.
    undecided: Vec<(usize, f32)>,
    candidates: Vec<(usize, f64)>,
    buffer: Vec<f64>,
    code: Vec<i32>,
}

impl<'a> Sweep<'a> {
    pub fn new(rows: &'a Rows<'a>, quantiser: &'a Quantiser, codebook: &'a Codebook) -> Self {
        let (buffer, code) = (rows.buffer(), vec![0; quantiser.code_len()]);
        Self {
            rows,
            quantiser,
            codebook,
            undecided: Vec::new(),
            candidates: Vec::new(),
            buffer,
            code,
        }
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
        for batch in (0..codebook.k).step_by(BATCH) {
            let best_before = best;
            let mut place = i32x16::splat(simd, 0);
            for first in (batch..codebook.k.min(batch + BATCH)).step_by(QUERIES) {
                for squares in tile(simd, codebook.codes::<QUERIES>(first), panel) {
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
            self.undecided.push((first_row + lane, upper[lane]));
        }
    }

    /// Labels the undecided rows in `f64`. `labels` starts at `first_row`.
    #[inline(always)]
    pub fn settle<S: Simd>(&mut self, simd: S, first_row: usize, labels: &mut [u32]) {
        for (row, upper) in self.undecided.drain(..) {
            let point = self.rows.stored(row, &mut self.buffer);
            let below = self.quantiser.encode(simd, point, &mut self.code).below;
            self.candidates.clear();
            self.codebook.shortlist(
                simd,
                0,
                (point, &self.code, below),
                upper,
                &mut self.candidates,
            );
            labels[row - first_row] = self.codebook.pick(point, &self.candidates) as u32;
        }
    }
}
