//! Pairwise distances.
//!
//! The lanes of a vector hold different points, never different columns of one point. Each pair is
//! therefore summed in SciPy's order whatever the vector width, and gives SciPy's bits.
//!
//! A [`Metric`] is fitted to the tables as a *kernel*, which prepares each row once and then fills
//! *tiles* of distances. Jobs of very few pairs, the searches of linkage, and k-means have sums
//! of their own; all else consumes tiles.

#[cfg(feature = "python")]
pub(crate) mod by_rows;
pub(crate) mod condensed;
mod covariance;
pub(crate) mod defined;
pub(crate) mod direct;
pub(crate) mod gram;
pub(crate) mod kernels;
mod metric;
pub(crate) mod missing;
pub(crate) mod pairwise;
pub(crate) mod places;
pub(crate) mod points;
#[cfg(feature = "python")]
pub(crate) mod pooled;
pub(crate) mod spread;
pub(crate) mod square;
pub(crate) mod standardize;
pub(crate) mod term;
pub(crate) mod tile;
pub(crate) mod whiten;

pub use condensed::Condensed;
pub use metric::Metric;
pub use missing::pairwise_complete;
pub use pairwise::{cdist, cdist_into, pdist, pdist_into};
pub use square::{Cell, Symmetry, to_condensed, to_square};
pub use standardize::{Scale, Scaling, Standardization};
pub use whiten::{Whitened, whiten};
