//! The three orders in which SciPy merges, with its tie rules.

use super::scan::{self, Nearest};
use crate::distance::Condensed;
use crate::job::Job;
use crate::linkage::Method;
use crate::linkage::assemble::{DisjointSets, Join};
use crate::linkage::heap::Heap;
use crate::linkage::ties::Ties;
use crate::matrix::with_slice;
use crate::simd::dispatch;
use crate::{Error, Result};

/// Only so many clusters at the top of a chain keep their rows, unless they are unions.
const MOST_SINGLE_ROWS: usize = 32;

/// The distances between live clusters, each of which lives in the *slot* of one of its rows.
///
/// A store that was made with *bounds*, each slot's distance to the nearest higher one, searches
/// only the higher slots, and keeps each search's result as the new bound.
pub(in crate::linkage) trait Store {
    /// The number of slots.
    fn count(&self) -> usize;

    fn is_live(&self, slot: usize) -> bool;

    fn distance(&self, first: usize, second: usize) -> f64;

    /// Says that a cluster will not be asked about for a while.
    fn release(&mut self, _slot: usize) {}

    /// The nearest cluster. The lowest slot wins a tie.
    fn nearest(&mut self, slot: usize) -> Result<Nearest>;

    /// Whether `other` is no farther from a cluster than its `nearest` is.
    #[inline(always)]
    fn is_as_near(&mut self, _slot: usize, other: Nearest, nearest: Nearest) -> bool {
        other.distance <= nearest.distance
    }

    /// Retires `x` into `y`, which is `gap` away, then finds what is nearest to `next`.
    fn merge(&mut self, x: usize, y: usize, gap: f64, next: usize) -> Result<Searched>;

    /// The lower slots that the last merge's union came nearer to than their bounds, ascending.
    fn undercut(&mut self) -> &[Nearest] {
        &[]
    }
}

#[derive(Clone, Copy)]
pub(in crate::linkage) struct Searched {
    pub nearest: Nearest,
    /// The least distance from either half of the merge to any third cluster, if asked for.
    pub rival: f64,
}

impl Searched {
    pub fn or_nearer(self, other: Self) -> Self {
        Self { nearest: self.nearest.or_nearer(other.nearest), rival: self.rival.min(other.rival) }
    }
}

/// All joins, in the order that `method` needs, or some of them once `ties` has seen one.
#[inline(always)]
pub(super) fn all(
    rows: &mut impl Store,
    method: Method,
    (candidates, bounds): (Vec<u32>, &[f64]),
    ties: &Ties,
) -> Result<Vec<Join>> {
    match method {
        _ if rows.count() == 1 => Ok(Vec::new()),
        Method::Single => prim(rows),
        _ if method.is_reducible() => chain(rows, ties),
        _ => closest_first(rows, candidates, bounds),
    }
}

/// Single linkage by Prim's algorithm from row 0.
#[inline(always)]
fn prim(rows: &mut impl Store) -> Result<Vec<Join>> {
    let mut joins = Vec::with_capacity(rows.count());
    let (mut last, mut next) = (0, rows.nearest(0)?);
    for _ in 1..rows.count() {
        // Joining to the row added last gives the same clusters, and SciPy's order among ties.
        joins.push(Join::new(last, next.slot, next.distance));
        (last, next) = (next.slot, rows.merge(next.slot, 0, next.distance, 0)?.nearest);
    }
    Ok(joins)
}

/// Reducible rules, by the nearest-neighbour chain. In each join the first slot names the union.
#[inline(always)]
pub(in crate::linkage) fn chain(rows: &mut impl Store, ties: &Ties) -> Result<Vec<Join>> {
    let mut joins = Vec::with_capacity(rows.count());
    // Each cluster, and its distance from the one below.
    let mut chain = Vec::with_capacity(MOST_SINGLE_ROWS);
    chain.push(Nearest { distance: f64::INFINITY, slot: 0 });
    let mut lowest = 0;
    let mut nearest = rows.nearest(0)?;
    while joins.len() + 1 < rows.count() && !ties.seen() {
        ensure_in_range(nearest)?;
        if let [.., below, top] = chain[..]
            && rows.is_as_near(top.slot, Nearest { slot: below.slot, ..top }, nearest)
        {
            let (x, y) = (top.slot.min(below.slot), top.slot.max(below.slot));
            joins.push(Join::new(y, x, top.distance));
            chain.truncate(chain.len() - 2);
            if chain.is_empty() {
                while lowest == x || !rows.is_live(lowest) {
                    lowest += 1;
                }
                chain.push(Nearest { distance: f64::INFINITY, slot: lowest });
            }
            let found = rows.merge(x, y, top.distance, chain[chain.len() - 1].slot)?;
            ties.note(ties.are_close(top.distance, found.rival));
            nearest = found.nearest;
            continue;
        }
        chain.push(nearest);
        // Rounding can make a union a hair nearer than its halves, and so close a loop.
        let earlier = chain[..chain.len() - 1].iter().rposition(|link| link.slot == nearest.slot);
        if let Some(earlier) = earlier {
            chain.remove(earlier);
            chain[earlier].distance = match earlier {
                0 => f64::INFINITY,
                _ => rows.distance(chain[earlier - 1].slot, chain[earlier].slot),
            };
        }
        if let Some(deep) = chain.len().checked_sub(MOST_SINGLE_ROWS) {
            rows.release(chain[deep].slot);
        }
        nearest = rows.nearest(nearest.slot)?;
    }
    Ok(joins)
}

#[inline(always)]
fn ensure_in_range(nearest: Nearest) -> Result<()> {
    if nearest.distance.is_finite() {
        return Ok(());
    }
    Err(Error::argument(
        "distances",
        "a merge height is beyond the range of float64; scale them down",
    ))
}

/// For each row but the last, the first nearest of the later rows, and the distance to it.
pub(super) fn first_candidates(distances: Condensed, job: Job) -> Result<(Vec<u32>, Vec<f64>)> {
    const BATCH: usize = 64;
    let (mut candidates, mut bounds) =
        (vec![0; distances.rows() - 1], vec![0.0; distances.rows() - 1]);
    let batches = candidates.chunks_mut(BATCH).zip(bounds.chunks_mut(BATCH)).enumerate();
    job.sized(distances.values().len()).for_each(batches, |(batch, (candidates, bounds))| {
        dispatch!(job.level, |simd| {
            for (row, (candidate, bound)) in
                (batch * BATCH..).zip(candidates.iter_mut().zip(bounds))
            {
                let nearest =
                    with_slice!(distances.after(row), |later| scan::first_least(simd, later));
                (*candidate, *bound) = ((row + 1 + nearest.slot) as u32, nearest.distance);
            }
        });
        Ok(())
    })?;
    Ok((candidates, bounds))
}

/// Any rule, always merging the closest pair (Müllner 2011).
///
/// Each slot has a candidate among the higher slots and a lower bound on its distance to all of
/// them. A slot searches again only when its bound is the least, and no longer its candidate's.
#[inline(always)]
fn closest_first(
    rows: &mut impl Store,
    mut candidates: Vec<u32>,
    bounds: &[f64],
) -> Result<Vec<Join>> {
    let mut heap = Heap::new(bounds)?;
    let mut successors = DisjointSets::new(rows.count())?;
    let (mut joins, last) = (Vec::with_capacity(rows.count()), rows.count() - 1);
    while joins.len() < last {
        let (x, bound) = heap.top();
        let y = successors.find(candidates[x]) as usize;
        let mut adopt = |heap: &mut Heap, slot: usize, nearest: Nearest| {
            // A slot whose distances all overflowed has no nearest, but must keep some candidate.
            candidates[slot] = nearest.slot.min(last) as u32;
            heap.set(slot, nearest.distance);
        };
        ensure_in_range(Nearest { distance: bound, slot: y })?;
        if bound != rows.distance(x, y) {
            adopt(&mut heap, x, rows.nearest(x)?);
            continue;
        }
        heap.pop();
        joins.push(Join::new(x, y, bound));
        successors.attach(x as u32, y as u32);
        let nearest = rows.merge(x, y, bound, y)?.nearest;
        for &Nearest { distance, slot } in rows.undercut() {
            adopt(&mut heap, slot, Nearest { distance, slot: y });
        }
        if y < last {
            adopt(&mut heap, y, nearest);
        }
    }
    Ok(joins)
}
