//! Places new rows in existing groups, by the rule that made the groups.

use std::ops::Range;

use super::groups::Groups;
use crate::distance::Metric;
use crate::distance::kernels::{largest_magnitude, unit_scale};
use crate::distance::missing::{self, explain, has_gaps};
use crate::distance::pairwise::walk_tiles;
use crate::distance::points::Points;
use crate::distance::standardize::summarize_columns;
use crate::distance::tile::{Pairs, TILE_ROWS, Tile};
use crate::job::Job;
use crate::linkage::method::{Method, Options, pairs};
use crate::matrix::blocks;
use crate::simd::{dispatch, first_undefined, sum_of};
use crate::{Control, Error, Matrix, Result, memory};

/// Where each new row belongs.
#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    /// The label of the nearest group; the lowest, on a tie.
    pub labels: Vec<usize>,
    /// The height at which the row would join that group.
    pub distances: Vec<f64>,
}

/// Puts each of `new_rows`, as a cluster of one, in the group of `table` that is nearest to it
/// under the linkage method. The groups do not change.
///
/// Rules that depend on the order of past merges use their nearest kin: weighted and flexible use
/// average, and median uses centroid. A weight stands for that many equal rows, variances are
/// estimated from `table` alone, and missing cells are treated as by
/// [`pairwise_complete`](crate::distance::pairwise_complete).
///
/// Memory is linear. Ward and centroid on complete Euclidean data compare each new row with the
/// groups' means only. Otherwise it is compared with every row; and Ward, centroid and
/// within-groups also need the distances within each group.
///
/// ```
/// use clustrs::{Matrix, assess::assign, distance::Metric, linkage::Method};
///
/// let (table, new) = (Matrix::new(&[0.0, 8.0, 11.0], 3, 1)?, Matrix::new(&[9.0], 1, 1)?);
/// let place = |method| assign(new, table, &[0, 0, 1], &Metric::Euclidean, method, None);
/// assert_eq!(place(Method::Single)?.labels, [0]);
/// assert_eq!(place(Method::Complete)?.labels, [1]);
/// # Ok::<(), clustrs::Error>(())
/// ```
///
/// # Errors
/// If the shapes do not fit or a distance is undefined. An error numbers the new rows after those
/// of `table`.
pub fn assign<'a>(
    new_rows: Matrix,
    table: Matrix,
    labels: &[usize],
    metric: &Metric,
    options: impl Into<Options<'a>>,
    control: Option<&Control>,
) -> Result<Assignment> {
    place(new_rows, table, labels, metric, options.into(), Job::new(control))
}

fn place(
    new_rows: Matrix,
    table: Matrix,
    labels: &[usize],
    metric: &Metric,
    options: Options,
    job: Job,
) -> Result<Assignment> {
    options.validate(table.rows())?;
    let groups = Groups::new(labels, table.rows())?;
    if new_rows.columns() != table.columns() {
        let reason = format!("they have {} columns, not {}", new_rows.columns(), table.columns());
        return Err(Error::argument("new rows", reason));
    }
    let method = match options.method {
        Method::Weighted | Method::Flexible { .. } => Method::Average,
        Method::Median => Method::Centroid,
        method => method,
    };
    let weights: Vec<f64> = groups.order.iter().map(|&row| options.weight(row)).collect();
    let sizes = groups.spans.iter().map(|(_, span)| weights[span.clone()].iter().sum()).collect();
    let mut rule = Rule { method, squared: options.squared, scale: 1.0, weights, sizes };
    let row_of = |row: usize| match row.checked_sub(table.rows()) {
        None => (row, table.row(row)),
        Some(new) => (row, new_rows.row(new)),
    };
    let undefined = |pair: [usize; 2], value| explain(metric, pair.map(row_of), value);
    let [members, new] = missing::prepare([table, new_rows], metric, job)?;

    let euclidean =
        *metric == if options.squared { Metric::SqEuclidean } else { Metric::Euclidean };
    let has_means = method.is_geometric() && euclidean && options.weights.is_none();
    if has_means && !has_gaps(table, job)? && !has_gaps(new_rows, job)? {
        let means = means(table, &groups, job)?;
        let means = Points::prepare(
            Matrix::new(&means, groups.len(), table.columns())?,
            members.kernel,
            job,
        )?;
        // Each mean stands for its whole group, with no spread of its own.
        let (firsts, labels): (Vec<_>, Vec<_>) =
            groups.spans.iter().map(|(label, span)| (groups.order[span.start], *label)).unzip();
        rule.weights = rule.sizes.clone();
        let one_each = Groups::new(&labels, labels.len())?;
        let undefined =
            |new: usize, group: usize, value| undefined([table.rows() + new, firsts[group]], value);
        return Search { groups: &one_each, members: &means, rule, job }
            .run(&new, &undefined, None);
    }
    let members = members.select(&groups.narrow_order(), job)?;
    let from_new = |new: usize, place: usize, value| {
        undefined([table.rows() + new, groups.order[place]], value)
    };
    let from_member = |row: usize, place: usize, value| {
        undefined([groups.order[row], groups.order[place]], value)
    };
    Search { groups: &groups, members: &members, rule, job }.run(
        &new,
        &from_new,
        Some(&from_member),
    )
}

fn means(table: Matrix, groups: &Groups, job: Job) -> Result<Vec<f64>> {
    let columns = summarize_columns(table, Some((&groups.of_row, groups.len())), job)?;
    let mut means = memory::zeroed("the groups' means", groups.len(), columns.len())?;
    for (group, mean) in means.chunks_mut(columns.len()).enumerate() {
        mean.iter_mut().zip(&columns).for_each(|(cell, column)| *cell = column.mean(group));
    }
    Ok(means)
}

/// Makes the error for a row and a member's place whose distance is the value given.
type Undefined<'a> = dyn Fn(usize, usize, f64) -> Error + Sync + 'a;

/// A linkage method in closed form: a total over a group's members, then a height.
struct Rule {
    method: Method,
    squared: bool,
    /// Keeps the squares of distances in range.
    scale: f64,
    /// Of the members, in sorted order, and of the groups.
    weights: Vec<f64>,
    sizes: Vec<f64>,
}

impl Rule {
    fn start(&self) -> f64 {
        match self.method {
            Method::Single => f64::INFINITY,
            Method::Complete => f64::NEG_INFINITY,
            _ => 0.0,
        }
    }

    /// Adds the distances from a row of weight `own` to members of the given `weights`.
    #[inline(always)]
    fn add(&self, total: f64, own: f64, distances: &[f64], weights: &[f64]) -> f64 {
        let (scale, squared) = (self.scale, self.squared);
        let square =
            |distance: f64| distance * scale * if squared { 1.0 } else { distance * scale };
        match self.method {
            Method::Single => distances.iter().copied().fold(total, f64::min),
            Method::Complete => distances.iter().copied().fold(total, f64::max),
            Method::Ward | Method::Centroid => {
                total + sum_of(distances, weights, |d, w| square(d) * own * w)
            }
            _ => total + sum_of(distances, weights, |d, w| d * own * w),
        }
    }

    /// From a new row's `total` over a group, and the total over the group's own pairs.
    fn linkage(&self, group: usize, total: f64, inner: f64) -> f64 {
        let size = self.sizes[group];
        let from_mean = total / size - inner / (size * size);
        match self.method {
            Method::Single | Method::Complete => total,
            Method::Centroid => from_mean,
            Method::Ward => 2.0 * size / (size + 1.0) * from_mean,
            Method::Within => (total + inner) / pairs(size + 1.0),
            _ => total / size,
        }
    }

    fn height(&self, linkage: f64) -> f64 {
        match self.method.is_geometric() {
            true if self.squared => linkage / self.scale,
            true => linkage.max(0.0).sqrt() / self.scale,
            false => linkage,
        }
    }
}

struct Search<'a> {
    groups: &'a Groups,
    members: &'a Points,
    rule: Rule,
    job: Job<'a>,
}

impl Search<'_> {
    fn run(
        mut self,
        new: &Points,
        undefined: &Undefined,
        inner: Option<&Undefined>,
    ) -> Result<Assignment> {
        self.rule.scale = self.scale(new)?;
        let needs_inner = self.rule.method.is_geometric() || self.rule.method == Method::Within;
        let inner = match inner.filter(|_| needs_inner) {
            Some(undefined) => self.inner_totals(undefined)?,
            None => vec![0.0; self.groups.len()],
        };
        let work = (new.len() * (new.kernel.cost() + 8)).saturating_mul(self.members.len());
        let mut placed = Assignment { labels: vec![0; new.len()], distances: vec![0.0; new.len()] };
        let outputs =
            placed.labels.chunks_mut(TILE_ROWS).zip(placed.distances.chunks_mut(TILE_ROWS));
        self.job.begin("assigning", new.len());
        self.job.sized(work).for_each_with(
            blocks(new.len(), TILE_ROWS).zip(outputs),
            || Ok(Vec::new()),
            |scratch, (rows, (labels, nearest))| {
                let mut totals = [self.rule.start(); TILE_ROWS];
                nearest.fill(f64::INFINITY);
                let members = (self.members, 0..self.members.len());
                walk_tiles((new, rows.clone()), members, Pairs::All, self.job, scratch, |tile| {
                    self.for_each_part(tile, undefined, |row, group, places, distances| {
                        let (row, (label, span)) = (row - rows.start, &self.groups.spans[group]);
                        let weights = &self.rule.weights[places.clone()];
                        totals[row] = self.rule.add(totals[row], 1.0, distances, weights);
                        if places.end == span.end {
                            let total = std::mem::replace(&mut totals[row], self.rule.start());
                            let linkage = self.rule.linkage(group, total, inner[group]);
                            if linkage < nearest[row] || group == 0 {
                                (labels[row], nearest[row]) = (*label, linkage);
                            }
                        }
                    })
                })?;
                nearest.iter_mut().for_each(|linkage| *linkage = self.rule.height(*linkage));
                self.job.advance(rows.len())
            },
        )?;
        Ok(placed)
    }

    /// Brings the largest distance from the first member near to 1.
    fn scale(&self, new: &Points) -> Result<f64> {
        let (mut largest, scratch) = (0.0, &mut Vec::new());
        for others in [self.members, new] {
            walk_tiles(
                (self.members, 0..1),
                (others, 0..others.len()),
                Pairs::All,
                self.job,
                scratch,
                |tile| {
                    largest = largest_magnitude(tile.distances(0)).max(largest);
                    Ok(())
                },
            )?;
            if largest > 0.0 {
                break;
            }
        }
        Ok(if largest > 0.0 { unit_scale(largest) } else { 1.0 })
    }

    /// The rule's total over the pairs within each group.
    fn inner_totals(&self, undefined: &Undefined) -> Result<Vec<f64>> {
        let spans = self.groups.spans.iter().map(|(_, span)| span).enumerate();
        let tasks: Vec<_> = spans
            .flat_map(|(group, span)| {
                span.clone().step_by(TILE_ROWS).map(move |top| (group, top..span.end))
            })
            .collect();
        let work: usize = tasks.iter().map(|(_, later)| later.len()).sum();
        self.job.begin("distances within groups", work);
        let job = self.job.sized(work.saturating_mul(TILE_ROWS * self.members.kernel.cost()));
        let parts = job.map(&tasks, |(_, later)| {
            let (rows, mut total) = (later.start..later.end.min(later.start + TILE_ROWS), 0.0);
            let (own, weights) = (self.members, &self.rule.weights);
            walk_tiles(
                (own, rows),
                (own, later.clone()),
                Pairs::Upper,
                job,
                &mut Vec::new(),
                |tile| {
                    self.for_each_part(tile, undefined, |row, _, places, distances| {
                        total = self.rule.add(total, weights[row], distances, &weights[places]);
                    })
                },
            )?;
            job.advance(later.len()).map(|()| total)
        })?;
        let mut totals = vec![0.0; self.groups.len()];
        tasks.iter().zip(parts).for_each(|((group, _), part)| totals[*group] += part);
        Ok(totals)
    }

    /// Calls `visit(row, group, places, distances)` for each row of the tile and each group it
    /// meets.
    #[inline(always)]
    fn for_each_part(
        &self,
        tile: &Tile,
        undefined: &Undefined,
        mut visit: impl FnMut(usize, usize, Range<usize>, &[f64]),
    ) -> Result<()> {
        dispatch!(tile.job.level, |_| {
            for row in tile.rows.clone().filter(|&row| !tile.columns_of(row).is_empty()) {
                let (columns, distances) = (tile.columns_of(row), tile.distances(row));
                if let Some((offset, value)) = first_undefined(distances) {
                    return Err(undefined(row, columns.start + offset, value));
                }
                for (group, places) in self.groups.within(columns.clone()) {
                    let part = &distances[places.start - columns.start..places.end - columns.start];
                    visit(row, group, places, part);
                }
            }
            Ok(())
        })
    }
}
