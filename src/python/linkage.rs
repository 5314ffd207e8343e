//! Bindings for [`crate::linkage`].

use numpy::PyReadonlyArray1;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use super::arrays::{Floats, Table, records, slice};
use super::distance::{PyMetric, distance_work};
use super::runtime::run;
use crate::Matrix;
use crate::distance::{Condensed, Metric};
use crate::job::Job;
use crate::linkage::{self, Engine, Forced, Method, Options};

/// A linkage method with its options, other than weights.
#[pyclass(name = "Method", module = "clustrs._clustrs.linkage", frozen)]
pub(super) struct PyMethod(pub Options<'static>);

#[pymethods]
impl PyMethod {
    #[new]
    #[pyo3(signature = (name, *, beta=None, squared=false, engine=None, as_if_large=false))]
    fn new(
        name: &str,
        beta: Option<f64>,
        squared: bool,
        engine: Option<&str>,
        as_if_large: bool,
    ) -> PyResult<Self> {
        let mut options: Options = name.parse()?;
        match (&mut options.method, beta) {
            (Method::Flexible { beta }, Some(given)) => *beta = given,
            (_, Some(_)) => {
                return Err(PyTypeError::new_err("only the flexible method takes beta"));
            }
            _ => {}
        }
        options.squared |= squared;
        let engine = match engine {
            None => None,
            Some("stored") => Some(Engine::Stored),
            Some("kd-tree") => Some(Engine::KdTree),
            Some("screen") => Some(Engine::Screen),
            Some("passes") => Some(Engine::Passes),
            Some(other) => return Err(PyValueError::new_err(format!("unknown engine {other}"))),
        };
        options.forced = engine.map(|engine| Forced { engine, as_if_large });
        Ok(Self(options))
    }

    /// SciPy's name, or ours.
    #[getter]
    fn name(&self) -> &'static str {
        self.0.method.name()
    }

    #[getter]
    fn squared(&self) -> bool {
        self.0.squared
    }

    /// Whether the rule takes distances to be Euclidean.
    #[getter]
    fn is_geometric(&self) -> bool {
        self.0.method.is_geometric()
    }
}

/// The linkage matrix of a table under `metric`, or of condensed distances if that is `None`.
#[pyfunction(name = "linkage")]
#[pyo3(signature = (data, metric, method, weights=None))]
fn linkage_matrix<'py>(
    py: Python<'py>,
    data: Floats<'py>,
    metric: Option<&PyMetric>,
    method: &PyMethod,
    weights: Option<PyReadonlyArray1<'py, f64>>,
) -> PyResult<Table<'py>> {
    let options = Options { weights: weights.as_ref().map(slice).transpose()?, ..method.0 };
    tree_of(py, &data, metric.map(|metric| &metric.0), options)
}

/// [`linkage_matrix`] for a plain array and plain names that raise no question, or else `None`.
/// On a tiny input, Python's checks would take longer than all the rest.
#[pyfunction]
fn linkage_if_plain<'py>(
    data: &Bound<'py, PyAny>,
    method: &Bound<'py, PyAny>,
    metric: &Bound<'py, PyAny>,
) -> PyResult<Option<Table<'py>>> {
    let py = data.py();
    let Ok(Ok(options)) = method.extract::<&str>().map(str::parse::<Options>) else {
        return Ok(None);
    };
    if let Some(distances) = Floats::plain(data, 1) {
        let has_pairs = distances.values()?.len() > 0;
        return has_pairs.then(|| tree_of(py, &distances, None, options)).transpose();
    }
    let (Some(data), Ok(Ok(metric))) =
        (Floats::plain(data, 2), metric.extract::<&str>().map(str::parse))
    else {
        return Ok(None);
    };
    let table = data.matrix()?;
    let is_allowed = metric == Metric::Euclidean || !options.method.is_geometric();
    let is_plain = is_allowed && table.rows() >= 2 && !may_be_distances(table);
    is_plain.then(|| tree_of(py, &data, Some(&metric), options)).transpose()
}

/// See [`linkage::in_order_of_growth`].
#[pyfunction]
fn in_order_of_growth<'py>(
    py: Python<'py>,
    data: Floats<'py>,
    metric: &PyMetric,
) -> PyResult<Table<'py>> {
    let (rows, metric) = (data.matrix()?, &metric.0);
    let grow = |control: Option<&_>| linkage::in_order_of_growth(rows, metric, Job::new(control));
    records(py, run(py, distance_work(rows, rows, metric), grow)?.to_linkage_matrix())
}

/// False if the table's corner shows that it is no distance matrix given by mistake.
fn may_be_distances(table: Matrix) -> bool {
    let beside_diagonal = (1..table.columns()).map(|column| table.get(column - 1, column).abs());
    table.rows() == table.columns()
        && table.get(0, 0).abs() <= 1e-3 * beside_diagonal.fold(0.0, f64::max)
}

fn tree_of<'py>(
    py: Python<'py>,
    data: &Floats,
    metric: Option<&Metric>,
    options: Options,
) -> PyResult<Table<'py>> {
    let tree = match metric {
        Some(metric) => {
            let table = data.matrix()?;
            let work = distance_work(table, table, metric);
            run(py, work, |control| linkage::linkage(table, metric, options, control))?
        }
        None => {
            let distances = Condensed::from_values(data.values()?)?;
            let work = distances.values().len();
            run(py, work, |control| linkage::linkage_condensed(distances, options, control))?
        }
    };
    records(py, tree.to_linkage_matrix())
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyMethod>()?;
    module.add_function(wrap_pyfunction!(in_order_of_growth, module)?)?;
    module.add_function(wrap_pyfunction!(linkage_if_plain, module)?)?;
    module.add_function(wrap_pyfunction!(linkage_matrix, module)?)
}
