//! Vector searches along a row of distances.

use fearless_simd::prelude::*;

use crate::Real;
use crate::distance::term::Lanes;
use crate::matrix::widen;
use crate::simd::set_bits;

/// Rows are padded to a multiple of this, so that no scan has a tail.
pub(super) const PADDING: usize = 16;

#[derive(Clone, Copy, Debug)]
pub(in crate::linkage) struct Nearest {
    pub distance: f64,
    pub slot: usize,
}

impl Nearest {
    pub const NONE: Self = Self { distance: f64::INFINITY, slot: usize::MAX };

    pub fn or_nearer(self, other: Self) -> Self {
        if (other.distance, other.slot) < (self.distance, self.slot) { other } else { self }
    }
}

/// Lowers the first `columns` of `bounds` to their cells, and lists those that fell, ascending.
#[inline(always)]
pub(super) fn undercut<S: Simd>(
    simd: S,
    cells: &[f64],
    columns: usize,
    bounds: &mut [f64],
    fallen: &mut Vec<Nearest>,
) {
    fallen.clear();
    let groups = cells.as_chunks().0.iter().zip(bounds.as_chunks_mut().0);
    for (start, (cells, bounds)) in (0..columns).step_by(PADDING).zip(groups) {
        let mut below = bits(simd, cells, bounds, |cell, bound| cell.simd_lt(bound));
        below &= (1 << PADDING.min(columns - start)) - 1;
        for offset in set_bits(below).map(|offset| offset % PADDING) {
            bounds[offset] = cells[offset];
            fallen.push(Nearest { distance: cells[offset], slot: start + offset });
        }
    }
}

/// The first least of the `cells` from column `from` on whose size is not zero.
#[inline(always)]
pub(super) fn least<S: Simd>(simd: S, cells: &[f64], sizes: &[f64], from: usize) -> Nearest {
    /// A window on this gives the size that each column of a group must exceed.
    const FLOORS: [Group; 2] = [[f64::INFINITY; PADDING], [0.0; PADDING]];
    let (first, skipped) = (from / PADDING, from % PADDING);
    let (cells, sizes) = (&cells.as_chunks().0[first..], &sizes.as_chunks().0[first..]);
    let floors = FLOORS.as_flattened()[PADDING - skipped..].first_chunk().expect("a whole group");
    let mut groups = cells.iter().zip(sizes);
    let Some(head) = groups.next() else { return Nearest::NONE };
    let mut best = least_of(simd, head.0, head.1, floors);
    let (mut group, mut holder) = (Lanes::<S>::splat(simd, 0.0), Lanes::<S>::splat(simd, 0.0));
    for (cells, sizes) in groups {
        let least = least_of(simd, cells, sizes, &FLOORS[1]);
        group += 1.0;
        holder = least.simd_lt(best).select(group, holder);
        best = least.min(best);
    }
    let distance = best.reduce_min();
    // Adding 2^52 leaves a whole number in the low bits, sooner than a conversion would.
    let group = best.simd_eq(distance).select(holder, group).reduce_min() + (1u64 << 52) as f64;
    let group = group.to_bits() as u32 as usize;
    let is_least = |cell: Lanes<S>, size: Lanes<S>| cell.simd_eq(distance) & size.simd_gt(0.0);
    let hidden = if group == 0 { skipped } else { 0 };
    match bits(simd, &cells[group], &sizes[group], is_least) >> hidden << hidden {
        0 => Nearest::NONE,
        equal => {
            Nearest { distance, slot: (first + group) * PADDING + equal.trailing_zeros() as usize }
        }
    }
}

/// The first least of some finite values.
#[inline(always)]
pub(super) fn first_least<S: Simd>(simd: S, values: &[impl Real]) -> Nearest {
    let lanes = Lanes::<S>::LEN;
    let mut least = Nearest { distance: widen(values[0]), slot: 0 };
    let mut consider = |distance: f64, slot| {
        least = std::hint::select_unpredictable(
            distance < least.distance,
            Nearest { distance, slot },
            least,
        );
    };
    let (groups, tail) = values.as_chunks::<PADDING>();
    if !groups.is_empty() {
        let (mut best, mut holder) =
            (Lanes::<S>::splat(simd, f64::INFINITY), Lanes::<S>::splat(simd, 0.0));
        let mut slots = Lanes::<S>::from_fn(simd, |lane| lane as f64);
        for values in groups.as_flattened().chunks_exact(lanes) {
            let values = Lanes::<S>::from_fn(simd, |lane| widen(values[lane]));
            holder = values.simd_lt(best).select(slots, holder);
            best = values.min(best);
            slots += lanes as f64;
        }
        let distance = best.reduce_min();
        consider(distance, best.simd_eq(distance).select(holder, slots).reduce_min() as usize);
    }
    (groups.len() * PADDING..).zip(tail).for_each(|(slot, &value)| consider(widen(value), slot));
    least
}

type Group = [f64; PADDING];

#[inline(always)]
fn vector<S: Simd>(simd: S, group: &Group, index: usize) -> Lanes<S> {
    Lanes::<S>::from_slice(simd, &group[index * Lanes::<S>::LEN..][..Lanes::<S>::LEN])
}

#[inline(always)]
fn least_of<S: Simd>(simd: S, cells: &Group, sizes: &Group, floors: &Group) -> Lanes<S> {
    let none = Lanes::<S>::splat(simd, f64::INFINITY);
    let mut least = [none; 2];
    for index in 0..PADDING / Lanes::<S>::LEN {
        let live = vector(simd, sizes, index).simd_gt(vector(simd, floors, index));
        let cells = live.select(vector(simd, cells, index), none);
        least[index % 2] = if index < 2 { cells } else { least[index % 2].min(cells) };
    }
    least[0].min(least[1])
}

/// One bit for each column of a group.
#[inline(always)]
fn bits<S: Simd>(
    simd: S,
    first: &Group,
    second: &Group,
    test: impl Fn(Lanes<S>, Lanes<S>) -> S::mask64s,
) -> u64 {
    let mut bits = 0;
    for index in 0..PADDING / Lanes::<S>::LEN {
        let passed = test(vector(simd, first, index), vector(simd, second, index));
        bits |= passed.to_bitmask() << (index * Lanes::<S>::LEN);
    }
    bits
}
