//! Trees from stored distances, merged in SciPy's order and with its arithmetic.

mod orders;
mod rows;
mod scan;
mod square;
mod update;

use fearless_simd::dispatch;

use self::rows::{Input, Rows};
use self::square::Square;
use self::update::Update;
use super::assemble::{Join, sort_by_height};
use super::members::Groups;
use super::method::pairs;
use super::ties::Ties;
use super::{Method, Options};
use crate::distance::kernels::Extent;
use crate::distance::{Cell, Condensed};
use crate::job::Job;
use crate::matrix::{blocks, widen, with_slice};
use crate::{Error, Real, Result, Values};

/// A team member with fewer columns than this spends longer on handovers than on work.
const COLUMNS_PER_MEMBER: usize = 1024;

/// The joins, in the order of the tree's rows.
pub(super) fn joins(distances: Condensed, options: Options, job: Job) -> Result<Vec<Join>> {
    joins_watching(distances, options, &Ties::new(None), job)
}

/// Like [`joins`], and tells `ties` of the chain's close decisions.
pub(super) fn joins_watching(
    distances: Condensed,
    options: Options,
    ties: &Ties,
    job: Job,
) -> Result<Vec<Join>> {
    let count = distances.rows();
    let update = Update::new(options, survey(distances, options.method, job)?);
    let candidates = match options.method.is_reducible() {
        true => Vec::new(),
        false => orders::first_candidates(distances, job)?,
    };
    job.begin("merges", count - 1);
    let mut joins = if count <= square::MOST_ROWS {
        orders::all(
            &mut Square::new(distances, options, update, job)?,
            options.method,
            candidates,
            ties,
        )?
    } else {
        let mut slabs = rows::slabs(count, count / 2);
        job.with_team(count / COLUMNS_PER_MEMBER, |team, job| {
            let rows =
                &mut Rows::new(Input::Stored(distances), options, update, &mut slabs, team, job);
            orders::all(rows, options.method, candidates, ties)
        })?
    };
    if options.method.is_reducible() {
        sort_by_height(&mut joins, job)?;
    }
    Ok(joins)
}

/// Up to `merges` joins of the chain, with each group's distances computed when it is first met.
///
/// It stops early once the live unions' rows hold `cells` distances.
pub(super) fn chain_on_demand(
    groups: &Groups,
    merges: usize,
    cells: usize,
    job: Job,
) -> Result<Vec<Join>> {
    let (count, options) = (groups.len(), Options::new(groups.method).weights(&groups.sizes));
    let most_unions = (cells / count).max(4);
    job.begin("merges", merges);
    let mut slabs = rows::slabs(count, most_unions);
    job.with_team(count / COLUMNS_PER_MEMBER, |team, job| {
        let rows = &mut Rows::new(
            Input::Computed(groups),
            options,
            Update::new(options, true),
            &mut slabs,
            team,
            job,
        );
        orders::chain(rows, merges, most_unions, &Ties::new(None))
    })
}

/// Like [`joins`], from the distances between rows that each stand for `weight` equal rows.
pub(super) fn joins_of_rows(
    mut distances: Vec<f64>,
    options: Options,
    job: Job,
) -> Result<Vec<Join>> {
    if let (Some(weights), Method::Ward | Method::Within) = (options.weights, options.method) {
        let factor = |a: f64, b: f64| match options.method {
            Method::Within => a * b / pairs(a + b),
            _ if options.squared => 2.0 * a * b / (a + b),
            _ => (2.0 * a * b / (a + b)).sqrt(),
        };
        let mut rest = distances.as_mut_slice();
        let rows =
            (0..weights.len()).map(|row| (row, rest.split_off_mut(..weights.len() - row - 1)));
        job.sized(weights.len().pow(2)).for_each(rows, |(row, distances)| {
            for (distance, &other) in distances.into_iter().flatten().zip(&weights[row + 1..]) {
                *distance *= factor(weights[row], other);
            }
            Ok(())
        })?;
    }
    joins(Condensed::new(&distances)?, options, job)
}

/// Refuses unusable distances. Says whether any is so large or small that updates need care.
fn survey(distances: Condensed, method: Method, job: Job) -> Result<bool> {
    let values = distances.values();
    let ordinary = job.sized(values.len()).map(blocks(values.len(), 1 << 17), |block| {
        Ok(with_slice!(values.slice(block), cells => dispatch!(job.level, _ => all_ordinary(cells))))
    })?;
    if ordinary.into_iter().all(|ordinary| ordinary) {
        return Ok(false);
    }
    let ensure = |valid: &(dyn Fn(f64) -> bool + Sync), reason| {
        job.sized(values.len()).for_each(0..distances.rows(), |first| {
            let later = distances.after(first);
            let Some(offset) = (0..later.len()).find(|&offset| !valid(later.get(offset))) else {
                return Ok(());
            };
            Err(Error::InvalidDistance {
                first,
                second: first + 1 + offset,
                value: later.get(offset),
                reason,
            })
        })
    };
    ensure(&f64::is_finite, "the distances must contain only finite values")?;
    let extent = Extent::of([values], job)?;
    if method.is_geometric() {
        let rounding = if matches!(values, Values::F32(_)) { f32::ROUNDING } else { f64::ROUNDING };
        let reason = "ward, centroid and median need distances that are not negative";
        ensure(&|distance| distance >= -rounding * extent.largest, reason)?;
    }
    Ok(extent.smallest < ORDINARY.start || extent.largest >= ORDINARY.end)
}

/// No update of such distances can overflow or underflow, whatever the weights.
const ORDINARY: std::ops::Range<f64> = 1e-90..1e90;

#[inline(always)]
fn all_ordinary(distances: &[impl Real]) -> bool {
    let strays =
        distances.iter().map(|&distance| widen(distance)).fold(0u64, |strays, distance| {
            let ordinary =
                (distance < ORDINARY.end) & ((distance >= ORDINARY.start) | (distance == 0.0));
            strays | u64::from(!ordinary)
        });
    strays == 0
}
