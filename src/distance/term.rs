//! What one column adds to the sums of a pair of points, written once for every vector width.

use fearless_simd::prelude::*;

/// One vector of `f64`. In a tile, each lane belongs to a different pair of points.
pub(crate) type Lanes<S> = <S as Simd>::f64s;

/// What one column adds to a pair's `SUMS` running sums, given `PLANES` features of each point.
///
/// A term must not fuse multiplies and adds, or the bits would vary with the instruction set.
pub(crate) trait Term<const PLANES: usize, const SUMS: usize>: Copy {
    /// Marks a term of `u - v` alone that keeps the adders busier than the multipliers. Half of its
    /// gaps are then taken as a fused `u * 1 - v`, which has the same bits.
    const IS_BOUND_BY_GAPS: bool = false;

    fn add<S: Simd>(
        self,
        sums: [Lanes<S>; SUMS],
        column: impl Column,
        u: [Lanes<S>; PLANES],
        v: [Lanes<S>; PLANES],
    ) -> [Lanes<S>; SUMS];
}

/// Which column each lane has. An index stands for the same one in all.
pub(crate) trait Column: Copy {
    /// Each lane's entry of a table that has `N` numbers for each column.
    fn entries<S: Simd, const N: usize>(self, simd: S, table: &[[f64; N]]) -> [Lanes<S>; N];

    #[inline(always)]
    fn of<S: Simd>(self, simd: S, values: &[f64]) -> Lanes<S> {
        self.entries::<S, 1>(simd, values.as_chunks().0)[0]
    }
}

impl Column for usize {
    #[inline(always)]
    fn entries<S: Simd, const N: usize>(self, simd: S, table: &[[f64; N]]) -> [Lanes<S>; N] {
        let mut entries = [Lanes::<S>::splat(simd, 0.0); N];
        for (entry, value) in entries.iter_mut().zip(table[self]) {
            *entry = Lanes::<S>::splat(simd, value);
        }
        entries
    }
}

/// The columns from this one on, of a single pair.
#[derive(Clone, Copy)]
pub(crate) struct Consecutive(pub usize);

impl Column for Consecutive {
    #[inline(always)]
    fn entries<S: Simd, const N: usize>(self, simd: S, table: &[[f64; N]]) -> [Lanes<S>; N] {
        let (table, mut entries) =
            (&table[self.0..][..Lanes::<S>::LEN], [Lanes::<S>::splat(simd, 0.0); N]);
        for (at, entry) in entries.iter_mut().enumerate() {
            *entry = Lanes::<S>::from_fn(simd, |lane| table[lane][at]);
        }
        entries
    }
}

/// Whether `mul_add` is one instruction, rounded once.
#[inline(always)]
pub(crate) fn fuses<S: Simd>() -> bool {
    Lanes::<S>::LEN >= 4 && cfg!(any(target_arch = "x86", target_arch = "x86_64"))
}

#[derive(Clone, Copy)]
pub(super) struct Weighted<'a, T>(pub T, pub &'a [f64]);

impl<T: Term<1, N>, const N: usize> Term<1, N> for Weighted<'_, T> {
    #[inline(always)]
    fn add<S: Simd>(
        self,
        mut sums: [Lanes<S>; N],
        column: impl Column,
        u: [Lanes<S>; 1],
        v: [Lanes<S>; 1],
    ) -> [Lanes<S>; N] {
        // Adding to negative zero changes nothing, so the compiler drops that step.
        let terms = self.0.add::<S>([Lanes::<S>::splat(u[0].token(), -0.0); N], column, u, v);
        for (sum, term) in sums.iter_mut().zip(terms) {
            *sum += term * column.of(term.token(), self.1);
        }
        sums
    }
}

/// Declares a [`Term`] with no arguments: `term!(Name<PLANES, SUMS>, |[sums], [u], [v]| new_sums)`.
/// For a type that has some: `term!(impl<PLANES, SUMS> for Type, |self, column, [sums], ...| ...)`.
macro_rules! term {
    (impl<$planes:literal, $count:literal> for $type:ty, $($flag:ident,)? |$this:ident, $column:pat_param, $sums:pat_param, $u:pat_param, $v:pat_param| $body:expr) => {
        impl Term<$planes, $count> for $type {
            $(const $flag: bool = true;)?

            #[inline(always)]
            fn add<S: Simd>(
                $this,
                $sums: [Lanes<S>; $count],
                $column: impl $crate::distance::term::Column,
                $u: [Lanes<S>; $planes],
                $v: [Lanes<S>; $planes],
            ) -> [Lanes<S>; $count] {
                $body
            }
        }
    };
    ($(#[$doc:meta])* $name:ident<$planes:literal, $count:literal>, $($flag:ident,)? |$sums:pat_param, $u:pat_param, $v:pat_param| $body:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub(crate) struct $name;

        term!(impl<$planes, $count> for $name, $($flag,)? |self, _, $sums, $u, $v| $body);
    };
}
pub(crate) use term;
