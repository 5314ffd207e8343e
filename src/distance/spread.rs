//! The means and variances of the columns of complete tables, rounded as NumPy rounds them
//! unless that is visibly wrong.

use fearless_simd::{f64x8, prelude::*};

use super::kernels::angle::add_octet;
use super::kernels::unit_scale;
use crate::job::Job;
use crate::matrix::{blocks, widen, with_slice};
use crate::simd::dispatch;
use crate::{Matrix, Real, Result, memory};

const LANES: usize = 8;
/// The most vectors of columns that are summed side by side.
const BAND: usize = 32;

/// One column of all tables together, scaled by a power of two so that its square is safe.
#[derive(Clone, Copy, Default)]
pub(crate) struct Spread {
    pub scale: f64,
    /// Of the scaled column. That of a constant one is exact.
    pub mean: f64,
    /// The sum of squared deviations from that: 0 if constant, and NaN unless finite.
    pub squares: f64,
}

impl Spread {
    /// What `keep` makes of each column's spread.
    pub fn of_columns<T: Copy + Default + Send>(
        tables: &[Matrix],
        job: Job,
        keep: impl Fn(Self) -> T + Copy + Sync,
    ) -> Result<Vec<T>> {
        Self::of::<false, T>(tables, job, keep)
    }

    /// The same for the columns of a table's transpose, if it has two at least.
    #[cfg(feature = "python")]
    pub fn of_rows<T: Copy + Default + Send>(
        table: Matrix,
        job: Job,
        keep: impl Fn(Self) -> T + Copy + Sync,
    ) -> Result<Vec<T>> {
        Self::of::<true, T>(&[table], job, keep)
    }

    fn of<const TRANSPOSED: bool, T: Copy + Default + Send>(
        tables: &[Matrix],
        job: Job,
        keep: impl Fn(Self) -> T + Copy + Sync,
    ) -> Result<Vec<T>> {
        let (rows, columns) = shape::<TRANSPOSED>(tables);
        let job = job.sized(rows.saturating_mul(columns));
        // Each column is summed from top to bottom, so threads share out the columns.
        let band = if TRANSPOSED && rows >= 64 { 1 } else { BAND };
        let width = columns.div_ceil(job.threads()).clamp(1, band * LANES).next_multiple_of(LANES);
        let step = width * (4096 / (rows + 8) / width * LANES + 1);
        let mut kept = memory::collect(std::iter::repeat_n(T::default(), columns))?;
        job.for_each(blocks(columns, step).zip(kept.chunks_mut(step)), |(span, kept)| {
            dispatch!(job.level, |simd| {
                for (left, kept) in span.step_by(width).zip(kept.chunks_mut(width)) {
                    measure::<_, TRANSPOSED, _>(simd, tables, left, kept, keep, job)?;
                }
                Ok(())
            })
        })?;
        Ok(kept)
    }

    /// The mean of the column as given.
    pub fn unscaled_mean(self) -> f64 {
        self.mean / self.scale
    }
}

pub(crate) fn count_rows(tables: &[Matrix]) -> usize {
    tables.iter().map(|table| table.rows()).sum()
}

fn shape<const TRANSPOSED: bool>(tables: &[Matrix]) -> (usize, usize) {
    let (rows, columns) = (count_rows(tables), tables[0].columns());
    if TRANSPOSED { (columns, rows) } else { (rows, columns) }
}

/// Fills `kept` for a band of columns that starts at `left`.
#[inline(always)]
fn measure<S: Simd, const TRANSPOSED: bool, T>(
    simd: S,
    tables: &[Matrix],
    left: usize,
    kept: &mut [T],
    keep: impl Fn(Spread) -> T,
    job: Job,
) -> Result<()> {
    let (rows, zero) = (shape::<TRANSPOSED>(tables).0 as f64, f64x8::splat(simd, 0.0));
    let states = &mut [[zero + f64::INFINITY, zero - f64::INFINITY, zero, zero]; BAND];
    let states = &mut states[..kept.len().div_ceil(LANES)];
    fold::<_, TRANSPOSED>(
        simd,
        tables,
        left,
        states,
        job,
        #[inline(always)]
        |[low, high, sum, _], cells| {
            (*low, *high) = (cells.min(*low), cells.max(*high));
            *sum += cells;
        },
        |[low, high, sum, _]| [low.reduce_min(), high.reduce_max(), add_octet(*sum), 0.0],
    )?;
    let mut overflowed = false;
    for [low, high, sum, scale] in &mut *states {
        let largest = low.abs().max(high.abs());
        *scale = f64x8::from_fn(simd, |lane| unit_scale(largest[lane]));
        overflowed |= largest.simd_gt(1e280).any_true();
        *sum *= *scale;
    }
    if overflowed {
        states.iter_mut().for_each(|[_, _, sum, _]| *sum = zero);
        fold::<_, TRANSPOSED>(
            simd,
            tables,
            left,
            states,
            job,
            #[inline(always)]
            |[_, _, sum, scale], cells| *sum += cells * *scale,
            |[low, high, sum, scale]| [low[0], high[0], add_octet(*sum), scale[0]],
        )?;
    }
    for state in &mut *states {
        let [low, high, sum, scale] = *state;
        // What a minimum makes of NaN varies with the instruction set.
        let is_constant = low.simd_eq(high) & !sum.is_nan();
        *state = [zero, zero, is_constant.select(low * scale, sum / rows), scale];
    }
    fold::<_, TRANSPOSED>(
        simd,
        tables,
        left,
        states,
        job,
        #[inline(always)]
        |[squares, drift, mean, scale], cells| {
            let deviations = cells * *scale - *mean;
            (*squares, *drift) = (*squares + deviations * deviations, *drift + deviations);
        },
        |[squares, drift, mean, scale]| [add_octet(*squares), add_octet(*drift), mean[0], scale[0]],
    )?;
    for (&[mut squares, drift, mut mean, scale], kept) in states.iter().zip(kept.chunks_mut(LANES))
    {
        // Far from the origin a long sum drifts, and the mean's error would pass for spread.
        let has_drifted = (drift * drift).simd_gt(squares * (1e-12 * rows));
        if has_drifted.any_true() {
            let error = has_drifted.select(drift / rows, zero);
            (mean, squares) = (mean + error, squares - error * drift);
        }
        let spread = |lane| Spread { scale: scale[lane], mean: mean[lane], squares: squares[lane] };
        match <&mut [T; LANES]>::try_from(&mut *kept) {
            Ok(kept) => {
                *kept = std::array::from_fn(
                    #[inline(always)]
                    |lane| keep(spread(lane)),
                )
            }
            Err(_) => (0..).zip(kept).for_each(|(lane, kept)| *kept = keep(spread(lane))),
        }
    }
    Ok(())
}

/// Visits the cells of the columns from `left` on, from top to bottom, a vector and a state for
/// every eight. Lanes beyond the last column hold other cells.
///
/// A lone column is dealt among the lanes instead, and `gather` makes one state of theirs.
#[inline(always)]
fn fold<S: Simd, const TRANSPOSED: bool>(
    simd: S,
    tables: &[Matrix],
    left: usize,
    states: &mut [[f64x8<S>; 4]],
    job: Job,
    visit: impl Fn(&mut [f64x8<S>; 4], f64x8<S>),
    gather: impl Fn([f64x8<S>; 4]) -> [f64; 4],
) -> Result<()> {
    if TRANSPOSED {
        return fold_rows(simd, tables[0], left, states, job, visit);
    }
    if tables[0].columns() == 1 {
        let mut state = states[0];
        for table in tables {
            with_slice!(table.values(), |cells| for octets in
                cells.as_chunks::<LANES>().0.chunks(1 << 16)
            {
                job.check()?;
                for cells in octets {
                    visit(&mut state, f64x8::from_fn(simd, |lane| widen(cells[lane])));
                }
            });
        }
        states[0] = gather(state).map(|value| f64x8::splat(simd, value));
        for table in tables {
            for row in table.rows() / LANES * LANES..table.rows() {
                visit(&mut states[0], f64x8::splat(simd, table.get(row, 0)));
            }
        }
        return Ok(());
    }
    for table in tables {
        // Few enough rows at a time that a wide band is still read as so many streams.
        for rows in blocks(table.rows(), (256 / states.len()).max(8)) {
            job.check()?;
            with_slice!(
                table.values(),
                |cells| for (vector, kept) in states.iter_mut().enumerate() {
                    let mut state = *kept;
                    for row in rows.clone() {
                        let rest = &cells[row * table.columns() + left + vector * LANES..];
                        // Choosing between two loads instead would gather every vector by lanes.
                        let cells = match rest.first_chunk() {
                            Some(cells) => cells,
                            None => &padded(rest),
                        };
                        visit(&mut state, f64x8::from_fn(simd, |lane| widen(cells[lane])));
                    }
                    *kept = state;
                }
            );
        }
    }
    Ok(())
}

/// [`fold`] for the columns of the `table`'s transpose, from its row `top` on.
#[inline(always)]
fn fold_rows<S: Simd>(
    simd: S,
    table: Matrix,
    top: usize,
    states: &mut [[f64x8<S>; 4]],
    job: Job,
    visit: impl Fn(&mut [f64x8<S>; 4], f64x8<S>),
) -> Result<()> {
    for (first, kept) in (top..).step_by(LANES).zip(states) {
        let mut state = *kept;
        for span in blocks(table.columns(), 1 << 16) {
            job.check()?;
            with_slice!(table.values(), |cells| {
                let mut parts = [cells; LANES];
                for (row, part) in (first..).zip(&mut parts) {
                    *part = &cells[row.min(table.rows() - 1) * table.columns()..][span.clone()];
                }
                for (at, _) in parts[0].iter().enumerate() {
                    visit(&mut state, f64x8::from_fn(simd, |lane| widen(parts[lane][at])));
                }
            });
        }
        *kept = state;
    }
    Ok(())
}

#[inline(never)]
fn padded<T: Real>(cells: &[T]) -> [T; LANES] {
    std::array::from_fn(|lane| cells[lane.min(cells.len() - 1)])
}
