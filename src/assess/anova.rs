//! How the variance of a table splits between and within its groups.

use statrs::function::beta::checked_beta_reg;

use super::groups::Groups;
use crate::distance::standardize::{ColumnSummary, summarize_columns};
use crate::job::Job;
use crate::{Control, Matrix, Result};

/// One variable's one-way analysis of variance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Anova {
    /// The mean square between groups.
    pub cluster_mean_square: f64,
    /// One less than the number of groups that have a value.
    pub cluster_df: usize,
    /// The mean square within groups.
    pub error_mean_square: f64,
    /// The number of values, less that of the groups that have one.
    pub error_df: usize,
    /// The ratio of the two mean squares. NaN for a constant variable.
    pub f: f64,
    /// The upper tail of the F distribution. Clusters are chosen to differ, so it is no test.
    pub p: f64,
    /// The share of the variable's sum of squares that lies between groups.
    pub eta_squared: f64,
}

/// How compact and how far apart groups are, over all variables, in Euclidean terms.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dispersion {
    /// The sum of squared deviations from the groups' means.
    pub within: f64,
    /// The total sum of squares, less `within`.
    pub between: f64,
    /// `between / (k - 1)` over `within / (n - k)`. NaN for one group, or one for each row.
    pub calinski_harabasz: f64,
}

/// A one-way ANOVA of each column, as SPSS prints after clustering, in linear time.
///
/// Each column uses the rows in which it is not missing (NaN).
///
/// ```
/// let table = clustrs::Matrix::new(&[0.0, 1.0, 10.0, 11.0], 4, 1)?;
/// assert_eq!(clustrs::assess::anova(table, &[0, 0, 1, 1], None)?[0].f, 200.0);
/// # Ok::<(), clustrs::Error>(())
/// ```
///
/// # Errors
/// If a cell is infinite, or the labels are not one for each row and of two kinds at least.
pub fn anova(table: Matrix, labels: &[usize], control: Option<&Control>) -> Result<Vec<Anova>> {
    let groups = Groups::new(labels, table.rows())?;
    groups.ensure_several()?;
    let analyse = |split: Split| {
        let Split { between, within, unit, cluster_df, error_df } = split;
        let (cluster, error) = (between / cluster_df as f64, within / error_df as f64);
        let (a, b) = (error_df as f64 / 2.0, cluster_df as f64 / 2.0);
        let f = cluster / error;
        let p = (!f.is_nan()).then(|| checked_beta_reg(a, b, within / (within + between)).ok());
        Anova {
            cluster_mean_square: cluster * unit * unit,
            cluster_df,
            error_mean_square: error * unit * unit,
            error_df,
            f,
            p: p.flatten().unwrap_or(f64::NAN),
            eta_squared: between / (within + between),
        }
    };
    Ok(split_columns(table, &groups, control)?.into_iter().map(analyse).collect())
}

/// The sums of squares within and between groups, and the Calinski-Harabasz index, in linear time.
///
/// Missing (NaN) cells are left out of the sums.
///
/// ```
/// let table = clustrs::Matrix::new(&[0.0, 1.0, 10.0, 11.0], 4, 1)?;
/// let dispersion = clustrs::assess::dispersion(table, &[0, 0, 1, 1], None)?;
/// assert_eq!((dispersion.within, dispersion.calinski_harabasz), (1.0, 200.0));
/// # Ok::<(), clustrs::Error>(())
/// ```
///
/// # Errors
/// If a cell is infinite, or there is not one label for each row.
pub fn dispersion(
    table: Matrix,
    labels: &[usize],
    control: Option<&Control>,
) -> Result<Dispersion> {
    let groups = Groups::new(labels, table.rows())?;
    let mut splits = split_columns(table, &groups, control)?;
    splits.retain(|split| split.between + split.within > 0.0);
    let unit = splits.iter().map(|split| split.unit).fold(0.0, f64::max);
    let total = |part: fn(&Split) -> f64| {
        splits.iter().fold(0.0, |sum, split| sum + part(split) * (split.unit / unit).powi(2))
    };
    let (within, between) = (total(|split| split.within), total(|split| split.between));
    let (rows, k) = (table.rows() as f64, groups.len() as f64);
    Ok(Dispersion {
        within: within * unit * unit,
        between: between * unit * unit,
        calinski_harabasz: (between / (k - 1.0)) / (within / (rows - k)),
    })
}

/// One column's sums of squares, in multiples of `unit` squared.
struct Split {
    between: f64,
    within: f64,
    unit: f64,
    cluster_df: usize,
    error_df: usize,
}

fn split_columns(table: Matrix, groups: &Groups, control: Option<&Control>) -> Result<Vec<Split>> {
    let split = |column: &ColumnSummary| {
        let present = || column.groups.iter().filter(|group| group.count > 0.0);
        let (count, k) = (present().map(|group| group.count).sum::<f64>(), present().count());
        let mean: f64 = present().map(|group| group.count / count * group.mean).sum();
        Split {
            between: present().map(|group| group.count * (group.mean - mean).powi(2)).sum(),
            within: present().map(|group| group.squares).sum(),
            unit: column.unit,
            cluster_df: k.saturating_sub(1),
            error_df: count as usize - k,
        }
    };
    let labels = Some((&groups.of_row[..], groups.len()));
    Ok(summarize_columns(table, labels, Job::new(control))?.iter().map(split).collect())
}
