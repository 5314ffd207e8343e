//! Pearson's correlation and the cosine, over the columns that both rows have.
//!
//! With missing cells set to zero, the sum of products needs no mask. Each row's own sums are its
//! totals less its cells in the other row's gaps, which costs in proportion to the gaps alone.

use std::ops::Range;

use fearless_simd::{Level, dispatch};

use super::{Shared, store};
use crate::distance::Metric;
use crate::distance::kernels::angle::Product;
use crate::distance::kernels::{Kernel, largest_magnitude, unit_scale};
use crate::distance::points::{PANEL, Points};
use crate::distance::tile::Tile;

/// A pair is redone if a row's spread over the shared columns is less than this share of its whole
/// spread, since too many digits then cancel.
const LEAST_SHARE_OF_SPREAD: f64 = 1e-3;

/// Features are the centred cells times the roots of their weights, with 0 for a gap; the cells as
/// given; the row's [`Totals`]; and one bit for each gap.
pub(super) struct Angle {
    shared: Shared,
    roots: Vec<f64>,
}

/// Weighted sums for each point of a panel.
#[derive(Clone, Copy, Default)]
struct Totals {
    weight: [f64; PANEL],
    sum: [f64; PANEL],
    squares: [f64; PANEL],
}

const TOTALS: usize = 3;

impl Angle {
    pub fn new(shared: Shared) -> Self {
        Self { roots: shared.weights.iter().map(|weight| weight.sqrt()).collect(), shared }
    }

    fn centres(&self) -> bool {
        self.shared.metric == Metric::Correlation
    }

    /// Returns the sum of squares.
    #[inline(always)]
    fn prepare_row(&self, cells: &[f64], features: &mut [f64]) -> f64 {
        let (centred, rest) = features.split_at_mut(cells.len());
        let (given, rest) = rest.split_at_mut(cells.len());
        let (totals, gaps) = rest.split_at_mut(TOTALS);
        given.copy_from_slice(cells);
        for (word, cells) in gaps.iter_mut().zip(cells.chunks(64)) {
            let bits = cells.iter().zip(0u64..).map(|(cell, bit)| u64::from(cell.is_nan()) << bit);
            *word = f64::from_bits(bits.fold(0, |word, bit| word | bit));
        }
        for (to, &cell) in centred.iter_mut().zip(cells) {
            *to = if cell.is_nan() { 0.0 } else { cell };
        }
        let (weights, scale) = (&self.shared.weights, unit_scale(largest_magnitude(centred)));
        let weight =
            sum_of(cells, weights, |cell, weight| if cell.is_nan() { 0.0 } else { weight });
        let mean = sum_of(centred, weights, |cell, weight| cell * scale * weight) / weight;
        let origin = if self.centres() { mean } else { 0.0 };
        for ((to, &cell), root) in centred.iter_mut().zip(cells).zip(&self.roots) {
            *to = if cell.is_nan() { 0.0 } else { (cell * scale - origin) * root };
        }
        let sum = sum_of(centred, &self.roots, |cell, root| cell * root);
        let squares = sum_of(centred, centred, |cell, _| cell * cell);
        totals.copy_from_slice(&[weight, sum, squares]);
        squares
    }

    /// For each of `rows` and each of `panels`: that panel's totals outside the row's gaps.
    #[inline(always)]
    fn totals_beside(
        &self,
        (own, rows): (&Points, Range<usize>),
        (other, panels): (&Points, Range<usize>),
    ) -> Vec<Totals> {
        let columns = self.roots.len();
        let (mut all, mut gaps) = (Vec::with_capacity(rows.len() * panels.len()), Vec::new());
        for row in rows {
            gaps.clear();
            for (word, line) in own.panel(row)[2 * columns + TOTALS..].iter().enumerate() {
                let mut bits = line[row % PANEL].to_bits();
                while bits != 0 {
                    let column = 64 * word + bits.trailing_zeros() as usize;
                    gaps.push((column, self.shared.weights[column], self.roots[column]));
                    bits &= bits - 1;
                }
            }
            for panel in panels.clone() {
                let lines = other.panel(panel * PANEL);
                let [weight, sum, squares] = [0, 1, 2].map(|total| lines[2 * columns + total]);
                let mut left = Totals { weight, sum, squares };
                for &(column, weight, root) in &gaps {
                    let (centred, given) = (&lines[column], &lines[columns + column]);
                    for lane in 0..PANEL {
                        left.weight[lane] -= if given[lane].is_nan() { 0.0 } else { weight };
                    }
                    for lane in 0..PANEL {
                        left.sum[lane] -= centred[lane] * root;
                    }
                    for lane in 0..PANEL {
                        left.squares[lane] -= centred[lane] * centred[lane];
                    }
                }
                all.push(left);
            }
        }
        all
    }

    /// The tile's distances, row by row, from its sums of products.
    #[inline(always)]
    fn distances(&self, tile: &Tile) -> Vec<f64> {
        let (first, second) = (tile.first, tile.second);
        let (rows, columns) = (tile.rows.clone(), tile.columns.clone());
        let panels = |points: &Range<usize>| points.start / PANEL..points.end.div_ceil(PANEL);
        let (down, across) = (panels(&rows), panels(&columns));
        let of_rows = self.totals_beside((second, columns.clone()), (first, down.clone()));
        let of_columns = self.totals_beside((first, rows.clone()), (second, across.clone()));
        let centres = if self.centres() { 1.0 } else { 0.0 };
        let mut distances = vec![0.0; rows.len() * columns.len()];
        let mut sums = [(); 5].map(|()| vec![0.0; across.len() * PANEL]);
        for (row, out) in rows.clone().zip(distances.chunks_mut(columns.len())) {
            let [weight, u_sum, u_squares, v_sum, v_squares] = &mut sums;
            let skipped = columns.start % PANEL;
            let beside = of_rows[row / PANEL - down.start..].iter().step_by(down.len());
            for ((u, sum), squares) in
                beside.zip(&mut u_sum[skipped..]).zip(&mut u_squares[skipped..])
            {
                (*sum, *squares) = (u.sum[row % PANEL], u.squares[row % PANEL]);
            }
            let beside = &of_columns[(row - rows.start) * across.len()..][..across.len()];
            for (panel, v) in beside.iter().enumerate() {
                weight.as_chunks_mut().0[panel] = v.weight;
                v_sum.as_chunks_mut().0[panel] = v.sum;
                v_squares.as_chunks_mut().0[panel] = v.squares;
            }
            let (wanted, products) = (tile.columns_of(row), tile.distances(row));
            let (start, len) = (wanted.start - across.start * PANEL, products.len());
            let [weight, u_sum, u_squares, v_sum, v_squares] = &sums;
            let (weight, u_sum, v_sum) =
                (&weight[start..][..len], &u_sum[start..][..len], &v_sum[start..][..len]);
            let (u_squares, v_squares) = (&u_squares[start..][..len], &v_squares[start..][..len]);
            let (u_whole, v_whole) = (first.norms[row], &second.norms[wanted.start..][..len]);
            let out = &mut out[wanted.start - columns.start..][..len];
            for k in 0..len {
                let share = centres / weight[k];
                let u = u_squares[k] - u_sum[k] * u_sum[k] * share;
                let v = v_squares[k] - v_sum[k] * v_sum[k] * share;
                let cosine = (products[k] - u_sum[k] * v_sum[k] * share) / (u * v).sqrt();
                let trusted = (u > LEAST_SHARE_OF_SPREAD * u_whole)
                    & (v > LEAST_SHARE_OF_SPREAD * v_whole[k])
                    & (weight[k] > 0.0);
                out[k] = if trusted { 1.0 - cosine.clamp(-1.0, 1.0) } else { f64::NAN };
            }
        }
        distances
    }
}

impl Kernel for Angle {
    fn features(&self) -> usize {
        2 * self.roots.len() + TOTALS + self.roots.len().div_ceil(64)
    }

    fn prepare(&self, cells: &mut [f64], features: &mut [f64], level: Level) -> f64 {
        let mut present = cells.iter().filter(|cell| !cell.is_nan());
        let level_of_flat = if self.centres() { present.next() } else { Some(&0.0) };
        // A row of one value is left for the error about its pairs, which says more.
        let flat =
            present.clone().next().is_some() && present.all(|cell| Some(cell) == level_of_flat);
        let squares = dispatch!(level, _ => self.prepare_row(cells, features));
        if flat { f64::NAN } else { squares.max(0.0) }
    }

    fn fill(&self, tile: &mut Tile) {
        tile.sum(Product, self.roots.len());
        let distances = dispatch!(tile.level, _ => self.distances(tile));
        store(tile, &distances);
        self.shared.repair(tile, self.roots.len());
    }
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
