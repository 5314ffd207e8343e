//! The one vector kernel: a block of sums between two ranges of points, kept in registers.

use std::hint::black_box;
use std::mem::MaybeUninit;
use std::ops::Range;

use fearless_simd::prelude::*;

use super::places::Places;
use super::points::{PANEL, Points};
use super::term::{Lanes, Term, fuses};
use crate::Result;
use crate::job::Job;
use crate::matrix::blocks;
use crate::simd::dispatch;

/// The most rows and columns in one tile. Its sums then stay in the second-level cache.
pub(crate) const TILE_ROWS: usize = 32;
pub(crate) const TILE_COLUMNS: usize = 256;
/// Features summed in one go: so many of one panel fit the first-level cache.
const DEPTH: usize = 256;
/// Rows that share each load of the columns' features.
pub(super) const QUAD: usize = 4;
/// The most columns that are summed at once.
pub(super) const STRIP: usize = 32;

/// Which pairs of two ranges of points are wanted.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pairs {
    All,
    /// Those whose column comes after their row, within one set of points.
    Upper,
}

impl Pairs {
    /// Those of `columns` that `row` has distances to.
    #[inline(always)]
    pub fn columns_of(self, row: usize, columns: &Range<usize>) -> Range<usize> {
        match self {
            Self::All => columns.clone(),
            Self::Upper => (row + 1).clamp(columns.start, columns.end)..columns.end,
        }
    }
}

/// The distances from some rows of `first` to some of `second`, being computed or finished.
pub(crate) struct Tile<'a> {
    pub first: &'a Points,
    pub second: &'a Points,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    /// Once it is cancelled, a kernel may leave the tile unfinished.
    pub job: Job<'a>,
    pairs: Pairs,
    /// One plane for each sum. The finished distances replace the first.
    planes: &'a mut Vec<f64>,
    /// Where the distances are still to be stored, if anywhere.
    places: Option<&'a Places<'a>>,
}

impl<'a> Tile<'a> {
    /// Computes one tile, of at most [`TILE_ROWS`] by [`TILE_COLUMNS`], in the reusable `scratch`.
    pub fn compute(
        (first, rows): (&'a Points, Range<usize>),
        (second, columns): (&'a Points, Range<usize>),
        pairs: Pairs,
        job: Job<'a>,
        scratch: &'a mut Vec<f64>,
    ) -> Result<Self> {
        Self { first, second, rows, columns, job, pairs, planes: scratch, places: None }.filled()
    }

    /// Like [`compute`](Self::compute), into `places`.
    ///
    /// # Safety
    /// No other thread may be storing any of these pairs.
    pub(super) unsafe fn store(
        (first, rows): (&'a Points, Range<usize>),
        (second, columns): (&'a Points, Range<usize>),
        places: &'a Places<'a>,
        job: Job<'a>,
        planes: &'a mut Vec<f64>,
    ) -> Result<()> {
        let (pairs, places) = (places.pairs, Some(places));
        let tile = Self { first, second, rows, columns, job, pairs, planes, places }.filled()?;
        let Some(places) = tile.places else { return Ok(()) };
        dispatch!(job.level, |_| for row in tile.rows.clone() {
            // SAFETY: the caller has these pairs to itself.
            unsafe { places.store(row, tile.columns_of(row).start, tile.distances(row)) };
        });
        Ok(())
    }

    fn filled(mut self) -> Result<Self> {
        self.reserve(1);
        self.first.kernel.fill(&mut self);
        self.job.check()?;
        if self.has_undefined() {
            self.repair(|_, u, v| u.is_nan() || v.is_nan(), |_, _| f64::NAN);
        }
        Ok(self)
    }

    fn has_undefined(&self) -> bool {
        self.first.has_undefined || self.second.has_undefined
    }

    /// The columns that `row` has distances to.
    #[inline(always)]
    pub fn columns_of(&self, row: usize) -> Range<usize> {
        self.pairs.columns_of(row, &self.columns)
    }

    /// The distances from `row` to its [`columns_of`](Self::columns_of).
    #[inline(always)]
    pub fn distances(&self, row: usize) -> &[f64] {
        &self.planes[self.span(row)]
    }

    /// Sets the distances from `row` to the panel that starts at `left`, wanted or not.
    #[inline(always)]
    pub fn set_panel(&mut self, row: usize, left: usize, distances: &[f64; PANEL]) {
        let start = self.place(row, left);
        self.planes[start..start + PANEL].copy_from_slice(distances);
    }

    /// What the tile holds there.
    #[inline(always)]
    pub fn panel(&self, row: usize, left: usize) -> &[f64] {
        &self.planes[self.place(row, left)..][..PANEL]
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
        let columns = self.columns_of(row);
        let start = self.place(row, columns.start);
        start..start + columns.len()
    }

    #[inline(always)]
    fn place(&self, row: usize, column: usize) -> usize {
        let (top, left) = self.origin();
        self.base() + (row - top) * self.stride() + column - left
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

    /// Sums `term` over `span` columns at a time, and has `fold` add each such sum to the total.
    pub fn sum_in_spans(
        &mut self,
        term: impl Term<1, 1>,
        (columns, span): (usize, usize),
        fold: impl Fn(f64, f64) -> f64 + Copy,
    ) {
        self.reserve(2);
        for span in blocks(columns, span) {
            let is_first = span.start == 0;
            self.accumulate(term, span, 1);
            self.finish(move |[total, sum], _, _| fold(if is_first { 0.0 } else { total }, sum));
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
            dispatch!(self.job.level, |simd| self.accumulate_with(simd, term, depth, plane, fresh));
        }
    }

    #[inline(always)]
    fn accumulate_with<S: Simd, T: Term<P, N>, const P: usize, const N: usize>(
        &mut self,
        simd: S,
        term: T,
        depth: Range<usize>,
        plane: usize,
        fresh: bool,
    ) {
        // As many sums as fill half of the registers.
        let lanes = Lanes::<S>::LEN;
        let registers = if lanes == 8 || cfg!(target_arch = "aarch64") { 32 } else { 16 };
        let wide = (registers / 8 / N.max(P)).max(1);
        let tall = (registers / 2 / (wide * N)).clamp(1, QUAD).next_power_of_two();
        let strip = wide * lanes;

        let ((top, left), stride, plane_len) = (self.origin(), self.stride(), self.plane_len());
        let (base, (bottom, right)) = (self.base(), (self.rows.end, self.columns.end));
        let (first, second, upper) =
            (self.first.panels(), self.second.panels(), self.pairs == Pairs::Upper);
        let planes = &mut self.planes[base + plane * plane_len..];
        // Hidden, or the compiler would turn the fused subtraction back into a plain one.
        let [zero, one] = [Lanes::<S>::splat(simd, 0.0), Lanes::<S>::splat(simd, black_box(1.0))];
        // The rows pass over as many strips at a time as fit the first-level cache.
        let band = (DEPTH * PANEL / (P * depth.len()).max(1) / strip).max(1) * strip;
        for left_of_band in (left..right).step_by(band) {
            for row in (top..bottom).step_by(tall) {
                let row_lines = first.lines::<P>(row, &depth);
                let row_lane = row % PANEL / tall * tall;
                let skipped = if upper { (row + 1).saturating_sub(left_of_band) } else { 0 };
                let least = strip.min(PANEL);
                let (mut column, end) =
                    (left_of_band + skipped / least * least, right.min(left_of_band + band));
                macro_rules! sum_strip {
                    ($wide:expr) => {{
                        let strip = $wide * lanes;
                        let mut strip_lines = [second.lines::<P>(column, &depth); 4];
                        for_each_sum!(1, strip.div_ceil(PANEL), 1, |_i, j, _sum| {
                            strip_lines[j] = second.lines(column + j * PANEL, &depth);
                        });
                        let first_lane =
                            if strip < PANEL { column % PANEL / strip * strip } else { 0 };
                        let corner = (row - top) * stride + column - left;
                        let mut sums = [[[zero; N]; 4]; QUAD];
                        if !fresh {
                            for_each_sum!(N, tall, 1, |sum, i, _j| {
                                let kept =
                                    &planes[corner + sum * plane_len + i * stride..][..strip];
                                for_each_sum!(1, $wide, 1, |_i, j, _sum| {
                                    sums[i][j][sum] =
                                        Lanes::<S>::from_slice(simd, &kept[j * lanes..][..lanes]);
                                });
                            });
                        }
                        for step in 0..depth.len() {
                            let mut v = [[zero; P]; 4];
                            for_each_sum!(1, $wide, P, |_i, j, plane| {
                                let lane = first_lane + j * lanes % PANEL;
                                let line = &strip_lines[j * lanes / PANEL][step][plane];
                                v[j][plane] =
                                    Lanes::<S>::from_slice(simd, &line[lane..lane + lanes]);
                            });
                            for_each_sum!(tall, $wide, 1, |i, j, _sum| {
                                let (mut u, mut v) = ([zero; P], v[j]);
                                for (u, line) in u.iter_mut().zip(&row_lines[step]) {
                                    *u = Lanes::<S>::splat(simd, line[row_lane + i]);
                                }
                                if T::IS_BOUND_BY_GAPS && fuses::<S>() && j % 2 == 1 {
                                    (u[0], v[0]) = (u[0].mul_sub(one, v[0]), zero);
                                }
                                sums[i][j] = term.add::<S>(sums[i][j], depth.start + step, u, v);
                            });
                        }
                        for_each_sum!(N, tall, 1, |sum, i, _j| {
                            let kept =
                                &mut planes[corner + sum * plane_len + i * stride..][..strip];
                            for_each_sum!(1, $wide, 1, |_i, j, _sum| {
                                sums[i][j][sum].store_slice(&mut kept[j * lanes..][..lanes]);
                            });
                        });
                        column += strip;
                    }};
                }
                while column + strip < end + least {
                    sum_strip!(wide);
                }
                // What is left of a wide strip goes by panels, or a narrow table would waste most.
                while strip > PANEL && column < end {
                    sum_strip!(PANEL / lanes);
                }
            }
        }
    }

    /// Turns each pair's sums and its two points' norms into its distance.
    ///
    /// The loop vectorises if `distance` captures by value.
    pub fn finish<const N: usize>(&mut self, distance: impl Fn([f64; N], f64, f64) -> f64 + Copy) {
        let plane_len = self.plane_len();
        dispatch!(self.job.level, |_| for row in self.rows.clone() {
            let (span, u, distance) = (self.span(row), self.first.norms[row], distance);
            let (norms, len) = (&self.norms_of(row)[..span.len()], span.len());
            let (values, later) = self.planes[span.start..].split_at_mut(len);
            let mut planes = [norms; N];
            for_each_sum!(1, 1, N - 1, |_i, _j, plane| {
                planes[plane + 1] = &later[(plane + 1) * plane_len - len..][..len];
            });
            for column in 0..len {
                let mut sums = [values[column]; N];
                for_each_sum!(1, 1, N - 1, |_i, _j, plane| {
                    sums[plane + 1] = planes[plane + 1][column]
                });
                values[column] = distance(sums, u, norms[column]);
            }
        });
    }

    /// Like [`finish`](Self::finish), as a kernel's very last step. It writes straight to the
    /// output if there is one, so that roots and divisions overlap the waits for memory.
    pub fn conclude<const N: usize>(
        &mut self,
        distance: impl Fn([f64; N], f64, f64) -> f64 + Copy,
    ) {
        let output = self.places.and_then(|places| Some((places, places.doubles()?)));
        let Some((places, cells)) = output.filter(|_| !self.has_undefined()) else {
            return self.finish(distance);
        };
        let plane_len = self.plane_len();
        dispatch!(self.job.level, |_| for row in self.rows.clone() {
            let (span, u, distance) = (self.span(row), self.first.norms[row], distance);
            let (norms, len) = (&self.norms_of(row)[..span.len()], span.len());
            let mut planes = [norms; N];
            for_each_sum!(1, 1, N, |_i, _j, plane| {
                planes[plane] = &self.planes[span.start + plane * plane_len..][..len];
            });
            let place = places.span(row, self.columns_of(row).start, len);
            // SAFETY: only `store` sets `places`, and its caller has these pairs to itself.
            let out = unsafe { &mut cells.slice_mut(place)[..len] };
            macro_rules! write_run {
                ($start:expr, $count:expr) => {{
                    let (start, mut found) = ($start, [MaybeUninit::uninit(); $count]);
                    let (norms, mut planes) = (&norms[start..][..$count], planes);
                    for_each_sum!(1, 1, N, |_i, _j, plane| {
                        planes[plane] = &planes[plane][start..][..$count];
                    });
                    for_each_sum!(1, $count, 1, |_i, lane, _k| {
                        let mut sums = [0.0; N];
                        for_each_sum!(1, 1, N, |_i, _j, plane| {
                            sums[plane] = planes[plane][lane]
                        });
                        found[lane].write(distance(sums, u, norms[lane]));
                    });
                    out[start..][..$count].copy_from_slice(&found);
                }};
            }
            // The last panel overlaps the one before, where a plain loop would end in many scalars.
            match len.checked_sub(PANEL) {
                Some(last) => {
                    for panel in 0..len.div_ceil(PANEL) {
                        write_run!(last.min(panel * PANEL), PANEL);
                    }
                }
                None => {
                    for column in 0..len {
                        write_run!(column, 1);
                    }
                }
            }
        });
        self.places = None;
    }

    #[inline(always)]
    fn norms_of(&self, row: usize) -> &'a [f64] {
        &self.second.norms[self.columns_of(row)]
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
            if dispatch!(self.job.level, |_| pairs
                .fold(false, |any, (&d, &v)| any | suspect(d, u, v)))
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

/// Copies the even cells, then the odd ones, then an unpaired last one, for [`Tile::sum_halves`].
#[inline(always)]
pub(crate) fn deal<T: Copy>(cells: &[T], dealt: &mut [T]) {
    let (pairs, last) = cells.as_chunks::<2>();
    let (even, rest) = dealt.split_at_mut(pairs.len());
    let (odd, rest) = rest.split_at_mut(pairs.len());
    for ((even, odd), pair) in even.iter_mut().zip(odd).zip(pairs) {
        [*even, *odd] = *pair;
    }
    rest.copy_from_slice(last);
}
