//! Each cluster's nearest others, from one pass over all pairs.

use std::sync::{Mutex, MutexGuard};

use fearless_simd::{f64x8, prelude::*};

use super::pass::{Gauge, Scratch, for_each_block};
use crate::job::Job;
use crate::search::shortlist::Limit;
use crate::simd::sort_key;
use crate::simd::{dispatch, greater, lesser, set_bits};
use crate::{Result, memory};

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub cost: f64,
    pub node: u32,
    /// Otherwise the cost is a lower bound.
    pub exact: bool,
}

/// Splits all other points into listed clusters, and a rest with no part nearer than the bound.
#[derive(Default)]
pub(super) struct List {
    pub entries: Vec<Entry>,
    pub bound: f64,
}

impl Entry {
    /// Whether it says more than a bound does.
    #[inline(always)]
    fn beats(&self, bound: f64) -> bool {
        self.cost < bound || (self.exact && self.cost == bound)
    }
}

impl List {
    #[inline(always)]
    pub fn keep(&mut self, entry: Entry) {
        if entry.beats(self.bound) {
            self.entries.push(entry);
        }
    }

    /// Keeps the nearest `len`.
    pub fn truncate(&mut self, len: usize) {
        if self.entries.len() > len {
            let order = |entry: &Entry| (sort_key(entry.cost), entry.node);
            let bound = self.entries.select_nth_unstable_by_key(len, order).1.cost;
            self.bound = bound.min(self.bound);
            self.entries.truncate(len);
            self.entries.retain(|entry| entry.beats(bound));
        }
    }
}

pub(super) fn lock(list: &Mutex<List>) -> MutexGuard<'_, List> {
    list.lock().expect("no list operation panics")
}

/// For each group, a cost that about `len` others are within, judged from a sample. Any bound is
/// valid; a good one spares filling lists with entries that are pushed out again.
fn guess_bounds(gauge: &dyn Gauge, len: usize, job: Job) -> Result<Vec<f64>> {
    const MOST_RANK: usize = 6;
    let (blocks, place) = (gauge.blocks(), (len / 12).clamp(3, MOST_RANK));
    let step = (len / place).max(1);
    let sample: Vec<_> = blocks.iter().skip(step / 2).step_by(step).collect();
    job.begin("sampling distances", blocks.len());
    let bounds = job.map(blocks, |columns| {
        let mut least = vec![vec![f64::INFINITY; columns.len()]; place];
        let (scratch, mut rest) = (&mut Scratch::default(), vec![0.0; columns.len()]);
        for &rows in sample.iter().filter(|&&rows| rows != columns) {
            let costs = gauge.measure(rows.clone(), columns.clone(), scratch, job)?;
            dispatch!(job.level, |_| for costs in costs.chunks(costs.len() / rows.len()) {
                rest.copy_from_slice(&costs[..columns.len()]);
                for least in &mut least {
                    for (least, rest) in least.iter_mut().zip(&mut rest) {
                        (*least, *rest) = (lesser(*least, *rest), greater(*least, *rest));
                    }
                }
            });
        }
        job.advance(1)?;
        Ok(least.swap_remove(place - 1))
    })?;
    let mut all = memory::with_capacity(gauge.groups().len())?;
    all.resize(blocks[0].start, f64::NEG_INFINITY);
    all.extend(bounds.into_iter().flatten());
    Ok(all)
}

/// Up to `len` entries for each group, and none for a giant. The same on any number of threads.
pub(super) fn nearest_lists(gauge: &dyn Gauge, len: usize, job: Job) -> Result<Vec<Mutex<List>>> {
    let (count, exact, room) = (gauge.groups().len(), gauge.is_exact(), len + len / 2 + 1);
    memory::ensure_free("the lists of neighbours", (count * room * size_of::<Entry>()) as u128)?;
    let bounds = guess_bounds(gauge, len, job)?;
    let mut lists = memory::with_capacity(count)?;
    for &bound in &bounds {
        job.check()?;
        lists.push(Mutex::new(List { entries: memory::with_capacity(room)?, bound }));
    }
    let limit = |bound: f64| if exact { bound } else { bound.next_down() };
    let limits = memory::collect(bounds.into_iter().map(|bound| Limit::new(limit(bound))))?;
    let append = |group: usize, other: usize, cost: f64| {
        let mut list = lock(&lists[group]);
        list.keep(Entry { cost, node: other as u32, exact });
        if list.entries.len() == room {
            list.truncate(len);
            limits[group].lower(limit(list.bound));
        }
    };
    for_each_block(gauge, job, &|rows, columns, costs| {
        let column_limits: Vec<f64> = limits[columns.clone()].iter().map(Limit::get).collect();
        let (stride, mut found) = (costs.len() / rows.len(), Vec::with_capacity(256));
        dispatch!(job.level, |simd| for (row, costs) in rows.zip(costs.chunks(stride)) {
            let (own, costs) = (limits[row].get(), &costs[..columns.len()]);
            let runs = costs.chunks(64).zip(column_limits.chunks(64));
            for ((costs, limits), start) in runs.zip(columns.clone().step_by(64)) {
                for offset in set_bits(within_either(simd, costs, own, limits)) {
                    let (column, cost) = (start + offset, costs[offset]);
                    found.extend((column > row && cost <= own).then_some((row, column, cost)));
                    found.extend(
                        (column > row && cost <= limits[offset]).then_some((column, row, cost)),
                    );
                }
            }
        });
        found.into_iter().for_each(|(group, other, cost)| append(group, other, cost));
        Ok(())
    })?;
    // What a list held beyond its length depended on the order of arrival.
    job.for_each(lists.chunks(256), |lists| {
        lists.iter().for_each(|list| lock(list).truncate(len));
        Ok(())
    })?;
    Ok(lists)
}

/// A bit for each of up to 64 `costs` that may be within `own` or its entry in `limits`.
#[inline(always)]
fn within_either<S: Simd>(simd: S, costs: &[f64], own: f64, limits: &[f64]) -> u64 {
    let ((vectors, rest), mut bits) = (costs.as_chunks::<8>(), 0);
    for (index, (costs, limits)) in vectors.iter().zip(limits.as_chunks::<8>().0).enumerate() {
        let limits = f64x8::load_array_ref(simd, limits).max(own);
        bits |= f64x8::load_array_ref(simd, costs).simd_le(limits).to_bitmask() << (8 * index);
    }
    bits | ((1 << rest.len()) - 1u64).unbounded_shl(8 * vectors.len() as u32)
}
