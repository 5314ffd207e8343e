//! Runs the planner's engine on a table: collapses duplicates, orders rows, and guards ties.

use std::sync::Arc;

use super::assemble::{Join, lift_above_halves, sort_by_height};
use super::duplicates::Distinct;
use super::members::{Budget, Members, Screen};
use super::planner::{self, Engine, MOST_ROWS_FOR_SCIPYS_TIES};
use super::searches::{Outcome, Search};
use super::space::{Geometry, LEAST_EXACT_COST, Space};
use super::spanning::{self, TileFinder};
use super::ties::Ties;
use super::{Method, Options, replay, stored};
use crate::distance::defined::{ensure_defined, ensure_rows_defined, may_have_undefined_rows};
use crate::distance::kernels::{self, Kernel};
use crate::distance::points::Points;
use crate::distance::{Metric, pairwise};
use crate::job::Job;
use crate::search::kdtree::sort_spatially;
use crate::search::{Sites, Tolerance};
use crate::simd::first_undefined;
use crate::{Error, Matrix, Result, memory};

struct Task<'a> {
    table: Matrix<'a>,
    metric: &'a Metric,
    geometry: Option<Geometry>,
    /// See [`Geometry::of`].
    factors: Vec<f64>,
    kernel: Arc<dyn Kernel>,
    options: Options<'a>,
    keeps_scipys_ties: bool,
    job: Job<'a>,
}

/// The joins, in the order of the tree's rows.
pub(super) fn joins(
    table: Matrix,
    metric: &Metric,
    options: Options,
    job: Job,
) -> Result<Vec<Join>> {
    ensure_defined(table, metric, job)?;
    if planner::is_small(table.rows(), options) {
        let distances = pairwise::condensed_of(table, metric, job)?;
        if !may_have_undefined_rows(metric) || first_undefined(&distances).is_none() {
            return stored::joins_of_rows(distances, options, job);
        }
    }
    let kernel = kernels::fit(metric, &[table], job)?;
    let is_large = table.rows() > MOST_ROWS_FOR_SCIPYS_TIES
        || options.forced.is_some_and(|forced| forced.as_if_large);
    let (geometry, factors) = Geometry::of(metric, &*kernel).unzip();
    let (factors, keeps_scipys_ties) = (factors.unwrap_or_default(), !is_large);
    let task = Task { table, metric, geometry, factors, kernel, options, keeps_scipys_ties, job };
    if is_large || task.engine(table.rows()) != Engine::Stored {
        ensure_rows_defined(table, metric, &*task.kernel, job)?;
        if let Some(joins) = task.attempt()? {
            return Ok(joins);
        }
    }
    let points = Points::prepare(table, task.kernel, job)?;
    points.ensure_rows_defined(metric)?;
    stored::joins_of_rows(pairwise::condensed(&points, job)?, options, job)
}

impl Task<'_> {
    fn engine(&self, rows: usize) -> Engine {
        planner::choose(rows, self.table.columns(), self.geometry, self.options)
    }

    /// `None` if only stored distances can settle the tree.
    fn attempt(&self) -> Result<Option<Vec<Join>>> {
        let (table, method, job) = (self.table, self.options.method, self.job);
        // Equal rows do not merge first, or not at no cost, under these.
        let collapses = !matches!(method, Method::Within | Method::Flexible { .. })
            && *self.metric.split_weights().0 != Metric::RussellRao;
        let is_norm = self.metric.exponents().is_some();
        let follows_prim = method == Method::Single && self.keeps_scipys_ties;
        // Prim's algorithm reaches the first of some equal rows first, and from there the others,
        // if their distance is exactly zero.
        let rounds_zero = self.geometry == Some(Geometry::Angle)
            || matches!(self.metric, Metric::JensenShannon | Metric::Mahalanobis { .. });
        let mut distinct = if collapses && (!self.keeps_scipys_ties || follows_prim && !rounds_zero)
        {
            Distinct::collapse(table, (!is_norm).then_some(&*self.kernel), self.options, job)?
        } else {
            Distinct::every_row(table.rows(), self.options, job)?
        };
        let engine = match (distinct.rows.len(), self.engine(distinct.rows.len())) {
            (1, _) | (_, Engine::Stored) if follows_prim => Engine::Passes,
            (1, _) => Engine::Stored,
            (_, engine) => engine,
        };
        // Two merges at height zero are a tie, and the commonest; it takes no search to see it.
        if engine == Engine::Screen
            && collapses
            && self.keeps_scipys_ties
            && method != Method::Single
            && !planner::can_replay(engine, self.geometry, self.options)
            && Distinct::collapse(table, None, self.options, job)?.joins.len() > 1
        {
            return Ok(None);
        }
        if engine == Engine::KdTree {
            self.sort_spatially(&mut distinct.rows)?;
        }
        let (rows, weights) = (&distinct.rows, distinct.weights()?);
        let options = Options { weights: weights.as_deref(), ..self.options };
        let found = self.run(engine, rows, options).map_err(|error| match error {
            Error::InvalidDistance { first, second, value, reason } => Error::InvalidDistance {
                first: rows[first] as usize,
                second: rows[second] as usize,
                value,
                reason,
            },
            error => error,
        })?;
        let Some(mut joins) = found else { return Ok(None) };
        job.sized(joins.len() * 8).for_each(joins.chunks_mut(1 << 14), |joins| {
            joins.iter_mut().for_each(|join| join.rows = join.rows.map(|site| rows[site as usize]));
            Ok(())
        })?;
        if follows_prim {
            joins.append(&mut distinct.joins);
            joins = spanning::in_prims_order(
                joins,
                &Points::prepare(table, self.kernel.clone(), job)?,
                job,
            )?;
        }
        // Under the other rules, every nesting of tied merges gives the same later distances.
        if method == Method::Weighted && !self.keeps_scipys_ties {
            lift_above_halves(&mut joins, table.rows(), job)?;
        }
        if method.is_reducible() {
            sort_by_height(&mut joins, job)?;
        }
        if distinct.joins.is_empty() {
            return Ok(Some(joins));
        }
        distinct.joins.extend(joins);
        Ok(Some(distinct.joins))
    }

    fn sort_spatially(&self, rows: &mut [u32]) -> Result<()> {
        let (columns, job) = (self.table.columns(), self.job);
        if self.geometry == Some(Geometry::Angle) {
            let space = self.space(Geometry::Angle, rows)?;
            let mut sites = memory::collect(0..rows.len() as u32)?;
            sort_spatially(&mut sites, columns, &|site, point| space.centre(site, point), job)?;
            sites.iter_mut().for_each(|site| *site = rows[*site as usize]);
            rows.copy_from_slice(&sites);
            return Ok(());
        }
        let read = |row: u32, point: &mut [f64]| {
            for (column, cell) in point.iter_mut().enumerate() {
                *cell = self.table.get(row as usize, column) * self.factor(column);
            }
        };
        sort_spatially(rows, columns, &read, job)
    }

    fn factor(&self, column: usize) -> f64 {
        self.factors.get(column).copied().unwrap_or(1.0)
    }

    fn space(&self, geometry: Geometry, rows: &[u32]) -> Result<Space> {
        Space::new(self.table, rows, (geometry, &self.factors), &*self.kernel, self.job)
    }

    fn points(&self, rows: &[u32]) -> Result<Points> {
        Points::prepare_rows(self.table, rows, self.kernel.clone(), self.job)
    }

    fn ties(&self, tolerance: Tolerance) -> Ties {
        Ties::new(self.keeps_scipys_ties.then_some(tolerance))
    }

    /// Joins of positions in `rows`. When keeping SciPy's ties, single linkage gives spare edges.
    fn run(&self, engine: Engine, rows: &[u32], options: Options) -> Result<Option<Vec<Join>>> {
        let (job, ties) = (self.job, &self.ties(Tolerance::default()));
        let joins = match (engine, self.geometry) {
            (Engine::KdTree | Engine::Screen, Some(geometry)) => {
                return self.run_in_space(engine, self.space(geometry, rows)?, rows, options);
            }
            (Engine::Passes, _) if options.method == Method::Single => {
                spanning::edges(&mut TileFinder(&self.points(rows)?), rows.len(), ties, job)?
            }
            _ if self.keeps_scipys_ties => return Ok(None),
            (Engine::Passes, _) => self.by_members(Vec::new(), None, rows, options, ties)?,
            _ => {
                stored::joins_of_rows(pairwise::condensed(&self.points(rows)?, job)?, options, job)?
            }
        };
        Ok((!ties.seen()).then_some(joins))
    }

    fn by_members(
        &self,
        joins: Vec<Join>,
        space: Option<&Space>,
        rows: &[u32],
        options: Options,
        ties: &Ties,
    ) -> Result<Vec<Join>> {
        let (points, job) = (&self.points(rows)?, self.job);
        let budget = match options.forced {
            Some(forced) if forced.as_if_large => {
                Budget { matrix: rows.len() / 8 + 1, entries: 6 * rows.len() }
            }
            _ => Budget::USUAL,
        };
        let screen = space.map(|space| Screen::new(space, job)).transpose()?;
        let joins = Members { points, options, budget, ties, job }.complete(joins, screen)?;
        ties.note_heights(&joins);
        Ok(joins)
    }

    fn run_in_space(
        &self,
        engine: Engine,
        space: Space,
        rows: &[u32],
        options: Options,
    ) -> Result<Option<Vec<Join>>> {
        let (ties, units) = (&self.ties(space.tolerance()), space.units);
        // Whether rows that differ merged so low that the height has lost bits.
        let underflowed = |joins: &[Join], least: f64| {
            let mut low = joins.iter().filter(|join| join.height <= least);
            let differ = |join: &Join| {
                let [a, b] = join.rows.map(|site| rows[site as usize] as usize);
                let mut columns = (0..self.table.columns()).filter(|&at| self.factor(at) > 0.0);
                columns.any(|column| self.table.get(a, column) != self.table.get(b, column))
            };
            units.geometry != Geometry::Angle && low.any(differ)
        };
        if engine == Engine::Screen && planner::needs_members(Some(units.geometry), options) {
            let joins = self.by_members(Vec::new(), Some(&space), rows, options, ties)?;
            let spoilt = ties.seen() || underflowed(&joins, units.distance(LEAST_EXACT_COST));
            return Ok((!spoilt).then_some(joins));
        }
        let can_replay = ties.is_watching() && planner::can_replay(engine, self.geometry, options);
        let replay = can_replay.then_some(replay::Table {
            matrix: self.table,
            kernel: &self.kernel,
            rows,
            options,
            units,
            tolerance: ties.tolerance,
            sums_alike: self.factors.is_empty() && units.geometry != Geometry::Angle,
        });
        let search = Search { engine, options, ties, replay, job: self.job };
        let mut outcome = search.run(space)?;
        if can_replay && matches!(outcome, Outcome::Costs(_)) && ties.seen() {
            outcome = search.run(self.space(units.geometry, rows)?)?;
        }
        let mut joins = match outcome {
            Outcome::Replayed(joins) => {
                let least = units.distance(LEAST_EXACT_COST);
                return Ok(joins.filter(|joins| !underflowed(joins, least)));
            }
            Outcome::Costs(joins) if ties.seen() || underflowed(&joins, LEAST_EXACT_COST) => {
                return Ok(None);
            }
            Outcome::Costs(joins) => joins,
        };
        joins.iter_mut().for_each(|join| join.height = units.distance(join.height));
        if joins.len() + 1 < rows.len() {
            joins = self.by_members(joins, None, rows, options, ties)?;
        }
        Ok((!ties.seen()).then_some(joins))
    }
}
