//! Labels every row with its nearest centre: pass after pass, or once.

use std::ops::Range;

use fearless_simd::dispatch;

use super::bounds::{Bounds, CHUNK, Chunk, PerRow, Scratch, VECTORS};
use super::codebook::Codebook;
use super::compass::Compass;
use super::prepared::{Across, Encoder, Layout, Prepared, all_finite};
use super::rows::{Rows, Targets};
use super::sweep::{Sweep, every_centre};
use super::{exact, sparse};
use crate::Result;
use crate::job::Job;
use crate::matrix::blocks;
use crate::memory::{Aligned, zeroed};
use crate::search::screen::{Codes, PANEL, Quantiser};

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

    /// Labels the rows, which are encoded in the best layout for this number of centres. That
    /// number is the same in every call.
    pub fn assign(&mut self, prepared: &Prepared, centres: &[f64], job: Job) -> Result<()> {
        let (rows, k) = (&prepared.rows, centres.len() / prepared.rows.columns);
        if rows.len == 0 {
            return Ok(());
        }
        let Some(quantiser) = &prepared.quantiser else {
            return sparse::assign(rows, centres, &mut self.labels, job);
        };
        let layout = Layout::best_for(k, rows);
        let codebook = match (self.codebook.take(), layout) {
            (Some(mut codebook), _) => codebook.update(quantiser, centres, job).map(|()| codebook),
            (None, Layout::Across | Layout::Patches) => Codebook::in_order(quantiser, centres, job),
            (None, Layout::Along) => Codebook::grouped(quantiser, centres, job),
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
            dispatch!(job.level, simd => {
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

fn assign_chunk(
    chunk: Chunk,
    compass: Option<&Compass>,
    bounds: &mut Bounds,
    scratch: &mut Scratch,
    job: Job,
) -> Result<()> {
    if let Some(compass) = compass {
        dispatch!(job.level, simd => compass.guide(simd, chunk, bounds));
    }
    dispatch!(job.level, simd => chunk.assign(simd, bounds, scratch, job))
}

/// Enough rows to be worth handing out, and a multiple of `unit`.
fn rows_per_task(codebook: &Codebook, unit: usize) -> usize {
    ((1 << 22) / (codebook.k * (codebook.columns + 16))).clamp(1, 4096).next_multiple_of(unit)
}

/// The same for a pass that keeps no bounds, and few enough that every thread gets some.
fn rows_per_sweep(rows: &Rows, codebook: &Codebook, job: Job) -> usize {
    let share = rows.len.div_ceil(2 * job.threads()).max(8192 / rows.row_work() + 1);
    rows_per_task(codebook, PANEL).min(share.next_multiple_of(PANEL))
}

/// Labels the rows of a dense table without the screen.
fn assign_exactly(rows: &Rows, centres: &[f64], labels: &mut [u32], job: Job) -> Result<()> {
    let targets = rows.targets(centres);
    let size = (1 << 17) / (centres.len() + 64) + 1;
    let tasks = blocks(rows.len, size).zip(labels.chunks_mut(size));
    job.sized(rows.len.saturating_mul(centres.len()))
        .for_each_with(
            tasks,
            || Ok((rows.buffer(), Vec::new())),
            |(buffer, candidates), (block, labels)| {
                dispatch!(job.level, simd => { for (row, label) in block.zip(labels) {
                let point = rows.stored(row, buffer);
                candidates.clear();
                for (index, centre) in centres.chunks_exact(rows.columns).enumerate() {
                    candidates.push((index, exact::distance(simd, point, centre)));
                }
                if !candidates[0].1.is_finite() {
                    rows.given.table.ensure_finite(rows.position(row))?;
                }
                let offsets = |centre| exact::offsets(point, targets.point(centre));
                *label = exact::pick(candidates, rows.columns, offsets) as u32;
            }
            Ok(()) })
            },
        )
        .map(drop)
}

/// Labels the rows in one pass, with no memory that grows with them but the results'.
///
/// `distances` is empty, or gets each row's distance to its centre.
pub(super) fn assign_once(
    prepared: &Prepared,
    centres: &[f64],
    distances: &mut [f64],
    job: Job,
) -> Result<Vec<u32>> {
    let rows = &prepared.rows;
    let mut labels = zeroed("the labels", rows.len, 1)?;
    let Some(quantiser) = &prepared.quantiser else {
        let assign = if rows.is_sparse() { sparse::assign } else { assign_exactly };
        assign(rows, centres, &mut labels, job)?;
        if !distances.is_empty() {
            distances.copy_from_slice(&rows.distances(centres, &labels, job)?);
        }
        return Ok(labels);
    };
    let k = centres.len() / rows.columns;
    let job = job.sized(rows.work().saturating_mul(k + 16) / 8);
    job.begin("nearest centres", rows.len);
    let assign = if Compass::pays(rows, centres, job)? { assign_guided } else { assign_swept };
    assign(rows, quantiser, centres, (&mut labels, distances), job)?;
    Ok(labels)
}

/// Each row's label, and its distance unless there is no room for those.
type Found<'a> = (&'a mut [u32], &'a mut [f64]);

fn in_blocks<'a>(
    (labels, distances): Found<'a>,
    size: usize,
) -> impl Iterator<Item = (Range<usize>, Found<'a>)> + Send {
    let distances = distances.chunks_mut(size).chain(std::iter::repeat_with(Default::default));
    blocks(labels.len(), size).zip(labels.chunks_mut(size).zip(distances))
}

fn measure(
    rows: &Rows,
    block: Range<usize>,
    targets: &Targets,
    (labels, distances): Found,
    job: Job,
) -> Result<()> {
    if !distances.is_empty() {
        rows.measure(block.start, targets, labels, distances, job);
    }
    job.advance(block.len())
}

/// Names the first cell of the `block` that is not finite, if one of its `radii` is not.
#[inline(always)]
fn ensure_finite(rows: &Rows, mut block: Range<usize>, radii: &[f32]) -> Result<()> {
    if all_finite(radii) {
        return Ok(());
    }
    block.try_for_each(|row| rows.given.table.ensure_finite(rows.position(row)))
}

/// Screens every centre for each row.
fn assign_swept(
    rows: &Rows,
    quantiser: &Quantiser,
    centres: &[f64],
    found: Found,
    job: Job,
) -> Result<()> {
    let codebook = &Codebook::in_order(quantiser, centres, job)?;
    let (targets, everything) = (rows.targets(centres), every_centre(codebook));
    let new_state = || {
        let panel = Aligned::zeroed("a panel of rows", PANEL, quantiser.code_len())?;
        Ok((Encoder::new(quantiser, rows), Sweep::new(rows, None, codebook)?, panel))
    };
    let tasks = in_blocks(found, rows_per_sweep(rows, codebook, job));
    job.for_each_with(tasks, new_state, |(encoder, sweep, panel), (block, (labels, distances))| {
        let panel = panel.as_chunks_mut().0;
        dispatch!(job.level, simd => {
            for (first_row, labels) in block.clone().step_by(PANEL).zip(labels.chunks_mut(PANEL)) {
                let radii = encoder.encode(simd, first_row, panel);
                ensure_finite(rows, first_row..first_row + labels.len(), &radii[1])?;
                sweep.screen(simd, first_row, (panel, &radii), &everything, labels);
            }
            sweep.settle(simd, block.start, labels);
            Ok(())
        })?;
        measure(rows, block, &targets, (labels, distances), job)
    })
    .map(drop)
}

/// Screens only the groups of centres that a [`Compass`] leaves open.
fn assign_guided(
    rows: &Rows,
    quantiser: &Quantiser,
    centres: &[f64],
    found: Found,
    job: Job,
) -> Result<()> {
    let codebook = &Codebook::grouped(quantiser, centres, job)?;
    let (targets, compass) = (rows.targets(centres), Compass::new(codebook, job)?);
    let new_state = || {
        let lower = vec![[0.0; PANEL]; VECTORS * codebook.groups()];
        Ok((Codes::zeroed(quantiser, CHUNK)?, lower, Scratch::new(rows, codebook), rows.buffer()))
    };
    job.for_each_with(
        in_blocks(found, CHUNK),
        new_state,
        |(codes, lower, scratch, buffer), (block, (labels, distances))| {
            dispatch!(job.level, simd => for (index, row) in block.clone().enumerate() {
                codes.set(simd, quantiser, index, rows.stored(row, buffer));
            });
            ensure_finite(rows, block.clone(), &codes.above)?;
            let scale = quantiser.scale();
            let chunk =
                Chunk { rows, first_row: block.start, codes, first_code: 0, codebook, scale };
            let (slots, upper) = (&mut Default::default(), &mut Default::default());
            assign_chunk(
                chunk,
                Some(&compass),
                &mut Bounds { labels, slots, upper, lower },
                scratch,
                job,
            )?;
            measure(rows, block, &targets, (labels, distances), job)
        },
    )
    .map(drop)
}
