//! Labels every row with its nearest centre, in one pass that keeps nothing for another.

use std::ops::Range;

use super::bounds::{Bounds, CHUNK, Chunk, Scratch, VECTORS};
use super::codebook::Codebook;
use super::compass::Compass;
use super::measure::Targets;
use super::nearest::{assign_chunk, rows_per_sweep};
use super::plain;
use super::prepared::{Encoder, Prepared, all_finite};
use super::rows::Rows;
use super::sweep::{Sweep, every_centre};
use crate::Result;
use crate::job::Job;
use crate::matrix::blocks;
use crate::memory::{Aligned, zeroed};
use crate::search::screen::{Codes, PANEL, Quantiser};
use crate::simd::dispatch;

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
        plain::assign(rows, centres, &mut labels, job)?;
        rows.measure_all(centres, &labels, distances, job)?;
        return Ok(labels);
    };
    let k = centres.len() / rows.columns;
    // The screen could never decide between equal centres, of which the first wins.
    let firsts = first_of_each(centres, rows.columns);
    if firsts.len() < k {
        let centres: Vec<_> = centres.chunks(rows.columns).collect();
        let distinct: Vec<_> = firsts.iter().map(|&first| centres[first as usize]).collect();
        labels = assign_once(prepared, &distinct.concat(), distances, job)?;
        labels.iter_mut().for_each(|label| *label = firsts[*label as usize]);
        return Ok(labels);
    }
    let job = job.sized(rows.work().saturating_mul(k + 16) / 8);
    job.begin("nearest centres", rows.len);
    let assign = if Compass::pays(rows, centres, job)? { assign_guided } else { assign_swept };
    assign(rows, quantiser, centres, (&mut labels, distances), job)?;
    Ok(labels)
}

/// The centres that equal no earlier one, in their order.
fn first_of_each(centres: &[f64], columns: usize) -> Vec<u32> {
    let bits = |centre: u32| -> &[u8] {
        bytemuck::cast_slice(&centres[centre as usize * columns..][..columns])
    };
    let mut firsts: Vec<u32> = (0..(centres.len() / columns) as u32).collect();
    firsts.sort_by_key(|&centre| bits(centre));
    firsts.dedup_by_key(|centre| bits(*centre));
    firsts.sort_unstable();
    firsts
}

/// Each row's label, and its distance unless there is no room for those.
type Outputs<'a> = (&'a mut [u32], &'a mut [f64]);

fn in_blocks<'a>(
    (labels, distances): Outputs<'a>,
    size: usize,
) -> impl Iterator<Item = (Range<usize>, Outputs<'a>)> + Send {
    let distances = distances.chunks_mut(size).chain(std::iter::repeat_with(Default::default));
    blocks(labels.len(), size).zip(labels.chunks_mut(size).zip(distances))
}

fn measure(
    rows: &Rows,
    block: Range<usize>,
    targets: &Targets,
    (labels, distances): Outputs,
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
    outputs: Outputs,
    job: Job,
) -> Result<()> {
    let codebook = &Codebook::in_order(quantiser, centres, job)?;
    let (targets, everything) = (rows.targets(centres, job)?, every_centre(codebook));
    let new_state = || {
        let panel = Aligned::zeroed("a panel of rows", PANEL, quantiser.code_len())?;
        Ok((Encoder::new(quantiser, rows), Sweep::new(rows, None, codebook)?, panel))
    };
    let tasks = in_blocks(outputs, rows_per_sweep(rows, codebook, job));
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
    outputs: Outputs,
    job: Job,
) -> Result<()> {
    let codebook = &Codebook::grouped(quantiser, centres, job)?;
    let (targets, compass) = (rows.targets(centres, job)?, Compass::new(codebook, job)?);
    let new_state = || {
        let lower = vec![[0.0; PANEL]; VECTORS * codebook.groups()];
        Ok((Codes::zeroed(quantiser, CHUNK)?, lower, Scratch::new(rows, codebook), rows.buffer()))
    };
    job.for_each_with(
        in_blocks(outputs, CHUNK),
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
