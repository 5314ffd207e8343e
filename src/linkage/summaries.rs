//! Clusters as a mean, a size and a spread, from which several rules follow exactly.
//!
//! With `g` the squared distance between two means, Ward's cost is `2 g nA nB / (nA + nB)` and the
//! mean squared distance between members is `g + vA + vB`, where `v` is a mean squared radius.
//! Weighted and median do the same with each half of a cluster counting equally.

use super::space::{Space, sum_of_squares};
use super::{Method, Options};
use crate::search::{Shape, Sites};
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
    pub fn new(space: Space, options: Options) -> Result<Self> {
        let (what, count) = ("the cluster summaries", space.len());
        Ok(Self {
            method: options.method,
            offsets: memory::zeroed(what, count, space.columns)?,
            is_union: memory::zeroed(what, count, 1)?,
            sizes: memory::collect((0..count).map(|site| options.weight(site)))?,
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

    pub fn merge(&mut self, pair: [u32; 2]) {
        let (share, [kept, gone], columns) =
            (self.share(pair), pair.map(|site| site as usize), self.space.columns);
        let (a, b) = (self.spreads[kept], self.spreads[gone]);
        match self.method {
            Method::Ward | Method::Centroid | Method::Median => {}
            Method::Within => {
                self.spreads[kept] = a + b + self.sizes[kept] * share * self.gap(pair[0], pair[1])
            }
            _ => {
                self.spreads[kept] =
                    (1.0 - share) * (a + share * self.gap(pair[0], pair[1])) + share * b
            }
        }
        let spans = [kept * columns..(kept + 1) * columns, gone * columns..(gone + 1) * columns];
        let [offsets, others] = self.offsets.get_disjoint_mut(spans).expect("two clusters");
        let points = self.space.point(pair[0]).iter().zip(self.space.point(pair[1]));
        for ((offset, other), (point, other_point)) in offsets.iter_mut().zip(&*others).zip(points)
        {
            *offset += share * ((other_point - point) + (other - *offset));
        }
        self.sizes[kept] += self.sizes[gone];
        self.is_union[kept] = true;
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
            return sum_of_squares(points, |[a, b]| a - b);
        }
        sum_of_squares([points[0], points[1], self.offset(a), self.offset(b)], |[a, b, da, db]| {
            (a - b) + (da - db)
        })
    }
}

impl Sites for Summaries {
    #[inline(always)]
    fn columns(&self) -> usize {
        self.space.columns
    }

    #[inline(always)]
    fn centre(&self, site: u32, centre: &mut [f64]) {
        self.space.centre(site, centre);
        if self.is_union[site as usize] {
            centre.iter_mut().zip(self.offset(site)).for_each(|(centre, offset)| *centre += offset);
        }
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
