//! Codes in the two layouts that [`tile`] reads, and that kernel.

use fearless_simd::{i16x32, i32x16, prelude::*};

use super::{EMPTY, PANEL, Quantiser};
use crate::job::{Job, Scatter};
use crate::memory::{Aligned, zeroed};
use crate::simd::dispatch;
use crate::{Matrix, Result};

/// Anything whose points can be encoded.
pub(crate) trait Encodable: Sync {
    /// One point, in `buffer` if it has to be made.
    fn point<'a>(&'a self, index: usize, buffer: &'a mut [f64]) -> &'a [f64];
}

impl Encodable for Matrix<'_> {
    #[inline(always)]
    fn point<'a>(&'a self, index: usize, buffer: &'a mut [f64]) -> &'a [f64] {
        self.row(index).copy_to(buffer);
        buffer
    }
}

/// Codes one after another, which is how [`tile`] takes its queries.
pub(crate) struct Codes {
    words: Vec<i32>,
    code_len: usize,
    /// Each code's [`Radius::below`], then zeros up to a multiple of [`PANEL`].
    pub below: Vec<f32>,
    /// Each code's [`Radius::above`], padded likewise.
    pub above: Vec<f32>,
}

impl Codes {
    /// Room for `count` codes.
    pub fn zeroed(quantiser: &Quantiser, count: usize) -> Result<Self> {
        let (what, code_len) = ("the 16-bit copy of the table", quantiser.code_len());
        let radii = || zeroed(what, count.next_multiple_of(PANEL), 1);
        Ok(Self {
            words: zeroed(what, count, code_len)?,
            code_len,
            below: radii()?,
            above: radii()?,
        })
    }

    /// The codes of the first `count` of `points`.
    pub fn new(
        quantiser: &Quantiser,
        count: usize,
        points: &impl Encodable,
        job: Job,
    ) -> Result<Self> {
        let mut codes = Self::zeroed(quantiser, count)?;
        let (code_len, columns) = (codes.code_len, quantiser.centre.len());
        let size = (1_usize << 15).div_ceil(code_len);
        let radii = codes.below.chunks_mut(size).zip(codes.above.chunks_mut(size));
        let blocks = codes.words.chunks_mut(size * code_len).zip(radii).enumerate();
        job.sized(count * (columns + 16)).for_each(
            blocks,
            |(block, (words, (below, above)))| {
                let mut buffer = vec![0.0; columns];
                dispatch!(job.level, |simd| {
                    for (index, code) in words.chunks_exact_mut(code_len).enumerate() {
                        let point = points.point(block * size + index, &mut buffer);
                        let radius = quantiser.encode(simd, point, code);
                        (below[index], above[index]) = (radius.below, radius.above);
                    }
                });
                Ok(())
            },
        )?;
        Ok(codes)
    }

    /// The codes of a table's rows.
    pub fn of_table(quantiser: &Quantiser, table: Matrix, job: Job) -> Result<Self> {
        Self::new(quantiser, table.rows(), &table, job)
    }

    /// Encodes afresh the points at `indices`.
    pub fn renew(
        &mut self,
        quantiser: &Quantiser,
        mut indices: Vec<usize>,
        points: &impl Encodable,
        job: Job,
    ) -> Result<()> {
        let (code_len, columns) = (self.code_len, quantiser.centre.len());
        indices.sort_unstable();
        indices.dedup();
        let words = Scatter::new(&mut self.words);
        let radii = [Scatter::new(&mut self.below), Scatter::new(&mut self.above)];
        let batches = indices.chunks(4096_usize.div_ceil(code_len));
        job.sized(indices.len() * 8 * (columns + 16)).for_each(batches, |indices| {
            let mut buffer = vec![0.0; columns];
            dispatch!(job.level, |simd| for &at in indices {
                // SAFETY: each index comes once, so this task alone uses its code and radii.
                let (code, [below, above]) = unsafe {
                    (
                        words.slice_mut(at * code_len..(at + 1) * code_len),
                        radii.each_ref().map(|radii| radii.get_mut(at)),
                    )
                };
                let radius = quantiser.encode(simd, points.point(at, &mut buffer), code);
                (*below, *above) = (radius.below, radius.above);
            });
            Ok(())
        })
    }

    /// Replaces one code by that of `point`.
    #[inline(always)]
    pub fn set<S: Simd>(&mut self, simd: S, quantiser: &Quantiser, index: usize, point: &[f64]) {
        let code = &mut self.words[index * self.code_len..][..self.code_len];
        let radius = quantiser.encode(simd, point, code);
        (self.below[index], self.above[index]) = (radius.below, radius.above);
    }

    #[inline(always)]
    pub fn code(&self, index: usize) -> &[i32] {
        &self.words[index * self.code_len..][..self.code_len]
    }
}

/// [`PANEL`] codes side by side: word by word, with the coordinates times -2.
pub(crate) type Panel = [[i32; PANEL]];

/// Codes in panels, which is how [`tile`] takes its targets.
pub(crate) struct Panels {
    words: Aligned<i32>,
    code_len: usize,
}

impl Panels {
    /// At least `slots` empty slots.
    pub fn empty(quantiser: &Quantiser, slots: usize) -> Result<Self> {
        let mut panels = Self::unfilled(quantiser, slots)?;
        panels.panels_mut().for_each(|panel| panel[0] = [EMPTY; PANEL]);
        Ok(panels)
    }

    /// The first `count` of `codes`, each in the slot of its index.
    pub fn of_codes(quantiser: &Quantiser, codes: &Codes, count: usize) -> Result<Self> {
        let mut panels = Self::empty(quantiser, count)?;
        (0..count).for_each(|slot| {
            set_lane(panels.panel_mut(slot / PANEL), slot % PANEL, codes.code(slot))
        });
        Ok(panels)
    }

    /// Slots `index * PANEL` and up.
    #[inline(always)]
    pub fn panel(&self, index: usize) -> &Panel {
        &self.words.as_chunks().0[index * self.code_len..][..self.code_len]
    }

    #[inline(always)]
    pub fn starting_at(&self, index: usize) -> std::slice::ChunksExact<'_, [i32; PANEL]> {
        self.words.as_chunks().0[index * self.code_len..].chunks_exact(self.code_len)
    }

    /// Slots that must all be filled before use, which saves a pass over them.
    pub fn unfilled(quantiser: &Quantiser, slots: usize) -> Result<Self> {
        let (slots, code_len) = (slots.next_multiple_of(PANEL), quantiser.code_len());
        let words = Aligned::zeroed("the 16-bit copy of the table", slots, code_len)?;
        Ok(Self { words, code_len })
    }

    /// Runs of `count` panels, for filling in parallel.
    pub fn runs_mut(&mut self, count: usize) -> std::slice::ChunksMut<'_, [i32; PANEL]> {
        self.words.as_chunks_mut().0.chunks_mut(count * self.code_len)
    }

    /// Every panel, for filling with [`set_lane`].
    pub fn panels_mut(&mut self) -> std::slice::ChunksExactMut<'_, [i32; PANEL]> {
        self.words.as_chunks_mut().0.chunks_exact_mut(self.code_len)
    }

    pub fn panel_mut(&mut self, index: usize) -> &mut Panel {
        &mut self.words.as_chunks_mut().0[index * self.code_len..][..self.code_len]
    }

    /// Empties one slot.
    pub fn clear(&mut self, slot: usize) {
        let panel = self.panel_mut(slot / PANEL);
        panel.iter_mut().for_each(|word| word[slot % PANEL] = 0);
        panel[0][slot % PANEL] = EMPTY;
    }
}

/// Overwrites one slot of a panel.
#[inline]
pub(crate) fn set_lane(panel: &mut Panel, lane: usize, code: &[i32]) {
    panel[0][lane] = code[0];
    for (word, &pair) in panel[1..].iter_mut().zip(&code[1..]) {
        let [first, second]: [i16; 2] = bytemuck::cast(pair);
        word[lane] = bytemuck::cast([-2 * first, -2 * second]);
    }
}

/// The code in one slot of a panel.
pub(crate) fn lane_of(panel: &Panel, lane: usize) -> Vec<i32> {
    let pairs = panel[1..].iter().map(|word| {
        let [first, second]: [i16; 2] = bytemuck::cast(word[lane]);
        bytemuck::cast([first / -2, second / -2])
    });
    std::iter::once(panel[0][lane]).chain(pairs).collect()
}

/// The squared distances from each of a few codes to every slot of a panel, left in registers.
#[inline(always)]
pub(crate) fn tile<S: Simd, const QUERIES: usize>(
    simd: S,
    mut queries: [&[i32]; QUERIES],
    panel: &Panel,
) -> [i32x16<S>; QUERIES] {
    let (lengths, words) = panel.split_first().expect("a code has a length");
    let mut sums = [i32x16::load_array_ref(simd, lengths); QUERIES];
    for index in 0..QUERIES {
        sums[index] += queries[index][0];
        queries[index] = &queries[index][1..=words.len()];
    }
    macro_rules! add {
        ($sums:expr, $word:expr, $targets:expr) => {
            let targets: i16x32<S> = i32x16::load_array_ref(simd, $targets).bitcast();
            for index in 0..QUERIES {
                // SAFETY: each query was just cut to `words.len()`. The optimiser misses that for
                // some of them, and the check then costs a fifth of the loop.
                let pair = unsafe { *queries[index].get_unchecked($word) };
                let pair: i16x32<S> = i32x16::splat(simd, pair).bitcast();
                $sums[index] += targets.pairwise_dot_product(pair);
            }
        };
    }
    // AVX-512 multiplies and adds in one slow step, so it needs more sums in flight.
    let (chains, mut done) = (if QUERIES == 1 { 4 } else { 2 }, 0);
    if <S as Simd>::i32s::LEN == PANEL && words.len() >= 8 {
        let mut parts = [[i32x16::splat(simd, 0); QUERIES]; 4];
        parts[0] = sums;
        for words in words.chunks_exact(chains) {
            for chain in 0..chains {
                add!(parts[chain], done + chain, &words[chain]);
            }
            done += chains;
        }
        for index in 0..QUERIES {
            let [a, b, c, d] = &parts;
            sums[index] = (a[index] + b[index]) + (c[index] + d[index]);
        }
    }
    for (word, targets) in (done..).zip(&words[done..]) {
        add!(sums, word, targets);
    }
    sums
}
