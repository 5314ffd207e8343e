//! Logarithms and powers from plain arithmetic, so that they vectorise and give the same bits on
//! every machine. Each is good to a few units in the last place.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

use fearless_simd::prelude::*;

use crate::distance::term::Lanes;

const TWO_TO_52: f64 = (1u64 << 52) as f64;
const MANTISSA_BITS: u32 = 52;
const EXPONENT_BIAS: u64 = 1023;

/// The power of two that brings a finite `magnitude` near 1. Scaling by it loses no bits.
#[inline(always)]
pub(crate) fn unit_scale(magnitude: f64) -> f64 {
    let exponent = (magnitude.abs().to_bits() >> MANTISSA_BITS).clamp(1, 2 * EXPONENT_BIAS - 1);
    f64::from_bits((2 * EXPONENT_BIAS - exponent) << MANTISSA_BITS)
}

/// The integer below 2^52 that a sum of population counts keeps in the bits of an `f64`.
#[inline(always)]
pub(crate) fn count(bits: f64) -> f64 {
    f64::from_bits(bits.to_bits() | TWO_TO_52.to_bits()) - TWO_TO_52
}

/// `Σ x^k numerator / denominators[k]`. Series are put together from these (Estrin's scheme), since
/// in Horner's every step waits for the last.
#[inline(always)]
fn quadratic<S: Simd>(x: Lanes<S>, numerator: f64, [a, b, c]: [f64; 3]) -> Lanes<S> {
    (x * (numerator / b) + numerator / a) + (x * x) * (numerator / c)
}

/// The natural logarithm of normal, positive numbers. Zero gives about -709.
#[inline(always)]
pub(super) fn ln<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    // x = 2^e m with m within a factor √2 of 1, and ln m = 2 atanh((m - 1) / (m + 1)).
    let shifted = x.bitcast::<S::u64s>() + (1f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    let biased = ((shifted >> MANTISSA_BITS) | TWO_TO_52.to_bits()).bitcast::<Lanes<S>>();
    let exponent = biased - (TWO_TO_52 + EXPONENT_BIAS as f64);
    let fraction = shifted & ((1 << MANTISSA_BITS) - 1);
    let mantissa = (fraction + FRAC_1_SQRT_2.to_bits()).bitcast::<Lanes<S>>();
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    let (t, t3) = (s * s, (s * s) * (s * s) * (s * s));
    let low =
        quadratic::<S>(t, 2.0, [3.0, 5.0, 7.0]) + t3 * quadratic::<S>(t, 2.0, [9.0, 11.0, 13.0]);
    let series = low + (t3 * t3) * quadratic::<S>(t, 2.0, [15.0, 17.0, 19.0]);
    exponent * LN_2 + ((s + s) + (s * t) * series)
}

/// `x^p` for finite, non-negative `x` and positive `p`. It saturates near 1e±307.
#[inline(always)]
pub(super) fn pow<S: Simd>(x: Lanes<S>, p: f64) -> Lanes<S> {
    const ROUNDER: f64 = 1.5 * TWO_TO_52;
    let doublings = (ln::<S>(x) * (p / LN_2)).max(-1020.0).min(1020.0);
    let rounded = doublings + ROUNDER;
    let rest = (doublings - (rounded - ROUNDER)) * LN_2;
    let cube = rest * rest * rest;
    let low = quadratic::<S>(rest, 1.0, [1.0, 2.0, 6.0])
        + cube * quadratic::<S>(rest, 1.0, [24.0, 120.0, 720.0]);
    let high = quadratic::<S>(rest, 1.0, [5_040.0, 40_320.0, 362_880.0])
        + cube * quadratic::<S>(rest, 1.0, [3_628_800.0, 39_916_800.0, 479_001_600.0]);
    let series = (low + (cube * cube) * high) * rest + 1.0;
    let scale = (rounded.bitcast::<S::u64s>() + EXPONENT_BIAS) << MANTISSA_BITS;
    x.simd_eq(0.0).select(x, series * scale.bitcast::<Lanes<S>>())
}
