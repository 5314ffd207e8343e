//! Each metric as a way to prepare a row and to fill a tile.

pub(crate) mod angle;
pub(super) mod binary;
pub(super) mod elementary;
pub(super) mod inversions;
pub(super) mod kendall;
pub(super) mod mahalanobis;
pub(crate) mod norm;
pub(super) mod ratio;
pub(super) mod standardised;

use std::sync::Arc;

use fearless_simd::{Level, f64x8, prelude::*};

pub(crate) use self::elementary::unit_scale;
use super::Metric;
use super::points::{Line, PANEL};
use super::term::{Term, Weighted};
use super::tile::{QUAD, Tile};
use crate::job::Job;
use crate::matrix::{blocks, widen, with_slice};
use crate::simd::dispatch;
use crate::{Error, Matrix, Result, Values};

/// A metric fitted to its tables.
pub(crate) trait Kernel: Send + Sync {
    /// The length of a prepared row.
    fn features(&self) -> usize;

    /// Writes the features of the row `cells`, which it may overwrite, and returns its *norm*: one
    /// number for [`Tile::finish`]. A NaN makes every distance from the row NaN.
    fn prepare(&self, cells: &mut [f64], features: &mut [f64], level: Level) -> f64;

    fn preparation(&self) -> Preparation {
        Preparation::ByRow
    }

    /// Turns the cells of a whole panel, which are its last lines, into its features and returns its
    /// norms, just as [`prepare`](Self::prepare) would; or else leaves its rows to that.
    fn prepare_panel(&self, _: &mut [Line], _: Level) -> Option<[f64; PANEL]> {
        None
    }

    /// Computes the tile's distances, which must keep their bits if the two rows swap.
    fn fill(&self, tile: &mut Tile);

    /// What each column's gap is multiplied by, for a metric that has worked that out itself.
    fn factors(&self) -> Vec<f64> {
        Vec::new()
    }

    /// Roughly the work of one pair, counting 1 for a column under Euclidean distance.
    fn cost(&self) -> usize {
        self.features()
    }

    /// The rows of a tile that it computes together, wanted or not.
    fn rows_at_once(&self) -> usize {
        QUAD
    }

    /// Like [`cost`](Self::cost), for preparing one row.
    fn preparation_cost(&self) -> usize {
        self.features()
    }
}

/// The quickest way to prepare many rows.
pub(crate) enum Preparation {
    /// [`Kernel::prepare`] is [`copy_row`].
    Copy,
    ByPanel,
    ByRow,
}

/// The kernel of `metric` for distances among the rows of `tables`.
pub(crate) fn fit(metric: &Metric, tables: &[Matrix], job: Job) -> Result<Arc<dyn Kernel>> {
    let columns = tables[0].columns();
    if let Some(other) = tables.iter().find(|table| table.columns() != columns) {
        let reason = format!("one has {columns} columns and the other {}", other.columns());
        return Err(Error::argument("tables", reason));
    }
    metric.validate(columns, job.level)?;
    let (metric, weights) = metric.split_weights();
    let shape = Columns { count: columns, weights: weights.map(<[f64]>::to_vec) };
    if let Some((p, r)) = metric.exponents() {
        return Ok(Arc::new(norm::Norm::new(p, r, shape, Extent::of_tables(tables, job)?)));
    }
    let binary = || Ok::<_, Error>(weights.is_none() && Extent::of_tables(tables, job)?.binary);
    Ok(match metric {
        Metric::Cosine => Arc::new(angle::Angle::new(angle::Origin::Zero, shape)),
        Metric::Correlation => Arc::new(angle::Angle::new(angle::Origin::Mean, shape)),
        Metric::Spearman => Arc::new(angle::Angle::new(angle::Origin::MeanRank, shape)),
        Metric::Kendall => kendall::kernel(columns),
        Metric::SEuclidean { variances } => {
            Arc::new(standardised::Standardised::new(variances.as_deref(), tables, tables, job)?)
        }
        Metric::Mahalanobis { inverse_covariance } => {
            Arc::new(mahalanobis::Mahalanobis::new(inverse_covariance.as_deref(), tables, job)?)
        }
        Metric::BrayCurtis => {
            Arc::new(ratio::Ratio { form: ratio::Form::BrayCurtis, columns: shape })
        }
        Metric::Canberra => Arc::new(ratio::Ratio { form: ratio::Form::Canberra, columns: shape }),
        Metric::JensenShannon => Arc::new(ratio::JensenShannon { columns }),
        Metric::Hamming | Metric::Dice if !binary()? => {
            Arc::new(binary::RawValues { metric: metric.clone(), columns: shape })
        }
        _ => Arc::new(binary::Counts::new(metric.clone(), shape, job.level)),
    })
}

/// The table's columns, and their weights if any.
struct Columns {
    count: usize,
    weights: Option<Vec<f64>>,
}

impl Columns {
    fn sum<const N: usize>(&self, tile: &mut Tile, term: impl Term<1, N>) {
        match &self.weights {
            None => tile.sum(term, self.count),
            Some(weights) => tile.sum(Weighted(term, weights), self.count),
        }
    }

    fn weight(&self, column: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[column])
    }

    fn total_weight(&self) -> f64 {
        total_weight(self.weights.as_deref(), self.count)
    }
}

pub(super) fn total_weight(weights: Option<&[f64]>, columns: usize) -> f64 {
    weights.map_or(columns as f64, |weights| weights.iter().sum())
}

/// The largest magnitude in `cells`, or NaN if one is NaN.
#[inline(always)]
pub(crate) fn largest_magnitude(cells: &[f64]) -> f64 {
    // Magnitudes order as their bits do, with NaN on top; and an integer maximum vectorises.
    f64::from_bits(
        cells.iter().fold(0, |top: i64, cell| top.max(cell.abs().to_bits() as i64)) as u64
    )
}

/// Prepares a row by copying it. Its norm is its largest magnitude.
fn copy_row(cells: &[f64], features: &mut [f64], level: Level) -> f64 {
    features.copy_from_slice(cells);
    dispatch!(level, |_| largest_magnitude(cells))
}

/// What kind of numbers the tables hold, NaN aside.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    /// The least magnitude above zero.
    pub smallest: f64,
    pub largest: f64,
    /// Whether all are 0 or 1.
    pub binary: bool,
}

impl Extent {
    pub fn of_tables(tables: &[Matrix], job: Job) -> Result<Self> {
        Self::of(tables.iter().map(|table| table.values()), job)
    }

    pub fn of<'a>(slices: impl IntoIterator<Item = Values<'a>>, job: Job) -> Result<Self> {
        const BLOCK: usize = 1 << 16;
        let mut whole = Self { smallest: f64::INFINITY, largest: 0.0, binary: true };
        for values in slices {
            let of_block = |block| {
                with_slice!(values.slice(block), |cells| dispatch!(job.level, |simd| {
                    Self::of_cells(simd, cells)
                }))
            };
            whole = match values.len() {
                len @ ..=BLOCK => whole.with(of_block(0..len)),
                len => {
                    let parts =
                        job.sized(len).map(blocks(len, BLOCK), |block| Ok(of_block(block)))?;
                    parts.into_iter().fold(whole, Self::with)
                }
            };
        }
        Ok(whole)
    }

    fn with(self, other: Self) -> Self {
        Self {
            smallest: self.smallest.min(other.smallest),
            largest: self.largest.max(other.largest),
            binary: self.binary & other.binary,
        }
    }

    #[inline(always)]
    fn of_cells<S: Simd, T: crate::Real>(simd: S, cells: &[T]) -> Self {
        let (zero, infinity) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, f64::INFINITY));
        let (mut smallest, mut largest, mut binary) = (infinity, zero, zero.simd_eq(zero));
        let ((octets, rest), mut last) = (cells.as_chunks::<8>(), [T::zeroed(); 8]);
        last[..rest.len()].copy_from_slice(rest);
        for part in [octets, &[last]] {
            for octet in part {
                let cells = f64x8::from_fn(simd, |lane| widen(octet[lane]));
                let counts = cells.abs().simd_gt(zero);
                smallest = smallest.min(counts.select(cells.abs(), infinity));
                largest = largest.max(counts.select(cells.abs(), zero));
                binary &= cells.simd_eq(0.0) | cells.simd_eq(1.0);
            }
        }
        Self {
            smallest: smallest.reduce_min(),
            largest: largest.reduce_max(),
            binary: binary.all_true(),
        }
    }
}
