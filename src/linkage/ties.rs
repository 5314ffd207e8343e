//! Notices decisions so close that SciPy's rounding or its order of work would settle them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::assemble::Join;
use crate::search::Tolerance;

/// Once this has seen a tie, an engine may return anything: its work is thrown away.
pub(super) struct Ties {
    watching: bool,
    /// Zero unless watching.
    pub tolerance: Tolerance,
    seen: AtomicBool,
}

impl Ties {
    /// Watches for ties within `tolerance`, if there is one.
    pub fn new(tolerance: Option<Tolerance>) -> Self {
        Self {
            watching: tolerance.is_some(),
            tolerance: tolerance.unwrap_or_default(),
            seen: false.into(),
        }
    }

    pub fn is_watching(&self) -> bool {
        self.watching
    }

    pub fn seen(&self) -> bool {
        self.seen.load(Relaxed)
    }

    /// Whether a `rival` no less than `cost` is too close to call.
    #[inline(always)]
    pub fn are_close(&self, cost: f64, rival: f64) -> bool {
        self.watching && rival <= self.tolerance.above(cost)
    }

    #[inline(always)]
    pub fn note(&self, tied: bool) {
        if tied && self.watching {
            self.seen.store(true, Relaxed);
        }
    }

    /// Equal heights leave the order of the tree's rows open, and a blurred one its own value.
    pub fn note_heights(&self, joins: &[Join]) {
        if self.watching {
            let mut heights: Vec<f64> = joins.iter().map(|join| join.height).collect();
            heights.sort_unstable_by(f64::total_cmp);
            self.note(heights.array_windows().any(|&[low, high]| self.are_close(low, high)));
            self.note(heights.first().is_some_and(|&lowest| self.tolerance.blurs(lowest)));
        }
    }
}
