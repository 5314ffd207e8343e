//! Judging a clustering: silhouettes, analysis of variance and bootstrap support.
