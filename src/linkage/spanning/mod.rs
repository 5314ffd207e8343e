//! Single linkage from a minimum spanning tree, by Borůvka's algorithm over shortlists.
//!
//! Each round joins every component to its nearest. A point's list answers for it until all its
//! entries are inside its own component, and it searches again only if its bound could still beat
//! the component's best edge. Edges are ordered by cost and then by their ends, so the tree is
//! unique.

mod finders;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub(super) use self::finders::{KdFinder, LISTED_IN_KD_TREE, ScreenFinder, TileFinder};
use super::assemble::{DisjointSets, Join};
use super::ties::Ties;
use crate::distance::points::Points;
use crate::job::Job;
use crate::search::shortlist::{Limit, Shortlists};
use crate::simd::sort_key;
use crate::{Result, memory};

const CHUNK: usize = 1 << 13;

/// What a round knows when it asks for more neighbours.
pub(super) struct Round<'a, const K: usize> {
    /// Each point's component.
    labels: &'a [u32],
    /// Each component's least known cost to another.
    best: &'a [Limit],
    lists: &'a Shortlists<K>,
    ties: &'a Ties,
}

pub(super) trait Finder<const K: usize> {
    /// Whether a search meets nearly all points, so that it pays to gather many before searching.
    const SWEEPS: bool = true;

    /// Refills the `wanted` points' lists with points of other components, at least as far out as
    /// could tie with their component's best.
    fn refill(&mut self, wanted: &[u32], round: &Round<K>, job: Job) -> Result<()>;
}

/// The edges of the tree, with costs for heights.
///
/// When watching for ties they include every edge of every other minimum spanning tree. That is
/// so because a path made in one round is dearest at an end: an edge that ties with the path that
/// replaces it ties with the best edge of one of its two components, in that round.
pub(super) fn edges<const K: usize, F: Finder<K>>(
    finder: &mut F,
    count: usize,
    ties: &Ties,
    job: Job,
) -> Result<Vec<Join>> {
    let mut lists = Shortlists::<K>::new(count, job)?;
    let mut labels = job.tabulate(count, |point| point as u32)?;
    let mut edges = memory::with_capacity(count)?;
    let (mut components, quiet) = (count, job.silent().sized(count * 20));
    job.begin("nearest neighbours", count);
    while components > 1 && !ties.seen() {
        let best = job.tabulate(components, |_| Limit::new(f64::INFINITY))?;
        let horizon = |point: usize| ties.tolerance.above(best[labels[point] as usize].get());
        let drop_insiders = |lists: &mut Shortlists<K>| {
            quiet.for_each(lists.chunks_mut(CHUNK).enumerate(), |(chunk, lists)| {
                for (list, &label) in lists.zip(&labels[chunk * CHUNK..]) {
                    list.retain(|other, _| labels[other as usize] != label);
                    list.first().inspect(|&(_, cost)| best[label as usize].lower(cost));
                }
                Ok(())
            })
        };
        drop_insiders(&mut lists)?;
        let wanted = quiet.map(lists.chunks_mut(CHUNK).enumerate(), |(chunk, lists)| {
            let unsure = lists.zip(chunk * CHUNK..).filter(|(list, point)| {
                list.bound <= horizon(*point) && (ties.is_watching() || list.first().is_none())
            });
            let mut wanted = memory::with_capacity(CHUNK.min(count))?;
            wanted.extend(unsure.map(|(_, point)| point as u32));
            wanted.shrink_to_fit();
            Ok(wanted)
        })?;
        let wanted = job.concat(wanted)?;
        // While enough components know their best edge, the others can sit the round out.
        let mut waiting = memory::zeroed::<bool>("the components", components, F::SWEEPS.into())?;
        if F::SWEEPS {
            wanted.iter().for_each(|&point| waiting[labels[point as usize] as usize] = true);
            if waiting.iter().filter(|&&waits| waits).count() * 8 > components * 7 {
                waiting.clear();
            }
        }
        if waiting.is_empty() && !wanted.is_empty() {
            let round = Round { labels: &labels, best: &best, lists: &lists, ties };
            finder.refill(&wanted, &round, if components == count { job } else { job.silent() })?;
        }
        drop(wanted);

        let chosen = job.tabulate(components, |_| AtomicU64::new(u64::MAX))?;
        let rivals = quiet.map(lists.chunks_mut(CHUNK).enumerate(), |(chunk, lists)| {
            let mut rivals = Vec::new();
            for (list, point) in lists.zip(chunk * CHUNK..) {
                let label = labels[point] as usize;
                if waiting.get(label) == Some(&true) {
                    continue;
                }
                if let Some((other, _)) =
                    list.first().filter(|&(_, cost)| cost == best[label].get())
                {
                    let ends = [other.min(point as u32), other.max(point as u32)];
                    chosen[label].fetch_min(u64::from(ends[0]) << 32 | u64::from(ends[1]), Relaxed);
                }
                if ties.is_watching() {
                    ties.note(list.is_full() && list.bound <= horizon(point));
                    let close = list.iter().take_while(|&(_, cost)| cost <= horizon(point));
                    rivals
                        .extend(close.map(|(other, cost)| Join::new(point, other as usize, cost)));
                }
            }
            Ok(rivals)
        })?;
        edges.extend(rivals.into_iter().flatten());

        let links = job.filter_map(components, |own| {
            let ends = Some(chosen[own].load(Relaxed)).filter(|&ends| ends != u64::MAX)?;
            let rows = [(ends >> 32) as u32, ends as u32];
            let linked = rows.map(|point| labels[point as usize]);
            let lower = linked[0].min(linked[1]) as usize;
            let is_repeat = lower != own && chosen[lower].load(Relaxed) == ends;
            (!is_repeat).then(|| (linked, Join { rows, height: best[own].get() }))
        })?;
        drop(chosen);
        let mut sets = DisjointSets::new(components)?;
        for (linked, edge) in links {
            job.check()?;
            let [a, b] = [sets.find(linked[0]), sets.find(linked[1])];
            if a != b {
                sets.attach(a.max(b), a.min(b));
                edges.extend((!ties.is_watching()).then_some(edge));
            }
        }
        let numbers;
        (numbers, components) = sets.into_numbers();
        quiet.for_each(labels.chunks_mut(CHUNK), |labels| {
            labels.iter_mut().for_each(|label| *label = numbers[*label as usize]);
            Ok(())
        })?;
    }
    if F::SWEEPS {
        // Which components sat out, and so the order of the edges, varies with the threads.
        job.sort(&mut edges, |a, b| a.rows.cmp(&b.rows));
    }
    Ok(edges)
}

/// SciPy's joins, from edges among `points` that include those of all minimum spanning trees.
///
/// Prim's algorithm only ever takes such edges, so on these alone it goes SciPy's way.
pub(super) fn in_prims_order(mut edges: Vec<Join>, points: &Points, job: Job) -> Result<Vec<Join>> {
    edges.iter_mut().for_each(|edge| edge.rows.sort_unstable());
    edges.sort_unstable_by_key(|edge| edge.rows);
    edges.dedup_by_key(|edge| edge.rows);
    job.sized(edges.len() * 32 * points.kernel.cost()).for_each(
        edges.chunks_mut(256),
        |edges| {
            let mut scratch = Vec::new();
            for edge in edges {
                let [a, b] = edge.rows.map(|row| row as usize);
                edge.height = points.distance(a, b, job, &mut scratch)?;
            }
            Ok(())
        },
    )?;
    let ways = |edge: &Join| {
        [(edge.rows[0], edge.rows[1], edge.height), (edge.rows[1], edge.rows[0], edge.height)]
    };
    let mut ways: Vec<_> = edges.iter().flat_map(ways).collect();
    ways.sort_unstable_by_key(|way| way.0);

    let (mut joins, mut reached) = (Vec::with_capacity(points.len()), vec![false; points.len()]);
    let mut frontier = BinaryHeap::from([Reverse((0, 0, 0))]);
    let mut last = None;
    while let Some(Reverse((_, point, bits))) = frontier.pop() {
        if !std::mem::replace(&mut reached[point as usize], true) {
            joins.extend(
                last.replace(point)
                    .map(|last| Join { rows: [last, point], height: f64::from_bits(bits) }),
            );
            let onward = ways[ways.partition_point(|way| way.0 < point)..]
                .iter()
                .take_while(|way| way.0 == point);
            let onward = onward.filter(|way| !reached[way.1 as usize]);
            frontier.extend(onward.map(|&(_, other, distance)| {
                Reverse((sort_key(distance), other, distance.to_bits()))
            }));
        }
    }
    Ok(joins)
}
