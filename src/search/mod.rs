//! Exact nearest-neighbour search.
//!
//! An index only ever rules sites *out*, by a bound. Whatever it cannot rule out gets its true cost
//! in `f64`, so no index changes an answer.

pub(crate) mod cells;
pub(crate) mod kdtree;
pub(crate) mod screen;
pub(crate) mod shortlist;

/// No site, or no single label.
pub(crate) const NONE: u32 = u32::MAX;

/// How the gaps in each column make a distance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Norm {
    Sum,
    Euclidean,
    Max,
}

/// Points or clusters, numbered from 0, with a cost between any two that their centres bound.
///
/// With `g` the squared distance between the centres of `a` and `b`,
/// `cost(a, b) ≥ (g + a.spread + b.spread) / (a.gain + b.gain)`.
pub(crate) trait Sites: Sync {
    fn columns(&self) -> usize;

    /// That in which centres are compared.
    fn norm(&self) -> Norm;

    /// Writes the centre, correct to rounding.
    fn centre(&self, site: u32, centre: &mut [f64]);

    fn shape(&self, site: u32) -> Shape;

    /// The cost, the same in either order. If it is above `cap`, any value above `cap` will do.
    fn cost(&self, a: u32, b: u32, cap: f64) -> f64;

    /// Roughly the arithmetic in one search of a kd-tree, to judge whether threads would pay.
    fn effort(&self) -> usize {
        400 * self.columns()
    }

    /// Whether the bound is instead the mean squared distance within the union: `gain` is then one
    /// over the size, and `spread` the sum of squares. Only [`cells`] supports this.
    fn is_pooled(&self) -> bool {
        false
    }
}

/// A site's part in the bound of [`Sites`].
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub gain: f64,
    pub spread: f64,
}

/// How far apart rounding could put two costs that are equal.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tolerance {
    pub relative: f64,
    pub absolute: f64,
}

impl Tolerance {
    /// The largest cost that may tie with `cost`.
    #[inline(always)]
    pub fn above(self, cost: f64) -> f64 {
        cost * (1.0 + self.relative) + self.absolute
    }

    /// Whether rounding could move so low a cost by more than heights are promised to differ.
    pub fn blurs(self, cost: f64) -> bool {
        self.absolute / 2.0 > 1e-9 * cost.max(0.0) + 2e-14
    }
}
