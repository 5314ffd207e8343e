//! Picks the engine for a table, from its rule, metric and shape alone.

use super::space::Geometry;
use super::{Method, Options};
use crate::distance::Metric;
use crate::search::kdtree::MOST_COLUMNS;

/// Up to this many rows, ties are broken as SciPy breaks them, from stored distances if need be.
pub(super) const MOST_ROWS_FOR_SCIPYS_TIES: usize = 20_000;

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

pub(super) fn choose(rows: usize, columns: usize, metric: &Metric, options: Options) -> Engine {
    let can = |engine| can_run(engine, columns, metric, options);
    if let Some(forced) = options.forced {
        return if can(forced.engine) { forced.engine } else { Engine::Stored };
    }
    let by_members = options.method != Method::Single && !can(Engine::Screen);
    // The sizes from which each engine beats the next, as measured on mixtures and on noise.
    // Each column makes a kd-tree about three times worse at pruning.
    let corners = 3f64.powi(columns.min(99) as i32);
    let for_kd_tree = match options.method {
        _ if by_members => corners.max(1000.0),
        Method::Single => (3.0 * corners).max(500.0),
        _ => (5.0 * corners).max(200.0),
    };
    let for_passes = if by_members { MOST_ROWS_FOR_SCIPYS_TIES + 1 } else { 3000 };
    [(Engine::KdTree, for_kd_tree as usize), (Engine::Screen, 1500), (Engine::Passes, for_passes)]
        .into_iter()
        .find(|&(engine, least_rows)| rows >= least_rows && can(engine))
        .map_or(Engine::Stored, |(engine, _)| engine)
}

fn can_run(engine: Engine, columns: usize, metric: &Metric, options: Options) -> bool {
    let (method, geometry) = (options.method, Geometry::of(metric));
    let by_members = matches!(method, Method::Complete | Method::Average | Method::Weighted);
    match (engine, geometry) {
        (Engine::Stored, _) => true,
        (Engine::Passes, _) => method == Method::Single || by_members,
        (_, None) => false,
        (Engine::Screen, Some(geometry)) => {
            has_summaries(geometry, options) || (method == Method::Single && geometry.p() == 2.0)
        }
        (Engine::KdTree, Some(geometry)) => {
            let summarised = has_summaries(geometry, options) && method != Method::Within;
            columns <= MOST_COLUMNS && (summarised || by_members || method == Method::Single)
        }
    }
}

/// Whether the rule's distances follow from clusters' means and spreads.
pub(super) fn has_summaries(geometry: Geometry, options: Options) -> bool {
    let is_square = matches!(geometry, Geometry::Squared | Geometry::Angle);
    match options.method {
        Method::Average | Method::Weighted | Method::Within => is_square,
        method if method.is_geometric() && options.squared => is_square,
        method => method.is_geometric() && geometry == Geometry::EUCLIDEAN,
    }
}
