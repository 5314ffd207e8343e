//! The rows with their 16-bit codes, made once for any number of runs.

use fearless_simd::{dispatch, prelude::*};

use super::Observations;
use super::rows::Rows;
use crate::Result;
use crate::job::Job;
use crate::memory::zeroed;
use crate::search::screen::{Codes, PANEL, Panels, Points, Quantiser};

/// How the codes lie in memory, which decides how a pass finds the nearest centres.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    /// Row after row, so that bounds can skip any of them.
    Along,
    /// Sixteen rows side by side, for passes that measure every row.
    Across,
}

impl Layout {
    /// Keeping bounds costs more than it saves where a row is measured against all centres quickly.
    pub fn best_for(k: usize, columns: usize) -> Self {
        if k.saturating_mul(columns + 6) <= 720 { Self::Across } else { Self::Along }
    }
}

pub(super) struct Prepared<'a> {
    pub rows: Rows<'a>,
    /// `None` for a sparse table, and for one whose rows are all absent.
    pub quantiser: Option<Quantiser>,
    pub along: Option<Codes>,
    pub across: Option<Across>,
}

pub(super) struct Across {
    pub panels: Panels,
    /// By panel: the radii below, then those above.
    pub radii: Vec<[[f32; PANEL]; 2]>,
}

impl<'a> Prepared<'a> {
    pub fn new(given: Observations<'a>, job: Job) -> Result<Self> {
        let mut rows = Rows::new(given, job)?;
        let is_screened = !rows.is_sparse() && rows.len > 0;
        let read = |row, point: &mut [f64]| rows.copy(row, point);
        let quantiser = is_screened.then(|| Quantiser::new(rows.len, rows.columns, &read));
        // At an everyday scale, finite radii will prove all that a pass over the cells would.
        if quantiser.as_ref().is_none_or(|quantiser| !(1e-50..1e90).contains(&quantiser.scale())) {
            rows.inspect(job)?;
        }
        Ok(Self { rows, quantiser, along: None, across: None })
    }

    /// Makes the codes in one layout, unless they are there. Fails if a cell is not finite.
    pub fn encode(&mut self, layout: Layout, job: Job) -> Result<()> {
        let Some(quantiser) = &self.quantiser else { return Ok(()) };
        let is_finite = match layout {
            Layout::Along if self.along.is_none() => all_finite(
                &self.along.insert(Codes::new(quantiser, self.rows.len, &self.rows, job)?).above,
            ),
            Layout::Across if self.across.is_none() => {
                let across = self.across.insert(Across::new(quantiser, &self.rows, job)?);
                all_finite(across.radii.as_flattened().as_flattened())
            }
            _ => true,
        };
        if is_finite { Ok(()) } else { self.rows.inspect(job) }
    }
}

#[inline(always)]
pub(super) fn all_finite(radii: &[f32]) -> bool {
    radii.iter().fold(true, |all, radius| all & radius.is_finite())
}

impl Across {
    fn new(quantiser: &Quantiser, rows: &Rows, job: Job) -> Result<Self> {
        let mut panels = Panels::unfilled(quantiser, rows.len)?;
        let mut radii = zeroed("the 16-bit copy of the table", rows.len.div_ceil(PANEL), 1)?;
        let size = rows.block_len() / PANEL;
        let tasks = rows.blocks().zip(panels.runs_mut(size).zip(radii.chunks_mut(size)));
        job.sized(rows.work()).for_each(tasks, |(block, (panels, radii))| {
            let mut encoder = Encoder::new(quantiser, rows);
            let panels = panels.chunks_mut(quantiser.code_len()).zip(radii);
            dispatch!(job.level, simd => for (first_row, (panel, radii)) in block.step_by(PANEL).zip(panels) {
                *radii = encoder.encode(simd, first_row, panel);
            });
            Ok(())
        })?;
        Ok(Self { panels, radii })
    }
}

/// One thread's means of making panels from rows.
pub(super) struct Encoder<'a> {
    quantiser: &'a Quantiser,
    rows: &'a Rows<'a>,
    points: Vec<f64>,
    code: Vec<i32>,
}

impl<'a> Encoder<'a> {
    pub fn new(quantiser: &'a Quantiser, rows: &'a Rows<'a>) -> Self {
        Self { quantiser, rows, points: Vec::new(), code: vec![0; quantiser.code_len()] }
    }

    /// Fills `panel` with the rows from `first_row` on, and returns their radii.
    #[inline(always)]
    pub fn encode<S: Simd>(
        &mut self,
        simd: S,
        first_row: usize,
        panel: &mut [[i32; PANEL]],
    ) -> [[f32; PANEL]; 2] {
        let points =
            self.rows.run(first_row..self.rows.len.min(first_row + PANEL), &mut self.points);
        self.quantiser.encode_panel(simd, points, panel, &mut self.code)
    }
}

impl Points for Rows<'_> {
    #[inline(always)]
    fn point<'a>(&'a self, row: usize, buffer: &'a mut [f64]) -> &'a [f64] {
        self.stored(row, buffer)
    }
}
