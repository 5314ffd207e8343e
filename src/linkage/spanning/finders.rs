//! The three ways to find a point's nearest neighbours outside its component.

use super::{Finder, Round};
use crate::distance::pairwise::for_each_tile;
use crate::distance::points::Points;
use crate::distance::tile::Pairs;
use crate::job::Job;
use crate::linkage::assemble::ensure_usable;
use crate::linkage::forests::LISTED;
use crate::linkage::space::Space;
use crate::search::cells::Cells;
use crate::search::kdtree::{KdTree, Queries};
use crate::search::shortlist::{Labels, Limit, Shortlist};
use crate::simd::{dispatch, set_bits};
use crate::{Result, memory};

/// Neighbours kept for each point when a kd-tree makes searching again cheap.
pub(in crate::linkage) const LISTED_IN_KD_TREE: usize = 3;

impl<const K: usize> Round<'_, K> {
    #[inline(always)]
    fn best_of(&self, point: u32) -> &Limit {
        &self.best[self.labels[point as usize] as usize]
    }

    fn components(&self) -> Result<Labels<'_>> {
        Labels::new(self.labels, self.best.len(), self.ties.tolerance)
    }

    /// Takes note of the lists that a search has just filled.
    fn note_firsts(&self, points: impl Iterator<Item = u32>) {
        for point in points {
            self.lists.lock(point).first().inspect(|&(_, cost)| self.best_of(point).lower(cost));
        }
    }
}

/// For a norm in few dimensions.
pub(in crate::linkage) struct KdFinder<'a>(pub &'a Space, pub KdTree);

impl<const K: usize> Finder<K> for KdFinder<'_> {
    const SWEEPS: bool = false;

    fn refill(&mut self, wanted: &[u32], round: &Round<K>, job: Job) -> Result<()> {
        if round.best.len() < round.labels.len() {
            self.1.label(round.labels, job)?;
        }
        self.1.search(self.0, wanted, round, job)
    }
}

impl<const K: usize> Queries for Round<'_, K> {
    type Answer = Shortlist<K>;

    #[inline(always)]
    fn begin(&self, point: u32) -> Shortlist<K> {
        self.lists.prefetch(point);
        Shortlist::new(self.ties.tolerance.above(self.best_of(point).get()).next_up())
    }

    #[inline(always)]
    fn limit(list: &Shortlist<K>) -> f64 {
        list.bound
    }

    #[inline(always)]
    fn offer(&self, list: &mut Shortlist<K>, other: u32, cost: f64) {
        list.offer(other, cost);
        // A longer list has its room for ties alone.
        let last = list.iter().nth(LISTED_IN_KD_TREE - 1);
        if let Some((_, last)) = last.filter(|_| K > LISTED_IN_KD_TREE) {
            let bound = self.ties.tolerance.above(last).next_up().min(list.bound);
            list.retain(|_, cost| cost <= bound);
            list.bound = bound;
        }
    }

    #[inline(always)]
    fn end(&self, point: u32, list: Shortlist<K>) {
        list.first().inspect(|&(_, cost)| self.best_of(point).lower(cost));
        *self.lists.lock(point) = list;
    }
}

/// For a norm in many dimensions.
pub(in crate::linkage) struct ScreenFinder<'a>(pub &'a Space, pub Cells);

impl Finder<LISTED> for ScreenFinder<'_> {
    fn refill(&mut self, wanted: &[u32], round: &Round<LISTED>, job: Job) -> Result<()> {
        let labels =
            (round.best.len() < round.labels.len()).then(|| round.components()).transpose()?;
        self.1.search(self.0, wanted, round.lists, labels.as_ref(), job)?;
        round.note_firsts(0..round.labels.len() as u32);
        Ok(())
    }
}

/// For any metric, from its tiles.
pub(in crate::linkage) struct TileFinder<'a>(pub &'a Points);

impl Finder<LISTED> for TileFinder<'_> {
    fn refill(&mut self, wanted: &[u32], round: &Round<LISTED>, job: Job) -> Result<()> {
        let (points, labels, components) = (self.0, round.labels, round.components()?);
        // Where most points ask, it is cheaper to meet each pair once and serve both ends.
        let everyone = 2 * wanted.len() > points.len();
        let all: Vec<u32> = memory::collect(0..points.len() as u32)?;
        let selected = if everyone { None } else { Some(points.select(wanted, job)?) };
        let (wanted, pairs) =
            if everyone { (&all[..], Pairs::Upper) } else { (wanted, Pairs::All) };
        let mut limits = memory::collect(all.iter().map(|_| Limit::new(f64::NEG_INFINITY)))?;
        for &point in wanted {
            *round.lists.lock(point) = Shortlist::new(f64::INFINITY);
            limits[point as usize] = Limit::new(f64::INFINITY);
        }
        let offer = |point: u32, other: u32, cost: f64| {
            if cost <= limits[point as usize].get() {
                let mut list = round.lists.lock(point);
                list.offer_labelled(other, cost, &components);
                limits[point as usize].lower(list.bound);
            }
        };
        for_each_tile(selected.as_ref().unwrap_or(points), points, pairs, job, &|tile| {
            let limit =
                |column: usize| if everyone { limits[column].get() } else { f64::NEG_INFINITY };
            let column_limits: Vec<f64> = tile.columns.clone().map(limit).collect();
            for row in tile.rows.clone() {
                let (point, columns) = (wanted[row], tile.columns_of(row));
                let (label, column_limits) =
                    (labels[point as usize], &column_limits[columns.start - tile.columns.start..]);
                let runs = tile
                    .distances(row)
                    .chunks(64)
                    .zip(column_limits.chunks(64))
                    .zip(labels[columns.clone()].chunks(64));
                for (((distances, column_limits), labels), start) in runs.zip(columns.step_by(64)) {
                    let own = limits[point as usize].get();
                    let pairs = distances.iter().zip(column_limits).zip(labels).zip(0u64..);
                    let open = dispatch!(job.level, |_| pairs.fold(
                        0,
                        |open, (((&distance, &limit), &other), bit)| {
                            open | u64::from(
                                !((distance > own) & (distance > limit)) & (other != label),
                            ) << bit
                        }
                    ));
                    for offset in set_bits(open) {
                        let (other, distance) = ((start + offset) as u32, distances[offset]);
                        ensure_usable(point as usize, other as usize, distance)?;
                        if components.admit(point, other, distance) {
                            offer(point, other, distance);
                            if everyone {
                                offer(other, point, distance);
                            }
                        }
                    }
                }
            }
            Ok(())
        })?;
        round.note_firsts(wanted.iter().copied());
        Ok(())
    }
}
