//! The distance from a union to every other cluster, by Lance and Williams's recurrences.
//!
//! The order of operations is SciPy's: on tied data the last bit decides the tree.

use fearless_simd::prelude::*;

use crate::distance::kernels::unit_scale;
use crate::distance::term::{Lanes, fuses};
use crate::linkage::method::pairs;
use crate::linkage::{Method, Options};

#[derive(Clone, Copy)]
pub(in crate::linkage) struct Update {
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
    pub(super) fn apply<S: Simd>(&self, simd: S, stretch: Stretch) {
        match self.method {
            Method::Single => stretch.pick(simd, |a, b| a.min(b)),
            Method::Complete => stretch.pick(simd, |a, b| b.max(a)),
            _ => self.call_recurrence(simd, &mut { stretch }),
        }
    }

    /// The distance from the union of x and y to one cluster. It takes the distances from x, from
    /// y and between them, and the three sizes. Not for single linkage or within-groups.
    pub fn one(&self, [a, b, gap]: [f64; 3], sizes: [f64; 3]) -> f64 {
        let [x, y, _] = sizes.map(|size| Clusters { size, spread: 0.0 });
        let (others, mut cell) = (Clusters { size: &sizes[2..], spread: &[0.0] }, [b]);
        let stretch = &mut Stretch { x, y, gap, others, from_x: &[a], from_y: &mut cell };
        match self.method {
            Method::Complete => return a.max(b),
            _ => self.recurrence(stretch, |sum| sum / (x.size + y.size)),
        }
        cell[0]
    }

    /// Every caller shares one copy of the many loops.
    #[inline(never)]
    fn call_recurrence<S: Simd>(&self, simd: S, stretch: &mut Stretch) {
        let total = stretch.x.size + stretch.y.size;
        let is_small_integer = total == f64::from(total as u32);
        simd.vectorize(
            #[inline(always)]
            || match self.method {
                Method::Average | Method::Centroid
                    if fuses::<S>() && is_small_integer && !self.careful =>
                {
                    let reciprocal = 1.0 / total;
                    self.recurrence(
                        stretch,
                        #[inline(always)]
                        |sum| divide(sum, total, reciprocal),
                    )
                }
                _ => self.recurrence(stretch, |sum| sum / total),
            },
        );
    }

    #[inline(always)]
    fn recurrence(&self, stretch: &mut Stretch, per_member: impl Fn(f64) -> f64) {
        let (nx, ny) = (stretch.x.size, stretch.y.size);
        match (self.method, self.squared) {
            (Method::Single | Method::Complete, _) => unreachable!("these pick a distance"),
            (Method::Average, _) => self.each(stretch, |[a, b, ..], _| per_member(nx * a + ny * b)),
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
                per_member(nx * a * a + ny * b * b - nx * ny * c * c / (nx + ny)).sqrt()
            }),
            (Method::Centroid, true) => {
                self.each(stretch, |[a, b, c, ..], _| {
                    per_member(nx * a + ny * b - nx * ny * c / (nx + ny))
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

/// The bits of `sum / total`, sooner, for a whole `total` below 2^32 and far from underflow.
///
/// The remainder is exact, so the corrected quotient errs by some 2^-52 of a last place before it
/// is rounded. No quotient by such a divisor comes that close to halfway between two floats.
#[inline(always)]
fn divide(sum: f64, total: f64, reciprocal: f64) -> f64 {
    let quotient = sum * reciprocal;
    quotient.mul_add(-total, sum).mul_add(reciprocal, quotient)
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

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    #[test]
    fn dividing_by_a_reciprocal_changes_no_bit() {
        let mut random = rand_pcg::Pcg64::seed_from_u64(0);
        for round in 0..1_000_000 {
            let total = f64::from((random.random::<u32>() >> (round % 32)).max(1));
            let quotient: f64 = random.random_range(0.5..4.0);
            // As near to a tie in rounding as a quotient can be.
            let halfway = quotient.mul_add(total, (quotient.next_up() - quotient) * 0.5 * total);
            for sum in [quotient, halfway.next_down(), halfway, halfway.next_up()] {
                assert_eq!(super::divide(sum, total, 1.0 / total), sum / total);
            }
        }
    }
}
