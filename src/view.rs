//! Borrowed tables in any layout that NumPy has, and their rows side by side in a vector.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::ops::Range;

use fearless_simd::{f32x4, f64x2, prelude::*};

use crate::matrix::widen;
use crate::simd::transposed;
use crate::{Matrix, Real, Values};

/// A table whose rows are evenly spaced, and so are its columns.
///
/// It is no slice, because what lies between its cells is not borrowed.
#[derive(Clone, Copy)]
pub(crate) struct Strided<'a, T> {
    origin: *const T,
    rows: usize,
    columns: usize,
    /// To the next row, and to the next column.
    steps: [isize; 2],
    cells: PhantomData<&'a [T]>,
}

// SAFETY: it only reads its cells, as a shared slice would.
unsafe impl<T: Sync> Sync for Strided<'_, T> {}
// SAFETY: the same.
unsafe impl<T: Sync> Send for Strided<'_, T> {}

impl<'a, T: Real> Strided<'a, T> {
    fn dense(cells: &'a [T], (rows, columns): (usize, usize)) -> Self {
        assert_eq!(rows.checked_mul(columns), Some(cells.len()));
        let steps = [columns as isize, 1];
        Self { origin: cells.as_ptr(), rows, columns, steps, cells: PhantomData }
    }

    #[cfg(feature = "python")]
    pub fn of_array(array: numpy::ndarray::ArrayView2<'a, T>) -> Self {
        let ((rows, columns), steps) = (array.dim(), array.strides());
        let steps = [steps[0], if columns > 1 { steps[1] } else { 1 }];
        Self { origin: array.as_ptr(), rows, columns, steps, cells: PhantomData }
    }

    #[inline(always)]
    pub fn rows(self) -> usize {
        self.rows
    }

    /// Whether each row is in one piece.
    #[inline(always)]
    pub fn has_whole_rows(self) -> bool {
        self.steps[1] == 1
    }

    /// The table of just these `rows`.
    #[inline(always)]
    pub fn part(self, rows: Range<usize>) -> Self {
        assert!(rows.start <= rows.end && rows.end <= self.rows);
        let origin = self.origin.wrapping_offset(rows.start as isize * self.steps[0]);
        Self { origin, rows: rows.end - rows.start, ..self }
    }

    /// All cells, if they lie row by row with nothing between them.
    #[inline(always)]
    pub fn as_slice(self) -> Option<&'a [T]> {
        let is_dense = self.rows == 1 || self.steps[0] == self.columns as isize;
        // SAFETY: every cell of that span is then one of the table's.
        (is_dense && self.has_whole_rows())
            .then(|| unsafe { std::slice::from_raw_parts(self.origin, self.rows * self.columns) })
    }

    /// A row, which is copied unless it is in one piece.
    #[inline(always)]
    pub fn row(self, row: usize) -> Cow<'a, [T]> {
        let row = self.part(row..row + 1);
        row.as_slice().map_or_else(|| Cow::Owned(row.copy_of_row()), Cow::Borrowed)
    }

    #[inline(never)]
    fn copy_of_row(self) -> Vec<T> {
        // SAFETY: the table has one row, and these are its cells.
        let cell = |column| unsafe { *self.origin.offset(column * self.steps[1]) };
        (0..self.columns as isize).map(cell).collect()
    }
}

/// A [`Strided`] table of either type.
#[derive(Clone, Copy)]
pub(crate) enum View<'a> {
    F32(Strided<'a, f32>),
    F64(Strided<'a, f64>),
}

/// Evaluates `$body` with `$table` bound to the typed table inside a [`View`].
macro_rules! with_strided {
    ($view:expr, |$table:ident| $body:expr) => {
        match $view {
            $crate::view::View::F32($table) => $body,
            $crate::view::View::F64($table) => $body,
        }
    };
}
pub(crate) use with_strided;

impl View<'_> {
    pub fn rows(self) -> usize {
        with_strided!(self, |table| table.rows)
    }

    pub fn columns(self) -> usize {
        with_strided!(self, |table| table.columns)
    }
}

impl<'a> From<Matrix<'a>> for View<'a> {
    fn from(table: Matrix<'a>) -> Self {
        let shape = (table.rows(), table.columns());
        match table.values() {
            Values::F32(cells) => Self::F32(Strided::dense(cells, shape)),
            Values::F64(cells) => Self::F64(Strided::dense(cells, shape)),
        }
    }
}

/// Rows of a table, one in each lane of a vector. Spare lanes repeat the last.
#[derive(Clone, Copy)]
pub(crate) struct Abreast<'a, S, T> {
    simd: S,
    origin: *const T,
    /// A row of so many `columns`, `step` apart, begins this far from the `origin` for each lane.
    starts: [isize; 8],
    columns: usize,
    step: isize,
    cells: PhantomData<&'a [T]>,
}

impl<'a, S: Simd, T: Real> Abreast<'a, S, T> {
    /// From row `first` on, of the whole rows in `cells`, of which there is one at least.
    #[inline(always)]
    pub fn new(simd: S, cells: &'a [T], columns: usize, first: usize) -> Self {
        Self::at(simd, cells, columns, |lane| (first + lane) * columns)
    }

    /// The rows, or parts of rows, that are `columns` long and begin at each lane's `start`.
    #[inline(always)]
    pub fn at(simd: S, cells: &'a [T], columns: usize, start: impl Fn(usize) -> usize) -> Self {
        let last = cells.len().checked_sub(columns).expect("there is a row");
        let starts = Self::for_lanes(|lane| start(lane).min(last) as isize);
        Self { simd, origin: cells.as_ptr(), starts, columns, step: 1, cells: PhantomData }
    }

    #[inline(always)]
    fn for_lanes(start: impl Fn(usize) -> isize) -> [isize; 8] {
        let mut starts = [0; 8];
        for (lane, kept) in starts.iter_mut().enumerate().take(S::f64s::LEN) {
            *kept = start(lane);
        }
        starts
    }

    /// As many columns from `left` on as a vector has lanes. Each row must be in one piece.
    #[inline(always)]
    pub fn square(&self, left: usize) -> [S::f64s; 8] {
        let lanes = S::f64s::LEN;
        assert!(self.step == 1 && left < self.columns && lanes <= self.columns - left);
        let mut rows: [&[T]; 8] = [&[]; 8];
        for (row, start) in rows.iter_mut().zip(self.starts).take(lanes) {
            // SAFETY: these columns lie within a row. A check for each lane would double the time.
            *row =
                unsafe { std::slice::from_raw_parts(self.origin.offset(start).add(left), lanes) };
        }
        let mut square = [S::f64s::splat(self.simd, 0.0); 8];
        if lanes == 4 {
            square[..4].copy_from_slice(&four_by_four(self.simd, rows));
            return square;
        }
        for (vector, cells) in square.iter_mut().zip(rows).take(lanes) {
            *vector = S::f64s::from_fn(
                self.simd,
                #[inline(always)]
                |at| widen(cells[at]),
            );
        }
        transposed(square)
    }

    #[inline(always)]
    pub fn column(&self, column: usize) -> S::f64s {
        assert!(column < self.columns);
        S::f64s::from_fn(
            self.simd,
            #[inline(always)]
            |lane| {
                // SAFETY: the column lies within a row.
                widen(unsafe {
                    *self.origin.offset(self.starts[lane] + column as isize * self.step)
                })
            },
        )
    }
}

/// Every vector of consecutive rows in a table. They share one spacing, which is worked out once.
#[derive(Clone, Copy)]
pub(crate) struct Windows<'a, S, T> {
    top: Abreast<'a, S, T>,
    row_step: isize,
    last_start: usize,
}

impl<'a, S: Simd, T: Real> Windows<'a, S, T> {
    /// For a `table` of one row at least.
    #[inline(always)]
    pub fn new(simd: S, table: Strided<'a, T>) -> Self {
        let Strided { origin, rows, columns, steps: [row_step, step], cells } = table;
        let last = rows.checked_sub(1).expect("there is a row");
        let starts = Abreast::<S, T>::for_lanes(|lane| lane.min(last) as isize * row_step);
        let top = Abreast { simd, origin, starts, columns, step, cells };
        Self { top, row_step, last_start: rows.saturating_sub(S::f64s::LEN) }
    }

    /// Where the vector that would start at row `first` does. The last overlaps the one before.
    #[inline(always)]
    pub fn start(&self, first: usize) -> usize {
        first.min(self.last_start)
    }

    /// The rows from that [`start`](Self::start) on.
    #[inline(always)]
    pub fn at(&self, first: usize) -> Abreast<'a, S, T> {
        let origin = self.top.origin.wrapping_offset(self.start(first) as isize * self.row_step);
        Abreast { origin, ..self.top }
    }
}

/// The columns of the first four `rows`, which have four cells each.
///
/// AVX2 is slow to move cells between the halves of a vector, so these shuffles stay within them.
#[inline(always)]
fn four_by_four<S: Simd, T: Real>(simd: S, rows: [&[T]; 8]) -> [S::f64s; 4] {
    let mut columns = [S::f64s::splat(simd, 0.0); 4];
    match [T::values(rows[0]), T::values(rows[1]), T::values(rows[2]), T::values(rows[3])] {
        [Values::F64(a), Values::F64(b), Values::F64(c), Values::F64(d)] => {
            for left in [0, 2] {
                let a = f64x2::from_slice(simd, &a[left..left + 2]);
                let b = f64x2::from_slice(simd, &b[left..left + 2]);
                let c = f64x2::from_slice(simd, &c[left..left + 2]);
                let d = f64x2::from_slice(simd, &d[left..left + 2]);
                let (low, high) =
                    (a.zip_low(b).combine(c.zip_low(d)), a.zip_high(b).combine(c.zip_high(d)));
                columns[left] = S::f64s::from_slice(simd, low.as_slice());
                columns[left + 1] = S::f64s::from_slice(simd, high.as_slice());
            }
        }
        [Values::F32(a), Values::F32(b), Values::F32(c), Values::F32(d)] => {
            let mut singles = [f32x4::splat(simd, 0.0); 8];
            for (row, cells) in singles.iter_mut().zip([a, b, c, d]) {
                *row = f32x4::from_slice(simd, cells);
            }
            for (column, singles) in columns.iter_mut().zip(transposed(singles)) {
                *column = S::f64s::from_slice(simd, singles.combine(singles).widen().0.as_slice());
            }
        }
        _ => unreachable!("the rows are of one type"),
    }
    columns
}
