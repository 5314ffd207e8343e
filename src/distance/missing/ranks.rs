//! Spearman's correlation, with each pair ranked afresh on the columns both have.
//!
//! Each row is sorted once. Its ranks beside another row then follow from counting that row's
//! present cells along the sorted order.

use std::ops::Range;

use fearless_simd::Level;

use super::{Line, is_flat, lanes};
use crate::distance::kernels::Kernel;
use crate::distance::kernels::angle::for_each_run;
use crate::distance::kernels::kendall::distance;
use crate::distance::points::{PANEL, Points};
use crate::distance::tile::Tile;
use crate::simd::dispatch;

/// Features are four planes: 1 for each present cell and 0 for a gap; the present columns in
/// ascending order; and for each column, how many cells are below it and how many not above it.
/// The last three hold integers' bits. The norm is the number of present cells.
pub(super) struct Ranks {
    pub columns: usize,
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
    fn rank(&mut self, rows: &[Sorted], present: &[Line], tile: &Tile) {
        for (own, row) in
            rows.iter().enumerate().take(PANEL).take_while(|_| tile.job.check().is_ok())
        {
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
                lines.iter().map(move |line| line[row % PANEL].to_bits() as u32)
            };
            let runs = plane(2).zip(plane(3)).map(|(low, high)| [low, high]).collect();
            Sorted { order: plane(1).take(points.norms[row] as usize).collect(), runs }
        };
        rows.map(decode).collect()
    }

    /// Sets the tile's distances, a panel by a panel at a time.
    #[inline(always)]
    fn spearman(&self, tile: &mut Tile) {
        let (rows, columns) = (tile.rows.clone(), tile.columns.clone());
        let (top, left) = (rows.start / PANEL * PANEL, columns.start / PANEL * PANEL);
        let down = self.sorted(tile.first, top..rows.end);
        let across = self.sorted(tile.second, left..columns.end);
        let (mut u, mut v) = (PanelRanks::new(self.columns), None);
        for (left, across) in (left..).step_by(PANEL).zip(across.chunks(PANEL)) {
            for (top, down) in (top..).step_by(PANEL).zip(down.chunks(PANEL)) {
                if tile.columns_of(top).start >= left + PANEL {
                    break;
                }
                u.rank(down, &tile.second.panel(left)[..self.columns], tile);
                let is_diagonal = std::ptr::eq(tile.first, tile.second)
                    && (top, down.len()) == (left, across.len());
                let v = if is_diagonal {
                    &u
                } else {
                    let v = v.get_or_insert_with(|| PanelRanks::new(self.columns));
                    v.rank(across, &tile.first.panel(top)[..self.columns], tile);
                    v
                };
                for row in top.max(rows.start)..top + down.len() {
                    if tile.job.check().is_err() {
                        return;
                    }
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
                    tile.set_panel(row, left, &line);
                }
            }
        }
    }
}

impl Kernel for Ranks {
    fn features(&self) -> usize {
        4 * self.columns
    }

    fn cost(&self) -> usize {
        20 * self.columns
    }

    fn rows_at_once(&self) -> usize {
        PANEL
    }

    fn preparation_cost(&self) -> usize {
        120 * self.columns
    }

    fn prepare(&self, cells: &mut [f64], features: &mut [f64], _: Level) -> f64 {
        features.fill(0.0);
        let mut present = 0;
        for_each_run(cells, |low, ties| {
            present = low + ties.len();
            for (place, column) in (low..).zip(ties.iter().map(|pair| pair.1 as usize)) {
                features[column] = 1.0;
                features[self.columns + place] = f64::from_bits(column as u64);
                features[2 * self.columns + column] = f64::from_bits(low as u64);
                features[3 * self.columns + column] = f64::from_bits(present as u64);
            }
        });
        if is_flat(cells, true) { f64::NAN } else { present as f64 }
    }

    fn fill(&self, tile: &mut Tile) {
        dispatch!(tile.job.level, |_| self.spearman(tile));
    }
}
