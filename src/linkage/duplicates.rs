//! Collapses equal rows into one, whose weight is the sum of theirs.

use super::Options;
use super::assemble::Join;
use crate::distance::kernels::Kernel;
use crate::job::Job;
use crate::{Matrix, Result, memory};

/// The rows that remain, and what became of the others.
pub(super) struct Distinct {
    pub rows: Vec<u32>,
    /// By row of the table. `None` if all are 1.
    weights: Option<Vec<f64>>,
    /// At height zero.
    pub joins: Vec<Join>,
}

impl Distinct {
    pub fn every_row(count: usize, options: Options, job: Job) -> Result<Self> {
        let weights =
            options.weights.map(|weights| memory::collect(weights.iter().copied())).transpose()?;
        Ok(Self { rows: job.tabulate(count, |row| row as u32)?, weights, joins: Vec::new() })
    }

    /// Rows are equal if `kernel` prepares them alike; without one, if their cells are equal.
    pub fn collapse(
        table: Matrix,
        kernel: Option<&dyn Kernel>,
        options: Options,
        job: Job,
    ) -> Result<Self> {
        let (count, job) = (table.rows(), job.sized(table.rows() * (table.columns() + 30)));
        let read = |row: u32, cells: &mut Vec<f64>, features: &mut Vec<f64>| {
            cells.resize(table.columns(), 0.0);
            // Adding zero turns -0 into 0.
            (0..)
                .zip(&mut *cells)
                .for_each(|(column, cell)| *cell = table.get(row as usize, column) + 0.0);
            match kernel {
                Some(kernel) => {
                    features.resize(kernel.features(), 0.0);
                    kernel.prepare(cells, features, job.level);
                }
                None => std::mem::swap(cells, features),
            }
        };
        // A hash in the high half and the row in the low, so that sorting brings equal rows
        // together.
        let mut keys = memory::zeroed::<u64>("the rows' hashes", count, 1)?;
        job.for_each(keys.chunks_mut(1024).enumerate(), |(chunk, keys)| {
            let (mut cells, mut features) = (Vec::new(), Vec::new());
            for (key, row) in keys.iter_mut().zip(chunk as u32 * 1024..) {
                read(row, &mut cells, &mut features);
                let mix = |hash: u64, value: &f64| {
                    (hash.rotate_left(29) ^ value.to_bits() ^ value.to_bits() >> 32)
                        .wrapping_mul(0x9e37_79b9_7f4a_7c15)
                };
                *key = features.iter().fold(0, mix) >> 32 << 32 | u64::from(row);
            }
            Ok(())
        })?;
        job.sort_in_steps(&mut keys, &Ord::cmp)?;

        let mut distinct = Self::every_row(count, options, job)?;
        let (mut cells, mut features) = (Vec::new(), Vec::new());
        for alike in keys.chunk_by(|a, b| a >> 32 == b >> 32).filter(|alike| alike.len() > 1) {
            let mut firsts: Vec<(u32, Vec<f64>)> = Vec::new();
            for row in alike.iter().map(|&key| key as u32) {
                job.check()?;
                read(row, &mut cells, &mut features);
                let same_bits = |other: &[f64]| {
                    bytemuck::cast_slice::<f64, u64>(other)
                        == bytemuck::cast_slice::<f64, u64>(&features)
                };
                let Some(&(first, _)) = firsts.iter().find(|(_, other)| same_bits(other)) else {
                    firsts.push((row, features.clone()));
                    continue;
                };
                if distinct.joins.is_empty() {
                    distinct.joins = memory::with_capacity(count)?;
                }
                let weights = match &mut distinct.weights {
                    Some(weights) => weights,
                    none => none.insert(job.tabulate(count, |_| 1.0)?),
                };
                weights[first as usize] += std::mem::take(&mut weights[row as usize]);
                distinct.joins.push(Join { rows: [first, row], height: 0.0 });
            }
        }
        if let Some(weights) = &distinct.weights {
            distinct.rows.retain(|&row| weights[row as usize] > 0.0);
        }
        job.sort_in_steps(&mut distinct.joins, &|a, b| a.rows.cmp(&b.rows))?;
        Ok(distinct)
    }

    /// The weights of [`rows`](Self::rows), in their present order.
    pub fn weights(&self) -> Result<Option<Vec<f64>>> {
        let gather = |weights: &Vec<f64>| {
            memory::collect(self.rows.iter().map(|&row| weights[row as usize]))
        };
        self.weights.as_ref().map(gather).transpose()
    }
}
