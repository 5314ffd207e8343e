//! Bindings for [`crate::kmeans`].

mod blocks;

use numpy::PyReadonlyArray1;
use numpy::prelude::*;
use pyo3::prelude::*;

use super::arrays::{Floats, Table, Vector, slice, table};
use super::runtime::run;
use crate::kmeans::{self, FuzzyOptions, Init, Observations, Options, Sparse};
use crate::matrix::with_slice;

/// `clustrs._kmeans.rows.Rows`.
#[derive(FromPyObject)]
struct Rows<'py> {
    values: Floats<'py>,
    /// The column indices, the rows' starts and the number of columns.
    sparse: Option<(PyReadonlyArray1<'py, u32>, PyReadonlyArray1<'py, usize>, usize)>,
    weights: Option<PyReadonlyArray1<'py, f64>>,
    metric: String,
}

impl Rows<'_> {
    /// The arrays that [`observations`](Self::observations) borrows from.
    fn arrays(&self) -> Vec<Py<PyAny>> {
        let values = match &self.values {
            Floats::F32(values) => values.as_any(),
            Floats::F64(values) => values.as_any(),
        };
        let sparse =
            self.sparse.iter().flat_map(|(indices, starts, _)| [indices.as_any(), starts.as_any()]);
        let arrays =
            sparse.chain(self.weights.iter().map(|weights| weights.as_any())).chain([values]);
        arrays.map(|array| array.clone().unbind()).collect()
    }

    fn observations(&self) -> PyResult<Observations<'_>> {
        let table = match &self.sparse {
            None => Observations::from(self.values.matrix()?),
            Some((indices, starts, columns)) => {
                with_slice!(self.values.values()?, |values| Sparse::new(
                    values,
                    slice(indices)?,
                    slice(starts)?,
                    *columns
                )?
                .into())
            }
        };
        let table = table.with_metric(self.metric.parse()?);
        Ok(match &self.weights {
            Some(weights) => table.with_weights(slice(weights)?),
            None => table,
        })
    }
}

/// About the operations in measuring every row against `k` centres, `passes` times.
fn work(rows: Observations, k: usize, passes: usize) -> usize {
    let (rows, columns) = rows.shape();
    let factors = [columns + 16, k.saturating_add(64), passes];
    factors.into_iter().fold(rows.saturating_add(k), usize::saturating_mul) / 8
}

/// Returns the labels, centres, inertia, iterations and whether it converged.
#[pyfunction]
#[pyo3(signature = (rows, k, *, init="k-means++", centres=None, draws=None, restarts=None,
    max_iterations=300, tolerance=0.0, shift_tolerance=None, algorithm="lloyd",
    single_precision_centres=false, seed=0))]
#[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
fn fit<'py>(
    py: Python<'py>,
    rows: Rows<'py>,
    k: usize,
    init: &str,
    centres: Option<Floats<'py>>,
    draws: Option<PyReadonlyArray1<'py, f64>>,
    restarts: Option<usize>,
    max_iterations: usize,
    tolerance: f64,
    shift_tolerance: Option<f64>,
    algorithm: &str,
    single_precision_centres: bool,
    seed: u64,
) -> PyResult<(Vector<'py, u32>, Table<'py>, f64, usize, bool)> {
    let rows = rows.observations()?;
    let init = match (&centres, &draws) {
        (Some(centres), _) => Init::Centres(centres.matrix()?),
        (_, Some(draws)) => Init::PlusPlusWith(slice(draws)?),
        _ => init.parse()?,
    };
    let algorithm = algorithm.parse()?;
    let options = Options {
        init,
        restarts,
        max_iterations,
        tolerance,
        shift_tolerance,
        algorithm,
        single_precision_centres,
        seed,
    };
    let given =
        centres.as_ref().map(|centres| centres.matrix().map(|centres| centres.rows() / k.max(1)));
    let starts = given.transpose()?.or(restarts).unwrap_or(100);
    let passes = max_iterations.saturating_add(10).saturating_mul(starts);
    let found =
        run(py, work(rows, k, passes), |control| kmeans::kmeans(rows, k, &options, control))?;
    let centres = table(py, found.centres, k, rows.shape().1)?;
    Ok((found.labels.into_pyarray(py), centres, found.inertia, found.iterations, found.converged))
}

/// Returns the memberships, centres, objective, iterations and whether it converged.
#[pyfunction]
#[pyo3(signature = (rows, k, fuzziness, *, centres=None, max_iterations=0, tolerance=0.0, seed=0))]
#[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
fn fit_fuzzy<'py>(
    py: Python<'py>,
    rows: Rows<'py>,
    k: usize,
    fuzziness: f64,
    centres: Option<Floats<'py>>,
    max_iterations: usize,
    tolerance: f64,
    seed: u64,
) -> PyResult<(Table<'py>, Table<'py>, f64, usize, bool)> {
    let rows = rows.observations()?;
    let start = centres.as_ref().map(Floats::matrix).transpose()?;
    let options = FuzzyOptions { fuzziness, start, max_iterations, tolerance, seed };
    let work = work(rows, k, max_iterations.saturating_add(1).saturating_mul(16));
    let found = run(py, work, |control| kmeans::fuzzy_cmeans(rows, k, &options, control))?;
    let memberships = table(py, found.memberships, rows.shape().0, k)?;
    let centres = table(py, found.centres, k, rows.shape().1)?;
    Ok((memberships, centres, found.objective, found.iterations, found.converged))
}

#[pyfunction]
fn predict<'py>(
    py: Python<'py>,
    rows: Rows<'py>,
    centres: Floats<'py>,
) -> PyResult<Vector<'py, u32>> {
    let (rows, centres) = (rows.observations()?, centres.matrix()?);
    let labels =
        run(py, work(rows, centres.rows(), 1), |control| kmeans::predict(rows, centres, control))?;
    Ok(labels.into_pyarray(py))
}

#[pyfunction]
fn nearest<'py>(
    py: Python<'py>,
    rows: Rows<'py>,
    centres: Floats<'py>,
) -> PyResult<(Vector<'py, u32>, Vector<'py, f64>)> {
    let (rows, centres) = (rows.observations()?, centres.matrix()?);
    let found =
        run(py, work(rows, centres.rows(), 1), |control| kmeans::nearest(rows, centres, control))?;
    Ok((found.labels.into_pyarray(py), found.distances.into_pyarray(py)))
}

#[pyfunction]
fn inertia<'py>(py: Python<'py>, rows: Rows<'py>, centres: Floats<'py>) -> PyResult<f64> {
    let (rows, centres) = (rows.observations()?, centres.matrix()?);
    run(py, work(rows, centres.rows(), 1), |control| kmeans::inertia(rows, centres, control))
}

#[pyfunction]
fn transform<'py>(py: Python<'py>, rows: Rows<'py>, centres: Floats<'py>) -> PyResult<Table<'py>> {
    let (rows, centres) = (rows.observations()?, centres.matrix()?);
    let distances = run(py, work(rows, centres.rows(), 8), |control| {
        kmeans::transform(rows, centres, control)
    })?;
    table(py, distances, rows.shape().0, centres.rows())
}

#[pyfunction]
fn greedy_trials(k: usize) -> usize {
    kmeans::greedy_trials(k)
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    blocks::register(module)?;
    module.add_function(wrap_pyfunction!(fit, module)?)?;
    module.add_function(wrap_pyfunction!(fit_fuzzy, module)?)?;
    module.add_function(wrap_pyfunction!(greedy_trials, module)?)?;
    module.add_function(wrap_pyfunction!(inertia, module)?)?;
    module.add_function(wrap_pyfunction!(nearest, module)?)?;
    module.add_function(wrap_pyfunction!(predict, module)?)?;
    module.add_function(wrap_pyfunction!(transform, module)?)
}
