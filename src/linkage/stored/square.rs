//! The distances as a plain square, for so few clusters that it stays in the cache.

use fearless_simd::{f64x8, prelude::*};

use super::orders::{Searched, Store};
use super::scan::{self, Nearest, PADDING};
use super::update::{Clusters, Stretch, Update};
use crate::distance::Condensed;
use crate::distance::condensed::row_span;
use crate::distance::term::Lanes;
use crate::linkage::{Method, Options};
use crate::matrix::{widen, with_slice};
use crate::simd::transposed;
use crate::{Real, Result};

/// Above this, writing down the columns costs more than keeping [rows](super::rows) lazily.
pub(super) const MOST_ROWS: usize = 360;

pub(super) struct Square<S> {
    simd: S,
    count: usize,
    /// The rows, from `origin` on, which is the start of a cache line.
    cells: Vec<f64>,
    origin: usize,
    /// An odd number of cache lines, so that a column is spread over the whole cache.
    stride: usize,
    /// The live slots whose rows are kept current. Prim's algorithm needs none but the union's.
    mirrored: Vec<usize>,
    /// All slots below this are retired.
    first: usize,
    /// Zero for a retired slot.
    sizes: Vec<f64>,
    spreads: Vec<f64>,
    /// Empty unless slots search upward.
    bounds: Vec<f64>,
    undercut: Vec<Nearest>,
    update: Update,
}

impl<S: Simd> Square<S> {
    #[inline(always)]
    pub fn new(
        simd: S,
        input: Condensed,
        options: Options,
        update: Update,
        bounds: &[f64],
    ) -> Self {
        let (count, width) = (input.rows(), input.rows().next_multiple_of(PADDING));
        let stride = width + 8;
        let len = count.next_multiple_of(8) * stride;
        let mut cells: Vec<f64> = Vec::with_capacity(len + 8);
        let origin = cells.as_ptr().align_offset(64).min(8);
        cells.resize(origin + len, 0.0);
        with_slice!(input.values(), |values| unfold(
            simd,
            values,
            &mut cells[origin..],
            count,
            stride
        ));
        let mut sizes = vec![0.0; width];
        sizes[..count].iter_mut().enumerate().for_each(|(slot, size)| *size = options.weight(slot));
        let mut padded = Vec::new();
        if !bounds.is_empty() {
            padded = vec![f64::NEG_INFINITY; width];
            padded[..bounds.len()].copy_from_slice(bounds);
        }
        Self {
            simd,
            count,
            cells,
            origin,
            stride,
            mirrored: (0..if options.method == Method::Single { 0 } else { count }).collect(),
            first: 0,
            sizes,
            spreads: vec![0.0; width],
            undercut: Vec::with_capacity(bounds.len()),
            bounds: padded,
            update,
        }
    }

    #[inline(always)]
    fn span(&self, slot: usize) -> std::ops::Range<usize> {
        let start = self.origin + slot * self.stride;
        start..start + self.sizes.len()
    }
}

/// Writes condensed `values` on both sides of an infinite diagonal, in squares of eight. Beyond
/// `count` they leave other values, or zeros.
#[inline(always)]
fn unfold<S: Simd>(simd: S, values: &[impl Real], cells: &mut [f64], count: usize, stride: usize) {
    let (lines, stride) = (cells.as_chunks_mut::<8>().0, stride / 8);
    let lanes = f64x8::from_fn(simd, |lane| lane as f64);
    for top in (0..count).step_by(8) {
        // Where each row's column 0 would be, which for the first is before the start.
        let origins: [usize; 8] = std::array::from_fn(|row| {
            let row = (top + row).min(count - 1);
            row_span(count, row..row + 1).start.wrapping_sub(row + 1)
        });
        for left in (top..count).step_by(8) {
            let mut upper = [f64x8::splat(simd, 0.0); 8];
            for (row, start) in
                upper.iter_mut().zip(origins.map(|origin| origin.wrapping_add(left)))
            {
                *row = match values.get(start..).and_then(<[_]>::first_chunk::<8>) {
                    Some(cells) => f64x8::from_fn(simd, |lane| widen(cells[lane])),
                    None => f64x8::from_fn(simd, |lane| {
                        values.get(start.wrapping_add(lane)).map_or(0.0, |&cell| widen(cell))
                    }),
                };
            }
            let lower = transposed(upper);
            for row in 0..8 {
                if left == top {
                    let beside = lanes.simd_gt(row as f64).select(upper[row], lower[row]);
                    upper[row] =
                        lanes.simd_eq(row as f64).select(f64x8::splat(simd, f64::INFINITY), beside);
                }
                lower[row].store_array(&mut lines[(left + row) * stride + top / 8]);
                upper[row].store_array(&mut lines[(top + row) * stride + left / 8]);
            }
        }
    }
}

impl<S: Simd> Store for Square<S> {
    fn count(&self) -> usize {
        self.count
    }

    fn is_live(&self, slot: usize) -> bool {
        self.sizes[slot] > 0.0
    }

    fn distance(&self, first: usize, second: usize) -> f64 {
        self.cells[self.span(first).start + second]
    }

    #[inline(always)]
    fn nearest(&mut self, slot: usize) -> Result<Nearest> {
        let from = if self.bounds.is_empty() { 0 } else { slot };
        let nearest = scan::least(self.simd, &self.cells[self.span(slot)], &self.sizes, from);
        if let Some(bound) = self.bounds.get_mut(slot) {
            *bound = nearest.distance;
        }
        Ok(nearest)
    }

    #[inline(always)]
    fn merge(&mut self, x: usize, y: usize, gap: f64, next: usize) -> Result<Searched> {
        let of = |slot| Clusters { size: self.sizes[slot], spread: self.spreads[slot] };
        let (of_x, of_y) = (of(x), of(y));
        let spans = [self.span(x), self.span(y)];
        let [from_x, from_y] = self.cells.get_disjoint_mut(spans).expect("two clusters");
        // Low slots retire first, and a division or a root costs as much in a retired column.
        let lanes = Lanes::<S>::LEN;
        while self.sizes[self.first..][..lanes].iter().fold(true, |all, &size| all & (size == 0.0))
        {
            self.first += lanes;
        }
        let live = self.first..self.count.next_multiple_of(lanes);
        let stretch = Stretch {
            x: of_x,
            y: of_y,
            gap,
            others: Clusters {
                size: &self.sizes[live.clone()],
                spread: &self.spreads[live.clone()],
            },
            from_x: &from_x[live.clone()],
            from_y: &mut from_y[live],
        };
        self.update.apply(self.simd, stretch);
        from_y[y] = f64::INFINITY;
        let union = of_x.union(of_y, gap);
        (self.sizes[x], self.sizes[y], self.spreads[y]) = (0.0, union.size, union.spread);
        if let Some(bound) = self.bounds.get_mut(x) {
            *bound = f64::NEG_INFINITY;
            scan::undercut(self.simd, from_y, y, &mut self.bounds, &mut self.undercut);
        }
        let (cells, stride) = (&mut self.cells[self.origin..], self.stride);
        let mut retired = 0;
        for (position, &slot) in self.mirrored.iter().enumerate() {
            cells[slot * stride + y] = cells[y * stride + slot];
            retired = if slot == x { position } else { retired };
        }
        if !self.mirrored.is_empty() {
            self.mirrored.swap_remove(retired);
        }
        Ok(Searched { nearest: self.nearest(next)?, rival: f64::INFINITY })
    }

    fn undercut(&mut self) -> &[Nearest] {
        &self.undercut
    }
}
