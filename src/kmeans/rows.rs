//! The rows as every algorithm here sees them: `f64`, of positive weight, and of length 1 under
//! cosine and Pearson distance. Each is made on demand, so the table is never copied.

use std::borrow::Cow;
use std::ops::Range;

use super::direction::{no_direction, normalise, normaliser_of};
use super::exact;
use super::observations::{Metric, Observations, Sparse, Table};
use crate::job::Job;
use crate::matrix::{blocks, ensure_not_empty, widen, with_slice};
use crate::memory::{self, zeroed};
use crate::simd::dispatch;
use crate::{Error, Matrix, Result, Values};

pub(super) struct Rows<'a> {
    pub given: Observations<'a>,
    pub len: usize,
    pub columns: usize,
    /// The table's rows of positive weight, unless that is all of them.
    pub present: Option<Vec<usize>>,
    /// `None` if all are 1.
    pub weights: Option<Cow<'a, [f64]>>,
    /// The shift and the factor that normalise each row. Empty under Euclidean distance.
    pub normalisers: Vec<[f64; 2]>,
    /// Multiplies differences before they are squared, so that sums of squares stay in range.
    pub zoom: f64,
    longest_stored: usize,
    is_inspected: bool,
}

impl<'a> Rows<'a> {
    /// Checks everything but that the cells are finite, which callers learn as they read them.
    pub fn new(given: Observations<'a>, job: Job) -> Result<Self> {
        let (len, columns) = given.shape();
        ensure_not_empty(len, columns)?;
        let longest_stored = match given.table {
            Table::Dense(_) => columns,
            Table::Sparse(table) => table.longest_row(),
        };
        let (present, weights, normalisers) = (None, None, Vec::new());
        let mut rows = Self {
            given,
            len,
            columns,
            present,
            weights,
            normalisers,
            zoom: 1.0,
            longest_stored,
            is_inspected: false,
        };
        if let Some(weights) = given.weights {
            rows.weigh(weights)?;
        }
        if given.metric != Metric::Euclidean {
            rows.normalisers = rows.find_normalisers(job)?;
        }
        Ok(rows)
    }

    fn weigh(&mut self, weights: &'a [f64]) -> Result<()> {
        let refuse = |reason: String| Err(Error::argument("weights", reason));
        if weights.len() != self.len {
            return refuse(format!("there are {} for {} observations", weights.len(), self.len));
        }
        if let Some(row) = weights.iter().position(|weight| !(0.0..f64::INFINITY).contains(weight))
        {
            return refuse(format!(
                "row {row} has {}; each must be finite and not negative",
                weights[row]
            ));
        }
        let total: f64 = weights.iter().sum();
        if total != 0.0 && !(1e-60..1e60).contains(&total) {
            return refuse(format!("they add up to {total:e}; rescale them to be nearer to 1"));
        }
        let mut weights = Cow::Borrowed(weights);
        if weights.contains(&0.0) {
            let mut present = memory::collect(0..self.len)?;
            present.retain(|&row| weights[row] > 0.0);
            weights = memory::collect(present.iter().map(|&row| weights[row]))?.into();
            (self.len, self.present) = (present.len(), Some(present));
        }
        self.weights = weights.iter().any(|&weight| weight != 1.0).then_some(weights);
        Ok(())
    }

    fn find_normalisers(&self, job: Job) -> Result<Vec<[f64; 2]>> {
        let Observations { table, metric, .. } = self.given;
        if self.is_sparse() && metric == Metric::Pearson {
            let reason = "centring would make a sparse table dense; use cosine, or a dense table";
            return Err(Error::argument("metric", reason));
        }
        let mut normalisers = zeroed("the rows' lengths", self.len, 1)?;
        let tasks = self.blocks().zip(normalisers.chunks_mut(self.block_len()));
        job.sized(self.work()).for_each(tasks, |(block, normalisers)| {
            for (row, normaliser) in block.map(|row| self.position(row)).zip(normalisers) {
                let found = with_slice!(table.stored(row), |cells| normaliser_of(
                    cells.iter().map(|&cell| widen(cell)),
                    metric
                ));
                *normaliser = found.ok_or_else(|| {
                    let undefined = Error::InvalidRow { row, reason: no_direction(metric) };
                    table.ensure_finite(row).err().unwrap_or(undefined)
                })?;
            }
            Ok(())
        })?;
        Ok(normalisers)
    }

    /// Names the first cell that is not finite, and sets [`zoom`](Self::zoom).
    pub fn inspect(&mut self, job: Job) -> Result<()> {
        if self.is_inspected {
            return Ok(());
        }
        let table = self.given.table;
        let largest = job.sized(self.work()).map(self.blocks(), |block| {
            // As integers, the bits of NaN and infinity rank above those of any number.
            let top_bits = |cells: Values| {
                with_slice!(cells, |cells| dispatch!(job.level, |_| cells
                    .iter()
                    .fold(0, |most, &cell| most.max(widen(cell).abs().to_bits()))))
            };
            let mut positions = block.clone().map(|row| self.position(row));
            let largest = match self.present.is_none().then(|| table.stored_run(block)) {
                Some(cells) => top_bits(cells),
                None => positions.clone().map(|row| top_bits(table.stored(row))).fold(0, u64::max),
            };
            if largest >= f64::INFINITY.to_bits() {
                positions.try_for_each(|row| table.ensure_finite(row))?;
            }
            Ok(largest)
        })?;
        let largest = f64::from_bits(largest.into_iter().max().unwrap_or(0));
        if self.normalisers.is_empty() && largest > 0.0 && !(1e-90..1e90).contains(&largest) {
            self.zoom = exact::zoom_to(350, largest);
        }
        self.is_inspected = true;
        Ok(())
    }

    pub fn is_sparse(&self) -> bool {
        matches!(self.given.table, Table::Sparse(_))
    }

    /// Whether [`Products`](super::sparse::Products) give their zoomed distances.
    pub fn has_products(&self) -> bool {
        self.is_sparse() && self.zoom == 1.0
    }

    pub fn has_absent(&self) -> bool {
        self.present.is_some()
    }

    /// Where a row stands in the caller's table.
    #[inline(always)]
    pub fn position(&self, row: usize) -> usize {
        self.present.as_ref().map_or(row, |present| present[row])
    }

    /// The inverse of [`position`](Self::position).
    pub fn at_position(&self, position: usize) -> Option<usize> {
        match &self.present {
            Some(present) => present.binary_search(&position).ok(),
            None => (position < self.len).then_some(position),
        }
    }

    #[inline(always)]
    pub fn weight(&self, row: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[row])
    }

    /// About the operations in one pass over a row.
    pub fn row_work(&self) -> usize {
        self.given.table.values().len() / self.given.shape().0 + 8
    }

    pub fn work(&self) -> usize {
        self.len * self.row_work()
    }

    /// The rows in one task of a pass. It depends on the shape alone, as sums over blocks must.
    pub fn block_len(&self) -> usize {
        ((1 << 17) / self.row_work()).max(1).next_multiple_of(64)
    }

    pub fn blocks(&self) -> impl ExactSizeIterator<Item = Range<usize>> + Send + use<> {
        blocks(self.len, self.block_len())
    }

    /// Room for [`stored`](Self::stored).
    pub fn buffer(&self) -> Vec<f64> {
        vec![0.0; self.longest_stored]
    }

    /// The cells that are stored for a row: all of them, if the table is dense.
    #[inline(always)]
    pub fn stored<'b>(&'b self, row: usize, buffer: &'b mut [f64]) -> &'b [f64] {
        match self.given.table.stored(self.position(row)) {
            Values::F64(cells) if self.normalisers.is_empty() => cells,
            cells => {
                self.make(row, &mut buffer[..cells.len()]);
                &buffer[..cells.len()]
            }
        }
    }

    #[inline(always)]
    fn make(&self, row: usize, cells: &mut [f64]) {
        self.given.table.stored(self.position(row)).copy_to(cells);
        if let Some(&[shift, factor]) = self.normalisers.get(row) {
            for cell in cells {
                *cell = (*cell - shift) * factor;
            }
        }
    }

    /// The cells of consecutive rows, if the table is dense and has them just as they are needed.
    #[inline(always)]
    pub fn as_given(&self, rows: Range<usize>) -> Option<Values<'a>> {
        (!self.is_sparse() && self.is_as_given()).then(|| self.given.table.stored_run(rows))
    }

    /// The whole table, if it is sparse and has the rows just as they are needed.
    pub fn sparse_as_given(&self) -> Option<Sparse<'a>> {
        match self.given.table {
            Table::Sparse(table) if self.is_as_given() => Some(table),
            _ => None,
        }
    }

    #[inline(always)]
    fn is_as_given(&self) -> bool {
        self.present.is_none() && self.normalisers.is_empty()
    }

    /// Consecutive rows of a dense table, one after another.
    #[inline(always)]
    pub fn run<'b>(&'b self, rows: Range<usize>, buffer: &'b mut Vec<f64>) -> &'b [f64] {
        let given = self.as_given(rows.clone());
        if let Some(Values::F64(cells)) = given {
            return cells;
        }
        buffer.resize(rows.len() * self.columns, 0.0);
        if let Some(cells) = given {
            cells.copy_to(buffer);
        } else {
            for (row, point) in rows.zip(buffer.chunks_exact_mut(self.columns)) {
                self.make(row, point);
            }
        }
        buffer
    }

    /// Copies scattered rows of a dense table, one after another.
    #[inline(always)]
    pub fn gather_dense(&self, rows: &[u32], points: &mut [f64]) {
        let ahead = self.prefetch_distance();
        for (index, (&row, point)) in
            rows.iter().zip(points.chunks_exact_mut(self.columns)).enumerate()
        {
            if let Some(&later) = rows.get(index + ahead) {
                self.prefetch(later as usize);
            }
            self.make(row as usize, point);
        }
    }

    /// How many scattered rows to have on their way at once.
    pub fn prefetch_distance(&self) -> usize {
        (320 / self.row_work()).clamp(3, 16)
    }

    /// Starts to load a row that is needed soon.
    #[inline(always)]
    pub fn prefetch(&self, row: usize) {
        with_slice!(self.given.table.stored(self.position(row)), |cells| memory::prefetch_all(
            cells
        ));
    }

    /// The columns of the cells that are stored for a row, if the table is sparse.
    #[inline(always)]
    pub fn indices(&self, row: usize) -> Option<&'a [u32]> {
        match self.given.table {
            Table::Dense(_) => None,
            Table::Sparse(table) => Some(table.row(self.position(row)).0),
        }
    }

    /// Copies a whole row, zeros included.
    pub fn copy(&self, row: usize, point: &mut [f64]) {
        let Some(indices) = self.indices(row) else { return self.make(row, point) };
        let mut buffer = self.buffer();
        let cells = self.stored(row, &mut buffer);
        point.fill(0.0);
        indices.iter().zip(cells).for_each(|(&column, &cell)| point[column as usize] = cell);
    }

    /// A whole row, in `buffer` if it has to be made. That has a cell for each column.
    #[inline(always)]
    pub fn dense<'b>(&'b self, row: usize, buffer: &'b mut [f64]) -> &'b [f64] {
        if !self.is_sparse() {
            return self.stored(row, buffer);
        }
        self.copy(row, buffer);
        buffer
    }

    /// Whole rows, one after another.
    pub fn gather(&self, rows: &[usize]) -> Result<Vec<f64>> {
        let mut points = zeroed("the centres", rows.len(), self.columns)?;
        points.chunks_mut(self.columns).zip(rows).for_each(|(point, &row)| self.copy(row, point));
        Ok(points)
    }

    /// The caller's centres, checked and normalised like these rows.
    pub fn adopt<'c>(&self, centres: Matrix<'c>, job: Job) -> Result<Cow<'c, [f64]>> {
        adopt(centres, self.columns, self.given.metric, job)
    }
}

/// Refuses the caller's centres unless they are finite and have the `needed` columns.
pub(super) fn ensure_usable(centres: Matrix, needed: usize, job: Job) -> Result<()> {
    let (count, columns) = (centres.rows(), centres.columns());
    if !(1..=i32::MAX as usize).contains(&count) || columns != needed {
        let reason = format!(
            "there are {count} with {columns} variables, and at least one with {needed} is needed"
        );
        return Err(Error::argument("centres", reason));
    }
    centres.ensure_finite(job).map_err(|error| match error {
        Error::InvalidCell { row, value, .. } => {
            let reason = format!("centre {row} holds {value}; every value must be finite");
            Error::argument("centres", reason)
        }
        error => error,
    })
}

/// Checks the caller's centres, and normalises them like rows.
pub(crate) fn adopt<'c>(
    centres: Matrix<'c>,
    columns: usize,
    metric: Metric,
    job: Job,
) -> Result<Cow<'c, [f64]>> {
    ensure_usable(centres, columns, job)?;
    let (count, cells) = (centres.rows(), centres.values());
    if let (Values::F64(cells), Metric::Euclidean) = (cells, metric) {
        return Ok(Cow::Borrowed(cells));
    }
    let mut points = memory::reserved("the centres", count, columns)?;
    with_slice!(cells, |cells| dispatch!(job.level, |_| {
        points.extend(cells.iter().map(|&cell| widen(cell)))
    }));
    match points.chunks_mut(columns).position(|point| !normalise(point, metric)) {
        Some(index) => {
            Err(Error::argument("centres", format!("centre {index} {}", no_direction(metric))))
        }
        None => Ok(Cow::Owned(points)),
    }
}
