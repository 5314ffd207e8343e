//! What the caller asks to have clustered.

use std::ops::Range;
use std::str::FromStr;

use crate::{Error, Matrix, Real, Result, Values};

/// How k-means compares a row with a centre.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Metric {
    /// Centres are means, and a row costs its squared distance.
    #[default]
    Euclidean,
    /// Centres are mean directions of length 1, and a row costs 1 - cosine.
    Cosine,
    /// Cosine after each row's mean is subtracted, so that a row costs 1 - r.
    Pearson,
}

impl FromStr for Metric {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "euclidean" | "sqeuclidean" => Ok(Self::Euclidean),
            "cosine" => Ok(Self::Cosine),
            "pearson" | "correlation" => Ok(Self::Pearson),
            _ => Err(Error::argument(
                "metric",
                format!("k-means takes 'euclidean', 'cosine' or 'pearson', not '{name}'"),
            )),
        }
    }
}

/// A borrowed table in compressed sparse row form.
///
/// ```
/// // [[0, 7, 0], [5, 0, 6]]
/// let table = clustrs::kmeans::Sparse::new(&[7.0, 5.0, 6.0], &[1, 0, 2], &[0, 1, 3], 3)?;
/// # Ok::<(), clustrs::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Sparse<'a> {
    values: Values<'a>,
    indices: &'a [u32],
    starts: &'a [usize],
    columns: usize,
}

impl<'a> Sparse<'a> {
    /// Row `i` has `values[starts[i]..starts[i + 1]]`, in the columns that `indices` gives.
    ///
    /// # Errors
    /// Unless `starts` rises from 0 to the number of values, and each row's indices rise strictly
    /// and stay below `columns`.
    pub fn new<T: Real>(
        values: &'a [T],
        indices: &'a [u32],
        starts: &'a [usize],
        columns: usize,
    ) -> Result<Self> {
        let spans_all = starts.first() == Some(&0) && starts.last() == Some(&values.len());
        if !spans_all || !starts.is_sorted() || indices.len() != values.len() {
            let reason = "the rows' starts must rise from 0 to the number of values and of indices";
            return Err(Error::argument("sparse table", reason));
        }
        let table = Self { values: T::values(values), indices, starts, columns };
        if table.is_well_formed() {
            return Ok(table);
        }
        let is_broken = |&row: &usize| {
            let indices = table.row(row).0;
            !indices.is_sorted_by(|a, b| a < b)
                || indices.last().is_some_and(|&last| last as usize >= columns)
        };
        let reason = "has column indices that are out of range, repeated or out of order";
        (0..table.rows())
            .find(is_broken)
            .map_or(Ok(table), |row| Err(Error::InvalidRow { row, reason }))
    }

    /// With no branch for each row, as short rows would mispredict it.
    fn is_well_formed(self) -> bool {
        let Self { indices, starts, columns, .. } = self;
        let Some(last) = indices.len().checked_sub(1) else { return true };
        let falls_at = |&&[start, end]: &&[usize; 2]| {
            let (before, first) =
                (indices[start.wrapping_sub(1).min(last)], indices[start.min(last)]);
            (0 < start) & (start < end) & (before >= first)
        };
        let between_rows = starts.array_windows().filter(falls_at).count();
        let in_all = indices.array_windows().filter(|[a, b]| a >= b).count();
        let most = u32::try_from(columns.saturating_sub(1)).unwrap_or(u32::MAX);
        in_all == between_rows
            && columns > 0
            && indices.iter().fold(true, |all, &index| all & (index <= most))
    }

    fn rows(self) -> usize {
        self.starts.len() - 1
    }

    pub(super) fn longest_row(self) -> usize {
        self.starts.array_windows().fold(0, |longest, [start, end]| longest.max(end - start))
    }

    #[inline(always)]
    pub(super) fn row(self, row: usize) -> (&'a [u32], Values<'a>) {
        let span = self.starts[row]..self.starts[row + 1];
        (&self.indices[span.clone()], self.values.slice(span))
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Table<'a> {
    Dense(Matrix<'a>),
    Sparse(Sparse<'a>),
}

impl<'a> Table<'a> {
    pub fn shape(self) -> (usize, usize) {
        match self {
            Self::Dense(table) => (table.rows(), table.columns()),
            Self::Sparse(table) => (table.rows(), table.columns),
        }
    }

    /// The cells that are stored.
    pub fn values(self) -> Values<'a> {
        match self {
            Self::Dense(table) => table.values(),
            Self::Sparse(table) => table.values,
        }
    }

    /// The cells that are stored for one row.
    #[inline(always)]
    pub fn stored(self, row: usize) -> Values<'a> {
        self.stored_run(row..row + 1)
    }

    /// The same for consecutive rows.
    #[inline(always)]
    pub fn stored_run(self, rows: Range<usize>) -> Values<'a> {
        self.values().slice(match self {
            Self::Dense(table) => rows.start * table.columns()..rows.end * table.columns(),
            Self::Sparse(table) => table.starts[rows.start]..table.starts[rows.end],
        })
    }

    /// Names the row's first cell that is NaN or infinite.
    pub fn ensure_finite(self, row: usize) -> Result<()> {
        let cells = self.stored(row);
        let Some(cell) = (0..cells.len()).find(|&cell| !cells.get(cell).is_finite()) else {
            return Ok(());
        };
        let column = match self {
            Self::Dense(_) => cell,
            Self::Sparse(table) => table.row(row).0[cell] as usize,
        };
        let reason = "k-means needs finite values; drop or fill in missing ones first";
        Err(Error::InvalidCell { row, column, value: cells.get(cell), reason })
    }
}

/// A dense or sparse table, with its rows' weights and the metric. It is read in place.
///
/// ```
/// use clustrs::kmeans::{Metric, Observations};
///
/// let table = clustrs::Matrix::new(&[1.0_f32, 0.0, 3.0, 4.0], 2, 2)?;
/// let rows = Observations::from(table).with_metric(Metric::Cosine).with_weights(&[1.0, 2.5]);
/// # Ok::<(), clustrs::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Observations<'a> {
    pub(super) table: Table<'a>,
    pub(super) weights: Option<&'a [f64]>,
    pub(super) metric: Metric,
}

impl<'a> Observations<'a> {
    /// Counts each row that many times. A row of weight 0 gets a label and affects nothing else.
    pub fn with_weights(self, weights: &'a [f64]) -> Self {
        Self { weights: Some(weights), ..self }
    }

    /// Replaces the default, [`Metric::Euclidean`].
    pub fn with_metric(self, metric: Metric) -> Self {
        Self { metric, ..self }
    }

    /// The numbers of rows and of columns.
    pub fn shape(self) -> (usize, usize) {
        self.table.shape()
    }

    pub(super) fn unweighted(self) -> Self {
        Self { weights: None, ..self }
    }
}

impl<'a> From<Matrix<'a>> for Observations<'a> {
    fn from(table: Matrix<'a>) -> Self {
        Self { table: Table::Dense(table), weights: None, metric: Metric::Euclidean }
    }
}

impl<'a> From<Sparse<'a>> for Observations<'a> {
    fn from(table: Sparse<'a>) -> Self {
        Self { table: Table::Sparse(table), weights: None, metric: Metric::Euclidean }
    }
}
