//! One lower bound for the three norms.
//!
//! Under cityblock and Chebyshev distance each coordinate is clamped, which never moves two points
//! apart, and rounded by at most ½. Under any norm, for codes that are `root` apart,
//!
//! ```text
//! root - blur  ≤  unit · ‖x - y‖
//! ```

use fearless_simd::{f32x16, i16x32, i32x16, prelude::*};

use super::{EMPTY, Panel, Quantiser, Radius, set_lane, tile};
use crate::search::Norm;

/// So many coordinates of this size add up within 16 bits.
pub(super) const LARGEST_SUMMAND: f64 = 2047.0;
const SUMMANDS: usize = 16;

impl Quantiser {
    /// The code's first word is the sum of its coordinates, or under a maximum zero.
    #[inline(never)]
    pub(super) fn encode_clamped(&self, point: &[f64], code: &mut [i32]) -> Radius {
        code.fill(0);
        let (total, pairs) = code.split_first_mut().expect("a code has a length");
        let coordinates: &mut [i16] = bytemuck::cast_slice_mut(pairs);
        for ((x, centre), output) in point.iter().zip(&self.centre).zip(&mut *coordinates) {
            let scaled = ((x - centre) * self.scale).clamp(-self.ball, self.ball);
            *output = (scaled + 0.5f64.copysign(scaled)) as i16;
        }
        if self.norm == Norm::Sum {
            *total = coordinates.iter().map(|&coordinate| i32::from(coordinate)).sum();
        }
        Radius { below: self.blur() / 2.0, above: f32::INFINITY }
    }

    /// Keeps the square of any sum of gaps below [`EMPTY`].
    #[inline(always)]
    fn shrink(&self) -> f32 {
        if self.norm == Norm::Sum { 8.0 / self.centre.len() as f32 } else { 1.0 }
    }

    /// Multiplies a distance between points to give it in the units of [`root`](Self::root).
    #[inline(always)]
    pub fn unit(&self) -> f64 {
        self.scale * f64::from(self.shrink())
    }

    /// The most by which rounding can lengthen a [`root`](Self::root), with some to spare.
    pub fn blur(&self) -> f32 {
        match self.norm {
            Norm::Euclidean => (self.centre.len() as f32).sqrt() * 1.01 + 0.06,
            Norm::Sum => 8.1,
            Norm::Max => 1.1,
        }
    }

    /// Overwrites one slot of a panel.
    #[inline]
    pub fn place(&self, panel: &mut Panel, lane: usize, code: &[i32]) {
        match self.norm {
            Norm::Euclidean => set_lane(panel, lane, code),
            _ => panel.iter_mut().zip(code).for_each(|(words, &word)| words[lane] = word),
        }
    }

    /// For each query and slot, an integer that rises with the distance between their codes.
    #[inline(always)]
    pub fn measure<S: Simd, const QUERIES: usize>(
        &self,
        simd: S,
        queries: [&[i32]; QUERIES],
        panel: &Panel,
    ) -> [i32x16<S>; QUERIES] {
        let mut totals = [i32x16::load_array_ref(simd, &panel[0]); QUERIES];
        match self.norm {
            Norm::Euclidean => return tile(simd, queries, panel),
            // |a - b| = a + b - 2 min(a, b)
            Norm::Sum => {
                for index in 0..QUERIES {
                    totals[index] += queries[index][0];
                }
                for start in (1..panel.len()).step_by(SUMMANDS) {
                    let words = &panel[start..panel.len().min(start + SUMMANDS)];
                    let sums = fold_words::<S, QUERIES, true>(simd, queries, start, words);
                    for index in 0..QUERIES {
                        totals[index] += sums[index].pairwise_dot_product(i16x32::splat(simd, -2));
                    }
                }
            }
            Norm::Max => {
                let largest = fold_words::<S, QUERIES, false>(simd, queries, 1, &panel[1..]);
                for index in 0..QUERIES {
                    let halves: i32x16<S> = largest[index].bitcast();
                    totals[index] += (halves & 0xffff).max(halves >> 16);
                }
            }
        }
        totals
    }

    /// The distance between codes that a [`measure`](Self::measure) stands for.
    #[inline(always)]
    pub fn root<S: Simd>(&self, measure: i32x16<S>) -> f32x16<S> {
        let measure = measure.to_float::<f32x16<S>>();
        if self.norm == Norm::Euclidean { measure.sqrt() } else { measure * self.shrink() }
    }

    /// The squares of the [`root`](Self::root)s, rounded down; [`EMPTY`] or more for an empty slot.
    #[inline(always)]
    pub fn squares<S: Simd, const QUERIES: usize>(
        &self,
        simd: S,
        queries: [&[i32]; QUERIES],
        panel: &Panel,
    ) -> [i32x16<S>; QUERIES] {
        let mut measures = self.measure(simd, queries, panel);
        if self.norm != Norm::Euclidean {
            let shrink = self.shrink();
            for measure in &mut measures {
                let root = measure.to_float::<f32x16<S>>() * shrink;
                *measure = (root * root).min(EMPTY as f32).to_int();
            }
        }
        measures
    }
}

/// Over `words`, which begin at `start` in a code: the sum of the lesser coordinates, or else the
/// largest gap. Even and odd columns stay apart.
#[inline(always)]
fn fold_words<S: Simd, const QUERIES: usize, const SUM: bool>(
    simd: S,
    mut queries: [&[i32]; QUERIES],
    start: usize,
    words: &Panel,
) -> [i16x32<S>; QUERIES] {
    let mut totals = [i16x32::splat(simd, 0); QUERIES];
    for query in &mut queries {
        *query = &query[start..][..words.len()];
    }
    for (word, targets) in words.iter().enumerate() {
        let targets: i16x32<S> = i32x16::load_array_ref(simd, targets).bitcast();
        for index in 0..QUERIES {
            // SAFETY: each query was just cut to `words.len()`, as in `tile`.
            let pair = unsafe { *queries[index].get_unchecked(word) };
            let pair: i16x32<S> = i32x16::splat(simd, pair).bitcast();
            totals[index] = match SUM {
                true => totals[index] + targets.min(pair),
                false => totals[index].max((targets - pair).abs()),
            };
        }
    }
    totals
}

#[cfg(test)]
mod tests {
    use crate::simd::dispatch;
    use rand::{RngExt, SeedableRng};

    use super::super::{Codes, PANEL, Panels, length};
    use super::*;
    use crate::job::Job;
    use crate::{Matrix, SimdLevel};

    #[test]
    fn the_lower_bound_holds_and_is_tight_under_each_norm() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(0);
        for norm in [Norm::Sum, Norm::Euclidean, Norm::Max] {
            for columns in [1, 2, 31, 32, 33, 150] {
                let mut cells: Vec<f64> = (0..200 * columns).map(|_| rng.random()).collect();
                // Opposite corners, far outside, give the largest sums.
                cells[..columns].fill(1e9);
                cells[columns..2 * columns].fill(-1e9);
                let table = Matrix::new(&cells, 200, columns).unwrap();
                let read = |row, point: &mut [f64]| table.row(row).copy_to(point);
                let quantiser = Quantiser::for_norm(norm, 200, columns, &read);
                let codes = Codes::of_table(&quantiser, table, Job::new(None)).unwrap();
                let mut panels = Panels::empty(&quantiser, PANEL).unwrap();
                (0..PANEL - 1).for_each(|y| quantiser.place(panels.panel_mut(0), y, codes.code(y)));
                for (level, x) in SimdLevel::available().into_iter().cycle().zip(0..200) {
                    let (code, panel) = ([codes.code(x)], panels.panel(0));
                    let squares: [i32; PANEL] =
                        dispatch!(level.0, |simd| *quantiser.squares(simd, code, panel)[0]);
                    assert!(squares[PANEL - 1] >= EMPTY);
                    for (y, &square) in squares[..PANEL - 1].iter().enumerate() {
                        let gaps = (0..columns).map(|c| (table.get(x, c) - table.get(y, c)).abs());
                        let exact = match norm {
                            Norm::Sum => gaps.sum(),
                            Norm::Euclidean => length(gaps),
                            Norm::Max => gaps.fold(0.0, f64::max),
                        };
                        let excess = f64::from(square).sqrt() - exact * quantiser.unit();
                        let blur = f64::from(quantiser.blur());
                        assert!(square < EMPTY && excess <= blur, "{norm:?}, {x}, {y}");
                        assert!(x.min(y) < 2 || -excess <= blur + 1.0, "{norm:?}, {x}, {y}");
                    }
                }
            }
        }
    }
}
