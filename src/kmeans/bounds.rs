//! Finds the nearest centres of a chunk of rows, skipping what the last pass has ruled out.
//!
//! Each row keeps an upper bound on the distance to its own centre and, for each group of centres,
//! a lower bound on the distance to all the others in it (Ding et al., "Yinyang K-Means", 2015).
//! A group whose lower bound is above the upper bound is skipped. The rest go through the screen,
//! and a row that the screen cannot decide is settled in `f64`. `docs/kmeans.md` has the argument.

use fearless_simd::{f32x16, i32x16, mask32x16, prelude::*, u32x16};

use super::bits::{bits, word};
use super::codebook::{Codebook, GROW, SHRINK, look_up, round_up};
use super::rows::Rows;
use crate::Result;
use crate::job::Job;
use crate::memory::prefetch_all;
use crate::search::screen::{Codes, PANEL, QUERIES, tile};
use crate::simd::set_bits;

/// The rows that are taken through all stages together. Their codes stay in cache meanwhile.
pub(super) const CHUNK: usize = 256;
const LANES: usize = 16;
pub(super) const VECTORS: usize = CHUNK / LANES;
/// A key is a squared distance between codes, with these bits replaced by the lane in the panel.
const LANE_BITS: i32 = PANEL as i32 - 1;

/// A value for each row of a chunk.
pub(super) type PerRow<T> = [[T; LANES]; VECTORS];
/// A bit for each row of a chunk.
type RowSet = [u16; VECTORS];

/// What a chunk remembers from pass to pass. All zeros is a valid start: nothing is ruled out.
pub(super) struct Bounds<'a> {
    pub labels: &'a mut [u32],
    pub slots: &'a mut PerRow<i32>,
    pub upper: &'a mut PerRow<f32>,
    /// By vector of rows, then by group.
    pub lower: &'a mut [[f32; LANES]],
}

/// The rows of a chunk, and the centres.
#[derive(Clone, Copy)]
pub(super) struct Chunk<'a> {
    pub rows: &'a Rows<'a>,
    pub first_row: usize,
    pub codes: &'a Codes,
    /// That of the first row.
    pub first_code: usize,
    pub codebook: &'a Codebook,
    pub scale: f64,
}

/// One thread's working space.
pub(super) struct Scratch {
    /// The rows that need each group screened.
    wanted: Vec<RowSet>,
    /// The least key in each group.
    least: Vec<PerRow<i32>>,
    best: PerRow<i32>,
    best_panel: PerRow<i32>,
    runner_up: PerRow<i32>,
    candidates: Vec<(usize, f64)>,
    buffer: Vec<f64>,
}

impl Scratch {
    pub fn new(rows: &Rows, codebook: &Codebook) -> Self {
        let zeros = [[0; LANES]; VECTORS];
        Self {
            wanted: vec![[0; VECTORS]; codebook.groups()],
            least: vec![zeros; codebook.groups()],
            best: zeros,
            best_panel: zeros,
            runner_up: zeros,
            candidates: Vec::new(),
            buffer: rows.buffer(),
        }
    }
}

impl<'a> Chunk<'a> {
    #[inline(always)]
    pub fn code(self, row: usize) -> &'a [i32] {
        self.codes.code(self.first_code + row)
    }

    /// Brings `bounds` and their labels up to date with the codebook.
    #[inline(always)]
    pub fn assign<S: Simd>(
        self,
        simd: S,
        bounds: &mut Bounds,
        scratch: &mut Scratch,
        job: Job,
    ) -> Result<()> {
        let open = self.loosen(simd, bounds, scratch);
        if open == [0; VECTORS] {
            return Ok(());
        }
        // A row's own group goes first, since it tightens the upper bound that the others must
        // pass.
        self.screen(simd, scratch, job)?;
        if self.codebook.groups() > 1 {
            self.want_other_groups(simd, &open, bounds, scratch);
            self.screen(simd, scratch, job)?;
        }
        let undecided = self.tighten(simd, &open, bounds, scratch);
        for &row in list(&undecided, &mut [0; CHUNK + QUERIES]).iter() {
            job.check()?;
            self.settle(simd, row.into(), bounds, scratch);
        }
        Ok(())
    }

    /// Allows for the centres' drift. Returns the rows left in doubt, which want their own group.
    #[inline(always)]
    fn loosen<S: Simd>(self, simd: S, bounds: &mut Bounds, scratch: &mut Scratch) -> RowSet {
        let (codebook, len) = (self.codebook, bounds.labels.len());
        let mut open = [0; VECTORS];
        for (vector, open) in open.iter_mut().enumerate().take(len.div_ceil(LANES)) {
            let drift = look_up(simd, &codebook.drift, &bounds.slots[vector]);
            let upper = (f32x16::load_array_ref(simd, &bounds.upper[vector]) + drift) * GROW;
            upper.store_array(&mut bounds.upper[vector]);
            let mut all_beyond = mask32x16::splat(simd, true);
            for (lowers, &drift) in
                bounds.lower[vector * codebook.groups()..].iter_mut().zip(&codebook.group_drift)
            {
                let lower = (f32x16::load_array_ref(simd, lowers) - drift) * SHRINK;
                lower.store_array(lowers);
                all_beyond &= lower.simd_gt(upper);
            }
            let real_rows = u16::MAX >> (LANES - (len - vector * LANES).min(LANES));
            *open = !bits(all_beyond) & real_rows;
        }
        scratch.wanted.fill([0; VECTORS]);
        for &row in list(&open, &mut [0; CHUNK + QUERIES]).iter() {
            let (vector, lane) = (usize::from(row) / LANES, usize::from(row) % LANES);
            let group = bounds.slots[vector][lane] as usize >> codebook.group_shift;
            scratch.wanted[group][vector] |= 1 << lane;
            prefetch_all(self.code(usize::from(row)));
        }
        scratch.best = [[i32::MAX; LANES]; VECTORS];
        scratch.runner_up = scratch.best;
        open
    }

    /// Notes the least two keys of each row, and the least in each group that it wants.
    #[inline(always)]
    fn screen<S: Simd>(self, simd: S, scratch: &mut Scratch, job: Job) -> Result<()> {
        let lanes = i32x16::from_fn(simd, |lane| lane as i32);
        let mut storage = [0; CHUNK + QUERIES];
        let best = scratch.best.as_flattened_mut();
        let best_panel = scratch.best_panel.as_flattened_mut();
        let runner_up = scratch.runner_up.as_flattened_mut();
        for (group, (wanted, least)) in scratch.wanted.iter().zip(&mut scratch.least).enumerate() {
            let count = list(wanted, &mut storage).len();
            if count == 0 {
                continue;
            }
            let least = least.as_flattened_mut();
            let panels = self.codebook.panels_of(group);
            for index in panels.clone() {
                job.check()?;
                let panel = self.codebook.panels.panel(index);
                let floor = if index == panels.start { i32::MAX } else { 0 };
                // The last tile is filled up with whichever rows the storage holds.
                for (start, tile_rows) in
                    (0..count).step_by(QUERIES).zip(storage.as_chunks::<QUERIES>().0)
                {
                    let mut queries: [&[i32]; QUERIES] = [&[]; QUERIES];
                    for (query, &row) in queries.iter_mut().zip(tile_rows) {
                        *query = self.code(usize::from(row));
                    }
                    let squares = tile(simd, queries, panel);
                    for query in 0..QUERIES {
                        if start + query >= count {
                            break;
                        }
                        let row = usize::from(tile_rows[query]);
                        let keys = (squares[query] & !LANE_BITS) | lanes;
                        let first = keys.reduce_min();
                        least[row] = least[row].max(floor).min(first);
                        if first < best[row] {
                            // The subtraction wraps the least key round to the largest.
                            let rest: u32x16<S> = (keys - (first + 1)).bitcast();
                            let second = rest.reduce_min() as i32 + first + 1;
                            runner_up[row] = second.min(best[row]);
                            (best[row], best_panel[row]) = (first, index as i32);
                        } else {
                            runner_up[row] = runner_up[row].min(first);
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// The slots of the best keys so far, and upper bounds on the distances to them.
    #[inline(always)]
    fn leaders<S: Simd>(self, simd: S, vector: usize, scratch: &Scratch) -> (i32x16<S>, f32x16<S>) {
        let best = i32x16::load_array_ref(simd, &scratch.best[vector]);
        let slots = (i32x16::load_array_ref(simd, &scratch.best_panel[vector]) << PANEL.ilog2())
            | (best & LANE_BITS);
        let above = self.radii(simd, &self.codes.above, vector);
        (slots, self.codebook.upper_bounds(best | LANE_BITS, above, slots))
    }

    #[inline(always)]
    pub fn radii<S: Simd>(self, simd: S, radii: &[f32], vector: usize) -> f32x16<S> {
        f32x16::from_slice(simd, &radii[self.first_code + vector * LANES..][..LANES])
    }

    #[inline(always)]
    fn want_other_groups<S: Simd>(
        self,
        simd: S,
        open: &RowSet,
        bounds: &Bounds,
        scratch: &mut Scratch,
    ) {
        for vector in (0..VECTORS).filter(|&vector| open[vector] != 0) {
            let (_, upper) = self.leaders(simd, vector, scratch);
            let lowers = &bounds.lower[vector * self.codebook.groups()..];
            for (wanted, lower) in scratch.wanted.iter_mut().zip(lowers) {
                let beyond = bits(f32x16::load_array_ref(simd, lower).simd_gt(upper));
                wanted[vector] = open[vector] & !wanted[vector] & !beyond;
            }
        }
    }

    /// Turns the keys into labels and bounds. Returns the rows whose label these do not prove.
    #[inline(always)]
    fn tighten<S: Simd>(
        self,
        simd: S,
        open: &RowSet,
        bounds: &mut Bounds,
        scratch: &Scratch,
    ) -> RowSet {
        let codebook = self.codebook;
        let (mut undecided, mut moved) = ([0; VECTORS], [0; VECTORS]);
        for vector in (0..VECTORS).filter(|&vector| open[vector] != 0) {
            let is_open = mask32x16::from_bitmask(simd, open[vector].into());
            let old_slots = i32x16::load_array_ref(simd, &bounds.slots[vector]);
            let (slots, upper) = self.leaders(simd, vector, scratch);
            is_open.select(slots, old_slots).store_array(&mut bounds.slots[vector]);
            moved[vector] = open[vector] & bits(slots.simd_ne(old_slots));
            let old_upper = f32x16::load_array_ref(simd, &bounds.upper[vector]);
            is_open.select(upper, old_upper).store_array(&mut bounds.upper[vector]);

            let radii = self.radii(simd, &self.codes.below, vector) + codebook.below;
            let runner_up = i32x16::load_array_ref(simd, &scratch.runner_up[vector]);
            let (old_group, new_group) =
                (old_slots >> codebook.group_shift, slots >> codebook.group_shift);
            let mut all_beyond = mask32x16::splat(simd, true);
            for (group, lowers) in
                (0..codebook.groups()).zip(&mut bounds.lower[vector * codebook.groups()..])
            {
                let mut lower = f32x16::load_array_ref(simd, lowers);
                let was_own = open[vector] & bits(old_group.simd_eq(group as i32));
                let screened = was_own | scratch.wanted[group][vector];
                if screened != 0 {
                    let least = i32x16::load_array_ref(simd, &scratch.least[group][vector]);
                    let keys = new_group.simd_eq(group as i32).select(runner_up, least);
                    let fresh = (keys & !LANE_BITS).to_float::<f32x16<S>>().sqrt() - radii;
                    lower = mask32x16::from_bitmask(simd, screened.into()).select(fresh, lower);
                    lower.store_array(lowers);
                }
                all_beyond &= lower.simd_gt(upper);
            }
            undecided[vector] = open[vector] & !bits(all_beyond);
            for lane in set_bits(undecided[vector].into()) {
                self.rows.prefetch(self.first_row + vector * LANES + lane);
            }
        }
        for &row in list(&moved, &mut [0; CHUNK + QUERIES]).iter() {
            let slot = bounds.slots.as_flattened()[usize::from(row)];
            bounds.labels[usize::from(row)] = codebook.centre_in[slot as usize];
        }
        undecided
    }

    /// Measures a row in `f64` against every centre that its bounds and the screen leave open.
    #[inline(always)]
    fn settle<S: Simd>(self, simd: S, row: usize, bounds: &mut Bounds, scratch: &mut Scratch) {
        let codebook = self.codebook;
        let point = self.rows.stored(self.first_row + row, &mut scratch.buffer);
        let code = self.code(row);
        let measured = (point, code, self.codes.below[self.first_code + row]);
        let upper = bounds.upper.as_flattened()[row];
        let own_group = bounds.slots.as_flattened()[row] as usize >> codebook.group_shift;
        let lowers = &mut bounds.lower[row / LANES * codebook.groups()..][..codebook.groups()];
        scratch.candidates.clear();
        for (group, lowers) in lowers.iter_mut().enumerate() {
            let is_beyond = lowers[row % LANES] > upper;
            if !is_beyond || group == own_group {
                lowers[row % LANES] =
                    codebook.shortlist(simd, group, measured, upper, &mut scratch.candidates);
            }
        }
        let nearest = codebook.pick(point, &scratch.candidates);
        bounds.labels[row] = nearest as u32;
        bounds.slots.as_flattened_mut()[row] = codebook.slot_of[nearest] as i32;
        for &(centre, distance) in &scratch.candidates {
            if centre == nearest {
                bounds.upper.as_flattened_mut()[row] = round_up(distance * self.scale);
            } else {
                let group = codebook.slot_of[centre] as usize >> codebook.group_shift;
                let lower = &mut lowers[group][row % LANES];
                *lower = lower.min((distance * self.scale) as f32 * SHRINK);
            }
        }
    }
}

#[inline(always)]
fn list<'a>(set: &RowSet, storage: &'a mut [u8; CHUNK + QUERIES]) -> &'a [u8] {
    let mut count = 0;
    for (index, sets) in set.as_chunks::<4>().0.iter().enumerate() {
        for bit in set_bits(word(sets)) {
            storage[count] = (64 * index + bit) as u8;
            count += 1;
        }
    }
    &storage[..count]
}
