//! A table prepared for one metric, in the layout that the tile kernel reads.

use std::sync::Arc;

use fearless_simd::dispatch;

use super::Metric;
use super::kernels::{self, Kernel};
use crate::job::Job;
use crate::memory::Aligned;
use crate::{Matrix, Result};

/// Points per panel: one cache line holds one feature of a whole panel.
pub(crate) const PANEL: usize = 8;
/// The widest strip of points that a tile reads at once. That many padding points follow the last.
pub(crate) const STRIP: usize = 32;

/// Writes one point's features, with a buffer for its cells, and returns its norm.
type Preparation<'a> = dyn Fn(usize, &mut Vec<f64>, &mut [f64]) -> f64 + Sync + 'a;

/// Prepared rows, in panels of [`PANEL`] points, feature by feature within each panel.
pub(crate) struct Points {
    pub kernel: Arc<dyn Kernel>,
    /// What [`Kernel::prepare`] returned for each row.
    pub norms: Vec<f64>,
    /// Whether any of them is NaN.
    pub has_undefined: bool,
    features: usize,
    panels: Aligned<f64>,
}

impl Points {
    /// Prepares `table` for distances among its own rows.
    pub fn new(table: Matrix, metric: &Metric, job: Job) -> Result<Self> {
        Self::prepare(table, kernels::fit(metric, &[table], job)?, job)
    }

    /// Prepares two tables for distances between them. What the metric estimates, it pools.
    pub fn pair(first: Matrix, second: Matrix, metric: &Metric, job: Job) -> Result<(Self, Self)> {
        let kernel = kernels::fit(metric, &[first, second], job)?;
        Ok((Self::prepare(first, kernel.clone(), job)?, Self::prepare(second, kernel, job)?))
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
        let cost = table.columns() + kernel.preparation_cost();
        Self::build(count, kernel.clone(), cost, job, &|point, cells, features| {
            cells.resize(table.columns(), 0.0);
            dispatch!(job.level, _ => table.row(row_of(point)).copy_to(cells));
            kernel.prepare(cells, features, job.level)
        })
    }

    /// A copy of the given points, in the given order.
    pub fn select(&self, chosen: &[u32], job: Job) -> Result<Self> {
        Self::build(chosen.len(), self.kernel.clone(), self.features, job, &|row, _, features| {
            let point = chosen[row] as usize;
            features.iter_mut().zip(self.features_of(point)).for_each(|(to, from)| *to = from);
            self.norms[point]
        })
    }

    fn build(
        rows: usize,
        kernel: Arc<dyn Kernel>,
        cost_per_row: usize,
        job: Job,
        prepare: &Preparation,
    ) -> Result<Self> {
        let features = kernel.features().max(1);
        let padded = rows.next_multiple_of(PANEL) + STRIP;
        let mut panels = Aligned::zeroed("the prepared table", padded, features)?;
        let mut norms = vec![0.0; rows];
        let batch = (50_000 / (cost_per_row + 16) + 1).next_multiple_of(PANEL);
        let batches = panels.chunks_mut(batch * features).zip(norms.chunks_mut(batch)).enumerate();
        job.sized(rows.saturating_mul(cost_per_row * 4)).for_each_with(
            batches,
            || Ok((Vec::new(), vec![0.0; kernel.features()])),
            |(cells, prepared), (index, (panels, norms))| {
                for (offset, norm) in norms.iter_mut().enumerate() {
                    *norm = prepare(index * batch + offset, cells, prepared);
                    write_point(panels, features, offset, prepared);
                }
                Ok(())
            },
        )?;
        let has_undefined = norms.iter().any(|norm| norm.is_nan());
        Ok(Self { kernel, norms, has_undefined, features, panels })
    }

    pub fn len(&self) -> usize {
        self.norms.len()
    }

    /// One line of [`PANEL`] values for each feature of the panel that holds `point`.
    #[inline(always)]
    pub fn panel(&self, point: usize) -> &[[f64; PANEL]] {
        &self.panels.as_chunks().0[point / PANEL * self.features..][..self.features]
    }

    /// The prepared features of one point. They are a cache line apart, so this is for rare pairs.
    #[inline(always)]
    pub fn features_of(&self, point: usize) -> impl ExactSizeIterator<Item = f64> + Clone {
        self.panel(point)[..self.kernel.features()].iter().map(move |line| line[point % PANEL])
    }
}

#[inline(always)]
fn write_point(panels: &mut [f64], features: usize, point: usize, values: &[f64]) {
    let lines = &mut panels.as_chunks_mut::<PANEL>().0[point / PANEL * features..];
    lines.iter_mut().zip(values).for_each(|(line, &value)| line[point % PANEL] = value);
}
