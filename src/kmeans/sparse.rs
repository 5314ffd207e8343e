//! Distances from sparse rows to dense centres, in time proportional to the cells that are stored.

use std::sync::OnceLock;

use fearless_simd::{f64x8, prelude::*};

use super::exact;
use super::measure::Targets;
use super::rows::Rows;
use crate::Result;
use crate::job::Job;
use crate::matrix::blocks;
use crate::memory::zeroed;
use crate::search::screen::length;
use crate::simd::dispatch;

/// What stands in for the columns of a centre that a sparse row does not touch.
pub(super) struct Outline {
    squared_length: f64,
    /// The centre's columns that are not zero.
    support: OnceLock<Vec<u32>>,
}

impl Outline {
    pub fn new(point: &[f64]) -> Self {
        Self { squared_length: point.iter().map(|x| x * x).sum(), support: OnceLock::new() }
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

/// Gives each row of a sparse table the label that it would get in the dense one.
pub(super) fn assign(rows: &Rows, centres: &[f64], labels: &mut [u32], job: Job) -> Result<()> {
    let targets = rows.targets(centres);
    let k = targets.outlines.len();
    let vectors = k.div_ceil(8);
    let mut by_column: Vec<[f64; 8]> = zeroed("the centres", rows.columns, vectors)?;
    let strips = by_column.chunks_mut(256 * vectors).zip(blocks(rows.columns, 256));
    job.sized(centres.len()).for_each(strips, |(strip, columns)| {
        for centre in 0..k {
            let cells = strip.as_flattened_mut()[centre..].iter_mut().step_by(8 * vectors);
            cells.zip(&targets.point(centre)[columns.clone()]).for_each(|(to, &from)| *to = from);
        }
        Ok(())
    })?;
    let size = ((1 << 20) / (rows.row_work() * k)).clamp(1, 1024);
    let tasks = blocks(rows.len, size).zip(labels.chunks_mut(size));
    job.sized(rows.work().saturating_mul(k)).for_each(tasks, |(block, labels)| {
        let (mut buffer, mut products) = (rows.buffer(), vec![[0.0; 8]; vectors]);
        dispatch!(job.level, |simd| for (row, label) in block.zip(labels) {
            let (cells, indices) =
                (rows.stored(row, &mut buffer), rows.indices(row).unwrap_or(&[]));
            products.fill([0.0; 8]);
            for (&column, &cell) in indices.iter().zip(cells) {
                for (product, centres) in
                    products.iter_mut().zip(&by_column[column as usize * vectors..])
                {
                    let sum = f64x8::load_array_ref(simd, product);
                    f64x8::load_array_ref(simd, centres).mul_add(cell, sum).store_array(product);
                }
            }
            *label =
                nearest(indices, cells, products.as_flattened(), &targets, rows.columns) as u32;
        });
        Ok(())
    })
}

/// Decides from the dot products where their rounding allows it, and else from the differences.
#[inline(always)]
fn nearest(
    indices: &[u32],
    cells: &[f64],
    products: &[f64],
    targets: &Targets,
    columns: usize,
) -> usize {
    let own_length: f64 = cells.iter().map(|cell| cell * cell).sum();
    let rounding = 4.0 * (columns + 4) as f64 * f64::EPSILON;
    let ranges = targets.outlines.iter().zip(products).map(|(outline, product)| {
        let estimate = outline.squared_length - 2.0 * product;
        let error = rounding * (outline.squared_length + own_length) + exact::SAFE_SQUARES.start;
        (estimate - error, estimate + error)
    });
    let least = ranges.clone().fold(f64::INFINITY, |least, range| least.min(range.1));
    let open = ranges.enumerate().filter(|(_, range)| range.0 <= least || range.0.is_nan());
    let mut open = open.map(|(centre, _)| centre).peekable();
    let first = open.next().unwrap_or(0);
    if open.peek().is_none() {
        return first;
    }
    let offsets =
        |centre: usize| targets.outlines[centre].offsets(indices, cells, targets.point(centre));
    let measured: Vec<_> =
        [first].into_iter().chain(open).map(|centre| (centre, length(offsets(centre)))).collect();
    exact::pick(&measured, columns, offsets)
}
