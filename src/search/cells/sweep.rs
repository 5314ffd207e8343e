//! Fills shortlists by screening batches of sites against the blocks.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use fearless_simd::{dispatch, f32x16, i32x16, prelude::*, u32x16};

use super::{Block, Cells};
use crate::Result;
use crate::job::{Job, Team};
use crate::search::kdtree::set_bits;
use crate::search::screen::{EMPTY, PANEL, tile};
use crate::search::shortlist::{Shortlist, Shortlists};
use crate::search::{NONE, Sites, Tolerance};

/// Sites searched together, so that each panel is fetched from memory once for all of them.
const BATCH: usize = 64;
/// Covers the rounding of the bound in `f32`.
const LOOSEN: f32 = 1.0 + 1e-5;

/// Makes a search skip its own label, and list only the nearest of each other label.
#[derive(Clone, Copy)]
pub(crate) struct Labels<'a> {
    pub by_site: &'a [u32],
    pub tolerance: Tolerance,
}

/// Which blocks a batch visits.
#[derive(Clone, Copy, PartialEq)]
enum Visit {
    /// Those of each site's own cell. They come first, to give tight limits early.
    Home,
    /// Every `step`th of the others, from `first` on.
    Away { first: usize, step: usize },
}

struct Sweep<'a, T, const K: usize> {
    index: &'a Cells,
    sites: &'a T,
    lists: &'a Shortlists<K>,
    labels: Option<Labels<'a>>,
    /// For each panel, its slots' labels. Empty without labels.
    panel_labels: Vec<[u32; PANEL]>,
    /// When every site searches, each pair is met once and serves both. This then has the bits of
    /// each slot's limit, and `block_limits` the most in each block. Otherwise both are empty.
    slot_limits: Vec<[AtomicU32; PANEL]>,
    block_limits: Vec<f32>,
}

/// The sites of a batch, with their shapes and limits in code units.
struct Batch {
    len: usize,
    sites: [u32; BATCH],
    slots: [u32; BATCH],
    cells: [u32; BATCH],
    gains: [f32; BATCH],
    spreads: [f32; BATCH],
    limits: [f32; BATCH],
    /// Codes are up to `blur` nearer than their sites, and `(√g + blur)² ≤ g stretch + slack`.
    stretches: [f32; BATCH],
    slacks: [f32; BATCH],
}

impl Cells {
    /// Fills the lists of the `wanted` sites afresh. Says whether it filled those of all others too.
    pub fn search<const K: usize>(
        &self,
        sites: &impl Sites,
        wanted: &[u32],
        lists: &Shortlists<K>,
        labels: Option<Labels>,
        job: Job,
    ) -> Result<bool> {
        let everyone = wanted.len() * 5 > self.live * 3;
        let mut wanted = if everyone { self.live_sites().collect() } else { wanted.to_vec() };
        wanted.sort_unstable_by_key(|&site| self.slots[site as usize]);
        let mut sweep = Sweep::new(self, sites, &wanted, lists, labels);
        if everyone {
            let unlimited = |site| if site == NONE { 0.0 } else { f32::INFINITY };
            let limits = |sites: &[u32; PANEL]| sites.map(|site| unlimited(site).to_bits().into());
            sweep.slot_limits = self.layout.sites.iter().map(limits).collect();
        }
        let job = job.sized(wanted.len().max(4) * self.live * (self.quantiser.code_len() + 8) / 4);
        let batches = wanted.chunks(BATCH);
        job.for_each(batches.clone(), |batch| sweep.run(batch, Visit::Home, job))?;
        if everyone {
            let limit = |panel: usize| sweep.panel_limits(panel).into_iter().fold(0.0, f32::max);
            let most = |block: &Block| block.panels.clone().map(limit).fold(0.0, f32::max);
            sweep.block_limits = self.layout.blocks.iter().map(most).collect();
        }
        let step =
            if job.threads() == 1 { 1 } else { (2 * job.threads()).div_ceil(batches.len().max(1)) };
        let tasks = batches.flat_map(|batch| (0..step).map(move |first| (batch, first)));
        job.for_each(tasks, |(batch, first)| {
            sweep.run(batch, Visit::Away { first, step }, job)?;
            job.advance(if everyone && first == 0 { batch.len() } else { 0 })
        })?;
        Ok(everyone)
    }

    /// Fills one site's list afresh, sharing the blocks among a team.
    pub fn search_one<const K: usize>(
        &self,
        sites: &impl Sites,
        site: u32,
        lists: &Shortlists<K>,
        team: &mut Team,
        job: Job,
    ) -> Result<()> {
        let sweep = Sweep::new(self, sites, &[site], lists, None);
        sweep.run(&[site], Visit::Home, job)?;
        let step = team.size();
        let mut shares: Vec<_> = (0..step).map(|first| (first, Ok(()))).collect();
        team.run(&mut shares, |(first, outcome)| {
            *outcome = sweep.run(&[site], Visit::Away { first: *first, step }, job)
        });
        shares.into_iter().try_for_each(|(_, outcome)| outcome)
    }
}

impl<'a, T: Sites, const K: usize> Sweep<'a, T, K> {
    fn new(
        index: &'a Cells,
        sites: &'a T,
        wanted: &[u32],
        lists: &'a Shortlists<K>,
        labels: Option<Labels<'a>>,
    ) -> Self {
        wanted.iter().for_each(|&site| *lists.lock(site) = Shortlist::new(f64::INFINITY));
        let label_panels = |labels: Labels| {
            let label = |site: u32| labels.by_site.get(site as usize).copied().unwrap_or(NONE);
            index.layout.sites.iter().map(|sites| sites.map(label)).collect()
        };
        let panel_labels = labels.map(label_panels).unwrap_or_default();
        Self {
            index,
            sites,
            lists,
            labels,
            panel_labels,
            slot_limits: Vec::new(),
            block_limits: Vec::new(),
        }
    }

    #[inline(always)]
    fn is_mutual(&self) -> bool {
        !self.slot_limits.is_empty()
    }

    #[inline(always)]
    fn panel_limits(&self, panel: usize) -> [f32; PANEL] {
        let mut limits = [0.0; PANEL];
        for (limit, shared) in
            limits.iter_mut().zip(self.slot_limits.get(panel).into_iter().flatten())
        {
            *limit = f32::from_bits(shared.load(Relaxed));
        }
        limits
    }

    #[inline(never)]
    fn run(&self, wanted: &[u32], visit: Visit, job: Job) -> Result<()> {
        let (layout, batch) = (&self.index.layout, &mut self.batch(wanted));
        let Visit::Away { first, step } = visit else {
            let mut start = 0;
            for kin in batch.cells.clone()[..batch.len].chunk_by(|a, b| a == b) {
                let members = (u64::MAX >> (64 - kin.len())) << start;
                start += kin.len();
                let blocks = layout.cells[kin[0] as usize].clone();
                self.visit(batch, members, &mut blocks.map(|block| (block, members)), job)?;
            }
            return Ok(());
        };
        let members = u64::MAX >> (64 - batch.len);
        let from = if self.is_mutual() { layout.cells[batch.cells[0] as usize].end } else { 0 };
        let cells = batch.cells;
        let mut blocks = (from + first..layout.blocks.len()).step_by(step).map(|block| {
            let cell = layout.blocks[block].cell as u32;
            let at_home = match (cells[0]..=cells[wanted.len() - 1]).contains(&cell) {
                true => cells
                    .iter()
                    .zip(0..)
                    .fold(0, |bits, (&own, bit)| bits | u64::from(own == cell) << bit),
                false => 0,
            };
            (block, members & !at_home)
        });
        self.visit(batch, members, &mut blocks, job)
    }

    fn batch(&self, wanted: &[u32]) -> Batch {
        let (layout, zeros) = (&self.index.layout, [0.0; BATCH]);
        let mut batch = Batch {
            len: wanted.len(),
            sites: [NONE; BATCH],
            slots: [0; BATCH],
            cells: [NONE; BATCH],
            gains: zeros,
            spreads: zeros,
            limits: zeros,
            stretches: zeros,
            slacks: zeros,
        };
        for (at, &site) in wanted.iter().enumerate() {
            let slot = self.index.slots[site as usize] as usize;
            (batch.sites[at], batch.slots[at]) = (site, slot as u32);
            batch.cells[at] = layout.blocks[layout.homes[slot / PANEL] as usize].cell as u32;
            batch.gains[at] = layout.gains.as_flattened()[slot];
            batch.spreads[at] = layout.spreads.as_flattened()[slot];
            self.set_limit(&mut batch, at, self.lists.lock(site).bound);
        }
        batch
    }

    #[inline(always)]
    fn set_limit(&self, batch: &mut Batch, at: usize, bound: f64) {
        let (limit, blur) = (self.index.in_code_units(bound) * LOOSEN, self.index.blur);
        // Any trade is valid. This one is tight for a site like this one, at the limit.
        let trade = (blur / (2.0 * limit * batch.gains[at]).sqrt()).clamp(1e-4, 1.0);
        batch.limits[at] = limit;
        (batch.stretches[at], batch.slacks[at]) =
            (LOOSEN + trade, blur * blur * (LOOSEN + 1.0 / trade));
    }

    /// Screens each block against those of the batch's `members` whose bits come with it.
    #[inline(never)]
    fn visit(
        &self,
        batch: &mut Batch,
        members: u64,
        blocks: &mut dyn Iterator<Item = (usize, u64)>,
        job: Job,
    ) -> Result<()> {
        let layout = &self.index.layout;
        dispatch!(job.level, simd => {
            // From each member to each pivot of one panel of pivots.
            let (mut loaded, mut from_pivots) = (usize::MAX, [[0.0; BATCH]; PANEL]);
            for (index, asking) in blocks {
                let block = &layout.blocks[index];
                if std::mem::replace(&mut loaded, block.cell / PANEL) != block.cell / PANEL {
                    self.measure_pivots(simd, batch, members, loaded, &mut from_pivots);
                }
                let active = asking & self.within_reach(simd, batch, index, &from_pivots[block.cell % PANEL]);
                if active != 0 {
                    job.check()?;
                    block.panels.clone().for_each(#[inline(always)] |panel| self.screen(simd, batch, active, panel));
                }
            }
            Ok(())
        })
    }

    #[inline(always)]
    fn measure_pivots<S: Simd>(
        &self,
        simd: S,
        batch: &Batch,
        members: u64,
        panel: usize,
        distances: &mut [[f32; BATCH]; PANEL],
    ) {
        let pivots = self.index.layout.pivots.panel(panel);
        self.for_each_tile(
            simd,
            batch.sites,
            members,
            pivots,
            #[inline(always)]
            |at, squares| {
                let roots = squares.to_float::<f32x16<S>>().sqrt();
                distances
                    .iter_mut()
                    .zip(roots.to_array())
                    .for_each(|(distances, root)| distances[at] = root);
            },
        );
    }

    #[inline(always)]
    fn for_each_tile<S: Simd>(
        &self,
        simd: S,
        sites: [u32; BATCH],
        mut members: u64,
        panel: &[[i32; PANEL]],
        mut consume: impl FnMut(usize, i32x16<S>),
    ) {
        let code = |at: usize| self.index.codes.code(sites[at % BATCH] as usize);
        while members != 0 {
            let (mut group, mut squares) = ([0; 4], [i32x16::splat(simd, 0); 4]);
            let len = members.count_ones().min(4) as usize;
            group[0] = members.trailing_zeros() as usize;
            for at in 1..4 {
                members &= members.wrapping_sub(1);
                group[at] = if members == 0 { group[0] } else { members.trailing_zeros() as usize };
            }
            members &= members.wrapping_sub(1);
            if len == 1 {
                [squares[0]] = tile(simd, [code(group[0])], panel);
            } else {
                squares = tile(
                    simd,
                    [code(group[0]), code(group[1]), code(group[2]), code(group[3])],
                    panel,
                );
            }
            for at in 0..len {
                consume(group[at] % BATCH, squares[at]);
            }
        }
    }

    /// The most that two centres can be apart, squared, if their cost is within `limit`.
    #[inline(always)]
    fn reach<S: Simd>(
        &self,
        limit: f32x16<S>,
        gains: [f32x16<S>; 2],
        spreads: f32x16<S>,
    ) -> f32x16<S> {
        let gain = gains[0] + gains[1];
        match self.sites.is_pooled() {
            true => (limit * (gain / (gains[0] * gains[1]) - 1.0) * 0.5 - spreads) * gain,
            false => limit * gain - spreads,
        }
    }

    #[inline(always)]
    fn within_reach<S: Simd>(
        &self,
        simd: S,
        batch: &Batch,
        index: usize,
        from_pivot: &[f32; BATCH],
    ) -> u64 {
        if self.sites.is_pooled() {
            return u64::MAX;
        }
        let block = &self.index.layout.blocks[index];
        let block_limit = self.block_limits.get(index).copied();
        let block_limit = block_limit.unwrap_or(if self.is_mutual() { f32::INFINITY } else { 0.0 });
        let mut beyond = 0;
        for start in (0..batch.len).step_by(PANEL) {
            let load =
                |values: &[f32; BATCH]| f32x16::from_slice(simd, &values[start..start + PANEL]);
            let distance = load(from_pivot);
            let gap = (distance - block.outer).max(-distance + block.inner);
            let gap = (gap - (self.index.blur + 0.02)).max(0.0);
            let gains = [load(&batch.gains), f32x16::splat(simd, block.most_gain)];
            let reach = self.reach(
                load(&batch.limits).max(block_limit),
                gains,
                load(&batch.spreads) + block.least_spread,
            );
            beyond |= (gap * gap).simd_gt(reach * LOOSEN).to_bitmask() << start;
        }
        !beyond
    }

    #[inline(always)]
    fn screen<S: Simd>(&self, simd: S, batch: &mut Batch, mut active: u64, panel: usize) {
        let layout = &self.index.layout;
        if self.is_mutual() {
            let before_end = batch.slots[..batch.len]
                .partition_point(|&slot| (slot as usize) < (panel + 1) * PANEL);
            active &= u64::MAX.checked_shr(64 - before_end as u32).unwrap_or(0);
        }
        let gains = f32x16::load_array_ref(simd, &layout.gains[panel]);
        let spreads = f32x16::load_array_ref(simd, &layout.spreads[panel]);
        let mut limits = f32x16::load_array(simd, self.panel_limits(panel));
        self.for_each_tile(
            simd,
            batch.sites,
            active,
            layout.panels.panel(panel),
            #[inline(always)]
            |at, squares| {
                let own_gain = f32x16::splat(simd, batch.gains[at]);
                let reach = self.reach(
                    limits.max(batch.limits[at]),
                    [own_gain, gains],
                    spreads + batch.spreads[at],
                );
                let beyond = squares
                    .to_float::<f32x16<S>>()
                    .simd_gt(reach * batch.stretches[at] + batch.slacks[at]);
                if !beyond.all_true() {
                    let mut open = !beyond.to_bitmask() & squares.simd_lt(EMPTY).to_bitmask();
                    if let Some(labels) = self.labels {
                        let own = labels.by_site[batch.sites[at] as usize];
                        open &= !u32x16::load_array_ref(simd, &self.panel_labels[panel])
                            .simd_eq(own)
                            .to_bitmask();
                    }
                    if open != 0 {
                        simd.vectorize(
                            #[inline(always)]
                            || self.settle(batch, at, panel, open),
                        );
                        limits = f32x16::load_array(simd, self.panel_limits(panel));
                    }
                }
            },
        );
    }

    /// Takes the true cost from one of the batch to each of the `open` lanes of a panel.
    #[inline(always)]
    fn settle(&self, batch: &mut Batch, at: usize, panel: usize, open: u64) {
        let (site, own_slot) = (batch.sites[at], batch.slots[at] as usize);
        for lane in set_bits(open) {
            let (slot, other) =
                (panel * PANEL + lane, self.index.layout.sites[panel][lane % PANEL]);
            if slot == own_slot || (self.is_mutual() && slot < own_slot) {
                continue;
            }
            let cost = self.sites.cost(site, other, f64::INFINITY);
            let rough = self.index.in_code_units(cost);
            if rough <= batch.limits[at] {
                let bound = self.offer(site, own_slot, other, cost);
                self.set_limit(batch, at, bound);
            }
            let limit =
                self.slot_limits.get(panel).map(|limits| limits[lane % PANEL].load(Relaxed));
            if limit.is_some_and(|limit| rough <= f32::from_bits(limit)) {
                self.offer(other, slot, site, cost);
            }
        }
    }

    /// Returns the list's new bound.
    #[inline(always)]
    fn offer(&self, site: u32, slot: usize, other: u32, cost: f64) -> f64 {
        let mut list = self.lists.lock(site);
        match self.labels {
            Some(labels) => list.offer_labelled(other, cost, labels.by_site, labels.tolerance),
            None => list.offer(other, cost),
        }
        if let Some(limits) = self.slot_limits.get(slot / PANEL) {
            limits[slot % PANEL]
                .store((self.index.in_code_units(list.bound) * LOOSEN).to_bits(), Relaxed);
        }
        list.bound
    }
}
