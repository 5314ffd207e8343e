//! Bindings for [`Scaling`], and for its counterpart on tables in parts.

use numpy::prelude::*;
use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{Floats, Table, Vector, records, slice, table};
use super::runtime::run;
use crate::distance::pooled::Pooled;
use crate::distance::standardize::{ColumnSummary, Moments};
use crate::distance::{Scale, Scaling};
use crate::job::Job;

/// Each column's center, divisor and offset.
fn scales(py: Python<'_>, scaling: Scaling) -> PyResult<Table<'_>> {
    records(py, scaling.columns.iter().map(|scale| [scale.center, scale.divisor, scale.offset]))
}

#[pyfunction]
fn fit<'py>(py: Python<'py>, data: Floats<'py>, how: &str) -> PyResult<Table<'py>> {
    let (data, how) = (data.matrix()?, how.parse()?);
    scales(py, run(py, 16 * data.values().len(), |control| Scaling::fit(data, how, control))?)
}

#[pyfunction]
fn apply<'py>(
    py: Python<'py>,
    data: Floats<'py>,
    scales: PyReadonlyArray2<'py, f64>,
) -> PyResult<Table<'py>> {
    let (data, scales) = (data.matrix()?, slice(&scales)?.as_chunks().0.iter());
    let columns =
        scales.map(|&[center, divisor, offset]| Scale { center, divisor, offset }).collect();
    let work = 16 * data.values().len();
    let cells = run(py, work, |control| Scaling { columns }.apply(data, control))?;
    table(py, cells, data.rows(), data.columns())
}

/// A [`Pooled`] as it travels: each column's least and greatest cell and moments, and the products.
type Summary<'py> = (PyReadonlyArray2<'py, f64>, PyReadonlyArray1<'py, f64>);

fn packed(py: Python<'_>, pooled: Pooled) -> PyResult<(Table<'_>, Vector<'_, f64>)> {
    let columns = pooled.columns.iter().map(|column| {
        let Moments { count, mean, squares } = column.groups[0];
        [column.min, column.max, count, mean, squares]
    });
    Ok((records(py, columns)?, pooled.products.into_pyarray(py)))
}

fn unpacked((columns, products): &Summary) -> PyResult<Pooled> {
    let column = |&[min, max, count, mean, squares]: &[f64; 5]| ColumnSummary {
        groups: vec![Moments { count, mean, squares }],
        ..ColumnSummary::between(min, max)
    };
    let columns: Vec<_> = slice(columns)?.as_chunks().0.iter().map(column).collect();
    if columns.is_empty() || ![0, columns.len().pow(2)].contains(&products.len()) {
        return Err(PyValueError::new_err("this is not the summary of a table"));
    }
    Ok(Pooled { columns, products: slice(products)?.to_vec() })
}

#[pyfunction]
fn summarize<'py>(
    py: Python<'py>,
    data: Floats<'py>,
    with_products: bool,
) -> PyResult<(Table<'py>, Vector<'py, f64>)> {
    let data = data.matrix()?;
    let work = data.values().len().saturating_mul(16 + data.columns());
    packed(py, run(py, work, |control| Pooled::of(data, with_products, Job::new(control)))?)
}

#[pyfunction]
fn merge<'py>(
    py: Python<'py>,
    first: Summary<'py>,
    second: Summary<'py>,
) -> PyResult<(Table<'py>, Vector<'py, f64>)> {
    packed(py, unpacked(&first)?.merge(&unpacked(&second)?))
}

/// What [`fit`] gives for the table that was summarised.
#[pyfunction]
fn fit_summary<'py>(py: Python<'py>, summary: Summary<'py>, how: &str) -> PyResult<Table<'py>> {
    scales(py, unpacked(&summary)?.scaling(how.parse()?))
}

/// A scaling that rounds nothing; and the variances of the scaled table or, given its products, its
/// inverse covariance.
#[pyfunction]
fn estimate<'py>(
    py: Python<'py>,
    summary: Summary<'py>,
) -> PyResult<(Table<'py>, Bound<'py, PyAny>)> {
    let pooled = unpacked(&summary)?;
    let units = records(py, pooled.columns.iter().map(|column| [0.0, column.unit, 0.0]))?;
    if pooled.products.is_empty() {
        return Ok((units, pooled.variances().into_pyarray(py).into_any()));
    }
    let (columns, work) = (pooled.columns.len(), pooled.products.len() * pooled.columns.len());
    let inverse = run(py, work, |control| pooled.inverse_covariance(Job::new(control)))?;
    Ok((units, table(py, inverse, columns, columns)?.into_any()))
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(apply, module)?)?;
    module.add_function(wrap_pyfunction!(estimate, module)?)?;
    module.add_function(wrap_pyfunction!(fit, module)?)?;
    module.add_function(wrap_pyfunction!(fit_summary, module)?)?;
    module.add_function(wrap_pyfunction!(merge, module)?)?;
    module.add_function(wrap_pyfunction!(summarize, module)?)
}
