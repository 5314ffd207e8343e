//! Pairwise distances, agglomerative clustering and k-means: SciPy's exact answers, vectorised and
//! threaded.
//!
//! ```
//! use clustrs::{Matrix, distance::Metric, linkage::{Method, linkage}};
//!
//! let cells = [11.0, 10.0, 1.0, 13.0, 13.0, 3.0, 2.0, 4.0, 10.0, 1.0, 3.0, 9.0];
//! let tree = linkage(Matrix::new(&cells, 4, 3)?, &Metric::Cityblock, Method::Complete, None)?;
//! assert_eq!(tree.to_linkage_matrix()[2], [4.0, 5.0, 28.0, 4.0]);
//! # Ok::<(), clustrs::Error>(())
//! ```
//!
//! | Module | For |
//! |---|---|
//! | [`distance`] | Distances under 22 metrics, with or without missing cells |
//! | [`linkage`] | Trees from tables or from distances |
//! | [`tree`] | Cuts, cophenetic distances, leaf order, layout and Newick |
//! | [`kmeans`] | k-means and fuzzy c-means |
//! | [`assess`] | Silhouettes, analysis of variance, new cases and bootstrap support |
//!
//! Input is a borrowed [`Matrix`] of `f32` or `f64`, and is never written to. Bad input gives an
//! [`Error`]. A call runs in the caller's rayon pool, on the widest vectors that the CPU has, and
//! gives the same bits for any number of threads and any vector width. Its last argument is an
//! optional [`Control`], for progress and cancellation.

mod control;
mod error;
mod job;
mod matrix;
mod memory;
mod simd;
mod view;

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
