//! Putting variables on one scale.
