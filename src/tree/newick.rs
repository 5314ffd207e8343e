//! Newick text.
