//! Distances over the cells that both rows have.
