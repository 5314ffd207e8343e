//! Pairwise distances, agglomerative clustering and k-means.

mod control;
mod error;
mod job;
mod matrix;
mod memory;

pub mod assess;
pub mod distance;
pub mod kmeans;
pub mod linkage;
mod search;
pub mod tree;

#[cfg(feature = "python")]
mod python;

pub use control::{Control, Progress, SimdLevel};
pub use error::{Error, Result};
pub use matrix::{Matrix, Real, Values};
