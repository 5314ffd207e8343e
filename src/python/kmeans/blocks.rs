//! Bindings for the callers that drive k-means step by step: `clustrs.vq` and `clustrs.dask`.

use numpy::prelude::*;
use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::{Rows, work};
use crate::job::Job;
use crate::kmeans::{self, Means, Observations};
use crate::memory;
use crate::python::arrays::{Floats, Table, Vector, slice, table};
use crate::python::runtime::run;

/// Rows that are prepared once for many steps. One thread may use it at a time.
#[pyclass(module = "clustrs._clustrs.kmeans")]
struct Block {
    /// Borrows from `_arrays`, so it is declared, and dropped, first.
    block: kmeans::Block<'static>,
    rows: Observations<'static>,
    _arrays: Vec<Py<PyAny>>,
}

#[pymethods]
impl Block {
    #[new]
    fn new(py: Python<'_>, rows: Rows<'_>) -> PyResult<Self> {
        let arrays = rows.arrays();
        // SAFETY: the slices point into NumPy's buffers, not into `rows`, and `arrays` keeps those
        // alive for as long as the slices. NumPy does not resize an array that is referred to.
        let rows = unsafe {
            std::mem::transmute::<Observations<'_>, Observations<'static>>(rows.observations()?)
        };
        let block = run(py, work(rows, 0, 1), |control| kmeans::Block::new(rows, control))?;
        Ok(Self { block, rows, _arrays: arrays })
    }

    /// Returns the clusters' weights and means, and the number of changed labels.
    #[pyo3(signature = (centres, moves=Vec::new()))]
    fn step<'py>(
        &mut self,
        py: Python<'py>,
        centres: Floats<'py>,
        moves: Vec<(usize, u32)>,
    ) -> PyResult<((Vector<'py, f64>, Table<'py>), usize)> {
        let centres = centres.matrix()?;
        let (k, columns) = (centres.rows(), centres.columns());
        let (weights, means, changed) = run(py, work(self.rows, k, 1), |control| {
            let (means, changed) = self.block.add_up(centres, &moves, Job::new(control))?;
            Ok((means.weights.to_vec(), memory::collect(means.cells.iter().copied())?, changed))
        })?;
        Ok(((weights.into_pyarray(py), table(py, means, k, columns)?), changed))
    }

    fn labels<'py>(&self, py: Python<'py>) -> Vector<'py, u32> {
        self.block.labels().to_pyarray(py)
    }

    fn inertia(&self, py: Python<'_>) -> PyResult<f64> {
        run(py, work(self.rows, 0, 1), |control| self.block.inertia(control))
    }

    fn distances<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py, f64>> {
        Ok(run(py, work(self.rows, 0, 1), |control| self.block.distances(control))?
            .into_pyarray(py))
    }

    fn plus_plus(
        &mut self,
        py: Python<'_>,
        draws: PyReadonlyArray1<'_, f64>,
        trials: usize,
    ) -> PyResult<Vec<usize>> {
        let draws = slice(&draws)?;
        run(py, work(self.rows, 0, draws.len()), |control| {
            self.block.plus_plus(draws, trials, control)
        })
    }
}

/// Each cluster's weight, and its mean.
type MeanArrays<'py> = (PyReadonlyArray1<'py, f64>, PyReadonlyArray2<'py, f64>);

fn means<'a>((weights, cells): &'a MeanArrays, shape: &[usize]) -> PyResult<Means<'a>> {
    if cells.is_empty() || cells.shape() != shape || weights.len() != shape[0] {
        return Err(PyValueError::new_err("the means and weights do not fit the centres"));
    }
    Ok(Means { weights: slice(weights)?, cells: slice(cells)? })
}

#[pyfunction]
fn merge_means<'py>(
    py: Python<'py>,
    first: MeanArrays<'py>,
    second: MeanArrays<'py>,
) -> PyResult<(Vector<'py, f64>, Table<'py>)> {
    let shape = first.1.shape();
    let (weights, cells) = means(&first, shape)?.merge(means(&second, shape)?);
    Ok((weights.into_pyarray(py), table(py, cells, shape[0], shape[1])?))
}

/// The centres as `metric` needs them, moved to the `means` if there are any.
#[pyfunction]
#[pyo3(signature = (centres, metric, to=None))]
fn next_centres<'py>(
    py: Python<'py>,
    centres: Floats<'py>,
    metric: &str,
    to: Option<MeanArrays<'py>>,
) -> PyResult<Table<'py>> {
    let (centres, metric) = (centres.matrix()?, metric.parse()?);
    let (k, columns) = (centres.rows(), centres.columns());
    let mut cells = kmeans::adopt(centres, columns, metric, Job::new(None))?.into_owned();
    if let Some(to) = &to {
        means(to, &[k, columns])?.move_centres(&mut cells, metric);
    }
    table(py, cells, k, columns)
}

#[pyfunction]
fn refill(
    farthest: Vec<(u32, f64)>,
    sizes: Vec<usize>,
    metric: &str,
) -> PyResult<Vec<(usize, usize)>> {
    Ok(kmeans::refill(&farthest, sizes, metric.parse()?))
}

/// [`kmeans::Race`]. Every call takes the same rows, whose weights have been checked.
#[pyclass(module = "clustrs._clustrs.kmeans")]
struct Race(kmeans::Race);

#[pymethods]
impl Race {
    #[new]
    fn new() -> Self {
        Self(kmeans::Race::default())
    }

    fn add(&mut self, py: Python<'_>, rows: Rows<'_>, drawn: Floats<'_>) -> PyResult<()> {
        let (rows, drawn) = (rows.observations()?, drawn.matrix()?);
        run(py, work(rows, drawn.rows(), 1), |control| self.0.add(rows, drawn, control))
    }

    fn scores<'py>(
        &self,
        py: Python<'py>,
        rows: Rows<'py>,
        draws: PyReadonlyArray1<'py, f64>,
    ) -> PyResult<Vector<'py, f64>> {
        let (rows, draws) = (rows.observations()?, slice(&draws)?);
        Ok(py.detach(|| self.0.scores(rows, draws))?.into_pyarray(py))
    }

    fn weights<'py>(&self, py: Python<'py>, rows: Rows<'py>) -> PyResult<Vector<'py, f64>> {
        Ok(self.0.weights(rows.observations()?).into_pyarray(py))
    }
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Block>()?;
    module.add_class::<Race>()?;
    module.add_function(wrap_pyfunction!(merge_means, module)?)?;
    module.add_function(wrap_pyfunction!(next_centres, module)?)?;
    module.add_function(wrap_pyfunction!(refill, module)?)
}
