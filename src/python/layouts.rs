//! Bindings that move cells into another layout.

use bytemuck::Zeroable;
use numpy::ndarray::{ArrayView2, ArrayViewMut2, s};
use numpy::prelude::*;
use numpy::{Element, PyArrayDescr, PyArrayDyn, PyReadonlyArrayDyn, PyUntypedArray};
use pyo3::prelude::*;

use super::arrays::{Floats, slice, table, two_dimensional};
use super::runtime::run;
use crate::Real;
use crate::distance::by_rows::by_rows;
use crate::distance::places::filled_in_parts;
use crate::distance::{self, Cell, Symmetry};
use crate::job::Job;
use crate::matrix::ensure_not_empty;

/// NumPy's boolean. Unlike `bool`, it may hold any byte.
#[derive(Clone, Copy, PartialEq, Zeroable)]
#[repr(transparent)]
struct Truth(u8);

// SAFETY: it has the size of that dtype, and every byte is a value of it.
unsafe impl Element for Truth {
    const IS_COPY: bool = true;

    fn get_dtype(py: Python<'_>) -> Bound<'_, PyArrayDescr> {
        bool::get_dtype(py)
    }

    fn clone_ref(&self, _: Python<'_>) -> Self {
        *self
    }
}

impl Cell for Truth {
    const ROUNDING: f64 = 0.0;

    fn to_f64(self) -> f64 {
        self.0.into()
    }
}

/// The other form of a condensed vector or a square matrix. `None` unless it is one of those, in C
/// order and of a native type of boolean, integer or float.
#[pyfunction]
pub(super) fn squareform<'py>(
    distances: &Bound<'py, PyAny>,
    check: bool,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    fn convert<'py, T: Cell + Element>(
        array: &Bound<'py, PyUntypedArray>,
        check: bool,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let Ok(array) = array.cast::<PyArrayDyn<T>>() else { return Ok(None) };
        let (py, array) = (array.py(), array.try_readonly()?);
        let (cells, symmetry) =
            (slice(&array)?, if check { Symmetry::Check } else { Symmetry::Assume });
        let work = size_of_val(cells);
        Ok(match *array.shape() {
            [_] => {
                let square = run(py, 2 * work, |control| distance::to_square(cells, control))?;
                let rows = square.len().isqrt();
                Some(table(py, square, rows, rows)?.into_any())
            }
            [rows, columns] if rows == columns => {
                let work = if check { 8 * cells.len() } else { work };
                let upper = run(py, work, |control| {
                    distance::to_condensed(cells, rows, symmetry, control)
                })?;
                Some(upper.into_pyarray(py).into_any())
            }
            _ => None,
        })
    }
    let array = distances.cast_exact::<PyUntypedArray>().ok();
    let Some(array) = array.filter(|array| array.is_c_contiguous() && array.is_aligned()) else {
        return Ok(None);
    };
    let convert = match (array.dtype().kind(), array.dtype().itemsize()) {
        (b'f', 8) => convert::<f64>,
        (b'f', 4) => convert::<f32>,
        (b'i', 8) => convert::<i64>,
        (b'i', 4) => convert::<i32>,
        (b'i', 2) => convert::<i16>,
        (b'i', 1) => convert::<i8>,
        (b'u', 8) => convert::<u64>,
        (b'u', 4) => convert::<u32>,
        (b'u', 2) => convert::<u16>,
        (b'u', 1) => convert::<u8>,
        (b'b', _) => convert::<Truth>,
        _ => return Ok(None),
    };
    convert(array, check)
}

/// A C-ordered copy of an aligned table that is not empty, and has any other layout.
#[pyfunction]
pub(super) fn in_rows<'py>(cells: Floats<'py>) -> PyResult<Bound<'py, PyAny>> {
    fn typed<'py, T: Real + Element>(
        array: &PyReadonlyArrayDyn<'py, T>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let given = two_dimensional(array)?;
        let ((rows, columns), len) = (given.dim(), given.len());
        ensure_not_empty(rows, columns)?;
        let copy = run(array.py(), 6 * len, |control| match given.t().to_slice() {
            Some(cells) => by_rows(cells, rows, Job::new(control)),
            None => gathered(given, Job::new(control)),
        })?;
        Ok(table(array.py(), copy, rows, columns)?.into_any())
    }
    match &cells {
        Floats::F32(array) => typed(array),
        Floats::F64(array) => typed(array),
    }
}

fn gathered<T: Real>(given: ArrayView2<T>, job: Job) -> crate::Result<Vec<T>> {
    let columns = given.ncols();
    let step = (4096 / columns + 1) * columns;
    filled_in_parts("a copy of the table by rows", given.len(), step, job, |span, out| {
        let part = given.slice(s![span.start / columns..span.end / columns, ..]);
        ArrayViewMut2::from_shape(part.dim(), out).expect("there are so many cells").assign(&part);
    })
}
