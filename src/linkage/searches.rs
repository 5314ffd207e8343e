//! Joins from searches of a kd-tree or the screen: pairs each rule with its order of merging.

use super::assemble::Join;
use super::forests::{KdForest, ListForest};
use super::members::Clouds;
use super::planner::{self, Engine};
use super::replay::{self, Contests};
use super::space::Space;
use super::spanning::{self, KdFinder, LISTED_IN_KD_TREE, ScreenFinder};
use super::summaries::Summaries;
use super::ties::Ties;
use super::{Method, Options, closest, rounds};
use crate::Result;
use crate::job::Job;
use crate::search::cells::Cells;
use crate::search::kdtree::KdTree;

pub(super) struct Search<'a> {
    pub engine: Engine,
    pub options: Options<'a>,
    pub ties: &'a Ties,
    /// For settling ties that are seen before the first merge.
    pub replay: Option<replay::Table<'a>>,
    pub job: Job<'a>,
}

pub(super) enum Outcome {
    /// Joins whose heights are costs. They are worthless if a tie has been seen.
    Costs(Vec<Join>),
    /// What [`replay::joins`] gave.
    Replayed(Option<Vec<Join>>),
}

impl Search<'_> {
    pub fn run(&self, space: Space) -> Result<Outcome> {
        let &Self { options, ties, job, .. } = self;
        let (count, method, use_kd_tree) =
            (space.len(), options.method, self.engine == Engine::KdTree);
        if method == Method::Single {
            return self.spanning_edges(&space).map(Outcome::Costs);
        }
        let by_members = planner::needs_members(Some(space.units.geometry), options);
        let summaries = &mut Summaries::new(space, options, job)?;
        if !method.is_reducible() {
            closest::joins(summaries, use_kd_tree, ties, job).map(Outcome::Costs)
        } else if !use_kd_tree {
            self.merge(&mut ListForest::new(summaries, ties, job)?, count, 1)
        } else if by_members {
            // A mean over large clusters is cheaper in bulk, from tiles.
            let enough = if method == Method::Complete { 1 } else { (count / 16).clamp(1, 4000) };
            let clusters = &mut Clouds::new(summaries, method, job)?;
            self.merge(&mut KdForest::new(clusters, ties, job)?, count, enough)
        } else {
            self.merge(&mut KdForest::new(summaries, ties, job)?, count, 1)
        }
    }

    fn spanning_edges(&self, space: &Space) -> Result<Vec<Join>> {
        let (count, ties, job) = (space.len(), self.ties, self.job);
        if self.engine != Engine::KdTree {
            let finder = &mut ScreenFinder(space, Cells::new(space, count, job)?);
            return spanning::edges(finder, count, ties, job);
        }
        let finder = &mut KdFinder(space, KdTree::new(space, count, job)?);
        match ties.is_watching() {
            true => spanning::edges::<16, _>(finder, count, ties, job),
            false => spanning::edges::<LISTED_IN_KD_TREE, _>(finder, count, ties, job),
        }
    }

    fn merge(&self, forest: &mut impl Contests, count: usize, enough: usize) -> Result<Outcome> {
        let joins = rounds::joins(forest, count, enough, self.ties, self.job)?;
        if let Some(table) = self.replay.filter(|_| self.ties.seen() && joins.is_empty()) {
            return replay::joins(forest, table, self.job).map(Outcome::Replayed);
        }
        self.ties.note_heights(&joins);
        Ok(Outcome::Costs(joins))
    }
}
