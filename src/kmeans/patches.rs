//! For many rows of few columns: the rows sorted into patches of near neighbours.
//!
//! A patch is screened as one point whose radius covers all its rows. That leaves one centre for a
//! patch inside a cluster, and two or three for one on a border.

use fearless_simd::{f32x16, prelude::*};

use super::codebook::{Codebook, GROW};
use super::prepared::{Across, Radii};
use super::rows::Rows;
use super::sums::find_moves;
use super::sweep::{Sweep, every_centre, pad};
use crate::Result;
use crate::job::{Job, Scatter};
use crate::matrix::blocks;
use crate::memory::{prefetch, zeroed};
use crate::search::screen::{EMPTY, PANEL, Panel, Quantiser, set_lane, tile};
use crate::simd::dispatch;

/// With more columns, a patch is too wide to rule out many centres.
pub(super) const MOST_COLUMNS: usize = 4;
const PANELS_IN_PATCH: usize = 4;
const PATCH: usize = PANELS_IN_PATCH * PANEL;
/// The rows whose patches fill one panel.
const REGION: usize = PATCH * PANEL;
const REGIONS_IN_TASK: usize = 8;
const SAMPLE: usize = 512;

pub(super) struct Patches {
    /// The row at each place.
    order: Vec<u32>,
    /// The rows, by place.
    pub members: Across,
    /// The patches' middles.
    middles: Across,
}

impl Patches {
    pub fn new(quantiser: &Quantiser, rows: &Rows, job: Job) -> Result<Self> {
        let order = spatial_order(rows, job)?;
        let mut members = Across::unfilled(quantiser, rows.len)?;
        let mut middles = Across::unfilled(quantiser, rows.len.div_ceil(PATCH))?;
        let tasks =
            members.runs_mut(REGION / PANEL).zip(middles.runs_mut(1)).zip(order.chunks(REGION));
        job.for_each(tasks, |(((panels, radii), (middles, middle_radii)), order)| {
            let (columns, code_len) = (rows.columns, quantiser.code_len());
            let (mut points, mut code) = (vec![0.0; order.len() * columns], vec![0; code_len]);
            dispatch!(job.level, |simd| {
                rows.gather_dense(order, &mut points);
                let patches = panels
                    .chunks_mut(PANELS_IN_PATCH * code_len)
                    .zip(radii.chunks_mut(PANELS_IN_PATCH));
                for (lane, (patch, points)) in
                    patches.zip(points.chunks(PATCH * columns)).enumerate()
                {
                    let radius = encode_patch(simd, quantiser, points, patch, &mut code);
                    set_lane(middles, lane, &code);
                    (middle_radii[0][0][lane], middle_radii[0][1][lane]) = (radius, radius);
                }
            });
            Ok(())
        })?;
        Ok(Self { order, members, middles })
    }

    /// Brings `labels` up to date, with the help of `by_place`, which holds the same in patch
    /// order.
    pub fn assign(
        &self,
        rows: &Rows,
        codebook: &Codebook,
        by_place: &mut [u32],
        labels: &mut [u32],
        job: Job,
    ) -> Result<()> {
        let (everything, size) = (every_centre(codebook), REGIONS_IN_TASK * REGION);
        let tasks = blocks(rows.len, size).zip(by_place.chunks_mut(size));
        let new_state = || {
            let sweep = Sweep::new(rows, Some(&self.order), codebook)?;
            Ok((sweep, <[Vec<u32>; PANEL]>::default(), vec![0; size]))
        };
        let labels = Scatter::new(labels);
        job.for_each_with(tasks, new_state, |(sweep, lists, found), (block, old)| {
            let found = &mut found[..block.len()];
            dispatch!(job.level, |simd| {
                for (region, found) in (block.start / REGION..).zip(found.chunks_mut(REGION)) {
                    sweep.shortlist(simd, self.middles.panel(region), &everything, lists);
                    for (patch, _) in
                        (region * PANEL..).zip(&*lists).filter(|(_, centres)| centres.len() > 1)
                    {
                        self.prefetch(patch);
                    }
                    for ((patch, found), centres) in
                        (region * PANEL..).zip(found.chunks_mut(PATCH)).zip(&mut *lists)
                    {
                        if let [only] = centres[..] {
                            found.fill(only);
                            continue;
                        }
                        pad(centres, codebook);
                        for (panel, found) in
                            (patch * PANELS_IN_PATCH..).zip(found.chunks_mut(PANEL))
                        {
                            sweep.screen(
                                simd,
                                panel * PANEL,
                                self.members.panel(panel),
                                centres,
                                found,
                            );
                        }
                    }
                }
                sweep.settle(simd, block.start, found);
                find_moves(simd, old, found, |place, _, to| {
                    let row = self.order[block.start + place] as usize;
                    // SAFETY: each row has one place, and each place belongs to one task.
                    unsafe { *labels.get_mut(row) = to };
                });
            });
            Ok(())
        })?;
        Ok(())
    }

    /// The patches on a border are too scattered for the hardware to foresee.
    #[inline(always)]
    fn prefetch(&self, patch: usize) {
        let places = patch * PATCH..self.order.len().min((patch + 1) * PATCH);
        for place in places.step_by(PANEL) {
            let (panel, radii) = self.members.panel(place / PANEL);
            panel.iter().for_each(prefetch);
            radii.iter().for_each(prefetch);
            prefetch(&self.order[place]);
        }
    }
}

/// Fills a patch's panels. Leaves its middle in `code`, and returns a radius that covers its rows.
#[inline(always)]
fn encode_patch<S: Simd>(
    simd: S,
    quantiser: &Quantiser,
    points: &[f64],
    (panels, radii): (&mut Panel, &mut [Radii]),
    code: &mut [i32],
) -> f32 {
    let columns = quantiser.centre().len();
    let members = panels.chunks_mut(code.len()).zip(&mut *radii);
    for ((panel, radii), points) in members.zip(points.chunks(PANEL * columns)) {
        *radii = quantiser.encode_panel(simd, points, panel, code);
    }
    let mut middle = [0.0; MOST_COLUMNS];
    for (column, middle) in middle[..columns].iter_mut().enumerate() {
        let sum: f64 = points.chunks_exact(columns).map(|point| point[column]).sum();
        *middle = sum * columns as f64 / points.len() as f64;
    }
    // Any point would do as the middle. Its code stands for a point within this of it.
    let slack = quantiser.encode(simd, &middle[..columns], code).below;
    let mut farthest = f32x16::splat(simd, 0.0);
    for (panel, [_, above]) in panels.chunks(code.len()).zip(radii) {
        let [squares] = tile(simd, [code], panel);
        let away = squares.to_float::<f32x16<S>>().sqrt() + f32x16::load_array_ref(simd, above);
        farthest = squares.simd_lt(EMPTY).select(farthest.max(away), farthest);
    }
    (farthest.reduce_max() + 2.0 * slack) * GROW
}

/// Sorts the rows by their cell in a grid, with the cells in the order of a kd-tree's leaves.
fn spatial_order(rows: &Rows, job: Job) -> Result<Vec<u32>> {
    let key_bits = (rows.len / PANEL).ilog2().min(u16::BITS);
    let axes = Axis::fit(rows, key_bits)?;
    let mut keys: Vec<u16> = zeroed("the rows' order", rows.len, 1)?;
    job.for_each(rows.blocks().zip(keys.chunks_mut(rows.block_len())), |(block, keys)| {
        let mut buffer = Vec::new();
        let cells = rows.run(block, &mut buffer);
        for (column, axis) in axes.iter().enumerate() {
            for (key, point) in keys.iter_mut().zip(cells.chunks_exact(rows.columns)) {
                let bin = ((point[column] - axis.low) * axis.bins_per_unit) as u16;
                *key |= axis.key_of_bin[usize::from(bin).min(axis.key_of_bin.len() - 1)];
            }
        }
        Ok(())
    })?;
    let mut starts = vec![0_u32; 1 << key_bits];
    keys.iter().for_each(|&key| starts[usize::from(key)] += 1);
    starts.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    let mut order = zeroed("the rows' order", rows.len, 1)?;
    for block in blocks(rows.len, 1 << 16) {
        job.check()?;
        for row in block {
            let start = &mut starts[usize::from(keys[row])];
            order[*start as usize] = row as u32;
            *start += 1;
        }
    }
    Ok(order)
}

struct Axis {
    low: f64,
    bins_per_unit: f64,
    /// Each bin's share of the bits in a key.
    key_of_bin: Vec<u16>,
}

impl Axis {
    /// Spans the bulk of a sample, giving each bit of the key to the axis whose bins are widest.
    fn fit(rows: &Rows, key_bits: u32) -> Result<Vec<Self>> {
        let sample: Vec<usize> =
            (0..SAMPLE).map(|index| index * (rows.len - 1) / (SAMPLE - 1)).collect();
        let sample = rows.gather(&sample)?;
        let (mut axes, mut widths) = (Vec::new(), Vec::new());
        for column in 0..rows.columns {
            let mut cells: Vec<f64> =
                sample[column..].iter().step_by(rows.columns).copied().collect();
            cells.sort_unstable_by(f64::total_cmp);
            let (low, high) = (cells[SAMPLE / 100], cells[SAMPLE - 1 - SAMPLE / 100]);
            axes.push(Self { low, bins_per_unit: (high - low).recip(), key_of_bin: vec![0] });
            widths.push(high - low);
        }
        for bit in (0..key_bits).rev() {
            let widest =
                (0..axes.len()).max_by(|&a, &b| widths[a].total_cmp(&widths[b])).unwrap_or(0);
            let axis = &mut axes[widest];
            axis.key_of_bin =
                axis.key_of_bin.iter().flat_map(|&key| [key, key | 1 << bit]).collect();
            axis.bins_per_unit *= 2.0;
            widths[widest] /= 2.0;
        }
        Ok(axes)
    }
}
