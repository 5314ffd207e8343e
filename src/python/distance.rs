//! Bindings for [`crate::distance`].

use numpy::prelude::*;
use numpy::{Element, PyReadonlyArrayDyn, PyReadwriteArrayDyn};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use super::arrays::{Floats, slice};
use super::runtime::run;
use crate::distance::{self, Cell, Metric, Symmetry};
use crate::{Matrix, Real};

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
        mut w: Option<PyReadonlyArrayDyn<f64>>,
        mut V: Option<PyReadonlyArrayDyn<f64>>,
        mut VI: Option<PyReadonlyArrayDyn<f64>>,
    ) -> PyResult<Self> {
        let take = |array: &mut Option<PyReadonlyArrayDyn<f64>>| {
            array.take().map(|array| slice(&array).map(<[f64]>::to_vec)).transpose()
        };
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

/// An upper bound on the work of all distances between two tables, for [`run`].
pub(super) fn distance_work(first: Matrix, second: Matrix, metric: &Metric) -> usize {
    let columns = first.columns() + 8;
    let per_pair = match metric.split_weights().0 {
        Metric::Kendall | Metric::Mahalanobis { .. } => columns.saturating_mul(columns),
        Metric::Minkowski { .. } | Metric::Power { .. } | Metric::JensenShannon => 8 * columns,
        _ => columns,
    };
    (first.rows() + 8).saturating_mul(second.rows() + 8).saturating_mul(per_pair)
}

/// `pdist` of one table or `cdist` of two, flat. `out` is an array to fill, or whether to return
/// float32.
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
        Err(_) => match out.extract::<PyReadwriteArrayDyn<f64>>() {
            Ok(doubles) => filling(doubles, first, second, metric),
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
    Ok(distances.into_pyarray(py).into_any())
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

/// The other form of a condensed vector or a square matrix, flat.
#[pyfunction]
fn squareform<'py>(distances: &Bound<'py, PyAny>, check: bool) -> PyResult<Bound<'py, PyAny>> {
    fn convert<'py, T: Cell + Element>(
        array: PyReadonlyArrayDyn<'py, T>,
        check: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (cells, shape) = (slice(&array)?, array.shape());
        let symmetry = if check { Symmetry::Check } else { Symmetry::Assume };
        let converted = run(array.py(), cells.len() * 8, |control| match *shape {
            [rows, _] => distance::to_condensed(cells, rows, symmetry, control),
            _ => distance::to_square(cells, control),
        })?;
        Ok(converted.into_pyarray(array.py()).into_any())
    }
    macro_rules! convert_any {
        ($($cell:ty),*) => {$(
            if let Ok(array) = distances.extract::<PyReadonlyArrayDyn<$cell>>() {
                return convert(array, check);
            }
        )*};
    }
    convert_any!(f64, f32, i64, i32, i16, i8, u64, u32, u16, u8);
    Err(PyTypeError::new_err("an array of floats or integers is required"))
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyMetric>()?;
    module.add_function(wrap_pyfunction!(pairwise, module)?)?;
    module.add_function(wrap_pyfunction!(squareform, module)?)
}
