//! The dendrogram, and everything that walks one.

mod dendrogram;

pub use dendrogram::{Dendrogram, Merge};
