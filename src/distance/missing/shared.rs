//! One pair at a time, for the pairs that a kernel cannot trust its sums on.

use crate::Matrix;
use crate::distance::Metric;
use crate::distance::pairwise::condensed;
use crate::distance::points::Points;
use crate::distance::tile::Tile;
use crate::job::Job;

/// The definition that the kernels speed up: the plain metric on a pair's shared columns.
pub(super) struct Shared {
    /// Without its weights. Standardised Euclidean is Euclidean here, on divided columns.
    pub metric: Metric,
    pub weights: Vec<f64>,
    pub weighted: bool,
    pub total_weight: f64,
}

impl Shared {
    pub fn new(metric: &Metric, weights: Option<&[f64]>, columns: usize) -> Self {
        let metric = match metric {
            Metric::SEuclidean { .. } => Metric::Euclidean,
            metric => metric.clone(),
        };
        let weighted = weights.is_some();
        let weights = weights.map_or_else(|| vec![1.0; columns], <[f64]>::to_vec);
        Self { metric, weighted, total_weight: weights.iter().sum(), weights }
    }

    pub fn is_binary(&self) -> bool {
        use Metric::*;
        matches!(self.metric, Jaccard | Dice | RogersTanimoto | RussellRao | SokalSneath | Yule)
    }

    /// Redoes each pair that a kernel left NaN, from the `cells` of its two points.
    pub fn repair<'a, Cells: Iterator<Item = f64>>(
        &self,
        tile: &mut Tile<'a>,
        cells: impl Fn(&'a Points, usize) -> Cells,
    ) {
        let (first, second) = (tile.first, tile.second);
        tile.repair(
            |distance, u, v| distance.is_nan() & !u.is_nan() & !v.is_nan(),
            |row, column| {
                let cells = cells(first, row).zip(cells(second, column));
                self.distance(cells).unwrap_or(f64::NAN)
            },
        );
    }

    pub fn distance(&self, cells: impl Iterator<Item = (f64, f64)>) -> Option<f64> {
        let (mut table, mut second, mut weights) = (Vec::new(), Vec::new(), Vec::new());
        for ((u, v), &weight) in cells.zip(&self.weights) {
            if !u.is_nan() && !v.is_nan() && weight > 0.0 {
                table.push(u);
                second.push(v);
                weights.push(weight);
            }
        }
        table.append(&mut second);
        let table = Matrix::new(&table, 2, weights.len()).ok().filter(|_| !weights.is_empty())?;
        let stretch = self.total_weight / weights.iter().sum::<f64>();
        let stretch = match self.metric.exponents() {
            Some((_, r)) => stretch.powf(1.0 / r),
            None if self.metric == Metric::Canberra => stretch,
            None => 1.0,
        };
        let metric = self.metric.clone();
        let metric = if self.weighted { metric.weighted(weights) } else { metric };
        let job = Job::new(None).serial();
        Some(stretch * condensed(&Points::new(table, &metric, job).ok()?, job).ok()?[0])
    }
}
