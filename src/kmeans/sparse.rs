//! Distances from sparse rows to dense centres, in time proportional to the cells that are stored.

use std::sync::OnceLock;

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::{f64x8, prelude::*};

use super::exact;
use super::measure::Targets;
use super::rows::Rows;
use crate::distance::gram::guarded_square;
use crate::distance::points::Line;
use crate::job::Job;
use crate::matrix::{blocks, widen, with_slice};
use crate::memory::zeroed;
use crate::search::screen::length;
use crate::simd::{dispatch, set_bits, sum_of};
use crate::{Real, Result};

/// What stands in for the columns of a centre that a sparse row does not touch.
pub(super) struct Outline {
    squared_length: f64,
    /// The centre's columns that are not zero.
    support: OnceLock<Vec<u32>>,
}

impl Outline {
    #[inline(always)]
    pub fn new(point: &[f64]) -> Self {
        Self { squared_length: sum_of(point, point, |a, b| a * b), support: OnceLock::new() }
    }

    /// The zoomed, squared distance from a row to this outline's `point`.
    pub fn squared(&self, indices: &[u32], cells: &[f64], point: &[f64], zoom: f64) -> f64 {
        let (mut touched, mut covered) = (0.0, 0.0);
        for (&column, cell) in indices.iter().zip(cells) {
            let centre = point[column as usize];
            touched += (cell - centre) * (cell - centre);
            covered += centre * centre;
        }
        let squared = touched + (self.squared_length - covered);
        // The subtraction has cancelled too much unless this holds.
        if zoom == 1.0 && squared > 1e-4 * self.squared_length {
            return squared;
        }
        exact::plain_squared(self.offsets(indices, cells, point), zoom)
    }

    /// The differences in order of column, less those where both sides are zero.
    pub fn offsets<'a>(
        &'a self,
        indices: &'a [u32],
        cells: &'a [f64],
        point: &'a [f64],
    ) -> impl Iterator<Item = f64> + Clone + 'a {
        let nonzero = || (0..).zip(point).filter(|(_, x)| **x != 0.0).map(|(at, _)| at).collect();
        let mut support = self.support.get_or_init(nonzero).iter().copied().peekable();
        let mut stored = indices.iter().copied().zip(cells).peekable();
        std::iter::from_fn(move || {
            let heads = stored.peek().map(|cell| cell.0).into_iter().chain(support.peek().copied());
            let column = heads.min()?;
            support.next_if_eq(&column);
            let cell = stored.next_if(|cell| cell.0 == column).map_or(0.0, |cell| *cell.1);
            Some(cell - point[column as usize])
        })
    }
}

/// Takes the dot products of sparse rows with all centres at once, an *octet* of them to a line.
pub(super) struct Products<'a> {
    rows: &'a Rows<'a>,
    targets: &'a Targets<'a>,
    /// The centres' squared lengths, and then infinity.
    lengths: Vec<Line>,
    /// The centres' cells, column by column. Empty if the rows are too few to repay that.
    by_column: Vec<Line>,
    /// The most that an estimate is out, as a share of the squared lengths.
    rounding: f64,
}

/// One thread's latest row, as [`Products::take`] left it.
pub(super) struct Taken {
    products: Vec<Line>,
    squared_length: f64,
    buffer: Vec<f64>,
}

impl<'a> Products<'a> {
    pub fn new(rows: &'a Rows<'a>, targets: &'a Targets<'a>, job: Job) -> Result<Self> {
        let (k, octets) = (targets.outlines.len(), targets.outlines.len().div_ceil(8));
        let mut lengths = vec![Line([f64::INFINITY; 8]); octets];
        for (length, outline) in
            cast_slice_mut::<_, f64>(&mut lengths).iter_mut().zip(&targets.outlines)
        {
            *length = outline.squared_length;
        }
        let columns = if rows.work() > 2 * rows.columns { rows.columns } else { 0 };
        let mut by_column: Vec<Line> = zeroed("the centres", columns, octets)?;
        let strips = by_column.chunks_mut(256 * octets).zip(blocks(columns, 256));
        job.sized(k * columns).for_each(strips, |(strip, columns)| {
            for centre in 0..k {
                let cells =
                    cast_slice_mut::<_, f64>(strip)[centre..].iter_mut().step_by(8 * octets);
                let given = &targets.point(centre)[columns.clone()];
                cells.zip(given).for_each(|(to, &from)| *to = from);
            }
            Ok(())
        })?;
        let rounding = 4.0 * (rows.columns + 4) as f64 * f64::EPSILON;
        Ok(Self { rows, targets, lengths, by_column, rounding })
    }

    pub fn scratch(&self) -> Taken {
        Taken { products: self.lengths.clone(), squared_length: 0.0, buffer: self.rows.buffer() }
    }

    /// Each product is summed from left to right, whichever way it is taken.
    #[inline(always)]
    pub fn take<S: Simd>(&self, simd: S, row: usize, taken: &mut Taken) {
        let cells = self.rows.stored(row, &mut taken.buffer);
        let stored = self.rows.indices(row).unwrap_or(&[]).iter().zip(cells);
        let octets = self.lengths.len();
        if self.by_column.is_empty() {
            taken.squared_length = cells.iter().fold(0.0, |sum, cell| sum + cell * cell);
            let products =
                &mut cast_slice_mut::<_, f64>(&mut taken.products)[..self.targets.outlines.len()];
            for (centre, product) in products.iter_mut().enumerate() {
                let point = self.targets.point(centre);
                *product =
                    stored.clone().fold(0.0, |sum, (&at, cell)| sum + point[at as usize] * cell);
            }
            return;
        }
        let (first, rest) = taken.products.split_first_mut().expect("there is a centre");
        let (mut sums, mut squared_length) = (f64x8::splat(simd, 0.0), 0.0);
        rest.iter_mut().for_each(|products| products.0 = [0.0; 8]);
        for (&column, &cell) in stored {
            let centres = &self.by_column[column as usize * octets..][..octets];
            sums += f64x8::load_array_ref(simd, &centres[0].0) * cell;
            squared_length += cell * cell;
            for (products, centres) in rest.iter_mut().zip(&centres[1..]) {
                let terms = f64x8::load_array_ref(simd, &centres.0) * cell;
                (f64x8::load_array_ref(simd, &products.0) + terms).store_array(&mut products.0);
            }
        }
        sums.store_array(&mut first.0);
        taken.squared_length = squared_length;
    }

    /// Bounds from below and above on the squared distances to one `octet` of centres, or NaN.
    #[inline(always)]
    pub fn bounds<S: Simd>(&self, simd: S, taken: &Taken, octet: usize) -> [f64x8<S>; 2] {
        let products = f64x8::load_array_ref(simd, &taken.products[octet].0);
        self.bounds_from(products, taken.squared_length, octet)
    }

    #[inline(always)]
    fn bounds_from<S: Simd>(
        &self,
        products: f64x8<S>,
        squared_length: f64,
        octet: usize,
    ) -> [f64x8<S>; 2] {
        let lengths =
            f64x8::load_array_ref(products.token(), &self.lengths[octet].0) + squared_length;
        let estimate = lengths - products * 2.0;
        let error = lengths * self.rounding + exact::SAFE_SQUARES.start;
        [estimate - error, estimate + error]
    }

    /// The squared distance to each centre, or NaN where too many digits cancel.
    #[inline(always)]
    pub fn squares(&self, taken: &Taken) -> impl Iterator<Item = f64> {
        let centres =
            cast_slice::<_, f64>(&taken.products).iter().zip(cast_slice::<_, f64>(&self.lengths));
        centres.map(|(&product, &length)| guarded_square(product, taken.squared_length, length))
    }

    /// Decides from the dot products where their rounding allows it, and else from the differences.
    #[inline(always)]
    fn nearest<S: Simd>(&self, simd: S, row: usize, taken: &mut Taken) -> usize {
        self.take(simd, row, taken);
        let mut least = f64x8::splat(simd, f64::INFINITY);
        for octet in 0..self.lengths.len() {
            let upper = self.bounds(simd, taken, octet)[1];
            least = upper.simd_lt(least).select(upper, least);
        }
        let least = least.reduce_min();
        let (mut count, mut last) = (0, 0);
        for octet in 0..self.lengths.len() {
            let open = self.open(simd, taken, octet, least);
            count += open.count_ones();
            last = if open == 0 { last } else { 8 * octet + open.trailing_zeros() as usize };
        }
        if count == 1 { last } else { self.settle(simd, row, taken, least) }
    }

    /// The same for eight centres at most, all in registers. `None` if several may be the nearest.
    #[inline(always)]
    fn nearest_of_few<S: Simd>(
        &self,
        simd: S,
        indices: &[u32],
        cells: &[impl Real],
    ) -> Option<usize> {
        let (mut products, mut squared_length) = (f64x8::splat(simd, 0.0), 0.0);
        for (&column, &cell) in indices.iter().zip(cells) {
            products +=
                f64x8::load_array_ref(simd, &self.by_column[column as usize].0) * widen(cell);
            squared_length += widen(cell) * widen(cell);
        }
        let [lower, upper] = self.bounds_from(products, squared_length, 0);
        let open = !lower.simd_gt(upper.reduce_min()).to_bitmask() & self.lanes(0);
        open.is_power_of_two().then_some(open.trailing_zeros() as usize)
    }

    /// A bit for each centre of an `octet`.
    #[inline(always)]
    fn lanes(&self, octet: usize) -> u64 {
        (1 << (self.targets.outlines.len() - 8 * octet).min(8)) - 1
    }

    /// A bit for each centre of an `octet` whose squared distance may be the `least`.
    #[inline(always)]
    fn open<S: Simd>(&self, simd: S, taken: &Taken, octet: usize, least: f64) -> u64 {
        !self.bounds(simd, taken, octet)[0].simd_gt(least).to_bitmask() & self.lanes(octet)
    }

    #[inline(always)]
    fn settle<S: Simd>(&self, simd: S, row: usize, taken: &mut Taken, least: f64) -> usize {
        let (targets, mut open) = (self.targets, Vec::new());
        for octet in 0..self.lengths.len() {
            open.extend(
                set_bits(self.open(simd, taken, octet, least)).map(|lane| 8 * octet + lane),
            );
        }
        let cells = self.rows.stored(row, &mut taken.buffer);
        let indices = self.rows.indices(row).unwrap_or(&[]);
        let offsets =
            |centre: usize| targets.outlines[centre].offsets(indices, cells, targets.point(centre));
        let measured: Vec<_> =
            open.iter().map(|&centre| (centre, length(offsets(centre)))).collect();
        exact::pick(&measured, self.rows.columns, offsets)
    }
}

/// Gives each row of a sparse table the label that it would get in the dense one.
pub(super) fn assign(rows: &Rows, centres: &[f64], labels: &mut [u32], job: Job) -> Result<()> {
    let targets = rows.targets(centres, job)?;
    let (products, k) = (Products::new(rows, &targets, job)?, targets.outlines.len());
    let plain = rows.sparse_as_given().filter(|_| k <= 8 && !products.by_column.is_empty());
    let size = ((1 << 20) / (rows.row_work() * k)).clamp(1, 1024);
    let tasks = blocks(rows.len, size).zip(labels.chunks_mut(size));
    job.sized(rows.work().saturating_mul(k)).for_each(tasks, |(block, labels)| {
        let mut taken = products.scratch();
        dispatch!(job.level, |simd| for (row, label) in block.zip(labels) {
            let quick = match plain.map(|table| table.row(row)) {
                Some((indices, cells)) => {
                    with_slice!(cells, |cells| products.nearest_of_few(simd, indices, cells))
                }
                None => None,
            };
            *label = match quick {
                Some(centre) => centre,
                None => products.nearest(simd, row, &mut taken),
            } as u32;
        });
        Ok(())
    })
}
