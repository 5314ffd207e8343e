//! Gives rows that have no bounds yet a guess at their centre, and bounds that follow from it.
//!
//! The guess looks at a few columns only. A centre that is far from the guessed one is then far
//! from the row too, by the triangle inequality. A bad guess only costs time.

use fearless_simd::{f32x16, i16x32, i32x16, prelude::*};

use super::bounds::{Bounds, Chunk};
use super::codebook::Codebook;
use super::exact;
use super::rows::Rows;
use crate::Result;
use crate::job::Job;
use crate::memory::zeroed;
use crate::search::screen::{PANEL, QUERIES, tile};
use crate::simd::dispatch;

const MOST_WORDS: usize = 16;

pub(super) struct Compass {
    /// The words of a code that the guess looks at.
    words: Vec<usize>,
    /// The slots' codes cut down to those, padded to whole tiles by repeating the last.
    short_codes: Vec<i32>,
    /// By slot and group: a lower bound on the distance to the group's other centres.
    apart: Vec<f32>,
}

impl Compass {
    /// Whether a sample of the rows finds most centres much farther than the nearest.
    pub fn pays(rows: &Rows, centres: &[f64], job: Job) -> Result<bool> {
        const SAMPLE: usize = 12;
        let k = centres.len() / rows.columns;
        if rows.columns < 48 || !(64..=4096).contains(&k) || rows.len < 32 * k {
            return Ok(false);
        }
        let far = job.sized(SAMPLE * centres.len()).map(0..SAMPLE, |index| {
            let (mut buffer, mut squares) = (rows.buffer(), Vec::with_capacity(k));
            let point = rows.stored((2 * index + 1) * rows.len / (2 * SAMPLE), &mut buffer);
            dispatch!(job.level, |simd| for centre in centres.chunks_exact(rows.columns) {
                squares.push(exact::squared(simd, point, centre));
            });
            let least = squares.iter().copied().fold(f64::INFINITY, f64::min);
            Ok(squares.iter().filter(|&&square| square > 5.0 * least).count())
        })?;
        Ok(4 * far.iter().sum::<usize>() > 3 * SAMPLE * k)
    }

    pub fn new(codebook: &Codebook, job: Job) -> Result<Self> {
        let (k, groups) = (codebook.k, codebook.groups());
        let code = |slot: usize| codebook.codes(&[slot.min(k - 1) as u32])[0];
        let square = |word: i32| {
            bytemuck::cast::<i32, [i16; 2]>(word).map(|x| i32::from(x).pow(2)).iter().sum::<i32>()
        };
        let mut spreads = vec![0; code(0).len()];
        for slot in 0..k {
            spreads
                .iter_mut()
                .zip(code(slot))
                .skip(1)
                .for_each(|(sum, &word)| *sum += i64::from(square(word)));
        }
        let mut words: Vec<usize> = (1..spreads.len()).collect();
        words.sort_by_key(|&word| -spreads[word]);
        words.truncate((words.len() / 8).clamp(8, MOST_WORDS));
        let mut short_codes = Vec::new();
        for slot in 0..k.next_multiple_of(QUERIES) {
            let short = words.iter().map(|&word| code(slot)[word]);
            short_codes.push(short.clone().map(square).sum());
            short_codes.extend(short);
        }

        let mut apart: Vec<f32> =
            zeroed("the distances between centres", k.next_multiple_of(QUERIES), groups)?;
        job.for_each(apart.chunks_mut(QUERIES * groups).enumerate(), |(index, apart)| {
            let codes = std::array::from_fn(|query| code(QUERIES * index + query));
            apart.fill(f32::MAX);
            dispatch!(job.level, |simd| for group in 0..groups {
                for panel in codebook.panels_of(group) {
                    let slots = i32x16::from_fn(simd, |lane| (panel * PANEL + lane) as i32);
                    let squares = tile::<_, QUERIES>(simd, codes, codebook.panels.panel(panel));
                    for (query, squares) in squares.into_iter().enumerate() {
                        let is_own = slots.simd_eq((QUERIES * index + query) as i32);
                        let least =
                            is_own.select(i32x16::splat(simd, i32::MAX), squares).reduce_min();
                        let apart = &mut apart[query * groups + group];
                        *apart = apart.min((least as f32).sqrt() - 2.0 * codebook.below);
                    }
                }
            });
            Ok(())
        })?;
        Ok(Self { words, short_codes, apart })
    }

    /// Sets all of `bounds`, for a codebook that has not moved since.
    #[inline(always)]
    pub fn guide<S: Simd>(&self, simd: S, chunk: Chunk, bounds: &mut Bounds) {
        let (codebook, groups, len) =
            (chunk.codebook, chunk.codebook.groups(), bounds.labels.len());
        for (vector, labels) in bounds.labels.chunks_mut(PANEL).enumerate() {
            let codes: [&[i32]; PANEL] =
                std::array::from_fn(|lane| chunk.code((vector * PANEL + lane).min(len - 1)));
            let slots = self.guess(simd, &codes).min(codebook.k as i32 - 1);
            let mut squares = [0; PANEL];
            for (lane, label) in labels.iter_mut().enumerate() {
                squares[lane] =
                    squared(simd, codes[lane], codebook.codes(&[slots[lane] as u32])[0]);
                *label = codebook.centre_in[slots[lane] as usize];
            }
            let above = chunk.radii(simd, &chunk.codes.above, vector);
            let upper = codebook.upper_bounds(i32x16::load_array_ref(simd, &squares), above, slots);
            slots.store_array(&mut bounds.slots[vector]);
            upper.store_array(&mut bounds.upper[vector]);
            let lowers = &mut bounds.lower[vector * groups..][..groups];
            for lane in 0..PANEL {
                let apart = &self.apart[slots[lane] as usize * groups..];
                lowers.iter_mut().zip(apart).for_each(|(lower, &apart)| lower[lane] = apart);
            }
            for lower in lowers {
                (f32x16::load_array_ref(simd, lower) - upper).store_array(lower);
            }
        }
    }

    /// The slot that is nearest to each code in the chosen words.
    #[inline(always)]
    fn guess<S: Simd>(&self, simd: S, codes: &[&[i32]; PANEL]) -> i32x16<S> {
        // A row's own length is the same for every slot, so it is left at 0.
        let mut panel = [[0; PANEL]; 1 + MOST_WORDS];
        let panel = &mut panel[..=self.words.len()];
        for (pairs, &word) in panel[1..].iter_mut().zip(&self.words) {
            let given: i16x32<S> = i32x16::from_fn(simd, |lane| codes[lane][word]).bitcast();
            (given * -2).bitcast::<i32x16<S>>().store_array(pairs);
        }
        let low_bits = (self.short_codes.len() / panel.len()).next_power_of_two() as i32 - 1;
        let mut best = i32x16::splat(simd, i32::MAX);
        for (index, batch) in self.short_codes.chunks_exact(QUERIES * panel.len()).enumerate() {
            let mut queries = [batch; QUERIES];
            for (query, code) in queries.iter_mut().enumerate() {
                *code = &batch[query * panel.len()..];
            }
            for (query, squares) in tile(simd, queries, panel).into_iter().enumerate() {
                best = best.min((squares & !low_bits) | (QUERIES * index + query) as i32);
            }
        }
        best & low_bits
    }
}

/// The squared distance between two codes.
#[inline(always)]
fn squared<S: Simd>(simd: S, a: &[i32], b: &[i32]) -> i32 {
    let [(a_vectors, a_rest), (b_vectors, b_rest)] =
        [a, b].map(|code| bytemuck::cast_slice::<i32, i16>(&code[1..]).as_chunks());
    let mut sums = i32x16::splat(simd, 0);
    for (a, b) in a_vectors.iter().zip(b_vectors) {
        let gaps = i16x32::load_array_ref(simd, a) - i16x32::load_array_ref(simd, b);
        sums += gaps.pairwise_dot_product(gaps);
    }
    let rest = a_rest.iter().zip(b_rest).map(|(a, b)| i32::from(a - b).pow(2));
    sums.reduce_sum() + rest.sum::<i32>()
}
