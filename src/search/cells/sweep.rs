//! Fills shortlists by screening batches of sites against the blocks.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use fearless_simd::{dispatch, f32x16, i32x16, prelude::*};

use super::{Block, Cells};
use crate::job::{Job, Team};
use crate::search::screen::{EMPTY, PANEL};
use crate::search::shortlist::{Labels, Shortlist, Shortlists};
use crate::search::{NONE, Sites, set_bits};
use crate::{Result, memory};

/// Sites searched together, so that each panel is fetched from memory once for all of them.
const BATCH: usize = 64;
/// A team member with fewer words of code than this waits longer than it works.
const WORDS_PER_MEMBER: usize = 50_000;
/// Covers the rounding of the bound in `f32`.
const LOOSEN: f32 = 1.0 + 1e-5;

/// Which blocks a batch visits.
#[derive(Clone, Copy, PartialEq)]
enum Visit {
    /// Those of each site's own cell. They come first, to give tight limits early.
    Home,
    /// Every `step`th of the others, from `first` on.
    Away { first: usize, step: usize },
}

/// What goes into the lists.
#[derive(Clone, Copy)]
enum Costs<'a> {
    /// Lower bounds from the codes. Most entries are soon pushed out again, so that spares reading
    /// their points. Where the bounds prove too loose, the search is repeated with true costs.
    Bounded,
    Exact,
    Labelled(&'a Labels<'a>),
}

struct Sweep<'a, T, const K: usize> {
    index: &'a Cells,
    sites: &'a T,
    lists: &'a Shortlists<K>,
    costs: Costs<'a>,
    /// For each panel, its slots' labels. Empty without labels.
    panel_labels: Vec<[u32; PANEL]>,
    /// When every site searches, each pair is met once and serves both. This then has the bits of
    /// each slot's limit, and `block_limits` the most in each block. Otherwise both are empty.
    slot_limits: Vec<[AtomicU32; PANEL]>,
    block_limits: Vec<f32>,
}

struct Batch {
    len: usize,
    sites: [u32; BATCH],
    slots: [u32; BATCH],
    cells: [u32; BATCH],
    shapes: Shapes,
}

/// The shapes and limits of a batch's sites, in code units.
struct Shapes {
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
        labels: Option<&Labels>,
        job: Job,
    ) -> Result<bool> {
        let everyone = wanted.len() * 5 > self.live * 3;
        let mut wanted =
            if everyone { self.live_sites(job)? } else { memory::collect(wanted.iter().copied())? };
        wanted.sort_unstable_by_key(|&site| self.slots[site as usize]);
        if labels.is_none() {
            let sweep = Sweep::new(self, sites, &wanted, lists, Costs::Bounded);
            let sweep = sweep.run_all(&wanted, job)?;
            let batches = job.sized(wanted.len() * K * sites.columns()).map(
                wanted.chunks(BATCH),
                |batch| {
                    Ok(batch
                        .iter()
                        .copied()
                        .filter(|&site| !sweep.confirm(site, job))
                        .collect::<Vec<_>>())
                },
            )?;
            wanted = job.concat(batches)?;
        }
        if !wanted.is_empty() {
            let costs = labels.map_or(Costs::Exact, Costs::Labelled);
            Sweep::new(self, sites, &wanted, lists, costs).run_all(&wanted, job)?;
        }
        Ok(everyone)
    }

    /// The most members that [`search_one`](Self::search_one) can keep busy.
    pub fn useful_team(&self) -> usize {
        self.live * self.quantiser.code_len() / WORDS_PER_MEMBER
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
        let (sweep, step) = (Sweep::new(self, sites, &[site], lists, Costs::Exact), team.size());
        sweep.run(&[site], Visit::Home, job)?;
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
        costs: Costs<'a>,
    ) -> Self {
        wanted.iter().for_each(|&site| *lists.lock(site) = Shortlist::new(f64::INFINITY));
        let mut sweep = Self {
            index,
            sites,
            lists,
            costs,
            panel_labels: Vec::new(),
            slot_limits: Vec::new(),
            block_limits: Vec::new(),
        };
        if let Costs::Labelled(labels) = costs {
            let label = |site: u32| labels.by_site.get(site as usize).copied().unwrap_or(NONE);
            sweep.panel_labels = index.layout.sites.iter().map(|sites| sites.map(label)).collect();
        }
        sweep
    }

    /// `wanted` is in the order of the slots.
    fn run_all(mut self, wanted: &[u32], job: Job) -> Result<Self> {
        let (index, everyone) = (self.index, wanted.len() == self.index.live);
        if everyone {
            let unlimited = |site| if site == NONE { 0.0 } else { f32::INFINITY };
            let limits = |sites: &[u32; PANEL]| sites.map(|site| unlimited(site).to_bits().into());
            self.slot_limits = memory::collect(index.layout.sites.iter().map(limits))?;
        }
        let work =
            |targets: usize| wanted.len().max(4) * targets * (index.quantiser.code_len() + 8) / 4;
        let batches = wanted.chunks(BATCH);
        job.sized(work(4 * BATCH))
            .for_each(batches.clone(), |batch| self.run(batch, Visit::Home, job))?;
        if everyone {
            let limit = |panel: usize| self.panel_limits(panel).into_iter().fold(0.0, f32::max);
            let most = |block: &Block| block.panels.clone().map(limit).fold(0.0, f32::max);
            self.block_limits = index.layout.blocks.iter().map(most).collect();
        }
        let job = job.sized(work(index.live));
        let step = if job.threads() == 1 { 1 } else { (2 * job.threads()).div_ceil(batches.len()) };
        let tasks = batches.flat_map(|batch| (0..step).map(move |first| (batch, first)));
        job.for_each(tasks, |(batch, first)| {
            self.run(batch, Visit::Away { first, step }, job)?;
            job.advance(if everyone && first == 0 { batch.len() } else { 0 })
        })?;
        Ok(self)
    }

    /// Replaces a list's lower bounds by true costs. Says whether the nearest is then certain.
    fn confirm(&self, site: u32, job: Job) -> bool {
        let mut list = self.lists.lock(site);
        let (candidates, bound) = (*list, list.bound);
        *list = Shortlist::new(bound);
        dispatch!(job.level, _ => for (other, _) in candidates.iter() {
            list.offer(other, self.sites.cost(site, other, bound));
        });
        // The margin keeps a loose bound from passing for a tie.
        bound == f64::INFINITY
            || list.first().is_some_and(|(_, cost)| cost * f64::from(LOOSEN) < bound)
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
            let (cells, mut start) = (batch.cells, 0);
            for kin in cells[..batch.len].chunk_by(|a, b| a == b) {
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
            shapes: Shapes {
                gains: zeros,
                spreads: zeros,
                limits: zeros,
                stretches: zeros,
                slacks: zeros,
            },
        };
        for (at, &site) in wanted.iter().enumerate() {
            let slot = self.index.slots[site as usize] as usize;
            (batch.sites[at], batch.slots[at]) = (site, slot as u32);
            batch.cells[at] = layout.blocks[layout.homes[slot / PANEL] as usize].cell as u32;
            batch.shapes.gains[at] = layout.gains.as_flattened()[slot];
            batch.shapes.spreads[at] = layout.spreads.as_flattened()[slot];
            self.set_limit(&mut batch.shapes, at, self.lists.lock(site).bound);
        }
        batch
    }

    #[inline(always)]
    fn set_limit(&self, batch: &mut Shapes, at: usize, bound: f64) {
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
                    for panel in block.panels.clone() {
                        self.screen(simd, batch, active, panel);
                    }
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
            &batch.sites,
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
        sites: &[u32; BATCH],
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
                [squares[0]] = self.index.quantiser.squares(simd, [code(group[0])], panel);
            } else {
                squares = self.index.quantiser.squares(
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
            let gains = [load(&batch.shapes.gains), f32x16::splat(simd, block.most_gain)];
            let reach = self.reach(
                load(&batch.shapes.limits).max(block_limit),
                gains,
                load(&batch.shapes.spreads) + block.least_spread,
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
        // The limits between one label and those of the panel: minus infinity for its own.
        let (mut limited, mut label_limits) = (NONE, f32x16::splat(simd, f32::INFINITY));
        let (sites, batch) = (&batch.sites, &mut batch.shapes);
        self.for_each_tile(
            simd,
            sites,
            active,
            layout.panels.panel(panel),
            #[inline(always)]
            |at, squares| {
                if let Costs::Labelled(labels) = self.costs
                    && std::mem::replace(&mut limited, labels.by_site[sites[at] as usize])
                        != limited
                {
                    label_limits =
                        f32x16::load_array(simd, self.label_limits(labels, limited, panel));
                }
                let limit = limits.max(batch.limits[at]).min(label_limits);
                let reach = self.reach(
                    limit,
                    [f32x16::splat(simd, batch.gains[at]), gains],
                    spreads + batch.spreads[at],
                );
                let beyond = squares
                    .to_float::<f32x16<S>>()
                    .simd_gt(reach * batch.stretches[at] + batch.slacks[at]);
                if !beyond.all_true() {
                    let open = !beyond.to_bitmask() & squares.simd_lt(EMPTY).to_bitmask();
                    self.settle(simd, (sites[at], at), batch, panel, open, squares.as_array());
                    (limits, limited) = (f32x16::load_array(simd, self.panel_limits(panel)), NONE);
                }
            },
        );
    }

    fn label_limits(&self, labels: &Labels, own: u32, panel: usize) -> [f32; PANEL] {
        self.panel_labels[panel].map(|label| match label == own {
            true => f32::NEG_INFINITY,
            false => self.index.in_code_units(labels.limit(own, label)) * LOOSEN,
        })
    }

    /// Offers one of the batch the `open` lanes of a panel, and the reverse.
    #[inline(never)]
    fn settle<S: Simd>(
        &self,
        simd: S,
        (site, at): (u32, usize),
        batch: &mut Shapes,
        panel: usize,
        open: u64,
        squares: &[i32; PANEL],
    ) {
        let own_slot = self.index.slots[site as usize] as usize;
        simd.vectorize(#[inline(always)] || for lane in set_bits(open).map(|lane| lane % PANEL) {
            let (slot, other) = (panel * PANEL + lane, self.index.layout.sites[panel][lane]);
            if slot == own_slot || (self.is_mutual() && slot < own_slot) {
                continue;
            }
            let cost = match self.costs {
                Costs::Bounded => self.least_cost(site, other, squares[lane]),
                _ => self.sites.cost(site, other, f64::INFINITY),
            };
            if matches!(self.costs, Costs::Labelled(labels) if !labels.admit(site, other, cost)) {
                continue;
            }
            let rough = self.index.in_code_units(cost);
            if rough <= batch.limits[at] {
                let bound = self.offer(site, own_slot, other, cost);
                self.set_limit(batch, at, bound);
            }
            let limit = self.slot_limits.get(panel).map(|limits| limits[lane].load(Relaxed));
            if limit.is_some_and(|limit| rough <= f32::from_bits(limit)) {
                self.offer(other, slot, site, cost);
            }
        });
    }

    /// A lower bound on the cost of two sites whose codes are this far apart, squared.
    #[inline(always)]
    fn least_cost(&self, a: u32, b: u32, squared: i32) -> f64 {
        let gap =
            (f64::from(squared).sqrt() - f64::from(self.index.blur)).max(0.0) * self.index.step;
        let (a, b) = (self.sites.shape(a), self.sites.shape(b));
        let (gain, spread) = (a.gain + b.gain, a.spread + b.spread);
        let cost = match self.sites.is_pooled() {
            true => 2.0 * (gap * gap / gain + spread) / (gain / (a.gain * b.gain) - 1.0),
            false => (gap * gap + spread) / gain,
        };
        cost * (1.0 - 1e-12)
    }

    /// Returns the list's new bound.
    #[inline(always)]
    fn offer(&self, site: u32, slot: usize, other: u32, cost: f64) -> f64 {
        let mut list = self.lists.lock(site);
        match self.costs {
            Costs::Labelled(labels) => list.offer_labelled(other, cost, labels),
            _ => list.offer(other, cost),
        }
        if let Some(limits) = self.slot_limits.get(slot / PANEL) {
            limits[slot % PANEL]
                .store((self.index.in_code_units(list.bound) * LOOSEN).to_bits(), Relaxed);
        }
        list.bound
    }
}
