//! Choosing the instruction set, and small steps that are written so as to vectorise.

use fearless_simd::prelude::*;

use crate::Real;
use crate::matrix::widen;

/// Compiles `$body` for each instruction set, and runs that of `$level`. This is `fearless_simd`'s
/// macro in the form of a closure, which rustfmt can format.
macro_rules! dispatch {
    ($level:expr, |$simd:pat_param| $body:expr) => {
        fearless_simd::dispatch!($level, $simd => $body)
    };
}
pub(crate) use dispatch;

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
pub(crate) fn sum_of(first: &[f64], second: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let ((first, first_rest), (second, second_rest)) =
        (first.as_chunks::<16>(), second.as_chunks::<16>());
    let mut sums = [0.0; 16];
    for (first, second) in first.iter().zip(second) {
        for lane in 0..16 {
            sums[lane] += term(first[lane], second[lane]);
        }
    }
    let rest = first_rest.iter().zip(second_rest).map(|(&a, &b)| term(a, b));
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

/// Consecutive rows of a table, one in each lane of a vector. Spare lanes repeat the last.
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
        let last = cells.len().checked_sub(columns).expect("there is a row");
        let mut starts = [0; 8];
        for (lane, start) in starts.iter_mut().enumerate().take(S::f64s::LEN) {
            *start = ((first + lane) * columns).min(last);
        }
        Self { simd, cells, columns, starts }
    }

    /// As many columns from `left` on as a vector has lanes.
    #[inline(always)]
    pub fn square(&self, left: usize) -> [S::f64s; 8] {
        let lanes = S::f64s::LEN;
        assert!(left < self.columns && lanes <= self.columns - left);
        let mut square = [S::f64s::splat(self.simd, 0.0); 8];
        for (row, start) in square.iter_mut().zip(self.starts).take(lanes) {
            let start = start + left;
            // SAFETY: these columns lie within a row. A check for each lane would double the time.
            let cells = unsafe { self.cells.get_unchecked(start..start + lanes) };
            *row = S::f64s::from_fn(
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
