//! The rows as every algorithm here sees them: `f64`, of positive weight, and of length 1 under
//! cosine and Pearson distance. Each is made on demand, so the table is never copied.

use std::borrow::Cow;
use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};

use super::exact;
use super::observations::{Metric, Observations, Table};
use super::sparse::Outline;
use crate::distance::missing::first_undefined;
use crate::job::Job;
use crate::matrix::{blocks, widen, with_slice};
use crate::memory::{self, zeroed};
use crate::search::screen::length;
use crate::{Error, Matrix, Result, Values};

/// A vector this near to length 1 is left alone, so that normalising twice changes nothing.
const UNIT_TOLERANCE: f64 = 1e-13;

pub(super) struct Rows<'a> {
    pub given: Observations<'a>,
    pub len: usize,
    pub columns: usize,
    /// The table's rows of positive weight, unless that is all of them.
    present: Option<Vec<usize>>,
    /// `None` if all are 1.
    pub weights: Option<Cow<'a, [f64]>>,
    /// The shift and the factor that normalise each row. Empty under Euclidean distance.
    normalisers: Vec<[f64; 2]>,
    /// Multiplies differences before they are squared, so that sums of squares stay in range.
    pub zoom: f64,
    longest_stored: usize,
}

impl<'a> Rows<'a> {
    /// Checks everything but that the cells are finite, which callers learn as they read them.
    pub fn new(given: Observations<'a>, job: Job) -> Result<Self> {
        let (len, columns) = given.shape();
        if len == 0 || columns == 0 {
            let reason = format!("it is empty, with {len} rows and {columns} columns");
            return Err(Error::argument("table", reason));
        }
        let longest_stored = match given.table {
            Table::Dense(_) => columns,
            Table::Sparse(table) => (0..len).map(|row| table.row(row).0.len()).max().unwrap_or(0),
        };
        let (present, weights, normalisers) = (None, None, Vec::new());
        let mut rows =
            Self { given, len, columns, present, weights, normalisers, zoom: 1.0, longest_stored };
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
                let found = with_slice!(table.stored(row), cells =>
                    normaliser_of(cells.iter().map(|&cell| widen(cell)), metric));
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
        let table = self.given.table;
        let largest = job.sized(self.work()).map(self.blocks(), |block| {
            let mut largest = 0;
            dispatch!(job.level, _ => { for row in block.map(|row| self.position(row)) {
                // As integers, the bits of NaN and infinity rank above those of any number.
                largest = with_slice!(table.stored(row), cells =>
                    cells.iter().fold(largest, |most, &cell| most.max(widen(cell).abs().to_bits())));
                if largest >= f64::INFINITY.to_bits() {
                    table.ensure_finite(row)?;
                }
            }
            Ok(largest) })
        })?;
        let largest = f64::from_bits(largest.into_iter().max().unwrap_or(0));
        if self.normalisers.is_empty() && largest > 0.0 && !(1e-90..1e90).contains(&largest) {
            self.zoom = exact::zoom_to(350, largest);
        }
        Ok(())
    }

    pub fn is_sparse(&self) -> bool {
        matches!(self.given.table, Table::Sparse(_))
    }

    pub fn has_absent(&self) -> bool {
        self.present.is_some()
    }

    /// Where a row stands in the caller's table.
    #[inline(always)]
    pub fn position(&self, row: usize) -> usize {
        self.present.as_ref().map_or(row, |present| present[row])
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

    /// Consecutive rows of a dense table, one after another.
    #[inline(always)]
    pub fn run<'b>(&'b self, rows: Range<usize>, buffer: &'b mut Vec<f64>) -> &'b [f64] {
        let columns = self.columns;
        let is_plain = self.present.is_none() && self.normalisers.is_empty();
        let cells = self.given.table.values().slice(rows.start * columns..rows.end * columns);
        if let (Values::F64(cells), true) = (cells, is_plain) {
            return cells;
        }
        buffer.resize(cells.len(), 0.0);
        if is_plain {
            cells.copy_to(buffer);
        } else {
            for (row, point) in rows.zip(buffer.chunks_exact_mut(columns)) {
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
        with_slice!(self.given.table.stored(self.position(row)), cells => prefetch(cells));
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

    /// Whole rows, one after another.
    pub fn gather(&self, rows: &[usize]) -> Result<Vec<f64>> {
        let mut points = zeroed("the centres", rows.len(), self.columns)?;
        points.chunks_mut(self.columns).zip(rows).for_each(|(point, &row)| self.copy(row, point));
        Ok(points)
    }

    /// Checks the caller's centres, and normalises them like rows.
    pub fn adopt(&self, centres: Matrix, job: Job) -> Result<Vec<f64>> {
        let refuse = |reason: String| Err(Error::argument("centres", reason));
        let (count, columns, metric) = (centres.rows(), centres.columns(), self.given.metric);
        if !(1..=i32::MAX as usize).contains(&count) || columns != self.columns {
            let needed = self.columns;
            return refuse(format!(
                "there are {count} with {columns} variables, and at least one with {needed} is needed"
            ));
        }
        let mut points = memory::reserved("the centres", count, columns)?;
        with_slice!(centres.values(), cells => dispatch!(job.level, _ => {
            for (index, cells) in cells.chunks(columns).enumerate() {
                if let Some((_, value)) = first_undefined(cells) {
                    return refuse(format!("centre {index} holds {value}; every value must be finite"));
                }
                points.extend(cells.iter().map(|&cell| widen(cell)));
                if !normalise(&mut points[index * columns..], metric) {
                    return refuse(format!("centre {index} {}", no_direction(metric)));
                }
            }
            Ok(points)
        }))
    }

    /// Prepares centres for [`squared`](Self::squared).
    pub fn targets<'c>(&self, points: &'c [f64]) -> Targets<'c> {
        let sparse = points.chunks(self.columns).take_while(|_| self.is_sparse());
        Targets { points, columns: self.columns, outlines: sparse.map(Outline::new).collect() }
    }

    /// The zoomed, squared distance from a row to a centre.
    #[inline(always)]
    pub fn squared<S: Simd>(
        &self,
        simd: S,
        row: usize,
        (targets, centre): (&Targets, usize),
        buffer: &mut [f64],
    ) -> f64 {
        let (cells, point) = (self.stored(row, buffer), targets.point(centre));
        match self.indices(row) {
            None => exact::zoomed_squared(simd, cells, point, self.zoom),
            Some(indices) => targets.outlines[centre].squared(indices, cells, point, self.zoom),
        }
    }

    /// A [`squared`](Self::squared) distance in the caller's terms, or NaN if it is out of range.
    #[inline(always)]
    fn root(&self, squared: f64) -> f64 {
        match self.normalisers.is_empty() {
            false => 0.5 * squared,
            true if exact::SAFE_SQUARES.contains(&squared) => squared.sqrt() * self.zoom.recip(),
            true => f64::NAN,
        }
    }

    /// The distance from a row to a centre in the caller's terms: Euclidean, or 1 - cosine.
    #[inline(always)]
    pub fn distance<S: Simd>(
        &self,
        simd: S,
        row: usize,
        (targets, centre): (&Targets, usize),
        buffer: &mut [f64],
    ) -> f64 {
        let distance = self.root(self.squared(simd, row, (targets, centre), buffer));
        if !distance.is_nan() {
            return distance;
        }
        let (cells, point) = (self.stored(row, buffer), targets.point(centre));
        match self.indices(row) {
            None => exact::careful_distance(cells, point),
            Some(indices) => length(targets.outlines[centre].offsets(indices, cells, point)),
        }
    }

    /// Calls `visit(item, squared)` for each `(item, row, centre)`, with the row's
    /// [`squared`](Self::squared) distance to that centre.
    #[inline(always)]
    pub fn for_each_squared<S: Simd, Item>(
        &self,
        simd: S,
        pairs: impl Iterator<Item = (Item, usize, usize)>,
        targets: &Targets,
        mut visit: impl FnMut(Item, f64),
    ) {
        let is_plain = self.present.is_none() && self.normalisers.is_empty() && self.zoom == 1.0;
        if let (Table::Dense(table), true) = (self.given.table, is_plain) {
            // Asking all of that for each row would take longer than measuring a short one.
            return with_slice!(table.values(), cells => for (item, row, centre) in pairs {
                let point = &cells[row * self.columns..][..self.columns];
                visit(item, exact::squared(simd, point, targets.point(centre)));
            });
        }
        let mut buffer = self.buffer();
        for (item, row, centre) in pairs {
            visit(item, self.squared(simd, row, (targets, centre), &mut buffer));
        }
    }

    /// The [`distance`](Self::distance) to its own centre of each row from `first` on.
    pub fn measure(
        &self,
        first: usize,
        targets: &Targets,
        labels: &[u32],
        distances: &mut [f64],
        job: Job,
    ) {
        let pairs = distances.iter_mut().zip(first..).zip(labels);
        let pairs = pairs.map(|((distance, row), &label)| (distance, row, label as usize));
        dispatch!(job.level, simd => {
            self.for_each_squared(simd, pairs, targets, |distance, squared| *distance = squared);
        });
        dispatch!(job.level, simd => {
            distances.iter_mut().for_each(|distance| *distance = self.root(*distance));
            if first_undefined(distances).is_some() {
                let (mut buffer, rows) = (self.buffer(), (first..).zip(labels).zip(distances));
                for ((row, &label), distance) in rows.filter(|(_, distance)| distance.is_nan()) {
                    *distance = self.distance(simd, row, (targets, label as usize), &mut buffer);
                }
            }
        });
    }

    /// Each row's [`distance`](Self::distance) to its own centre.
    pub fn distances(&self, centres: &[f64], labels: &[u32], job: Job) -> Result<Vec<f64>> {
        let (targets, mut distances) =
            (self.targets(centres), zeroed("the distances", self.len, 1)?);
        let tasks = self.blocks().zip(distances.chunks_mut(self.block_len()));
        job.sized(self.work()).for_each(tasks, |(block, distances)| {
            self.measure(block.start, &targets, &labels[block], distances, job);
            Ok(())
        })?;
        Ok(distances)
    }

    /// The weighted sum of the rows' zoomed, squared distances to their own centres.
    pub fn cost(&self, centres: &[f64], labels: &[u32], job: Job) -> Result<f64> {
        let targets = self.targets(centres);
        let costs = job.sized(self.work()).map(self.blocks(), |block| {
            let (pairs, mut cost) = (block.map(|row| (row, row, labels[row] as usize)), 0.0);
            dispatch!(job.level, simd => {
                self.for_each_squared(simd, pairs, &targets, |row, squared| cost += self.weight(row) * squared);
            });
            Ok(cost)
        })?;
        Ok(costs.iter().sum())
    }

    /// How far the [`cost`](Self::cost) falls when `before` gives way to `after`.
    pub fn saving(&self, centres: &[f64], before: &[u32], after: &[u32], job: Job) -> Result<f64> {
        let targets = self.targets(centres);
        let savings = job.sized(self.work() / 8).map(self.blocks(), |block| {
            let (mut buffer, mut saving) = (self.buffer(), 0.0);
            dispatch!(job.level, simd => for row in block.filter(|&row| before[row] != after[row]) {
                let old = self.squared(simd, row, (&targets, before[row] as usize), &mut buffer);
                let new = self.squared(simd, row, (&targets, after[row] as usize), &mut buffer);
                saving += self.weight(row) * (old - new);
            });
            Ok(saving)
        })?;
        Ok(savings.iter().sum())
    }

    /// A [`cost`](Self::cost) in the caller's terms.
    pub fn inertia(&self, cost: f64) -> f64 {
        if self.normalisers.is_empty() { cost / self.zoom / self.zoom } else { 0.5 * cost }
    }
}

/// Starts to load `cells`, or enough of them for the processor to carry on by itself.
#[inline(always)]
pub(super) fn prefetch<T>(cells: &[T]) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..size_of_val(cells).min(1024) + cells.as_ptr().addr() % 64).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        let address = cells.as_ptr().cast::<i8>().wrapping_add(offset);
        // SAFETY: every x86-64 processor has the instruction, and it never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(address) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = cells;
}

/// Centres, with what a sparse row needs to measure itself against them.
pub(super) struct Targets<'c> {
    points: &'c [f64],
    columns: usize,
    /// Empty if the table is dense.
    pub outlines: Vec<Outline>,
}

impl<'c> Targets<'c> {
    #[inline(always)]
    pub fn point(&self, centre: usize) -> &'c [f64] {
        &self.points[centre * self.columns..][..self.columns]
    }
}

fn normaliser_of(
    cells: impl ExactSizeIterator<Item = f64> + Clone,
    metric: Metric,
) -> Option<[f64; 2]> {
    let mut shift = 0.0;
    if metric == Metric::Pearson {
        // Summing offsets from the first cell makes a constant row exactly zero.
        let first = cells.clone().next()?;
        shift = first + cells.clone().map(|cell| cell - first).sum::<f64>() / cells.len() as f64;
    }
    let factor = length(cells.map(move |cell| cell - shift)).recip();
    (factor.is_finite() && factor > 0.0).then_some([shift, factor])
}

/// Makes a centre of `point` under `metric`, unless it has no direction.
pub(super) fn normalise(point: &mut [f64], metric: Metric) -> bool {
    if metric == Metric::Euclidean {
        return true;
    }
    let Some([shift, factor]) = normaliser_of(point.iter().copied(), metric) else { return false };
    if shift.abs().max((factor - 1.0).abs()) > UNIT_TOLERANCE {
        point.iter_mut().for_each(|cell| *cell = (*cell - shift) * factor);
    }
    true
}

fn no_direction(metric: Metric) -> &'static str {
    match metric {
        Metric::Pearson => {
            "is constant, so its correlation with anything is undefined; drop it, or use another metric"
        }
        _ => {
            "is all zeros, so its cosine with anything is undefined; drop it, or use another metric"
        }
    }
}
