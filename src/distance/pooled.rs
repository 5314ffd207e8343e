//! The spread of a table's columns, measured part by part, for tables that no machine holds.

use super::covariance::{invert_covariance, sums_of_products};
use super::standardize::{ColumnSummary, Moments, summarize_cells};
use super::{Scaling, Standardization};
use crate::job::Job;
use crate::{Matrix, Result};

/// Variances and products are those of each column over its unit, so that they stay in range.
pub(crate) struct Pooled {
    /// Each has one group. Its squares are NaN unless all cells are finite.
    pub columns: Vec<ColumnSummary>,
    /// The sums of products of the columns' deviations. Empty unless they were asked for.
    pub products: Vec<f64>,
}

impl Pooled {
    /// Of a table that is not empty.
    pub fn of(table: Matrix, with_products: bool, job: Job) -> Result<Self> {
        let (rows, mut columns) = (table.rows() as f64, summarize_cells(table, None, job)?);
        for ColumnSummary { groups, .. } in &mut columns {
            if groups[0].count != rows {
                groups[0] = Moments { count: rows, mean: f64::NAN, squares: f64::NAN };
            }
        }
        let mut products = Vec::new();
        if with_products {
            let (scales, means): (Vec<f64>, Vec<f64>) = columns
                .iter()
                .map(|column| (column.unit.recip(), column.mean(0) / column.unit))
                .unzip();
            products = sums_of_products(&[table], (&scales, &means), job)?;
        }
        Ok(Self { columns, products })
    }

    /// Chan, Golub and LeVeque's update. Both parts have the same columns and products.
    pub fn merge(&self, other: &Self) -> Self {
        let (own_count, other_count) = (self.count(), other.count());
        let count = own_count + other_count;
        let weight = own_count * (other_count / count);
        let (mut columns, mut changes) = (Vec::new(), Vec::new());
        for (own, other) in self.columns.iter().zip(&other.columns) {
            let mut whole = ColumnSummary::between(own.min.min(other.min), own.max.max(other.max));
            let [(a, own_mean), (b, other_mean)] = [own, other].map(|part| {
                let (ratio, shift) =
                    (part.unit / whole.unit, part.min / whole.unit - whole.min / whole.unit);
                (ratio, part.groups[0].mean * ratio + shift)
            });
            let gap = other_mean - own_mean;
            let within = own.groups[0].squares * (a * a) + other.groups[0].squares * (b * b);
            let (mean, squares) =
                (own_mean + gap * (other_count / count), within + gap * gap * weight);
            whole.groups.push(Moments { count, mean, squares });
            columns.push(whole);
            changes.push([a, b, gap]);
        }
        let pairs = changes.iter().flat_map(|row| changes.iter().map(move |column| (row, column)));
        let products = self.products.iter().zip(&other.products).zip(pairs).map(
            |((own, other), ([a, b, gap], [c, d, other_gap]))| {
                own * (a * c) + other * (b * d) + gap * other_gap * weight
            },
        );
        Self { columns, products: products.collect() }
    }

    fn count(&self) -> f64 {
        self.columns[0].groups[0].count
    }

    /// What [`Scaling::fit`] gives for the whole table.
    pub fn scaling(&self, how: Standardization) -> Scaling {
        Scaling::of_summaries(&self.columns, how)
    }

    pub fn variances(&self) -> Vec<f64> {
        self.columns.iter().map(|column| column.groups[0].squares / (self.count() - 1.0)).collect()
    }

    /// From the products, which must have been asked for.
    pub fn inverse_covariance(self, job: Job) -> Result<Vec<f64>> {
        let shape = (self.count() as usize, self.columns.len());
        invert_covariance(self.products, shape, job)
    }
}
