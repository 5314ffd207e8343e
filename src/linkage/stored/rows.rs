//! The distances between live clusters, without a copy of the input or a strided write.
//!
//! A merge writes one full row of distances, for the union, and touches no other. So the distance
//! between two clusters is in the younger one's row, or in the input if both are single. A row that
//! is needed again first fetches the entries of the clusters born since it was last current. Scans
//! and updates are then contiguous.
//!
//! This module is the leader's ledger. The members of a team [share](super::share) the columns.

use super::orders::{Searched, Store};
use super::scan::{Nearest, PADDING};
use super::share::{Merge, Open, Row, Share, Step};
use super::update::{Clusters, Update};
use crate::Result;
use crate::distance::Condensed;
use crate::job::{Job, Scatter, Team};
use crate::linkage::Options;
use crate::memory::Aligned;

/// Slots are dealt to the members in runs of this many.
const STRIPE: usize = 256;

#[derive(Clone, Copy)]
pub(super) struct Setup<'a> {
    pub input: Condensed<'a>,
    pub options: Options<'a>,
    pub update: Update,
    /// Empty, or the [`Store`]'s bounds.
    pub bounds: &'a [f64],
    /// Whether a merge finds its [rival](Searched::rival).
    pub reports_rivals: bool,
}

pub(super) struct Rows<'a, 't> {
    input: Condensed<'a>,
    clusters: Vec<Cluster>,
    /// Where each slot's cell is in every row.
    places: Vec<usize>,
    merges: u32,
    unions: usize,
    /// The result of the last search.
    last_found: f64,
    searches_upward: bool,
    undercut: Vec<Nearest>,
    /// Rows are allocated a slab at a time, since most trees need few.
    slabs: Vec<Aligned<f64>>,
    spare: Vec<Row>,
    rows_per_slab: usize,
    /// The cells that each member has in a row.
    stride: usize,
    /// The live slots at the last compaction, and the cells of retired ones updated since.
    width: usize,
    wasted: usize,
    shares: Vec<Share<'a>>,
    team: &'a mut Team<'t>,
    job: Job<'a>,
}

#[derive(Clone, Copy)]
struct Cluster {
    row: Option<Row>,
    /// The number of merges when the row was last current.
    stamp: u32,
    /// The number of the merge that formed it, or 0 for a single.
    birth: u32,
    /// Its size is zero once it is retired.
    own: Clusters<f64>,
}

impl<'a, 't> Rows<'a, 't> {
    pub fn new(setup: Setup<'a>, team: &'a mut Team<'t>, job: Job<'a>) -> Self {
        let (count, members) = (setup.input.rows(), team.size());
        let longest = count.min(count.div_ceil(STRIPE * members) * STRIPE);
        // An odd number of cache lines spreads a column over the whole cache.
        let stride = longest.next_multiple_of(PADDING) + 8;
        let rows_per_slab = (count / 4).min((4 << 20) / count).max(8);
        let mut places = vec![0; count];
        let share = |member: usize| {
            let stripes = (member * STRIPE..count).step_by(members * STRIPE);
            let mut slots = Vec::with_capacity(longest);
            stripes.for_each(|start| slots.extend(start as u32..count.min(start + STRIPE) as u32));
            let origin = member * rows_per_slab * stride;
            slots.iter().zip(origin..).for_each(|(&slot, place)| places[slot as usize] = place);
            Share::new(setup, slots, origin, job)
        };
        let shares = (0..members).map(share).collect();
        let single = |slot| {
            let own = Clusters { size: setup.options.weight(slot), spread: 0.0 };
            Cluster { row: None, stamp: 0, birth: 0, own }
        };
        Self {
            input: setup.input,
            clusters: (0..count).map(single).collect(),
            places,
            merges: 0,
            unions: 0,
            last_found: f64::INFINITY,
            searches_upward: !setup.bounds.is_empty(),
            undercut: Vec::new(),
            slabs: Vec::new(),
            spare: Vec::new(),
            rows_per_slab,
            stride,
            width: count,
            wasted: 0,
            shares,
            team,
            job,
        }
    }

    #[inline(always)]
    fn step(&mut self, merge: Option<Merge>, searcher: Open) -> Searched {
        let step = Step { merge, searcher, last_found: self.last_found };
        // SAFETY: the step's rows come from `open`, and every member takes every step.
        let take = move |share: &mut Share| unsafe { share.take(&step) };
        let found = self.team.reduce(&mut self.shares, take, Searched::or_nearer);
        self.last_found = found.nearest.distance;
        found
    }

    /// Gives a live cluster a row if it has none. The next step must make that current.
    #[inline(always)]
    fn open(&mut self, slot: usize) -> Result<Open> {
        let Cluster { row: held, stamp, .. } = self.clusters[slot];
        let row = match held.or_else(|| self.spare.pop()) {
            Some(row) => row,
            None => self.add_slab()?,
        };
        (self.clusters[slot].row, self.clusters[slot].stamp) = (Some(row), self.merges);
        let stamp = if held.is_some() { stamp } else { Open::EMPTY };
        Ok(Open { row, place: self.places[slot], slot: slot as u32, stamp })
    }

    /// In a slab, each member's parts of the rows lie together, so that it has its own pages.
    #[cold]
    fn add_slab(&mut self) -> Result<Row> {
        let parts = self.rows_per_slab * self.shares.len();
        let slab = Aligned::zeroed("the next rows of cluster distances", parts, self.stride)?;
        self.slabs.push(slab);
        let slab = self.slabs.last_mut().expect("it was just pushed");
        self.spare.extend(Row::all(slab, self.stride).take(self.rows_per_slab));
        self.spare.reverse();
        Ok(self.spare.pop().expect("a slab has rows"))
    }

    /// Drops the retired slots' columns, once carrying them has cost as much as that will.
    #[inline(always)]
    fn compact_if_worthwhile(&mut self) -> Result<()> {
        let live = self.count() - self.merges as usize;
        self.wasted += self.width - live;
        if 2 * self.wasted < (self.unions + 16) * (self.width + 32) {
            return Ok(());
        }
        (self.width, self.wasted) = (live, 0);
        let held = self.clusters.iter().filter_map(|cluster| cluster.row).collect::<Vec<_>>();
        let places = Scatter::new(&mut self.places);
        // SAFETY: these are all the rows in use, and every member compacts them.
        self.team.run(&mut self.shares, |share| unsafe { share.compact(&held, &places) });
        self.job.check()
    }
}

impl Store for Rows<'_, '_> {
    fn count(&self) -> usize {
        self.clusters.len()
    }

    fn is_live(&self, slot: usize) -> bool {
        self.clusters[slot].own.size > 0.0
    }

    fn distance(&self, first: usize, second: usize) -> f64 {
        let is_older = self.clusters[first].birth < self.clusters[second].birth;
        let (older, younger) = if is_older { (first, second) } else { (second, first) };
        match self.clusters[younger].row {
            // SAFETY: a place is in every row, and no step is running.
            Some(row) => unsafe { row.cell(self.places[older]).read() },
            None => self.input.get(first, second),
        }
    }

    /// The row of a single can be read from the input again.
    fn release(&mut self, slot: usize) {
        let cluster = &mut self.clusters[slot];
        self.spare.extend(cluster.row.take_if(|_| cluster.birth == 0));
    }

    fn nearest(&mut self, slot: usize) -> Result<Nearest> {
        let searcher = self.open(slot)?;
        let found = self.step(None, searcher);
        // A search upward leaves a single's row incomplete.
        if self.searches_upward {
            self.release(slot);
        }
        self.job.check()?;
        Ok(found.nearest)
    }

    fn merge(&mut self, x: usize, y: usize, gap: f64, next: usize) -> Result<Searched> {
        self.compact_if_worthwhile()?;
        let (of_x, of_y) = (self.clusters[x], self.clusters[y]);
        let (open_x, open_y) = (self.open(x)?, self.open(y)?);
        let searcher = if next == y { open_y } else { self.open(next)? };
        self.merges += 1;
        let merge =
            Merge { x: open_x, y: open_y, of_x: of_x.own, of_y: of_y.own, gap, birth: self.merges };
        let found = self.step(Some(merge), searcher);
        let own = of_x.own.union(of_y.own, gap);
        self.clusters[y] =
            Cluster { row: Some(open_y.row), stamp: self.merges, birth: self.merges, own };
        (self.clusters[x].row, self.clusters[x].own.size) = (None, 0.0);
        self.spare.push(open_x.row);
        self.unions = self.unions + 1 - usize::from(of_x.birth > 0) - usize::from(of_y.birth > 0);
        self.job.advance(1)?;
        Ok(found)
    }

    fn undercut(&mut self) -> &[Nearest] {
        if let [only] = &self.shares[..] {
            return &only.undercut;
        }
        self.undercut.clear();
        self.undercut.extend(self.shares.iter().flat_map(|share| &share.undercut));
        self.undercut.sort_by_key(|nearest| nearest.slot);
        &self.undercut
    }
}
