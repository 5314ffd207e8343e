//! The rows with their 16-bit codes, made once for any number of runs.

use fearless_simd::prelude::*;

use super::patches::{MOST_COLUMNS, Patches};
use super::rows::Rows;
use super::sweep::BATCH;
use super::{Observations, plain};
use crate::Result;
use crate::job::Job;
use crate::memory::zeroed;
use crate::search::screen::{Codes, Encodable, PANEL, Panel, Panels, Quantiser};
use crate::simd::dispatch;

/// Encoding a centre takes as long as measuring it against about this many rows.
const MOST_PLAIN_ROWS: usize = 48;

/// How the codes lie in memory, which decides how a pass finds the nearest centres.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    /// No codes: every pass measures the rows themselves.
    Plain,
    /// Row after row, so that bounds can skip any of them.
    Along,
    /// Sixteen rows side by side, for passes that measure every row.
    Across,
    /// Across, with near neighbours together, so that most centres are ruled out for all of them.
    Patches,
}

impl Layout {
    /// The choice affects the time alone.
    pub fn best_for(k: usize, rows: &Rows) -> Self {
        let fills_patches = (k.saturating_mul(256).max(1 << 14)..1 << 31).contains(&rows.len);
        if rows.is_sparse() || rows.len <= MOST_PLAIN_ROWS {
            Self::Plain
        } else if rows.columns <= MOST_COLUMNS && (8..=BATCH).contains(&k) && fills_patches {
            Self::Patches
        } else if k <= 12 || k.saturating_mul(rows.columns + 6) <= 720 {
            // Keeping bounds would cost more than measuring a row against all these centres.
            Self::Across
        } else {
            Self::Along
        }
    }
}

pub(super) struct Prepared<'a> {
    pub rows: Rows<'a>,
    /// `None` until a pass needs the screen, and always for a sparse table or one with no rows.
    pub quantiser: Option<Quantiser>,
    pub along: Option<Codes>,
    pub across: Option<Across>,
    pub patches: Option<Patches>,
}

/// The radii of a panel's codes: those below, then those above.
pub(super) type Radii = [[f32; PANEL]; 2];

/// Codes in panels, with their radii.
pub(super) struct Across {
    panels: Panels,
    radii: Vec<Radii>,
}

impl<'a> Prepared<'a> {
    pub fn new(given: Observations<'a>, job: Job) -> Result<Self> {
        let rows = Rows::new(given, job)?;
        Ok(Self { rows, quantiser: None, along: None, across: None, patches: None })
    }

    fn fit_quantiser(&mut self, job: Job) -> Result<()> {
        let rows = &mut self.rows;
        if self.quantiser.is_none() && !rows.is_sparse() && rows.len > 0 {
            let read = |row, point: &mut [f64]| rows.copy(row, point);
            self.quantiser = Some(Quantiser::new(rows.len, rows.columns, &read));
        }
        // At an everyday scale, finite radii will prove all that a pass over the cells would.
        match self.quantiser.as_ref().map(Quantiser::scale) {
            Some(1e-50..1e90) => Ok(()),
            _ => rows.inspect(job),
        }
    }

    /// Gets ready to label the rows once, against `k` centres.
    pub fn for_one_pass(&mut self, k: usize, job: Job) -> Result<()> {
        // On a line, the screen would leave too many near ties.
        if self.rows.is_sparse() || !(self.rows.columns == 1 || plain::pays(&self.rows, k)) {
            self.fit_quantiser(job)?;
        }
        Ok(())
    }

    /// Makes the codes in one layout, unless they are there. Fails if a cell is not finite.
    pub fn encode(&mut self, layout: Layout, job: Job) -> Result<()> {
        if layout == Layout::Plain {
            return self.rows.inspect(job);
        }
        self.fit_quantiser(job)?;
        let Some(quantiser) = &self.quantiser else { return Ok(()) };
        let is_finite = match layout {
            Layout::Along if self.along.is_none() => all_finite(
                &self.along.insert(Codes::new(quantiser, self.rows.len, &self.rows, job)?).above,
            ),
            Layout::Across if self.across.is_none() => {
                self.across.insert(Across::new(quantiser, &self.rows, job)?).is_finite()
            }
            Layout::Patches if self.patches.is_none() => {
                self.patches.insert(Patches::new(quantiser, &self.rows, job)?).members.is_finite()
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
    pub fn unfilled(quantiser: &Quantiser, count: usize) -> Result<Self> {
        let radii = zeroed("the 16-bit copy of the table", count.div_ceil(PANEL), 1)?;
        Ok(Self { panels: Panels::unfilled(quantiser, count)?, radii })
    }

    /// Runs of `count` panels, for filling in parallel.
    pub fn runs_mut(
        &mut self,
        count: usize,
    ) -> impl Iterator<Item = (&mut Panel, &mut [Radii])> + Send {
        self.panels.runs_mut(count).zip(self.radii.chunks_mut(count))
    }

    #[inline(always)]
    pub fn panel(&self, index: usize) -> (&Panel, &Radii) {
        (self.panels.panel(index), &self.radii[index])
    }

    #[inline(always)]
    pub fn panels_from(&self, index: usize) -> impl Iterator<Item = &Panel> {
        self.panels.starting_at(index)
    }

    /// The largest radius below.
    pub fn worst_rounding(&self) -> f32 {
        // Radii are not negative, so their bits rank as they do.
        let bits = self.radii.iter().flat_map(|[below, _]| below).map(|radius| radius.to_bits());
        f32::from_bits(bits.fold(0, u32::max))
    }

    fn is_finite(&self) -> bool {
        self.radii.iter().all(|[_, above]| all_finite(above))
    }

    fn new(quantiser: &Quantiser, rows: &Rows, job: Job) -> Result<Self> {
        let mut across = Self::unfilled(quantiser, rows.len)?;
        let tasks = rows.blocks().zip(across.runs_mut(rows.block_len() / PANEL));
        job.sized(rows.work()).for_each(tasks, |(block, (panels, radii))| {
            let mut encoder = Encoder::new(quantiser, rows);
            let panels = panels.chunks_mut(quantiser.code_len()).zip(radii);
            dispatch!(job.level, |simd| for (first_row, (panel, radii)) in
                block.step_by(PANEL).zip(panels)
            {
                *radii = encoder.encode(simd, first_row, panel);
            });
            Ok(())
        })?;
        Ok(across)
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
    pub fn encode<S: Simd>(&mut self, simd: S, first_row: usize, panel: &mut Panel) -> Radii {
        let points =
            self.rows.run(first_row..self.rows.len.min(first_row + PANEL), &mut self.points);
        self.quantiser.encode_panel(simd, points, panel, &mut self.code)
    }
}

impl Encodable for Rows<'_> {
    #[inline(always)]
    fn point<'a>(&'a self, row: usize, buffer: &'a mut [f64]) -> &'a [f64] {
        self.stored(row, buffer)
    }
}
