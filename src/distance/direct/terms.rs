//! The tiles' terms for cells that have been neither prepared nor checked.
//!
//! A *probe* shows the NaN or the infinity that a term would swallow.

use fearless_simd::prelude::*;

use crate::distance::kernels::binary::{Contingency, CountedDice, Unequal};
use crate::distance::kernels::norm::{GapToThe, GapToTheHalves};
use crate::distance::kernels::ratio::{Divergence, RelativeGap, with_entropy};
use crate::distance::term::{Lanes, Term, term};

term!(LargestGapAndProbe<1, 2>, |[largest, probe], [u], [v]| {
    [largest.max((u - v).abs()), probe + (u - v).abs()]
});
term!(
    /// The probe counts the columns, or adds up their weights.
    UnequalOfAll<1, 2>,
    |[differ, all], [u], [v]| [Unequal.add::<S>([differ], 0, [u], [v])[0], all + (probe::<S>(u, v) + 1.0)]
);
term!(ProbedDice<1, 2>, |[both, differ], [u], [v]| {
    CountedDice.add::<S>([both + probe::<S>(u, v), differ], 0, [u], [v])
});
term!(RelativeGapAndTotal<1, 2>, |[sum, total], [u], [v]| {
    [RelativeGap.add::<S>([sum], 0, [u], [v])[0], total + (u.abs() + v.abs())]
});
term!(ContingencyOfTruths<1, 4>, |counts, [u], [v]| {
    Contingency.add::<S>(counts, 0, [truth::<S>(u)], [truth::<S>(v)])
});
term!(DivergenceOfShares<2, 1>, |sum, [u, u_total], [v, v_total]| {
    Divergence.add::<S>(sum, 0, with_entropy::<S>(u / u_total), with_entropy::<S>(v / v_total))
});
term!(Products<2, 3>, |sums, [u, u_mean], [v, v_mean]| products::<S>(sums, u - u_mean, v - v_mean));

/// [`Products`] with each column's share of the weight.
#[derive(Clone, Copy)]
pub(super) struct WeighedProducts<'a>(pub &'a [f64]);

term!(impl<2, 3> for WeighedProducts<'_>, |self, column, sums, [u, u_mean], [v, v_mean]| {
    let root = column.of(u.token(), self.0).sqrt();
    products::<S>(sums, (u - u_mean) * root, (v - v_mean) * root)
});

/// A power of the gap, which is NaN for huge cells.
#[derive(Clone, Copy)]
pub(super) struct Power(pub f64, pub Option<GapToTheHalves>);

term!(impl<1, 1> for Power, |self, _, [sum], [u], [v]| {
    let sum = [sum + probe::<S>(u * 4.0, v * 4.0)];
    match self.1 {
        Some(term) => term.add::<S>(sum, 0, [u], [v]),
        None => GapToThe(self.0).add::<S>(sum, 0, [u], [v]),
    }
});

/// Zero, or NaN unless the gap is finite.
#[inline(always)]
fn probe<S: Simd>(u: Lanes<S>, v: Lanes<S>) -> Lanes<S> {
    (u - v) * 0.0
}

#[inline(always)]
fn products<S: Simd>([uv, uu, vv]: [Lanes<S>; 3], u: Lanes<S>, v: Lanes<S>) -> [Lanes<S>; 3] {
    [uv + u * v, uu + u * u, vv + v * v]
}

/// 1 for a number that is not zero. NaN stays.
#[inline(always)]
fn truth<S: Simd>(cells: Lanes<S>) -> Lanes<S> {
    cells.abs().simd_gt(0.0).select(Lanes::<S>::splat(cells.token(), 1.0), cells.abs())
}
