//! The distances as a plain square, for so few clusters that it stays in the cache.

use fearless_simd::dispatch;

use super::orders::Store;
use super::scan::{Nearest, PADDING, Scan, note_undercut};
use super::update::{Clusters, Stretch, Update};
use crate::Result;
use crate::distance::Condensed;
use crate::job::Job;
use crate::linkage::{Method, Options};
use crate::memory::Aligned;

/// Above this, writing down the columns costs more than keeping [rows](super::rows) lazily.
pub(super) const MOST_ROWS: usize = 160;

pub(super) struct Square<'a> {
    count: usize,
    /// An odd number of cache lines, so that a column is spread over the whole cache.
    stride: usize,
    cells: Aligned<f64>,
    /// The live slots whose rows are kept current. Prim's algorithm needs none but the union's.
    mirrored: Vec<u32>,
    /// Zero for a retired slot.
    sizes: Vec<f64>,
    spreads: Vec<f64>,
    undercut: Vec<u32>,
    update: Update,
    job: Job<'a>,
}

impl<'a> Square<'a> {
    pub fn new(input: Condensed, options: Options, update: Update, job: Job<'a>) -> Result<Self> {
        let (count, width) = (input.rows(), input.rows().next_multiple_of(PADDING));
        let stride = width + 8;
        let mut cells = Aligned::zeroed("the distance matrix", count, stride)?;
        for (slot, row) in cells.chunks_exact_mut(stride).enumerate() {
            row[slot] = f64::INFINITY;
            input.after(slot).copy_to(&mut row[slot + 1..count]);
        }
        for slot in 1..count {
            let (above, row) = cells.split_at_mut(slot * stride);
            row.iter_mut()
                .zip(above.chunks_exact(stride))
                .for_each(|(cell, other)| *cell = other[slot]);
        }
        let mirrored =
            (0..if options.method == Method::Single { 0 } else { count as u32 }).collect();
        let sizes =
            (0..width).map(|slot| if slot < count { options.weight(slot) } else { 0.0 }).collect();
        Ok(Self {
            count,
            stride,
            cells,
            mirrored,
            sizes,
            spreads: vec![0.0; width],
            undercut: Vec::new(),
            update,
            job,
        })
    }

    fn span(&self, slot: usize) -> std::ops::Range<usize> {
        slot * self.stride..slot * self.stride + self.sizes.len()
    }
}

impl Store for Square<'_> {
    fn count(&self) -> usize {
        self.count
    }

    fn unions(&self) -> usize {
        0
    }

    fn is_live(&self, slot: usize) -> bool {
        self.sizes[slot] > 0.0
    }

    fn distance(&self, first: usize, second: usize) -> f64 {
        self.cells[first * self.stride + second]
    }

    fn release(&mut self, _: usize) {}

    fn nearest(&mut self, slot: usize, from: usize) -> Result<Nearest> {
        Ok(dispatch!(self.job.level, simd => {
            let mut scan = Scan::new(from);
            scan.include(simd, 0, &self.cells[self.span(slot)], &self.sizes);
            scan.finish(simd, &self.sizes)
        }))
    }

    fn merge(
        &mut self,
        x: usize,
        y: usize,
        gap: f64,
        from: usize,
        bounds: &[f64],
    ) -> Result<Nearest> {
        let [of_x, of_y] =
            [x, y].map(|slot| Clusters { size: self.sizes[slot], spread: self.spreads[slot] });
        (self.sizes[x], self.sizes[y], self.spreads[y]) = (0.0, of_x.size + of_y.size, gap);
        let spans = [self.span(x), self.span(y)];
        let [from_x, from_y] = self.cells.get_disjoint_mut(spans).expect("two clusters");
        self.undercut.clear();
        dispatch!(self.job.level, _ => {
            let others = Clusters { size: &self.sizes[..], spread: &self.spreads[..] };
            self.update.apply(Stretch { x: of_x, y: of_y, gap, others, from_x, from_y });
            from_y[y] = f64::INFINITY;
            note_undercut(0, from_y, bounds, &mut self.undercut);
        });
        let (cells, stride) = (&mut self.cells[..], self.stride);
        let mut kept = 0;
        for at in 0..self.mirrored.len() {
            let slot = self.mirrored[at] as usize;
            cells[slot * stride + y] = cells[y * stride + slot];
            self.mirrored[kept] = slot as u32;
            kept += usize::from(slot != x);
        }
        self.mirrored.truncate(kept);
        self.job.check()?;
        self.nearest(y, from)
    }

    fn undercut(&self, slots: &mut Vec<u32>) {
        slots.clone_from(&self.undercut);
    }
}
