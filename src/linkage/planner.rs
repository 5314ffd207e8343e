//! Picks the engine for a table, from its rule, metric and shape alone.

use super::space::Geometry;
use super::{Method, Options};
use crate::search::kdtree::MOST_COLUMNS;
use crate::search::{Norm, screen};

/// Up to this many rows, ties are broken as SciPy breaks them, from stored distances if need be.
pub(super) const MOST_ROWS_FOR_SCIPYS_TIES: usize = 20_000;
const TOO_MANY_TO_STORE: usize = MOST_ROWS_FOR_SCIPYS_TIES + 1;
const FEWEST_ROWS_TO_SEARCH: usize = 200;

/// A way to build the tree. All give the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    /// From the matrix of all distances.
    Stored,
    /// By searching a kd-tree.
    KdTree,
    /// By searching 16-bit codes.
    Screen,
    /// By passes over the tiles of all distances.
    Passes,
}

/// For tests: makes a small table take the path of a large one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Forced {
    /// Used wherever it can do the job.
    pub engine: Engine,
    /// Whether to break ties as for a table too large to keep SciPy's.
    pub as_if_large: bool,
}

/// Whether [`choose`] would store the distances, whatever the metric.
pub(super) fn is_small(rows: usize, options: Options) -> bool {
    rows < FEWEST_ROWS_TO_SEARCH && options.forced.is_none()
}

pub(super) fn choose(
    rows: usize,
    columns: usize,
    geometry: Option<Geometry>,
    options: Options,
) -> Engine {
    let can = |engine| can_run(engine, columns, geometry, options);
    if let Some(forced) = options.forced {
        return if can(forced.engine) { forced.engine } else { Engine::Stored };
    }
    let by_members = needs_members(geometry, options);
    // The sizes from which each engine beats the next, as measured on mixtures and heavy tails.
    // Each column makes a kd-tree several times worse at pruning; more so under other norms than
    // the Euclidean one of its boxes.
    let is_euclidean = geometry.is_some_and(|geometry| geometry.norm() == Norm::Euclidean);
    let (least, factor, per_column): (usize, f64, f64) = match (options.method, is_euclidean) {
        (Method::Single, true) => (500, 1.0, 3.0),
        (Method::Single, false) => (700, 5.0, 4.0),
        _ if !by_members => (FEWEST_ROWS_TO_SEARCH, 2.5, 4.0),
        (Method::Complete, false) => (1200, 35.0, 6.0),
        (Method::Complete, true) | (_, false) => (1200, 40.0, 3.0),
        (_, true) => (1200, 15.0, 3.0),
    };
    let for_kd_tree = least.max((factor * per_column.powi(columns.min(99) as i32)) as usize);
    let (for_screen, for_passes) = match by_members {
        true => ((5000 + 40 * columns).min(TOO_MANY_TO_STORE), TOO_MANY_TO_STORE),
        false => (1500, 3000),
    };
    [(Engine::KdTree, for_kd_tree), (Engine::Screen, for_screen), (Engine::Passes, for_passes)]
        .into_iter()
        .find(|&(engine, least_rows)| rows >= least_rows && can(engine))
        .map_or(Engine::Stored, |(engine, _)| engine)
}

fn can_run(engine: Engine, columns: usize, geometry: Option<Geometry>, options: Options) -> bool {
    let by_points = options.method == Method::Single || needs_members(geometry, options);
    match (engine, geometry) {
        (Engine::Stored, _) => true,
        (Engine::Passes, _) => by_points,
        (_, None) => false,
        (Engine::Screen, Some(geometry)) => {
            columns <= screen::MOST_COLUMNS && (by_points || has_summaries(geometry, options))
        }
        (Engine::KdTree, Some(geometry)) => {
            let summarised = has_summaries(geometry, options) && options.method != Method::Within;
            columns <= MOST_COLUMNS && (by_points || summarised)
        }
    }
}

/// Whether a search can settle ties by [replay](super::replay), which needs a chain that it can
/// drive to the end.
pub(super) fn can_replay(engine: Engine, geometry: Option<Geometry>, options: Options) -> bool {
    let is_searched = match options.method {
        Method::Single => false,
        Method::Complete => engine == Engine::KdTree,
        method => method.is_reducible() && !needs_members(geometry, options),
    };
    is_searched && options.weights.is_none()
}

/// Whether the rule's distances are a maximum or a mean over members, with no shorter way.
pub(super) fn needs_members(geometry: Option<Geometry>, options: Options) -> bool {
    matches!(options.method, Method::Complete | Method::Average | Method::Weighted)
        && !geometry.is_some_and(|geometry| has_summaries(geometry, options))
}

/// Whether the rule's distances follow from clusters' means and spreads.
fn has_summaries(geometry: Geometry, options: Options) -> bool {
    let is_square = matches!(geometry, Geometry::Squared | Geometry::Angle);
    match options.method {
        Method::Average | Method::Weighted | Method::Within => is_square,
        method if method.is_geometric() && options.squared => is_square,
        method => method.is_geometric() && geometry == Geometry::EUCLIDEAN,
    }
}
