//! Low-precision distances with a proven error bound.
//!
//! A [`Quantiser`] centres and scales a point, projects it on a ball if it lies outside, and rounds
//! it to 16-bit integers: its *code*. [`tile`] gives the exact squared distance `s` between codes.
//! For points `x` and `y` whose codes have the [`Radius`] `a` and `b`,
//!
//! ```text
//! √s - a.below - b.below  ≤  scale · |x - y|  ≤  √s + a.above + b.above
//! ```
//!
//! The right side is the triangle inequality. On the left only the rounding counts, because a
//! projection on a ball never moves two points apart. So even an outlier keeps a useful lower
//! bound. Each radius has [`SPARE`] to spare, which covers evaluating either side in `f32`.
//!
//! [`norms`] extends the lower bound to cityblock and Chebyshev distance.

mod norms;
mod panels;

use fearless_simd::{f32x16, f64x8, i32x16, prelude::*};

pub(crate) use self::panels::{Codes, Encodable, Panel, Panels, lane_of, set_lane, tile};
use super::Norm;
use crate::simd::{greater, lesser, sum_of};

/// The slots in a panel, which are the lanes of a [`tile`]'s vectors.
pub(crate) const PANEL: usize = 16;
/// So many queries of a [`tile`] keep AVX2 and NEON busy; up to six fit their registers.
pub(crate) const QUERIES: usize = 4;
/// An empty slot is at least this far, squared, from every code. No two codes are.
pub(crate) const EMPTY: i32 = 1 << 30;
/// No code is longer, so that twice a coordinate fits an `i16` and distances stay below [`EMPTY`].
const LONGEST_CODE: f64 = 16383.0;
/// With more, a sum of gaps could reach [`EMPTY`].
pub(crate) const MOST_COLUMNS: usize = 250_000;
const SPARE: f32 = 0.025;
const ROWS_FOR_CENTRE: usize = 27;
const ROWS_FOR_SCALE: usize = 400;

/// How far a code may be from its point, in the quantiser's units.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Radius {
    /// For lower bounds: the rounding, about `√(columns / 12)`.
    pub below: f32,
    /// For upper bounds: the rounding plus the way to the ball. Infinite for a point that is not
    /// finite, or too far out for an `f32`.
    pub above: f32,
}

/// The map from points to codes. Any choice of it gives valid bounds; a good one gives tight ones.
#[derive(Clone, Debug)]
pub(crate) struct Quantiser {
    norm: Norm,
    centre: Vec<f64>,
    scale: f64,
    /// The ball's radius, which leaves room for rounding every coordinate outwards. Under other
    /// norms, the largest coordinate.
    ball: f64,
    /// Covers the rounding of an `f32` sum over the columns.
    loosen: f32,
}

impl Quantiser {
    /// Fits the bulk of `table`, which has a row at least.
    #[cfg(test)]
    pub fn for_table(table: crate::Matrix) -> Self {
        Self::new(table.rows(), table.columns(), &|row, point| table.row(row).copy_to(point))
    }

    /// Fits the bulk of the points that `read` copies out, from a sample. One in a hundred may be
    /// arbitrarily far away without loosening the others' bounds.
    pub fn new(rows: usize, columns: usize, read: &dyn Fn(usize, &mut [f64])) -> Self {
        Self::for_norm(Norm::Euclidean, rows, columns, read)
    }

    /// Like [`new`](Self::new). Under another norm, only the methods of [`norms`] read the codes.
    pub fn for_norm(
        norm: Norm,
        rows: usize,
        columns: usize,
        read: &dyn Fn(usize, &mut [f64]),
    ) -> Self {
        let sample = |size: usize| {
            (0..size.min(rows)).map(move |i| if rows <= size { i } else { scattered(i, rows) })
        };
        let mut point = vec![0.0; columns];
        let mut picks = sample(ROWS_FOR_CENTRE).cycle();
        let mut next = |point: &mut [f64]| read(picks.next().unwrap_or(0), point);
        let mut centre = vec![0.0; columns];
        rough_median(
            &mut next,
            &mut centre,
            &mut vec![0.0; 2 * ROWS_FOR_CENTRE.ilog(3) as usize * columns],
        );
        let mut lengths: Vec<f64> = sample((rows / 16).clamp(ROWS_FOR_SCALE / 2, ROWS_FOR_SCALE))
            .map(|row| {
                read(row, &mut point);
                let offsets = point.iter().zip(&centre).map(|(x, centre)| x - centre);
                match norm {
                    Norm::Euclidean => {
                        match sum_of(&point, &centre, |x, centre| (x - centre) * (x - centre)) {
                            squared @ 1e-280..1e280 => squared.sqrt(),
                            _ => length(offsets),
                        }
                    }
                    _ => offsets.fold(0.0, |most, offset| offset.abs().max(most)),
                }
            })
            .collect();
        let [median, high, highest] = [0.5, 0.99, 1.0].map(|share| quantile(&mut lengths, share));
        let usual = match norm {
            // Its codes are short, and a sum over columns loses little when one is clamped.
            Norm::Sum => 1.2 * quantile(&mut lengths, 0.95),
            _ => 1.05 * high + 2.0 * (high - median),
        };
        let reaches = [usual, 2.0 * highest];
        let reach = reaches.into_iter().find(|reach| *reach > 0.0 && reach.is_finite());
        let ball = match norm {
            Norm::Euclidean => (LONGEST_CODE - 1.0 - 0.5 * (columns as f64).sqrt()).max(1.0),
            Norm::Sum => norms::LARGEST_SUMMAND,
            Norm::Max => LONGEST_CODE,
        };
        let scale = (ball / reach.unwrap_or(1.0)).min(1e300);
        Self { norm, centre, scale, ball, loosen: 1.0 + (columns + 8) as f32 * f32::EPSILON }
    }

    /// Multiplies a distance between points to give it in the units of codes and radii.
    #[inline(always)]
    pub fn scale(&self) -> f64 {
        self.scale
    }

    /// The point whose code is zero.
    pub fn centre(&self) -> &[f64] {
        &self.centre
    }

    /// The words in a code: its squared length, then its coordinates in pairs.
    #[inline(always)]
    pub fn code_len(&self) -> usize {
        1 + self.centre.len().div_ceil(2)
    }

    /// Writes the code of any `point`.
    #[inline(always)]
    pub fn encode<S: Simd>(&self, simd: S, point: &[f64], code: &mut [i32]) -> Radius {
        if self.norm != Norm::Euclidean {
            return self.encode_clamped(point, code);
        }
        let (squared_length, pairs) = code.split_first_mut().expect("a code has a length");
        let coordinates: &mut [i16] = bytemuck::cast_slice_mut(pairs);
        let (mut extent, mut error, mut squares) = (0.0, 0.0, 0_i32);
        let (vectors, rest) = point.as_chunks::<16>();
        let (centres, centre_rest) = self.centre[..point.len()].as_chunks::<16>();
        let (outputs, output_rest) = coordinates[..point.len()].as_chunks_mut::<16>();
        if !vectors.is_empty() {
            let (mut extents, mut errors) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, 0.0));
            let mut all_squares = fearless_simd::i32x8::splat(simd, 0);
            for ((x, centre), output) in vectors.iter().zip(centres).zip(outputs) {
                let low = f64x8::from_slice(simd, &x[..8]) - f64x8::from_slice(simd, &centre[..8]);
                let high = f64x8::from_slice(simd, &x[8..]) - f64x8::from_slice(simd, &centre[8..]);
                let scaled = (low * self.scale).narrow(high * self.scale);
                let rounded = scaled.round_ties_even();
                extents = scaled.mul_add(scaled, extents);
                errors = (scaled - rounded).mul_add(scaled - rounded, errors);
                let (low, high) = rounded.to_int::<i32x16<S>>().split();
                let short = low.saturating_narrow(high);
                all_squares += short.pairwise_dot_product(short);
                short.store_slice(output);
            }
            (extent, error) = (extents.reduce_sum(), errors.reduce_sum());
            squares = all_squares.reduce_sum();
        }
        for ((x, centre), output) in rest.iter().zip(centre_rest).zip(output_rest) {
            // Adding 1.5 · 2²³ rounds to an integer, and leaves it in the low bits.
            const SHIFT: f32 = 12_582_912.0;
            let scaled = ((x - centre) * self.scale) as f32;
            let shifted = scaled + SHIFT;
            let residue = scaled - (shifted - SHIFT);
            extent += scaled * scaled;
            error += residue * residue;
            *output = shifted.to_bits() as i16;
            squares = squares.wrapping_add(i32::from(*output).pow(2));
        }
        if let Some(padding) = coordinates.get_mut(point.len()) {
            *padding = 0;
        }
        if extent * self.loosen < (self.ball * self.ball) as f32 {
            *squared_length = squares;
            let radius = (error * self.loosen).sqrt() + SPARE;
            return Radius { below: radius, above: radius };
        }
        self.encode_outlier(point, squared_length, coordinates)
    }

    /// Fills a panel with the codes of up to [`PANEL`] points, given one after another, and returns
    /// their radii: below, then above. `code` is working space.
    #[inline(always)]
    pub fn encode_panel<S: Simd>(
        &self,
        simd: S,
        points: &[f64],
        panel: &mut Panel,
        code: &mut [i32],
    ) -> [[f32; PANEL]; 2] {
        let columns = self.centre.len();
        let mut radii = [[0.0; PANEL]; 2];
        let mut done = 0;
        // For points this short it is quicker if the lanes take one each.
        if columns < 100 && points.len() == PANEL * columns {
            let (mut extents, mut errors) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, 0.0));
            let mut squares = i32x16::splat(simd, 0);
            for (column, &centre) in self.centre.iter().enumerate() {
                let low = f64x8::from_fn(simd, |lane| points[lane * columns + column]);
                let high = f64x8::from_fn(simd, |lane| points[(lane + 8) * columns + column]);
                let scaled = ((low - centre) * self.scale).narrow((high - centre) * self.scale);
                let rounded = scaled.round_ties_even();
                extents = scaled.mul_add(scaled, extents);
                errors = (scaled - rounded).mul_add(scaled - rounded, errors);
                let coordinates: i32x16<S> = rounded.to_int();
                squares += coordinates * coordinates;
                let word = &mut panel[1 + column / 2];
                let is_low_half = (column % 2 == 0) == cfg!(target_endian = "little");
                let half = if is_low_half {
                    (coordinates * -2) & 0xffff
                } else {
                    (coordinates * -2) << 16
                };
                let other_half = i32x16::load_array_ref(simd, word) & -(column as i32 % 2);
                (half | other_half).store_array(word);
            }
            squares.store_array(&mut panel[0]);
            radii = [((errors * self.loosen).sqrt() + SPARE).to_array(); 2];
            done = (extents * self.loosen).simd_lt((self.ball * self.ball) as f32).to_bitmask();
            if done == (1 << PANEL) - 1 {
                return radii;
            }
        } else {
            panel.fill([0; PANEL]);
            panel[0] = [EMPTY; PANEL];
        }
        for (lane, point) in points.chunks_exact(columns).enumerate() {
            if done >> lane & 1 == 0 {
                let radius = self.encode(simd, point, code);
                (radii[0][lane], radii[1][lane]) = (radius.below, radius.above);
                set_lane(panel, lane, code);
            }
        }
        radii
    }

    #[cold]
    fn encode_outlier(&self, point: &[f64], squares: &mut i32, coordinates: &mut [i16]) -> Radius {
        let offsets = point.iter().zip(&self.centre).map(|(x, centre)| x - centre);
        let length = length(offsets.clone());
        *squares = 0;
        if !length.is_finite() {
            coordinates.fill(0);
            return Radius { below: f32::INFINITY, above: f32::INFINITY };
        }
        let factor = self.scale.min(self.ball / length);
        let mut error = 0.0;
        for (offset, output) in offsets.zip(coordinates) {
            *output = (offset * factor).round() as i16;
            *squares += i32::from(*output).pow(2);
            error += (offset * factor - f64::from(*output)).powi(2);
        }
        let below = error.sqrt() as f32 * self.loosen + SPARE;
        let excess = (length * self.scale - self.ball).max(0.0) as f32;
        Radius { below, above: below + excess * self.loosen }
    }
}

/// One of `0..len` for each `step`. Golden-ratio steps fall in with no period in the rows' order.
pub(crate) fn scattered(step: usize, len: usize) -> usize {
    ((step as f64 * 0.618_033_988_75).fract() * len as f64) as usize
}

/// Each column's median of three medians of three, and so on, of the points that `next` gives.
/// Every two points' worth of `room` add a level.
fn rough_median(next: &mut dyn FnMut(&mut [f64]), median: &mut [f64], room: &mut [f64]) {
    if room.is_empty() {
        return next(median);
    }
    let (second, room) = room.split_at_mut(median.len());
    let (third, room) = room.split_at_mut(median.len());
    for point in [&mut *median, &mut *second, &mut *third] {
        rough_median(next, point, room);
    }
    for ((a, &b), &c) in median.iter_mut().zip(&*second).zip(&*third) {
        *a = greater(lesser(*a, b), lesser(greater(*a, b), c));
    }
}

fn quantile(values: &mut [f64], share: f64) -> f64 {
    let rank = ((values.len() - 1) as f64 * share) as usize;
    *values.select_nth_unstable_by(rank, f64::total_cmp).1
}

/// The Euclidean length, even where its square is out of range.
pub(crate) fn length(vector: impl Iterator<Item = f64> + Clone) -> f64 {
    let squared: f64 = vector.clone().map(|x| x * x).sum();
    if (1e-280..1e280).contains(&squared) || squared.is_nan() {
        return squared.sqrt();
    }
    let largest = vector.clone().fold(f64::MIN_POSITIVE, |largest, x| largest.max(x.abs()));
    let unit = largest.min(f64::MAX);
    largest * vector.map(|x| (x / unit).powi(2)).sum::<f64>().sqrt()
}

#[cfg(test)]
mod tests {
    use crate::simd::dispatch;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::job::Job;
    use crate::{Control, Matrix, SimdLevel};

    /// Checks both bounds for every pair, and returns the median gap between them.
    fn check(cells: &[f64], columns: usize, level: SimdLevel) -> f32 {
        let rows = cells.len() / columns;
        let table = Matrix::new(cells, rows, columns).unwrap();
        let control = Control::new().with_simd(level);
        let job = Job::new(Some(&control));
        let quantiser = Quantiser::for_table(table);
        let codes = Codes::of_table(&quantiser, table, job).unwrap();
        let mut panels = Panels::of_codes(&quantiser, &codes, rows).unwrap();
        panels.clear(1);
        set_lane(panels.panel_mut(0), 1, codes.code(1));
        panels.clear(2);
        let code_len = quantiser.code_len();
        let (mut direct, mut code) = (vec![[7; PANEL]; code_len], vec![0; code_len]);
        for (index, points) in cells.chunks(PANEL * columns).enumerate().skip(1) {
            let [_, above] = dispatch!(job.level, |simd| quantiser.encode_panel(
                simd,
                points,
                &mut direct,
                &mut code
            ));
            assert_eq!(direct, panels.panel(index));
            assert!(
                above
                    .iter()
                    .zip(&codes.above[index * PANEL..])
                    .all(|(a, b)| a == b || (a - b).abs() < 1e-4)
            );
        }
        let mut gaps = Vec::new();
        for (x, panel) in (0..rows).flat_map(|x| (0..rows.div_ceil(PANEL)).map(move |p| (x, p))) {
            let squares: [i32; PANEL] =
                dispatch!(job.level, |simd| *tile(simd, [codes.code(x)], panels.panel(panel))[0]);
            for (y, square) in (panel * PANEL..).zip(squares) {
                assert_eq!(square >= EMPTY, y >= rows || y == 2);
                if square < EMPTY {
                    let offsets = (0..columns).map(|c| table.get(x, c) - table.get(y, c));
                    let exact = length(offsets) * quantiser.scale();
                    let lower = (square as f32).sqrt() - codes.below[x] - codes.below[y];
                    let upper = (square as f32).sqrt() + codes.above[x] + codes.above[y];
                    assert!(f64::from(lower) <= exact && exact <= f64::from(upper), "{x}, {y}");
                    gaps.push(f64::from((upper - lower) / upper));
                }
            }
        }
        quantile(&mut gaps, 0.5) as f32
    }

    #[test]
    fn bounds_hold_and_stay_tight_beside_outliers() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(0);
        for level in SimdLevel::available() {
            for columns in [1, 2, 3, 15, 16, 17, 50] {
                for (unit, offset) in [(1.0, 0.0), (1.0, 1e11), (1e160, 0.0), (1e-170, 0.0)] {
                    let mut cells: Vec<f64> =
                        (0..103 * columns).map(|_| rng.random::<f64>() * unit + offset).collect();
                    cells[7] = -1e30 * unit;
                    cells[40 * columns] += 9.0 * unit;
                    let gap = check(&cells, columns, level);
                    assert!(gap < 0.005, "{columns} columns, unit {unit}: {gap}");
                }
            }
        }
    }

    #[test]
    fn bounds_hold_on_heavy_tails_and_equal_rows() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
        for level in SimdLevel::available() {
            let cells: Vec<f64> =
                (0..450 * 19).map(|_| 1.0 / rng.random_range(-1.0..1.0)).collect();
            check(&cells, 19, level);
            check(&[0.1; 60], 3, level);
        }
    }
}
