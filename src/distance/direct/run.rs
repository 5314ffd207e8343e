//! The sums of a term between one row and a few others, straight from the tables.

use fearless_simd::{Level, prelude::*};

use crate::Real;
use crate::distance::term::{Consecutive, Lanes, Term};
use crate::matrix::widen;
use crate::simd::dispatch;
use crate::view::{Abreast, Strided, Windows};

/// One row, and those that it is measured against.
#[derive(Clone, Copy)]
pub(super) struct Run<'a, T> {
    pub row: &'a [f64],
    pub others: Strided<'a, T>,
    /// One number for the row and for each of the others, which a term of two planes gets beside
    /// each cell. Without them it gets zeros.
    pub norms: Option<(f64, &'a [f64])>,
}

/// How the terms of one pair must be put together to get the tiles' bits.
pub(super) mod order {
    pub const IN_TURN: u8 = 0;
    /// Even and odd columns apart, as in `Tile::sum_halves`.
    pub const HALVES: u8 = 1;
    /// They are counts, whose sum is exact.
    pub const ANY: u8 = 2;
    /// The largest is wanted, or else NaN.
    pub const LARGEST: u8 = 3;
}

#[inline(always)]
fn planes<S: Simd, const P: usize>(cells: Lanes<S>, norms: Lanes<S>) -> [Lanes<S>; P] {
    let mut planes = [norms; P];
    planes[0] = cells;
    planes
}

impl<T: Real> Run<'_, T> {
    #[inline(always)]
    pub fn count(&self) -> usize {
        self.others.rows()
    }

    /// How many of the columns can be read as squares.
    #[inline(always)]
    fn in_squares<S: Simd>(&self) -> usize {
        let lanes = Lanes::<S>::LEN;
        if self.others.has_whole_rows() { self.row.len() / lanes * lanes } else { 0 }
    }

    /// The others in the window at `first`, one in each lane, and their norms.
    #[inline(always)]
    fn abreast<'a, S: Simd, const P: usize>(
        &self,
        (simd, windows): (S, &Windows<'a, S, T>),
        first: usize,
    ) -> (Abreast<'a, S, T>, Lanes<S>) {
        let (start, rows) = (windows.start(first), self.count().min(Lanes::<S>::LEN));
        let norms = match self.norms {
            Some((_, norms)) if P > 1 => Lanes::<S>::from_fn(
                simd,
                #[inline(always)]
                |lane| norms[start..][..rows][lane.min(rows - 1)],
            ),
            _ => Lanes::<S>::splat(simd, 0.0),
        };
        (windows.at(first), norms)
    }

    #[inline(always)]
    fn own<S: Simd, const P: usize>(&self, simd: S, cell: f64) -> [Lanes<S>; P] {
        let norm = self.norms.map_or(0.0, |(own, _)| own);
        planes::<S, P>(Lanes::<S>::splat(simd, cell), Lanes::<S>::splat(simd, norm))
    }

    /// The sums, column after column, for so many `VECTORS` of pairs from `first` on.
    #[inline(always)]
    pub fn sums<S: Simd, const P: usize, const N: usize, const VECTORS: usize>(
        &self,
        others @ (simd, _): (S, &Windows<S, T>),
        term: impl Term<P, N>,
        first: usize,
    ) -> [[Lanes<S>; N]; VECTORS] {
        let rows = [
            self.abreast::<S, P>(others, first),
            self.abreast::<S, P>(others, first + Lanes::<S>::LEN),
        ];
        let mut sums = [[Lanes::<S>::splat(simd, 0.0); N]; VECTORS];
        let (lanes, whole) = (Lanes::<S>::LEN, self.in_squares::<S>());
        for left in (0..whole).step_by(lanes) {
            let own = &self.row[left..][..lanes];
            // Not a loop: the processor foresees each row's loads only if they are its own.
            macro_rules! add_square {
                ($vector:expr) => {
                    let (columns, norms) = (rows[$vector].0.square(left), rows[$vector].1);
                    for at in 0..lanes {
                        let (u, v) = (self.own(simd, own[at]), planes::<S, P>(columns[at], norms));
                        sums[$vector] = term.add::<S>(sums[$vector], left + at, u, v);
                    }
                };
            }
            add_square!(0);
            if VECTORS == 2 {
                add_square!(VECTORS - 1);
            }
        }
        for (column, &own) in (whole..).zip(&self.row[whole..]) {
            for (sums, (rows, norms)) in sums.iter_mut().zip(&rows) {
                let others = planes::<S, P>(rows.column(column), *norms);
                *sums = term.add::<S>(*sums, column, self.own(simd, own), others);
            }
        }
        sums
    }

    /// The same for one vector, in [halves](order::HALVES).
    #[inline(always)]
    pub fn halves<S: Simd, const P: usize, const N: usize>(
        &self,
        others @ (simd, _): (S, &Windows<S, T>),
        term: impl Term<P, N>,
        first: usize,
    ) -> [Lanes<S>; N] {
        let ((rows, norms), zero) =
            (self.abreast::<S, P>(others, first), Lanes::<S>::splat(simd, 0.0));
        macro_rules! add {
            ($sums:expr, $column:expr, $others:expr) => {{
                let own = self.own(simd, self.row[$column]);
                $sums = term.add::<S>($sums, $column, own, planes::<S, P>($others, norms));
            }};
        }
        let (mut even, mut odd, columns) = ([zero; N], [zero; N], self.row.len());
        let (lanes, whole) = (Lanes::<S>::LEN, self.in_squares::<S>());
        for left in (0..whole).step_by(lanes) {
            let square = rows.square(left);
            for pair in 0..lanes / 2 {
                add!(even, left + 2 * pair, square[2 * pair]);
                add!(odd, left + 2 * pair + 1, square[2 * pair + 1]);
            }
        }
        for pair in whole / 2..columns / 2 {
            add!(even, 2 * pair, rows.column(2 * pair));
            add!(odd, 2 * pair + 1, rows.column(2 * pair + 1));
        }
        for (even, odd) in even.iter_mut().zip(odd) {
            *even += odd;
        }
        if columns % 2 == 1 {
            add!(even, columns - 1, rows.column(columns - 1));
        }
        even
    }

    /// The sums for pairs that are too few to fill a vector. Each pair's columns fill it instead.
    #[inline(never)]
    pub fn lengthwise<const ORDER: u8, const P: usize, const N: usize>(
        &self,
        term: impl Term<P, N>,
        level: Level,
    ) -> [[f64; 8]; N] {
        let mut lines = [[0.0; 8]; N];
        for pair in 0..self.count() {
            let sums = dispatch!(level, |simd| self.along::<_, ORDER, P, N>(simd, term, pair));
            lines.iter_mut().zip(sums).for_each(|(line, sum)| line[pair..].fill(sum));
        }
        lines
    }

    #[inline(always)]
    fn along<S: Simd, const ORDER: u8, const P: usize, const N: usize>(
        &self,
        simd: S,
        term: impl Term<P, N>,
        pair: usize,
    ) -> [f64; N] {
        let (lanes, columns, other) = (Lanes::<S>::LEN, self.row.len(), self.others.row(pair));
        let other = &*other;
        let (own_norm, norm) = self.norms.map_or((0.0, 0.0), |(own, norms)| (own, norms[pair]));
        let (own_norm, norm) = (Lanes::<S>::splat(simd, own_norm), Lanes::<S>::splat(simd, norm));
        // Adding to negative zero changes nothing, so the compiler drops that step.
        let nothing = [Lanes::<S>::splat(simd, -0.0); N];
        let (mut totals, mut running) = ([[0.0_f64; N]; 2], nothing);
        macro_rules! take {
            ($terms:expr, $lane:expr, $half:expr) => {
                for (total, terms) in totals[$half].iter_mut().zip(&$terms) {
                    match terms[$lane] {
                        next if ORDER != order::LARGEST => *total += next,
                        next if next > *total || next.is_nan() => *total = next,
                        _ => {}
                    }
                }
            };
        }
        let (keeps_lanes, halves) =
            (matches!(ORDER, order::ANY | order::LARGEST), 1 + usize::from(ORDER == order::HALVES));
        let vectors = self.row.chunks_exact(lanes).zip(other.chunks_exact(lanes));
        for (left, (u, v)) in (0..).step_by(lanes).zip(vectors) {
            let u = planes::<S, P>(Lanes::<S>::from_slice(simd, u), own_norm);
            let v = planes::<S, P>(Lanes::<S>::from_fn(simd, |lane| widen(v[lane])), norm);
            let terms = term.add::<S>(running, Consecutive(left), u, v);
            if keeps_lanes {
                running = terms;
            } else {
                for lane in 0..lanes {
                    take!(terms, lane, lane % halves);
                }
            }
        }
        for lane in 0..if keeps_lanes { lanes } else { 0 } {
            take!(running, lane, 0);
        }
        let paired = columns / halves * halves;
        for column in columns / lanes * lanes..columns {
            let v = planes::<S, P>(Lanes::<S>::splat(simd, widen(other[column])), norm);
            let terms = term.add::<S>(nothing, column, self.own(simd, self.row[column]), v);
            if column == paired {
                totals = [add(totals), [0.0; N]];
            }
            match column % halves {
                0 => take!(terms, 0, 0),
                _ => take!(terms, 0, 1),
            }
        }
        add(totals)
    }
}

#[inline(always)]
fn add<const N: usize>([even, odd]: [[f64; N]; 2]) -> [f64; N] {
    std::array::from_fn(|sum| even[sum] + odd[sum])
}
