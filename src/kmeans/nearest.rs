//! Labels every row with its nearest centre, pass after pass.

use super::bounds::{Bounds, CHUNK, Chunk, PerRow, Scratch, VECTORS};
use super::codebook::Codebook;
use super::compass::Compass;
use super::plain;
use super::prepared::{Across, Layout, Prepared};
use super::rows::Rows;
use super::sweep::{Sweep, every_centre};
use crate::Result;
use crate::job::Job;
use crate::matrix::blocks;
use crate::memory::{Aligned, zeroed};
use crate::search::screen::{Codes, PANEL, Quantiser};
use crate::simd::dispatch;

/// The labels of one run, and what makes its next pass cheap.
pub(super) struct Search {
    pub labels: Vec<u32>,
    codebook: Option<Codebook>,
    /// The labels in the patches' order.
    by_place: Vec<u32>,
    slots: Vec<PerRow<i32>>,
    upper: Vec<PerRow<f32>>,
    lower: Option<Aligned<f32>>,
}

impl Search {
    pub fn new(rows: &Rows) -> Result<Self> {
        let labels = zeroed("the labels", rows.len, 1)?;
        Ok(Self {
            labels,
            codebook: None,
            by_place: Vec::new(),
            slots: Vec::new(),
            upper: Vec::new(),
            lower: None,
        })
    }

    /// Labels the rows, which are encoded in that `layout`. Neither it nor the number of centres
    /// changes after the first pass that is not plain.
    pub fn assign(
        &mut self,
        prepared: &Prepared,
        layout: Layout,
        centres: &[f64],
        job: Job,
    ) -> Result<()> {
        let (rows, k) = (&prepared.rows, centres.len() / prepared.rows.columns);
        let Some(quantiser) = prepared.quantiser.as_ref().filter(|_| layout != Layout::Plain)
        else {
            return plain::assign(rows, centres, &mut self.labels, job);
        };
        if self.codebook.is_none() {
            // The screen starts every row in the first centre, and writes only what changes.
            self.labels.fill(0);
        }
        let codebook = match (self.codebook.take(), layout) {
            (Some(mut codebook), _) => codebook.update(quantiser, centres, job).map(|()| codebook),
            (None, Layout::Along) => Codebook::grouped(quantiser, centres, job),
            (None, _) => Codebook::in_order(quantiser, centres, job),
        }?;
        let job = job.sized(rows.work().saturating_mul(k + 16) / 16);
        match (layout, prepared) {
            (Layout::Along, Prepared { along: Some(codes), .. }) => {
                let is_guided = self.lower.is_none() && Compass::pays(rows, centres, job)?;
                let compass = is_guided.then(|| Compass::new(&codebook, job)).transpose()?;
                self.skip(rows, quantiser, codes, (&codebook, compass.as_ref()), job)
            }
            (Layout::Across, Prepared { across: Some(across), .. }) => {
                self.sweep(rows, across, &codebook, job)
            }
            (Layout::Patches, Prepared { patches: Some(patches), .. }) => {
                self.by_place.resize(rows.len, 0);
                patches.assign(rows, &codebook, &mut self.by_place, &mut self.labels, job)
            }
            _ => unreachable!("the caller has encoded the rows"),
        }?;
        self.codebook = Some(codebook);
        Ok(())
    }

    fn sweep(&mut self, rows: &Rows, across: &Across, codebook: &Codebook, job: Job) -> Result<()> {
        let size = rows_per_sweep(rows, codebook, job);
        let tasks = blocks(rows.len, size).zip(self.labels.chunks_mut(size));
        let everything = every_centre(codebook);
        let new_sweep = || Sweep::new(rows, None, codebook);
        job.for_each_with(tasks, new_sweep, |sweep, (block, labels)| {
            dispatch!(job.level, |simd| {
                for (index, labels) in (block.start / PANEL..).zip(labels.chunks_mut(PANEL)) {
                    sweep.screen(simd, index * PANEL, across.panel(index), &everything, labels);
                }
                sweep.settle(simd, block.start, labels);
            });
            Ok(())
        })
        .map(drop)
    }

    fn skip(
        &mut self,
        rows: &Rows,
        quantiser: &Quantiser,
        codes: &Codes,
        (codebook, compass): (&Codebook, Option<&Compass>),
        job: Job,
    ) -> Result<()> {
        let (size, lowers) = (rows_per_task(codebook, CHUNK) / CHUNK, VECTORS * codebook.groups());
        let lower = match &mut self.lower {
            Some(lower) => lower,
            unset => {
                let (what, chunks) = ("the bounds on distances", rows.len.div_ceil(CHUNK));
                (self.slots, self.upper) = (zeroed(what, chunks, 1)?, zeroed(what, chunks, 1)?);
                unset.insert(Aligned::zeroed(what, chunks * CHUNK, codebook.groups())?)
            }
        };
        let bounds = self.slots.chunks_mut(size).zip(self.upper.chunks_mut(size));
        let bounds = bounds.zip(lower.as_chunks_mut().0.chunks_mut(size * lowers));
        let tasks = self.labels.chunks_mut(size * CHUNK).zip(bounds).enumerate();
        let new_scratch = || Ok(Scratch::new(rows, codebook));
        job.for_each_with(
            tasks,
            new_scratch,
            |scratch, (task, (labels, ((slots, upper), lower)))| {
                let chunks =
                    labels.chunks_mut(CHUNK).zip(slots).zip(upper).zip(lower.chunks_mut(lowers));
                for (index, (((labels, slots), upper), lower)) in (task * size..).zip(chunks) {
                    let chunk = Chunk {
                        rows,
                        first_row: index * CHUNK,
                        codes,
                        first_code: index * CHUNK,
                        codebook,
                        scale: quantiser.scale(),
                    };
                    let mut bounds = Bounds { labels, slots, upper, lower };
                    assign_chunk(chunk, compass, &mut bounds, scratch, job)?;
                }
                Ok(())
            },
        )
        .map(drop)
    }
}

pub(super) fn assign_chunk(
    chunk: Chunk,
    compass: Option<&Compass>,
    bounds: &mut Bounds,
    scratch: &mut Scratch,
    job: Job,
) -> Result<()> {
    if let Some(compass) = compass {
        dispatch!(job.level, |simd| compass.guide(simd, chunk, bounds));
    }
    dispatch!(job.level, |simd| chunk.assign(simd, bounds, scratch, job))
}

/// Enough rows to be worth handing out, and a multiple of `unit`.
fn rows_per_task(codebook: &Codebook, unit: usize) -> usize {
    ((1 << 22) / (codebook.k * (codebook.columns + 16))).clamp(1, 4096).next_multiple_of(unit)
}

/// The same for a pass that keeps no bounds, and few enough that every thread gets some.
pub(super) fn rows_per_sweep(rows: &Rows, codebook: &Codebook, job: Job) -> usize {
    let share = rows.len.div_ceil(2 * job.threads()).max(8192 / rows.row_work() + 1);
    rows_per_task(codebook, PANEL).min(share.next_multiple_of(PANEL))
}
