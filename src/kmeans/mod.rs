//! k-means and fuzzy c-means.
//!
//! [`kmeans`] gives the labels of a plain double-precision Lloyd's algorithm from the same start,
//! and the same bits for any number of threads. Bounds and 16-bit arithmetic only skip work.

mod bits;
mod block;
mod bounds;
mod brake;
mod codebook;
mod compass;
mod direction;
mod exact;
mod fuzzy;
mod hartigan_wong;
mod lloyd;
mod means;
mod measure;
mod nearest;
mod observations;
mod once;
mod patches;
mod plain;
mod plus_plus;
mod predict;
mod prepared;
#[cfg(feature = "python")]
mod race;
mod rows;
mod sparse;
mod starts;
mod sums;
mod sweep;

use std::str::FromStr;

pub use block::{Block, Step};
pub use fuzzy::{FuzzyClustering, FuzzyOptions, fuzzy_cmeans};
pub use lloyd::refill;
pub use observations::{Metric, Observations, Sparse};
pub use plus_plus::greedy_trials;
pub use predict::{Nearest, inertia, nearest, predict, transform};
pub use starts::default_restarts;
#[cfg(feature = "python")]
pub(crate) use {means::Means, race::Race, rows::adopt};

use crate::job::Job;
use crate::search::screen::PANEL;
use crate::{Control, Error, Matrix, Result, memory};
use lloyd::Run;
use prepared::{Layout, Prepared};
use rows::Rows;
use starts::Starts;

/// Up to this many rows, threads take a start each instead of sharing one.
const ROWS_FOR_PARALLEL_STARTS: usize = 50_000;

/// Where the centres start.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub enum Init<'a> {
    /// Greedy k-means++.
    #[default]
    PlusPlus,
    /// Greedy k-means++ on the caller's uniform draws from [0, 1). There is a start for every
    /// `1 + (k - 1) * greedy_trials(k)` of them.
    PlusPlusWith(&'a [f64]),
    /// `k` different rows, drawn in proportion to their weights.
    Random,
    /// The spread-out rows that SPSS's QUICK CLUSTER picks. There is one start.
    Spss,
    /// These centres, whose order the labels keep. There is a start for every `k` of them.
    Centres(Matrix<'a>),
}

impl FromStr for Init<'_> {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "k-means++" => Ok(Self::PlusPlus),
            "random" => Ok(Self::Random),
            "spss" => Ok(Self::Spss),
            _ => Err(Error::argument(
                "init",
                format!("it must be 'k-means++', 'random', 'spss' or the centres, not '{name}'"),
            )),
        }
    }
}

/// How a start is improved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Algorithm {
    /// Labels all rows, then moves all centres.
    #[default]
    Lloyd,
    /// R's default, which moves one row at a time. It often ends lower, but takes longer, and only
    /// its restarts run in parallel.
    HartiganWong,
}

impl FromStr for Algorithm {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "lloyd" | "forgy" => Ok(Self::Lloyd),
            "hartigan-wong" => Ok(Self::HartiganWong),
            _ => Err(Error::argument(
                "algorithm",
                format!("it must be 'lloyd' or 'hartigan-wong', not '{name}'"),
            )),
        }
    }
}

/// The settings of [`kmeans`].
#[derive(Clone, Copy, Debug)]
pub struct Options<'a> {
    /// Where the centres start.
    pub init: Init<'a>,
    /// The number of random starts, of which the best is kept. `None` means [`default_restarts`].
    pub restarts: Option<usize>,
    /// The most iterations for each start. The default is 300; with 0 the start is only measured.
    pub max_iterations: usize,
    /// Lloyd's algorithm stops once an iteration lowers the inertia by less than this share of it.
    /// The default, 0, runs until no label changes.
    pub tolerance: f64,
    /// If set, `tolerance` stops a run only once the centres' squared shifts also add up to at most
    /// this share of the columns' mean variance, which is scikit-learn's rule.
    pub shift_tolerance: Option<f64>,
    /// How a start is improved.
    pub algorithm: Algorithm,
    /// Rounds the final centres to `f32`, and reports the labels and the inertia for those.
    pub single_precision_centres: bool,
    /// For the random starts.
    pub seed: u64,
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self {
            init: Init::PlusPlus,
            restarts: None,
            max_iterations: 300,
            tolerance: 0.0,
            shift_tolerance: None,
            algorithm: Algorithm::Lloyd,
            single_precision_centres: false,
            seed: 0,
        }
    }
}

/// The result of [`kmeans`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Clustering {
    /// Each row's nearest centre.
    pub labels: Vec<u32>,
    /// `k` centres, row by row.
    pub centres: Vec<f64>,
    /// The weighted sum of the rows' costs under the [`Metric`].
    pub inertia: f64,
    /// The best start's iterations, counting the one that found nothing to change.
    pub iterations: usize,
    /// Whether that start stopped by itself, not at `max_iterations`.
    pub converged: bool,
}

/// Splits the rows into `k` clusters around their means.
///
/// A cluster that runs empty takes the row farthest from its centre. Some stay empty only if there
/// are fewer than `k` distinct rows.
///
/// An iteration takes O(rows · columns · k) time at worst. A dense table is read in place, beside a
/// 16-bit copy (up to two with a k-means++ start) and about `24 + k / 4` bytes for each row.
///
/// ```
/// use clustrs::kmeans::{Options, kmeans};
///
/// let table = clustrs::Matrix::new(&[0.0, 1.0, 10.0, 11.0], 4, 1)?;
/// let found = kmeans(table, 2, &Options::default(), None)?;
/// assert_eq!(found.inertia, 1.0);
/// assert_ne!(found.labels[1], found.labels[2]);
/// # Ok::<(), clustrs::Error>(())
/// ```
///
/// # Errors
/// If a cell is not finite, the metric is undefined for a row, a weight is negative, fewer than `k`
/// rows have weight, or an option is out of range.
pub fn kmeans<'a>(
    observations: impl Into<Observations<'a>>,
    k: usize,
    options: &Options,
    control: Option<&Control>,
) -> Result<Clustering> {
    fit(observations.into(), k, options, control)
}

fn fit(
    given: Observations,
    k: usize,
    options: &Options,
    control: Option<&Control>,
) -> Result<Clustering> {
    let job = Job::new(control);
    ensure_tolerance(options.tolerance)?;
    ensure_tolerance(options.shift_tolerance.unwrap_or(0.0))?;
    if options.restarts == Some(0) {
        return Err(Error::argument("restarts", "at least one start is needed"));
    }
    let (len, columns) = given.shape();
    memory::ensure_room(columns, k.min(len).saturating_add(4).saturating_mul(48))?;
    let mut prepared = Prepared::new(given, job)?;
    ensure_enough_rows(&prepared.rows, k)?;
    if options.max_iterations > 0 {
        prepared.encode(Layout::best_for(k, &prepared.rows), job)?;
    } else {
        prepared.for_one_pass(k, job)?;
        prepared.rows.inspect(job)?;
    }
    // Codes come in whole panels, so for fewer rows they would cost more than they save.
    if matches!(options.init, Init::PlusPlus | Init::PlusPlusWith(_)) && prepared.rows.len > PANEL {
        prepared.encode(Layout::Across, job)?;
    }
    let rows = &prepared.rows;
    let Run { centres, mut labels, cost, iterations, converged } =
        best_run(&prepared, k, options, job)?;
    ensure_in_range(&centres, cost)?;
    let inertia = rows.inertia(cost, &centres, &labels, job)?;
    if rows.has_absent() {
        labels = predict(given, Matrix::new(&centres, k, rows.columns)?, control)?;
    }
    Ok(Clustering { labels, centres, inertia, iterations, converged })
}

fn ensure_in_range(centres: &[f64], cost: f64) -> Result<()> {
    if cost.is_nan() || !centres.iter().all(|cell| cell.is_finite()) {
        return Err(out_of_range());
    }
    Ok(())
}

fn out_of_range() -> Error {
    Error::argument("table", "its sums are beyond the range of float64; rescale it")
}

/// The run with the least cost; the first, if several have it.
fn best_run(prepared: &Prepared, k: usize, options: &Options, job: Job) -> Result<Run> {
    let starts = Starts::new(prepared, k, options, job)?;
    let rows = &prepared.rows;
    let is_lloyd = options.algorithm == Algorithm::Lloyd;
    let side_by_side = starts.count > 1 && (rows.len <= ROWS_FOR_PARALLEL_STARTS || !is_lloyd);
    let outer = if side_by_side {
        job.sized(rows.work().saturating_mul(starts.count * 16))
    } else {
        job.serial()
    };
    let inner = if side_by_side && starts.count >= job.threads() { job.serial() } else { job };
    let (outer, inner) =
        if starts.count > 1 { (outer, inner.silent()) } else { (outer.silent(), inner) };
    outer.begin("k-means", starts.count);
    let rank = |(start, run): &(usize, Run)| (run.cost.to_bits(), *start);
    let bests = outer.for_each_with(
        0..starts.count,
        || Ok(None),
        |best, start| {
            let centres = starts.centres(start, inner)?;
            inner.begin("k-means", options.max_iterations);
            let improve = if is_lloyd { lloyd::lloyd } else { hartigan_wong::hartigan_wong };
            let run = (start, improve(prepared, centres, options, inner)?);
            *best = best.take().into_iter().chain([run]).min_by_key(rank);
            outer.advance(1)
        },
    )?;
    Ok(bests.into_iter().flatten().min_by_key(rank).expect("there is a start").1)
}

fn ensure_tolerance(tolerance: f64) -> Result<()> {
    if tolerance >= 0.0 {
        return Ok(());
    }
    Err(Error::argument("tolerance", format!("it must be 0 or more, not {tolerance}")))
}

fn ensure_enough_rows(rows: &Rows, k: usize) -> Result<()> {
    if rows.len == 0 {
        return Err(Error::argument("weights", "all are zero; at least one must be positive"));
    }
    if (1..=rows.len.min(i32::MAX as usize)).contains(&k) {
        return Ok(());
    }
    let which = if rows.has_absent() { " of positive weight" } else { "" };
    let reason = format!("it must be from 1 to the {} observations{which}, not {k}", rows.len);
    Err(Error::argument("k", reason))
}
