//! Vector searches along a row of distances.

use fearless_simd::prelude::*;

use crate::distance::tile::Lanes;

/// Rows are padded to a multiple of this, so that no scan has a tail.
pub(super) const PADDING: usize = 16;

#[derive(Clone, Copy, Debug)]
pub(super) struct Nearest {
    pub distance: f64,
    pub slot: usize,
}

impl Nearest {
    pub const NONE: Self = Self { distance: f64::INFINITY, slot: usize::MAX };

    pub fn or_nearer(self, other: Self) -> Self {
        if (other.distance, other.slot) < (self.distance, self.slot) { other } else { self }
    }
}

/// Appends the slots, from `start` on, whose cell is below their entry in `bounds`.
#[inline(always)]
pub(super) fn note_undercut(start: usize, cells: &[f64], bounds: &[f64], undercut: &mut Vec<u32>) {
    let bounds = bounds.get(start..).unwrap_or_default();
    for (group, (cells, bounds)) in cells.chunks(64).zip(bounds.chunks(64)).enumerate() {
        let pairs = cells.iter().zip(bounds).zip(0u64..);
        let mut below =
            pairs.fold(0, |below, ((cell, bound), bit)| below | u64::from(cell < bound) << bit);
        while below != 0 {
            undercut.push((start + group * 64) as u32 + below.trailing_zeros());
            below &= below - 1;
        }
    }
}

/// The search for the first least entry among live slots, over stripes in ascending order.
pub(super) struct Scan<'s> {
    from: usize,
    least: f64,
    /// The first column and the cells of the stretch that holds it.
    holder: (usize, &'s [f64]),
}

impl<'s> Scan<'s> {
    #[inline(always)]
    pub fn new(from: usize) -> Self {
        Self { from, least: f64::INFINITY, holder: (0, &[]) }
    }

    #[inline(always)]
    pub fn include<S: Simd>(&mut self, simd: S, start: usize, cells: &'s [f64], sizes: &[f64]) {
        let skip = self.from.saturating_sub(start).min(cells.len());
        let (start, cells) = (start + skip, &cells[skip..]);
        let (head, groups) = cells.as_rchunks::<PADDING>();
        let (head_sizes, group_sizes) = sizes[start..start + cells.len()].as_rchunks::<PADDING>();
        let (lanes, none) = (Lanes::<S>::LEN, Lanes::<S>::splat(simd, f64::INFINITY));
        let mut minima = [none; 4];
        for (cells, sizes) in groups.iter().zip(group_sizes) {
            for vector in 0..PADDING / lanes {
                let live =
                    Lanes::<S>::from_slice(simd, &sizes[vector * lanes..][..lanes]).simd_gt(0.0);
                let cells = Lanes::<S>::from_slice(simd, &cells[vector * lanes..][..lanes]);
                minima[vector % 4] = minima[vector % 4].min(live.select(cells, none));
            }
        }
        let mut least = minima[0].min(minima[1]).min(minima[2].min(minima[3])).reduce_min();
        for (&cell, &size) in head.iter().zip(head_sizes) {
            least = if size > 0.0 && cell < least { cell } else { least };
        }
        if least < self.least {
            (self.least, self.holder) = (least, (start, cells));
        }
    }

    #[inline(always)]
    pub fn finish<S: Simd>(self, simd: S, sizes: &[f64]) -> Nearest {
        let (start, cells) = self.holder;
        let lanes = Lanes::<S>::LEN;
        let mut offset = 0;
        while offset < cells.len() {
            let differs =
                |cells: &[f64]| !Lanes::<S>::from_slice(simd, cells).simd_eq(self.least).any_true();
            while cells.get(offset..offset + lanes).is_some_and(differs) {
                offset += lanes;
            }
            for offset in offset..cells.len().min(offset + lanes) {
                if cells[offset] == self.least && sizes[start + offset] > 0.0 {
                    return Nearest { distance: cells[offset], slot: start + offset };
                }
            }
            offset += lanes;
        }
        Nearest::NONE
    }
}
