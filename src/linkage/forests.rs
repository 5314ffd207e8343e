//! The two ways in which clusters with a centre find their neighbours: a kd-tree, or shortlists.

use std::sync::{Mutex, MutexGuard};

use super::replay::Contests;
use super::rounds::{Forest, Found};
use super::summaries::Summaries;
use super::ties::Ties;
use crate::job::{Job, Scatter, Team};
use crate::search::cells::Cells;
use crate::search::kdtree::{KdTree, Queries};
use crate::search::shortlist::{Shortlist, Shortlists};
use crate::search::{NONE, Sites, Tolerance};
use crate::simd::dispatch;
use crate::{Result, memory};

/// Neighbours kept for each cluster. Longer lists spare few searches and slow every one.
pub(super) const LISTED: usize = 12;

/// Sites that can merge.
pub(super) trait Clusters: Sites {
    fn summaries(&self) -> &Summaries;

    /// Merges the second of each pair into the first.
    fn merge(&mut self, pairs: &[[u32; 2]], job: Job) -> Result<()>;
}

impl Clusters for Summaries {
    fn summaries(&self) -> &Summaries {
        self
    }

    fn merge(&mut self, pairs: &[[u32; 2]], job: Job) -> Result<()> {
        Summaries::merge(self, pairs, job)
    }
}

/// Searches a kd-tree afresh whenever a neighbour is missing.
pub(super) struct KdForest<'a, C> {
    clusters: &'a mut C,
    tree: KdTree,
    ties: &'a Ties,
}

impl<'a, C: Clusters> KdForest<'a, C> {
    pub fn new(clusters: &'a mut C, ties: &'a Ties, job: Job) -> Result<Self> {
        let tree = KdTree::new(clusters, clusters.summaries().space.len(), job)?;
        Ok(Self { clusters, tree, ties })
    }
}

/// Asks a kd-tree for nearest neighbours, and for rivals only as far as they could tie.
pub(super) struct NearestQueries<'a> {
    ties: &'a Ties,
    found: Scatter<'a, Found>,
}

impl<'a> NearestQueries<'a> {
    pub fn new(ties: &'a Ties, found: &'a mut [Found]) -> Self {
        Self { ties, found: Scatter::new(found) }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Leader {
    found: Found,
    limit: f64,
}

impl Queries for NearestQueries<'_> {
    type Answer = Leader;

    #[inline(always)]
    fn begin(&self, _: u32) -> Leader {
        Leader {
            found: Found { cost: f64::INFINITY, other: NONE, tied: false },
            limit: f64::INFINITY,
        }
    }

    #[inline(always)]
    fn limit(answer: &Leader) -> f64 {
        answer.limit
    }

    #[inline(always)]
    fn offer(&self, Leader { found, limit }: &mut Leader, other: u32, cost: f64) {
        if (cost, other) < (found.cost, found.other) {
            *found = Found { cost, other, tied: self.ties.are_close(cost, found.cost) };
            *limit = self.ties.tolerance.above(cost);
        } else {
            found.tied |= self.ties.are_close(found.cost, cost);
        }
        // A tie at zero is sure to end the attempt, and there may be thousands more equal rows.
        if found.tied && found.cost == 0.0 {
            *limit = -1.0;
        }
    }

    #[inline(always)]
    fn end(&self, site: u32, answer: Leader) {
        // SAFETY: a search ends each of its sites once, so each entry has one writer.
        unsafe { *self.found.get_mut(site as usize) = answer.found };
    }
}

impl<C: Clusters> Forest for KdForest<'_, C> {
    fn search(&mut self, wanted: &[u32], found: &mut [Found], job: Job) -> Result<()> {
        self.tree.search(self.clusters, wanted, &NearestQueries::new(self.ties, found), job)?;
        job.check()
    }

    #[inline(always)]
    fn keeper_first(&self, a: u32, b: u32) -> [u32; 2] {
        self.clusters.summaries().larger_first(a, b)
    }

    fn merge(&mut self, pairs: &[[u32; 2]], job: Job) -> Result<()> {
        self.clusters.merge(pairs, job)?;
        self.tree.update(self.clusters, pairs, job)
    }
}

/// Asks a kd-tree for every cluster that may be the nearest. The answer is the limit on their cost.
struct ContestQueries<'a>(Tolerance, Mutex<&'a mut Vec<(u32, f64)>>);

impl Queries for ContestQueries<'_> {
    type Answer = f64;

    fn begin(&self, _: u32) -> f64 {
        f64::INFINITY
    }

    fn limit(limit: &f64) -> f64 {
        *limit
    }

    fn offer(&self, limit: &mut f64, other: u32, cost: f64) {
        if cost <= *limit {
            *limit = limit.min(self.0.above(cost));
            self.1.lock().expect("no query panics").push((other, cost));
        }
    }

    fn end(&self, _: u32, limit: f64) {
        self.1.lock().expect("no query panics").retain(|&(_, cost)| cost <= limit);
    }
}

impl<C: Clusters + Send> Contests for KdForest<'_, C> {
    fn prepare(&mut self, _: Job) -> Result<usize> {
        Ok(1)
    }

    fn cost(&self, a: u32, b: u32) -> f64 {
        self.clusters.cost(a, b, f64::INFINITY)
    }

    fn contenders(
        &mut self,
        cluster: u32,
        found: &mut Vec<(u32, f64)>,
        _: &mut Team,
        job: Job,
    ) -> Result<()> {
        let queries = ContestQueries(self.ties.tolerance, found.into());
        self.tree.search_one(self.clusters, cluster, &queries, job);
        Ok(())
    }
}

/// Keeps a shortlist for each cluster, and screens all others only when that runs out.
///
/// A list's bound outlives other clusters' merges, by reducibility. A union inherits its halves'
/// lists, and the mean of their bounds.
pub(super) struct ListForest<'a> {
    summaries: &'a mut Summaries,
    cells: Cells,
    lists: Shortlists<LISTED>,
    /// For each cluster, the one it went into, or itself. The larger always stays, so paths are
    /// short.
    successors: Vec<u32>,
    /// The batch of merges in which each cluster last changed, and as of which its list is.
    changed: Vec<u32>,
    listed: Vec<u32>,
    batch: u32,
    ties: &'a Ties,
}

impl<'a> ListForest<'a> {
    pub fn new(summaries: &'a mut Summaries, ties: &'a Ties, job: Job) -> Result<Self> {
        let count = summaries.space.len();
        Ok(Self {
            cells: Cells::new(summaries, count, job)?,
            lists: Shortlists::new(count, job)?,
            successors: memory::collect(0..count as u32)?,
            changed: memory::zeroed("the nearest neighbours", count, 1)?,
            listed: memory::zeroed("the nearest neighbours", count, 1)?,
            batch: 0,
            summaries,
            ties,
        })
    }

    /// Adds to `cluster`'s `list` whatever the clusters in `old` are part of now.
    #[inline(always)]
    fn carry_over(&self, cluster: u32, old: &Shortlist<LISTED>, list: &mut Shortlist<LISTED>) {
        let as_of = self.listed[cluster as usize];
        for (mut other, cost) in old.iter() {
            while self.successors[other as usize] != other {
                other = self.successors[other as usize];
            }
            if other != cluster && list.iter().all(|(listed, _)| listed != other) {
                let stands =
                    self.changed[other as usize].max(self.changed[cluster as usize]) <= as_of;
                list.offer(
                    other,
                    if stands { cost } else { self.summaries.cost(cluster, other, list.bound) },
                );
            }
        }
    }

    /// Rewrites a list in terms of today's clusters. The caller then updates `listed`.
    #[inline(always)]
    fn refresh(&self, cluster: u32) -> MutexGuard<'_, Shortlist<LISTED>> {
        let mut list = self.lists.lock(cluster);
        let bound = list.bound;
        let old = std::mem::replace(&mut *list, Shortlist::new(bound));
        self.carry_over(cluster, &old, &mut list);
        list
    }

    /// A cost that the lowest few clusters' neighbours are within.
    ///
    /// A cluster far above it will not merge soon. In high dimension its nearest few will, and so
    /// a list made for it now would run out before it was of any use.
    fn level(&self) -> f64 {
        let least = |cluster| {
            let list = self.lists.lock(cluster);
            list.first().map_or(list.bound, |(_, cost)| cost)
        };
        let mut sample: Vec<f64> = self.cells.sample(128).map(least).collect();
        sample.sort_unstable_by(f64::total_cmp);
        sample.get(sample.len() / 4).copied().unwrap_or(f64::INFINITY)
    }

    /// The nearest neighbour if the list proves it, or else the list's bound.
    fn proven(&self, list: &Shortlist<LISTED>) -> std::result::Result<Found, f64> {
        // A tie with a mere bound may be no tie at all.
        Some(Found::first_of(list, self.ties))
            .filter(|head| head.other != NONE && !head.tied)
            .ok_or(list.bound)
    }
}

impl Forest for ListForest<'_> {
    fn search(&mut self, wanted: &[u32], found: &mut [Found], job: Job) -> Result<()> {
        let work = wanted.len() * LISTED * self.summaries.columns();
        let proofs = job.sized(work).map(wanted.chunks(64), |wanted| {
            let mut proofs = Vec::with_capacity(wanted.len());
            dispatch!(job.level, |_| for &cluster in wanted {
                proofs.push(self.proven(&self.refresh(cluster)));
            });
            Ok(proofs)
        })?;
        let (level, mut lacking) = (self.level(), Vec::new());
        for (&cluster, proof) in wanted.iter().zip(proofs.into_iter().flatten()) {
            self.listed[cluster as usize] = self.batch;
            found[cluster as usize] = match proof {
                Ok(found) => found,
                Err(bound) => {
                    lacking.extend((cluster == wanted[0] || bound <= level).then_some(cluster));
                    Found::DEFERRED
                }
            };
        }
        if !lacking.is_empty()
            && self.cells.search(self.summaries, &lacking, &self.lists, None, job)?
        {
            self.listed.fill(self.batch);
        }
        let heads =
            job.tabulate(lacking.len(), |at| Found::head(&self.lists, lacking[at], self.ties))?;
        lacking.iter().zip(heads).for_each(|(&cluster, head)| found[cluster as usize] = head);
        Ok(())
    }

    fn keeper_first(&self, a: u32, b: u32) -> [u32; 2] {
        self.summaries.larger_first(a, b)
    }

    fn merge(&mut self, pairs: &[[u32; 2]], job: Job) -> Result<()> {
        self.batch += 1;
        let shares = memory::collect(pairs.iter().map(|&pair| self.summaries.share(pair)))?;
        self.summaries.merge(pairs, job)?;
        for &[kept, gone] in pairs {
            (self.successors[gone as usize], self.changed[kept as usize]) = (kept, self.batch);
        }
        let work = pairs.len() * 4 * LISTED * self.summaries.columns();
        job.sized(work).for_each(pairs.chunks(32).zip(shares.chunks(32)), |(pairs, shares)| {
            dispatch!(job.level, |_| for (&[kept, gone], share) in pairs.iter().zip(shares) {
                let halves = [*self.lists.lock(kept), *self.lists.lock(gone)];
                let mut list =
                    Shortlist::new((1.0 - share) * halves[0].bound + share * halves[1].bound);
                halves.iter().for_each(
                    #[inline(always)]
                    |half| self.carry_over(kept, half, &mut list),
                );
                *self.lists.lock(kept) = list;
            });
            Ok(())
        })?;
        pairs.iter().for_each(|&[kept, _]| self.listed[kept as usize] = self.batch);
        self.cells.update(self.summaries, pairs, job)
    }
}

impl Contests for ListForest<'_> {
    fn prepare(&mut self, job: Job) -> Result<usize> {
        if self.lists.lock(0).first().is_none() {
            job.begin("nearest neighbours", self.successors.len());
            self.cells.search(self.summaries, &self.successors, &self.lists, None, job)?;
        }
        Ok(self.cells.useful_team())
    }

    fn cost(&self, a: u32, b: u32) -> f64 {
        self.summaries.cost(a, b, f64::INFINITY)
    }

    fn contenders(
        &mut self,
        cluster: u32,
        found: &mut Vec<(u32, f64)>,
        team: &mut Team,
        job: Job,
    ) -> Result<()> {
        dispatch!(job.level, |_| drop(self.refresh(cluster)));
        self.listed[cluster as usize] = self.batch;
        let read = || {
            let list = *self.lists.lock(cluster);
            (list, list.first().map_or(f64::INFINITY, |(_, cost)| self.ties.tolerance.above(cost)))
        };
        let (mut list, mut limit) = read();
        if limit >= list.bound {
            self.cells.search_one(self.summaries, cluster, &self.lists, team, job)?;
            (list, limit) = read();
        }
        if limit < list.bound {
            found.extend(list.iter().take_while(|&(_, cost)| cost <= limit));
            return Ok(());
        }
        // More tie than a list can hold.
        dispatch!(job.level, |_| for (other, &successor) in (0..).zip(&self.successors) {
            if other == successor && other != cluster {
                let cost = self.summaries.cost(cluster, other, limit);
                found.extend((cost <= limit).then_some((other, cost)));
            }
        });
        Ok(())
    }
}
