//! Fuzzy c-means (Bezdek, 1981): every row belongs to every cluster, by degrees.

use fearless_simd::{f64x8, prelude::*};

use super::direction::normalise;
use super::rows::Rows;
use super::{Observations, Options, ensure_enough_rows, exact, kmeans};
use crate::distance::kernels::largest_magnitude;
use crate::job::Job;
use crate::memory::zeroed;
use crate::simd::dispatch;
use crate::{Control, Error, Matrix, Result};

/// The settings of [`fuzzy_cmeans`].
#[derive(Clone, Copy, Debug)]
pub struct FuzzyOptions<'a> {
    /// The exponent m, above 1. Near 1 the clusters are crisp. The default is 2.
    pub fuzziness: f64,
    /// The first centres. By default they are those that [`kmeans`] finds.
    pub start: Option<Matrix<'a>>,
    /// The most moves of the centres. The default is 1,000; with 0 the start is only measured.
    pub max_iterations: usize,
    /// Stops once no membership changes by more. The default is 1e-6.
    pub tolerance: f64,
    /// For the default start.
    pub seed: u64,
}

impl Default for FuzzyOptions<'_> {
    fn default() -> Self {
        Self { fuzziness: 2.0, start: None, max_iterations: 1000, tolerance: 1e-6, seed: 0 }
    }
}

/// The result of [`fuzzy_cmeans`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct FuzzyClustering {
    /// `k` centres, row by row.
    pub centres: Vec<f64>,
    /// For each row, `k` memberships that add up to 1.
    pub memberships: Vec<f64>,
    /// The sum over rows and centres of weight · membershipᵐ · cost, which the algorithm lowers.
    pub objective: f64,
    /// The moves of the centres.
    pub iterations: usize,
    /// Whether the tolerance was met.
    pub converged: bool,
}

/// Finds `k` centres, and each row's degree of membership in their clusters.
///
/// An iteration takes O(rows · columns · k) time. The only large buffer is the result.
///
/// ```
/// use clustrs::kmeans::{FuzzyOptions, fuzzy_cmeans};
///
/// let table = clustrs::Matrix::new(&[0.0, 1.0, 5.5, 10.0, 11.0], 5, 1)?;
/// let found = fuzzy_cmeans(table, 2, &FuzzyOptions::default(), None)?;
/// assert!((found.memberships[2 * 2] - 0.5).abs() < 1e-4);
/// # Ok::<(), clustrs::Error>(())
/// ```
///
/// # Errors
/// As for [`kmeans`], and if the table is sparse or the fuzziness is not above 1.
pub fn fuzzy_cmeans<'a>(
    observations: impl Into<Observations<'a>>,
    k: usize,
    options: &FuzzyOptions,
    control: Option<&Control>,
) -> Result<FuzzyClustering> {
    fit(observations.into(), k, options, control)
}

fn fit(
    given: Observations,
    k: usize,
    options: &FuzzyOptions,
    control: Option<&Control>,
) -> Result<FuzzyClustering> {
    let FuzzyOptions { fuzziness, start, max_iterations, tolerance, seed } = *options;
    let job = Job::new(control);
    if !(fuzziness > 1.0 && fuzziness.is_finite()) {
        return Err(Error::argument(
            "m",
            format!("the fuzziness must be above 1, not {fuzziness}"),
        ));
    }
    super::ensure_tolerance(tolerance)?;
    let mut rows = Rows::new(given, job)?;
    if rows.is_sparse() {
        return Err(Error::argument("table", "fuzzy c-means needs a dense one"));
    }
    rows.inspect(job)?;
    if max_iterations > 0 {
        ensure_enough_rows(&rows, k)?;
    }
    let mut centres = match start {
        Some(start) if start.rows() == k => rows.adopt(start, job)?.into_owned(),
        Some(start) => {
            return Err(Error::argument(
                "init",
                format!("it has {} centres, but k is {k}", start.rows()),
            ));
        }
        None => kmeans(given, k, &Options { seed, ..Options::default() }, control)?.centres,
    };
    // Centres that stay where they are given may be on another scale than the rows.
    let largest = largest_magnitude(&centres);
    if max_iterations == 0 && largest * rows.zoom > 1e120 {
        rows.zoom = exact::zoom_to(350, largest);
    }
    let mut memberships = zeroed("the memberships", rows.len, k)?;
    let mut iterations = 0;
    job.begin("fuzzy c-means", max_iterations);
    let (objective, converged) = loop {
        let sweep = Sweep::over(&rows, &centres, fuzziness, &mut memberships, job)?;
        let converged = iterations > 0 && sweep.largest_change <= tolerance;
        if converged || iterations == max_iterations {
            break (rows.unzoomed(sweep.cost), converged);
        }
        sweep.move_centres(&rows, &mut centres);
        iterations += 1;
        job.advance(1)?;
    };
    if rows.has_absent() {
        let start = Some(Matrix::new(&centres, k, rows.columns)?);
        let only_measure = FuzzyOptions { start, max_iterations: 0, ..*options };
        memberships = fit(given.unweighted(), k, &only_measure, control)?.memberships;
    }
    Ok(FuzzyClustering { centres, memberships, objective, iterations, converged })
}

/// What one pass over some rows adds up. A vector's lanes are eight centres.
struct Sweep {
    /// By vector of centres and column, the weighted offsets of the rows from the centres.
    pulls: Vec<[f64; 8]>,
    weights: Vec<f64>,
    cost: f64,
    largest_change: f64,
}

impl Sweep {
    fn new(k: usize, columns: usize) -> Result<Self> {
        let pulls = zeroed("the clusters' sums", k.div_ceil(8), columns)?;
        Ok(Self { pulls, weights: vec![0.0; k], cost: 0.0, largest_change: 0.0 })
    }

    fn over(
        rows: &Rows,
        centres: &[f64],
        fuzziness: f64,
        memberships: &mut [f64],
        job: Job,
    ) -> Result<Self> {
        let (columns, k) = (rows.columns, centres.len() / rows.columns);
        let mut lanes: Vec<[f64; 8]> = zeroed("the centres", k.div_ceil(8), columns)?;
        for (centre, point) in centres.chunks(columns).enumerate() {
            lanes[centre / 8 * columns..]
                .iter_mut()
                .zip(point)
                .for_each(|(to, &x)| to[centre % 8] = x);
        }
        let size = rows.len.div_ceil(256).max(256).max(8 * k);
        let tasks = memberships.chunks_mut(size * k).enumerate();
        let parts =
            job.sized(rows.work().saturating_mul(k)).map(tasks, |(task, memberships)| {
                let mut part = Self::new(k, columns)?;
                let (mut buffer, mut scratch) = (rows.buffer(), vec![[0.0; 8]; 2 * k.div_ceil(8)]);
                for (row, memberships) in (task * size..).zip(memberships.chunks_mut(k)) {
                    job.check()?;
                    dispatch!(job.level, |simd| {
                        let (squares, pulls) = scratch.split_at_mut(k.div_ceil(8));
                        let point = rows.stored(row, &mut buffer);
                        measure(simd, point, &lanes, rows.zoom, squares);
                        let squares = &squares.as_flattened()[..k];
                        part.share_out(
                            squares,
                            fuzziness,
                            rows.weight(row),
                            memberships,
                            pulls.as_flattened_mut(),
                        );
                        part.pull(simd, point, &lanes, pulls);
                    });
                }
                Ok(part)
            })?;
        let mut total = Self::new(k, columns)?;
        for part in parts {
            let sums = total.pulls.as_flattened_mut().iter_mut().chain(&mut total.weights);
            sums.zip(part.pulls.as_flattened().iter().chain(&part.weights))
                .for_each(|(sum, x)| *sum += x);
            total.cost += part.cost;
            total.largest_change = total.largest_change.max(part.largest_change);
        }
        Ok(total)
    }

    /// Sets one row's memberships, and the strength with which it pulls each centre.
    #[inline(always)]
    fn share_out(
        &mut self,
        squares: &[f64],
        fuzziness: f64,
        weight: f64,
        memberships: &mut [f64],
        pulls: &mut [f64],
    ) {
        // Ratios to the least distance are at most 1, so no power of them overflows.
        let least = squares.iter().copied().fold(f64::INFINITY, f64::min);
        let ratio = |square: f64| if square == least { 1.0 } else { least / square };
        let mut total = 0.0;
        for (pull, &square) in pulls.iter_mut().zip(squares) {
            *pull = if fuzziness == 2.0 {
                ratio(square)
            } else {
                ratio(square).powf(1.0 / (fuzziness - 1.0))
            };
            total += *pull;
        }
        // membershipᵐ is membership · ratio / totalᵐ⁻¹, which saves a power for each centre.
        let factor = weight / if fuzziness == 2.0 { total } else { total.powf(fuzziness - 1.0) };
        for (centre, (membership, &square)) in memberships.iter_mut().zip(squares).enumerate() {
            let share = pulls[centre] / total;
            self.largest_change = self.largest_change.max((share - *membership).abs());
            (*membership, pulls[centre]) = (share, share * ratio(square) * factor);
            self.weights[centre] += pulls[centre];
        }
        self.cost += least * factor;
    }

    #[inline(always)]
    fn pull<S: Simd>(
        &mut self,
        simd: S,
        point: &[f64],
        lanes: &[[f64; 8]],
        strengths: &[[f64; 8]],
    ) {
        let vectors = self.pulls.chunks_mut(point.len()).zip(lanes.chunks(point.len()));
        for ((pulls, centres), strength) in vectors.zip(strengths) {
            let strength = f64x8::load_array_ref(simd, strength);
            for ((pull, centres), &cell) in pulls.iter_mut().zip(centres).zip(point) {
                let offset = f64x8::splat(simd, cell) - f64x8::load_array_ref(simd, centres);
                (f64x8::load_array_ref(simd, pull) + offset * strength).store_array(pull);
            }
        }
    }

    fn move_centres(&self, rows: &Rows, centres: &mut [f64]) {
        for (index, (centre, &weight)) in
            centres.chunks_mut(rows.columns).zip(&self.weights).enumerate()
        {
            let pulls = centre.iter().zip(&self.pulls[index / 8 * rows.columns..]);
            let mut moved: Vec<f64> = pulls.map(|(x, pull)| x + pull[index % 8] / weight).collect();
            if weight > 0.0 && normalise(&mut moved, rows.given.metric) {
                centre.copy_from_slice(&moved);
            }
        }
    }
}

/// The zoomed, squared distances from a row to every centre.
#[inline(always)]
fn measure<S: Simd>(
    simd: S,
    point: &[f64],
    lanes: &[[f64; 8]],
    zoom: f64,
    squares: &mut [[f64; 8]],
) {
    for (squares, centres) in squares.iter_mut().zip(lanes.chunks(point.len())) {
        let mut sum = f64x8::splat(simd, 0.0);
        for (centres, &cell) in centres.iter().zip(point) {
            let offset = (f64x8::load_array_ref(simd, centres) - cell) * zoom;
            sum += offset * offset;
        }
        sum.store_array(squares);
    }
}
