//! Centroid, median and within-groups from summaries, always merging the closest pair.
//!
//! These rules can bring a union nearer than its halves were, so merges must come in order. Each
//! pair is the charge of whichever cluster searched last: a union searches at once, and a cluster
//! whose neighbour has merged keeps the old cost as a bound until that is the least of all.

use super::assemble::Join;
use super::forests::{LISTED, NearestQueries};
use super::heap::Heap;
use super::rounds::Found;
use super::summaries::Summaries;
use super::ties::Ties;
use crate::job::{Job, Team};
use crate::search::NONE;
use crate::search::cells::Cells;
use crate::search::kdtree::KdTree;
use crate::search::shortlist::Shortlists;
use crate::{Result, memory};

enum Index {
    Kd(KdTree),
    Screen(Box<Cells>, Shortlists<LISTED>),
}

struct Queue<'a> {
    summaries: &'a mut Summaries,
    index: Index,
    found: Vec<Found>,
    heap: Heap,
    /// The number of merges when each cluster last changed, and when it last searched.
    changed: Vec<u32>,
    searched: Vec<u32>,
    merges: u32,
    ties: &'a Ties,
}

/// The joins in order. Heights are costs.
pub(super) fn joins(
    summaries: &mut Summaries,
    use_kd_tree: bool,
    ties: &Ties,
    job: Job,
) -> Result<Vec<Join>> {
    let count = summaries.space.len();
    let everyone = memory::collect(0..count as u32)?;
    let mut found = memory::zeroed("the nearest neighbours", count, 1)?;
    job.begin("nearest neighbours", count);
    let (index, members) = if use_kd_tree {
        let tree = KdTree::new(summaries, count, job)?;
        tree.search(summaries, &everyone, &NearestQueries::new(ties, &mut found), job)?;
        (Index::Kd(tree), 1)
    } else {
        let (cells, lists) = (Cells::new(summaries, count, job)?, Shortlists::new(count, job)?);
        cells.search(summaries, &everyone, &lists, None, job)?;
        found =
            memory::collect(everyone.iter().map(|&cluster| Found::head(&lists, cluster, ties)))?;
        let members = cells.useful_team();
        (Index::Screen(Box::new(cells), lists), members)
    };
    let heap = Heap::new(&memory::collect(found.iter().map(|found: &Found| found.cost))?)?;
    let stamps = || memory::zeroed("the nearest neighbours", count, 1);
    let (changed, searched) = (stamps()?, stamps()?);
    let mut queue = Queue { summaries, index, found, heap, changed, searched, merges: 0, ties };
    let mut joins = memory::with_capacity(count)?;
    job.begin("merges", count - 1);
    job.with_team(members, |team, job| {
        while joins.len() + 1 < count && !ties.seen() {
            joins.push(queue.merge_closest(team, job.silent())?);
            job.advance(1)?;
        }
        Ok(joins)
    })
}

impl Queue<'_> {
    fn merge_closest(&mut self, team: &mut Team, job: Job) -> Result<Join> {
        let (cluster, found) = loop {
            let cluster = self.heap.top().0 as u32;
            let found = self.found[cluster as usize];
            let stands = |other: u32| {
                self.changed
                    .get(other as usize)
                    .is_some_and(|&at| at <= self.searched[cluster as usize])
            };
            match &self.index {
                _ if stands(found.other) => break (cluster, found),
                Index::Screen(_, lists) if found.other != NONE => {
                    lists.lock(cluster).retain(|other, _| stands(other));
                    self.found[cluster as usize] = Found::head(lists, cluster, self.ties);
                    self.heap.set(cluster as usize, self.found[cluster as usize].cost);
                }
                _ => self.search(cluster, team, job)?,
            }
        };
        let pair = self.summaries.larger_first(cluster, found.other);
        if self.ties.is_watching() {
            // The bound of a spent list may be the cost of this very pair.
            let partner = self.found[found.other as usize];
            if partner.other == NONE && self.ties.are_close(found.cost, partner.cost) {
                self.search(found.other, team, job)?;
            }
            pair.iter().for_each(|&half| self.heap.set(half as usize, f64::INFINITY));
            let partner = self.found[found.other as usize];
            let rival = self.ties.are_close(found.cost, partner.cost)
                && (partner.other != cluster || partner.tied);
            self.ties
                .note(found.tied || rival || self.ties.are_close(found.cost, self.heap.top().1));
        }
        self.merges += 1;
        (self.changed[pair[0] as usize], self.changed[pair[1] as usize]) = (self.merges, u32::MAX);
        self.heap.set(pair[1] as usize, f64::INFINITY);
        self.summaries.merge(&[pair], job)?;
        match &mut self.index {
            Index::Kd(tree) => tree.update(self.summaries, &[pair], job)?,
            Index::Screen(cells, _) => cells.update(self.summaries, &[pair], job)?,
        }
        self.search(pair[0], team, job)?;
        Ok(Join { rows: pair, height: found.cost })
    }

    fn search(&mut self, cluster: u32, team: &mut Team, job: Job) -> Result<()> {
        match &self.index {
            Index::Kd(tree) => {
                tree.search_one(
                    self.summaries,
                    cluster,
                    &NearestQueries::new(self.ties, &mut self.found),
                    job,
                );
            }
            Index::Screen(cells, lists) => {
                cells.search_one(self.summaries, cluster, lists, team, job)?;
                self.found[cluster as usize] = Found::head(lists, cluster, self.ties);
            }
        }
        self.searched[cluster as usize] = self.merges;
        self.heap.set(cluster as usize, self.found[cluster as usize].cost);
        job.check()
    }
}
