//! Bindings for [`crate::linkage`].

use numpy::{PyArray2, PyReadonlyArray1};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use super::arrays::{Floats, slice, table};
use super::distance::{PyMetric, distance_work};
use super::runtime::run;
use crate::distance::Condensed;
use crate::linkage::{self, Engine, Forced, Method, Options};
use crate::tree::Dendrogram;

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
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let options = Options { weights: weights.as_ref().map(slice).transpose()?, ..method.0 };
    let flat = |tree: Dendrogram| tree.to_linkage_matrix().into_flattened();
    let cells = match metric {
        Some(PyMetric(metric)) => {
            let table = data.matrix()?;
            let work = distance_work(table, table, metric);
            run(py, work, |control| linkage::linkage(table, metric, options, control).map(flat))?
        }
        None => {
            let distances = Condensed::from_values(data.values()?)?;
            let work = distances.values().len();
            run(py, work, |control| {
                linkage::linkage_condensed(distances, options, control).map(flat)
            })?
        }
    };
    let merges = cells.len() / 4;
    table(py, cells, merges, 4)
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyMethod>()?;
    module.add_function(wrap_pyfunction!(linkage_matrix, module)?)
}
