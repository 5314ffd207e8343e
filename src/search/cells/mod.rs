//! An index for high dimension: 16-bit codes, grouped round pivots.
//!
//! Each site goes to the cell of its nearest pivot, and each cell is cut into blocks by distance
//! from the pivot. The triangle inequality among codes rules out whole blocks, which pays on
//! clustered, low-rank and heavy-tailed data. The [screen](super::screen) rules out single sites.

mod sweep;

use std::ops::Range;

use fearless_simd::prelude::*;

use super::screen::{Codes, EMPTY, PANEL, Panels, Quantiser, scattered};
use super::{NONE, Norm, Sites};
use crate::job::Job;
use crate::simd::dispatch;
use crate::{Result, memory};

const PANELS_PER_BLOCK: usize = 4;

pub(crate) struct Cells {
    quantiser: Quantiser,
    /// By site.
    codes: Codes,
    /// Twice the most rounding that a code can have.
    blur: f32,
    /// Multiplies a distance to give that between codes; and its reciprocal.
    unit: f64,
    step: f64,
    /// For each site, its slot.
    slots: Vec<u32>,
    live: usize,
    layout: Layout,
}

/// Where the live sites are. It is made afresh when many have gone.
struct Layout {
    packed: usize,
    pivots: Panels,
    /// For each cell, its blocks.
    cells: Vec<Range<usize>>,
    blocks: Vec<Block>,
    panels: Panels,
    /// For each panel: its block, and its slots' sites, gains and spreads.
    homes: Vec<u32>,
    sites: Vec<[u32; PANEL]>,
    gains: Vec<[f32; PANEL]>,
    spreads: Vec<[f32; PANEL]>,
}

struct Block {
    cell: usize,
    panels: Range<usize>,
    /// The least and most distance of its codes from the pivot's.
    inner: f32,
    outer: f32,
    most_gain: f32,
    least_spread: f32,
}

struct Centres<'a, T>(&'a T);

impl<T: Sites> super::screen::Encodable for Centres<'_, T> {
    #[inline(always)]
    fn point<'a>(&'a self, site: usize, centre: &'a mut [f64]) -> &'a [f64] {
        self.0.centre(site as u32, centre);
        centre
    }
}

/// The codes of the centres of the sites `0..count`.
pub(crate) fn encode(sites: &impl Sites, count: usize, job: Job) -> Result<(Quantiser, Codes)> {
    let read = |site, centre: &mut [f64]| sites.centre(site as u32, centre);
    let quantiser = Quantiser::for_norm(sites.norm(), count, sites.columns(), &read);
    let codes = Codes::new(&quantiser, count, &Centres(sites), job)?;
    Ok((quantiser, codes))
}

impl Cells {
    /// Indexes the sites `0..count`.
    pub fn new(sites: &impl Sites, count: usize, job: Job) -> Result<Self> {
        let (quantiser, codes) = encode(sites, count, job)?;
        // Only Euclidean squares are whole numbers; rounding one down takes up to 1 off its root.
        let blur = quantiser.blur() + if sites.norm() == Norm::Euclidean { 0.0 } else { 1.0 };
        let layout = Layout::empty(&quantiser)?;
        let slots = memory::zeroed("the index", count, 1)?;
        let unit = quantiser.unit();
        let mut cells =
            Self { quantiser, codes, blur, unit, step: 1.0 / unit, slots, live: count, layout };
        cells.pack(sites, &memory::collect(0..count as u32)?, job)?;
        Ok(cells)
    }

    /// Follows merges: in each pair the first site has moved and the second is gone.
    pub fn update(&mut self, sites: &impl Sites, merged: &[[u32; 2]], job: Job) -> Result<()> {
        self.live -= merged.len();
        let repack = self.live * 4 < self.layout.packed * 3 && self.layout.packed > 2 * PANEL;
        let moved = memory::collect(merged.iter().map(|&[kept, _]| kept as usize))?;
        self.codes.renew(&self.quantiser, moved, &Centres(sites), job)?;
        for &[kept, gone] in merged {
            let (slot, vacated) =
                (self.slots[kept as usize] as usize, self.slots[gone as usize] as usize);
            self.layout.sites.as_flattened_mut()[vacated] = NONE;
            if !repack {
                self.layout.panels.clear(vacated);
                let panel = self.layout.panels.panel_mut(slot / PANEL);
                self.quantiser.place(panel, slot % PANEL, self.codes.code(kept as usize));
                let cell = self.layout.blocks[self.layout.homes[slot / PANEL] as usize].cell;
                let (code, pivots) =
                    (self.codes.code(kept as usize), self.layout.pivots.panel(cell / PANEL));
                let squared =
                    dispatch!(job.level, |simd| self.quantiser.squares(simd, [code], pivots)[0]
                        [cell % PANEL]);
                self.place(sites, kept, slot, squared);
            }
        }
        if repack {
            self.pack(sites, &self.live_sites(job)?, job)?;
        }
        Ok(())
    }

    /// About `count` of the live sites.
    pub fn sample(&self, count: usize) -> impl Iterator<Item = u32> {
        let slots = self.layout.sites.as_flattened();
        slots.iter().step_by((slots.len() / count) | 1).copied().filter(|&site| site != NONE)
    }

    fn live_sites(&self, job: Job) -> Result<Vec<u32>> {
        let slots = self.layout.sites.as_flattened();
        job.filter_map(slots.len(), |slot| Some(slots[slot]).filter(|&site| site != NONE))
    }

    /// A cost or spread in the units of squared distances between codes.
    #[inline(always)]
    fn in_code_units(&self, cost: f64) -> f32 {
        (cost * self.unit * self.unit) as f32
    }

    /// Records a site in a slot, at a `squared` distance from the pivot.
    fn place(&mut self, sites: &impl Sites, site: u32, slot: usize, squared: i32) {
        let (shape, distance) = (sites.shape(site), (squared as f32).sqrt());
        let (gain, spread) =
            (shape.gain as f32, self.in_code_units(shape.spread).min(f32::MAX / 4.0));
        let (layout, panel, lane) = (&mut self.layout, slot / PANEL, slot % PANEL);
        self.slots[site as usize] = slot as u32;
        (layout.sites[panel][lane], layout.gains[panel][lane], layout.spreads[panel][lane]) =
            (site, gain, spread);
        let block = &mut layout.blocks[layout.homes[panel] as usize];
        (block.inner, block.outer) = (block.inner.min(distance), block.outer.max(distance));
        (block.most_gain, block.least_spread) =
            (block.most_gain.max(gain), block.least_spread.min(spread));
    }

    fn pack(&mut self, sites: &impl Sites, live: &[u32], job: Job) -> Result<()> {
        let pivot_count = (live.len().isqrt() * 5 / 4).min(live.len() / 64).max(1);
        let mut layout = Layout::empty(&self.quantiser)?;
        layout.packed = live.len();
        layout.pivots = Panels::empty(&self.quantiser, pivot_count)?;
        for pivot in 0..pivot_count {
            let code = self.codes.code(live[scattered(pivot, live.len())] as usize);
            self.quantiser.place(layout.pivots.panel_mut(pivot / PANEL), pivot % PANEL, code);
        }
        let job = job.sized(live.len() * pivot_count * self.quantiser.code_len() / 4);
        let batches = job.map(live.chunks(256), |batch| {
            Ok(dispatch!(job.level, |simd| self.nearest_pivots(
                simd,
                batch,
                &layout.pivots,
                pivot_count
            )))
        })?;
        let mut members = job.concat(batches)?;
        job.sort(&mut members, Ord::cmp);

        layout.cells = vec![0..0; pivot_count];
        let mut placed = memory::with_capacity(live.len())?;
        for cell_members in members.chunk_by(|a, b| a.0 == b.0) {
            let (cell, first_block) = (cell_members[0].0 as usize, layout.blocks.len());
            for block_members in cell_members.chunks(PANELS_PER_BLOCK * PANEL) {
                let panels =
                    layout.homes.len()..layout.homes.len() + block_members.len().div_ceil(PANEL);
                placed.extend(block_members.iter().zip(panels.start * PANEL..));
                layout.homes.resize(panels.end, layout.blocks.len() as u32);
                let (inner, least_spread) = (f32::INFINITY, f32::INFINITY);
                layout.blocks.push(Block {
                    cell,
                    panels,
                    inner,
                    outer: 0.0,
                    most_gain: 0.0,
                    least_spread,
                });
            }
            layout.cells[cell] = first_block..layout.blocks.len();
        }
        let panels = layout.homes.len();
        layout.sites = job.tabulate(panels, |_| [NONE; PANEL])?;
        layout.gains = job.tabulate(panels, |_| [1.0; PANEL])?;
        layout.spreads = job.tabulate(panels, |_| [0.0; PANEL])?;
        self.layout = layout;
        placed
            .into_iter()
            .for_each(|(&(_, squared, site), slot)| self.place(sites, site, slot, squared));

        self.layout.panels = Panels::empty(&self.quantiser, panels * PANEL)?;
        job.for_each(self.layout.panels.panels_mut().zip(&self.layout.sites), |(panel, sites)| {
            for (lane, &site) in sites.iter().enumerate().filter(|&(_, &site)| site != NONE) {
                self.quantiser.place(panel, lane, self.codes.code(site as usize));
            }
            Ok(())
        })
    }

    /// For each site: its nearest pivot, the squared distance to it, and the site.
    #[inline(always)]
    fn nearest_pivots<S: Simd>(
        &self,
        simd: S,
        sites: &[u32],
        pivots: &Panels,
        count: usize,
    ) -> Vec<(u32, i32, u32)> {
        let mut nearest: Vec<_> = sites.iter().map(|&site| (0, EMPTY, site)).collect();
        for group in nearest.chunks_mut(4) {
            let codes = std::array::from_fn(|at| {
                self.codes.code(group[at.min(group.len() - 1)].2 as usize)
            });
            for panel in 0..count.div_ceil(PANEL) {
                for (best, squares) in group.iter_mut().zip(self.quantiser.squares::<S, 4>(
                    simd,
                    codes,
                    pivots.panel(panel),
                )) {
                    let least = squares.reduce_min();
                    if least < best.1 {
                        let lane = squares.simd_eq(least).to_bitmask().trailing_zeros();
                        (best.0, best.1) = ((panel * PANEL) as u32 + lane, least);
                    }
                }
            }
        }
        nearest
    }
}

impl Layout {
    fn empty(quantiser: &Quantiser) -> Result<Self> {
        Ok(Self {
            packed: 0,
            pivots: Panels::empty(quantiser, 0)?,
            cells: Vec::new(),
            blocks: Vec::new(),
            panels: Panels::empty(quantiser, 0)?,
            homes: Vec::new(),
            sites: Vec::new(),
            gains: Vec::new(),
            spreads: Vec::new(),
        })
    }
}
