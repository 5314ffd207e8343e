//! Lloyd's algorithm: label the rows, move each centre to its rows' mean, and again.

use super::brake::Brake;
use super::nearest::Search;
use super::once::assign_once;
use super::prepared::{Layout, Prepared};
use super::rows::Rows;
use super::sums::Sums;
use super::{Metric, Options};
use crate::job::Job;
use crate::{Result, memory};

/// Directions whose 1 - cosine is below this differ only by the rounding of their lengths.
const SAME_DIRECTION: f64 = 1e-26;

/// The outcome of one start. Each label is that of the nearest of these centres.
pub(super) struct Run {
    pub centres: Vec<f64>,
    pub labels: Vec<u32>,
    pub cost: f64,
    pub iterations: usize,
    pub converged: bool,
}

pub(super) fn lloyd(
    prepared: &Prepared,
    mut centres: Vec<f64>,
    options: &Options,
    job: Job,
) -> Result<Run> {
    let rows = &prepared.rows;
    if options.max_iterations == 0 {
        if options.single_precision_centres {
            round_to_single(&mut centres);
        }
        let labels = assign_once(prepared, &centres, &mut [], job)?;
        let cost = rows.cost(&centres, &labels, job)?;
        return Ok(Run { centres, labels, cost, iterations: 0, converged: false });
    }
    let mut search = Search::new(rows)?;
    let k = centres.len() / rows.columns;
    let (layout, mut sums) = (Layout::best_for(k, rows), Sums::new(rows, k)?);
    let mut brake = (options.tolerance > 0.0).then(|| Brake::new(options));
    let (mut iterations, mut converged) = (0, false);
    loop {
        search.assign(prepared, layout, &centres, job)?;
        if iterations == options.max_iterations {
            converged = search.labels == sums.labels;
            break;
        }
        iterations += 1;
        job.advance(1)?;
        let has_stalled = match &mut brake {
            Some(brake) if iterations > 1 => {
                brake.applies(rows, &centres, &sums.labels, &search.labels, job)?
            }
            _ => false,
        };
        let changed = sums.update(rows, &search.labels, job)?;
        let relocated = fill_empty_clusters(rows, &centres, &mut sums, job)?;
        converged |= !relocated && (changed == 0 || has_stalled);
        if converged {
            break;
        }
        if let Some(brake) = &mut brake {
            let before = centres.clone();
            sums.means().move_centres(&mut centres, rows.given.metric);
            brake.note_move(rows, &sums, &before, &centres, relocated);
        } else {
            sums.means().move_centres(&mut centres, rows.given.metric);
        }
    }
    job.advance(options.max_iterations - iterations)?;
    if options.single_precision_centres {
        round_to_single(&mut centres);
        search.assign(prepared, layout, &centres, job)?;
    }
    let cost = rows.cost(&centres, &search.labels, job)?;
    Ok(Run { centres, labels: search.labels, cost, iterations, converged })
}

fn round_to_single(centres: &mut [f64]) {
    centres.iter_mut().for_each(|cell| *cell = f64::from(*cell as f32));
}

/// Moves the rows that [`refill`] picks. Returns whether there were any.
pub(super) fn fill_empty_clusters(
    rows: &Rows,
    centres: &[f64],
    sums: &mut Sums,
    job: Job,
) -> Result<bool> {
    if !sums.weights.contains(&0.0) {
        return Ok(false);
    }
    let mut labels = memory::collect(sums.labels.iter().copied())?;
    let distances = rows.distances(centres, &labels, job)?;
    let mut sizes = vec![0_usize; sums.weights.len()];
    labels.iter().for_each(|&label| sizes[label as usize] += 1);
    let mut farthest = memory::collect(0..rows.len)?;
    farthest.retain(|&row| distances[row] > 0.0);
    let order = |a: &usize, b: &usize| distances[*b].total_cmp(&distances[*a]).then(a.cmp(b));
    // Each cluster either takes one row or withholds one, so k rows are enough.
    if farthest.len() > sizes.len() {
        farthest.select_nth_unstable_by(sizes.len(), order);
        farthest.truncate(sizes.len());
    }
    farthest.sort_unstable_by(order);
    let candidates: Vec<_> = farthest.iter().map(|&row| (labels[row], distances[row])).collect();
    for (rank, cluster) in refill(&candidates, sizes, rows.given.metric) {
        labels[farthest[rank]] = cluster as u32;
    }
    Ok(sums.update(rows, &labels, job)? > 0)
}

/// Which rows [`kmeans`](super::kmeans) would move to empty clusters, for callers of
/// [`Block`](super::Block).
///
/// `farthest` has the label and distance of the `k` rows farthest from their centres, from the
/// farthest down, and `sizes` has each cluster's rows. The result pairs a position in `farthest`
/// with the cluster that takes it. A row stays if it is on its centre or alone in its cluster.
///
/// ```
/// use clustrs::kmeans::{Metric, refill};
///
/// assert_eq!(refill(&[(0, 9.0), (1, 4.0)], vec![1, 3, 0], Metric::Euclidean), [(1, 2)]);
/// ```
pub fn refill(
    farthest: &[(u32, f64)],
    mut sizes: Vec<usize>,
    metric: Metric,
) -> Vec<(usize, usize)> {
    let floor = if metric == Metric::Euclidean { 0.0 } else { SAME_DIRECTION };
    let empty: Vec<usize> = (0..sizes.len()).filter(|&cluster| sizes[cluster] == 0).collect();
    let leaves = |&rank: &usize| {
        let (label, distance) = farthest[rank];
        let spare = sizes.get_mut(label as usize).filter(|size| **size > 1 && distance > floor);
        spare.map(|size| *size -= 1).is_some()
    };
    (0..farthest.len()).filter(leaves).zip(empty).collect()
}
