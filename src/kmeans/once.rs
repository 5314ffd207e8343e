//! Labels every row with its nearest centre, in one pass that keeps nothing for another.

use std::ops::Range;

use super::bounds::{Bounds, CHUNK, Chunk, Scratch, VECTORS};
use super::codebook::Codebook;
use super::compass::Compass;
use super::measure::Targets;
use super::nearest::{assign_chunk, rows_per_sweep};
use super::prepared::{Encoder, Prepared, all_finite};
use super::rows::Rows;
use super::sweep::{Sweep, every_centre};
use super::{exact, sparse};
use crate::Result;
use crate::job::Job;
use crate::matrix::blocks;
use crate::memory::{Aligned, zeroed};
use crate::search::screen::{Codes, PANEL, Quantiser};
use crate::simd::dispatch;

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
                dispatch!(job.level, |simd| {
                    for (row, label) in block.zip(labels) {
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
                    Ok(())
                })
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
        dispatch!(job.level, |simd| {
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
            dispatch!(job.level, |simd| for (index, row) in block.clone().enumerate() {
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
