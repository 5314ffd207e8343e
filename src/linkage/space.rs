//! Rows as points whose distance under the metric is a function of a norm of their difference.

use crate::distance::Metric;
use crate::distance::kernels::{Extent, Kernel, unit_scale};
use crate::job::Job;
use crate::search::{Shape, Sites, Tolerance};
use crate::{Matrix, Result, memory};

/// Scaled to this, no cost overflows, and only gaps 1e260 times below the largest value underflow.
const LARGEST_COORDINATE: f64 = f64::from_bits((1023 + 400) << 52);
/// A positive cost below this has lost bits.
pub(super) const LEAST_EXACT_COST: f64 = 1e-290;

/// How a metric's distance follows from the *cost*, which is the squared norm of a difference.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Geometry {
    /// The distance is the `p`-norm, for `p` of 1, 2 or infinity.
    Norm(f64),
    /// The distance is the squared Euclidean norm.
    Squared,
    /// The distance is half the squared Euclidean norm, between rows of unit length.
    Angle,
}

impl Geometry {
    pub const EUCLIDEAN: Self = Self::Norm(2.0);

    pub fn of(metric: &Metric) -> Option<Self> {
        match (metric.exponents(), metric.split_weights().0) {
            (Some((2.0, 1.0)), _) => Some(Self::Squared),
            (Some((p, r)), _) if p == r && [1.0, 2.0, f64::INFINITY].contains(&p) => {
                Some(Self::Norm(p))
            }
            (_, Metric::Cosine | Metric::Correlation | Metric::Spearman) => Some(Self::Angle),
            _ => None,
        }
    }

    /// The exponent of the norm.
    pub fn p(self) -> f64 {
        if let Self::Norm(p) = self { p } else { 2.0 }
    }
}

/// Turns costs back into distances.
#[derive(Clone, Copy)]
pub(super) struct Units {
    pub geometry: Geometry,
    /// Two powers of two that multiply every coordinate. Their product need not be in range.
    scales: [f64; 2],
}

impl Units {
    /// The distance under the metric that a cost stands for.
    #[inline(always)]
    pub fn distance(self, cost: f64) -> f64 {
        let [first, second] = self.scales;
        match self.geometry {
            Geometry::Norm(_) => cost.sqrt() / second / first,
            Geometry::Squared => cost / second / first / second / first,
            Geometry::Angle => cost / 2.0,
        }
    }
}

pub(super) struct Space {
    pub units: Units,
    pub columns: usize,
    coordinates: Vec<f64>,
    /// Subtracted from centres, so that a large offset does not blur them.
    origin: Vec<f64>,
}

impl Space {
    /// The given rows of `table`, in that order. `kernel` prepares them if the geometry is an angle.
    pub fn new(
        table: Matrix,
        rows: &[u32],
        geometry: Geometry,
        kernel: &dyn Kernel,
        job: Job,
    ) -> Result<Self> {
        let columns = table.columns();
        let scales = match geometry {
            Geometry::Angle => [1.0, 1.0],
            _ => match unit_scale(Extent::of([table.values()], job)?.largest) {
                scale if scale < 1.0 => [scale * LARGEST_COORDINATE, 1.0],
                scale => [scale, LARGEST_COORDINATE],
            },
        };
        let mut coordinates = memory::zeroed("a copy of the table", rows.len(), columns)?;
        let batch = (1 << 14) / columns + 1;
        let batches = coordinates.chunks_mut(batch * columns).zip(rows.chunks(batch));
        job.sized(rows.len() * columns * 4).for_each(batches, |(points, rows)| {
            let mut cells = vec![0.0; columns];
            for (point, &row) in points.chunks_mut(columns).zip(rows) {
                if geometry == Geometry::Angle {
                    table.row(row as usize).copy_to(&mut cells);
                    let norm = kernel.prepare(&mut cells, point, job.level);
                    point.iter_mut().for_each(|coordinate| *coordinate /= norm);
                } else {
                    for (column, coordinate) in point.iter_mut().enumerate() {
                        *coordinate = table.get(row as usize, column) * scales[0] * scales[1];
                    }
                }
            }
            Ok(())
        })?;
        Ok(Self { units: Units { geometry, scales }, columns, coordinates, origin: Vec::new() }
            .centred())
    }

    fn centred(mut self) -> Self {
        let median = |column: usize| {
            let sample = (0..self.len()).step_by(self.len().div_ceil(15));
            let mut values: Vec<f64> = sample.map(|site| self.point(site as u32)[column]).collect();
            values.sort_unstable_by(f64::total_cmp);
            values[values.len() / 2]
        };
        self.origin = (0..self.columns).map(median).collect();
        self
    }

    pub fn len(&self) -> usize {
        self.coordinates.len() / self.columns
    }

    #[inline(always)]
    pub fn point(&self, site: u32) -> &[f64] {
        &self.coordinates[site as usize * self.columns..][..self.columns]
    }

    /// Covers the gap between our costs and what SciPy's arithmetic would make of them.
    pub fn tolerance(&self) -> Tolerance {
        // SciPy subtracts a cosine from 1, so its error does not shrink with the distance.
        let angle = (32.0 + 4.0 * (self.columns as f64).sqrt()) * f64::EPSILON;
        Tolerance {
            relative: 2e-12,
            absolute: if self.units.geometry == Geometry::Angle { angle } else { 0.0 },
        }
    }

    /// The squared norm of the difference between two points.
    #[inline(always)]
    pub fn squared_norm(&self, gaps: impl Iterator<Item = f64>) -> f64 {
        match self.units.geometry.p() {
            2.0 => gaps.fold(0.0, |sum, gap| sum + gap * gap),
            1.0 => gaps.fold(0.0, |sum, gap| sum + gap.abs()).powi(2),
            _ => {
                gaps.fold(0.0, |most, gap| if gap.abs() > most { gap.abs() } else { most }).powi(2)
            }
        }
    }
}

impl Sites for Space {
    #[inline(always)]
    fn columns(&self) -> usize {
        self.columns
    }

    #[inline(always)]
    fn centre(&self, site: u32, centre: &mut [f64]) {
        for ((centre, coordinate), origin) in
            centre.iter_mut().zip(self.point(site)).zip(&self.origin)
        {
            *centre = coordinate - origin;
        }
    }

    /// The largest coordinate of a gap is at least its Euclidean length over √columns.
    #[inline(always)]
    fn shape(&self, _: u32) -> Shape {
        Shape {
            gain: if self.units.geometry.p() > 2.0 { 0.5 * self.columns as f64 } else { 0.5 },
            spread: 0.0,
        }
    }

    #[inline(always)]
    fn cost(&self, a: u32, b: u32, _: f64) -> f64 {
        let (a, b) = (self.point(a), self.point(b));
        match self.units.geometry.p() {
            2.0 => sum_of_squares([a, b], |[a, b]| a - b),
            _ => self.squared_norm(a.iter().zip(b).map(|(a, b)| a - b)),
        }
    }
}

/// Adds in sixteen fixed lanes, which vectorises and gives the same bits at any vector width.
#[inline(always)]
pub(super) fn sum_of_squares<const N: usize>(
    rows: [&[f64]; N],
    gap: impl Fn([f64; N]) -> f64,
) -> f64 {
    const LANES: usize = 16;
    let (columns, mut sum) = (rows[0].len(), 0.0);
    let whole = columns / LANES;
    if whole > 0 {
        let mut sums = [0.0; LANES];
        for chunk in 0..whole {
            let mut chunks = [&[0.0; LANES]; N];
            for row in 0..N {
                chunks[row] = &rows[row].as_chunks().0[chunk];
            }
            for (lane, sum) in sums.iter_mut().enumerate() {
                let gap = gap(std::array::from_fn(
                    #[inline(always)]
                    |row| chunks[row][lane],
                ));
                *sum += gap * gap;
            }
        }
        let quad: [f64; 4] =
            std::array::from_fn(|at| (sums[at] + sums[at + 4]) + (sums[at + 8] + sums[at + 12]));
        sum = (quad[0] + quad[2]) + (quad[1] + quad[3]);
    }
    #[allow(clippy::needless_range_loop)]
    for column in whole * LANES..columns {
        let gap = gap(std::array::from_fn(
            #[inline(always)]
            |row| rows[row][column],
        ));
        sum += gap * gap;
    }
    sum
}
