//! Bindings for [`crate::distance`].

use numpy::ndarray::Dimension;
use numpy::prelude::*;
use numpy::{
    Element, PyArrayDyn, PyReadonlyArray, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArrayDyn,
    PyUntypedArray,
};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::arrays::{Floats, Vector, is_number, slice, table};
use super::layouts::{in_rows, squareform};
use super::runtime::run;
use crate::distance::places::copied;
use crate::distance::whiten::whiten_rows;
use crate::distance::{self, Metric, direct};
use crate::job::Job;
use crate::matrix::with_slice;
use crate::view::View;
use crate::{Matrix, Real};

/// The most weights or covariances that are copied without the checks for memory and interrupts.
const SMALL_ARGUMENT: usize = 1 << 20;

/// A metric with its arguments.
#[pyclass(name = "Metric", module = "clustrs._clustrs.distance", frozen)]
pub(super) struct PyMetric(pub Metric);

#[pymethods]
impl PyMetric {
    #[new]
    #[pyo3(signature = (name, *, p=None, r=None, w=None, V=None, VI=None))]
    #[allow(non_snake_case)]
    fn new(
        name: &str,
        mut p: Option<f64>,
        mut r: Option<f64>,
        mut w: Option<PyReadonlyArray1<f64>>,
        mut V: Option<PyReadonlyArray1<f64>>,
        mut VI: Option<PyReadonlyArray2<f64>>,
    ) -> PyResult<Self> {
        fn take<D: Dimension>(
            array: &mut Option<PyReadonlyArray<f64, D>>,
        ) -> PyResult<Option<Vec<f64>>> {
            let Some(array) = array.take() else { return Ok(None) };
            let values = slice(&array)?;
            if values.len() <= SMALL_ARGUMENT {
                return Ok(Some(values.to_vec()));
            }
            let what = "a copy of the metric's argument";
            run(array.py(), 6 * values.len(), |control| copied(what, values, Job::new(control)))
                .map(Some)
        }
        let mut metric = match name.parse()? {
            Metric::Minkowski { p: default } => {
                Metric::Minkowski { p: p.take().unwrap_or(default) }
            }
            Metric::Power { p: default_p, r: default_r } => {
                Metric::Power { p: p.take().unwrap_or(default_p), r: r.take().unwrap_or(default_r) }
            }
            Metric::SEuclidean { .. } => Metric::SEuclidean { variances: take(&mut V)? },
            Metric::Mahalanobis { .. } => {
                Metric::Mahalanobis { inverse_covariance: take(&mut VI)? }
            }
            metric => metric,
        };
        if metric.takes_weights()
            && let Some(weights) = take(&mut w)?
        {
            metric = metric.weighted(weights);
        }
        let unused = [
            ("p", p.is_some()),
            ("r", r.is_some()),
            ("w", w.is_some()),
            ("V", V.is_some()),
            ("VI", VI.is_some()),
        ];
        if let Some((argument, _)) = unused.iter().find(|(_, given)| *given) {
            return Err(PyTypeError::new_err(format!(
                "the {} metric takes no argument {argument}",
                metric.name()
            )));
        }
        Ok(Self(metric))
    }

    /// The canonical name.
    #[getter]
    fn name(&self) -> &'static str {
        self.0.name()
    }
}

/// Roughly the most work of all distances between two tables, for [`run`].
pub(super) fn distance_work<'a, T: Into<View<'a>>>(first: T, second: T, metric: &Metric) -> usize {
    let (first, second): (View, View) = (first.into(), second.into());
    let columns = first.columns() + 8;
    let per_pair = match metric.split_weights().0 {
        Metric::Mahalanobis { .. } => columns.saturating_mul(columns),
        Metric::Kendall | Metric::Spearman => 16 * columns,
        Metric::Minkowski { .. } | Metric::Power { .. } | Metric::JensenShannon => 8 * columns,
        _ => columns,
    };
    // Preparing a row costs as much as several pairs, but a pair or two are one task anyway.
    let padding = match first.rows().max(second.rows()) {
        ..=1 => 0,
        2 => 2,
        _ => 8,
    };
    let padded = |rows: usize| rows + padding.min(2 * rows.max(1));
    padded(first.rows()).saturating_mul(padded(second.rows())).saturating_mul(per_pair)
}

/// Missing cells make a pair several times dearer.
pub(super) fn pair_work(first: Matrix, second: Matrix, metric: &PyMetric) -> usize {
    distance_work(first, second, &metric.0).saturating_mul(8)
}

/// [`pairwise`] for tables and arguments that raise no question, or else `None`. On a tiny table,
/// Python's checks would take longer than all the rest.
#[pyfunction]
#[pyo3(signature = (metric, arguments, first, second=None))]
fn pairwise_if_plain<'py>(
    metric: &Bound<'py, PyAny>,
    arguments: &Bound<'py, PyDict>,
    first: &Bound<'py, PyAny>,
    second: Option<&Bound<'py, PyAny>>,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let (py, plain) = (metric.py(), Floats::small_table);
    let Some(metric) = plain_metric(metric, arguments) else { return Ok(None) };
    if let Some(second) = second
        && let Some(distances) = cdist_of_views([first, second], &metric)?
    {
        return Ok(Some(distances));
    }
    let Some(first) = plain(first) else { return Ok(None) };
    let second @ (None | Some(Some(_))) = second.map(plain) else { return Ok(None) };
    let (first, second) =
        (first.matrix()?, second.iter().flatten().next().map(Floats::matrix).transpose()?);
    if second.is_some_and(|second| second.columns() != first.columns()) {
        return Ok(None);
    }
    allocating::<f64>(py, first, second, &metric).map(Some)
}

/// `cdist` of tables that are not both in C order, if the pairs are too few to repay a copy.
fn cdist_of_views<'py>(
    tables: [&Bound<'py, PyAny>; 2],
    metric: &Metric,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let needs_reordering = |table: &&Bound<'py, PyAny>| {
        table.cast_exact::<PyUntypedArray>().is_ok_and(|table| !table.is_c_contiguous())
    };
    if !tables.iter().any(needs_reordering) {
        return Ok(None);
    }
    let [Some(first), Some(second)] = tables.map(Floats::strided) else { return Ok(None) };
    let (py, first, second) = (tables[0].py(), first.view()?, second.view()?);
    if !direct::is_quicker_in_place([first, second], metric) {
        return Ok(None);
    }
    let distances = run(py, distance_work(first, second, metric), |control| {
        direct::in_place([first, second], metric, Job::new(control))
    })?;
    distances.map(|cells| Ok(table(py, cells, first.rows(), second.rows())?.into_any())).transpose()
}

fn plain_metric(name: &Bound<'_, PyAny>, arguments: &Bound<'_, PyDict>) -> Option<Metric> {
    let (mut p, mut weights, mut variances, mut matrix) = (None, None, None, None);
    for (key, value) in arguments {
        // Errors are dropped here, and that of a large copy could be Ctrl-C.
        let is_array =
            value.cast_exact::<PyUntypedArray>().is_ok_and(|array| array.len() <= SMALL_ARGUMENT);
        match key.extract().ok()? {
            "p" if is_number(&value) => p = Some(value.extract().ok()?),
            "w" if is_array => weights = Some(value.extract().ok()?),
            "V" if is_array => variances = Some(value.extract().ok()?),
            "VI" if is_array => matrix = Some(value.extract().ok()?),
            _ => return None,
        }
    }
    Some(PyMetric::new(name.extract().ok()?, p, None, weights, variances, matrix).ok()?.0)
}

/// `pdist` of one table or `cdist` of two. `out` is an array to fill, or whether to return float32.
#[pyfunction]
fn pairwise<'py>(
    first: Floats<'py>,
    second: Option<Floats<'py>>,
    metric: &PyMetric,
    out: Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let (first, metric) = (first.matrix()?, &metric.0);
    let second = second.as_ref().map(Floats::matrix).transpose()?;
    match out.extract::<bool>() {
        Ok(false) => allocating::<f64>(out.py(), first, second, metric),
        Ok(true) => allocating::<f32>(out.py(), first, second, metric),
        Err(_) => match out.cast::<PyArrayDyn<f64>>() {
            Ok(doubles) => filling(doubles.try_readwrite()?, first, second, metric),
            Err(_) => filling::<f32>(out.extract()?, first, second, metric),
        }
        .map(|()| out),
    }
}

fn allocating<'py, T: Real + Element>(
    py: Python<'py>,
    first: Matrix,
    second: Option<Matrix>,
    metric: &Metric,
) -> PyResult<Bound<'py, PyAny>> {
    let distances =
        run(py, distance_work(first, second.unwrap_or(first), metric), |control| match second {
            None => distance::pdist::<T>(first, metric, control),
            Some(second) => distance::cdist(first, second, metric, control),
        })?;
    Ok(match second {
        None => distances.into_pyarray(py).into_any(),
        Some(second) => table(py, distances, first.rows(), second.rows())?.into_any(),
    })
}

fn filling<T: Real + Element>(
    mut out: PyReadwriteArrayDyn<T>,
    first: Matrix,
    second: Option<Matrix>,
    metric: &Metric,
) -> PyResult<()> {
    let (py, out) = (out.py(), out.as_slice_mut()?);
    run(py, distance_work(first, second.unwrap_or(first), metric), |control| match second {
        None => distance::pdist_into(first, metric, out, control),
        Some(second) => distance::cdist_into(first, second, metric, out, control),
    })
}

#[pyfunction]
fn pairwise_complete<'py>(
    py: Python<'py>,
    data: Floats<'py>,
    metric: &PyMetric,
) -> PyResult<Vector<'py, f64>> {
    let data = data.matrix()?;
    let work = pair_work(data, data, metric);
    Ok(run(py, work, |control| distance::pairwise_complete(data, &metric.0, control))?
        .into_pyarray(py))
}

/// Names the cell, row or column that would leave a distance undefined.
#[pyfunction]
fn ensure_defined<'py>(py: Python<'py>, cells: Floats<'py>, metric: &PyMetric) -> PyResult<()> {
    let table = cells.matrix()?;
    run(py, 16 * table.values().len(), |control| {
        distance::defined::ensure_all_defined(table, &metric.0, Job::new(control))
    })
}

/// The whitened table, flat and in its own type and order, and the columns' deviations. The `cells`
/// are its rows or, `by_columns`, its columns.
#[pyfunction]
fn whiten<'py>(
    py: Python<'py>,
    cells: Floats<'py>,
    by_columns: bool,
) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyAny>)> {
    fn typed<'py, T: Real + Element>(
        py: Python<'py>,
        (given, cells): (Matrix, &[T]),
        by_columns: bool,
    ) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyAny>)> {
        given.ensure_not_empty()?;
        let found = run(py, 12 * cells.len(), |control| {
            if by_columns {
                whiten_rows::<T>(given, Job::new(control))
            } else {
                distance::whiten(given, control)
            }
        })?;
        Ok((found.cells.into_pyarray(py).into_any(), found.deviations.into_pyarray(py).into_any()))
    }
    with_slice!(cells.values()?, |values| typed(py, (cells.matrix()?, values), by_columns))
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyMetric>()?;
    module.add_function(wrap_pyfunction!(ensure_defined, module)?)?;
    module.add_function(wrap_pyfunction!(pairwise, module)?)?;
    module.add_function(wrap_pyfunction!(pairwise_complete, module)?)?;
    module.add_function(wrap_pyfunction!(pairwise_if_plain, module)?)?;
    module.add_function(wrap_pyfunction!(in_rows, module)?)?;
    module.add_function(wrap_pyfunction!(whiten, module)?)?;
    module.add_function(wrap_pyfunction!(squareform, module)?)
}
