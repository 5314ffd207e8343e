//! Double-precision distances, with the same bits at every SIMD level.

use fearless_simd::{f64x8, prelude::*};

use crate::Real;
use crate::matrix::widen;
use crate::search::screen::length;

/// Squares in this range have lost nothing to overflow or underflow.
pub(super) const SAFE_SQUARES: std::ops::Range<f64> = 1e-280..1e280;

/// The squared distance, summed in eight lanes.
#[inline(always)]
pub(super) fn squared<S: Simd, T: Real>(simd: S, a: &[T], b: &[f64]) -> f64 {
    let ((a_vectors, a_rest), (b_vectors, b_rest)) = (a.as_chunks::<8>(), b[..a.len()].as_chunks());
    let mut sum = 0.0;
    if !a_vectors.is_empty() {
        let mut sums = f64x8::splat(simd, 0.0);
        for (a, b) in a_vectors.iter().zip(b_vectors) {
            let offset =
                f64x8::from_fn(simd, |lane| widen(a[lane])) - f64x8::load_array_ref(simd, b);
            sums += offset * offset;
        }
        sum = add_lanes(sums);
    }
    for (&a, b) in a_rest.iter().zip(b_rest) {
        sum += (widen(a) - b) * (widen(a) - b);
    }
    sum
}

#[inline(always)]
pub(super) fn add_lanes<S: Simd>(sums: f64x8<S>) -> f64 {
    let (low, high) = sums.split();
    let (low, high) = (low + high).split();
    let pair = low + high;
    pair[0] + pair[1]
}

/// The differences, column by column.
pub(super) fn offsets<'a>(a: &'a [f64], b: &'a [f64]) -> impl Iterator<Item = f64> + Clone + 'a {
    a.iter().zip(b).map(|(a, b)| a - b)
}

/// The squared distance in units of `1 / zoom`, summed from left to right as a plain loop would.
pub(super) fn plain_squared(offsets: impl Iterator<Item = f64>, zoom: f64) -> f64 {
    offsets.fold(0.0, |sum, offset| sum + (offset * zoom) * (offset * zoom))
}

/// The squared distance in units of `1 / zoom`, a power of two that is 1 but for extreme data.
#[inline(always)]
pub(super) fn zoomed_squared<S: Simd>(simd: S, a: &[f64], b: &[f64], zoom: f64) -> f64 {
    if zoom == 1.0 { squared(simd, a, b) } else { plain_squared(offsets(a, b), zoom) }
}

/// The distance, even where its square is out of range.
#[inline(always)]
pub(super) fn distance<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64 {
    let squared = squared(simd, a, b);
    if SAFE_SQUARES.contains(&squared) { squared.sqrt() } else { careful_distance(a, b) }
}

/// For a square that is out of range. Mostly that is zero, from a row that is its own centre.
#[inline(always)]
pub(super) fn careful_distance(a: &[f64], b: &[f64]) -> f64 {
    let are_equal = offsets(a, b).fold(true, |all, offset| all & (offset == 0.0));
    if are_equal { 0.0 } else { length(offsets(a, b)) }
}

/// A power of two that brings `magnitude` near `2^exponent`. Multiplying by it rounds nothing.
pub(super) fn zoom_to(exponent: i64, magnitude: f64) -> f64 {
    let own_exponent = (magnitude.abs().to_bits() >> 52) as i64 - 1023;
    f64::from_bits((((exponent - own_exponent).clamp(-1000, 1000) + 1023) as u64) << 52)
}

/// The centre that a plain loop would pick among `candidates`, each given with its distance.
///
/// Where rounding could decide, it repeats that loop's arithmetic. The lowest index wins a tie.
#[inline(always)]
pub(super) fn pick<I: Iterator<Item = f64>>(
    candidates: &[(usize, f64)],
    columns: usize,
    offsets_to: impl Fn(usize) -> I,
) -> usize {
    let least = candidates.iter().fold(f64::INFINITY, |least, candidate| least.min(candidate.1));
    let within_rounding = least * (1.0 + 2.0 * (columns + 4) as f64 * f64::EPSILON);
    let close = candidates.iter().filter(|candidate| candidate.1 <= within_rounding);
    let is_tie = least > 0.0 && close.clone().count() > 1;
    let zoom = zoom_to(0, least);
    let plain = |centre| if is_tie { plain_squared(offsets_to(centre), zoom) } else { 0.0 };
    let ranked = close.map(|&(centre, _)| (plain(centre).to_bits(), centre));
    ranked.min().map_or(0, |(_, centre)| centre)
}
