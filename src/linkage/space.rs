//! Rows as points whose distance under the metric is a function of a norm of their difference.

use crate::distance::Metric;
use crate::distance::kernels::{Extent, Kernel, unit_scale};
use crate::job::Job;
use crate::search::{Norm, Shape, Sites, Tolerance};
use crate::simd::greater;
use crate::{Matrix, Result, memory};

/// Scaled to this, no cost overflows, and only gaps 1e260 times below the largest value underflow.
const LARGEST_COORDINATE: f64 = f64::from_bits((1023 + 400) << 52);
/// A positive cost below this has lost bits.
pub(super) const LEAST_EXACT_COST: f64 = 1e-290;

/// How a metric's distance follows from the *cost*, which is the squared norm of a difference.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Geometry {
    /// The distance is the norm.
    Norm(Norm),
    /// The distance is the squared Euclidean norm.
    Squared,
    /// The distance is half the squared Euclidean norm, between rows of unit length.
    Angle,
}

impl Geometry {
    pub const EUCLIDEAN: Self = Self::Norm(Norm::Euclidean);

    /// The geometry, and what each column's gap is multiplied by; no factors if all are 1.
    pub fn of(metric: &Metric, kernel: &dyn Kernel) -> Option<(Self, Vec<f64>)> {
        let (plain, weights) = metric.split_weights();
        let geometry = match (plain.exponents(), plain) {
            (Some((2.0, 1.0)), _) => Self::Squared,
            (Some((2.0, 2.0)), _) => Self::EUCLIDEAN,
            (Some((1.0, 1.0)), _) => Self::Norm(Norm::Sum),
            (Some((f64::INFINITY, f64::INFINITY)), _) => Self::Norm(Norm::Max),
            (_, Metric::Cosine | Metric::Correlation | Metric::Spearman) => {
                return Some((Self::Angle, Vec::new()));
            }
            (_, Metric::SEuclidean { .. }) => Self::EUCLIDEAN,
            _ => return None,
        };
        let factor = |&weight: &f64| match geometry.norm() {
            Norm::Sum => weight,
            Norm::Euclidean => weight.sqrt(),
            Norm::Max => f64::from(weight > 0.0),
        };
        let factors = weights
            .map_or_else(|| kernel.factors(), |weights| weights.iter().map(factor).collect());
        let usable = |factor: &f64| *factor == 0.0 || (1e-50..1e50).contains(factor);
        factors.iter().all(usable).then_some((geometry, factors))
    }

    #[inline(always)]
    pub fn norm(self) -> Norm {
        if let Self::Norm(norm) = self { norm } else { Norm::Euclidean }
    }
}

/// Turns costs back into distances.
#[derive(Clone, Copy)]
pub(super) struct Units {
    pub geometry: Geometry,
    /// Powers of two: two that multiply every coordinate, and one every factor. Their product need
    /// not be in range.
    scales: [f64; 3],
}

impl Units {
    /// The distance under the metric that a cost stands for.
    #[inline(always)]
    pub fn distance(self, cost: f64) -> f64 {
        let [first, second, third] = self.scales;
        let unscaled = |length: f64| length / second / third / first;
        match self.geometry {
            Geometry::Norm(_) => unscaled(cost.sqrt()),
            Geometry::Squared => unscaled(unscaled(cost)),
            Geometry::Angle => cost / 2.0,
        }
    }
}

pub(super) struct Space {
    pub units: Units,
    pub columns: usize,
    coordinates: Vec<f64>,
    /// What each column's gap is multiplied by, or none. Multiplying the coordinates would round
    /// away the digits that tell neighbours apart.
    factors: Vec<f64>,
    /// Subtracted from centres, so that a large offset does not blur them.
    origin: Vec<f64>,
}

impl Space {
    /// The given rows of `table`, in that order. `kernel` prepares them if the geometry is an
    /// angle.
    pub fn new(
        table: Matrix,
        rows: &[u32],
        (geometry, factors): (Geometry, &[f64]),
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
        let largest = factors.iter().copied().fold(0.0, f64::max);
        let third = if largest > 0.0 { unit_scale(largest) } else { 1.0 };
        let factors = factors.iter().map(|factor| factor * third).collect();
        let units = Units { geometry, scales: [scales[0], scales[1], third] };
        Ok(Self { units, columns, coordinates, factors, origin: Vec::new() }.centred())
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
        // SciPy subtracts a cosine from 1, so its error does not shrink with the distance. In a row
        // of few distinct values, the roundings of its sums all go one way.
        let angle = (32.0 + 2.0 * self.columns as f64) * f64::EPSILON;
        Tolerance {
            relative: 2e-12,
            absolute: if self.units.geometry == Geometry::Angle { angle } else { 0.0 },
        }
    }

    /// The squared norm of the difference between two points, for few columns.
    #[inline(always)]
    pub fn squared_norm(&self, gaps: impl Iterator<Item = f64>) -> f64 {
        let norm = self.norm();
        norm.square(match self.factors.is_empty() {
            true => norm.total(gaps),
            false => norm.total(gaps.zip(&self.factors).map(|(gap, factor)| gap * factor)),
        })
    }

    /// The squared Euclidean length of the `gap`s among some rows of coordinates.
    #[inline(always)]
    pub fn sum_of_squares<const N: usize>(
        &self,
        rows: [&[f64]; N],
        gap: impl Fn([f64; N]) -> f64,
    ) -> f64 {
        match self.factors.is_empty() {
            true => total_in_lanes(
                Norm::Euclidean,
                rows,
                #[inline(always)]
                |_, cells| gap(cells),
            ),
            false => self.stretched_total(Norm::Euclidean, rows, gap),
        }
    }

    #[inline(never)]
    fn stretched_total<const N: usize>(
        &self,
        norm: Norm,
        rows: [&[f64]; N],
        gap: impl Fn([f64; N]) -> f64,
    ) -> f64 {
        total_in_lanes(norm, rows, |column, cells| gap(cells) * self.factors[column])
    }

    /// Writes the centre of a site's point, once moved by `offset` if there is one.
    #[inline(always)]
    pub fn centre_at(&self, site: u32, offset: &[f64], centre: &mut [f64]) {
        let coordinates = self.point(site).iter().zip(&self.origin);
        centre.iter_mut().zip(coordinates).for_each(|(centre, (x, origin))| *centre = x - origin);
        centre.iter_mut().zip(offset).for_each(|(centre, offset)| *centre += offset);
        centre.iter_mut().zip(&self.factors).for_each(|(centre, factor)| *centre *= factor);
    }
}

impl Sites for Space {
    #[inline(always)]
    fn columns(&self) -> usize {
        self.columns
    }

    #[inline(always)]
    fn norm(&self) -> Norm {
        self.units.geometry.norm()
    }

    #[inline(always)]
    fn centre(&self, site: u32, centre: &mut [f64]) {
        self.centre_at(site, &[], centre);
    }

    #[inline(always)]
    fn shape(&self, _: u32) -> Shape {
        Shape { gain: 0.5, spread: 0.0 }
    }

    #[inline(always)]
    fn cost(&self, a: u32, b: u32, _: f64) -> f64 {
        let (points, gap) = ([self.point(a), self.point(b)], |[a, b]: [f64; 2]| a - b);
        match self.norm() {
            Norm::Euclidean => self.sum_of_squares(points, gap),
            norm if !self.factors.is_empty() => self.stretched_total(norm, points, gap).powi(2),
            Norm::Sum => total_in_lanes(Norm::Sum, points, |_, cells| gap(cells)).powi(2),
            Norm::Max => total_in_lanes(Norm::Max, points, |_, cells| gap(cells)).powi(2),
        }
    }
}

/// A *total* is a norm, but for the Euclidean one its square.
impl Norm {
    #[inline(always)]
    fn join(self, a: f64, b: f64) -> f64 {
        if self == Self::Max { greater(a, b) } else { a + b }
    }

    #[inline(always)]
    fn add(self, total: f64, gap: f64) -> f64 {
        self.join(total, if self == Self::Euclidean { gap * gap } else { gap.abs() })
    }

    #[inline(always)]
    pub(super) fn total(self, gaps: impl Iterator<Item = f64>) -> f64 {
        gaps.fold(0.0, |total, gap| self.add(total, gap))
    }

    #[inline(always)]
    fn square(self, total: f64) -> f64 {
        if self == Self::Euclidean { total } else { total * total }
    }
}

/// Adds in sixteen fixed lanes, which vectorises and gives the same bits at any vector width.
#[inline(always)]
fn total_in_lanes<const N: usize>(
    norm: Norm,
    rows: [&[f64]; N],
    gap: impl Fn(usize, [f64; N]) -> f64,
) -> f64 {
    const LANES: usize = 16;
    let (columns, mut total) = (rows[0].len(), 0.0);
    let whole = columns / LANES;
    if whole > 0 {
        let mut totals = [0.0; LANES];
        for chunk in 0..whole {
            let mut chunks = [&[0.0; LANES]; N];
            for row in 0..N {
                chunks[row] = &rows[row].as_chunks().0[chunk];
            }
            for (lane, total) in totals.iter_mut().enumerate() {
                let cells = std::array::from_fn(
                    #[inline(always)]
                    |row| chunks[row][lane],
                );
                *total = norm.add(*total, gap(chunk * LANES + lane, cells));
            }
        }
        let pair = |a: usize| norm.join(totals[a], totals[a + 4]);
        let quad: [f64; 4] = std::array::from_fn(|at| norm.join(pair(at), pair(at + 8)));
        total = norm.join(norm.join(quad[0], quad[2]), norm.join(quad[1], quad[3]));
    }
    #[allow(clippy::needless_range_loop)]
    for column in whole * LANES..columns {
        let cells = std::array::from_fn(
            #[inline(always)]
            |row| rows[row][column],
        );
        total = norm.add(total, gap(column, cells));
    }
    total
}
