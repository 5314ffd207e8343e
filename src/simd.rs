//! Choosing the instruction set, and small steps that are written so as to vectorise.

use fearless_simd::{Level, f32x4, f64x2, prelude::*};

use crate::matrix::widen;
use crate::{Real, Values};

/// Compiles `$body` for each instruction set, and runs that of `$level`. This is `fearless_simd`'s
/// macro in the form of a closure, which rustfmt can format.
macro_rules! dispatch {
    ($level:expr, |$simd:pat_param| $body:expr) => {
        fearless_simd::dispatch!($level, $simd => $body)
    };
}
pub(crate) use dispatch;

/// How many `f64` a vector of this `level` holds.
pub(crate) fn lanes_at(level: Level) -> usize {
    fn lanes<S: Simd>(_: S) -> usize {
        S::f64s::LEN
    }
    dispatch!(level, |simd| lanes(simd))
}

/// The positions of the set bits, lowest first.
#[inline(always)]
pub(crate) fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let position = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        position
    })
}

/// One instruction, where `f64::min` spends three on NaN.
#[inline(always)]
pub(crate) fn lesser(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

#[inline(always)]
pub(crate) fn greater(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

/// An integer that sorts as `value` does.
#[inline(always)]
pub(crate) fn sort_key(value: f64) -> i64 {
    // Adding zero turns -0 into 0.
    let bits = (value + 0.0).to_bits() as i64;
    bits ^ ((bits >> 63) & i64::MAX)
}

/// The place and value of the first number that is not `valid`.
#[inline(always)]
pub(crate) fn first_invalid(
    numbers: &[impl Real],
    valid: impl Fn(f64) -> bool,
) -> Option<(usize, f64)> {
    let values = || numbers.iter().map(|&number| widen(number));
    // A fold has no early exit, so it vectorises.
    let all_valid = values().fold(true, |all, value| all & valid(value));
    if all_valid { None } else { values().enumerate().find(|&(_, value)| !valid(value)) }
}

/// The same for the first that is NaN or infinite.
#[inline(always)]
pub(crate) fn first_undefined(numbers: &[impl Real]) -> Option<(usize, f64)> {
    first_invalid(numbers, f64::is_finite)
}

/// The sum of `term` over two slices, in an order that vectorises and is the same everywhere.
#[inline(always)]
pub(crate) fn sum_of(first: &[impl Real], second: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let ((first, first_rest), (second, second_rest)) =
        (first.as_chunks::<16>(), second.as_chunks::<16>());
    let mut sums = [0.0; 16];
    for (first, second) in first.iter().zip(second) {
        for lane in 0..16 {
            sums[lane] += term(widen(first[lane]), second[lane]);
        }
    }
    let rest = first_rest.iter().zip(second_rest).map(|(&a, &b)| term(widen(a), b));
    sums.iter().sum::<f64>() + rest.sum::<f64>()
}

/// Transposes as many of `rows` as a vector has lanes, by perfect shuffles.
#[inline(always)]
pub(crate) fn transposed<S: Simd, V: SimdBase<S>>(mut rows: [V; 8]) -> [V; 8] {
    for _ in 0..V::LEN.ilog2() {
        let old = rows;
        for pair in 0..V::LEN / 2 {
            (rows[2 * pair], rows[2 * pair + 1]) = old[pair].interleave(old[pair + V::LEN / 2]);
        }
    }
    rows
}

/// Rows of a table, one in each lane of a vector. Spare lanes repeat the last.
#[derive(Clone, Copy)]
pub(crate) struct Abreast<'a, S, T> {
    simd: S,
    cells: &'a [T],
    columns: usize,
    /// A whole row of `cells` begins at each.
    starts: [usize; 8],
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
        let mut starts = [0; 8];
        for (lane, kept) in starts.iter_mut().enumerate().take(S::f64s::LEN) {
            *kept = start(lane).min(last);
        }
        Self { simd, cells, columns, starts }
    }

    /// As many columns from `left` on as a vector has lanes.
    #[inline(always)]
    pub fn square(&self, left: usize) -> [S::f64s; 8] {
        let lanes = S::f64s::LEN;
        assert!(left < self.columns && lanes <= self.columns - left);
        let mut rows = [self.cells; 8];
        for (row, start) in rows.iter_mut().zip(self.starts).take(lanes) {
            // SAFETY: these columns lie within a row. A check for each lane would double the time.
            *row = unsafe { self.cells.get_unchecked(start + left..start + left + lanes) };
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
                widen(*unsafe { self.cells.get_unchecked(self.starts[lane] + column) })
            },
        )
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
