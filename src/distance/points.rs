//! A table prepared for one metric, in the layout that the tile kernel reads.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use fearless_simd::{f64x8, i64x8, prelude::*};

use super::Metric;
use super::kernels::{self, Kernel, Preparation};
use super::tile::{Pairs, Tile};
use crate::job::Job;
use crate::matrix::{widen, with_slice};
use crate::simd::{dispatch, transposed};
use crate::{Matrix, Real, Result, memory};

/// Points per panel: one cache line holds one feature of a whole panel.
pub(crate) const PANEL: usize = 8;

/// One feature of a panel, on a cache line so that no vector load straddles two.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct Line(pub [f64; PANEL]);

/// Writes every line of the panel of some points, with a buffer, and returns their norms.
type Packing<'a> =
    dyn Fn(Range<usize>, &mut Vec<f64>, &mut [MaybeUninit<Line>]) -> [f64; PANEL] + Sync + 'a;

/// Prepared rows, in panels of [`PANEL`] points, feature by feature within each panel.
pub(crate) struct Points {
    pub kernel: Arc<dyn Kernel>,
    /// What [`Kernel::prepare`] returned for each row.
    pub norms: Vec<f64>,
    /// Whether any of them is NaN.
    pub has_undefined: bool,
    features: usize,
    /// The spare lanes of the last panel repeat its last point.
    lines: Vec<Line>,
}

impl Points {
    /// Prepares `table` for distances among its own rows.
    pub fn new(table: Matrix, metric: &Metric, job: Job) -> Result<Self> {
        Self::prepare(table, kernels::fit(metric, &[table], job)?, job)
    }

    pub fn prepare(table: Matrix, kernel: Arc<dyn Kernel>, job: Job) -> Result<Self> {
        Self::prepare_from(table, table.rows(), &|row| row, kernel, job)
    }

    /// Prepares only the given rows, in the given order.
    pub fn prepare_rows(
        table: Matrix,
        rows: &[u32],
        kernel: Arc<dyn Kernel>,
        job: Job,
    ) -> Result<Self> {
        Self::prepare_from(table, rows.len(), &|point| rows[point] as usize, kernel, job)
    }

    fn prepare_from(
        table: Matrix,
        count: usize,
        row_of: &(dyn Fn(usize) -> usize + Sync),
        kernel: Arc<dyn Kernel>,
        job: Job,
    ) -> Result<Self> {
        let (columns, features) = (table.columns(), kernel.features());
        let pack_cells: &Packing = &|points, _, lines| {
            let starts = lanes_of(points).map(|point| row_of(point) * columns);
            with_slice!(table.values(), |cells| dispatch!(job.level, |simd| {
                transpose::<_, _, true>(simd, cells, starts, lines)
            }))
        };
        let pack_features: &Packing = &|points, buffer, lines| {
            buffer.resize(buffer.len().max(columns + points.len() * lines.len()), 0.0);
            let ((cells, prepared), mut norms) = (buffer.split_at_mut(columns), [0.0; PANEL]);
            for (lane, point) in points.clone().enumerate() {
                dispatch!(job.level, |_| table.row(row_of(point)).copy_to(cells));
                let prepared = &mut prepared[lane * features..][..features];
                norms[lane] = kernel.prepare(cells, prepared, job.level);
            }
            let starts = lanes_of(0..points.len()).map(|lane| lane * features);
            dispatch!(job.level, |simd| transpose::<_, _, false>(simd, prepared, starts, lines));
            norms
        };
        let pack_abreast: &Packing = &|points, buffer, lines| {
            if points.len() <= 2 {
                return pack_features(points, buffer, lines);
            }
            let (room, cells) = lines.split_at_mut(features - columns);
            room.fill(MaybeUninit::new(Line::zeroed()));
            pack_cells(points.clone(), buffer, cells);
            // SAFETY: every line has just been written.
            let panel = unsafe { lines.assume_init_mut() };
            let norms = kernel.prepare_panel(panel, job.level);
            norms.unwrap_or_else(|| pack_features(points, buffer, lines))
        };
        let pack = match kernel.preparation() {
            Preparation::Copy if columns > 0 => pack_cells,
            Preparation::ByPanel if columns > 0 => pack_abreast,
            _ => pack_features,
        };
        // SAFETY: each way fills the lines itself or through `transpose`, which skips none.
        unsafe {
            Self::build(count, kernel.clone(), columns + kernel.preparation_cost(), job, pack)
        }
    }

    /// A copy of the given points, in the given order.
    pub fn select(&self, chosen: &[u32], job: Job) -> Result<Self> {
        let pack: &Packing = &|points, _, lines| {
            let points = lanes_of(points).map(|place| chosen[place] as usize);
            let panels = points.map(|point| self.panel(point));
            for (feature, line) in lines.iter_mut().enumerate() {
                line.write(Line(std::array::from_fn(|lane| {
                    panels[lane][feature][points[lane] % PANEL]
                })));
            }
            points.map(|point| self.norms[point])
        };
        // SAFETY: `pack` writes every line.
        unsafe { Self::build(chosen.len(), self.kernel.clone(), self.features, job, pack) }
    }

    /// # Safety
    /// `pack` must write every line that it is given.
    unsafe fn build(
        rows: usize,
        kernel: Arc<dyn Kernel>,
        cost_per_row: usize,
        job: Job,
        pack: &Packing,
    ) -> Result<Self> {
        let (features, panels) = (kernel.features().max(1), rows.div_ceil(PANEL));
        let mut lines = memory::reserved("the prepared table", panels, features)?;
        let mut norms = memory::zeroed("the prepared table", rows, 1)?;
        let batch = 50_000 / (PANEL * (cost_per_row + 4)) + 1;
        let room = &mut lines.spare_capacity_mut()[..panels * features];
        let batches = room.chunks_mut(batch * features).zip(norms.chunks_mut(batch * PANEL));
        job.sized(rows.saturating_mul(cost_per_row * 4)).for_each_with(
            batches.enumerate(),
            || Ok(Vec::new()),
            |buffer, (index, (lines, norms))| {
                let panels = lines.chunks_mut(features).zip(norms.chunks_mut(PANEL));
                for (panel, (lines, norms)) in (index * batch..).zip(panels) {
                    let packed = pack(panel * PANEL..panel * PANEL + norms.len(), buffer, lines);
                    norms.copy_from_slice(&packed[..norms.len()]);
                }
                Ok(())
            },
        )?;
        // SAFETY: every panel has been given to `pack`.
        unsafe { lines.set_len(panels * features) };
        let has_undefined = norms.iter().fold(false, |any, norm: &f64| any | norm.is_nan());
        Ok(Self { kernel, norms, has_undefined, features, lines })
    }

    pub fn len(&self) -> usize {
        self.norms.len()
    }

    /// One pair's distance, which costs as much as a few dozen in bulk.
    pub fn distance(&self, a: usize, b: usize, job: Job, scratch: &mut Vec<f64>) -> Result<f64> {
        let tile = Tile::compute((self, a..a + 1), (self, b..b + 1), Pairs::All, job, scratch)?;
        Ok(tile.distances(a)[0])
    }

    /// One line of [`PANEL`] values for each feature of the panel that holds `point`.
    #[inline(always)]
    pub fn panel(&self, point: usize) -> &[[f64; PANEL]] {
        &self.panels().lines[point / PANEL * self.features..][..self.features]
    }

    #[inline(always)]
    pub(super) fn panels(&self) -> Panels<'_> {
        Panels { lines: bytemuck::cast_slice(&self.lines), features: self.features }
    }

    /// The prepared features of one point. They are a cache line apart, so this is for rare pairs.
    #[inline(always)]
    pub fn features_of(&self, point: usize) -> impl ExactSizeIterator<Item = f64> + Clone {
        self.panel(point)[..self.kernel.features()].iter().map(move |line| line[point % PANEL])
    }
}

/// All panels, in a form that a hot loop can keep in registers.
#[derive(Clone, Copy)]
pub(super) struct Panels<'a> {
    lines: &'a [[f64; PANEL]],
    features: usize,
}

impl<'a> Panels<'a> {
    /// The `P` lines of each of some `columns`, in the panel that holds `point`.
    #[inline(always)]
    pub fn lines<const P: usize>(
        self,
        point: usize,
        columns: &Range<usize>,
    ) -> &'a [[[f64; PANEL]; P]] {
        let start = point / PANEL * self.features + columns.start * P;
        &self.lines[start..].as_chunks().0[..columns.len()]
    }
}

/// The point in each lane of a panel.
#[inline(always)]
fn lanes_of(points: Range<usize>) -> [usize; PANEL] {
    std::array::from_fn(|lane| (points.start + lane).min(points.end - 1))
}

/// Fills `lines` from the rows of `cells` that begin at `starts`. If it is to `MEASURE` them, it
/// returns their largest magnitudes, with NaN on top.
#[inline(always)]
fn transpose<S: Simd, T: Real, const MEASURE: bool>(
    simd: S,
    cells: &[T],
    starts: [usize; PANEL],
    lines: &mut [MaybeUninit<Line>],
) -> [f64; PANEL] {
    let mut rows = [cells; PANEL];
    for (row, start) in rows.iter_mut().zip(starts) {
        *row = &cells[start..][..lines.len()];
    }
    let mut largest = i64x8::splat(simd, 0);
    let mut write = |line: &mut MaybeUninit<Line>, cells: f64x8<S>| {
        line.write(Line(cells.to_array()));
        if MEASURE {
            largest = largest.max(cells.abs().bitcast::<i64x8<S>>());
        }
    };
    let (squares, rest) = lines.as_chunks_mut::<PANEL>();
    for (index, square) in squares.iter_mut().enumerate() {
        let mut vectors = [f64x8::splat(simd, 0.0); PANEL];
        for (vector, row) in vectors.iter_mut().zip(rows) {
            let cells: &[T; PANEL] = &row.as_chunks().0[index];
            *vector = f64x8::from_fn(simd, |lane| widen(cells[lane]));
        }
        let vectors = transposed(vectors);
        for feature in 0..PANEL {
            write(&mut square[feature], vectors[feature]);
        }
    }
    for (feature, line) in (squares.len() * PANEL..).zip(rest) {
        write(line, f64x8::from_fn(simd, |lane| widen(rows[lane][feature])));
    }
    largest.bitcast::<f64x8<S>>().to_array()
}
