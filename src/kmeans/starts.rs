//! The centres that each run starts from.

use rand::seq::index;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::direction::normalise;
use super::plus_plus::{PlusPlus, greedy_trials};
use super::prepared::Prepared;
use super::rows::Rows;
use super::{Init, Options, exact};
use crate::job::Job;
use crate::memory::zeroed;
use crate::simd::dispatch;
use crate::{Error, Result};

/// Restarts by default share about this many operations for each of their iterations.
const RESTART_BUDGET: usize = 250_000_000;
const MOST_RESTARTS: usize = 100;

/// The number of starts by default: 100 for a small problem, falling to 1 for a large one.
///
/// It is `250,000,000 / (rows · (columns + 16) · (k + 16))` within those limits, and never depends
/// on the machine.
pub fn default_restarts(rows: usize, columns: usize, k: usize) -> usize {
    let work = rows.saturating_mul(columns.saturating_add(16)).saturating_mul(k.saturating_add(16));
    (RESTART_BUDGET / work.max(1)).clamp(1, MOST_RESTARTS)
}

pub(super) struct Starts<'a> {
    pub count: usize,
    rows: &'a Rows<'a>,
    k: usize,
    seed: u64,
    source: Source<'a>,
}

enum Source<'a> {
    /// With the caller's draws, if any.
    PlusPlus(PlusPlus<'a>, Option<&'a [f64]>),
    Random,
    Fixed(Vec<f64>),
}

impl<'a> Starts<'a> {
    pub fn new(
        prepared: &'a Prepared<'a>,
        k: usize,
        options: &Options<'a>,
        job: Job,
    ) -> Result<Self> {
        let rows = &prepared.rows;
        let wanted =
            options.restarts.unwrap_or_else(|| default_restarts(rows.len, rows.columns, k));
        // Every start leads to the same single cluster.
        let wanted = if k == 1 { 1 } else { wanted };
        let (count, source) = match options.init {
            Init::PlusPlus => (wanted, Source::PlusPlus(PlusPlus::new(prepared), None)),
            Init::PlusPlusWith(draws) => {
                let count = whole_starts(draws.len(), draws_per_start(k), "draws")?;
                ensure_draws(draws)?;
                (count, Source::PlusPlus(PlusPlus::new(prepared), Some(draws)))
            }
            Init::Random => (wanted, Source::Random),
            Init::Spss => (1, Source::Fixed(as_centres(spss(rows, k, job)?, rows))),
            Init::Centres(centres) => (
                whole_starts(centres.rows(), k, "centres")?,
                Source::Fixed(rows.adopt(centres, job)?.into_owned()),
            ),
        };
        Ok(Self { count, rows, k, seed: options.seed, source })
    }

    /// One start's centres, which depend on no other start.
    pub fn centres(&self, start: usize, job: Job) -> Result<Vec<f64>> {
        let (rows, k) = (self.rows, self.k);
        let mut streams = Pcg64::seed_from_u64(self.seed);
        streams.advance(4 * start as u128);
        let mut rng = Pcg64::from_rng(&mut streams);
        let picks = match &self.source {
            Source::PlusPlus(plus_plus, given) => {
                let count = draws_per_start(k);
                let draws = match given {
                    Some(draws) => draws[start * count..][..count].to_vec(),
                    None => (0..count).map(|_| rng.random()).collect(),
                };
                job.begin("k-means++", k);
                plus_plus.pick(&draws, greedy_trials(k), job)?
            }
            Source::Random => match &rows.weights {
                None => index::sample(&mut rng, rows.len, k).into_vec(),
                Some(weights) => index::sample_weighted(&mut rng, rows.len, |row| weights[row], k)
                    .map_err(|error| Error::argument("weights", error.to_string()))?
                    .into_vec(),
            },
            Source::Fixed(centres) => {
                return Ok(centres[start * k * rows.columns..][..k * rows.columns].to_vec());
            }
        };
        Ok(as_centres(rows.gather(&picks)?, rows))
    }
}

/// A row that was far from the origin is not centred as exactly as `predict` makes a centre.
fn as_centres(mut points: Vec<f64>, rows: &Rows) -> Vec<f64> {
    for point in points.chunks_mut(rows.columns) {
        normalise(point, rows.given.metric);
    }
    points
}

fn draws_per_start(k: usize) -> usize {
    1 + (k - 1) * greedy_trials(k)
}

fn whole_starts(given: usize, each: usize, what: &str) -> Result<usize> {
    if given == 0 || !given.is_multiple_of(each) {
        return Err(Error::argument(
            "init",
            format!("it has {given} {what}, and a start takes {each}"),
        ));
    }
    Ok(given / each)
}

pub(super) fn ensure_draws(draws: &[f64]) -> Result<()> {
    match draws.iter().find(|draw| !(0.0..1.0).contains(*draw)) {
        Some(draw) => Err(Error::argument("draws", format!("each must lie in [0, 1), not {draw}"))),
        None => Ok(()),
    }
}

/// The start of SPSS's QUICK CLUSTER: the first k rows, each giving way to any later row that
/// would spread the centres out.
fn spss(rows: &Rows, k: usize, job: Job) -> Result<Vec<f64>> {
    let columns = rows.columns;
    let mut centres = zeroed("the centres", k, columns)?;
    let mut gaps: Vec<f64> = zeroed("the gaps between centres", k, k)?;
    // Each centre's nearest other centre, and the centre for which that is nearest of all.
    let (mut neighbours, mut most_crowded) = (vec![0; k], 0);
    let (mut point, mut squares) = (vec![0.0; columns], vec![0.0; k]);
    let least = |values: &[f64], except: usize| {
        let others = (0..k).filter(|&centre| centre != except);
        others.min_by(|&a, &b| values[a].total_cmp(&values[b])).unwrap_or(0)
    };
    job.begin("SPSS start", rows.len);
    for row in 0..if k == 1 { 1 } else { rows.len } {
        job.advance(1)?;
        let point = rows.dense(row, &mut point);
        dispatch!(job.level, |simd| for (square, centre) in
            squares.iter_mut().zip(centres.chunks(columns))
        {
            *square = exact::zoomed_squared(simd, point, centre, rows.zoom);
        });
        let smallest_gap = |centre: usize| gaps[centre * k + neighbours[centre]];
        let (nearest, rival) = (least(&squares, k), neighbours[most_crowded]);
        let replaced = if row < k {
            row
        } else if squares[nearest] > smallest_gap(most_crowded) {
            if squares[rival] < squares[most_crowded] { rival } else { most_crowded }
        } else if squares[least(&squares, nearest)] > smallest_gap(nearest) {
            nearest
        } else {
            continue;
        };
        centres[replaced * columns..][..columns].copy_from_slice(point);
        for (other, &square) in squares.iter().enumerate() {
            (gaps[replaced * k + other], gaps[other * k + replaced]) = (square, square);
        }
        if row + 1 >= k {
            for (centre, (neighbour, gaps)) in neighbours.iter_mut().zip(gaps.chunks(k)).enumerate()
            {
                let is_stale = row < k || centre == replaced || *neighbour == replaced;
                if is_stale || gaps[replaced] <= gaps[*neighbour] {
                    *neighbour = least(gaps, centre);
                }
            }
            let smallest_gaps: Vec<f64> =
                (0..k).map(|centre| gaps[centre * k + neighbours[centre]]).collect();
            most_crowded = least(&smallest_gaps, k);
        }
    }
    Ok(centres)
}
