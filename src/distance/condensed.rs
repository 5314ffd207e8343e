//! SciPy's condensed form: the upper triangle of a distance matrix, row by row.

use std::ops::Range;

use crate::job::Job;
use crate::matrix::{blocks, with_slice};
use crate::simd::first_invalid;
use crate::{Error, Real, Result, Values};

/// A borrowed vector of all pairwise distances, in the order (0,1), (0,2), ..., (1,2), ...
///
/// ```
/// let distances = clustrs::distance::Condensed::new(&[7.0, 24.0, 27.0])?;
/// assert_eq!((distances.rows(), distances.get(2, 0)), (3, 24.0));
/// # Ok::<(), clustrs::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Condensed<'a> {
    values: Values<'a>,
    rows: usize,
}

impl<'a> Condensed<'a> {
    /// Views `distances` as those between the rows of a table. An empty slice stands for one row.
    ///
    /// # Errors
    /// Unless the length is `n (n - 1) / 2` for some `n`.
    pub fn new<T: Real>(distances: &'a [T]) -> Result<Self> {
        Self::from_values(T::values(distances))
    }

    pub(crate) fn from_values(values: Values<'a>) -> Result<Self> {
        Ok(Self { values, rows: rows_for(values.len())? })
    }

    /// The number of observations.
    pub fn rows(self) -> usize {
        self.rows
    }

    /// The distances.
    pub fn values(self) -> Values<'a> {
        self.values
    }

    /// The distance between two rows, in either order.
    ///
    /// # Panics
    /// If either is not below [`rows`](Self::rows).
    #[inline]
    pub fn get(self, first: usize, second: usize) -> f64 {
        let (low, high) = (first.min(second), first.max(second));
        assert!(high < self.rows, "row out of range");
        if low == high { 0.0 } else { self.values.get(pair_index(self.rows, low, high)) }
    }

    /// The distances from `row` to every later row.
    #[inline(always)]
    pub(crate) fn after(self, row: usize) -> Values<'a> {
        self.values.slice(row_span(self.rows, row..row + 1))
    }

    /// Names the first pair whose distance is not `valid`, with `reason`.
    pub(crate) fn ensure(
        self,
        valid: impl Fn(f64) -> bool + Sync,
        reason: &'static str,
        job: Job,
    ) -> Result<()> {
        job.sized(self.values.len()).for_each(blocks(self.rows, 16), |rows| {
            for first in rows {
                let later = self.after(first);
                if let Some((offset, value)) =
                    with_slice!(later, |later| first_invalid(later, &valid))
                {
                    return Err(Error::InvalidDistance {
                        first,
                        second: first + 1 + offset,
                        value,
                        reason,
                    });
                }
            }
            Ok(())
        })
    }
}

/// `rows (rows - 1) / 2`, or `usize::MAX` if that overflows.
pub(crate) fn pair_count(rows: usize) -> usize {
    rows.checked_mul(rows.saturating_sub(1)).map_or(usize::MAX, |twice| twice / 2)
}

/// Where the pair `low < high` is stored.
#[inline(always)]
pub(crate) fn pair_index(rows: usize, low: usize, high: usize) -> usize {
    row_start(rows, low) + (high - low - 1)
}

/// Where the distances from each of `block` to all later rows are stored.
#[inline(always)]
pub(crate) fn row_span(rows: usize, block: Range<usize>) -> Range<usize> {
    row_start(rows, block.start)..row_start(rows, block.end)
}

#[inline(always)]
fn row_start(rows: usize, row: usize) -> usize {
    row * (2 * rows - row).saturating_sub(1) / 2
}

pub(crate) fn rows_for(pairs: usize) -> Result<usize> {
    let rows = pairs.saturating_mul(2).isqrt() + 1;
    if pair_count(rows) != pairs {
        let reason = format!(
            "{pairs} values are not the n (n - 1) / 2 distances between n rows; \
             to cluster them as observations, pass them as one column, x[:, None]"
        );
        return Err(Error::argument("condensed distances", reason));
    }
    Ok(rows)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_pointer_width = "64")]
    fn indices_pass_the_32_bit_limits() {
        for (rows, pairs) in
            [(46_342, 1_073_767_311), (65_537, 2_147_516_416), (100_000, 4_999_950_000)]
        {
            assert_eq!(pair_count(rows), pairs);
            assert_eq!(pair_index(rows, rows - 2, rows - 1), pairs - 1);
            assert_eq!(rows_for(pairs), Ok(rows));
            assert!(rows_for(pairs + 1).is_err());
        }
    }
}
