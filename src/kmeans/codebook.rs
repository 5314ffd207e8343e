//! The centres as the screen needs them: in panels, with near neighbours sharing a group.

use fearless_simd::{f32x16, i32x16, prelude::*};

use super::bits::bits;
use super::exact;
use crate::Result;
use crate::job::Job;
use crate::memory::zeroed;
use crate::search::screen::{Codes, EMPTY, PANEL, Panels, Quantiser, set_lane, tile};
use crate::simd::{dispatch, set_bits};

/// Rounding a bound to `f32`, or one operation on it, cannot undo these factors.
pub(super) const GROW: f32 = 1.0 + 4.0 * f32::EPSILON;
pub(super) const SHRINK: f32 = 1.0 - 4.0 * f32::EPSILON;

/// A distance in the quantiser's units, rounded up.
#[inline(always)]
pub(super) fn round_up(distance: f64) -> f32 {
    distance as f32 * GROW + 1e-30
}

pub(super) struct Codebook {
    pub k: usize,
    pub columns: usize,
    /// The centres in the caller's order.
    points: Vec<f64>,
    /// The centre in each slot.
    pub centre_in: Vec<u32>,
    pub slot_of: Vec<u32>,
    pub panels: Panels,
    /// The slots' codes one after another. Those past the last centre are out of every row's reach.
    codes: Vec<i32>,
    code_len: usize,
    /// A slot's group is `slot >> group_shift`.
    pub group_shift: u32,
    /// The largest radius for lower bounds.
    pub below: f32,
    /// Each slot's radius for upper bounds.
    above: Vec<f32>,
    /// Whether any of those exceeds `below`.
    has_outlier: bool,
    /// How far each slot's centre moved in the last [`update`](Self::update), at most.
    pub drift: Vec<f32>,
    /// The largest drift in each group.
    pub group_drift: Vec<f32>,
}

impl Codebook {
    /// For passes that keep no bounds, and so have no use for groups.
    pub fn in_order(quantiser: &Quantiser, centres: &[f64], job: Job) -> Result<Self> {
        let k = centres.len() / quantiser.centre().len();
        Self::new(quantiser, centres, (0..k as u32).collect(), 1, job)
    }

    /// For passes that skip groups. The first centre keeps the first slot.
    pub fn grouped(quantiser: &Quantiser, centres: &[f64], job: Job) -> Result<Self> {
        let columns = quantiser.centre().len();
        let order = neighbourly_order(quantiser, centres, job)?;
        // A bound for each group then takes no more memory than a wide row's code.
        Self::new(quantiser, centres, order, (columns / 2).clamp(32, 256), job)
    }

    fn new(
        quantiser: &Quantiser,
        centres: &[f64],
        centre_in: Vec<u32>,
        most_groups: usize,
        job: Job,
    ) -> Result<Self> {
        let (k, columns) = (centre_in.len(), quantiser.centre().len());
        let group_len = k.div_ceil(most_groups).next_power_of_two().max(PANEL);
        let mut slot_of = vec![0; k];
        (0..).zip(&centre_in).for_each(|(slot, &centre)| slot_of[centre as usize] = slot);
        let mut points = zeroed("the centres", k, columns)?;
        // No centre equals one that starts with NaN, so the first update takes them all.
        points.iter_mut().step_by(columns).for_each(|cell| *cell = f64::NAN);
        job.check()?;
        let code_len = quantiser.code_len();
        let mut codes = zeroed("the centres", k + 1, code_len)?;
        codes.iter_mut().step_by(code_len).for_each(|squared_length| *squared_length = EMPTY);
        let mut codebook = Self {
            codes,
            code_len,
            k,
            columns,
            points,
            centre_in,
            slot_of,
            panels: Panels::empty(quantiser, k)?,
            group_shift: group_len.ilog2(),
            below: 0.0,
            has_outlier: false,
            above: vec![0.0; k.next_multiple_of(PANEL)],
            drift: vec![0.0; k.next_multiple_of(PANEL)],
            group_drift: vec![0.0; k.div_ceil(group_len)],
        };
        codebook.update(quantiser, centres, job)?;
        codebook.drift.fill(0.0);
        codebook.group_drift.fill(0.0);
        Ok(codebook)
    }

    /// Moves the centres, and notes how far each went.
    pub fn update(&mut self, quantiser: &Quantiser, centres: &[f64], job: Job) -> Result<()> {
        let (columns, points) = (self.columns, &self.points);
        let notes = self.above.chunks_mut(PANEL).zip(self.drift.chunks_mut(PANEL));
        let notes = notes.zip(self.codes.chunks_mut(PANEL * self.code_len));
        let panels = self.panels.panels_mut().zip(self.centre_in.chunks(PANEL)).zip(notes);
        let belows = job.sized(4 * centres.len()).map(
            panels,
            |((panel, members), ((above, drift), codes))| {
                let mut below = 0.0_f32;
                dispatch!(job.level, |simd| for (lane, &centre) in members.iter().enumerate() {
                    let cells = centre as usize * columns..(centre as usize + 1) * columns;
                    let (old, new) = (&points[cells.clone()], &centres[cells]);
                    drift[lane] = 0.0;
                    if old != new {
                        let code = &mut codes[lane * panel.len()..][..panel.len()];
                        let radius = quantiser.encode(simd, new, code);
                        set_lane(panel, lane, code);
                        (below, above[lane]) = (below.max(radius.below), radius.above);
                        // `min` turns a NaN into infinity.
                        let way = exact::distance(simd, old, new) * quantiser.scale();
                        drift[lane] = round_up(way).min(f32::INFINITY);
                    }
                });
                Ok(below)
            },
        )?;
        self.below = belows.into_iter().fold(self.below, f32::max);
        for (most, drifts) in
            self.group_drift.iter_mut().zip(self.drift.chunks(1 << self.group_shift))
        {
            *most = drifts.iter().copied().fold(0.0, f32::max);
        }
        self.has_outlier = self.above.iter().any(|&above| above > self.below);
        self.points.copy_from_slice(centres);
        Ok(())
    }

    #[inline(always)]
    pub fn point(&self, centre: usize) -> &[f64] {
        &self.points[centre * self.columns..][..self.columns]
    }

    /// The codes in a few slots. Slot `k` is there too, and is empty.
    #[inline(always)]
    pub fn codes<const COUNT: usize>(&self, slots: &[u32; COUNT]) -> [&[i32]; COUNT] {
        let mut codes: [&[i32]; COUNT] = [&[]; COUNT];
        for (code, &slot) in codes.iter_mut().zip(slots) {
            *code = &self.codes[slot as usize * self.code_len..][..self.code_len];
        }
        codes
    }

    /// Lists the centres of a group that the screen cannot place beyond `upper` from a row, with
    /// their distances in `f64`. Returns a lower bound for the group's other centres.
    #[inline(always)]
    pub fn shortlist<S: Simd>(
        &self,
        simd: S,
        group: usize,
        (point, code, below): (&[f64], &[i32], f32),
        upper: f32,
        candidates: &mut Vec<(usize, f64)>,
    ) -> f32 {
        let mut others = f32x16::splat(simd, f32::MAX);
        for panel in self.panels_of(group) {
            let [squares] = tile(simd, [code], self.panels.panel(panel));
            let lowers = squares.to_float::<f32x16<S>>().sqrt() - (below + self.below);
            let (is_filled, is_beyond) = (squares.simd_lt(EMPTY), lowers.simd_gt(upper));
            others = (is_filled & is_beyond).select(others.min(lowers), others);
            for lane in set_bits(bits(is_filled & !is_beyond).into()) {
                let centre = self.centre_in[panel * PANEL + lane] as usize;
                candidates.push((centre, exact::distance(simd, point, self.point(centre))));
            }
        }
        others.reduce_min()
    }

    /// The candidate that a plain loop would pick for `point`.
    #[inline(always)]
    pub fn pick(&self, point: &[f64], candidates: &[(usize, f64)]) -> usize {
        exact::pick(candidates, point.len(), |centre| exact::offsets(point, self.point(centre)))
    }

    /// Upper bounds on the distances from some rows to the centres in `slots`, from those between
    /// their codes and from the rows' radii.
    #[inline(always)]
    pub fn upper_bounds<S: Simd>(
        &self,
        squares: i32x16<S>,
        above: f32x16<S>,
        slots: i32x16<S>,
    ) -> f32x16<S> {
        let own_above = if self.has_outlier {
            look_up(squares.simd, &self.above, &slots)
        } else {
            f32x16::splat(squares.simd, self.below)
        };
        (squares.to_float::<f32x16<S>>().sqrt() + above + own_above) * GROW
    }

    #[inline(always)]
    pub fn groups(&self) -> usize {
        self.group_drift.len()
    }

    #[inline(always)]
    pub fn panels_of(&self, group: usize) -> std::ops::Range<usize> {
        let per_group = (1 << self.group_shift) / PANEL;
        group * per_group..((group + 1) * per_group).min(self.k.div_ceil(PANEL))
    }
}

/// One of `values` for each lane.
#[inline(always)]
pub(super) fn look_up<S: Simd>(simd: S, values: &[f32], slots: &[i32; 16]) -> f32x16<S> {
    let last = values.len() - 1;
    f32x16::from_fn(
        simd,
        #[inline(always)]
        |lane| values[(slots[lane] as usize).min(last)],
    )
}

/// Fills panel after panel, each time with the centre nearest on average to those already in it.
fn neighbourly_order(quantiser: &Quantiser, centres: &[f64], job: Job) -> Result<Vec<u32>> {
    let columns = quantiser.centre().len();
    let k = centres.len() / columns;
    if k <= PANEL {
        return Ok((0..k as u32).collect());
    }
    let codes = Codes::of_table(quantiser, crate::Matrix::new(centres, k, columns)?, job)?;
    let panels = Panels::of_codes(quantiser, &codes, k)?;
    // Infinite for the centres that are placed.
    let mut remoteness = vec![0.0_f32; k];
    let mut order = vec![0];
    while order.len() < k {
        job.check()?;
        let last = order[order.len() - 1] as usize;
        remoteness[last] = f32::INFINITY;
        let starts_panel = order.len() % PANEL == 1;
        dispatch!(
            job.level,
            |simd| for (panel, sums) in remoteness.chunks_mut(PANEL).enumerate() {
                let [squares] = tile(simd, [codes.code(last)], panels.panel(panel));
                for (sum, square) in sums.iter_mut().zip(squares.to_array()) {
                    *sum = square as f32 + if starts_panel && sum.is_finite() { 0.0 } else { *sum };
                }
            }
        );
        let next = (0..k as u32).min_by_key(|&centre| remoteness[centre as usize].to_bits());
        order.extend(next);
    }
    Ok(order)
}
