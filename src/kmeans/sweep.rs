//! Finds the nearest centres of sixteen rows at once, by screening a list of centres.
//!
//! A vector's lanes are rows, so the least two distances need no work across lanes, and nothing is
//! remembered from pass to pass.

use fearless_simd::{f32x16, i32x16, prelude::*};

use super::bits::bits;
use super::codebook::{Codebook, GROW};
use super::exact;
use super::prepared::Radii;
use super::rows::Rows;
use crate::Result;
use crate::memory::Aligned;
use crate::search::screen::{PANEL, Panel, QUERIES, tile};
use crate::simd::set_bits;

/// A key is a squared distance between codes, with its low bits replaced by those of the centre's
/// index. They tell this many centres apart.
pub(super) const BATCH: usize = 1024;

/// Fills up a list of centres to whole tiles, with a slot that is out of every row's reach.
#[inline(always)]
pub(super) fn pad(centres: &mut Vec<u32>, codebook: &Codebook) {
    centres.resize(centres.len().next_multiple_of(QUERIES), codebook.k as u32);
}

/// The list of all centres.
pub(super) fn every_centre(codebook: &Codebook) -> Vec<u32> {
    let mut centres = (0..codebook.k as u32).collect();
    pad(&mut centres, codebook);
    centres
}

/// One thread's pass. A row's place is its index, or where it stands in `order` if there is one.
pub(super) struct Sweep<'a> {
    rows: &'a Rows<'a>,
    order: Option<&'a [u32]>,
    /// Its slots are in the centres' order.
    codebook: &'a Codebook,
    /// The last panel's squared distances between codes, for each centre of its list.
    squares: Aligned<i32>,
    /// The places that the screen has left open, with each centre that may be the nearest.
    undecided: Vec<(usize, usize)>,
    candidates: Vec<(usize, f64)>,
    buffer: Vec<f64>,
}

/// What the screen says about each row of a panel.
struct Leaders<S: Simd> {
    centres: i32x16<S>,
    /// No centre whose code is farther than this, squared, can be the nearest.
    limit: f32x16<S>,
    /// The rows for which that leaves more than one.
    open: u16,
}

impl<'a> Sweep<'a> {
    pub fn new(
        rows: &'a Rows<'a>,
        order: Option<&'a [u32]>,
        codebook: &'a Codebook,
    ) -> Result<Self> {
        let squares =
            Aligned::zeroed("a panel's distances", codebook.k.next_multiple_of(QUERIES), PANEL)?;
        let (undecided, candidates) = (Vec::new(), Vec::new());
        Ok(Self { rows, order, codebook, squares, undecided, candidates, buffer: rows.buffer() })
    }

    /// `centres` is padded, and is either all of them or lies within the first [`BATCH`].
    #[inline(always)]
    fn lead<S: Simd>(
        &mut self,
        simd: S,
        panel: &Panel,
        [below, above]: &Radii,
        centres: &[u32],
    ) -> Leaders<S> {
        let codebook = self.codebook;
        let low_bits = codebook.k.next_power_of_two().min(BATCH) as i32 - 1;
        let mut best = i32x16::splat(simd, i32::MAX);
        let (mut runner_up, mut high_bits) = (best, i32x16::splat(simd, 0));
        let kept = self.squares.as_chunks_mut::<PANEL>().0;
        for (batch, kept) in centres.chunks(BATCH).zip(kept.chunks_mut(BATCH)) {
            let best_before = best;
            for (centres, kept) in batch.as_chunks().0.iter().zip(kept.as_chunks_mut::<QUERIES>().0)
            {
                let squares = tile::<S, QUERIES>(simd, codebook.codes(centres), panel);
                for query in 0..QUERIES {
                    squares[query].store_array(&mut kept[query]);
                    let keys = (squares[query] & !low_bits) | (centres[query] as i32 & low_bits);
                    runner_up = runner_up.min(best.max(keys));
                    best = best.min(keys);
                }
            }
            high_bits = best
                .simd_lt(best_before)
                .select(i32x16::splat(simd, batch[0] as i32 & !low_bits), high_bits);
        }
        let centres = high_bits | (best & low_bits);
        let upper =
            codebook.upper_bounds(best | low_bits, f32x16::load_array_ref(simd, above), centres);
        let reach = (upper + f32x16::load_array_ref(simd, below) + codebook.below) * GROW;
        let limit = reach * reach;
        let open = !bits((runner_up & !low_bits).to_float::<f32x16<S>>().simd_gt(limit));
        Leaders { centres, limit, open }
    }

    /// Labels the rows of one panel, but for those that must wait for [`settle`](Self::settle).
    #[inline(always)]
    pub fn screen<S: Simd>(
        &mut self,
        simd: S,
        first_place: usize,
        (panel, radii): (&Panel, &Radii),
        centres: &[u32],
        labels: &mut [u32],
    ) {
        let leaders = self.lead(simd, panel, radii, centres);
        let found = leaders.centres.cast_unsigned();
        match <&mut [u32; PANEL]>::try_from(&mut *labels) {
            Ok(labels) => found.store_array(labels),
            Err(_) => labels.copy_from_slice(&found.as_slice()[..labels.len()]),
        }
        for lane in set_bits((leaders.open & u16::MAX >> (PANEL - labels.len())).into()) {
            self.rows.prefetch(self.row_at(first_place + lane));
            for (&centre, squares) in centres.iter().zip(self.squares.as_chunks::<PANEL>().0) {
                if squares[lane] as f32 <= leaders.limit[lane]
                    && (centre as usize) < self.codebook.k
                {
                    self.undecided.push((first_place + lane, centre as usize));
                }
            }
        }
    }

    /// Lists for each lane the centres that its radii leave open.
    #[inline(always)]
    pub fn shortlist<S: Simd>(
        &mut self,
        simd: S,
        (panel, radii): (&Panel, &Radii),
        centres: &[u32],
        lists: &mut [Vec<u32>; PANEL],
    ) {
        let limit = self.lead(simd, panel, radii, centres).limit;
        lists.iter_mut().for_each(Vec::clear);
        for (centre, squares) in (0..self.codebook.k as u32).zip(self.squares.as_chunks().0) {
            let squares: f32x16<S> = i32x16::load_array_ref(simd, squares).to_float();
            for lane in set_bits((!bits(squares.simd_gt(limit))).into()) {
                lists[lane % PANEL].push(centre);
            }
        }
    }

    /// Labels the undecided rows in `f64`. `labels` starts at `first_place`.
    #[inline(always)]
    pub fn settle<S: Simd>(&mut self, simd: S, first_place: usize, labels: &mut [u32]) {
        for pairs in self.undecided.chunk_by(|a, b| a.0 == b.0) {
            let (place, _) = pairs[0];
            let point = self.rows.stored(self.row_at(place), &mut self.buffer);
            self.candidates.clear();
            for &(_, centre) in pairs {
                self.candidates
                    .push((centre, exact::distance(simd, point, self.codebook.point(centre))));
            }
            labels[place - first_place] = self.codebook.pick(point, &self.candidates) as u32;
        }
        self.undecided.clear();
    }

    #[inline(always)]
    fn row_at(&self, place: usize) -> usize {
        self.order.map_or(place, |order| order[place] as usize)
    }
}
