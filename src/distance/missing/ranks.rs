//! Spearman's and Kendall's correlations, with each pair ranked afresh on the columns both have.
//!
//! Each row is sorted once. Its ranks beside another row then follow from counting that row's
//! present cells along the sorted order.

use std::ops::Range;

use fearless_simd::{Level, dispatch};

use super::{Line, is_flat, lanes, store};
use crate::distance::kernels::Kernel;
use crate::distance::kernels::kendall::{RankCounts, distance};
use crate::distance::points::{PANEL, Points};
use crate::distance::tile::Tile;

/// Features are four planes: 1 for each present cell and 0 for a gap; the present columns in
/// ascending order; and for each column, how many cells are below it and how many not above it.
/// The norm is the number of present cells.
pub(super) struct Ranks {
    pub columns: usize,
    pub kendall: bool,
}

/// One row's features as integers.
struct Sorted {
    order: Vec<u32>,
    /// Each column's run of ties, as places in `order`. Empty for a gap.
    runs: Vec<[u32; 2]>,
}

/// Twice the ranks, less one, of a panel's rows beside each row of another panel.
struct PanelRanks {
    /// By column, own row and other row. 0 where either row has a gap.
    ranks: Vec<[Line; PANEL]>,
    squares: [Line; PANEL],
    shared: [Line; PANEL],
    counts: Vec<Line>,
}

impl PanelRanks {
    fn new(columns: usize) -> Self {
        let (line, square) = ([0.0; PANEL], [[0.0; PANEL]; PANEL]);
        Self {
            ranks: vec![square; columns],
            squares: square,
            shared: square,
            counts: vec![line; columns + 1],
        }
    }

    #[inline(always)]
    fn rank(&mut self, rows: &[Sorted], present: &[Line]) {
        for (own, row) in rows.iter().enumerate().take(PANEL) {
            let (mut count, mut squares) = ([0.0; PANEL], [0.0; PANEL]);
            for (&column, so_far) in row.order.iter().zip(&mut self.counts[1..]) {
                count = lanes(|lane| count[lane] + present[column as usize][lane]);
                *so_far = count;
            }
            for ((&[low, high], present), ranks) in
                row.runs.iter().zip(present).zip(&mut self.ranks)
            {
                let (low, high) = (self.counts[low as usize], self.counts[high as usize]);
                let rank = lanes(|lane| (low[lane] + high[lane]) * present[lane]);
                squares = lanes(|lane| squares[lane] + rank[lane] * rank[lane]);
                ranks[own] = rank;
            }
            (self.shared[own], self.squares[own]) = (count, squares);
        }
    }
}

impl Ranks {
    fn sorted(&self, points: &Points, rows: Range<usize>) -> Vec<Sorted> {
        let decode = |row: usize| {
            let plane = |plane: usize| {
                let lines = &points.panel(row)[plane * self.columns..][..self.columns];
                lines.iter().map(move |line| line[row % PANEL] as u32)
            };
            let runs = plane(2).zip(plane(3)).map(|(low, high)| [low, high]).collect();
            Sorted { order: plane(1).take(points.norms[row] as usize).collect(), runs }
        };
        rows.map(decode).collect()
    }

    /// The tile's distances, row by row, a panel by a panel at a time.
    #[inline(always)]
    fn spearman(&self, tile: &Tile) -> Vec<f64> {
        let (rows, columns) = (&tile.rows, &tile.columns);
        let (top, left) = (rows.start / PANEL * PANEL, columns.start / PANEL * PANEL);
        let down = self.sorted(tile.first, top..rows.end);
        let across = self.sorted(tile.second, left..columns.end);
        let (mut u, mut v) = (PanelRanks::new(self.columns), PanelRanks::new(self.columns));
        let mut distances = vec![0.0; rows.len() * columns.len()];
        for (left, across) in (left..).step_by(PANEL).zip(across.chunks(PANEL)) {
            for (top, down) in (top..).step_by(PANEL).zip(down.chunks(PANEL)) {
                if tile.columns_of(top).start >= left + PANEL {
                    break;
                }
                u.rank(down, &tile.second.panel(left)[..self.columns]);
                v.rank(across, &tile.first.panel(top)[..self.columns]);
                for row in top.max(rows.start)..top + down.len() {
                    let (own, mut products) = (row % PANEL, [0.0; PANEL]);
                    for (u, v) in u.ranks.iter().zip(&v.ranks) {
                        products = lanes(|lane| products[lane] + u[own][lane] * v[lane][own]);
                    }
                    // These are whole numbers, and m ranks of this kind have mean m.
                    let line = lanes(|lane| {
                        let mean_part = u.shared[own][lane].powi(3);
                        let spreads =
                            (u.squares[own][lane] - mean_part, v.squares[lane][own] - mean_part);
                        distance(products[lane] - mean_part, spreads.0, spreads.1)
                    });
                    for column in left.max(columns.start)..left + across.len() {
                        let place = (row - rows.start) * columns.len() + column - columns.start;
                        distances[place] = line[column % PANEL];
                    }
                }
            }
        }
        distances
    }

    fn fill_kendall(&self, tile: &mut Tile) {
        let (top, left) = (tile.rows.start, tile.columns.start);
        let down = self.sorted(tile.first, tile.rows.clone());
        let across = self.sorted(tile.second, tile.columns.clone());
        let (mut seen, mut equal) = (RankCounts::default(), vec![0; self.columns]);
        let pair = |row: usize, column: usize| {
            let (u, v) = (&down[row - top], &across[column - left]);
            seen.clear(self.columns);
            equal.fill(0);
            let (mut balance, mut count, mut untied_u, mut untied_v) = (0, 0i64, 0, 0);
            for ties in u.order.chunk_by(|&a, &b| u.runs[a as usize] == u.runs[b as usize]) {
                let runs = ties.iter().map(|&column| v.runs[column as usize]);
                let ranks = runs.filter(|[low, high]| low < high).map(|[low, _]| low as usize);
                balance += ranks.clone().map(|rank| seen.below_less_above(rank)).sum::<i64>();
                let below = count;
                for rank in ranks {
                    seen.insert(rank);
                    untied_u += below;
                    untied_v += count - equal[rank];
                    equal[rank] += 1;
                    count += 1;
                }
            }
            distance(balance as f64, untied_u as f64, untied_v as f64)
        };
        tile.repair(|_, _, _| true, pair);
    }
}

impl Kernel for Ranks {
    fn features(&self) -> usize {
        4 * self.columns
    }

    fn cost(&self) -> usize {
        self.columns * if self.kendall { 200 } else { 20 }
    }

    fn preparation_cost(&self) -> usize {
        60 * self.columns
    }

    fn prepare(&self, cells: &mut [f64], features: &mut [f64], _: Level) -> f64 {
        features.fill(0.0);
        let mut order: Vec<usize> = (0..cells.len()).filter(|&k| !cells[k].is_nan()).collect();
        order.sort_unstable_by(|&a, &b| cells[a].total_cmp(&cells[b]));
        let mut low = 0;
        for ties in order.chunk_by(|&a, &b| cells[a] == cells[b]) {
            for (place, &column) in (low..).zip(ties) {
                features[column] = 1.0;
                features[self.columns + place] = column as f64;
                features[2 * self.columns + column] = low as f64;
                features[3 * self.columns + column] = (low + ties.len()) as f64;
            }
            low += ties.len();
        }
        if is_flat(cells, true) { f64::NAN } else { order.len() as f64 }
    }

    fn fill(&self, tile: &mut Tile) {
        if self.kendall {
            return self.fill_kendall(tile);
        }
        let distances = dispatch!(tile.level, _ => self.spearman(tile));
        store(tile, &distances);
    }
}
