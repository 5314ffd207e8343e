//! Pearson's correlation and the cosine, over the columns that both rows have.
//!
//! With missing cells set to zero, the sum of products needs no mask. Each row's own sums are its
//! totals less its cells in the other row's gaps, which costs in proportion to the gaps alone.

use std::ops::Range;
use std::sync::RwLock;

use fearless_simd::{Level, f64x8, prelude::*, u64x8};

use super::{Line, Shared, is_flat, lanes};
use crate::distance::Metric;
use crate::distance::kernels::angle::Product;
use crate::distance::kernels::{Kernel, largest_magnitude, unit_scale};
use crate::distance::points::{PANEL, Points};
use crate::distance::tile::Tile;
use crate::simd::{dispatch, set_bits, sum_of};

/// A pair is redone if a row's spread over the shared columns is less than this share of its whole
/// spread, since too many digits then cancel.
const LEAST_SHARE_OF_SPREAD: f64 = 1e-3;

/// Marks a gap. It adds nothing to a sum, and no present cell is stored with these bits.
const GAP: f64 = -0.0;

/// Features are the centred cells times the roots of their weights, or [`GAP`]; the row's
/// [`Totals`]; one bit for each gap; and the row's place in `given`.
pub(super) struct Angle {
    shared: Shared,
    roots: Vec<f64>,
    centres: bool,
    /// The rows as they came, for the rare pairs that are redone. In the panels they would slow
    /// all.
    given: RwLock<Vec<Vec<f64>>>,
}

/// Weighted sums for each point of a panel.
#[derive(Clone, Copy, Default)]
struct Totals {
    weight: Line,
    sum: Line,
    squares: Line,
}

const TOTALS: usize = 3;

/// Lists of missing columns, one after another.
struct Gaps {
    columns: Vec<usize>,
    /// 0, then where each list ends.
    ends: Vec<usize>,
}

impl Gaps {
    fn starting_at(&self, list: usize) -> (&[usize], &[usize]) {
        (&self.columns, &self.ends[list..])
    }
}

/// The columns that are set in a row's `word`th word of bits.
#[inline(always)]
fn columns_in(word: usize, bits: u64) -> impl Iterator<Item = usize> {
    set_bits(bits).map(move |bit| 64 * word + bit)
}

impl Angle {
    pub fn new(shared: Shared) -> Self {
        Self {
            roots: shared.weights.iter().map(|weight| weight.sqrt()).collect(),
            given: RwLock::default(),
            centres: shared.metric == Metric::Correlation,
            shared,
        }
    }

    /// Returns the sum of squares.
    #[inline(always)]
    fn prepare_row<S: Simd>(&self, simd: S, cells: &[f64], features: &mut [f64]) -> f64 {
        let (centred, rest) = features.split_at_mut(cells.len());
        let (totals, gaps) = rest.split_at_mut(TOTALS);
        let (weights, mut weight) = (&self.shared.weights, self.shared.total_weight);
        centred.copy_from_slice(cells);
        for (index, (word, cells)) in gaps.iter_mut().zip(cells.chunks(64)).enumerate() {
            let (lines, rest) = cells.as_chunks::<PANEL>();
            let mut bits = rest.iter().rfold(0, |bits, cell| bits << 1 | u64::from(cell.is_nan()));
            for line in lines.iter().rev() {
                bits = bits << PANEL | f64x8::from_slice(simd, line).is_nan().to_bitmask();
            }
            *word = f64::from_bits(bits);
            for column in columns_in(index, bits) {
                centred[column] = 0.0;
                weight -= weights[column];
            }
        }
        let scale = unit_scale(largest_magnitude(centred));
        let mean = sum_of(centred, weights, |cell, weight| cell * scale * weight) / weight;
        let origin = if self.centres { mean } else { 0.0 };
        for ((to, &cell), root) in centred.iter_mut().zip(cells).zip(&self.roots) {
            *to = if cell.is_nan() { GAP } else { (cell * scale - origin) * root + 0.0 };
        }
        let sum = sum_of(centred, &self.roots, |cell, root| cell * root);
        let squares = sum_of(centred, centred, |cell, _| cell * cell);
        totals.copy_from_slice(&[weight, sum, squares]);
        squares
    }

    /// The columns that each of `rows` lacks.
    fn gaps(&self, points: &Points, rows: Range<usize>) -> Gaps {
        let mut gaps = Gaps { columns: Vec::with_capacity(32 * rows.len()), ends: vec![0] };
        for row in rows {
            for (word, line) in
                points.panel(row)[self.roots.len() + TOTALS..self.features() - 1].iter().enumerate()
            {
                gaps.columns.extend(columns_in(word, line[row % PANEL].to_bits()));
            }
            gaps.ends.push(gaps.columns.len());
        }
        gaps
    }

    /// For each of some rows, whose gaps end at `ends`: the totals of `panel` outside its gaps.
    ///
    /// The shared weight is the same from either side, so only one need `WEIGH`.
    #[inline(never)]
    fn totals_beside<const WEIGH: bool>(
        &self,
        panel: &[Line],
        (columns, ends): (&[usize], &[usize]),
        out: &mut [Totals],
        level: Level,
    ) {
        dispatch!(level, |simd| for (totals, ends) in out.iter_mut().zip(ends.windows(2)) {
            self.totals_outside::<_, WEIGH>(simd, panel, &columns[ends[0]..ends[1]], totals);
        });
    }

    #[inline(always)]
    fn totals_outside<S: Simd, const WEIGH: bool>(
        &self,
        simd: S,
        panel: &[Line],
        gaps: &[usize],
        out: &mut Totals,
    ) {
        let (roots, weights) = (&self.roots[..], &self.shared.weights[..self.roots.len()]);
        let (centred, totals) = panel.split_at(roots.len());
        let mut weight = f64x8::from_slice(simd, &totals[0]);
        let mut sum = f64x8::from_slice(simd, &totals[1]);
        let mut squares = f64x8::from_slice(simd, &totals[2]);
        for &column in gaps {
            let cells = f64x8::from_slice(simd, &centred[column]);
            sum -= cells * roots[column];
            squares -= cells * cells;
            if WEIGH {
                let absent = cells.bitcast::<u64x8<S>>().simd_eq(GAP.to_bits());
                weight -=
                    absent.select(f64x8::splat(simd, 0.0), f64x8::splat(simd, weights[column]));
            }
        }
        weight.store_slice(&mut out.weight);
        sum.store_slice(&mut out.sum);
        squares.store_slice(&mut out.squares);
    }

    /// Turns the tile's sums of products into distances.
    #[inline(always)]
    fn distances<S: Simd>(&self, simd: S, tile: &mut Tile) {
        let (first, second) = (tile.first, tile.second);
        let (rows, columns) = (tile.rows.clone(), tile.columns.clone());
        let (top, left) = (rows.start / PANEL * PANEL, columns.start / PANEL * PANEL);
        let (down, across) =
            (self.gaps(first, top..rows.end), self.gaps(second, left..columns.end));
        let (mut of_rows, mut of_columns) =
            ([Totals::default(); PANEL], [Totals::default(); PANEL]);
        for (i, top) in (top..rows.end).step_by(PANEL).enumerate() {
            for (j, left) in (left..columns.end).step_by(PANEL).enumerate() {
                if tile.columns_of(top).start >= left + PANEL {
                    continue;
                }
                self.totals_beside::<false>(
                    first.panel(top),
                    across.starting_at(j * PANEL),
                    &mut of_rows,
                    tile.job.level,
                );
                self.totals_beside::<true>(
                    second.panel(left),
                    down.starting_at(i * PANEL),
                    &mut of_columns,
                    tile.job.level,
                );
                let v_whole = second.panel(left)[self.roots.len() + 2];
                let rows = top.max(rows.start)..rows.end.min(top + PANEL);
                for (row, &norm) in rows.clone().zip(&first.norms[rows]) {
                    let own = row % PANEL;
                    let u = [
                        lanes(|lane| of_rows[lane].sum[own]),
                        lanes(|lane| of_rows[lane].squares[own]),
                    ];
                    let (products, v) = (tile.panel(row, left), &of_columns[own]);
                    let line = self.finish(simd, products, u, v, norm, &v_whole);
                    tile.set_panel(row, left, &line);
                }
            }
        }
    }

    /// One row's distances to a panel, or NaN where too many digits cancel.
    #[inline(always)]
    fn finish<S: Simd>(
        &self,
        simd: S,
        products: &[f64],
        [u_sum, u_squares]: [Line; 2],
        v: &Totals,
        u_whole: f64,
        v_whole: &Line,
    ) -> Line {
        let load = |line: &[f64]| f64x8::from_slice(simd, line);
        let (u_sum, v_sum, weight) = (load(&u_sum), load(&v.sum), load(&v.weight));
        let share = f64x8::splat(simd, if self.centres { 1.0 } else { 0.0 }) / weight;
        let u = load(&u_squares) - u_sum * u_sum * share;
        let v = load(&v.squares) - v_sum * v_sum * share;
        let cosine = (load(products) - u_sum * v_sum * share) / (u * v).sqrt();
        let trusted = u.simd_gt(LEAST_SHARE_OF_SPREAD * u_whole)
            & v.simd_gt(load(v_whole) * LEAST_SHARE_OF_SPREAD)
            & weight.simd_gt(0.0);
        trusted.select(-cosine.max(-1.0).min(1.0) + 1.0, f64x8::splat(simd, f64::NAN)).to_array()
    }
}

impl Kernel for Angle {
    fn features(&self) -> usize {
        self.roots.len() + TOTALS + self.roots.len().div_ceil(64) + 1
    }

    fn prepare(&self, cells: &mut [f64], features: &mut [f64], level: Level) -> f64 {
        let squares = dispatch!(level, |simd| self.prepare_row(simd, cells, features));
        let (copy, place) = (cells.to_vec(), self.features() - 1);
        let mut given = self.given.write().expect("held only to push");
        features[place] = given.len() as f64;
        given.push(copy);
        drop(given);
        if is_flat(cells, self.centres) { f64::NAN } else { squares.max(0.0) }
    }

    fn fill(&self, tile: &mut Tile) {
        tile.sum(Product, self.roots.len());
        dispatch!(tile.job.level, |simd| self.distances(simd, tile));
        let given = self.given.read().expect("held only to push");
        self.shared.repair(tile, |points, row| {
            given[points.panel(row)[self.features() - 1][row % PANEL] as usize].iter().copied()
        });
    }
}
