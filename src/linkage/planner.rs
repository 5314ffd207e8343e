//! Picks the engine for a table.

use super::assemble::Join;
use super::{Options, stored};
use crate::distance::points::Points;
use crate::distance::{Metric, pairwise};
use crate::job::Job;
use crate::{Matrix, Result};

/// A way to build the tree. All give the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    /// From the matrix of all distances.
    Stored,
}

pub(super) fn joins(
    table: Matrix,
    metric: &Metric,
    options: Options,
    job: Job,
) -> Result<Vec<Join>> {
    let distances = pairwise::condensed(&Points::checked(table, metric, job)?, job)?;
    stored::joins_of_rows(distances, options, job)
}
