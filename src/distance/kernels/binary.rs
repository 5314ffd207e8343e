//! Metrics that count the columns in which two rows agree.

use std::ops::{Add, Div};

use fearless_simd::{Level, prelude::*, u8x16};

use super::elementary::count;
use super::{Columns, Kernel, Preparation, copy_row, largest_magnitude};
use crate::distance::Metric;
use crate::distance::term::{Lanes, Term, Weighted, term};
use crate::distance::tile::Tile;
use crate::simd::{dispatch, lanes_at};

/// A metric of rows read as true and false. Without weights they are packed 64 to a feature.
pub(super) struct Counts {
    metric: Metric,
    columns: Columns,
    /// Whether each word is split into two features, of its bytes' low and high halves. AVX2 can
    /// count bits only by looking such halves up, and need not then split them for every pair.
    in_nibbles: bool,
}

const LOW_NIBBLES: u64 = 0x0f0f_0f0f_0f0f_0f0f;
/// The counts of so many nibbles fit a byte.
const NIBBLES_IN_A_SUM: usize = 63;

/// Hamming or Dice distance of rows that may hold more than 0 and 1.
pub(super) struct RawValues {
    pub metric: Metric,
    pub columns: Columns,
}

/// Adds the set bits of each lane of `bits` to the integer kept in that lane of `sum`.
#[inline(always)]
pub(crate) fn add_set_bits<S: Simd>(sum: Lanes<S>, bits: S::u64s) -> Lanes<S> {
    (sum.bitcast::<S::u64s>() + bits.count_ones()).bitcast()
}

/// Adds the eight `bytes` to the integer kept in `sum`.
#[inline(always)]
fn add_bytes(sum: f64, bytes: f64) -> f64 {
    const EVEN: u64 = 0x00ff_00ff_00ff_00ff;
    let pairs = (bytes.to_bits() & EVEN) + (bytes.to_bits() >> 8 & EVEN);
    let halves = pairs + (pairs >> 32);
    f64::from_bits(sum.to_bits() + ((halves + (halves >> 16)) & 0xffff))
}

#[inline(always)]
fn one_where<S: Simd>(simd: S, mask: S::mask64s) -> Lanes<S> {
    mask.select(Lanes::<S>::splat(simd, 1.0), Lanes::<S>::splat(simd, 0.0))
}

term!(SharedBits<1, 1>, |[both], [u], [v]| {
    [add_set_bits::<S>(both, u.bitcast::<S::u64s>() & v.bitcast::<S::u64s>())]
});
term!(
    /// Each byte of the sum counts for itself.
    SharedInNibbles<1, 1>,
    |[both], [u], [v]| {
        let counts = u8x16::simd_from(u.token(), [0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4]);
        let shared = u.bitcast::<S::u8s>() & v.bitcast::<S::u8s>();
        let counts = S::u8s::block_splat(counts).swizzle_dyn_within_blocks(shared);
        [(both.bitcast::<S::u8s>() + counts).bitcast()]
    }
);
term!(Contingency<1, 4>, |[both, only_u, only_v, neither], [u], [v]| {
    let (not_u, not_v) = (-u + 1.0, -v + 1.0);
    [both + u * v, only_u + u * not_v, only_v + not_u * v, neither + not_u * not_v]
});
term!(Unequal<1, 1>, |[differ], [u], [v]| [differ + one_where(u.token(), !u.simd_eq(v))]);
term!(FuzzyDice<1, 2>, |[both, differ], [u], [v]| {
    [both + u * v, differ + (u * (-v + 1.0) + v * (-u + 1.0))]
});
term!(
    /// With weights, SciPy counts non-zero pairs and unequal pairs instead.
    CountedDice<1, 2>,
    |[both, differ], [u], [v]| {
        let both = both + one_where(u.token(), !(u.simd_eq(0.0) | v.simd_eq(0.0)));
        [both, differ + one_where(u.token(), !u.simd_eq(v))]
    }
);

#[inline(always)]
pub(crate) fn dice<T: Copy + Add<Output = T> + Div<Output = T>>(both: T, differ: T) -> T {
    differ / (both + both + differ)
}

/// A distance from the counts (both, only the first, only the second, neither) and their total.
///
/// It rounds alike if the two rows swap.
#[inline(always)]
pub(crate) fn from_counts(metric: &Metric, [both, u, v, neither]: [f64; 4], all: f64) -> f64 {
    match metric {
        Metric::Hamming => (u + v) / all,
        Metric::Jaccard if u + v == 0.0 => 0.0,
        Metric::Jaccard => (u + v) / (both + (u + v)),
        Metric::Dice => dice(both, u + v),
        Metric::RogersTanimoto => 2.0 * (u + v) / (all + (u + v)),
        Metric::RussellRao => (all - both) / all,
        Metric::SokalSneath => 2.0 * (u + v) / (2.0 * (u + v) + both),
        Metric::Yule if u * v == 0.0 => 0.0,
        Metric::Yule => 2.0 * (u * v) / (both * neither + u * v),
        _ => f64::NAN,
    }
}

impl Counts {
    pub fn new(metric: Metric, columns: Columns, level: Level) -> Self {
        let in_nibbles = lanes_at(level) == 4 && columns.count > 256;
        Self { metric, columns, in_nibbles }
    }

    fn features_per_word(&self) -> usize {
        1 + usize::from(self.in_nibbles)
    }

    /// Finishes with `distance` of the counts: both, only the first, only the second, neither.
    fn finish(&self, tile: &mut Tile, distance: impl Fn([f64; 4]) -> f64 + Copy) {
        if self.columns.weights.is_some() {
            return tile.finish(move |counts, _, _| distance(counts));
        }
        let columns = self.columns.count as f64;
        tile.conclude(move |[both], u, v| {
            let both = count(both);
            distance([both, u - both, v - both, columns - u - v + both])
        });
    }
}

impl Kernel for Counts {
    fn features(&self) -> usize {
        let packed = self.columns.count.div_ceil(64) * self.features_per_word();
        self.columns.weights.as_ref().map_or(packed, Vec::len)
    }

    fn cost(&self) -> usize {
        let count = self.columns.count;
        if self.columns.weights.is_some() { 8 * count } else { 3 * count.div_ceil(64) }
    }

    fn prepare(&self, cells: &mut [f64], features: &mut [f64], level: Level) -> f64 {
        let mut set = 0;
        dispatch!(level, |_| {
            if self.columns.weights.is_some() {
                features
                    .iter_mut()
                    .zip(&*cells)
                    .for_each(|(to, &cell)| *to = f64::from(cell != 0.0));
            } else {
                let words = features.chunks_exact_mut(self.features_per_word());
                for (word, cells) in words.zip(cells.chunks(64)) {
                    let bits = cells
                        .iter()
                        .zip(0u64..)
                        .fold(0, |bits, (&cell, bit)| bits | u64::from(cell != 0.0) << bit);
                    match word {
                        [low, high] => {
                            *low = f64::from_bits(bits & LOW_NIBBLES);
                            *high = f64::from_bits(bits >> 4 & LOW_NIBBLES);
                        }
                        _ => word[0] = f64::from_bits(bits),
                    }
                    set += u64::from(bits.count_ones());
                }
            }
            if largest_magnitude(cells).is_nan() { f64::NAN } else { set as f64 }
        })
    }

    fn fill(&self, tile: &mut Tile) {
        match &self.columns.weights {
            None if self.in_nibbles => {
                tile.sum_in_spans(SharedInNibbles, (self.features(), NIBBLES_IN_A_SUM), add_bytes)
            }
            None => tile.sum(SharedBits, self.features()),
            Some(weights) => tile.sum(Weighted(Contingency, weights), weights.len()),
        }
        let all = self.columns.total_weight();
        // An arm for each metric, so that its formula is a constant inside the loop.
        macro_rules! finish_as {
            ($($name:ident),*) => {
                match self.metric {
                    $(Metric::$name => self.finish(tile, move |counts| from_counts(&Metric::$name, counts, all)),)*
                    _ => unreachable!("{} is not a counting metric", self.metric.name()),
                }
            };
        }
        finish_as!(Hamming, Jaccard, Dice, RogersTanimoto, RussellRao, SokalSneath, Yule);
    }
}

impl Kernel for RawValues {
    fn features(&self) -> usize {
        self.columns.count
    }

    fn prepare(&self, cells: &mut [f64], features: &mut [f64], level: Level) -> f64 {
        copy_row(cells, features, level)
    }

    fn preparation(&self) -> Preparation {
        Preparation::Copy
    }

    fn fill(&self, tile: &mut Tile) {
        if self.metric == Metric::Hamming {
            let all = self.columns.total_weight();
            self.columns.sum(tile, Unequal);
            return tile.conclude(move |[differ], _, _| differ / all);
        }
        match &self.columns.weights {
            None => tile.sum(FuzzyDice, self.columns.count),
            Some(weights) => tile.sum(Weighted(CountedDice, weights), weights.len()),
        }
        tile.finish(|[both, differ], _, _| dice(both, differ));
    }
}
