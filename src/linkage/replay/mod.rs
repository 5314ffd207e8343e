//! SciPy's ties without the matrix, for reducible rules.
//!
//! SciPy's own chain drives, and a forest answers its questions one at a time. Where two answers
//! or two heights are too close to call, SciPy's values for just those clusters are replayed.

mod history;

use std::sync::Arc;

use self::history::{History, Node};
use super::assemble::Join;
use super::forests::LISTED;
use super::rounds::Forest;
use super::space::{Geometry, Units};
use super::stored::{self, Nearest, Searched, Store};
use super::ties::Ties;
use super::{Method, Options};
use crate::distance::kernels::Kernel;
use crate::distance::points::Points;
use crate::job::{Job, Team};
use crate::search::Tolerance;
use crate::{Matrix, Result};

/// Each merge may replay one pair for so many rows. That wastes a fraction of what the stored
/// distances would cost, if they are needed after all.
const ROWS_PER_REPLAY: usize = 128;

/// A forest that can name every cluster that may be the nearest.
pub(super) trait Contests: Forest + Send {
    /// Gets ready for questions about one cluster at a time. Returns the size of team that they
    /// can use.
    fn prepare(&mut self, job: Job) -> Result<usize>;

    fn cost(&self, a: u32, b: u32) -> f64;

    /// Adds to `found` the nearest to `cluster` and all that could tie with it, with their costs.
    fn contenders(
        &mut self,
        cluster: u32,
        found: &mut Vec<(u32, f64)>,
        team: &mut Team,
        job: Job,
    ) -> Result<()>;
}

/// The rows whose tree is wanted. Their order is that of SciPy's slots.
#[derive(Clone, Copy)]
pub(super) struct Table<'a> {
    pub matrix: Matrix<'a>,
    pub kernel: &'a Arc<dyn Kernel>,
    /// For each of the forest's sites, its row.
    pub rows: &'a [u32],
    pub options: Options<'a>,
    pub units: Units,
    pub tolerance: Tolerance,
    /// Whether a cost between two rows is summed just as their distance is.
    pub sums_alike: bool,
}

struct Replay<'a, 't, F> {
    forest: &'a mut F,
    table: Table<'a>,
    history: History<'a>,
    /// What each merge adds to the history's budget.
    allowance: usize,
    /// For each slot, its cluster's names in the forest and the history. `None` once retired.
    clusters: Vec<Option<(u32, Node)>>,
    /// For each site, the slot of its cluster.
    slots: Vec<u32>,
    contenders: Vec<(u32, f64)>,
    /// A chain asks three for each merge at most, unless rounding has closed it into a loop.
    questions_left: usize,
    /// Seen once the ties have proved too many.
    abandoned: &'a Ties,
    team: &'a mut Team<'t>,
    job: Job<'a>,
}

/// The joins of the sites of a forest that has not merged yet, in the order of SciPy's chain.
/// Heights are distances.
///
/// `None` if there are so many ties, as on a lattice, that stored distances would be quicker.
pub(super) fn joins(
    forest: &mut impl Contests,
    table: Table,
    job: Job,
) -> Result<Option<Vec<Join>>> {
    let (count, points) =
        (table.rows.len(), &Points::prepare(table.matrix, table.kernel.clone(), job)?);
    let allowance =
        if table.options.forced.is_some() { 64 * count } else { 4 + count / ROWS_PER_REPLAY };
    let mut clusters = vec![None; count];
    (0..).zip(table.rows).for_each(|(site, &row)| clusters[row as usize] = Some((site, row)));
    let members = forest.prepare(job)?;
    job.begin("tied merges", count - 1);
    job.with_team(members, |team, job| {
        let abandoned = &Ties::new(Some(Tolerance::default()));
        let mut replay = Replay {
            forest,
            table,
            history: History::new(points, table.options, allowance * count.div_ceil(16), job),
            allowance,
            clusters,
            slots: table.rows.to_vec(),
            contenders: Vec::new(),
            questions_left: 4 * count,
            abandoned,
            team,
            job,
        };
        let joins = stored::chain(&mut replay, abandoned)?;
        let joins = if abandoned.seen() { None } else { replay.with_heights(joins) };
        job.check().map(|()| joins)
    })
}

impl<F: Contests> Replay<'_, '_, F> {
    fn cluster(&self, slot: usize) -> (u32, Node) {
        self.clusters[slot].expect("the chain asks about live clusters")
    }

    fn are_close(&self, a: f64, b: f64) -> bool {
        a.max(b) <= self.table.tolerance.above(a.min(b))
    }

    /// SciPy's distance, if a cost gives it to the last bit. A cosine may be a hair above zero.
    fn exactly(&self, cost: f64) -> Option<f64> {
        let Table { options, units, sums_alike, .. } = self.table;
        let is_zero = cost == 0.0 && units.geometry != Geometry::Angle;
        (is_zero || sums_alike && options.method == Method::Complete).then(|| units.distance(cost))
    }

    /// SciPy's distance from a cluster to its neighbour, and that neighbour's slot.
    fn replayed(&mut self, slot: usize, other: Nearest) -> Nearest {
        let pair = [slot, other.slot].map(|slot| self.cluster(slot).1);
        let distance = self.exactly(other.distance).or_else(|| self.history.distance(pair));
        self.abandoned.note(distance.is_none());
        Nearest { distance: distance.unwrap_or(0.0), slot: other.slot }
    }

    /// Turns costs into distances, which are SciPy's own wherever their order is in doubt.
    fn with_heights(&mut self, mut joins: Vec<Join>) -> Option<Vec<Join>> {
        let mut costs: Vec<(f64, usize)> = joins.iter().map(|join| join.height).zip(0..).collect();
        costs.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let tolerance = self.table.tolerance;
        for run in costs.chunk_by(|a, b| b.0 <= tolerance.above(a.0)) {
            for &(cost, merge) in run {
                joins[merge].height = match run.len() {
                    1 if !tolerance.blurs(cost) => self.table.units.distance(cost),
                    _ => self.exactly(cost).or_else(|| self.history.height(merge))?,
                };
            }
        }
        (0..).zip(self.table.rows).for_each(|(site, &row)| self.slots[row as usize] = site);
        joins.iter_mut().for_each(|join| join.rows = join.rows.map(|row| self.slots[row as usize]));
        Some(joins)
    }
}

/// Its distances are the forest's costs.
impl<F: Contests> Store for Replay<'_, '_, F> {
    fn count(&self) -> usize {
        self.clusters.len()
    }

    fn is_live(&self, slot: usize) -> bool {
        self.clusters[slot].is_some()
    }

    fn distance(&self, first: usize, second: usize) -> f64 {
        self.forest.cost(self.cluster(first).0, self.cluster(second).0)
    }

    fn is_as_near(&mut self, slot: usize, one: Nearest, nearest: Nearest) -> bool {
        one.slot == nearest.slot
            || self.are_close(one.distance, nearest.distance)
                && self.replayed(slot, one).distance <= self.replayed(slot, nearest).distance
    }

    fn nearest(&mut self, slot: usize) -> Result<Nearest> {
        let mut contenders = std::mem::take(&mut self.contenders);
        contenders.clear();
        let site = self.cluster(slot).0;
        self.forest.contenders(site, &mut contenders, self.team, self.job.silent())?;
        // Finding a crowd of them may have taken a look at every cluster.
        let looked_at =
            if contenders.len() < LISTED { 0 } else { contenders.len().max(self.count() / 8) };
        let left = self.history.budget.checked_sub(looked_at);
        self.questions_left = self.questions_left.saturating_sub(1);
        self.abandoned.note(left.is_none() || self.questions_left == 0);
        self.history.budget = left.unwrap_or(0);
        let (mut nearest, mut least) = (Nearest::NONE, Nearest::NONE);
        for &(site, distance) in &contenders {
            let contender = Nearest { distance, slot: self.slots[site as usize] as usize };
            let replayed =
                if contenders.len() == 1 { contender } else { self.replayed(slot, contender) };
            least = least.or_nearer(replayed);
            nearest = if least.slot == contender.slot { contender } else { nearest };
        }
        self.contenders = contenders;
        self.job.check().map(|()| nearest)
    }

    fn merge(&mut self, x: usize, y: usize, gap: f64, next: usize) -> Result<Searched> {
        let ((site_x, node_x), (site_y, node_y)) = (self.cluster(x), self.cluster(y));
        let pair = self.forest.keeper_first(site_x, site_y);
        self.forest.merge(&[pair], self.job.silent())?;
        let node = self.history.merge([node_x, node_y], self.are_close(gap, 0.0));
        (self.clusters[x], self.clusters[y]) = (None, Some((pair[0], node)));
        self.slots[pair[0] as usize] = y as u32;
        self.history.budget += self.allowance;
        self.job.advance(1)?;
        Ok(Searched { nearest: self.nearest(next)?, rival: f64::INFINITY })
    }
}
