//! One pass over all pairs of clusters, whatever measures them.

use std::ops::Range;

use super::groups::Groups;
use crate::Result;
use crate::job::Job;

/// Blocks of columns in one task.
const RUN: usize = 16;

/// Measures the costs between [`Groups`], in bulk and one by one.
pub(super) trait Gauge: Sync {
    fn groups(&self) -> &Groups;

    /// Otherwise [`measure`](Self::measure) gives lower bounds.
    fn is_exact(&self) -> bool;

    /// Consecutive runs of groups. Those before the first are *giants*, which can only be rows.
    fn blocks(&self) -> &[Range<usize>];

    /// The costs from each of `rows` to the block `columns`. Each row may end in padding.
    fn measure<'s>(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        scratch: &'s mut Scratch,
        job: Job,
    ) -> Result<&'s [f64]>;

    /// The exact cost between two groups.
    fn cost(&self, a: usize, b: usize, scratch: &mut Scratch, job: Job) -> Result<f64>;

    /// The distance under the metric that a cost stands for.
    fn distance(&self, cost: f64) -> f64;
}

#[derive(Default)]
pub(super) struct Scratch {
    pub tile: Vec<f64>,
    pub by_column: Vec<f64>,
    pub costs: Vec<f64>,
}

/// Takes two runs of groups and what [`Gauge::measure`] gave for them.
type Consumer<'a> = dyn Fn(Range<usize>, Range<usize>, &[f64]) -> Result<()> + Sync + 'a;

/// Hands `consume` the costs from each giant to every block, and from each block to itself and the
/// later ones, from any thread.
pub(super) fn for_each_block(gauge: &dyn Gauge, job: Job, consume: &Consumer) -> Result<()> {
    let (groups, blocks) = (gauge.groups(), gauge.blocks());
    let giants = (0..blocks[0].start).map(|giant| (giant..giant + 1, blocks));
    let others = (0..blocks.len()).map(|first| (blocks[first].clone(), &blocks[first..]));
    let tasks = giants.chain(others).flat_map(|(rows, later)| {
        // Large clusters make long tasks, so they take fewer columns.
        let run = (RUN * 256 / groups.points_of(&rows).len()).clamp(1, RUN);
        later.chunks(run).map(move |run| (rows.clone(), run))
    });
    let count = groups.rows.len();
    job.begin("distances", count * count / 2);
    let visit = |scratch: &mut Scratch, rows: &Range<usize>, columns: &Range<usize>| {
        if rows != columns || rows.len() > 1 {
            let costs = gauge.measure(rows.clone(), columns.clone(), scratch, job)?;
            consume(rows.clone(), columns.clone(), costs)?;
        }
        let pairs = groups.points_of(rows).len() * groups.points_of(columns).len();
        job.advance(if rows == columns { pairs / 2 } else { pairs })
    };
    job.sized(count * count)
        .for_each_with(
            tasks,
            || Ok(Scratch::default()),
            |scratch, (rows, run)| {
                run.iter().try_for_each(|columns| visit(scratch, &rows, columns))
            },
        )
        .map(drop)
}
