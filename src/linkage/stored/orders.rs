//! The three orders in which SciPy merges, with its tie rules.

use fearless_simd::dispatch;

use super::rows::MOST_SINGLE_ROWS;
use super::scan::Nearest;
use crate::distance::Condensed;
use crate::job::Job;
use crate::linkage::Method;
use crate::linkage::assemble::{DisjointSets, Join};
use crate::linkage::heap::Heap;
use crate::linkage::ties::Ties;
use crate::matrix::{blocks, widen, with_slice};
use crate::{Error, Real, Result};

/// The distances between live clusters, each of which lives in the *slot* of one of its rows.
pub(super) trait Store {
    /// The number of slots.
    fn count(&self) -> usize;

    /// The number of live unions that take memory of their own.
    fn unions(&self) -> usize;

    fn is_live(&self, slot: usize) -> bool;

    fn distance(&self, first: usize, second: usize) -> f64;

    /// Says that a cluster will not be asked about for a while.
    fn release(&mut self, slot: usize);

    /// The nearest cluster in the slots from `from` on. The lowest slot wins a tie.
    fn nearest(&mut self, slot: usize, from: usize) -> Result<Nearest>;

    /// Retires `x` into `y`, which is `gap` away, and returns [`nearest`](Self::nearest)`(y, from)`.
    ///
    /// It also notes the slots that are nearer to the union than their entry in `bounds`.
    fn merge(
        &mut self,
        x: usize,
        y: usize,
        gap: f64,
        from: usize,
        bounds: &[f64],
    ) -> Result<Nearest>;

    /// Replaces `slots` by those that the last merge noted, in ascending order.
    fn undercut(&self, slots: &mut Vec<u32>);
}

/// All joins, in the order that `method` needs.
pub(super) fn all(
    rows: &mut impl Store,
    method: Method,
    candidates: Vec<Nearest>,
    ties: &Ties,
) -> Result<Vec<Join>> {
    match method {
        _ if rows.count() == 1 => Ok(Vec::new()),
        Method::Single => prim(rows),
        _ if method.is_reducible() => chain(rows, rows.count() - 1, usize::MAX, ties),
        _ => closest_first(rows, candidates),
    }
}

/// Single linkage by Prim's algorithm from row 0.
fn prim(rows: &mut impl Store) -> Result<Vec<Join>> {
    let mut joins = Vec::with_capacity(rows.count());
    let (mut last, mut next) = (0, rows.nearest(0, 0)?);
    for _ in 1..rows.count() {
        // Joining to the row added last gives the same clusters, and SciPy's order among ties.
        joins.push(Join::new(last, next.slot, next.distance));
        (last, next) = (next.slot, rows.merge(next.slot, 0, next.distance, 0, &[])?);
    }
    Ok(joins)
}

/// Reducible rules, by the nearest-neighbour chain: `merges` joins, or fewer if `most_unions` come
/// to be live at once. In each join the first slot names the union.
pub(super) fn chain(
    rows: &mut impl Store,
    merges: usize,
    most_unions: usize,
    ties: &Ties,
) -> Result<Vec<Join>> {
    let mut joins = Vec::with_capacity(rows.count());
    let mut chain: Vec<usize> = Vec::new();
    let mut lowest = 0;
    let mut newest = (usize::MAX, Nearest::NONE);
    while joins.len() < merges && rows.unions() < most_unions {
        while !rows.is_live(lowest) {
            lowest += 1;
        }
        if chain.is_empty() {
            chain.push(lowest);
        }
        let top = chain[chain.len() - 1];
        let nearest = if top == newest.0 { newest.1 } else { rows.nearest(top, 0)? };
        ensure_in_range(nearest)?;
        match chain
            .len()
            .checked_sub(2)
            .map(|below| (chain[below], rows.distance(top, chain[below])))
        {
            Some((previous, gap)) if gap <= nearest.distance => {
                let (x, y) = (top.min(previous), top.max(previous));
                if ties.is_watching() {
                    let others = (0..rows.count())
                        .filter(|&slot| slot != x && slot != y && rows.is_live(slot));
                    let rivals =
                        others.map(|slot| rows.distance(x, slot).min(rows.distance(y, slot)));
                    ties.note(ties.are_close(gap, rivals.fold(f64::INFINITY, f64::min)));
                }
                joins.push(Join::new(y, x, gap));
                newest = (y, rows.merge(x, y, gap, 0, &[])?);
                chain.truncate(chain.len() - 2);
            }
            _ => {
                // Rounding can make a union a hair nearer than its halves, and so close a loop.
                if let Some(earlier) = chain.iter().rposition(|&slot| slot == nearest.slot) {
                    chain.remove(earlier);
                }
                chain.push(nearest.slot);
                if let Some(deep) = chain.len().checked_sub(MOST_SINGLE_ROWS) {
                    rows.release(chain[deep]);
                }
            }
        }
    }
    Ok(joins)
}

fn ensure_in_range(nearest: Nearest) -> Result<Nearest> {
    if nearest.distance.is_finite() {
        return Ok(nearest);
    }
    Err(Error::argument(
        "distances",
        "a merge height is beyond the range of float64; scale them down",
    ))
}

/// For each row but the last, the first nearest of the later rows.
pub(super) fn first_candidates(distances: Condensed, job: Job) -> Result<Vec<Nearest>> {
    let batches = job.sized(distances.values().len()).map(blocks(distances.rows() - 1, 64), |rows| {
        let candidate = |row| {
            let (offset, distance) =
                with_slice!(distances.after(row), later => dispatch!(job.level, _ => first_least(later)));
            Nearest { distance, slot: row + 1 + offset }
        };
        Ok(rows.map(candidate).collect::<Vec<_>>())
    })?;
    Ok(batches.concat())
}

#[inline(always)]
fn first_least(values: &[impl Real]) -> (usize, f64) {
    let mut least = (0, widen(values[0]));
    for (group, values) in values.chunks(32).enumerate() {
        if values.iter().fold(0u64, |any, &value| any | u64::from(widen(value) < least.1)) != 0 {
            for (offset, &value) in values.iter().enumerate() {
                least = if widen(value) < least.1 {
                    (group * 32 + offset, widen(value))
                } else {
                    least
                };
            }
        }
    }
    least
}

/// Any rule, always merging the closest pair (Müllner 2011).
///
/// Each slot has a candidate among the higher slots and a lower bound on its distance to all of
/// them. A slot searches again only when its bound is the least, and no longer its candidate's.
fn closest_first(rows: &mut impl Store, candidates: Vec<Nearest>) -> Result<Vec<Join>> {
    let (mut candidates, mut bounds): (Vec<u32>, Vec<f64>) =
        candidates.into_iter().map(|nearest| (nearest.slot as u32, nearest.distance)).unzip();
    let mut heap = Heap::new(&bounds);
    let mut successors = DisjointSets::new(rows.count());
    let (mut joins, mut undercut) = (Vec::with_capacity(rows.count()), Vec::new());
    while joins.len() + 1 < rows.count() {
        let (x, bound) = heap.top();
        let y = successors.find(candidates[x]) as usize;
        let mut adopt = |heap: &mut Heap, bounds: &mut [f64], slot: usize, nearest: Nearest| {
            // A slot whose distances all overflowed has no nearest, but must keep some candidate.
            (candidates[slot], bounds[slot]) =
                (nearest.slot.min(bounds.len()) as u32, nearest.distance);
            heap.set(slot, nearest.distance);
        };
        ensure_in_range(Nearest { distance: bound, slot: y })?;
        if bound != rows.distance(x, y) {
            adopt(&mut heap, &mut bounds, x, rows.nearest(x, x + 1)?);
            continue;
        }
        heap.pop();
        joins.push(Join::new(x, y, bound));
        successors.attach(x as u32, y as u32);
        bounds[x] = f64::NEG_INFINITY;
        let nearest = rows.merge(x, y, bound, y + 1, &bounds[..y])?;
        rows.undercut(&mut undercut);
        for &slot in &undercut {
            let distance = rows.distance(y, slot as usize);
            adopt(&mut heap, &mut bounds, slot as usize, Nearest { distance, slot: y });
        }
        if y + 1 < rows.count() {
            adopt(&mut heap, &mut bounds, y, nearest);
        }
    }
    Ok(joins)
}
