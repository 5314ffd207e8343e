//! Silhouette widths (Rousseeuw 1987).

mod stored;
mod sweep;

use super::groups::Groups;
use crate::distance::{Condensed, Metric, gram, missing};
use crate::job::Job;
use crate::{Control, Error, Matrix, Result};

/// The distances among so few rows are quicker stored than taken block by block.
const MOST_ROWS_STORED: usize = 256;
/// The same for a wide table, which the blocks would need several copies of.
const MOST_WIDE_ROWS_STORED: usize = 768;

/// How well each observation fits its group.
#[derive(Clone, Debug, PartialEq)]
pub struct Silhouette {
    /// `(b - a) / max(a, b)`, where `a` is the mean distance to the rest of its own group and `b`
    /// that to the nearest other group. It is 0 for an observation alone in its group.
    pub widths: Vec<f64>,
    /// The label of that nearest other group; the lowest, on a tie.
    pub neighbors: Vec<usize>,
}

impl Silhouette {
    /// The mean width.
    pub fn mean(&self) -> f64 {
        self.widths.iter().sum::<f64>() / self.widths.len() as f64
    }
}

/// The silhouette of the rows of `table`, in O(n² d) time and O(n d) memory.
///
/// Missing cells are treated as by [`pairwise_complete`](crate::distance::pairwise_complete).
///
/// ```
/// use clustrs::{Matrix, assess::silhouette, distance::Metric};
///
/// let table = Matrix::new(&[0.0, 1.0, 10.0, 11.0], 4, 1)?;
/// let fit = silhouette(table, &Metric::Euclidean, &[0, 0, 1, 1], None)?;
/// assert!((fit.mean() - 359.0 / 399.0).abs() < 1e-15);
/// # Ok::<(), clustrs::Error>(())
/// ```
///
/// # Errors
/// If a distance is undefined, or the labels are not one for each row and of two kinds at least.
pub fn silhouette(
    table: Matrix,
    metric: &Metric,
    labels: &[usize],
    control: Option<&Control>,
) -> Result<Silhouette> {
    let (groups, job) = (Groups::new(labels, table.rows())?, Job::new(control));
    groups.ensure_several()?;
    let (rows, columns) = (table.rows(), table.columns());
    // Up to there, stored dot products take less room than the copies for the blocks do.
    let mut distances =
        if rows <= 2 * columns { gram::distances(table, metric, job)? } else { None };
    if distances.is_none() && rows <= columns.clamp(MOST_ROWS_STORED, MOST_WIDE_ROWS_STORED) {
        distances = Some(missing::defined_distances(table, metric, job)?);
    }
    if let Some(distances) = distances {
        return stored::silhouette(Condensed::new(&distances)?, &groups, job);
    }
    sweep::silhouette(table, metric, &groups, job)
}

/// The silhouette from stored distances, in O(n²) time and O(n) memory.
///
/// ```
/// use clustrs::{assess::silhouette_condensed, distance::Condensed};
///
/// let fit = silhouette_condensed(Condensed::new(&[1.0, 4.0, 2.0])?, &[0, 0, 1], None)?;
/// assert_eq!(fit.widths, [0.75, 0.5, 0.0]);
/// # Ok::<(), clustrs::Error>(())
/// ```
///
/// # Errors
/// As for [`silhouette`].
pub fn silhouette_condensed(
    distances: Condensed,
    labels: &[usize],
    control: Option<&Control>,
) -> Result<Silhouette> {
    let groups = Groups::new(labels, distances.rows())?;
    groups.ensure_several()?;
    let job = Job::new(control);
    distances.ensure(f64::is_finite, "distances must be finite", job)?;
    stored::silhouette(distances, &groups, job)
}

#[derive(Clone, Copy)]
struct Means {
    own: f64,
    nearest: f64,
    neighbor: usize,
}

impl Means {
    const UNSEEN: Self = Self { own: 0.0, nearest: f64::INFINITY, neighbor: 0 };

    /// Takes the `sum` of a row's distances to the `size` rows with one `label`.
    #[inline(always)]
    fn note(&mut self, sum: f64, (label, size): (usize, usize), is_own: bool) {
        if is_own {
            self.own = sum / (size - 1) as f64;
        } else if sum / (size as f64) < self.nearest {
            (self.nearest, self.neighbor) = (sum / size as f64, label);
        }
    }
}

fn widths(rows: usize, by_row: impl Iterator<Item = (usize, Means)>) -> Result<Silhouette> {
    let mut silhouette = Silhouette { widths: vec![0.0; rows], neighbors: vec![0; rows] };
    for (row, Means { own, nearest, neighbor }) in by_row {
        if own.is_infinite() || nearest.is_infinite() {
            let reason =
                "has distances whose sum is beyond the range of float64; rescale the table";
            return Err(Error::InvalidRow { row, reason });
        }
        // `own` is 0 / 0 for a row that is alone.
        if !own.is_nan() && own != nearest {
            silhouette.widths[row] = (nearest - own) / own.max(nearest);
        }
        silhouette.neighbors[row] = neighbor;
    }
    Ok(silhouette)
}
