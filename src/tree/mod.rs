//! The dendrogram, and everything that walks one.

mod cophenetic;
mod cut;
mod dendrogram;
mod flat;
mod inconsistency;
mod layout;
mod newick;
mod ordering;
mod schedule;

pub use cut::{Cuts, same_groups};
pub use dendrogram::{Dendrogram, Merge};
pub use flat::{Criterion, Leader};
pub use inconsistency::Inconsistency;
pub use layout::{ChildOrder, Hidden, Layout, LayoutOptions, Link, Tip, Truncation};
pub use newick::NewickOptions;
pub use schedule::{Coefficient, Stage};

/// A power of two that brings numbers up to `largest` to where their squares and long sums neither
/// overflow nor underflow. It is 1 for all ordinary data.
fn safe_scale(largest: f64) -> f64 {
    match largest {
        1e120.. => 2f64.powi(-600),
        ..1e-120 => 2f64.powi(600),
        _ => 1.0,
    }
}
