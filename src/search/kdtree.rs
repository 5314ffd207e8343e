//! A kd-tree for low dimension.
