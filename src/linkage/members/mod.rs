//! Complete, average and weighted linkage under any metric, in bounded memory.
//!
//! These have no summary, so their distances come from the members. Passes over all pairs each
//! prove many merges, until the clusters that are left fit a small matrix. Where one cluster grows
//! a point at a time, lists prove little but few unions are live; a chain then runs on rows that
//! are computed as it needs them.

mod clouds;
mod groups;
mod lists;

pub(super) use self::clouds::Clouds;
pub(super) use self::groups::{Groups, Scratch};
use self::lists::LongLists;
use super::assemble::Join;
use super::ties::Ties;
use super::{Options, rounds, stored};
use crate::Result;
use crate::distance::Condensed;
use crate::distance::points::Points;
use crate::job::Job;

/// The sizes that bound the memory. They are fixed, so that the tree never depends on what is free.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    /// Clusters in the final matrix.
    pub matrix: usize,
    /// Entries in all lists together.
    pub entries: usize,
    /// Distances in the chain's rows.
    pub row_cells: usize,
}

impl Budget {
    /// About 0.8 GB for the matrix, 0.5 GB for the lists and 1 GB for rows, one at a time.
    pub const USUAL: Self = Self { matrix: 14_000, entries: 20_000_000, row_cells: 125_000_000 };
}

/// Completes `joins`, in each of which the first row names the union.
pub(super) fn complete(
    mut joins: Vec<Join>,
    points: &Points,
    options: Options,
    budget: Budget,
    ties: &Ties,
    job: Job,
) -> Result<Vec<Join>> {
    let mut lists_pay = true;
    loop {
        let groups = Groups::new(points, options, &joins, job)?;
        let count = groups.len();
        if count <= budget.matrix {
            let (distances, options) = (groups.condensed(job)?, options.weights(&groups.sizes));
            let rest = stored::joins_watching(Condensed::new(&distances)?, options, ties, job)?;
            joins.extend(rest.into_iter().map(|join| groups.of_rows(join)));
            return Ok(joins);
        }
        let more = if lists_pay {
            let mut lists = LongLists::new(&groups, (budget.entries / count).clamp(4, 320), job)?;
            rounds::joins(&mut lists, count, budget.matrix * 3 / 4, ties, job)?
        } else {
            stored::chain_on_demand(
                &groups,
                (count / 3).min(count - budget.matrix),
                budget.row_cells,
                job,
            )?
        };
        // Lists that prove few merges give way to the chain, until that runs out of rows.
        lists_pay = lists_pay == (more.len() >= count / if lists_pay { 5 } else { 3 });
        joins.extend(more.into_iter().map(|join| groups.of_rows(join)));
    }
}
