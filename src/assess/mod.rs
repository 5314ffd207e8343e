//! Clusters incomplete tables, judges a clustering, and extends it to new rows.
//!
//! A NaN cell is a missing value throughout. Labels are any numbers, one for each row.

mod anova;
mod assign;
mod bootstrap;
mod groups;
mod hclust;
mod multiscale;
mod silhouette;

pub use anova::{Anova, Dispersion, anova, dispersion};
pub use assign::{Assignment, assign};
pub use bootstrap::{Bootstrap, Resampling, bootstrap};
pub use hclust::hclust;
pub use multiscale::{SampleSize, Support};
pub use silhouette::{Silhouette, silhouette, silhouette_condensed};
