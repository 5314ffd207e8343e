//! Greedy k-means++ (Arthur and Vassilvitskii, 2007).
//!
//! Each step draws a few trial rows, in proportion to their weighted squared distance from the
//! centres so far, and keeps the one that lowers the sum of those most. The screen finds the rows
//! that a trial might take over and puts a ceiling on its gain, so that `f64` is needed only for
//! the winner's rows, and for trials that come close. The picks are those of the plain algorithm.

use std::ops::Range;

use fearless_simd::{f32x16, f64x8, prelude::*};

use super::bits::{bits, word};
use super::codebook::GROW;
use super::exact;
use super::measure::Targets;
use super::prepared::{Across, Prepared};
use super::rows::Rows;
use super::sparse::Products;
use crate::Result;
use crate::job::Job;
use crate::matrix::blocks;
use crate::memory::{self, zeroed};
use crate::search::screen::{PANEL, lane_of, tile};
use crate::simd::{dispatch, lesser, set_bits};

/// A draw passes over rows this many at a time, before it goes through the last run one by one.
const RUN: usize = 128;

/// The trials in each step of greedy k-means++ for `k` centres: 2 + ⌊ln k⌋, as in scikit-learn.
pub fn greedy_trials(k: usize) -> usize {
    2 + (k.max(1) as f64).ln() as usize
}

/// What all the starts on one table share.
pub(super) struct PlusPlus<'a> {
    rows: &'a Rows<'a>,
    /// Without one, or the products of sparse rows, every trial is measured against every row.
    screen: Option<&'a Across>,
    /// Turns a zoomed distance into one between codes.
    scale: f64,
    /// How much further apart two codes can be than their rows.
    rounding: f32,
    largest_weight: f64,
    /// The weights over the largest, padded to whole panels. Empty if there are none.
    shares: Vec<f32>,
}

/// One block of rows during one start.
struct Part<'a> {
    rows: Range<usize>,
    /// Each row's zoomed, squared distance to its nearest centre.
    closest: &'a mut [f64],
    /// A trial whose code is further from the row's than this square cannot take the row over.
    limits: &'a mut [f32],
    /// By trial, a bit for each row that it might take over.
    within_reach: &'a mut [u16],
    /// The weighted sum of `closest`.
    potential: f64,
}

/// What one trial would do to one part.
struct Takeover {
    /// The index of each row within its reach, and what would become of that row's `closest`.
    rows: Vec<(usize, f64)>,
    /// The fall in the potential.
    gain: f64,
}

impl<'a> PlusPlus<'a> {
    pub fn new(prepared: &'a Prepared<'a>) -> Self {
        let (rows, screen) = (&prepared.rows, prepared.across.as_ref());
        let scale =
            prepared.quantiser.as_ref().map_or(1.0, |quantiser| quantiser.scale() / rows.zoom);
        let rounding = screen.map_or(0.0, |across| 2.0 * across.worst_rounding());
        let (mut shares, mut largest_weight) = (Vec::new(), 1.0);
        if let Some(weights) = &rows.weights {
            largest_weight = weights.iter().copied().fold(0.0, f64::max);
            // Rounding a tiny share up can only raise a ceiling.
            shares.extend(weights.iter().map(|weight| (weight / largest_weight).max(1e-25) as f32));
            shares.resize(rows.len.next_multiple_of(PANEL), 0.0);
        }
        Self { rows, screen, scale, rounding, largest_weight, shares }
    }

    /// The rows picked, given one draw from [0, 1) for the first and `trials` for each later one.
    pub fn pick(&self, draws: &[f64], trials: usize, job: Job) -> Result<Vec<usize>> {
        let rows = self.rows;
        let (what, size) =
            ("the distances for k-means++", rows.block_len().min(rows.len.next_multiple_of(64)));
        let (blocks, sets) = (rows.blocks().len(), size / PANEL);
        let (mut closest, mut limits) = (zeroed(what, rows.len, 1)?, zeroed(what, blocks, size)?);
        let mut within_reach = zeroed(what, blocks * sets, trials)?;
        let storage = closest.chunks_mut(size).zip(limits.chunks_mut(size));
        let storage = storage.zip(within_reach.chunks_mut(sets * trials));
        let mut parts =
            job.sized(rows.len).map(rows.blocks().zip(storage), |(rows, storage)| {
                let ((closest, limits), within_reach) = storage;
                closest.fill(1.0);
                within_reach.fill(u16::MAX);
                let potential = self.potential(rows.start, closest, job);
                Ok(Part { rows, closest, limits, within_reach, potential })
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
                draws.iter().map(|draw| self.row_at(&parts, draw * potential, job)).collect();
            let points = rows.gather(&tried)?;
            let targets = rows.targets(&points, job)?;
            if picks.is_empty() {
                job.for_each(&mut parts, |part| {
                    part.closest.fill(f64::INFINITY);
                    self.adopt(part, self.takeover(part, &targets, 0, job)?, job);
                    Ok(())
                })?;
                picks.push(tried[0]);
            } else {
                let (winner, takeovers) = self.best_trial(&mut parts, &tried, &targets, job)?;
                let tasks = parts.iter_mut().zip(takeovers);
                job.for_each(tasks, |(part, takeover)| {
                    self.adopt(part, takeover, job);
                    Ok(())
                })?;
                picks.push(tried[winner]);
            }
            job.advance(1)?;
        }
        Ok(picks)
    }

    /// The row at which the running potential passes `remaining`.
    fn row_at(&self, parts: &[Part], mut remaining: f64, job: Job) -> usize {
        let part = &parts[passing(parts.iter().map(|part| part.potential), &mut remaining)];
        let runs = part.rows.clone().step_by(RUN).zip(part.closest.chunks(RUN));
        let potentials = runs.map(|(first, closest)| self.potential(first, closest, job));
        let start = RUN * passing(potentials, &mut remaining);
        let run = (part.rows.start + start..).zip(&part.closest[start..]).take(RUN);
        let potentials = run.map(|(row, closest)| self.rows.weight(row) * closest);
        part.rows.start + start + passing(potentials, &mut remaining)
    }

    /// The trial that gains most, or the first if several do, and what it does to each part.
    fn best_trial(
        &self,
        parts: &mut [Part],
        tried: &[usize],
        targets: &Targets,
        job: Job,
    ) -> Result<(usize, Vec<Takeover>)> {
        let ceilings = match self.screen {
            Some(across) => self.ceilings(parts, tried, across, job)?,
            None if self.rows.has_products() => self.sparse_ceilings(parts, targets, job)?,
            None => vec![f64::INFINITY; tried.len()],
        };
        let mut order: Vec<usize> = (0..tried.len()).collect();
        order.sort_by(|&a, &b| ceilings[b].total_cmp(&ceilings[a]));
        let (mut winner, mut most, mut best) = (0, 0.0, Vec::new());
        for trial in order {
            if ceilings[trial] < most / self.largest_weight * self.scale * self.scale {
                break;
            }
            let takeovers = job.map(&*parts, |part| self.takeover(part, targets, trial, job))?;
            let gain: f64 = takeovers.iter().map(|takeover| takeover.gain).sum();
            if best.is_empty() || gain > most || (gain == most && trial < winner) {
                (winner, most, best) = (trial, gain, takeovers);
            }
        }
        Ok((winner, best))
    }

    /// Marks the rows within each trial's reach, and bounds its gain in terms of codes and shares.
    fn ceilings(
        &self,
        parts: &mut [Part],
        tried: &[usize],
        across: &Across,
        job: Job,
    ) -> Result<Vec<f64>> {
        let trials = tried.len();
        let code = |row: &usize| lane_of(across.panel(row / PANEL).0, row % PANEL);
        let codes: Vec<Vec<i32>> = tried.iter().map(code).collect();
        let by_part = job.map(parts, |part| {
            let mut ceilings = vec![0.0; trials];
            dispatch!(job.level, |simd| match trials {
                5 | 9 | 10 => self.mark::<_, 5>(simd, part, &codes, across, &mut ceilings),
                6 => self.mark::<_, 6>(simd, part, &codes, across, &mut ceilings),
                _ => self.mark::<_, 4>(simd, part, &codes, across, &mut ceilings),
            });
            Ok(ceilings)
        })?;
        // The factor covers the rounding of a part's sum in `f32`.
        let ceiling =
            |trial| 1.001 * by_part.iter().map(|part| f64::from(part[trial])).sum::<f64>();
        Ok((0..trials).map(ceiling).collect())
    }

    /// The same from the dot products of sparse rows.
    fn sparse_ceilings(&self, parts: &mut [Part], targets: &Targets, job: Job) -> Result<Vec<f64>> {
        let (products, trials) = (Products::new(self.rows, targets, job)?, targets.outlines.len());
        let by_part = job.map(parts, |part| {
            let (mut taken, mut gains) = (products.scratch(), vec![[0.0; 8]; trials.div_ceil(8)]);
            let sets = part.limits.len() / PANEL;
            part.within_reach.fill(0);
            dispatch!(job.level, |simd| for (index, row) in part.rows.clone().enumerate() {
                products.take(simd, row, &mut taken);
                let (closest, zero) = (part.closest[index], f64x8::splat(simd, 0.0));
                for (octet, gains) in gains.iter_mut().enumerate() {
                    let lower = products.bounds(simd, &taken, octet)[0];
                    let fall = -lower.simd_gt(zero).select(lower, zero) + closest;
                    let is_near = fall.simd_gt(zero);
                    let gain = is_near.select(fall, zero) * self.rows.weight(row);
                    (f64x8::load_array_ref(simd, gains) + gain).store_array(gains);
                    let near = is_near.to_bitmask() as u16;
                    for (lane, trial) in (8 * octet..trials.min(8 * octet + 8)).enumerate() {
                        part.within_reach[trial * sets + index / PANEL] |=
                            (near >> lane & 1) << (index % PANEL);
                    }
                }
            });
            Ok(gains.into_flattened())
        })?;
        let gain = |trial| by_part.iter().map(|part| part[trial]).sum::<f64>();
        Ok((0..trials).map(|trial| 1.000_001 * gain(trial) / self.largest_weight).collect())
    }

    /// With `ρ` for the rounding, a row's limit is `(√closest + ρ)²`, and its distance to a trial is
    /// at least `√square - ρ`. So it gains at most `limit - square`.
    #[inline(always)]
    fn mark<S: Simd, const QUERIES: usize>(
        &self,
        simd: S,
        part: &mut Part,
        codes: &[Vec<i32>],
        across: &Across,
        ceilings: &mut [f32],
    ) {
        let (zero, sets) = (f32x16::splat(simd, 0.0), part.limits.len() / PANEL);
        let shares = self.shares.get(part.rows.start..).unwrap_or_default().as_chunks().0;
        let limits = &part.limits.as_chunks().0[..part.rows.len().div_ceil(PANEL)];
        for batch in blocks(ceilings.len(), QUERIES) {
            // Spare queries repeat the last, and so do no harm.
            let trials: [usize; QUERIES] =
                std::array::from_fn(|query| (batch.start + query).min(batch.end - 1));
            let (queries, mut totals) = (trials.map(|trial| &codes[trial][..]), [zero; QUERIES]);
            let panels = across.panels_from(part.rows.start / PANEL);
            for (set, (limit, panel)) in limits.iter().zip(panels).enumerate() {
                let squares = tile(simd, queries, panel);
                let limit = f32x16::load_array_ref(simd, limit);
                let share = f32x16::load_array_ref(simd, shares.get(set).unwrap_or(&[1.0; PANEL]));
                for query in 0..QUERIES {
                    let square: f32x16<S> = squares[query].to_float();
                    part.within_reach[trials[query] * sets + set] = bits(square.simd_le(limit));
                    totals[query] = (limit - square).max(zero).mul_add(share, totals[query]);
                }
            }
            for query in 0..QUERIES {
                ceilings[trials[query]] = totals[query].reduce_sum();
            }
        }
    }

    /// Measures the rows of a part that are within a trial's reach.
    fn takeover(&self, part: &Part, targets: &Targets, trial: usize, job: Job) -> Result<Takeover> {
        let (rows, first_row, sets) = (self.rows, part.rows.start, part.limits.len() / PANEL);
        dispatch!(job.level, |simd| {
            let words = part.within_reach[trial * sets..][..sets].as_chunks::<4>().0;
            let count: u32 = words.iter().map(|sets| word(sets).count_ones()).sum();
            let (mut reached, mut gain) = (memory::with_capacity(count as usize)?, 0.0);
            for (at, sets) in words.iter().enumerate() {
                for index in set_bits(word(sets)).map(|bit| 64 * at + bit) {
                    let Some(&closest) = part.closest.get(index) else { break };
                    reached.push((index, closest));
                }
            }
            // Short rows are quick enough for the processor to look ahead by itself.
            let batch = if rows.columns < 8 { usize::MAX } else { rows.prefetch_distance() };
            let mut rest = &mut reached[..];
            while !rest.is_empty() {
                let (now, later) = rest.split_at_mut(batch.min(rest.len()));
                later.iter().take(batch).for_each(|pair| rows.prefetch(first_row + pair.0));
                let pairs = now.iter_mut().map(|(index, closest)| {
                    let row = first_row + *index;
                    ((row, closest), row, trial)
                });
                rows.for_each_squared(simd, pairs, targets, |(row, closest), squared| {
                    let after = lesser(squared, *closest);
                    gain += rows.weight(row) * (*closest - after);
                    *closest = after;
                });
                rest = later;
            }
            Ok(Takeover { rows: reached, gain })
        })
    }

    /// Makes a centre of the winning trial.
    fn adopt(&self, part: &mut Part, takeover: Takeover, job: Job) {
        let Self { scale, rounding, .. } = *self;
        for &(index, closest) in &takeover.rows {
            let reach = (((closest * scale * scale) as f32).sqrt() + rounding) * GROW;
            (part.closest[index], part.limits[index]) = (closest, reach * reach);
        }
        if !takeover.rows.is_empty() {
            part.potential = self.potential(part.rows.start, part.closest, job);
        }
    }

    /// The weighted sum of `closest`, which begins at row `first`.
    fn potential(&self, first: usize, closest: &[f64], job: Job) -> f64 {
        let (vectors, rest) = closest.as_chunks();
        let sum = dispatch!(job.level, |simd| {
            let mut sums = f64x8::splat(simd, 0.0);
            for (first, closest) in (first..).step_by(8).zip(vectors) {
                let closest = f64x8::load_array_ref(simd, closest);
                sums += match &self.rows.weights {
                    Some(weights) => closest * f64x8::from_slice(simd, &weights[first..first + 8]),
                    None => closest,
                };
            }
            exact::add_lanes(sums)
        });
        let rest = rest.iter().zip(first + 8 * vectors.len()..);
        rest.fold(sum, |sum, (closest, row)| sum + closest * self.rows.weight(row))
    }
}

/// Where the running sum of `amounts` passes `remaining`, or else the last that is positive.
/// `remaining` is left with what falls into that one.
fn passing(amounts: impl Iterator<Item = f64>, remaining: &mut f64) -> usize {
    let (mut chosen, mut passed) = (0, 0.0);
    for (index, amount) in amounts.enumerate().filter(|&(_, amount)| amount > 0.0) {
        (chosen, *remaining, passed) = (index, *remaining - passed, amount);
        if *remaining < amount {
            break;
        }
    }
    chosen
}
