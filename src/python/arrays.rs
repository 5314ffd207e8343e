//! NumPy arrays in and out. What cannot be read as it is, `clustrs._arrays` converts first.

use numpy::ndarray::{ArrayView2, Dimension};
use numpy::prelude::*;
use numpy::{
    Element, PyArray1, PyArray2, PyArrayDyn, PyReadonlyArray, PyReadonlyArrayDyn, PyUntypedArray,
};
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyList};

use crate::view::{Strided, View};
use crate::{Matrix, Real, Values};

pub(super) type Vector<'py, T> = Bound<'py, PyArray1<T>>;
pub(super) type Table<'py, T = f64> = Bound<'py, PyArray2<T>>;

/// The most cells that are copied here, without the checks for memory and interrupts.
const SMALL_TABLE: usize = 10_000;

/// A float32 or float64 array, borrowed.
pub(super) enum Floats<'py> {
    F32(PyReadonlyArrayDyn<'py, f32>),
    F64(PyReadonlyArrayDyn<'py, f64>),
}

impl<'py> FromPyObject<'_, 'py> for Floats<'py> {
    type Error = PyErr;

    fn extract(array: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(match array.cast::<PyArrayDyn<f64>>() {
            Ok(doubles) => Self::F64(doubles.try_readonly()?),
            Err(_) => Self::F32(array.extract()?),
        })
    }
}

impl<'py> Floats<'py> {
    /// The array, if it is a plain one with that many dimensions and needs no conversion.
    pub fn plain(array: &Bound<'py, PyAny>, dimensions: usize) -> Option<Self> {
        let array = array.cast_exact::<PyUntypedArray>().ok()?;
        (array.ndim() == dimensions && array.is_c_contiguous() && array.is_aligned())
            .then(|| array.extract().ok())?
    }

    /// A [`plain`](Self::plain) table, or a copy of a small one of any real type and layout, or of
    /// lists of numbers.
    pub fn small_table(array: &Bound<'py, PyAny>) -> Option<Self> {
        let py = array.py();
        let copy = match array.cast_exact::<PyUntypedArray>() {
            Ok(table) => {
                if let Some(plain) = Self::plain(array, 2) {
                    return Some(plain);
                }
                let is_real = matches!(table.dtype().kind(), b'b' | b'i' | b'u' | b'f');
                (is_real && table.ndim() == 2 && table.len() <= SMALL_TABLE).then_some(())?;
                let doubles = (numpy::dtype::<f64>(py), intern!(py, "C"));
                table.call_method1(intern!(py, "astype"), doubles).ok()?
            }
            Err(_) => table_of_lists(array.cast_exact().ok()?)?.into_any(),
        };
        copy.extract().ok()
    }

    /// The array, if it is a plain table of any layout, not empty, that needs no conversion.
    pub fn strided(array: &Bound<'py, PyAny>) -> Option<Self> {
        let array = array.cast_exact::<PyUntypedArray>().ok()?;
        (array.ndim() == 2
            && !array.is_empty()
            && array.is_aligned()
            && array.dtype().kind() == b'f')
            .then(|| array.extract().ok())?
    }

    /// The table of an array that is aligned.
    pub fn view(&self) -> PyResult<View<'_>> {
        Ok(match self {
            Self::F32(array) => View::F32(Strided::of_array(two_dimensional(array)?)),
            Self::F64(array) => View::F64(Strided::of_array(two_dimensional(array)?)),
        })
    }

    pub fn values(&self) -> PyResult<Values<'_>> {
        Ok(match self {
            Self::F32(array) => Values::F32(slice(array)?),
            Self::F64(array) => Values::F64(slice(array)?),
        })
    }

    pub fn matrix(&self) -> PyResult<Matrix<'_>> {
        match self {
            Self::F32(array) => matrix(array),
            Self::F64(array) => matrix(array),
        }
    }
}

pub(super) fn is_number(value: &Bound<'_, PyAny>) -> bool {
    value.is_exact_instance_of::<PyFloat>() || value.is_exact_instance_of::<PyInt>()
}

fn table_of_lists<'py>(rows: &Bound<'py, PyList>) -> Option<Table<'py>> {
    let columns = rows.get_item(0).ok()?.cast_exact::<PyList>().ok()?.len();
    let len = rows.len().checked_mul(columns).filter(|&len| len <= SMALL_TABLE)?;
    let mut cells = Vec::with_capacity(len);
    for row in rows {
        for cell in row.cast_exact::<PyList>().ok().filter(|row| row.len() == columns)? {
            cells.push(is_number(&cell).then(|| cell.extract().ok())??);
        }
    }
    table(rows.py(), cells, rows.len(), columns).ok()
}

fn matrix<'a, T: Element + Real>(array: &'a PyReadonlyArrayDyn<'_, T>) -> PyResult<Matrix<'a>> {
    let &[rows, columns] = array.shape() else {
        return Err(PyValueError::new_err("a 2-dimensional array is required"));
    };
    Ok(Matrix::new(slice(array)?, rows, columns)?)
}

pub(super) fn two_dimensional<'a, T: Element>(
    array: &'a PyReadonlyArrayDyn<'_, T>,
) -> PyResult<ArrayView2<'a, T>> {
    array.as_array().into_dimensionality().map_err(|error| PyValueError::new_err(error.to_string()))
}

/// The array's cells in row-major order. `as_slice` alone would accept Fortran order too.
pub(super) fn slice<'a, T: Element, D: Dimension>(
    array: &'a PyReadonlyArray<'_, T, D>,
) -> PyResult<&'a [T]> {
    if array.is_empty() {
        return Ok(&[]);
    }
    if !array.is_c_contiguous() {
        return Err(PyValueError::new_err("a C-contiguous array is required"));
    }
    Ok(array.as_slice()?)
}

/// Hands `cells` to NumPy as a table, without a copy.
pub(super) fn table<T: Element>(
    py: Python<'_>,
    cells: Vec<T>,
    rows: usize,
    columns: usize,
) -> PyResult<Table<'_, T>> {
    let cells = numpy::ndarray::Array2::from_shape_vec((rows, columns), cells);
    Ok(cells.map_err(|error| PyValueError::new_err(error.to_string()))?.into_pyarray(py))
}

/// The same for rows of one length.
pub(super) fn records<T: Element, const N: usize>(
    py: Python<'_>,
    rows: impl IntoIterator<Item = [T; N]>,
) -> PyResult<Table<'_, T>> {
    let rows = Vec::from_iter(rows);
    let count = rows.len();
    table(py, rows.into_flattened(), count, N)
}
