//! Borrowed views of the caller's numbers.

use std::ops::Range;

use crate::job::Job;
use crate::simd::{dispatch, first_invalid};
use crate::{Error, Result};

/// `f32` or `f64`.
pub trait Real: sealed::Sealed + bytemuck::Pod + Into<f64> + PartialOrd + Send + Sync {
    /// The nearest value of this type.
    fn from_f64(value: f64) -> Self;

    /// The slice, with its type known at run time.
    fn values(slice: &[Self]) -> Values<'_>;
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for f32 {}
    impl Sealed for f64 {}
}

impl Real for f32 {
    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value as f32
    }

    fn values(slice: &[Self]) -> Values<'_> {
        Values::F32(slice)
    }
}

impl Real for f64 {
    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value
    }

    fn values(slice: &[Self]) -> Values<'_> {
        Values::F64(slice)
    }
}

/// A slice of either float type. Arithmetic on it is done in `f64`.
#[derive(Clone, Copy, Debug)]
pub enum Values<'a> {
    /// Single precision.
    F32(&'a [f32]),
    /// Double precision.
    F64(&'a [f64]),
}

/// Evaluates `$body` with `$slice` bound to the typed slice inside a [`Values`].
macro_rules! with_slice {
    ($values:expr, |$slice:ident| $body:expr) => {
        match $values {
            $crate::Values::F32($slice) => $body,
            $crate::Values::F64($slice) => $body,
        }
    };
}
pub(crate) use with_slice;

impl<'a> Values<'a> {
    pub(crate) fn len(self) -> usize {
        with_slice!(self, |slice| slice.len())
    }

    #[inline(always)]
    pub(crate) fn get(self, index: usize) -> f64 {
        with_slice!(self, |slice| widen(slice[index]))
    }

    #[inline(always)]
    pub(crate) fn slice(self, range: Range<usize>) -> Self {
        with_slice!(self, |slice| Real::values(&slice[range]))
    }

    /// Copies the values into `out`, which has the same length.
    #[inline(always)]
    pub(crate) fn copy_to(self, out: &mut [f64]) {
        match self {
            Self::F64(slice) => out.copy_from_slice(slice),
            Self::F32(slice) => out.iter_mut().zip(slice).for_each(|(to, &from)| *to = from.into()),
        }
    }
}

/// The value as an `f64`, in code that is written once for both types.
#[inline(always)]
pub(crate) fn widen(value: impl Real) -> f64 {
    value.into()
}

/// A borrowed table of `f32` or `f64`, one observation after another (row-major).
///
/// ```
/// let table = clustrs::Matrix::new(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], 3, 2)?;
/// assert_eq!((table.rows(), table.columns()), (3, 2));
/// # Ok::<(), clustrs::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a> {
    values: Values<'a>,
    rows: usize,
    columns: usize,
}

impl<'a> Matrix<'a> {
    /// Views `values` as a table.
    ///
    /// # Errors
    /// Unless there are exactly `rows * columns` values.
    pub fn new<T: Real>(values: &'a [T], rows: usize, columns: usize) -> Result<Self> {
        if rows.checked_mul(columns) != Some(values.len()) {
            let reason = format!("{} values do not fill {rows} x {columns} cells", values.len());
            return Err(Error::argument("table", reason));
        }
        Ok(Self { values: T::values(values), rows, columns })
    }

    /// The number of observations.
    pub fn rows(self) -> usize {
        self.rows
    }

    /// The number of variables.
    pub fn columns(self) -> usize {
        self.columns
    }

    /// All cells, row by row.
    pub fn values(self) -> Values<'a> {
        self.values
    }

    #[inline(always)]
    pub(crate) fn row(self, row: usize) -> Values<'a> {
        self.values.slice(row * self.columns..(row + 1) * self.columns)
    }

    /// The table of just these `rows`.
    pub(crate) fn part(self, rows: Range<usize>) -> Self {
        let values = self.values.slice(rows.start * self.columns..rows.end * self.columns);
        Self { values, rows: rows.len(), ..self }
    }

    #[inline(always)]
    pub(crate) fn get(self, row: usize, column: usize) -> f64 {
        self.values.get(row * self.columns + column)
    }

    /// Refuses a table with no rows or no columns.
    pub(crate) fn ensure_not_empty(self) -> Result<()> {
        ensure_not_empty(self.rows, self.columns)
    }

    /// Names the first cell that is NaN or infinite.
    pub(crate) fn ensure_finite(self, job: Job) -> Result<()> {
        let reason = "every value must be finite; drop its row or fill it in";
        self.ensure_cells(f64::is_finite, reason, job)
    }

    /// Names the first cell that is not `valid`, with `reason`.
    pub(crate) fn ensure_cells(
        self,
        valid: impl Fn(f64) -> bool + Sync,
        reason: &'static str,
        job: Job,
    ) -> Result<()> {
        let len = self.values.len();
        job.sized(len).for_each(blocks(len, 1 << 16), |block| {
            let cells = self.values.slice(block.clone());
            let found =
                with_slice!(cells, |cells| dispatch!(job.level, |_| first_invalid(cells, &valid)));
            found.map_or(Ok(()), |(offset, value)| {
                let (row, column) =
                    ((block.start + offset) / self.columns, (block.start + offset) % self.columns);
                Err(Error::InvalidCell { row, column, value, reason })
            })
        })
    }
}

pub(crate) fn ensure_not_empty(rows: usize, columns: usize) -> Result<()> {
    if rows == 0 || columns == 0 {
        let reason = format!("it is empty, with {rows} rows and {columns} columns");
        return Err(Error::argument("table", reason));
    }
    Ok(())
}

/// `0..len` in consecutive ranges of `size`; the last may be shorter.
pub(crate) fn blocks(
    len: usize,
    size: usize,
) -> impl ExactSizeIterator<Item = Range<usize>> + Clone + Send {
    (0..len).step_by(size).map(move |start| start..len.min(start + size))
}
