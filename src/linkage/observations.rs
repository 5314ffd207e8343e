//! Runs the planner's engine on a table: collapses duplicates, orders rows, and guards ties.

use std::sync::Arc;

use super::assemble::{Join, sort_by_height};
use super::duplicates::Distinct;
use super::forests::{KdForest, ListForest};
use super::members::{Budget, Clouds};
use super::planner::{self, Engine, MOST_ROWS_FOR_SCIPYS_TIES};
use super::space::{Geometry, LEAST_EXACT_COST, Space};
use super::spanning::{self, KdFinder, ScreenFinder, TileFinder};
use super::summaries::Summaries;
use super::ties::Ties;
use super::{Method, Options, closest, members, rounds, stored};
use crate::distance::defined::{ensure_defined, ensure_rows_defined};
use crate::distance::kernels::{self, Kernel};
use crate::distance::points::Points;
use crate::distance::{Metric, pairwise};
use crate::job::Job;
use crate::search::Tolerance;
use crate::search::cells::Cells;
use crate::search::kdtree::{KdTree, sort_spatially};
use crate::{Error, Matrix, Result};

/// Neighbours kept for each point when a kd-tree makes searching again cheap.
const LISTED_IN_KD_TREE: usize = 4;

struct Task<'a> {
    table: Matrix<'a>,
    metric: &'a Metric,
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
    let kernel = kernels::fit(metric, &[table], job)?;
    let is_large = table.rows() > MOST_ROWS_FOR_SCIPYS_TIES
        || options.forced.is_some_and(|forced| forced.as_if_large);
    let task = Task { table, metric, kernel, options, keeps_scipys_ties: !is_large, job };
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
        planner::choose(rows, self.table.columns(), self.metric, self.options)
    }

    /// `None` if only stored distances can settle the tree.
    fn attempt(&self) -> Result<Option<Vec<Join>>> {
        let (table, method, job) = (self.table, self.options.method, self.job);
        // Equal rows do not merge first, or not at no cost, under these.
        let collapses = !matches!(method, Method::Within | Method::Flexible { .. })
            && *self.metric.split_weights().0 != Metric::RussellRao;
        let mut distinct = if collapses && !self.keeps_scipys_ties {
            Distinct::collapse(
                table,
                self.metric.exponents().is_none().then_some(&*self.kernel),
                self.options,
                job,
            )?
        } else {
            Distinct::every_row(table.rows(), self.options)?
        };
        let engine =
            if distinct.rows.len() > 1 { self.engine(distinct.rows.len()) } else { Engine::Stored };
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
        if method == Method::Single && self.keeps_scipys_ties {
            joins = spanning::in_prims_order(
                joins,
                &Points::prepare(table, self.kernel.clone(), job)?,
                job,
            )?;
        }
        if method.is_reducible() {
            sort_by_height(&mut joins, job)?;
        }
        joins.splice(..0, distinct.joins);
        Ok(Some(joins))
    }

    fn sort_spatially(&self, rows: &mut [u32]) -> Result<()> {
        let columns = self.table.columns();
        if Geometry::of(self.metric) == Some(Geometry::Angle) {
            let space = Space::new(self.table, rows, Geometry::Angle, &*self.kernel, self.job)?;
            let mut sites: Vec<u32> = (0..rows.len() as u32).collect();
            sort_spatially(
                &mut sites,
                columns,
                &|site, point| point.copy_from_slice(space.point(site)),
                self.job,
            )?;
            sites.iter_mut().for_each(|site| *site = rows[*site as usize]);
            rows.copy_from_slice(&sites);
            return Ok(());
        }
        let read = |row: u32, point: &mut [f64]| {
            (0..)
                .zip(point)
                .for_each(|(column, cell)| *cell = self.table.get(row as usize, column));
        };
        sort_spatially(rows, columns, &read, self.job)
    }

    fn points(&self, rows: &[u32]) -> Result<Points> {
        Points::prepare_rows(self.table, rows, self.kernel.clone(), self.job)
    }

    fn ties(&self, tolerance: Tolerance) -> Ties {
        Ties::new(self.keeps_scipys_ties.then_some(tolerance))
    }

    /// Joins of positions in `rows`. When keeping SciPy's ties, single linkage gives spare edges.
    fn run(&self, engine: Engine, rows: &[u32], options: Options) -> Result<Option<Vec<Join>>> {
        let (job, count) = (self.job, rows.len());
        match (engine, Geometry::of(self.metric)) {
            (Engine::KdTree | Engine::Screen, Some(geometry)) => {
                let space = Space::new(self.table, rows, geometry, &*self.kernel, job)?;
                self.run_in_space(space, engine == Engine::KdTree, rows, options)
            }
            (Engine::Passes, _) if options.method == Method::Single => {
                let ties = self.ties(Tolerance::default());
                let edges =
                    spanning::edges(&mut TileFinder(&self.points(rows)?), count, &ties, job)?;
                Ok((!ties.seen()).then_some(edges))
            }
            (Engine::Passes, _) if !self.keeps_scipys_ties => {
                let small = Budget { matrix: count / 8 + 1, entries: 6 * count, row_cells: 0 };
                let budget = if options.forced.is_some() { small } else { Budget::USUAL };
                members::complete(
                    Vec::new(),
                    &self.points(rows)?,
                    options,
                    budget,
                    &Ties::new(None),
                    job,
                )
                .map(Some)
            }
            _ if self.keeps_scipys_ties => Ok(None),
            _ => {
                stored::joins_of_rows(pairwise::condensed(&self.points(rows)?, job)?, options, job)
                    .map(Some)
            }
        }
    }

    fn run_in_space(
        &self,
        space: Space,
        use_kd_tree: bool,
        rows: &[u32],
        options: Options,
    ) -> Result<Option<Vec<Join>>> {
        let (job, count, method) = (self.job, rows.len(), options.method);
        let (ties, units, summarised) = (
            self.ties(space.tolerance()),
            space.units,
            planner::has_summaries(space.units.geometry, options),
        );
        let mut joins = match method {
            Method::Single if use_kd_tree => {
                let finder = &mut KdFinder(&space, KdTree::new(&space, count, job)?);
                match self.keeps_scipys_ties {
                    true => spanning::edges::<16, _>(finder, count, &ties, job)?,
                    false => spanning::edges::<LISTED_IN_KD_TREE, _>(finder, count, &ties, job)?,
                }
            }
            Method::Single => spanning::edges(
                &mut ScreenFinder(&space, Cells::new(&space, count, job)?),
                count,
                &ties,
                job,
            )?,
            _ => {
                let summaries = &mut Summaries::new(space, options)?;
                if !method.is_reducible() {
                    closest::joins(summaries, use_kd_tree, &ties, job)?
                } else if !use_kd_tree {
                    rounds::joins(
                        &mut ListForest::new(summaries, &ties, job)?,
                        count,
                        1,
                        &ties,
                        job,
                    )?
                } else if summarised {
                    let tree = KdTree::new(summaries, count, job)?;
                    rounds::joins(
                        &mut KdForest { clusters: summaries, tree, ties: &ties },
                        count,
                        1,
                        &ties,
                        job,
                    )?
                } else {
                    // A mean over large clusters is cheaper in bulk, from tiles.
                    let enough =
                        if method == Method::Complete { 1 } else { (count / 16).clamp(1, 4000) };
                    let clusters = &mut Clouds::new(summaries, method, job)?;
                    let tree = KdTree::new(clusters, count, job)?;
                    rounds::joins(
                        &mut KdForest { clusters, tree, ties: &ties },
                        count,
                        enough,
                        &ties,
                        job,
                    )?
                }
            }
        };
        if method.is_reducible() && method != Method::Single {
            ties.note_heights(&joins);
        }
        let underflowed = |join: &Join| {
            let [a, b] = join.rows.map(|site| rows[site as usize] as usize);
            let differs = |column| self.table.get(a, column) != self.table.get(b, column);
            join.height < LEAST_EXACT_COST && (0..self.table.columns()).any(differs)
        };
        if ties.seen() || (units.geometry != Geometry::Angle && joins.iter().any(underflowed)) {
            return Ok(None);
        }
        joins.iter_mut().for_each(|join| join.height = units.distance(join.height));
        if joins.len() + 1 < count {
            joins =
                members::complete(joins, &self.points(rows)?, options, Budget::USUAL, &ties, job)?;
            ties.note_heights(&joins);
        }
        Ok((!ties.seen()).then_some(joins))
    }
}
