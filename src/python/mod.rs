//! The extension module. Its functions convert, detach, call the crate and convert back.

mod arrays;
mod assess;
mod distance;
mod kmeans;
mod layouts;
mod linkage;
mod runtime;
mod scaling;
mod tree;

use numpy::prelude::*;
use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyValueError};
use pyo3::prelude::*;

use crate::Error;

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::OutOfMemory { .. } => PyMemoryError::new_err(error.to_string()),
            Error::Cancelled => PyKeyboardInterrupt::new_err(()),
            _ => PyValueError::new_err(error.to_string()),
        }
    }
}

// The pool registry relies on the GIL to keep `fork` from copying a held lock.
#[pymodule(gil_used = true)]
fn _clustrs(root: &Bound<'_, PyModule>) -> PyResult<()> {
    // rust-numpy sets itself up on first use, and a child forked in the midst of that would hang.
    vec![0.0].into_pyarray(root.py()).try_readonly()?;
    root.add("__version__", env!("CARGO_PKG_VERSION"))?;
    add_submodule(root, "assess", assess::register)?;
    add_submodule(root, "distance", distance::register)?;
    add_submodule(root, "kmeans", kmeans::register)?;
    add_submodule(root, "linkage", linkage::register)?;
    add_submodule(root, "runtime", runtime::register)?;
    add_submodule(root, "scaling", scaling::register)?;
    add_submodule(root, "tree", tree::register)
}

fn add_submodule(
    root: &Bound<'_, PyModule>,
    name: &str,
    register: fn(&Bound<'_, PyModule>) -> PyResult<()>,
) -> PyResult<()> {
    let path = format!("clustrs._clustrs.{name}");
    let module = PyModule::new(root.py(), &path)?;
    register(&module)?;
    root.add(name, &module)?;
    root.py().import("sys")?.getattr("modules")?.set_item(path, module)
}
