//! Outputs that threads fill without clearing them first, which would take a serial pass.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::condensed::{pair_count, pair_index};
use super::tile::Pairs;
use crate::job::{Job, Scatter};
use crate::matrix::blocks;
use crate::{Real, Result, memory};

/// Where in the output of `pdist` or `cdist` each pair's distance goes.
pub(super) struct Places<'a> {
    cells: Cells<'a>,
    pub pairs: Pairs,
    columns: usize,
}

enum Cells<'a> {
    F32(Scatter<'a, MaybeUninit<f32>>),
    F64(Scatter<'a, MaybeUninit<f64>>),
}

impl Pairs {
    pub fn count(self, rows: usize, columns: usize) -> usize {
        if self == Self::Upper { pair_count(rows) } else { rows.saturating_mul(columns) }
    }
}

/// The table of fewer `rows`, the other, and whether that order is swapped.
pub(super) fn few_and_many<T: Copy>([first, second]: [T; 2], rows: fn(T) -> usize) -> (T, T, bool) {
    if rows(second) < rows(first) { (second, first, true) } else { (first, second, false) }
}

impl<'a> Places<'a> {
    /// `out` has one cell for each of the `pairs` of some rows with so many `columns`.
    pub fn new<T: Real>(out: &'a mut [MaybeUninit<T>], pairs: Pairs, columns: usize) -> Self {
        let out = std::ptr::from_mut(out);
        // SAFETY: `Real` is sealed, so the size of `T` tells which of the two types it is.
        let cells = unsafe {
            match size_of::<T>() {
                4 => Cells::F32(Scatter::new(&mut *(out as *mut [MaybeUninit<f32>]))),
                _ => Cells::F64(Scatter::new(&mut *(out as *mut [MaybeUninit<f64>]))),
            }
        };
        Self { cells, pairs, columns }
    }

    /// Like [`new`](Self::new), over numbers that are already there.
    pub fn overwriting<T: Real>(out: &'a mut [T], pairs: Pairs, columns: usize) -> Self {
        // SAFETY: the two types have one layout, and only numbers are ever stored.
        Self::new(
            unsafe { &mut *(std::ptr::from_mut(out) as *mut [MaybeUninit<T>]) },
            pairs,
            columns,
        )
    }

    /// The output, if it holds `f64`.
    pub fn doubles(&self) -> Option<&Scatter<'a, MaybeUninit<f64>>> {
        if let Cells::F64(cells) = &self.cells { Some(cells) } else { None }
    }

    /// The cells of `count` pairs of `row`, from `column` on.
    #[inline(always)]
    pub fn span(&self, row: usize, column: usize, count: usize) -> Range<usize> {
        let start = match self.pairs {
            _ if count == 0 => 0,
            Pairs::All => row * self.columns + column,
            Pairs::Upper => pair_index(self.columns, row, column),
        };
        start..start + count
    }

    /// Like [`store`](Self::store), but down a column of the rectangle if it is `swapped`.
    ///
    /// # Safety
    /// As for [`store`](Self::store).
    pub unsafe fn store_either_way(
        &self,
        swapped: bool,
        row: usize,
        left: usize,
        distances: &[f64],
    ) {
        if !swapped {
            // SAFETY: the caller has these pairs to itself.
            return unsafe { self.store(row, left, distances) };
        }
        for (at, &distance) in (left..).map(|other| other * self.columns + row).zip(distances) {
            // SAFETY: each pair has a cell of its own, and the caller has these pairs to itself.
            unsafe {
                match &self.cells {
                    Cells::F32(cells) => _ = cells.get_mut(at).write(distance as f32),
                    Cells::F64(cells) => _ = cells.get_mut(at).write(distance),
                }
            }
        }
    }

    /// Stores the `distances` from `row` to `column` and those after it.
    ///
    /// # Safety
    /// No other thread may be storing any of these pairs.
    #[inline(always)]
    pub unsafe fn store(&self, row: usize, column: usize, distances: &[f64]) {
        #[inline(always)]
        fn copy<T: Real>(out: &mut [MaybeUninit<T>], distances: &[f64]) {
            for (to, &from) in out.iter_mut().zip(distances) {
                to.write(T::from_f64(from));
            }
        }
        let span = self.span(row, column, distances.len());
        // SAFETY: each pair has a cell of its own, and the caller has these pairs to itself.
        unsafe {
            match &self.cells {
                Cells::F32(cells) => copy(cells.slice_mut(span), distances),
                Cells::F64(cells) => copy(cells.slice_mut(span), distances),
            }
        }
    }
}

/// `len` numbers, of which `fill` gets each `step` with their range, zeroed while in the cache.
pub(crate) fn filled_in_parts<T: Real>(
    what: &'static str,
    len: usize,
    step: usize,
    job: Job,
    fill: impl Fn(Range<usize>, &mut [T]) + Sync,
) -> Result<Vec<T>> {
    let mut cells = memory::reserved(what, len, 1)?;
    let parts = blocks(len, step).zip(cells.spare_capacity_mut()[..len].chunks_mut(step));
    job.for_each(parts, |(span, part)| {
        part.fill(MaybeUninit::new(T::zeroed()));
        // SAFETY: every cell of the part has just been written.
        fill(span, unsafe { part.assume_init_mut() });
        Ok(())
    })?;
    // SAFETY: the parts cover the first `len` cells, and none has failed.
    unsafe { cells.set_len(len) };
    Ok(cells)
}

/// A copy that can be refused or cancelled.
pub(crate) fn copied(what: &'static str, values: &[f64], job: Job) -> Result<Vec<f64>> {
    filled_in_parts(what, values.len(), 1 << 14, job.sized(values.len()), |span, out| {
        out.copy_from_slice(&values[span]);
    })
}
