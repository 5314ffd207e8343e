//! Labels every row with its nearest centre: pass after pass, or once.

use fearless_simd::dispatch;

use super::bounds::{Bounds, CHUNK, Chunk, PerRow, Scratch};
use super::codebook::Codebook;
use super::rows::Rows;
use super::{Observations, sparse};
use crate::Result;
use crate::job::Job;
use crate::matrix::blocks;
use crate::memory::zeroed;
use crate::search::screen::{Codes, Points, Quantiser};

/// The rows, checked and ready for any number of runs.
pub(super) struct Prepared<'a> {
    pub rows: Rows<'a>,
    /// `None` for a sparse table, and for one whose rows are all absent.
    pub screen: Option<(Quantiser, Codes)>,
}

impl<'a> Prepared<'a> {
    pub fn new(given: Observations<'a>, job: Job) -> Result<Self> {
        let mut rows = Rows::new(given, job)?;
        if rows.is_sparse() || rows.len == 0 {
            rows.inspect(job)?;
            return Ok(Self { rows, screen: None });
        }
        let quantiser = quantiser_for(&rows);
        let codes = Codes::new(&quantiser, rows.len, &rows, job)?;
        // Finite radii at an everyday scale prove what a pass over the cells would.
        let all_finite = codes.above.iter().fold(true, |all, radius| all & radius.is_finite());
        if !all_finite || !(1e-50..1e90).contains(&quantiser.scale()) {
            rows.inspect(job)?;
        }
        Ok(Self { rows, screen: Some((quantiser, codes)) })
    }
}

impl Points for Rows<'_> {
    #[inline(always)]
    fn point<'a>(&'a self, row: usize, buffer: &'a mut [f64]) -> &'a [f64] {
        self.stored(row, buffer)
    }
}

fn quantiser_for(rows: &Rows) -> Quantiser {
    Quantiser::new(rows.len, rows.columns, &|row, point| rows.copy(row, point))
}

/// The chunks in a task: enough to be worth handing out, even if bounds skip nearly every row.
fn chunks_per_task(codebook: &Codebook) -> usize {
    ((1 << 15) / (codebook.k * (codebook.columns + 16))).clamp(1, 16)
}

/// The labels of one run, and the bounds that make its next pass cheap.
pub(super) struct Search {
    pub labels: Vec<u32>,
    codebook: Option<Codebook>,
    slots: Vec<PerRow<i32>>,
    upper: Vec<PerRow<f32>>,
    lower: Vec<PerRow<f32>>,
}

impl Search {
    pub fn new(rows: &Rows) -> Result<Self> {
        let labels = zeroed("the labels", rows.len, 1)?;
        Ok(Self { labels, codebook: None, slots: Vec::new(), upper: Vec::new(), lower: Vec::new() })
    }

    /// Labels the rows. Every call gets the same number of centres.
    pub fn assign(&mut self, prepared: &Prepared, centres: &[f64], job: Job) -> Result<()> {
        let rows = &prepared.rows;
        let Some((quantiser, codes)) = &prepared.screen else {
            return if rows.len == 0 {
                Ok(())
            } else {
                sparse::assign(rows, centres, &mut self.labels, job)
            };
        };
        let codebook = match &mut self.codebook {
            Some(codebook) => codebook.update(quantiser, centres, job).map(|()| codebook)?,
            unset => {
                let codebook = unset.insert(Codebook::grouped(quantiser, centres, job)?);
                let (what, chunks) = ("the bounds on distances", rows.len.div_ceil(CHUNK));
                (self.slots, self.upper) = (zeroed(what, chunks, 1)?, zeroed(what, chunks, 1)?);
                self.lower = zeroed(what, chunks, codebook.groups())?;
                codebook
            }
        };
        let (codebook, scale) = (&*codebook, quantiser.scale());
        let (size, groups) = (chunks_per_task(codebook), codebook.groups());
        let bounds = self.slots.chunks_mut(size).zip(self.upper.chunks_mut(size));
        let bounds = bounds.zip(self.lower.chunks_mut(size * groups));
        let tasks = self.labels.chunks_mut(size * CHUNK).zip(bounds).enumerate();
        let job = job.sized(rows.work().saturating_mul(codebook.k) / 16);
        let new_scratch = || Ok(Scratch::new(rows, codebook));
        job.for_each_with(
            tasks,
            new_scratch,
            |scratch, (task, (labels, ((slots, upper), lower)))| {
                let chunks =
                    labels.chunks_mut(CHUNK).zip(slots).zip(upper).zip(lower.chunks_mut(groups));
                for (index, (((labels, slots), upper), lower)) in chunks.enumerate() {
                    let first_row = (task * size + index) * CHUNK;
                    let chunk =
                        Chunk { rows, first_row, codes, first_code: first_row, codebook, scale };
                    assign_chunk(chunk, &mut Bounds { labels, slots, upper, lower }, scratch, job)?;
                }
                Ok(())
            },
        )
        .map(drop)
    }
}

fn assign_chunk(chunk: Chunk, bounds: &mut Bounds, scratch: &mut Scratch, job: Job) -> Result<()> {
    dispatch!(job.level, simd => chunk.assign(simd, bounds, scratch, job))
}

/// Labels the rows in one pass, with no memory that grows with them but the results'.
///
/// `distances` is empty, or gets each row's distance to its centre.
pub(super) fn assign_once(
    rows: &mut Rows,
    centres: &[f64],
    distances: &mut [f64],
    job: Job,
) -> Result<Vec<u32>> {
    let mut labels = zeroed("the labels", rows.len, 1)?;
    if rows.is_sparse() {
        rows.inspect(job)?;
        sparse::assign(rows, centres, &mut labels, job)?;
        if !distances.is_empty() {
            distances.copy_from_slice(&rows.distances(centres, &labels, job)?);
        }
        return Ok(labels);
    }
    let (rows, quantiser) = (&*rows, quantiser_for(rows));
    let (codebook, scale) = (&Codebook::in_order(&quantiser, centres, job)?, quantiser.scale());
    let (targets, size) = (rows.targets(centres), chunks_per_task(codebook) * CHUNK);
    let distances = distances.chunks_mut(size).chain(std::iter::repeat_with(Default::default));
    let tasks = blocks(rows.len, size).zip(labels.chunks_mut(size)).zip(distances);
    let job = job.sized(rows.work().saturating_mul(codebook.k + 16) / 8);
    let new_state = || Ok((Codes::zeroed(&quantiser, CHUNK)?, Scratch::new(rows, codebook)));
    job.begin("nearest centres", rows.len);
    job.for_each_with(tasks, new_state, |(codes, scratch), ((block, labels), distances)| {
        for (first_row, labels) in block.clone().step_by(CHUNK).zip(labels.chunks_mut(CHUNK)) {
            dispatch!(job.level, simd => for index in 0..labels.len() {
                codes.set(simd, &quantiser, index, rows.stored(first_row + index, &mut scratch.buffer));
            });
            for index in (0..labels.len()).filter(|&index| !codes.above[index].is_finite()) {
                rows.given.table.ensure_finite(rows.position(first_row + index))?;
            }
            let chunk = Chunk { rows, first_row, codes, first_code: 0, codebook, scale };
            let (slots, upper, lower) = (&mut PerRow::default(), &mut PerRow::default(), &mut [PerRow::default()]);
            assign_chunk(chunk, &mut Bounds { labels, slots, upper, lower }, scratch, job)?;
            let distances = distances.iter_mut().skip(first_row - block.start);
            dispatch!(job.level, simd => for ((row, &label), distance) in (first_row..).zip(&*labels).zip(distances) {
                *distance = rows.distance(simd, row, (&targets, label as usize), &mut scratch.buffer);
            });
        }
        job.advance(block.len())
    })?;
    Ok(labels)
}
