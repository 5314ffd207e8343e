//! Bindings for [`crate::assess`].

use numpy::PyReadonlyArray1;
use numpy::prelude::*;
use pyo3::prelude::*;

use super::arrays::{Floats, Table, Vector, records, slice, table};
use super::distance::{PyMetric, distance_work, pair_work};
use super::linkage::PyMethod;
use super::runtime::run;
use crate::Matrix;
use crate::assess::{self, Resampling, SampleSize, Support};
use crate::distance::Condensed;
use crate::linkage::Options;

type Labels<'py> = PyReadonlyArray1<'py, usize>;
type Weights<'py> = Option<PyReadonlyArray1<'py, f64>>;

fn cell_work(data: Matrix) -> usize {
    16 * data.values().len()
}

fn weighted<'a>(method: &PyMethod, weights: &'a Weights) -> PyResult<Options<'a>> {
    Ok(Options { weights: weights.as_ref().map(slice).transpose()?, ..method.0 })
}

/// The linkage matrix.
#[pyfunction]
fn hclust<'py>(
    py: Python<'py>,
    data: Floats<'py>,
    metric: &PyMetric,
    method: &PyMethod,
    weights: Weights<'py>,
) -> PyResult<Table<'py, f64>> {
    let (data, options) = (data.matrix()?, weighted(method, &weights)?);
    let work = distance_work(data, data, &metric.0);
    records(
        py,
        run(py, work, |control| assess::hclust(data, &metric.0, options, control))?
            .to_linkage_matrix(),
    )
}

/// Widths and neighbours, of a table under `metric`, or of condensed distances if that is `None`.
#[pyfunction]
fn silhouette<'py>(
    py: Python<'py>,
    data: Floats<'py>,
    metric: Option<&PyMetric>,
    labels: Labels<'py>,
) -> PyResult<(Vector<'py, f64>, Vector<'py, usize>)> {
    let labels = slice(&labels)?;
    let silhouette = match metric {
        Some(metric) => {
            let data = data.matrix()?;
            run(py, pair_work(data, data, metric), |control| {
                assess::silhouette(data, &metric.0, labels, control)
            })?
        }
        None => {
            let data = Condensed::from_values(data.values()?)?;
            run(py, 16 * data.values().len(), |control| {
                assess::silhouette_condensed(data, labels, control)
            })?
        }
    };
    Ok((silhouette.widths.into_pyarray(py), silhouette.neighbors.into_pyarray(py)))
}

/// The fields of [`assess::Anova`] for each column.
#[pyfunction]
fn anova<'py>(
    py: Python<'py>,
    data: Floats<'py>,
    labels: Labels<'py>,
) -> PyResult<Table<'py, f64>> {
    let (data, labels) = (data.matrix()?, slice(&labels)?);
    let rows = run(py, cell_work(data), |control| assess::anova(data, labels, control))?;
    records(
        py,
        rows.iter().map(|row| {
            let (cluster_df, error_df) = (row.cluster_df as f64, row.error_df as f64);
            [
                row.cluster_mean_square,
                cluster_df,
                row.error_mean_square,
                error_df,
                row.f,
                row.p,
                row.eta_squared,
            ]
        }),
    )
}

/// The Calinski-Harabasz index and the within-cluster sum of squares.
#[pyfunction]
fn dispersion(py: Python<'_>, data: Floats, labels: Labels) -> PyResult<(f64, f64)> {
    let (data, labels) = (data.matrix()?, slice(&labels)?);
    let dispersion = run(py, cell_work(data), |control| assess::dispersion(data, labels, control))?;
    Ok((dispersion.calinski_harabasz, dispersion.within))
}

/// Labels and distances.
#[pyfunction]
fn assign<'py>(
    py: Python<'py>,
    new_rows: Floats<'py>,
    data: Floats<'py>,
    labels: Labels<'py>,
    metric: &PyMetric,
    method: &PyMethod,
    weights: Weights<'py>,
) -> PyResult<(Vector<'py, usize>, Vector<'py, f64>)> {
    let (new_rows, data, labels) = (new_rows.matrix()?, data.matrix()?, slice(&labels)?);
    let options = weighted(method, &weights)?;
    let work = pair_work(new_rows, data, metric).max(pair_work(data, data, metric));
    let placed = run(py, work, |control| {
        assess::assign(new_rows, data, labels, &metric.0, options, control)
    })?;
    Ok((placed.labels.into_pyarray(py), placed.distances.into_pyarray(py)))
}

type BootstrapParts<'py> = (Table<'py, f64>, Table<'py, f64>, Vec<(f64, usize)>, Table<'py, i64>);

/// The linkage matrix, the support as from [`fit_support`], the sample sizes and the counts.
#[pyfunction]
fn bootstrap<'py>(
    py: Python<'py>,
    data: Floats<'py>,
    metric: &PyMetric,
    method: &PyMethod,
    weights: Weights<'py>,
    resampling: (usize, Vec<f64>, u64),
) -> PyResult<BootstrapParts<'py>> {
    let (data, options) = (data.matrix()?, weighted(method, &weights)?);
    let (replicates, scales, seed) = resampling;
    let resampling = Resampling { replicates, scales, seed };
    let result = run(py, usize::MAX, |control| {
        assess::bootstrap(data, &metric.0, options, &resampling, control)
    })?;
    let counts = result.counts.iter().flatten().map(|&count| count as i64).collect();
    Ok((
        records(py, result.tree.to_linkage_matrix())?,
        records(py, result.support.iter().map(support_fields))?,
        result.sizes.iter().map(|size| (size.ratio, size.replicates)).collect(),
        table(py, counts, result.counts.len(), result.sizes.len())?,
    ))
}

/// The fields of [`Support`], from one cluster's counts and each size's ratio and replicates.
#[pyfunction]
fn fit_support(counts: Vec<usize>, sizes: Vec<(f64, usize)>) -> PyResult<[f64; 6]> {
    let sizes: Vec<_> =
        sizes.into_iter().map(|(ratio, replicates)| SampleSize { ratio, replicates }).collect();
    Ok(support_fields(&Support::fit(&counts, &sizes)?))
}

fn support_fields(support: &Support) -> [f64; 6] {
    let &Support { au, bp, au_error, bp_error, distance, curvature } = support;
    [au, bp, au_error, bp_error, distance, curvature]
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(anova, module)?)?;
    module.add_function(wrap_pyfunction!(assign, module)?)?;
    module.add_function(wrap_pyfunction!(bootstrap, module)?)?;
    module.add_function(wrap_pyfunction!(dispersion, module)?)?;
    module.add_function(wrap_pyfunction!(fit_support, module)?)?;
    module.add_function(wrap_pyfunction!(hclust, module)?)?;
    module.add_function(wrap_pyfunction!(silhouette, module)?)
}
