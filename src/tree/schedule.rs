//! The agglomeration schedule.
