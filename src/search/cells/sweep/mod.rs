//! Fills shortlists by screening batches of sites against the blocks.

mod batch;

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::{Block, Cells};
use crate::job::{Job, Team};
use crate::search::screen::PANEL;
use crate::search::shortlist::{Labels, Shortlist, Shortlists};
use crate::search::{NONE, Sites};
use crate::simd::dispatch;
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

impl Cells {
    /// Fills the lists of the `wanted` sites afresh. Says whether it filled those of all others
    /// too.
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
        dispatch!(job.level, |_| for (other, _) in candidates.iter() {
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
}
