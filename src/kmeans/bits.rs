//! Sets of lanes and of rows, as bits.

use fearless_simd::{mask32x16, prelude::*};

#[inline(always)]
pub(super) fn bits<S: Simd>(mask: mask32x16<S>) -> u16 {
    mask.to_bitmask() as u16
}

/// The positions of the bits that are set, lowest first.
#[inline(always)]
pub(super) fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let position = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        position
    })
}

/// Four sets of sixteen as one word, over which a loop mispredicts less.
#[inline(always)]
pub(super) fn word(sets: &[u16]) -> u64 {
    sets.iter().rev().fold(0, |word, &set| word << 16 | u64::from(set))
}
