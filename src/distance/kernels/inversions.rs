//! Kendall's tau-b of wide rows, which may have gaps, by counting inversions (Knight, 1966).
//!
//! The ranks of a panel's rows are put in the order that sorts one other row, and then sorted by a
//! bitonic network. That takes O(d log² d) steps, but has no branch and serves all lanes at once.

use std::ops::Range;

use fearless_simd::{Level, i32x8, prelude::*};

use super::Kernel;
use super::kendall::distance;
use crate::distance::points::{PANEL, Points};
use crate::distance::tile::Tile;
use crate::simd::dispatch;

/// For each row of a panel, twice a rank. The low bit is free for marking one side of a merge.
type Keys = [i32; PANEL];
type Counts = [i64; PANEL];

const GAP: i32 = i32::MAX - 3;
/// Fills the last block of a network. It sorts after all else, so it never moves.
const PADDING: i32 = i32::MAX;

/// Features hold integers: each column's key; then the present columns in ascending order, the
/// first of each run of ties beside its length. The norm is their number.
pub(crate) struct Inversions {
    pub columns: usize,
    pub allows_gaps: bool,
}

/// A row's present columns in ascending order, and the places of its runs of ties in that.
struct Sorted {
    order: Vec<u32>,
    ties: Vec<Range<usize>>,
}

impl Sorted {
    fn of(points: &Points, row: usize, columns: usize) -> Self {
        let present = &points.panel(row)[columns..][..points.norms[row] as usize];
        let (mut order, mut ties) = (Vec::with_capacity(present.len()), Vec::new());
        for (place, line) in present.iter().enumerate() {
            let [column, run]: [u32; 2] = bytemuck::cast(line[row % PANEL]);
            order.push(column);
            if run > 1 {
                ties.push(place..place + run as usize);
            }
        }
        Self { order, ties }
    }

    /// The distances to the rows of a panel, given their `keys` and two buffers.
    #[inline(always)]
    fn distances<S: Simd>(
        &self,
        simd: S,
        keys: &[Keys],
        [sequence, run]: &mut [Vec<Keys>; 2],
    ) -> [f64; PANEL] {
        sequence.clear();
        sequence.extend(self.order.iter().map(|&column| keys[column as usize]));
        // Columns that tie in this row are put in the other's order, so that they invert nothing.
        let (mut tied_here, mut tied_in_both) = ([0; PANEL], [0; PANEL]);
        for ties in &self.ties {
            run.clear();
            run.extend_from_slice(&sequence[ties.clone()]);
            sort::<S, false>(simd, run);
            sequence[ties.clone()].copy_from_slice(run);
            let (present, tied) = present_and_tied(simd, run);
            for lane in 0..PANEL {
                tied_here[lane] += present[lane] * (present[lane] - 1) / 2;
                tied_in_both[lane] += tied[lane];
            }
        }
        // Gaps sort last, which inverts each with every present cell after it.
        let (mut gaps, zero) = (i32x8::splat(simd, 0), i32x8::splat(simd, 0));
        let passed_by_gaps = total(
            simd,
            sequence,
            #[inline(always)]
            |keys| {
                let is_gap = i32x8::load_array_ref(simd, keys).simd_eq(GAP);
                gaps += is_gap.select(zero + 1, zero);
                is_gap.select(zero, gaps)
            },
        );
        let inverted = sort::<S, true>(simd, sequence);
        let (present, tied_there) = present_and_tied(simd, sequence);
        std::array::from_fn(|lane| {
            let pairs = present[lane] * (present[lane] - 1) / 2;
            let untied = pairs - tied_here[lane] - tied_there[lane] + tied_in_both[lane];
            let balance = untied - 2 * (inverted[lane] - passed_by_gaps[lane]);
            distance(
                balance as f64,
                (pairs - tied_here[lane]) as f64,
                (pairs - tied_there[lane]) as f64,
            )
        })
    }
}

/// Adds up the `term` of each of `keys`, in order. No lane of one may exceed their number.
#[inline(always)]
fn total<S: Simd>(
    simd: S,
    keys: &mut [Keys],
    mut term: impl FnMut(&mut Keys) -> i32x8<S>,
) -> Counts {
    let (stretch, mut total) = (1 << 30_u32.saturating_sub(keys.len().max(1).ilog2()), [0; PANEL]);
    for keys in keys.chunks_mut(stretch) {
        let mut sum = i32x8::splat(simd, 0);
        for keys in keys {
            sum += term(keys);
        }
        total.iter_mut().zip(sum.to_array()).for_each(|(total, sum)| *total += i64::from(sum));
    }
    total
}

/// How many of some sorted keys are not gaps, and how many pairs of those are equal.
#[inline(always)]
fn present_and_tied<S: Simd>(simd: S, sorted: &mut [Keys]) -> (Counts, Counts) {
    let zero = i32x8::splat(simd, 0);
    let (mut present, mut previous, mut equals) = (zero, zero - 1, zero);
    let tied = total(
        simd,
        sorted,
        #[inline(always)]
        |keys| {
            let keys = i32x8::load_array_ref(simd, keys);
            let is_gap = keys.simd_eq(GAP);
            present += is_gap.select(zero, zero + 1);
            equals = (keys.simd_eq(previous) & !is_gap).select(equals + 1, zero);
            previous = keys;
            equals
        },
    );
    (present.to_array().map(i64::from), tied)
}

/// Sorts each lane. If it is to `COUNT`, it returns the pairs that were strictly out of order.
#[inline(always)]
fn sort<S: Simd, const COUNT: bool>(simd: S, keys: &mut Vec<Keys>) -> Counts {
    let (len, mut inverted) = (keys.len(), [0; PANEL]);
    keys.resize(len.next_power_of_two(), [PADDING; PANEL]);
    // The marks are 1 on the right of each merge to come, so that equal keys keep their order.
    for place in (1..if COUNT { len } else { 0 }).step_by(2) {
        (i32x8::load_array_ref(simd, &keys[place]) | 1).store_array(&mut keys[place]);
    }
    for level in 0..keys.len().ilog2() {
        let half = 1 << level;
        merge(simd, keys, len, half);
        if COUNT {
            // Each key from the right has moved forward past those that it was inverted with.
            let [mut places, within, next] = [-1, 2 * half as i32 - 1, 2 * half as i32].map(
                #[inline(always)]
                |value| i32x8::splat(simd, value),
            );
            let moved = total(
                simd,
                &mut keys[..len],
                #[inline(always)]
                |keys| {
                    let merged = i32x8::load_array_ref(simd, keys);
                    places += 1;
                    ((merged & !1) | (places & next).min(1)).store_array(keys);
                    (merged << 31 >> 31) & places & within
                },
            );
            let sum_below = |end: usize| (end.max(half) - half) * (end.max(half) + half - 1) / 2;
            let before = len / (2 * half) * sum_below(2 * half) + sum_below(len % (2 * half));
            (0..PANEL).for_each(|lane| inverted[lane] += before as i64 - moved[lane]);
        }
    }
    keys.truncate(len);
    inverted
}

/// Merges each two sorted runs of `half` keys. Padding follows the first `len`.
#[inline(always)]
fn merge<S: Simd>(simd: S, keys: &mut [Keys], len: usize, half: usize) {
    macro_rules! exchange {
        ($($cell:ident),* => $(($low:ident, $high:ident)),*) => {{
            let stores = [$(i32x8::load_array_ref(simd, $cell)),*];
            let cells = [$(&mut *$cell),*];
            let [$(mut $cell),*] = stores;
            $(($low, $high) = ($low.min($high), $low.max($high));)*
            cells.into_iter().zip([$($cell),*]).for_each(|(cell, keys)| keys.store_array(cell));
        }};
    }
    // Two steps of the network go together where they can, since the stores take the time.
    let mut size = 2 * half;
    while size >= 4 {
        let quarter = size / 4;
        for block in keys[..len.next_multiple_of(size)].chunks_exact_mut(size) {
            let (first, rest) = block.split_at_mut(quarter);
            let (second, rest) = rest.split_at_mut(quarter);
            let (third, fourth) = rest.split_at_mut(quarter);
            let left = first.iter_mut().zip(second);
            if size == 2 * half {
                for ((a, b), (c, d)) in left.zip(third.iter_mut().zip(fourth).rev()) {
                    exchange!(a, b, c, d => (a, d), (b, c), (a, b), (c, d));
                }
            } else {
                for ((a, b), (c, d)) in left.zip(third.iter_mut().zip(fourth)) {
                    exchange!(a, b, c, d => (a, c), (b, d), (a, b), (c, d));
                }
            }
        }
        size = quarter;
    }
    if size == 2 {
        for [a, b] in keys[..len.next_multiple_of(2)].as_chunks_mut().0 {
            exchange!(a, b => (a, b));
        }
    }
}

impl Kernel for Inversions {
    fn features(&self) -> usize {
        2 * self.columns
    }

    fn cost(&self) -> usize {
        self.columns * (self.columns.ilog2().pow(2) as usize / 4)
    }

    fn rows_at_once(&self) -> usize {
        1
    }

    fn preparation_cost(&self) -> usize {
        200 * self.columns
    }

    fn prepare(&self, cells: &mut [f64], features: &mut [f64], _: Level) -> f64 {
        let (keys, order) = features.split_at_mut(self.columns);
        keys.fill(f64::from_bits(GAP as u64));
        order.fill(0.0);
        let (mut present, mut runs) = (0, 0);
        super::angle::for_each_run(cells, |below, columns| {
            for (index, &(_, column)) in columns.iter().enumerate() {
                let run = if index == 0 { columns.len() as u32 } else { 0 };
                order[below + index] = bytemuck::cast([column, run]);
                keys[column as usize] = f64::from_bits(2 * below as u64);
            }
            (present, runs) = (below + columns.len(), runs + 1);
        });
        // A row of one value passes: the error about its pairs says more.
        let is_flat = runs == 1 && present > 1;
        if is_flat || present < self.columns && !self.allows_gaps {
            f64::NAN
        } else {
            present as f64
        }
    }

    fn fill(&self, tile: &mut Tile) {
        let (rows, columns) = (tile.rows.clone(), tile.columns.clone());
        let sorted: Vec<Sorted> =
            rows.clone().map(|row| Sorted::of(tile.first, row, self.columns)).collect();
        let (mut keys, mut buffers) = (Vec::new(), [Vec::new(), Vec::new()]);
        for left in (columns.start / PANEL * PANEL..columns.end).step_by(PANEL) {
            keys.clear();
            keys.extend(
                tile.second.panel(left)[..self.columns]
                    .iter()
                    .map(|line| line.map(|key| key.to_bits() as i32)),
            );
            for (row, sorted) in rows.clone().zip(&sorted) {
                if tile.columns_of(row).start < columns.end.min(left + PANEL) {
                    let distances = dispatch!(tile.job.level, |simd| sorted.distances(
                        simd,
                        &keys,
                        &mut buffers
                    ));
                    tile.set_panel(row, left, &distances);
                }
            }
        }
    }
}
