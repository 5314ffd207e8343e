//! The distance from a union to every other cluster, by Lance and Williams's recurrences.
//!
//! The order of operations is SciPy's: on tied data the last bit decides the tree.

use fearless_simd::prelude::*;

use crate::distance::kernels::unit_scale;
use crate::distance::tile::Lanes;
use crate::linkage::method::pairs;
use crate::linkage::{Method, Options};

#[derive(Clone, Copy)]
pub(super) struct Update {
    method: Method,
    squared: bool,
    /// Whether to scale each update near 1, which changes no bit that was in range.
    careful: bool,
}

/// What the recurrences need to know of clusters.
#[derive(Clone, Copy)]
pub(super) struct Clusters<T> {
    pub size: T,
    /// The mean distance within, kept for within-groups.
    pub spread: T,
}

impl Clusters<f64> {
    /// The union with a cluster `gap` away. Under within-groups, that gap is its spread.
    #[inline(always)]
    pub fn union(self, other: Self, gap: f64) -> Self {
        Self { size: self.size + other.size, spread: gap }
    }
}

/// One stretch of columns of a merge of `x` and `y`, which are `gap` apart.
pub(super) struct Stretch<'a> {
    pub x: Clusters<f64>,
    pub y: Clusters<f64>,
    pub gap: f64,
    pub others: Clusters<&'a [f64]>,
    pub from_x: &'a [f64],
    /// Becomes the distances from the union.
    pub from_y: &'a mut [f64],
}

impl Update {
    pub fn new(options: Options, careful: bool) -> Self {
        Self { method: options.method, squared: options.squared, careful }
    }

    #[inline(always)]
    pub fn apply<S: Simd>(&self, simd: S, stretch: Stretch) {
        match self.method {
            Method::Single => stretch.pick(simd, |a, b| a.min(b)),
            Method::Complete => stretch.pick(simd, |a, b| b.max(a)),
            _ => self.call_recurrence(simd, &mut { stretch }),
        }
    }

    /// Every caller shares one copy of the many loops.
    #[inline(never)]
    fn call_recurrence<S: Simd>(&self, simd: S, stretch: &mut Stretch) {
        simd.vectorize(
            #[inline(always)]
            || self.recurrence(stretch),
        );
    }

    #[inline(always)]
    fn recurrence(&self, stretch: &mut Stretch) {
        let (nx, ny) = (stretch.x.size, stretch.y.size);
        match (self.method, self.squared) {
            (Method::Single | Method::Complete, _) => unreachable!("these pick a distance"),
            (Method::Average, _) => {
                self.each(stretch, |[a, b, ..], _| (nx * a + ny * b) / (nx + ny))
            }
            (Method::Weighted, _) => self.each(stretch, |[a, b, ..], _| 0.5 * (a + b)),
            (Method::Ward, false) => self.each(stretch, |[a, b, c, ..], ni| {
                let t = 1.0 / (nx + ny + ni);
                ((ni + nx) * t * a * a + (ni + ny) * t * b * b - ni * t * c * c).sqrt()
            }),
            (Method::Ward, true) => {
                self.each(stretch, |[a, b, c, ..], ni| {
                    ((ni + nx) * a + (ni + ny) * b - ni * c) / (nx + ny + ni)
                });
            }
            (Method::Centroid, false) => self.each(stretch, |[a, b, c, ..], _| {
                ((nx * a * a + ny * b * b - nx * ny * c * c / (nx + ny)) / (nx + ny)).sqrt()
            }),
            (Method::Centroid, true) => {
                self.each(stretch, |[a, b, c, ..], _| {
                    (nx * a + ny * b - nx * ny * c / (nx + ny)) / (nx + ny)
                });
            }
            (Method::Median, false) => {
                self.each(stretch, |[a, b, c, ..], _| {
                    (0.5 * (a * a + b * b) - 0.25 * c * c).sqrt()
                });
            }
            (Method::Median, true) => {
                self.each(stretch, |[a, b, c, ..], _| 0.5 * (a + b) - 0.25 * c)
            }
            (Method::Flexible { beta }, _) => {
                self.each(stretch, |[a, b, c, ..], _| 0.5 * (1.0 - beta) * (a + b) + beta * c);
            }
            // The three unions of two count every pair once, but those within a cluster twice.
            (Method::Within, _) => self.each(stretch, |[a, b, c, sx, sy, si], ni| {
                let unions = a * pairs(nx + ni) + b * pairs(ny + ni) + c * pairs(nx + ny);
                (unions - (sx * pairs(nx) + sy * pairs(ny) + si * pairs(ni))) / pairs(nx + ny + ni)
            }),
        }
    }

    #[inline(always)]
    fn each(&self, stretch: &mut Stretch, rule: impl Fn([f64; 6], f64) -> f64) {
        if !self.careful {
            return stretch.each(rule);
        }
        stretch.each(|lengths, size| {
            let scale = unit_scale(lengths[0].abs().max(lengths[1].abs()).max(lengths[2].abs()));
            rule(lengths.map(|length| length * scale), size) / scale
        });
    }
}

impl Stretch<'_> {
    /// Keeps one of each two distances. Written with `if`, this becomes a slow masked store.
    #[inline(always)]
    fn pick<S: Simd>(self, simd: S, rule: impl Fn(Lanes<S>, Lanes<S>) -> Lanes<S>) {
        let lanes = Lanes::<S>::LEN;
        for (b, a) in self.from_y.chunks_exact_mut(lanes).zip(self.from_x.chunks_exact(lanes)) {
            rule(Lanes::<S>::from_slice(simd, a), Lanes::<S>::from_slice(simd, b)).store_slice(b);
        }
    }

    /// Applies `rule` to the distances from x, from y and between them, the spreads of x, y and
    /// the other cluster, and the other's size.
    #[inline(always)]
    fn each(&mut self, rule: impl Fn([f64; 6], f64) -> f64) {
        let others = self.others.size.iter().zip(self.others.spread);
        for ((b, &a), (&size, &spread)) in self.from_y.iter_mut().zip(self.from_x).zip(others) {
            *b = rule([a, *b, self.gap, self.x.spread, self.y.spread, spread], size);
        }
    }
}
