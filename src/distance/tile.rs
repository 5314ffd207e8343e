//! The one vector kernel: a block of sums between two ranges of points, kept in registers.

use std::ops::Range;

use fearless_simd::{Level, dispatch, prelude::*};

use super::points::{PANEL, Points, STRIP};

/// The most rows and columns in one tile. Its sums then stay in the second-level cache.
pub(crate) const TILE_ROWS: usize = 32;
pub(crate) const TILE_COLUMNS: usize = 256;
/// Features summed in one go: so many of one panel fit the first-level cache.
const DEPTH: usize = 256;
/// Rows that share each load of the columns' features.
const QUAD: usize = 4;

/// One vector of `f64`, each lane belonging to a different pair of points.
pub(crate) type Lanes<S> = <S as Simd>::f64s;

/// What one column adds to a pair's `SUMS` running sums, given `PLANES` features of each point.
///
/// A term must not fuse multiplies and adds, or the bits would vary with the instruction set.
pub(crate) trait Term<const PLANES: usize, const SUMS: usize>: Copy {
    fn add<S: Simd>(
        self,
        sums: [Lanes<S>; SUMS],
        column: usize,
        u: [Lanes<S>; PLANES],
        v: [Lanes<S>; PLANES],
    ) -> [Lanes<S>; SUMS];
}

/// Which pairs of two ranges of points are wanted.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pairs {
    All,
    /// Those whose column comes after their row, within one set of points.
    Upper,
}

/// The distances from some rows of `first` to some of `second`, being computed or finished.
pub(crate) struct Tile<'a> {
    pub first: &'a Points,
    pub second: &'a Points,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    pub level: Level,
    pairs: Pairs,
    /// One plane for each sum. The finished distances replace the first.
    planes: &'a mut Vec<f64>,
}

impl<'a> Tile<'a> {
    /// Computes one tile, of at most [`TILE_ROWS`] by [`TILE_COLUMNS`], in the reusable `scratch`.
    pub fn compute(
        (first, rows): (&'a Points, Range<usize>),
        (second, columns): (&'a Points, Range<usize>),
        pairs: Pairs,
        level: Level,
        scratch: &'a mut Vec<f64>,
    ) -> Self {
        let mut tile = Self { first, second, rows, columns, level, pairs, planes: scratch };
        tile.reserve(1);
        first.kernel.fill(&mut tile);
        if first.has_undefined || second.has_undefined {
            tile.repair(|_, u, v| u.is_nan() || v.is_nan(), |_, _| f64::NAN);
        }
        tile
    }

    /// The columns that `row` has distances to.
    #[inline(always)]
    pub fn columns_of(&self, row: usize) -> Range<usize> {
        match self.pairs {
            Pairs::All => self.columns.clone(),
            Pairs::Upper => (row + 1).clamp(self.columns.start, self.columns.end)..self.columns.end,
        }
    }

    /// The distances from `row` to its [`columns_of`](Self::columns_of).
    #[inline(always)]
    pub fn distances(&self, row: usize) -> &[f64] {
        &self.planes[self.span(row)]
    }

    #[inline(always)]
    fn origin(&self) -> (usize, usize) {
        (self.rows.start / QUAD * QUAD, self.columns.start / PANEL * PANEL)
    }

    /// The extra panel keeps rows from being a power of two apart, which would alias in the cache.
    #[inline(always)]
    fn stride(&self) -> usize {
        (self.columns.end - self.origin().1).next_multiple_of(STRIP) + PANEL
    }

    #[inline(always)]
    fn plane_len(&self) -> usize {
        (self.rows.end - self.origin().0).next_multiple_of(QUAD) * self.stride()
    }

    /// Where the first plane begins: on a cache line.
    #[inline(always)]
    fn base(&self) -> usize {
        self.planes.as_ptr().align_offset(PANEL * size_of::<f64>()).min(PANEL)
    }

    #[inline(always)]
    fn span(&self, row: usize) -> Range<usize> {
        let (columns, (top, left)) = (self.columns_of(row), self.origin());
        let start = self.base() + (row - top) * self.stride() + columns.start - left;
        start..start + columns.len()
    }

    /// Makes room for `planes` sums for each pair. This may discard those already there.
    pub fn reserve(&mut self, planes: usize) {
        let len = planes * self.plane_len() + PANEL;
        if self.planes.len() < len {
            self.planes.resize(len, 0.0);
        }
    }

    /// Sums `term` over the first `columns` columns, whose features are interleaved by plane.
    pub fn sum<const P: usize, const N: usize>(&mut self, term: impl Term<P, N>, columns: usize) {
        self.reserve(N);
        self.accumulate(term, 0..columns, 0);
    }

    /// Leaves two sums to be added: of each half of the columns, or of both and an odd last column.
    ///
    /// For rows prepared by [`deal`], that is SciPy's order under cosine and its relatives.
    pub fn sum_halves<const P: usize>(&mut self, term: impl Term<P, 1>, columns: usize) {
        let half = columns / 2;
        self.reserve(2);
        self.accumulate(term, 0..half, 0);
        self.accumulate(term, half..2 * half, 1);
        if columns % 2 == 1 {
            self.finish(|[even, odd], _, _| even + odd);
            self.accumulate(term, 2 * half..columns, 1);
        }
    }

    #[inline(never)]
    fn accumulate<const P: usize, const N: usize>(
        &mut self,
        term: impl Term<P, N>,
        columns: Range<usize>,
        plane: usize,
    ) {
        for start in (columns.start..columns.end.max(columns.start + 1)).step_by(DEPTH / P) {
            let depth = start..columns.end.min(start + DEPTH / P);
            let fresh = start == columns.start;
            dispatch!(self.level, simd => self.accumulate_with(simd, term, depth, plane, fresh));
        }
    }

    #[inline(always)]
    fn accumulate_with<S: Simd, const P: usize, const N: usize>(
        &mut self,
        simd: S,
        term: impl Term<P, N>,
        depth: Range<usize>,
        plane: usize,
        fresh: bool,
    ) {
        // As many sums as fill half of the registers.
        let lanes = Lanes::<S>::LEN;
        let registers = if lanes == 8 || cfg!(target_arch = "aarch64") { 32 } else { 16 };
        let wide = (registers / 8 / N.max(P)).max(1);
        let tall = (registers / 2 / (wide * N)).clamp(1, QUAD).next_power_of_two();

        let ((top, left), stride, plane_len) = (self.origin(), self.stride(), self.plane_len());
        let base = self.base() + plane * plane_len;
        let zero = Lanes::<S>::splat(simd, 0.0);
        for column in (left..self.columns.end).step_by(wide * lanes) {
            let strip = [0, 1, 2, 3].map(
                #[inline(always)]
                |vector| column + vector.min(wide - 1) * lanes,
            );
            let (v0, v1) =
                (lines::<P>(self.second, strip[0], &depth), lines(self.second, strip[1], &depth));
            let (v2, v3) =
                (lines(self.second, strip[2], &depth), lines(self.second, strip[3], &depth));
            let strip_lines = [v0, v1, v2, v3];
            for row in (top..self.rows.end).step_by(tall) {
                if self.pairs == Pairs::Upper && row + 1 >= column + wide * lanes {
                    break;
                }
                let corner = base + (row - top) * stride + column - left;
                let mut sums = [[[zero; N]; 4]; QUAD];
                if !fresh {
                    for_each_sum!(tall, wide, N, |i, j, sum| {
                        let at = corner + sum * plane_len + i * stride + j * lanes;
                        sums[i][j][sum] =
                            Lanes::<S>::from_slice(simd, &self.planes[at..at + lanes]);
                    });
                }
                let row_lines = lines::<P>(self.first, row, &depth);
                let row_lane = row % PANEL / tall * tall;
                for step in 0..depth.len() {
                    let mut v = [[zero; P]; 4];
                    for_each_sum!(1, wide, P, |_i, j, plane| {
                        let lane = strip[j] % PANEL / lanes * lanes;
                        let line = &strip_lines[j][step][plane];
                        v[j][plane] = Lanes::<S>::from_slice(simd, &line[lane..lane + lanes]);
                    });
                    for_each_sum!(tall, wide, 1, |i, j, _sum| {
                        let mut u = [zero; P];
                        for (u, line) in u.iter_mut().zip(&row_lines[step]) {
                            *u = Lanes::<S>::splat(simd, line[row_lane + i]);
                        }
                        sums[i][j] = term.add::<S>(sums[i][j], depth.start + step, u, v[j]);
                    });
                }
                for_each_sum!(tall, wide, N, |i, j, sum| {
                    let at = corner + sum * plane_len + i * stride + j * lanes;
                    sums[i][j][sum].store_slice(&mut self.planes[at..at + lanes]);
                });
            }
        }
    }

    /// Turns each pair's sums and its two points' norms into its distance. The loop vectorises.
    pub fn finish<const N: usize>(&mut self, distance: impl Fn([f64; N], f64, f64) -> f64) {
        let plane_len = self.plane_len();
        dispatch!(self.level, _ => for row in self.rows.clone() {
            let span = self.span(row);
            let (head, tail) = self.planes.split_at_mut(span.end);
            let mut others: [&[f64]; N] = [&[]; N];
            for (plane, other) in others.iter_mut().enumerate().skip(1) {
                *other = &tail[plane * plane_len - span.len()..][..span.len()];
            }
            let norms = &self.second.norms[self.columns.end - span.len()..self.columns.end];
            finish_row(&mut head[span], others, self.first.norms[row], norms, &distance);
        });
    }

    /// Recomputes, one by one, the pairs whose distance and norms are `suspect`.
    pub fn repair(
        &mut self,
        suspect: impl Fn(f64, f64, f64) -> bool,
        mut distance: impl FnMut(usize, usize) -> f64,
    ) {
        for row in self.rows.clone() {
            let (span, columns, u) = (self.span(row), self.columns_of(row), self.first.norms[row]);
            let (values, norms) = (&mut self.planes[span], &self.second.norms[columns.clone()]);
            let pairs = values.iter().zip(norms);
            if dispatch!(self.level, _ => pairs.fold(false, |any, (&d, &v)| any | suspect(d, u, v)))
            {
                for ((value, &v), column) in values.iter_mut().zip(norms).zip(columns) {
                    if suspect(*value, u, v) {
                        *value = distance(row, column);
                    }
                }
            }
        }
    }
}

/// A nest of three loops with constant bounds, which unrolls so that its arrays become registers.
macro_rules! for_each_sum {
    ($tall:expr, $wide:expr, $deep:expr, |$i:ident, $j:ident, $k:ident| $body:block) => {
        #[allow(clippy::needless_range_loop)]
        for $i in 0..$tall {
            for $j in 0..$wide {
                for $k in 0..$deep {
                    $body
                }
            }
        }
    };
}
use for_each_sum;

#[inline(always)]
fn lines<'a, const P: usize>(
    points: &'a Points,
    point: usize,
    depth: &Range<usize>,
) -> &'a [[[f64; PANEL]; P]] {
    &points.panel(point).as_chunks().0[depth.start..][..depth.len()]
}

#[inline(always)]
fn finish_row<const N: usize>(
    values: &mut [f64],
    others: [&[f64]; N],
    norm: f64,
    norms: &[f64],
    distance: &impl Fn([f64; N], f64, f64) -> f64,
) {
    for (column, (value, &other_norm)) in values.iter_mut().zip(norms).enumerate() {
        let mut sums = [*value; N];
        for plane in 1..N {
            sums[plane] = others[plane][column];
        }
        *value = distance(sums, norm, other_norm);
    }
}

/// Copies the even cells, then the odd ones, then an unpaired last one, for [`Tile::sum_halves`].
#[inline(always)]
pub(crate) fn deal(cells: &[f64], dealt: &mut [f64]) {
    let (pairs, last) = cells.as_chunks::<2>();
    let (even, rest) = dealt.split_at_mut(pairs.len());
    let (odd, rest) = rest.split_at_mut(pairs.len());
    for ((even, odd), pair) in even.iter_mut().zip(odd).zip(pairs) {
        [*even, *odd] = *pair;
    }
    rest.copy_from_slice(last);
}
