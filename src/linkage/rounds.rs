//! Reducible rules, by merging all mutual nearest neighbours at once.
//!
//! Under a reducible rule a merge never brings anything nearer. So a cluster's nearest neighbour
//! stands until that neighbour merges, and mutual neighbours can merge in any order. Each round
//! asks for a batch of missing neighbours. The batch follows the last round's yield, and always
//! holds the tip of one nearest-neighbour chain, so n clusters take O(n) searches on any input.

use super::assemble::Join;
use super::ties::Ties;
use crate::job::{Job, Scatter};
use crate::search::NONE;
use crate::search::shortlist::{Shortlist, Shortlists};
use crate::{Result, memory};

const CHUNK: usize = 1 << 12;
const LEAST_BATCH: usize = 8;
const SEARCHES_PER_MERGE: usize = 24;

/// Clusters that can find their nearest neighbours. Each goes by the number of one of its sites.
pub(super) trait Forest: Sync {
    /// Writes the entry of `found` for each of the `wanted` clusters. Any but the first may be
    /// [deferred](Found::DEFERRED).
    fn search(&mut self, wanted: &[u32], found: &mut [Found], job: Job) -> Result<()>;

    /// The two clusters, the one whose number their union takes first.
    fn keeper_first(&self, a: u32, b: u32) -> [u32; 2];

    /// Merges the second of each pair into the first.
    fn merge(&mut self, pairs: &[[u32; 2]], job: Job) -> Result<()>;
}

#[derive(Clone, Copy, bytemuck::Zeroable)]
pub(super) struct Found {
    pub cost: f64,
    pub other: u32,
    /// Whether the next nearest is too close to call.
    pub tied: bool,
}

impl Found {
    /// For a cluster that would rather be asked again later.
    pub const DEFERRED: Self = Self { cost: 0.0, other: NONE, tied: false };

    /// The first of a list. If that is empty, it has only the bound, and counts as deferred.
    pub fn first_of<const K: usize>(list: &Shortlist<K>, ties: &Ties) -> Self {
        let (other, cost) = list.first().unwrap_or((NONE, list.bound));
        Self { cost, other, tied: ties.are_close(cost, list.runner_up()) }
    }

    /// The first of a cluster's own list.
    pub fn head<const K: usize>(lists: &Shortlists<K>, cluster: u32, ties: &Ties) -> Self {
        Self::first_of(&lists.lock(cluster), ties)
    }

    /// For a cluster whose neighbour the forest cannot tell. It takes no further part.
    pub fn unknown(cluster: u32) -> Self {
        Self { cost: f64::NEG_INFINITY, other: cluster, tied: false }
    }
}

/// The last rounds in which a cluster searched and changed.
#[derive(Clone, Copy, bytemuck::Zeroable)]
struct Stamps {
    searched: u32,
    changed: u32,
}

const GONE: u32 = u32::MAX;

struct Rounds {
    round: u32,
    found: Vec<Found>,
    stamps: Vec<Stamps>,
    wanted: Vec<u32>,
    /// Clusters that may still merge, and some that have gone, visited in a circle from `cursor`.
    circle: Vec<u32>,
    cursor: usize,
    chain: Vec<u32>,
    /// No lower cluster can start a chain.
    next_start: u32,
}

/// Merges among `count` clusters until at most `enough` are left, or none can. Heights are costs.
///
/// A tie in the first round leaves the forest unmerged, and gives no joins.
pub(super) fn joins(
    forest: &mut impl Forest,
    count: usize,
    enough: usize,
    ties: &Ties,
    job: Job,
) -> Result<Vec<Join>> {
    let mut rounds = Rounds {
        round: 1,
        found: memory::zeroed("the nearest neighbours", count, 1)?,
        stamps: job.tabulate(count, |_| Stamps { searched: 1, changed: 0 })?,
        wanted: job.tabulate(count, |cluster| cluster as u32)?,
        circle: job.tabulate(count, |cluster| cluster as u32)?,
        cursor: 0,
        chain: Vec::new(),
        next_start: 0,
    };
    let mut joins = memory::with_capacity(count)?;
    job.begin("nearest neighbours", count);
    while count - joins.len() > enough && !rounds.wanted.is_empty() && !ties.seen() {
        forest.search(
            &rounds.wanted,
            &mut rounds.found,
            if rounds.round == 1 { job } else { job.silent() },
        )?;
        let before = joins.len();
        let settled = rounds.pair_up(forest, &mut joins, ties, job)?;
        let pairs = job.tabulate(joins.len() - before, |at| joins[before + at].rows)?;
        if rounds.round == 1 {
            ties.note_heights(&joins);
            if ties.seen() {
                return Ok(Vec::new());
            }
            job.begin("merges", count - enough);
        }
        forest.merge(&pairs, job.silent())?;
        job.advance(pairs.len())?;
        let budget = (SEARCHES_PER_MERGE * settled).max(LEAST_BATCH);
        rounds.plan(&pairs, budget, count - joins.len(), job)?;
    }
    Ok(joins)
}

impl Rounds {
    #[inline(always)]
    fn knows_neighbour(&self, cluster: u32) -> bool {
        let (own, other) = (self.stamps[cluster as usize], self.found[cluster as usize].other);
        let stands = |other: &Stamps| own.changed.max(other.changed) < own.searched;
        self.stamps.get(other as usize).is_some_and(stands)
    }

    #[inline(always)]
    fn is_out(&self, cluster: u32) -> bool {
        let stamps = self.stamps[cluster as usize];
        stamps.changed == GONE || self.found[cluster as usize].cost == f64::NEG_INFINITY
    }

    /// In a tie the neighbour may name another cluster, but it has none nearer.
    #[inline(always)]
    fn is_mutual(&self, cluster: u32) -> bool {
        let Found { cost, other, .. } = self.found[cluster as usize];
        other != cluster && self.found[other as usize].cost >= cost && self.knows_neighbour(other)
    }

    /// Adds this round's joins. Returns how many clusters it has disposed of.
    fn pair_up(
        &mut self,
        forest: &impl Forest,
        joins: &mut Vec<Join>,
        ties: &Ties,
        job: Job,
    ) -> Result<usize> {
        let (before, job) = (joins.len(), job.sized(self.wanted.len() * 20));
        let join = |found: &[Found], cluster: u32| {
            let Found { cost, other, tied } = found[cluster as usize];
            ties.note(tied || found[other as usize].tied);
            Join { rows: forest.keeper_first(cluster, other), height: cost }
        };
        // Two clusters that name each other have no rival for the merge, so threads can find them.
        let parts = job.map(self.wanted.chunks(CHUNK), |wanted| {
            let (mut joins, mut rest) = (memory::with_capacity(wanted.len())?, Vec::new());
            for &cluster in wanted {
                let other = self.found[cluster as usize].other;
                if other == cluster {
                    rest.push(cluster);
                } else if self.knows_neighbour(cluster) && self.knows_neighbour(other) {
                    if self.found[other as usize].other != cluster {
                        rest.extend(self.is_mutual(cluster).then_some(cluster));
                    } else if cluster < other || self.stamps[other as usize].searched < self.round {
                        joins.push(join(&self.found, cluster));
                    }
                }
            }
            joins.shrink_to_fit();
            Ok((joins, rest))
        })?;
        let (stamps, round) = (Scatter::new(&mut self.stamps), self.round);
        job.for_each(&parts, |(joins, _)| {
            for (&cluster, changed) in
                joins.iter().flat_map(|join| join.rows.iter().zip([round, GONE]))
            {
                // SAFETY: no cluster is in two of these joins.
                unsafe { stamps.get_mut(cluster as usize).changed = changed };
            }
            Ok(())
        })?;
        let mut unknown = 0;
        for (part, rest) in parts {
            job.check()?;
            joins.extend(part);
            for cluster in rest {
                unknown += usize::from(self.found[cluster as usize].other == cluster);
                if self.knows_neighbour(cluster) && self.is_mutual(cluster) {
                    let join = join(&self.found, cluster);
                    self.stamps[join.rows[0] as usize].changed = round;
                    self.stamps[join.rows[1] as usize].changed = GONE;
                    joins.push(join);
                }
            }
        }
        Ok(joins.len() - before + unknown)
    }

    /// Chooses the next searches: the chain's tip, the new clusters, then others up to `budget`.
    fn plan(&mut self, pairs: &[[u32; 2]], budget: usize, live: usize, job: Job) -> Result<()> {
        self.round += 1;
        let searched =
            std::mem::replace(&mut self.wanted, memory::with_capacity(budget.min(live))?);
        if self.circle.len() > live + live / 4 {
            let is_live = |cluster: u32| self.stamps[cluster as usize].changed != GONE;
            self.circle = self.in_circle(is_live, job)?;
        }
        let Some(tip) = self.advance_chain() else { return Ok(()) };
        self.want(tip);
        if budget >= live {
            for cluster in self.in_circle(|cluster| self.is_lacking(cluster), job)? {
                self.want(cluster);
            }
            return Ok(());
        }
        pairs.iter().for_each(|&[kept, _]| self.want_if_lacking(kept));
        for &cluster in &searched {
            job.check()?;
            if self.wanted.len() < budget && self.knows_neighbour(cluster) {
                self.want_if_lacking(self.found[cluster as usize].other);
            }
        }
        for _ in 0..self.circle.len().min(8 * budget) {
            if self.wanted.len() >= budget {
                break;
            }
            self.cursor = if self.cursor + 1 < self.circle.len() { self.cursor + 1 } else { 0 };
            self.want_if_lacking(self.circle[self.cursor]);
        }
        Ok(())
    }

    fn in_circle(&self, keep: impl Fn(u32) -> bool + Sync, job: Job) -> Result<Vec<u32>> {
        job.filter_map(self.circle.len(), |at| Some(self.circle[at]).filter(|&own| keep(own)))
    }

    #[inline(always)]
    fn is_lacking(&self, cluster: u32) -> bool {
        let stamps = self.stamps[cluster as usize];
        stamps.changed != GONE && stamps.searched != self.round && !self.knows_neighbour(cluster)
    }

    #[inline(always)]
    fn want(&mut self, cluster: u32) {
        self.stamps[cluster as usize].searched = self.round;
        self.wanted.push(cluster);
    }

    #[inline(always)]
    fn want_if_lacking(&mut self, cluster: u32) {
        if self.is_lacking(cluster) {
            self.want(cluster);
        }
    }

    /// Follows known neighbours to a cluster that must search or can merge, if any is left.
    fn advance_chain(&mut self) -> Option<u32> {
        loop {
            let Some(&tip) = self.chain.last() else {
                self.next_start = (self.next_start..self.found.len() as u32)
                    .find(|&cluster| !self.is_out(cluster))?;
                self.chain.push(self.next_start);
                continue;
            };
            let other = self.found[tip as usize].other;
            if self.is_out(tip) {
                self.chain.pop();
            } else if !self.knows_neighbour(tip) || self.is_mutual(tip) {
                return Some(tip);
            } else if self.is_out(other) {
                self.found[tip as usize] = Found::unknown(tip);
            } else {
                self.chain.push(other);
            }
        }
    }
}
