//! Clusters as their points, for a kd-tree to search in few dimensions.
//!
//! A norm is convex, so the mean distance between two clusters is at least that between their
//! centres. The greatest distance is at least the root of the mean squared distance.

use super::groups::LEAST_SHARE;
use crate::job::{Job, Scatter};
use crate::linkage::Method;
use crate::linkage::forests::Clusters;
use crate::linkage::space::Space;
use crate::linkage::summaries::Summaries;
use crate::search::kdtree::MOST_COLUMNS;
use crate::search::{Norm, Shape, Sites};
use crate::simd::{greater, lesser};
use crate::{Result, memory};

/// Up to this many pairs, trying all beats bounding them.
const FEW_PAIRS: usize = 256;

pub(in crate::linkage) struct Clouds<'a> {
    summaries: &'a mut Summaries,
    method: Method,
    /// For each union, its points one after another; and for a mean, each one's part in it.
    points: Vec<Vec<f64>>,
    shares: Vec<Vec<f64>>,
    live: usize,
    job: Job<'a>,
}

type Bounds = [[f64; 2]; MOST_COLUMNS];

impl<'a> Clouds<'a> {
    pub fn new(summaries: &'a mut Summaries, method: Method, job: Job<'a>) -> Result<Self> {
        let live = summaries.space.len();
        let empty = || job.tabulate(live, |_| Vec::new());
        Ok(Self { summaries, method, points: empty()?, shares: empty()?, live, job })
    }

    #[inline(always)]
    fn space(&self) -> &Space {
        &self.summaries.space
    }

    #[inline(always)]
    fn points(&self, cluster: u32) -> &[f64] {
        points_among(&self.points[cluster as usize], self.summaries, cluster)
    }

    #[inline(always)]
    fn shares(&self, cluster: u32) -> &[f64] {
        shares_among(&self.shares[cluster as usize])
    }

    #[inline(always)]
    fn between(&self, a: &[f64], b: &[f64]) -> f64 {
        self.space().squared_norm(a.iter().zip(b).map(|(a, b)| a - b))
    }

    /// A bound on [`mean`](Self::mean), where the tree's Euclidean one is loose.
    fn least_mean(&self, a: u32, b: u32) -> f64 {
        let (norm, columns) = (self.space().norm(), self.space().columns);
        if norm == Norm::Euclidean || self.shares(a).len() * self.shares(b).len() < 4 {
            return 0.0;
        }
        let (mut first, mut second) = ([0.0; MOST_COLUMNS], [0.0; MOST_COLUMNS]);
        self.centre(a, &mut first[..columns]);
        self.centre(b, &mut second[..columns]);
        let least_gap = |(a, b): (&f64, &f64)| {
            ((a - b).abs() * (1.0 - 1e-6) - 8.0 * f64::EPSILON * (a.abs() + b.abs())).max(0.0)
        };
        norm.total(first[..columns].iter().zip(&second).map(least_gap)).powi(2)
    }

    /// The square of the mean distance. Cancelling cuts it short.
    fn mean(&self, a: u32, b: u32) -> f64 {
        let columns = self.space().columns;
        let weighted =
            |cluster| self.points(cluster).chunks_exact(columns).zip(self.shares(cluster));
        let from = |point| {
            weighted(b).map(|(other, share)| share * self.between(point, other).sqrt()).sum::<f64>()
        };
        let rows = weighted(a).take_while(|_| self.job.check().is_ok());
        rows.map(|(point, share)| share * from(point)).sum::<f64>().powi(2)
    }

    /// The greatest cost between points of `a` and `b`, or `best` if that is greater.
    fn farthest_of_few(&self, a: &[f64], b: &[f64], mut best: f64, cap: f64) -> f64 {
        let columns = self.space().columns;
        for point in a.chunks_exact(columns) {
            for other in b.chunks_exact(columns) {
                let cost = self.between(point, other);
                best = greater(cost, best);
            }
            if best > cap {
                break;
            }
        }
        best
    }

    /// The same for any number: drops the points that cannot beat `best` even against the far
    /// corner of the other's box, then halves the larger set.
    fn farthest(&self, a: &[f64], b: &[f64], mut best: f64, cap: f64) -> f64 {
        let columns = self.space().columns;
        if a.len() * b.len() <= FEW_PAIRS * columns * columns {
            return self.farthest_of_few(a, b, best, cap);
        }
        let (a_bounds, b_bounds) = (self.bounds(a), self.bounds(b));
        let reaches: Vec<f64> =
            a.chunks_exact(columns).map(|point| self.reach(point, &b_bounds)).collect();
        let outermost = (0..reaches.len())
            .fold(0, |most, at| if reaches[at] > reaches[most] { at } else { most });
        if reaches[outermost] <= best {
            return best;
        }
        best = self.farthest_of_few(&a[outermost * columns..][..columns], b, best, cap);
        if best > cap || self.job.check().is_err() {
            return best;
        }
        let a: Vec<&[f64]> = a
            .chunks_exact(columns)
            .zip(reaches)
            .filter(|pair| pair.1 > best)
            .map(|pair| pair.0)
            .collect();
        let b: Vec<&[f64]> =
            b.chunks_exact(columns).filter(|point| self.reach(point, &a_bounds) > best).collect();
        let (mut larger, smaller, bounds) =
            if a.len() >= b.len() { (a, b.concat(), a_bounds) } else { (b, a.concat(), b_bounds) };
        if larger.len() * smaller.len() <= FEW_PAIRS * columns {
            return self.farthest_of_few(&larger.concat(), &smaller, best, cap);
        }
        let width = |axis: usize| bounds[axis][1] - bounds[axis][0];
        let axis = (0..columns)
            .fold(0, |widest, axis| if width(axis) > width(widest) { axis } else { widest });
        let middle = larger.len() / 2;
        larger.select_nth_unstable_by(middle, |a, b| a[axis].total_cmp(&b[axis]));
        let halves = [&larger[..middle], &larger[middle..]];
        halves.iter().fold(best, |best, half| {
            if best > cap { best } else { self.farthest(&half.concat(), &smaller, best, cap) }
        })
    }

    fn bounds(&self, points: &[f64]) -> Bounds {
        let (columns, mut bounds) = (self.space().columns, [[0.0; 2]; MOST_COLUMNS]);
        for (axis, bounds) in bounds[..columns].iter_mut().enumerate() {
            let widen = |[low, high]: [f64; 2], point: &[f64]| {
                [lesser(point[axis], low), greater(point[axis], high)]
            };
            *bounds = points.chunks_exact(columns).fold([f64::INFINITY, f64::NEG_INFINITY], widen);
        }
        bounds
    }

    /// The cost to the far corner of a box. Rounding is monotone, so it bounds every point's.
    #[inline(always)]
    fn reach(&self, point: &[f64], bounds: &Bounds) -> f64 {
        let gaps = point.iter().zip(bounds).map(|(x, [low, high])| greater(x - low, high - x));
        self.space().squared_norm(gaps)
    }
}

/// A cluster of one stores neither its point nor its share.
#[inline(always)]
fn points_among<'a>(stored: &'a [f64], summaries: &'a Summaries, cluster: u32) -> &'a [f64] {
    if stored.is_empty() { summaries.space.point(cluster) } else { stored }
}

#[inline(always)]
fn shares_among(stored: &[f64]) -> &[f64] {
    if stored.is_empty() { &[1.0] } else { stored }
}

impl Sites for Clouds<'_> {
    #[inline(always)]
    fn columns(&self) -> usize {
        self.space().columns
    }

    #[inline(always)]
    fn norm(&self) -> Norm {
        self.space().norm()
    }

    #[inline(always)]
    fn centre(&self, site: u32, centre: &mut [f64]) {
        self.summaries.centre(site, centre);
    }

    #[inline(always)]
    fn shape(&self, site: u32) -> Shape {
        let spread =
            if self.method == Method::Complete { self.summaries.shape(site).spread } else { 0.0 };
        Shape { spread, ..self.space().shape(site) }
    }

    #[inline(never)]
    fn cost(&self, a: u32, b: u32, cap: f64) -> f64 {
        match self.method {
            Method::Complete => self.farthest(self.points(a), self.points(b), 0.0, cap),
            _ => match self.least_mean(a, b) {
                least if least > cap => least,
                _ => self.mean(a.min(b), a.max(b)),
            },
        }
    }

    fn effort(&self) -> usize {
        400 * self.columns() * (self.points.len() / self.live)
    }
}

impl Clusters for Clouds<'_> {
    fn summaries(&self) -> &Summaries {
        self.summaries
    }

    fn merge(&mut self, pairs: &[[u32; 2]], job: Job) -> Result<()> {
        let summaries = &*self.summaries;
        let work = pairs.len() * (200 + self.effort() / 100);
        let (points, shares) = (Scatter::new(&mut self.points), Scatter::new(&mut self.shares));
        // SAFETY: each cluster is in one pair, so its task alone uses its parts, and takes them
        // once.
        let parts =
            |site: u32| unsafe { (points.get_mut(site as usize), shares.get_mut(site as usize)) };
        job.sized(work).for_each(pairs.chunks(128), |pairs| {
            for &[kept, gone] in pairs {
                let ((points, shares), (other_points, other_shares)) = (parts(kept), parts(gone));
                if self.method != Method::Complete {
                    let halves = [shares_among(shares), shares_among(other_shares)];
                    let mut union = memory::with_capacity(halves[0].len() + halves[1].len())?;
                    for (half, pair) in halves.iter().zip([[gone, kept], [kept, gone]]) {
                        let share = summaries.share(pair);
                        union.extend(
                            half.iter()
                                .map(|&part| if part < LEAST_SHARE { 0.0 } else { part * share }),
                        );
                    }
                    (*shares, *other_shares) = (union, Vec::new());
                }
                let halves = [
                    points_among(points, summaries, kept),
                    points_among(other_points, summaries, gone),
                ];
                let mut union = memory::with_capacity(halves[0].len() + halves[1].len())?;
                halves.iter().for_each(|half| union.extend_from_slice(half));
                (*points, *other_points) = (union, Vec::new());
            }
            Ok(())
        })?;
        self.live -= pairs.len();
        self.summaries.merge(pairs, job)
    }
}
