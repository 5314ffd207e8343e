//! Greedy k-means++ (Arthur and Vassilvitskii, 2007).
//!
//! Each step draws a few trial rows, in proportion to their weighted squared distance from the
//! centres so far, and keeps the one that lowers the sum of those most. The screen finds the rows
//! that a trial might take over and brackets its gain, so that `f64` is needed only for the
//! winner's rows, and for trials that come close. The picks are those of the plain algorithm.

use std::ops::Range;

use fearless_simd::{f32x16, f64x8, prelude::*};

use super::bits::{bits, word};
use super::codebook::GROW;
use super::exact;
use super::measure::Targets;
use super::prepared::{Across, Prepared};
use crate::Result;
use crate::job::Job;
use crate::memory::zeroed;
use crate::search::screen::{Codes, PANEL, tile};
use crate::simd::{dispatch, set_bits};

/// The trials in each step of greedy k-means++ for `k` centres: 2 + ⌊ln k⌋, as in scikit-learn.
pub fn greedy_trials(k: usize) -> usize {
    2 + (k.max(1) as f64).ln() as usize
}

/// What all the starts on one table share.
pub(super) struct PlusPlus<'a> {
    prepared: &'a Prepared<'a>,
    /// The weights over the largest, padded like the radii. Empty if there are none.
    shares: Vec<f32>,
}

/// One block of rows during one start.
struct Part<'a> {
    rows: Range<usize>,
    /// Each row's zoomed, squared distance to its nearest centre.
    closest: &'a mut [f64],
    /// The same in the quantiser's units.
    screened: &'a mut [f32],
    /// By trial, a bit for each row that it might take over.
    within_reach: &'a mut [u16],
    /// The weighted sum of `closest`.
    potential: f64,
}

impl<'a> PlusPlus<'a> {
    pub fn new(prepared: &'a Prepared<'a>) -> Self {
        let rows = &prepared.rows;
        let mut shares = Vec::new();
        if let Some(weights) = &rows.weights {
            let largest = weights.iter().copied().fold(0.0, f64::max);
            // A share too small for an `f32` becomes NaN, which keeps every trial in contention.
            let share = |weight| Some((weight / largest) as f32).filter(|&share| share > 1e-25);
            shares.extend(weights.iter().map(|weight| share(weight).unwrap_or(f32::NAN)));
            shares.resize(rows.len.next_multiple_of(PANEL), 0.0);
        }
        Self { prepared, shares }
    }

    /// The rows picked, given one draw from [0, 1) for the first and `trials` for each later one.
    pub fn pick(&self, draws: &[f64], trials: usize, job: Job) -> Result<Vec<usize>> {
        let rows = &self.prepared.rows;
        let (what, size) =
            ("the distances for k-means++", rows.block_len().min(rows.len.next_multiple_of(64)));
        let (blocks, sets) = (rows.blocks().len(), size / PANEL);
        let (mut closest, mut screened) = (zeroed(what, rows.len, 1)?, zeroed(what, blocks, size)?);
        let mut within_reach = zeroed(what, blocks * sets, trials)?;
        let storage = closest.chunks_mut(size).zip(screened.chunks_mut(size));
        let storage = storage.zip(within_reach.chunks_mut(sets * trials));
        let mut parts =
            job.sized(rows.len).map(rows.blocks().zip(storage), |(rows, storage)| {
                let ((closest, screened), within_reach) = storage;
                closest.fill(1.0);
                within_reach.fill(u16::MAX);
                let mut part = Part { rows, closest, screened, within_reach, potential: 0.0 };
                dispatch!(job.level, |simd| self.add_up(simd, &mut part));
                Ok(part)
            })?;
        let job = job.sized(rows.work());
        let mut picks = Vec::new();
        for draws in [&draws[..1]].into_iter().chain(draws[1..].chunks(trials)) {
            let potential: f64 = parts.iter().map(|part| part.potential).sum();
            if potential == 0.0 {
                // Every row is on a centre, so the clusters still to come will be empty.
                picks.push(picks[0]);
                continue;
            }
            let tried: Vec<usize> =
                draws.iter().map(|draw| self.row_at(&parts, draw * potential)).collect();
            let points = rows.gather(&tried)?;
            let targets = rows.targets(&points);
            let is_first = picks.is_empty();
            let winner =
                if is_first { 0 } else { self.best_trial(&mut parts, &tried, &targets, job)? };
            job.for_each(&mut parts, |part| {
                if is_first {
                    part.closest.fill(f64::INFINITY);
                }
                self.adopt(part, &targets, winner, job);
                Ok(())
            })?;
            picks.push(tried[winner]);
            job.advance(1)?;
        }
        Ok(picks)
    }

    /// The row at which the running potential passes `remaining`.
    fn row_at(&self, parts: &[Part], mut remaining: f64) -> usize {
        let mut chosen = &parts[0];
        let mut passed = 0.0;
        for part in parts.iter().filter(|part| part.potential > 0.0) {
            (chosen, remaining, passed) = (part, remaining - passed, part.potential);
            if remaining < part.potential {
                break;
            }
        }
        let mut last = chosen.rows.start;
        for (row, &closest) in
            chosen.rows.clone().zip(&*chosen.closest).filter(|(_, closest)| **closest > 0.0)
        {
            (last, remaining) = (row, remaining - self.prepared.rows.weight(row) * closest);
            if remaining < 0.0 {
                break;
            }
        }
        last
    }

    /// The trial that gains most; the first, if several do.
    fn best_trial(
        &self,
        parts: &mut [Part],
        tried: &[usize],
        targets: &Targets,
        job: Job,
    ) -> Result<usize> {
        let mut contenders: Vec<usize> = (0..tried.len()).collect();
        if let (Some(quantiser), Some(across)) = (&self.prepared.quantiser, &self.prepared.across) {
            let mut codes = Codes::zeroed(quantiser, tried.len())?;
            dispatch!(job.level, |simd| for trial in 0..tried.len() {
                codes.set(simd, quantiser, trial, targets.point(trial));
            });
            let brackets = job.map(&mut *parts, |part| {
                let trials = tried.len();
                Ok(dispatch!(job.level, |simd| match trials {
                    5 | 6 => self.bracket::<_, 6>(simd, part, trials, &codes, across),
                    _ => self.bracket::<_, 4>(simd, part, trials, &codes, across),
                }))
            })?;
            let bracket = |trial: usize| {
                let [gain, error] =
                    [0, 1].map(|side| brackets.iter().map(|part| part[trial][side]).sum::<f64>());
                let is_clipped = codes.above[trial] > codes.below[trial];
                let error = if is_clipped { f64::INFINITY } else { 1.001 * error + 1e-3 * gain };
                (gain - error, gain + error)
            };
            let assured = (0..tried.len()).map(|trial| bracket(trial).0).fold(0.0, f64::max);
            contenders.retain(|&trial| bracket(trial).1 >= assured || bracket(trial).1.is_nan());
        }
        if let [only] = contenders[..] {
            return Ok(only);
        }
        let rows = &self.prepared.rows;
        let gains = job.map(&*parts, |part| {
            let mut gains = vec![0.0; tried.len()];
            for &trial in &contenders {
                let squares = self.squares(part, targets, trial, job);
                for (index, squared) in squares {
                    let weight = rows.weight(part.rows.start + index);
                    gains[trial] += weight * (part.closest[index] - squared).max(0.0);
                }
            }
            Ok(gains)
        })?;
        let gain = |trial: usize| gains.iter().map(|part| part[trial]).sum::<f64>();
        Ok(contenders.into_iter().rev().max_by(|&a, &b| gain(a).total_cmp(&gain(b))).unwrap_or(0))
    }

    /// Marks the rows within each trial's reach, and returns its gain on them with an error bound.
    #[inline(always)]
    fn bracket<S: Simd, const QUERIES: usize>(
        &self,
        simd: S,
        part: &mut Part,
        trials: usize,
        codes: &Codes,
        across: &Across,
    ) -> Vec<[f64; 2]> {
        let zero = f32x16::splat(simd, 0.0);
        let mut totals = vec![[zero; 2]; trials];
        let trial_radius = codes.below.iter().copied().fold(0.0, f32::max);
        let batch =
            |first: usize| std::array::from_fn(|at| codes.code((first + at).min(trials - 1)));
        let batches: Vec<[&[i32]; QUERIES]> = (0..trials).step_by(QUERIES).map(batch).collect();
        let sets = part.screened.len() / PANEL;
        for (set, first_row) in part.rows.clone().step_by(PANEL).enumerate() {
            let lanes = first_row..first_row + PANEL;
            let closest = f32x16::from_slice(simd, &part.screened[set * PANEL..][..PANEL]);
            let (panel, [below, above]) = across.panel(first_row / PANEL);
            let below = f32x16::load_array_ref(simd, below) + trial_radius;
            let above = f32x16::load_array_ref(simd, above) + trial_radius;
            let share = self
                .shares
                .get(lanes)
                .map_or(zero + 1.0, |shares| f32x16::from_slice(simd, shares));
            let reach = (closest.sqrt() + below) * GROW;
            let error = (above * (reach + reach + above) + closest * 1e-6) * share;
            let limit = reach * reach;
            for (index, &queries) in batches.iter().enumerate() {
                let squares = tile(simd, queries, panel);
                for query in 0..QUERIES {
                    let trial = index * QUERIES + query;
                    let Some([gains, errors]) = totals.get_mut(trial) else { break };
                    let squares: f32x16<S> = squares[query].to_float();
                    let is_reached = squares.simd_le(limit);
                    part.within_reach[trial * sets + set] = bits(is_reached);
                    *gains = (closest - squares).max(zero).mul_add(share, *gains);
                    *errors += is_reached.select(error, zero);
                }
            }
        }
        totals
            .iter()
            .map(|total| total.map(|lanes| lanes.iter().map(|&lane| f64::from(lane)).sum()))
            .collect()
    }

    /// Makes a centre of the winning trial.
    fn adopt(&self, part: &mut Part, targets: &Targets, winner: usize, job: Job) {
        let rows = &self.prepared.rows;
        let scale =
            self.prepared.quantiser.as_ref().map_or(0.0, |quantiser| quantiser.scale() / rows.zoom);
        let squares = self.squares(part, targets, winner, job);
        for &(index, squared) in &squares {
            let closest = if squared < part.closest[index] { squared } else { part.closest[index] };
            (part.closest[index], part.screened[index]) =
                (closest, (closest * scale * scale) as f32);
        }
        if !squares.is_empty() {
            dispatch!(job.level, |simd| self.add_up(simd, part));
        }
    }

    #[inline(always)]
    fn add_up<S: Simd>(&self, simd: S, part: &mut Part) {
        let rows = &self.prepared.rows;
        let (vectors, rest) = part.closest.as_chunks();
        let mut sums = f64x8::splat(simd, 0.0);
        for (first, closest) in part.rows.clone().step_by(8).zip(vectors) {
            let closest = f64x8::load_array_ref(simd, closest);
            sums += match &rows.weights {
                Some(weights) => closest * f64x8::from_slice(simd, &weights[first..first + 8]),
                None => closest,
            };
        }
        let rest = rest.iter().zip(part.rows.end - rest.len()..);
        part.potential = rest
            .fold(exact::add_lanes(sums), |sum, (closest, row)| sum + closest * rows.weight(row));
    }

    /// The index of each of a part's rows within a trial's reach, with its squared distance.
    fn squares(&self, part: &Part, targets: &Targets, trial: usize, job: Job) -> Vec<(usize, f64)> {
        let (rows, first_row, sets) =
            (&self.prepared.rows, part.rows.start, part.screened.len() / PANEL);
        dispatch!(job.level, |simd| {
            let words = part.within_reach[trial * sets..][..sets].as_chunks::<4>().0;
            let count: u32 = words.iter().map(|sets| word(sets).count_ones()).sum();
            let mut squares = Vec::with_capacity(count as usize);
            for (at, sets) in words.iter().enumerate() {
                set_bits(word(sets)).for_each(|bit| squares.push((64 * at + bit, 0.0)));
            }
            squares.truncate(squares.partition_point(|pair| pair.0 < part.rows.len()));
            // Short rows are quick enough for the processor to look ahead by itself.
            let batch = if rows.columns < 8 { usize::MAX } else { rows.prefetch_distance() };
            let mut rest = &mut squares[..];
            while !rest.is_empty() {
                let (now, later) = rest.split_at_mut(batch.min(rest.len()));
                later.iter().take(batch).for_each(|pair| rows.prefetch(first_row + pair.0));
                let pairs =
                    now.iter_mut().map(|(index, square)| (square, first_row + *index, trial));
                rows.for_each_squared(simd, pairs, targets, |square, found| *square = found);
                rest = later;
            }
            squares
        })
    }
}
