//! Choosing the instruction set, and small steps that are written so as to vectorise.

use fearless_simd::{Level, prelude::*};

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
