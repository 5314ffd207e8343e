//! Clusters as a mean, a size and a spread, from which several rules follow exactly.
//!
//! With `g` the squared distance between two means, Ward's cost is `2 g nA nB / (nA + nB)` and the
//! mean squared distance between members is `g + vA + vB`, where `v` is a mean squared radius.
//! Weighted and median do the same with each half of a cluster counting equally.

use super::space::Space;
use super::{Method, Options};
use crate::job::{Job, Scatter};
use crate::search::{Norm, Shape, Sites};
use crate::{Result, memory};

pub(super) struct Summaries {
    pub space: Space,
    method: Method,
    /// A mean is its site's point plus this. Far from the origin, a plain mean would lose the
    /// digits that tell neighbouring clusters apart.
    offsets: Vec<f64>,
    is_union: Vec<bool>,
    sizes: Vec<f64>,
    /// The mean squared radius; for within-groups, the sum of squares.
    spreads: Vec<f64>,
}

impl Summaries {
    pub fn new(space: Space, options: Options, job: Job) -> Result<Self> {
        let (what, count) = ("the cluster summaries", space.len());
        Ok(Self {
            method: options.method,
            offsets: memory::zeroed(what, count, space.columns)?,
            is_union: memory::zeroed(what, count, 1)?,
            sizes: job.tabulate(count, |site| options.weight(site))?,
            spreads: memory::zeroed(what, count, 1)?,
            space,
        })
    }

    /// The two clusters, the one whose site the union should keep first.
    #[inline(always)]
    pub fn larger_first(&self, a: u32, b: u32) -> [u32; 2] {
        if self.sizes[a as usize] >= self.sizes[b as usize] { [a, b] } else { [b, a] }
    }

    /// The part that `gone` has in its union with `kept`.
    #[inline(always)]
    pub fn share(&self, [kept, gone]: [u32; 2]) -> f64 {
        self.method.share(self.sizes[kept as usize], self.sizes[gone as usize])
    }

    /// Merges the second of each pair into the first. No cluster is in two pairs.
    pub fn merge(&mut self, pairs: &[[u32; 2]], job: Job) -> Result<()> {
        let (space, method, columns) = (&self.space, self.method, self.space.columns);
        let (offsets, is_union) =
            (Scatter::new(&mut self.offsets), Scatter::new(&mut self.is_union));
        let (sizes, spreads) = (Scatter::new(&mut self.sizes), Scatter::new(&mut self.spreads));
        // SAFETY: each cluster is in one pair, so its task alone uses its parts, and takes them
        // once.
        let parts = |site: usize| unsafe {
            *is_union.get_mut(site) = true;
            let offset = offsets.slice_mut(site * columns..(site + 1) * columns);
            (offset, sizes.get_mut(site), spreads.get_mut(site))
        };
        let merge = |&[kept, gone]: &[u32; 2]| {
            let (offsets, size, spread) = parts(kept as usize);
            let (others, &mut other_size, other_spread) = parts(gone as usize);
            let (share, a, b) =
                (method.share(*size, other_size), space.point(kept), space.point(gone));
            let gap = || gap_between(space, [a, b, offsets, others]);
            match method {
                Method::Ward | Method::Centroid | Method::Median => {}
                Method::Within => *spread = *spread + *other_spread + *size * share * gap(),
                _ => *spread = (1.0 - share) * (*spread + share * gap()) + share * *other_spread,
            }
            for ((offset, other), (a, b)) in offsets.iter_mut().zip(&*others).zip(a.iter().zip(b)) {
                *offset += share * ((b - a) + (other - *offset));
            }
            *size += other_size;
        };
        let batches = pairs.chunks(8192 / (columns + 8) + 1);
        job.sized(pairs.len() * (columns + 8) * 8).for_each(batches, |pairs| {
            pairs.iter().for_each(merge);
            Ok(())
        })
    }

    #[inline(always)]
    fn offset(&self, site: u32) -> &[f64] {
        &self.offsets[site as usize * self.space.columns..][..self.space.columns]
    }

    /// The squared distance between two means.
    #[inline(always)]
    fn gap(&self, a: u32, b: u32) -> f64 {
        let points = [self.space.point(a), self.space.point(b)];
        if self.space.columns >= 16 && !self.is_union[a as usize] && !self.is_union[b as usize] {
            return self.space.sum_of_squares(points, |[a, b]| a - b);
        }
        gap_between(&self.space, [points[0], points[1], self.offset(a), self.offset(b)])
    }
}

/// The squared distance between two means, given as two points and then their two offsets.
#[inline(always)]
fn gap_between(space: &Space, rows: [&[f64]; 4]) -> f64 {
    space.sum_of_squares(rows, |[a, b, da, db]| (a - b) + (da - db))
}

impl Sites for Summaries {
    #[inline(always)]
    fn columns(&self) -> usize {
        self.space.columns
    }

    #[inline(always)]
    fn centre(&self, site: u32, centre: &mut [f64]) {
        let offset = if self.is_union[site as usize] { self.offset(site) } else { &[] };
        self.space.centre_at(site, offset, centre);
    }

    #[inline(always)]
    fn norm(&self) -> Norm {
        Norm::Euclidean
    }

    #[inline(always)]
    fn shape(&self, site: u32) -> Shape {
        match self.method {
            Method::Ward => Shape { gain: 0.5 / self.sizes[site as usize], spread: 0.0 },
            Method::Centroid | Method::Median => Shape { gain: 0.5, spread: 0.0 },
            Method::Within => {
                Shape { gain: 1.0 / self.sizes[site as usize], spread: self.spreads[site as usize] }
            }
            _ => Shape { gain: 0.5, spread: self.spreads[site as usize] },
        }
    }

    #[inline(always)]
    fn cost(&self, a: u32, b: u32, _: f64) -> f64 {
        let gap = self.gap(a, b);
        let (na, nb) = (self.sizes[a as usize], self.sizes[b as usize]);
        let spreads = || self.spreads[a as usize] + self.spreads[b as usize];
        match self.method {
            Method::Ward => gap * (2.0 * (na * nb) / (na + nb)),
            Method::Centroid | Method::Median => gap,
            Method::Within => (spreads() + gap * (na * nb / (na + nb))) * 2.0 / (na + nb - 1.0),
            _ => gap + spreads(),
        }
    }

    #[inline(always)]
    fn is_pooled(&self) -> bool {
        self.method == Method::Within
    }
}
