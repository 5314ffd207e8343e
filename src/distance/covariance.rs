//! The covariance matrix of a table's columns, and its inverse.

use std::ops::Range;

use bytemuck::cast_slice_mut;
use fearless_simd::{f64x8, prelude::*};

use super::points::Line;
use super::spread::count_rows;
use crate::job::Job;
use crate::matrix::{blocks, widen, with_slice};
use crate::simd::dispatch;
use crate::{Error, Matrix, Result, memory};

/// Rows of the matrix that one task sums.
const BAND: usize = 64;
/// Rows of a table that are centred, and then multiplied, in one go.
const DEPTH: usize = 64;

pub(super) fn ensure_more_rows((rows, columns): (usize, usize)) -> Result<()> {
    if rows <= columns {
        let reason = format!(
            "the covariance of {columns} columns is singular with only {rows} rows; \
             pass VI, or at least {} rows",
            columns + 1
        );
        return Err(Error::argument("table", reason));
    }
    Ok(())
}

/// The sums of products of the columns, each times its scale and less its mean.
pub(super) fn sums_of_products(
    tables: &[Matrix],
    centring: (&[f64], &[f64]),
    job: Job,
) -> Result<Vec<f64>> {
    let (rows, columns) = (count_rows(tables), centring.0.len());
    let (stride, size) = (columns.max(1).next_multiple_of(8), columns.saturating_mul(columns));
    // A narrow table has too few bands to share out, so its rows are summed in parts.
    let parts = (rows * stride / 32_768).min((1 << 20) / (size + 1)).clamp(1, 256);
    let mut sums = memory::zeroed::<f64>("the covariance matrix", parts * stride, stride)?;
    let tasks = sums.chunks_mut(stride * stride).enumerate().flat_map(|(part, sums)| {
        sums.chunks_mut(BAND * stride)
            .enumerate()
            .map(move |(band, sums)| (part, band * BAND, sums))
    });
    job.sized(rows.saturating_mul(size)).for_each(tasks, |(part, top, sums)| {
        // Only the lower triangle is summed.
        let used = (top + BAND).min(stride) / 8;
        let mut centred = vec![Line([0.0; 8]); DEPTH * used];
        for &table in tables {
            let [first, end] = [part, part + 1].map(|part| table.rows() * part / parts);
            for block in blocks(end - first, DEPTH) {
                job.check()?;
                let centred = &mut centred[..block.len() * used];
                dispatch!(job.level, |simd| {
                    centre(table, first + block.start..first + block.end, centring, centred);
                    add_band(simd, (centred, used), top, (sums, stride));
                });
            }
        }
        Ok(())
    })?;
    let (total, later) = sums.split_at_mut(stride * stride);
    later.chunks(stride * stride).for_each(|part| add_multiple(total, 1.0, part));
    // Each row gets its upper part, and closes up on the row before.
    for row in 0..columns {
        job.check()?;
        (row..columns).for_each(|column| sums[row * stride + column] = sums[column * stride + row]);
        sums.copy_within(row * stride..row * stride + columns, row * columns);
    }
    sums.truncate(size);
    Ok(sums)
}

/// Writes as many first columns of these `rows` as there is room for.
#[inline(always)]
fn centre(table: Matrix, rows: Range<usize>, (scales, means): (&[f64], &[f64]), out: &mut [Line]) {
    for (out, row) in out.chunks_exact_mut(out.len() / rows.len()).zip(rows) {
        with_slice!(table.row(row), |cells| {
            let columns = cells.iter().zip(scales).zip(means);
            for (out, ((&cell, scale), mean)) in cast_slice_mut(out).iter_mut().zip(columns) {
                *out = widen(cell) * scale - mean;
            }
        });
    }
}

/// Adds the products of some `centred` rows to the `sums` of the matrix's rows from `top` on. Each
/// comes with the length of a row.
#[inline(always)]
fn add_band<S: Simd>(
    simd: S,
    (centred, used): (&[Line], usize),
    top: usize,
    (sums, stride): (&mut [f64], usize),
) {
    for (row, sums) in (top..).step_by(4).zip(sums.chunks_exact_mut(4 * stride)) {
        for line in 0..=row / 8 {
            let terms = centred.chunks_exact(used);
            let terms = terms.map(|cells| (&cells[row / 8].0[row % 8..], &cells[line]));
            for (at, products) in combinations::<S, 4>(simd, terms).into_iter().enumerate() {
                let sums = &mut sums[at * stride..].as_chunks_mut().0[line];
                (f64x8::load_array_ref(simd, sums) + products).store_array(sums);
            }
        }
    }
}

/// `N` sums of the lines, in each of which a line counts by the next of its factors.
#[inline(always)]
pub(super) fn combinations<'a, S: Simd, const N: usize>(
    simd: S,
    terms: impl Iterator<Item = (&'a [f64], &'a Line)>,
) -> [f64x8<S>; N] {
    let mut sums = [f64x8::splat(simd, 0.0); N];
    for (factors, line) in terms {
        for (sum, &factor) in sums.iter_mut().zip(&factors[..N]) {
            *sum += f64x8::load_array_ref(simd, &line.0) * factor;
        }
    }
    sums
}

/// The inverse covariance of a table of this shape, from its [`sums_of_products`].
pub(super) fn invert_covariance(
    mut products: Vec<f64>,
    (rows, columns): (usize, usize),
    job: Job,
) -> Result<Vec<f64>> {
    ensure_more_rows((rows, columns))?;
    products.iter_mut().for_each(|sum| *sum /= rows as f64 - 1.0);
    invert(&mut products, columns, job)?;
    Ok(products)
}

#[inline(always)]
pub(super) fn add_multiple(sums: &mut [f64], factor: f64, values: &[f64]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}

/// Gauss-Jordan elimination, which needs no pivoting on a covariance matrix.
fn invert(matrix: &mut [f64], columns: usize, job: Job) -> Result<()> {
    let variances: Vec<f64> = matrix.iter().step_by(columns + 1).copied().collect();
    for (column, variance) in variances.into_iter().enumerate() {
        let mut pivot_row = matrix[column * columns..][..columns].to_vec();
        let unexplained = std::mem::replace(&mut pivot_row[column], 1.0);
        if unexplained <= 1e-13 * variance {
            let reason = "is constant or a combination of earlier columns, so the covariance \
                          matrix is singular; drop it, or pass VI";
            return Err(Error::InvalidColumn { column, reason });
        }
        pivot_row.iter_mut().for_each(|cell| *cell /= unexplained);
        job.sized(matrix.len()).for_each(matrix.chunks_mut(64 * columns), |band| {
            dispatch!(job.level, |_| for row in band.chunks_mut(columns) {
                let factor = std::mem::take(&mut row[column]);
                add_multiple(row, -factor, &pivot_row);
            });
            Ok(())
        })?;
        matrix[column * columns..][..columns].copy_from_slice(&pivot_row);
    }
    Ok(())
}
