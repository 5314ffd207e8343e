//! One team member's columns of every [row](super::rows): fetching, updating and scanning them.
//!
//! A member writes only its own columns, and keeps its own record of the clusters in them.

use std::ptr::NonNull;

use fearless_simd::Simd;

use super::orders::Searched;
use super::rows::Setup;
use super::scan::{self, Nearest, PADDING};
use super::update::{Clusters, Stretch, Update};
use crate::distance::Condensed;
use crate::distance::condensed::pair_index;
use crate::job::{Job, Scatter};
use crate::matrix::{widen, with_slice};
use crate::simd::dispatch;
use crate::{Real, memory};

/// With fewer slots the distances stay in the cache, and prefetching only costs.
const SLOTS_WORTH_PREFETCHING: usize = 700;

/// The start of a row in a slab that outlives every step.
#[derive(Clone, Copy)]
pub(super) struct Row(NonNull<f64>);

// SAFETY: it is only an address; whoever uses a cell promises not to race on it.
unsafe impl Send for Row {}
// SAFETY: as for `Send`.
unsafe impl Sync for Row {}

impl Row {
    /// The rows that start every `stride` cells. Each may reach to the end of the slab.
    pub fn all(slab: &mut [f64], stride: usize) -> impl Iterator<Item = Self> {
        let (len, start) = (slab.len(), NonNull::from(slab).cast::<f64>());
        // SAFETY: the offset is inside the slab.
        (0..len).step_by(stride).map(move |offset| Self(unsafe { start.add(offset) }))
    }

    #[inline(always)]
    pub fn cell(self, place: usize) -> *mut f64 {
        self.0.as_ptr().wrapping_add(place)
    }
}

/// A cluster whose row a step makes current.
#[derive(Clone, Copy)]
pub(super) struct Open {
    pub row: Row,
    /// Where this cluster's cell is in every row.
    pub place: usize,
    pub slot: u32,
    /// The number of merges when the row was last current, or [`EMPTY`](Self::EMPTY).
    pub stamp: u32,
}

impl Open {
    pub const EMPTY: u32 = u32::MAX;
}

/// A merge, perhaps, and then a search. One handover between threads serves both.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub searcher: Open,
    /// The result of the last step's search, which is now that searcher's bound.
    pub last_found: f64,
    pub merge: Option<Merge>,
}

/// Retires `x` into `y`.
#[derive(Clone, Copy)]
pub(super) struct Merge {
    pub x: Open,
    pub y: Open,
    pub of_x: Clusters<f64>,
    pub of_y: Clusters<f64>,
    pub gap: f64,
    pub birth: u32,
}

#[derive(Clone, Copy)]
struct Single {
    slot: u32,
    column: u32,
}

#[derive(Clone, Copy)]
struct Union {
    row: Row,
    birth: u32,
    column: u32,
}

#[repr(align(128))]
pub(super) struct Share<'a> {
    input: Condensed<'a>,
    update: Update,
    reports_rivals: bool,
    prefetches: bool,
    job: Job<'a>,
    /// The place of column 0.
    origin: usize,
    /// For each column, ascending.
    slots: Vec<u32>,
    births: Vec<u32>,
    /// For each column and the padding. Zero for a retired slot.
    sizes: Vec<f64>,
    spreads: Vec<f64>,
    /// Empty unless slots search upward.
    bounds: Vec<f64>,
    /// The column of the last searcher, if it is this member's.
    last_searcher: Option<usize>,
    /// Ascending.
    singles: Vec<Single>,
    /// Oldest first.
    unions: Vec<Union>,
    /// The slots whose bounds the last merge undercut.
    pub undercut: Vec<Nearest>,
}

impl<'a> Share<'a> {
    pub fn new(setup: Setup<'a>, slots: Vec<u32>, origin: usize, job: Job<'a>) -> Self {
        let width = slots.len().next_multiple_of(PADDING);
        let padded = |of_slot: &dyn Fn(usize) -> f64, padding| {
            let mut values = vec![padding; width];
            values
                .iter_mut()
                .zip(&slots)
                .for_each(|(value, &slot)| *value = of_slot(slot as usize));
            values
        };
        let none = f64::NEG_INFINITY;
        Self {
            input: setup.input,
            update: setup.update,
            reports_rivals: setup.reports_rivals,
            prefetches: setup.input.rows() >= SLOTS_WORTH_PREFETCHING,
            job,
            origin,
            births: vec![0; slots.len()],
            sizes: padded(&|slot| setup.options.weight(slot), 0.0),
            spreads: vec![0.0; width],
            bounds: match setup.bounds {
                [] => Vec::new(),
                bounds => padded(&|slot| bounds.get(slot).copied().unwrap_or(none), none),
            },
            last_searcher: None,
            singles: slots.iter().zip(0..).map(|(&slot, column)| Single { slot, column }).collect(),
            unions: Vec::with_capacity(slots.len() / 2),
            undercut: Vec::new(),
            slots,
        }
    }

    /// # Safety
    /// The step's rows must be those that the ledger holds for its clusters, and during the call
    /// nothing but the other members' parts of the same step may use any row.
    pub unsafe fn take(&mut self, step: &Step) -> Searched {
        dispatch!(self.job.level, |simd| self.take_with(simd, step))
    }

    #[inline(always)]
    fn take_with<S: Simd>(&mut self, simd: S, step: &Step) -> Searched {
        let searcher = &step.searcher;
        let own_column = self.column(searcher);
        let mut from = 0;
        if !self.bounds.is_empty() {
            if let Some(column) = std::mem::replace(&mut self.last_searcher, own_column) {
                self.bounds[column] = step.last_found;
            }
            from = self.columns_below(searcher);
        }
        let mut found = Searched { nearest: Nearest::NONE, rival: f64::INFINITY };
        let mut union = None;
        if let Some(merge) = &step.merge {
            union = self.column(&merge.y);
            found.rival = self.merge(simd, merge);
            // Its row is being written, so the searcher's column's owner alone can read the entry.
            if merge.y.slot != searcher.slot {
                self.refresh(searcher, 0);
                if let Some(column) = own_column {
                    let distance = self.cells(merge.y.row)[column];
                    found.nearest = Nearest { distance, slot: merge.y.slot as usize };
                }
            }
        } else {
            self.refresh(searcher, from);
        }
        if let Some(column) = own_column {
            self.hide(searcher.row, column);
        }
        let mut nearest = scan::least(simd, self.cells(searcher.row), &self.sizes, from);
        if let Some(&slot) = self.slots.get(nearest.slot) {
            nearest.slot = slot as usize;
            found.nearest = found.nearest.or_nearer(nearest);
        }
        if let (Some(column), Some(merge)) = (union, &step.merge) {
            self.admit(column, merge);
        }
        found
    }

    /// Writes the union's row, and returns the rival. Both halves are left retired.
    #[inline(always)]
    fn merge<S: Simd>(&mut self, simd: S, merge: &Merge) -> f64 {
        let &Merge { ref x, ref y, of_x, of_y, gap, .. } = merge;
        self.retire(x);
        self.retire(y);
        self.refresh(x, 0);
        self.refresh(y, 0);
        let mut rival = f64::INFINITY;
        if self.reports_rivals {
            for half in [x, y] {
                rival = rival.min(scan::least(simd, self.cells(half.row), &self.sizes, 0).distance);
            }
        }
        // SAFETY: these are this member's columns, and `y` is in no member's list of unions.
        let from_y =
            unsafe { std::slice::from_raw_parts_mut(y.row.cell(self.origin), self.sizes.len()) };
        let others = Clusters { size: &self.sizes[..], spread: &self.spreads[..] };
        let from_x = self.cells(x.row);
        self.update.apply(simd, Stretch { x: of_x, y: of_y, gap, others, from_x, from_y });
        if !self.bounds.is_empty() {
            let lower = self.columns_below(y);
            scan::undercut(simd, from_y, lower, &mut self.bounds, &mut self.undercut);
            self.undercut
                .iter_mut()
                .for_each(|nearest| nearest.slot = self.slots[nearest.slot] as usize);
        }
        rival
    }

    #[inline(always)]
    fn column(&self, cluster: &Open) -> Option<usize> {
        Some(cluster.place.wrapping_sub(self.origin)).filter(|&column| column < self.slots.len())
    }

    #[inline(always)]
    fn columns_below(&self, cluster: &Open) -> usize {
        self.column(cluster)
            .unwrap_or_else(|| self.slots.partition_point(|&slot| slot < cluster.slot))
    }

    /// This member's part of one of the step's rows.
    #[inline(always)]
    fn cells(&self, row: Row) -> &[f64] {
        // SAFETY: only this member writes its columns, and not while it is borrowed.
        unsafe { std::slice::from_raw_parts(row.cell(self.origin), self.sizes.len()) }
    }

    /// Keeps a cluster from finding itself.
    #[inline(always)]
    fn hide(&mut self, row: Row, column: usize) {
        // SAFETY: the column is this member's, and nobody fetches a cluster's distance to itself.
        unsafe { row.cell(self.origin + column).write(f64::INFINITY) };
    }

    #[inline(always)]
    fn retire(&mut self, cluster: &Open) {
        let Some(column) = self.column(cluster) else { return };
        self.sizes[column] = 0.0;
        if let Some(bound) = self.bounds.get_mut(column) {
            *bound = f64::NEG_INFINITY;
        }
        match self.births[column] {
            0 => {
                _ = self
                    .singles
                    .remove(self.singles.partition_point(|single| single.slot < cluster.slot))
            }
            birth => {
                _ = self.unions.remove(self.unions.partition_point(|union| union.birth < birth))
            }
        }
    }

    #[inline(always)]
    fn admit(&mut self, column: usize, merge: &Merge) {
        let (Clusters { size, spread }, birth) =
            (merge.of_x.union(merge.of_y, merge.gap), merge.birth);
        (self.sizes[column], self.spreads[column], self.births[column]) = (size, spread, birth);
        self.unions.push(Union { row: merge.y.row, birth, column: column as u32 });
    }

    /// Makes this member's part of a row current, at least from column `from` on.
    #[inline(always)]
    fn refresh(&mut self, cluster: &Open, from: usize) {
        if cluster.stamp == Open::EMPTY {
            self.read_singles(cluster, from);
            self.read_unions(cluster, 0);
        } else if self.unions.last().is_some_and(|union| union.birth > cluster.stamp) {
            let known = self.unions.partition_point(|union| union.birth <= cluster.stamp);
            self.read_unions(cluster, known);
        }
    }

    fn read_unions(&mut self, cluster: &Open, known: usize) {
        let place = cluster.place;
        // SAFETY: these unions are younger than the cluster, so its cell in their rows is settled.
        unsafe {
            self.fetch::<_, _, 48>(&self.unions[known..], cluster.row, |union| {
                (union.column, union.row.cell(place))
            })
        };
    }

    fn read_singles(&mut self, cluster: &Open, from: usize) {
        let input = self.input;
        with_slice!(input.values(), |cells| self.read_stored(cells, input.rows(), cluster, from))
    }

    #[inline(always)]
    fn read_stored(&mut self, input: &[impl Real], count: usize, cluster: &Open, from: usize) {
        let (slot, input) = (cluster.slot as usize, input.as_ptr());
        let (earlier, rest) = self
            .singles
            .split_at(self.singles.partition_point(|single| single.slot < cluster.slot));
        let later =
            &rest[usize::from(rest.first().is_some_and(|single| single.slot == cluster.slot))..];
        let earlier = if from > 0 { &[] } else { earlier };
        let along = input.wrapping_add(pair_index(count, slot, slot + 1)).wrapping_sub(slot + 1);
        // SAFETY: each pair of distinct slots has a cell in the input, which nobody writes.
        unsafe {
            self.fetch::<_, _, 48>(earlier, cluster.row, |single| {
                let other = single.slot as usize;
                (single.column, input.wrapping_add(other * (2 * count - 3 - other) / 2 + slot - 1))
            });
            self.fetch::<_, _, 192>(later, cluster.row, |single| {
                (single.column, along.wrapping_add(single.slot as usize))
            });
        }
    }

    /// Copies each item's cell to its column. Reads miss the cache, so `AHEAD` are kept in flight.
    ///
    /// # Safety
    /// `locate` must give a column of this member's that no other is reading, and a settled cell.
    #[inline(always)]
    unsafe fn fetch<I, T: Real, const AHEAD: usize>(
        &self,
        items: &[I],
        row: Row,
        locate: impl Fn(&I) -> (u32, *const T),
    ) {
        let cells = row.cell(self.origin);
        let copy = |item| {
            let (column, cell) = locate(item);
            // SAFETY: the caller's promise.
            unsafe { cells.add(column as usize).write(widen(cell.read())) };
        };
        let mut done = 0;
        if self.prefetches {
            // SAFETY: the caller's promise.
            let prefetch = |item| memory::prefetch(unsafe { &*locate(item).1 });
            let (first, ahead) = items.split_at(AHEAD.min(items.len()));
            first.iter().for_each(prefetch);
            for (item, later) in items.iter().zip(ahead) {
                prefetch(later);
                copy(item);
            }
            done = ahead.len();
        }
        items[done..].iter().for_each(copy);
    }

    /// Drops the columns of retired slots. Leaves rows unfinished if the job is cancelled.
    ///
    /// # Safety
    /// `rows` must be all the rows in use, and meanwhile only other members' compactions may use
    /// them, or `places`.
    pub unsafe fn compact(&mut self, rows: &[Row], places: &Scatter<usize>) {
        let mut kept = Vec::with_capacity(self.slots.len());
        let mut moved = vec![0; self.slots.len()];
        for (column, moved) in moved.iter_mut().enumerate() {
            *moved = kept.len() as u32;
            kept.extend((self.sizes[column] > 0.0).then_some(column as u32));
        }
        fn squeeze<T: Copy>(values: &mut [T], kept: &[u32]) {
            kept.iter().enumerate().for_each(|(to, &from)| values[to] = values[from as usize]);
        }
        for row in rows.iter().take_while(|_| self.job.check().is_ok()) {
            // SAFETY: these are this member's columns.
            squeeze(
                unsafe { std::slice::from_raw_parts_mut(row.cell(self.origin), self.slots.len()) },
                &kept,
            );
        }
        for values in [&mut self.slots, &mut self.births] {
            squeeze(values, &kept);
            values.truncate(kept.len());
        }
        let padded = [
            (&mut self.sizes, 0.0),
            (&mut self.spreads, 0.0),
            (&mut self.bounds, f64::NEG_INFINITY),
        ];
        for (values, padding) in padded.into_iter().filter(|(values, _)| !values.is_empty()) {
            squeeze(values, &kept);
            values.truncate(kept.len());
            values.resize(kept.len().next_multiple_of(PADDING), padding);
        }
        self.singles.iter_mut().for_each(|single| single.column = moved[single.column as usize]);
        self.unions.iter_mut().for_each(|union| union.column = moved[union.column as usize]);
        self.last_searcher = self.last_searcher.map(|column| moved[column] as usize);
        for (&slot, place) in self.slots.iter().zip(self.origin..) {
            // SAFETY: the slot is this member's.
            unsafe { *places.get_mut(slot as usize) = place };
        }
    }
}
