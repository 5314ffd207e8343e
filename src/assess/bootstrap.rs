//! Multiscale bootstrap: how often each cluster of a tree returns when the variables are resampled.

use std::collections::HashMap;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::hclust::cluster;
use super::multiscale::{SampleSize, Support};
use crate::distance::Metric;
use crate::distance::missing::{has_gaps, unchecked_distances};
use crate::job::Job;
use crate::linkage::{self, Options};
use crate::matrix::{widen, with_slice};
use crate::tree::Dendrogram;
use crate::{Control, Error, Matrix, Result, memory};

/// Above this many rows, one replicate can use every thread, and one at a time spares memory.
const MOST_ROWS_SIDE_BY_SIDE: usize = 2048;

/// How many replicates to draw, and of what sizes.
#[derive(Clone, Debug, PartialEq)]
pub struct Resampling {
    /// At each scale. The default is 1,000.
    pub replicates: usize,
    /// Sample sizes over the number of columns, rounded down; those that come out equal count once.
    /// The default is 0.5, 0.6, ..., 1.4.
    pub scales: Vec<f64>,
    /// The same seed gives the same counts for any number of threads.
    pub seed: u64,
}

impl Default for Resampling {
    fn default() -> Self {
        let scales = (5..15).map(|tenths| f64::from(tenths) / 10.0).collect();
        Self { replicates: 1000, scales, seed: 0 }
    }
}

/// A tree, and the support for each of its clusters.
#[derive(Clone, Debug, PartialEq)]
pub struct Bootstrap {
    /// The tree of the whole table.
    pub tree: Dendrogram,
    /// One for each merge.
    pub support: Vec<Support>,
    /// The sample sizes, ascending. A replicate in which some distance is undefined is not counted.
    pub sizes: Vec<SampleSize>,
    /// For each merge and sample size, the number of replicates that had that cluster.
    pub counts: Vec<Vec<usize>>,
}

/// Clusters the rows of `table`, then does so again and again on columns drawn with replacement.
///
/// Each replicate costs one [`hclust`](super::hclust()); they run in parallel. See [`Support`] for
/// the p-values.
///
/// ```
/// use clustrs::assess::{Resampling, bootstrap};
/// use clustrs::{Matrix, distance::Metric, linkage::Method};
///
/// let cells: Vec<f64> = [0.0, 1.0, 9.0].iter().flat_map(|&level| [level; 20]).collect();
/// let resampling = Resampling { replicates: 50, ..Resampling::default() };
/// let table = Matrix::new(&cells, 3, 20)?;
/// let result = bootstrap(table, &Metric::Euclidean, Method::Average, &resampling, None)?;
/// assert_eq!(result.support[0].au, 1.0);
/// # Ok::<(), clustrs::Error>(())
/// ```
///
/// # Errors
/// If the table itself cannot be clustered, or no replicate can. Mahalanobis distance is refused,
/// since a column drawn twice makes the covariance singular.
pub fn bootstrap<'a>(
    table: Matrix,
    metric: &Metric,
    options: impl Into<Options<'a>>,
    resampling: &Resampling,
    control: Option<&Control>,
) -> Result<Bootstrap> {
    resample(table, metric, options.into(), resampling, Job::new(control))
}

fn resample(
    table: Matrix,
    metric: &Metric,
    options: Options,
    resampling: &Resampling,
    job: Job,
) -> Result<Bootstrap> {
    if matches!(metric, Metric::Mahalanobis { .. }) {
        let reason = "mahalanobis cannot be resampled: a repeated variable makes it singular";
        return Err(Error::argument("metric", reason));
    }
    let draws = resampling.draws(table.columns())?;
    let tree = cluster(table, metric, options, job)?;
    let (clusters, gaps) = (Clusters::new(&tree), has_gaps(table, job)?);
    let side_by_side = table.rows() <= MOST_ROWS_SIDE_BY_SIDE;
    let (outer, inner) = if side_by_side { (job, job.serial()) } else { (job.serial(), job) };

    let total = draws.len() * resampling.replicates;
    job.begin("bootstrap", total);
    // One row for each size: a count for each merge, then the number of replicates.
    let new_state = || Ok((vec![vec![0; tree.leaves()]; draws.len()], Vec::new()));
    let states = outer.for_each_with(0..total, new_state, |(counts, cells), index| {
        let (size, replicate) = (index / resampling.replicates, index % resampling.replicates);
        let mut random = generator(resampling.seed, draws[size], replicate);
        let mut times = vec![0; table.columns()];
        (0..draws[size]).for_each(|_| times[random.random_range(0..table.columns())] += 1);
        let (sample, metric) = sample(table, metric, &times, cells)?;
        let inner = inner.silent();
        let replica = if gaps {
            let distances = unchecked_distances(sample, &metric, inner);
            distances.and_then(|distances| linkage::of_row_distances(distances, options, inner))
        } else {
            linkage::of_table(sample, &metric, options, inner)
        };
        match replica {
            Ok(replica) => {
                clusters.count(&replica, &mut counts[size]);
                counts[size][tree.leaves() - 1] += 1;
            }
            Err(error @ (Error::Cancelled | Error::OutOfMemory { .. })) => return Err(error),
            Err(_) => {}
        }
        job.advance(1)
    })?;

    let sum =
        |size: usize, merge: usize| states.iter().map(|(counts, _)| counts[size][merge]).sum();
    let replicates = |size| sum(size, tree.leaves() - 1);
    let usable: Vec<usize> = (0..draws.len()).filter(|&size| replicates(size) > 0).collect();
    if usable.is_empty() {
        let reason = "every replicate had an undefined distance; drop the observations that are \
                      nearly constant or mostly missing";
        return Err(Error::argument("table", reason));
    }
    let ratio = |size: usize| draws[size] as f64 / table.columns() as f64;
    let sizes: Vec<_> = usable
        .iter()
        .map(|&size| SampleSize { ratio: ratio(size), replicates: replicates(size) })
        .collect();
    let counts: Vec<Vec<usize>> = (0..tree.leaves() - 1)
        .map(|merge| usable.iter().map(|&size| sum(size, merge)).collect())
        .collect();
    let support =
        counts.iter().map(|counts| Support::fit(counts, &sizes)).collect::<Result<_>>()?;
    Ok(Bootstrap { tree, support, sizes, counts })
}

impl Resampling {
    /// The distinct numbers of columns to draw.
    fn draws(&self, columns: usize) -> Result<Vec<usize>> {
        if !(1..=u32::MAX as usize).contains(&self.replicates) {
            return Err(Error::argument(
                "number of replicates",
                "it must be positive and below 2^32",
            ));
        }
        if self.scales.is_empty()
            || !self.scales.iter().all(|scale| *scale > 0.0 && *scale <= 100.0)
        {
            return Err(Error::argument(
                "scales",
                "give at least one, each above 0 and at most 100",
            ));
        }
        // The nudge keeps 0.7 times 30 from rounding down to 20.
        let draw = |scale: &f64| ((scale * columns as f64 + 1e-6) as usize).max(1);
        let mut draws: Vec<usize> = self.scales.iter().map(draw).collect();
        draws.sort_unstable();
        draws.dedup();
        Ok(draws)
    }
}

/// Each replicate has a generator of its own, so that it does not matter which thread draws it.
fn generator(seed: u64, draws: usize, replicate: usize) -> Pcg64 {
    let base: u64 = Pcg64::seed_from_u64(seed).random();
    Pcg64::seed_from_u64(base ^ ((draws as u64) << 32 | replicate as u64))
}

/// The table with each column taken so many `times`, in `cells`, and the metric that goes with it.
fn sample<'a>(
    table: Matrix,
    metric: &Metric,
    times: &[usize],
    cells: &'a mut Vec<f64>,
) -> Result<(Matrix<'a>, Metric)> {
    let (plain, weights) = metric.split_weights();
    // A third of the draws are repeats. Correlation takes them as weights at no cost to its kernel.
    let as_weights = matches!(plain, Metric::Correlation | Metric::Cosine);
    let copies = |column: usize| if as_weights { times[column].min(1) } else { times[column] };
    let columns: Vec<usize> =
        (0..times.len()).flat_map(|column| std::iter::repeat_n(column, copies(column))).collect();
    let len = table.rows().saturating_mul(columns.len());
    if cells.len() < len {
        *cells = memory::zeroed("a bootstrap sample", table.rows(), columns.len())?;
    }
    for (row, out) in cells[..len].chunks_mut(columns.len()).enumerate() {
        with_slice!(table.row(row), |row| out
            .iter_mut()
            .zip(&columns)
            .for_each(|(to, &column)| *to = widen(row[column])));
    }
    let picked =
        |value: &dyn Fn(usize) -> f64| columns.iter().map(|&column| value(column)).collect();
    let weight = |column: usize| weights.map_or(1.0, |weights| weights[column]);
    let metric = match plain {
        _ if as_weights => {
            plain.clone().weighted(picked(&|column| weight(column) * times[column] as f64))
        }
        _ if weights.is_some() => plain.clone().weighted(picked(&weight)),
        Metric::SEuclidean { variances: Some(given) } => {
            Metric::SEuclidean { variances: Some(picked(&|column| given[column])) }
        }
        _ => plain.clone(),
    };
    Ok((Matrix::new(&cells[..len], table.rows(), columns.len())?, metric))
}

/// Finds a tree's clusters in other trees (Day 1985). In its own leaf order each is an unbroken
/// run, so a set of leaves is one of them only if its ends and its size say so.
struct Clusters {
    places: Vec<usize>,
    merge_of_run: HashMap<(usize, usize), usize>,
}

impl Clusters {
    fn new(tree: &Dendrogram) -> Self {
        let mut places = tree.starts();
        let starts = places.split_off(tree.leaves());
        let runs =
            starts.iter().zip(tree.merges()).map(|(&start, merge)| (start, start + merge.size));
        Self { places, merge_of_run: runs.zip(0..).collect() }
    }

    fn count(&self, other: &Dendrogram, counts: &mut [usize]) {
        let mut runs: Vec<_> = self.places.iter().map(|&place| (place, place + 1)).collect();
        for merge in other.merges() {
            let (left, right) = (runs[merge.left], runs[merge.right]);
            let run = (left.0.min(right.0), left.1.max(right.1));
            if run.1 - run.0 == merge.size
                && let Some(&found) = self.merge_of_run.get(&run)
            {
                counts[found] += 1;
            }
            runs.push(run);
        }
    }
}
