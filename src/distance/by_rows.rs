//! Tables that lie column by column, as frames and Fortran-ordered arrays do.

use fearless_simd::prelude::*;

use super::places::filled_in_parts;
use crate::job::Job;
use crate::simd::dispatch;
use crate::view::Abreast;
use crate::{Real, Result};

/// The same `cells` row by row. They are whole columns of so many `rows`, one at least of each.
pub(crate) fn by_rows<T: Real>(cells: &[T], rows: usize, job: Job) -> Result<Vec<T>> {
    let columns = cells.len() / rows;
    let step = (16_384 / columns + 1).next_multiple_of(16) * columns;
    filled_in_parts("a copy of the table by rows", cells.len(), step, job, |span, out| {
        dispatch!(job.level, |simd| fill(simd, &cells[span.start / columns..], rows, columns, out));
    })
}

/// Fills `out` with the rows that `cells` begins with. Its columns are `stride` apart.
#[inline(always)]
fn fill<S: Simd, T: Real>(simd: S, cells: &[T], stride: usize, columns: usize, out: &mut [T]) {
    let (lanes, rows) = (S::f64s::LEN, out.len() / columns);
    let Some(last_column) = columns.checked_sub(lanes) else {
        for (column, cells) in cells.chunks(stride).enumerate() {
            out.chunks_exact_mut(columns).zip(cells).for_each(|(row, &cell)| row[column] = cell);
        }
        return;
    };
    let Some(last_row) = rows.checked_sub(lanes) else {
        for (row, out) in out.chunks_exact_mut(columns).enumerate() {
            out.iter_mut()
                .zip(cells[row..].iter().step_by(stride))
                .for_each(|(to, &cell)| *to = cell);
        }
        return;
    };
    // The last square each way overlaps the one before.
    for left in (0..columns).step_by(lanes).map(|left| left.min(last_column)) {
        let given = Abreast::at(simd, cells, rows, |lane| (left + lane) * stride);
        for top in (0..rows).step_by(lanes).map(|top| top.min(last_row)) {
            let square = given.square(top);
            for at in 0..lanes {
                let out = &mut out[(top + at) * columns + left..][..lanes];
                for lane in 0..lanes {
                    out[lane] = T::from_f64(square[at][lane]);
                }
            }
        }
    }
}
