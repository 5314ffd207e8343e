//! Low-precision distances with a proven error bound.
