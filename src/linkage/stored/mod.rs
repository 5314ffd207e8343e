//! Trees from stored distances, merged in SciPy's order and with its arithmetic.

mod orders;
mod rows;
mod scan;
mod share;
mod square;
mod update;

pub(super) use self::orders::{Searched, Store, chain};
use self::rows::{Rows, Setup};
pub(super) use self::scan::Nearest;
use self::square::Square;
pub(super) use self::update::Update;
use super::assemble::{Join, ONLY_FINITE, sort_by_height};
use super::method::pairs;
use super::ties::Ties;
use super::{Method, Options};
use crate::distance::kernels::Extent;
use crate::distance::{Cell, Condensed};
use crate::job::Job;
use crate::matrix::{blocks, widen, with_slice};
use crate::simd::dispatch;
use crate::{Real, Result, Values};

/// A team member with fewer columns than this spends longer on handovers than on work.
const COLUMNS_PER_MEMBER: usize = 1024;

/// The joins, in the order of the tree's rows.
pub(super) fn joins(distances: Condensed, options: Options, job: Job) -> Result<Vec<Join>> {
    joins_watching(distances, options, &Ties::new(None), job)
}

/// Like [`joins`], but stops short once it has told `ties` of a close decision in the chain.
pub(super) fn joins_watching(
    distances: Condensed,
    options: Options,
    ties: &Ties,
    job: Job,
) -> Result<Vec<Join>> {
    let count = distances.rows();
    let is_large =
        count > square::MOST_ROWS || options.forced.is_some_and(|forced| forced.as_if_large);
    let team = (is_large || ties.is_watching()).then_some(count / COLUMNS_PER_MEMBER);
    let mut joins = joins_in_order(distances, options, team, ties, job)?;
    if options.method.is_reducible() {
        sort_by_height(&mut joins, job)?;
    }
    Ok(joins)
}

/// The joins as they are found: in rows shared by a team of at most that size, or else in a square.
fn joins_in_order(
    distances: Condensed,
    options: Options,
    team: Option<usize>,
    ties: &Ties,
    job: Job,
) -> Result<Vec<Join>> {
    let update = Update::new(options, survey(distances, options.method, job)?);
    let (candidates, bounds) = match options.method.is_reducible() {
        true => Default::default(),
        false => orders::first_candidates(distances, job)?,
    };
    job.begin("merges", distances.rows() - 1);
    let Some(members) = team else {
        return dispatch!(job.level, |simd| {
            let square = &mut Square::new(simd, distances, options, update, &bounds);
            orders::all(square, options.method, (candidates, &bounds), ties)
        });
    };
    let (input, reports_rivals) = (distances, ties.is_watching());
    let setup = Setup { input, options, update, bounds: &bounds, reports_rivals };
    job.with_team(members, |team, job| {
        orders::all(&mut Rows::new(setup, team, job), options.method, (candidates, &bounds), ties)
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
        Ok(with_slice!(values.slice(block), |cells| dispatch!(job.level, |_| all_ordinary(cells))))
    })?;
    if ordinary.into_iter().all(|ordinary| ordinary) {
        return Ok(false);
    }
    distances.ensure(f64::is_finite, ONLY_FINITE, job)?;
    let extent = Extent::of([values], job)?;
    if method.is_geometric() {
        let rounding = if matches!(values, Values::F32(_)) { f32::ROUNDING } else { f64::ROUNDING };
        let reason = "ward, centroid and median need distances that are not negative";
        distances.ensure(|distance| distance >= -rounding * extent.largest, reason, job)?;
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

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::distance::condensed::pair_count;
    use crate::search::Tolerance;
    use crate::{Control, SimdLevel};

    fn distances(count: usize, steps: u32) -> Vec<f64> {
        let mut random = rand_pcg::Pcg64::seed_from_u64(count as u64);
        let mut distance = |_| 1.0 + f64::from(random.random_range(0..steps)) / f64::from(steps);
        (0..pair_count(count)).map(&mut distance).collect()
    }

    #[test]
    fn rows_shared_by_any_team_give_the_squares_bits() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
        let names = ["single", "complete", "average", "ward", "centroid", "within", "flexible"];
        for (count, steps) in [(1, 1), (2, 1), (17, 3), (49, 1), (300, 7), (800, 1000)] {
            let values = distances(count, steps);
            let weights: Vec<f64> = (0..count).map(|row| 1.0 + (row % 3) as f64).collect();
            for (name, level) in names.into_iter().zip(SimdLevel::available().into_iter().cycle()) {
                let options = name.parse::<Options>().unwrap().weights(&weights);
                let control = Control::new().with_simd(level);
                let joins = |team| {
                    let (distances, job) =
                        (Condensed::new(&values).unwrap(), Job::new(Some(&control)));
                    let joins = joins_in_order(distances, options, team, &Ties::new(None), job);
                    joins.unwrap().iter().map(|join| (join.rows, join.height)).collect::<Vec<_>>()
                };
                let square = joins(None);
                for members in [1, 2, 4] {
                    assert_eq!(pool.install(|| joins(Some(members))), square, "{name}, {count}");
                }
            }
        }
    }

    #[test]
    fn a_watched_chain_notices_a_third_cluster_as_near() {
        for (third, is_tied) in [(1.0, true), (1.5, false)] {
            let (values, ties) = ([1.0, 3.0, third], Ties::new(Some(Tolerance::default())));
            let (distances, options) = (Condensed::new(&values).unwrap(), Method::Complete.into());
            joins_watching(distances, options, &ties, Job::new(None)).unwrap();
            assert_eq!(ties.seen(), is_tied);
        }
    }
}
