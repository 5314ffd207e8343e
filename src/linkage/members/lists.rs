//! Long lists of each cluster's nearest, from one pass over all pairs, and the merges they prove.
//!
//! A list splits all other points into listed clusters, each with a cost or a lower bound on it,
//! and a rest, no part of which is nearer than the list's bound. A maximum or a mean over parts is
//! at least that over their bounds, so lists carry over merges on both sides.

use std::sync::Mutex;

use fearless_simd::dispatch;

use super::groups::{Groups, Scratch};
use crate::job::Job;
use crate::linkage::Method;
use crate::linkage::rounds::{Forest, Found};
use crate::search::NONE;
use crate::search::kdtree::set_bits;
use crate::search::shortlist::{Limit, Shortlist};
use crate::{Result, memory};

/// A union of more groups than this waits for the next pass, where its distances come in bulk.
const MOST_GROUPS: usize = 32;
/// So does a cluster whose search would work out more distances between groups than this.
const MOST_EFFORT: usize = 400;

#[derive(Clone, Copy)]
struct Entry {
    cost: f64,
    node: u32,
    /// Otherwise the cost is a lower bound.
    exact: bool,
}

#[derive(Default)]
struct List {
    entries: Vec<Entry>,
    bound: f64,
}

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
    size: f64,
    /// Its groups and their parts in a mean.
    groups: Vec<(u32, f64)>,
}

pub(super) struct LongLists<'a> {
    groups: &'a Groups,
    len: usize,
    lists: Vec<Mutex<List>>,
    nodes: Vec<Node>,
    clusters: Vec<Cluster>,
}

impl List {
    /// Keeps the nearest `len`.
    fn truncate(&mut self, len: usize) {
        if self.entries.len() > len {
            let order = |entry: &Entry| (entry.cost.to_bits(), entry.node);
            self.bound = self.entries.select_nth_unstable_by_key(len, order).1.cost;
            self.entries.truncate(len);
        }
    }
}

/// For each group, a distance that about `len` others are within, judged from a sample. Any bound is
/// valid; a good one spares filling lists with entries that are pushed out again.
fn guess_bounds(groups: &Groups, len: usize, job: Job) -> Result<Vec<f64>> {
    const RANK: usize = 6;
    let blocks = groups.blocks();
    let step = (len / RANK).max(1);
    let sample: Vec<_> = blocks.iter().skip(step / 2).step_by(step).collect();
    job.begin("sampling distances", blocks.len());
    let bounds = job.map(&blocks, |rows| {
        let mut nearest = vec![Shortlist::<{ RANK - 1 }>::new(f64::INFINITY); rows.len()];
        let scratch = &mut Scratch::default();
        for &columns in sample.iter().filter(|&&columns| columns != rows) {
            let distances = groups.reduce(rows.clone(), columns.clone(), scratch, job)?;
            for (nearest, distances) in nearest.iter_mut().zip(distances.chunks(columns.len())) {
                distances.iter().for_each(|&distance| nearest.offer(0, distance));
            }
        }
        job.advance(1)?;
        Ok(nearest.iter().map(|nearest| nearest.bound).collect::<Vec<_>>())
    })?;
    Ok(bounds.concat())
}

impl<'a> LongLists<'a> {
    /// Lists the nearest `len` for each of the groups.
    pub fn new(groups: &'a Groups, len: usize, job: Job) -> Result<Self> {
        let (count, room) = (groups.len(), len + len / 2 + 1);
        memory::ensure_free(
            "the lists of neighbours",
            (count * room * size_of::<Entry>()) as u128,
        )?;
        let bounds = guess_bounds(groups, len, job)?;
        let list = |&bound| Ok(Mutex::new(List { entries: memory::with_capacity(room)?, bound }));
        let lists = bounds.iter().map(list).collect::<Result<Vec<_>>>()?;
        let limits = memory::collect(bounds.into_iter().map(Limit::new))?;
        let append = |group: usize, entries: &[Entry]| {
            let mut list = lists[group].lock().expect("no list operation panics");
            for &entry in entries {
                if entry.cost <= list.bound {
                    list.entries.push(entry);
                }
                if list.entries.len() == room {
                    list.truncate(len);
                    limits[group].lower(list.bound);
                }
            }
        };
        groups.for_each_run(job, &|rows, columns, distances| {
            let column_limits: Vec<f64> = limits[columns.clone()].iter().map(Limit::get).collect();
            let (mut for_row, mut for_columns) = (Vec::new(), Vec::new());
            for (row, distances) in rows.zip(distances.chunks(columns.len())) {
                let own = limits[row].get();
                for ((distances, limits), start) in distances.chunks(64).zip(column_limits.chunks(64)).zip(columns.clone().step_by(64)) {
                    let pairs = distances.iter().zip(limits).zip(0u64..);
                    let open = dispatch!(job.level, _ => pairs.fold(0, |open, ((&cost, &limit), bit)| {
                        open | u64::from((cost <= own) | (cost <= limit)) << bit
                    }));
                    for offset in set_bits(open).filter(|offset| start + offset > row) {
                        let entry = |node: usize| Entry { cost: distances[offset], node: node as u32, exact: true };
                        for_row.extend((distances[offset] <= own).then(|| entry(start + offset)));
                        for_columns.extend((distances[offset] <= limits[offset]).then(|| (start + offset, entry(row))));
                    }
                }
                if !for_row.is_empty() {
                    append(row, &for_row);
                    for_row.clear();
                }
            }
            for_columns.into_iter().for_each(|(column, entry)| append(column, &[entry]));
            Ok(())
        })?;
        // What a list held beyond its length depended on the order of arrival.
        job.for_each(lists.chunks(64), |lists| {
            lists
                .iter()
                .for_each(|list| list.lock().expect("no list operation panics").truncate(len));
            Ok(())
        })?;
        let nodes = (0..count as u32)
            .map(|cluster| Node { parent: NONE, share: 1.0, groups: 1, cluster })
            .collect();
        let cluster = |(node, &size)| Cluster { node, size, groups: vec![(node, 1.0)] };
        Ok(Self {
            groups,
            len,
            lists,
            nodes,
            clusters: (0..).zip(&groups.sizes).map(cluster).collect(),
        })
    }

    fn list(&self, cluster: u32) -> std::sync::MutexGuard<'_, List> {
        self.lists[cluster as usize].lock().expect("no list operation panics")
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
        let merged =
            list.entries.extract_if(.., |entry| self.nodes[entry.node as usize].parent != NONE);
        let mut parts: Vec<_> = merged.map(lift).filter(|part| part.0 != own).collect();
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
        let bound = if self.groups.method == Method::Complete {
            bounds[0].min(bounds[1])
        } else {
            combine(bounds)
        };
        let mut union = List { entries: Vec::new(), bound };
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
        let exact = list.entries.iter().filter(|entry| entry.exact);
        let mut best =
            exact.map(|entry| (entry.cost, cluster_of(entry))).fold((list.bound, NONE), lesser);
        let mut doubtful: Vec<_> =
            list.entries.iter_mut().filter(|entry| !entry.exact && entry.cost < best.0).collect();
        doubtful.sort_unstable_by_key(|entry| (entry.cost.to_bits(), entry.node));
        let mut effort = 0;
        for entry in doubtful {
            if entry.cost >= best.0 {
                break;
            }
            let others = &self.clusters[cluster_of(entry) as usize].groups;
            effort += own.groups.len() * others.len();
            if effort > MOST_EFFORT {
                return Ok(Found::unknown(cluster));
            }
            (entry.cost, entry.exact) = (0.0, true);
            for &(a, a_share) in &own.groups {
                for &(b, b_share) in others {
                    let (a, b) = (a as usize, b as usize);
                    let distance = self.groups.reduce(a..a + 1, b..b + 1, scratch, job)?[0];
                    entry.cost = self.groups.fold(entry.cost, distance, a_share * b_share);
                }
            }
            best = lesser(best, (entry.cost, cluster_of(entry)));
        }
        Ok(if best.1 == NONE {
            Found::unknown(cluster)
        } else {
            Found { cost: best.0, other: best.1, tied: false }
        })
    }
}

fn lesser(a: (f64, u32), b: (f64, u32)) -> (f64, u32) {
    if b < a { b } else { a }
}

impl List {
    /// Adds an entry unless the bound says as much.
    fn keep(&mut self, entry: Entry) {
        if entry.cost < self.bound || (entry.exact && entry.cost == self.bound) {
            self.entries.push(entry);
        }
    }
}

impl Forest for LongLists<'_> {
    fn search(&mut self, wanted: &[u32], found: &mut [Found], job: Job) -> Result<()> {
        let batches = job.sized(wanted.len() * 10_000).map(wanted.chunks(8), |wanted| {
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
            self.nodes.push(Node {
                parent: NONE,
                share: 1.0,
                groups: kept.groups.len() as u32,
                cluster: pair[0],
            });
            all_shares.push(shares);
        }
        job.sized(pairs.len() * 20_000).for_each(pairs.iter().zip(all_shares), |(&pair, shares)| {
            let mut halves = pair.map(|half| std::mem::take(&mut *self.list(half)));
            halves
                .iter_mut()
                .for_each(|half| self.bring_up_to_date(half, self.clusters[pair[0] as usize].node));
            *self.list(pair[0]) = self.unite(halves, shares);
            Ok(())
        })
    }
}
