//! Exact nearest-neighbour search.

pub(crate) mod kdtree;
pub(crate) mod screen;
