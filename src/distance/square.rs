//! Conversion between condensed distances and the square matrix.

use std::mem::MaybeUninit;

use bytemuck::Zeroable;

use super::condensed::{pair_count, pair_index, row_span, rows_for};
use crate::job::Job;
use crate::matrix::blocks;
use crate::{Control, Error, Result, memory};

/// Rows converted together, so that the transposed half is read a few cache lines at a time.
const BAND: usize = 32;

/// A number type that a distance matrix can hold.
pub trait Cell: Zeroable + Copy + PartialEq + Send + Sync {
    /// The relative disagreement that rounding can explain. A distance computed from dot products
    /// is good to about the square root of the type's precision.
    const ROUNDING: f64;

    /// The nearest `f64`.
    fn to_f64(self) -> f64;
}

macro_rules! impl_cell {
    ($rounding:expr => $($number:ty),*) => {$(
        impl Cell for $number {
            const ROUNDING: f64 = $rounding;

            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
}
impl_cell!(1e-6 => f64);
impl_cell!(1e-3 => f32);
impl_cell!(0.0 => u8, u16, u32, u64, i8, i16, i32, i64);

/// Whether [`to_condensed`] makes sure that its input is a distance matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symmetry {
    /// The matrix must be symmetric and its diagonal zero, up to [rounding](Cell::ROUNDING).
    Check,
    /// Only the upper triangle is read.
    Assume,
}

/// The symmetric matrix, row by row, of [condensed](super::Condensed) distances. Takes O(n²) time.
///
/// # Errors
/// If the length is not `n (n - 1) / 2`, memory is short, or the job is cancelled.
///
/// ```
/// assert_eq!(clustrs::distance::to_square(&[7.0], None)?, [0.0, 7.0, 7.0, 0.0]);
/// # Ok::<(), clustrs::Error>(())
/// ```
pub fn to_square<T: Cell>(condensed: &[T], control: Option<&Control>) -> Result<Vec<T>> {
    let rows = rows_for(condensed.len())?;
    let mut square = memory::reserved("the square matrix", rows, rows)?;
    let room = &mut square.spare_capacity_mut()[..square_len(rows)];
    let bands = blocks(rows, BAND).zip(room.chunks_mut(BAND * rows));
    Job::new(control).sized(square_len(rows)).for_each(bands, |(band, out)| {
        let above = |column| &condensed[pair_index(rows, column, band.start)..];
        set_columns(out, rows, band.start, above);
        let mut rest = out;
        for row in band {
            let (own, upper) =
                (rest.split_off_mut(..rows), &condensed[row_span(rows, row..row + 1)]);
            let own = own.expect("the band has this row");
            own[row].write(T::zeroed());
            own[row + 1..].write_copy_of_slice(upper);
            for (later, &cell) in rest.chunks_exact_mut(rows).zip(upper) {
                later[row].write(cell);
            }
        }
        Ok(())
    })?;
    // SAFETY: each row has been written left of its band, within it, and from the diagonal on.
    unsafe { square.set_len(square_len(rows)) };
    Ok(square)
}

/// Copies into the first `count` columns of `rows`, which are `width` wide, what `column` gives.
fn set_columns<'a, T: Copy + 'a>(
    rows: &mut [MaybeUninit<T>],
    width: usize,
    count: usize,
    column: impl Fn(usize) -> &'a [T],
) {
    const AT_ONCE: usize = 8;
    let (height, whole) = (rows.len() / width, count / AT_ONCE * AT_ONCE);
    for left in (0..whole).step_by(AT_ONCE) {
        let columns: [&[T]; AT_ONCE] = std::array::from_fn(|k| &column(left + k)[..height]);
        for row in 0..height {
            let cells: [T; AT_ONCE] = std::array::from_fn(|k| columns[k][row]);
            rows[row * width + left..][..AT_ONCE].write_copy_of_slice(&cells);
        }
    }
    for left in whole..count {
        rows.chunks_exact_mut(width)
            .zip(column(left))
            .for_each(|(row, &cell)| _ = row[left].write(cell));
    }
}

fn square_len(rows: usize) -> usize {
    rows.saturating_mul(rows)
}

/// The upper triangle of a square matrix of `rows` rows. Takes O(n²) time.
///
/// # Errors
/// If the matrix is not square or fails the check, memory is short, or the job is cancelled.
///
/// ```
/// use clustrs::distance::{Symmetry, to_condensed};
///
/// assert_eq!(to_condensed(&[0, 7, 7, 0], 2, Symmetry::Check, None)?, [7]);
/// assert!(to_condensed(&[0, 7, 8, 0], 2, Symmetry::Check, None).is_err());
/// # Ok::<(), clustrs::Error>(())
/// ```
pub fn to_condensed<T: Cell>(
    square: &[T],
    rows: usize,
    symmetry: Symmetry,
    control: Option<&Control>,
) -> Result<Vec<T>> {
    if square.len() != square_len(rows) {
        return Err(Error::argument("distance matrix", "it must be square"));
    }
    let job = Job::new(control).sized(square.len());
    if symmetry == Symmetry::Check {
        ensure_distance_matrix(square, rows, job)?;
    }
    let mut condensed = memory::reserved("the condensed matrix", pair_count(rows), 1)?;
    let mut rest = &mut condensed.spare_capacity_mut()[..pair_count(rows)];
    let bands = blocks(rows, 4 * BAND).map(|band| {
        let out = rest.split_off_mut(..row_span(rows, band.clone()).len());
        (band, out.expect("the bands add up to the whole"))
    });
    job.for_each(bands, |(band, mut out)| {
        for row in band {
            let upper = &square[row * rows + row + 1..(row + 1) * rows];
            out.split_off_mut(..upper.len())
                .expect("rows fill their band")
                .write_copy_of_slice(upper);
        }
        Ok(())
    })?;
    // SAFETY: the rows' upper parts add up to that many cells, and all have been written.
    unsafe { condensed.set_len(pair_count(rows)) };
    Ok(condensed)
}

fn ensure_distance_matrix<T: Cell>(square: &[T], rows: usize, job: Job) -> Result<()> {
    // A median, so that one huge entry cannot excuse real asymmetry among the rest.
    let beside_diagonal = square.iter().skip(1).step_by(rows + 1).map(|cell| cell.to_f64().abs());
    let mut sample: Vec<f64> = beside_diagonal.filter(|cell| cell.is_normal()).collect();
    sample.sort_unstable_by(f64::total_cmp);
    let typical = sample.get(sample.len().saturating_sub(1) / 2).copied().unwrap_or(0.0);
    let ensure_agree = |first, second, cell: T, expected: T, reason| {
        let (value, other) = (cell.to_f64(), expected.to_f64());
        let slack = T::ROUNDING * typical.max(value.abs().min(other.abs()));
        if cell == expected || (value - other).abs() < slack {
            return Ok(());
        }
        let reason =
            if value.is_nan() { "a distance matrix cannot have missing cells" } else { reason };
        Err(Error::InvalidDistance { first, second, value, reason })
    };
    job.for_each(blocks(rows, BAND), |band| {
        for row in band.clone() {
            let reason = "the diagonal of a distance matrix must be zero";
            ensure_agree(row, row, square[row * rows + row], T::zeroed(), reason)?;
        }
        for left in (band.start..rows).step_by(BAND) {
            for column in left..rows.min(left + BAND) {
                for row in band.start..band.end.min(column) {
                    let (upper, lower) = (square[row * rows + column], square[column * rows + row]);
                    if upper != lower {
                        let reason = "it differs in the other direction, but a distance matrix must be symmetric";
                        ensure_agree(row, column, upper, lower, reason)?;
                    }
                }
            }
        }
        Ok(())
    })
}
