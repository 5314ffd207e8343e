//! Pairwise distances.

pub(crate) mod condensed;

pub use condensed::Condensed;
