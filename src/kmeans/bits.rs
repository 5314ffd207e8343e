//! Sets of lanes and of rows, as bits.

use fearless_simd::{mask32x16, prelude::*};

#[inline(always)]
pub(super) fn bits<S: Simd>(mask: mask32x16<S>) -> u16 {
    mask.to_bitmask() as u16
}

/// Four sets of sixteen as one word, over which a loop mispredicts less.
#[inline(always)]
pub(super) fn word(sets: &[u16]) -> u64 {
    sets.iter().rev().fold(0, |word, &set| word << 16 | u64::from(set))
}
