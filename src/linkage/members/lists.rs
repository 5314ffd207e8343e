//! The merges that lists of each cluster's nearest prove.
//!
//! A maximum or a mean over parts is at least that over their bounds, so lists carry over merges on
//! both sides. An entry gets its exact cost only once it could be the nearest.

use std::sync::Mutex;

use super::groups::Groups;
use super::nearest::{Entry, List, lock, nearest_lists};
use super::pass::{Gauge, Scratch};
use crate::job::Job;
use crate::linkage::Method;
use crate::linkage::rounds::{Forest, Found};
use crate::linkage::ties::Ties;
use crate::search::NONE;
use crate::simd::sort_key;
use crate::{Result, memory};

/// A union of more groups than this waits for the next pass, where its distances come in bulk.
const MOST_GROUPS: usize = 32;
/// So does a cluster whose search would cost more than this many pairs of groups of the mean size.
const MOST_EFFORT: usize = 400;

/// A group or a union. Nodes never change, so an entry keeps its meaning.
#[derive(Clone, Copy)]
struct Node {
    parent: u32,
    /// Its part in a mean over its parent.
    share: f64,
    groups: u32,
    /// The cluster that it is, while it has no parent.
    cluster: u32,
}

struct Cluster {
    node: u32,
    points: usize,
    size: f64,
    /// Its groups and their parts in a mean.
    groups: Vec<(u32, f64)>,
}

pub(super) struct Lists<'a> {
    gauge: &'a dyn Gauge,
    groups: &'a Groups,
    len: usize,
    lists: Vec<Mutex<List>>,
    nodes: Vec<Node>,
    clusters: Vec<Cluster>,
    ties: &'a Ties,
}

impl<'a> Lists<'a> {
    /// Lists up to `len` of the nearest for each group.
    pub fn new(gauge: &'a dyn Gauge, len: usize, ties: &'a Ties, job: Job) -> Result<Self> {
        let (groups, lists) = (gauge.groups(), nearest_lists(gauge, len, job)?);
        let mut nodes = memory::with_capacity(2 * groups.len())?;
        let node = |cluster| Node { parent: NONE, share: 1.0, groups: 1, cluster };
        nodes.extend((0..groups.len() as u32).map(node));
        let clusters = memory::collect(groups.sizes.iter().enumerate().map(|(group, &size)| {
            let (node, points) = (group as u32, groups.members(group).len());
            Cluster { node, points, size, groups: vec![(node, 1.0)] }
        }))?;
        Ok(Self { gauge, groups, len, lists, nodes, clusters, ties })
    }

    /// For each live cluster: a distance that no other is within, and the row that names it.
    pub fn floors(&self, job: Job) -> Result<Vec<(f64, u32)>> {
        let mut floors = memory::with_capacity(self.groups.len())?;
        let live = self.nodes.iter().filter(|node| node.parent == NONE);
        floors.extend(live.map(|node| (0.0, node.cluster)));
        job.for_each(floors.chunks_mut(64), |floors| {
            for (floor, cluster) in floors {
                let mut list = self.list(*cluster);
                self.bring_up_to_date(&mut list, self.clusters[*cluster as usize].node);
                let least = list.entries.iter().map(|entry| entry.cost).fold(list.bound, f64::min);
                *floor = if least < 0.0 { least } else { self.gauge.distance(least) };
                *cluster = self.groups.name(*cluster as usize);
            }
            Ok(())
        })?;
        Ok(floors)
    }

    fn list(&self, cluster: u32) -> std::sync::MutexGuard<'_, List> {
        lock(&self.lists[cluster as usize])
    }

    /// Rewrites a list in terms of today's clusters, leaving out the node `own`.
    fn bring_up_to_date(&self, list: &mut List, own: u32) {
        let lift = |entry: Entry| {
            let (mut node, mut share) = (entry.node, 1.0);
            while self.nodes[node as usize].parent != NONE {
                share *= self.nodes[node as usize].share;
                node = self.nodes[node as usize].parent;
            }
            (node, entry, share)
        };
        let (mut parts, mut kept) = (Vec::with_capacity(list.entries.len()), 0);
        for at in 0..list.entries.len() {
            let entry = list.entries[at];
            if self.nodes[entry.node as usize].parent == NONE {
                list.entries[kept] = entry;
                kept += 1;
            } else {
                parts.extend(Some(lift(entry)).filter(|part| part.0 != own));
            }
        }
        list.entries.truncate(kept);
        parts.sort_unstable_by_key(|&(node, entry, _)| {
            u64::from(node) << 32 | u64::from(entry.node)
        });
        for parts in parts.chunk_by(|a, b| a.0 == b.0) {
            let node = parts[0].0;
            let (mut cost, mut unlisted, mut groups, mut exact) = (0.0, 1.0, 0, true);
            for &(_, entry, share) in parts {
                cost = self.groups.fold(cost, entry.cost, share);
                (unlisted, exact) = (unlisted - share, exact && entry.exact);
                groups += self.nodes[entry.node as usize].groups;
            }
            if groups < self.nodes[node as usize].groups {
                (cost, exact) =
                    (self.groups.fold(cost, list.bound, f64::max(unlisted, 0.0)), false);
            }
            list.keep(Entry { cost, node, exact });
        }
    }

    /// The list of a union, from the up-to-date lists of its halves and their shares.
    fn unite(&self, mut halves: [List; 2], shares: [f64; 2]) -> List {
        halves.iter_mut().for_each(|half| half.entries.sort_unstable_by_key(|entry| entry.node));
        let combine = |costs: [f64; 2]| {
            self.groups.fold(self.groups.fold(0.0, costs[0], shares[0]), costs[1], shares[1])
        };
        let bounds = halves.each_ref().map(|half| half.bound);
        // Under a maximum, a bound no higher than both spares ever working out a half-known cost.
        let bound = match self.groups.method {
            Method::Complete if self.gauge.is_exact() => bounds[0].min(bounds[1]),
            _ => combine(bounds),
        };
        let room = halves[0].entries.len() + halves[1].entries.len();
        let mut union = List { entries: Vec::with_capacity(room), bound };
        let mut rests = halves.each_ref().map(|half| half.entries.iter().peekable());
        while let Some(node) =
            rests.iter_mut().filter_map(|rest| rest.peek().map(|entry| entry.node)).min()
        {
            let sides = rests.each_mut().map(|rest| rest.next_if(|entry| entry.node == node));
            let cost =
                combine([0, 1].map(|side| sides[side].map_or(bounds[side], |entry| entry.cost)));
            union.keep(Entry {
                cost,
                node,
                exact: sides.iter().all(|side| side.is_some_and(|entry| entry.exact)),
            });
        }
        union.truncate(self.len);
        union
    }

    fn nearest(&self, cluster: u32, scratch: &mut Scratch, job: Job) -> Result<Found> {
        let (own, mut list) = (&self.clusters[cluster as usize], self.list(cluster));
        if own.groups.len() > MOST_GROUPS {
            return Ok(Found::unknown(cluster));
        }
        self.bring_up_to_date(&mut list, own.node);
        let cluster_of = |entry: &Entry| self.nodes[entry.node as usize].cluster;
        let (tolerance, bound) = (self.ties.tolerance, list.bound);
        let mean = self.groups.rows.len().div_ceil(self.groups.len());
        let mut effort = 0;
        // The least entry is the nearest once it is exact, and so is every one that could tie.
        loop {
            let key = |entry: &Entry| (sort_key(entry.cost), !entry.exact, entry.node);
            let least = list.entries.iter().copied().min_by_key(key);
            let Some(least) = least.filter(|least| tolerance.above(least.cost) <= bound) else {
                return Ok(Found::unknown(cluster));
            };
            let is_rival = |entry: &Entry| {
                entry.node != least.node && self.ties.are_close(least.cost, entry.cost)
            };
            let is_doubtful = |entry: &&mut Entry| match least.exact {
                true => !entry.exact && is_rival(entry),
                false => entry.node == least.node,
            };
            let Some(entry) = list.entries.iter_mut().find(is_doubtful) else {
                let tied = list.entries.iter().any(is_rival);
                return Ok(Found { cost: least.cost, other: cluster_of(&least), tied });
            };
            let other = &self.clusters[cluster_of(entry) as usize];
            effort += own.points * other.points;
            if effort > MOST_EFFORT * mean * mean {
                return Ok(Found::unknown(cluster));
            }
            (entry.cost, entry.exact) = (0.0, true);
            for &(a, a_share) in &own.groups {
                for &(b, b_share) in &other.groups {
                    let cost = self.gauge.cost(a as usize, b as usize, scratch, job)?;
                    entry.cost = self.groups.fold(entry.cost, cost, a_share * b_share);
                }
            }
        }
    }
}

impl Forest for Lists<'_> {
    fn search(&mut self, wanted: &[u32], found: &mut [Found], job: Job) -> Result<()> {
        let batches = job.sized(wanted.len() * self.len * 50).map(wanted.chunks(8), |wanted| {
            let scratch = &mut Scratch::default();
            wanted
                .iter()
                .map(|&cluster| self.nearest(cluster, scratch, job))
                .collect::<Result<Vec<_>>>()
        })?;
        wanted
            .iter()
            .zip(batches.into_iter().flatten())
            .for_each(|(&cluster, nearest)| found[cluster as usize] = nearest);
        Ok(())
    }

    fn keeper_first(&self, a: u32, b: u32) -> [u32; 2] {
        [a.min(b), a.max(b)]
    }

    fn merge(&mut self, pairs: &[[u32; 2]], job: Job) -> Result<()> {
        let mut all_shares = Vec::with_capacity(pairs.len());
        for pair in pairs {
            let [kept, gone] = self
                .clusters
                .get_disjoint_mut(pair.map(|cluster| cluster as usize))
                .expect("two clusters");
            let method = self.groups.method;
            let (shares, union) = (
                [method.share(gone.size, kept.size), method.share(kept.size, gone.size)],
                self.nodes.len() as u32,
            );
            for (half, share) in [&mut *kept, &mut *gone].into_iter().zip(shares) {
                half.groups.iter_mut().for_each(|(_, part)| *part *= share);
                (self.nodes[half.node as usize].parent, self.nodes[half.node as usize].share) =
                    (union, share);
            }
            kept.groups.extend(std::mem::take(&mut gone.groups));
            (kept.node, kept.size) = (union, kept.size + gone.size);
            kept.points += gone.points;
            self.nodes.push(Node {
                parent: NONE,
                share: 1.0,
                groups: kept.groups.len() as u32,
                cluster: pair[0],
            });
            all_shares.push(shares);
        }
        let batches = pairs.chunks(16).zip(all_shares.chunks(16));
        job.sized(pairs.len() * self.len * 100).for_each(batches, |(pairs, shares)| {
            for (&pair, &shares) in pairs.iter().zip(shares) {
                let mut halves = pair.map(|half| std::mem::take(&mut *self.list(half)));
                halves.iter_mut().for_each(|half| {
                    self.bring_up_to_date(half, self.clusters[pair[0] as usize].node)
                });
                *self.list(pair[0]) = self.unite(halves, shares);
            }
            Ok(())
        })
    }
}
