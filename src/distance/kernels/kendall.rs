//! One minus Kendall's tau-b. A row's norm is its number of untied pairs of columns.

use std::sync::Arc;

use fearless_simd::{Level, dispatch, prelude::*};

use super::binary::add_set_bits;
use super::elementary::count;
use super::{Kernel, largest_magnitude, rank, term};
use crate::distance::condensed::pair_count;
use crate::distance::tile::{Lanes, Term, Tile};

/// Signs take d² / 8 bytes a row, which beyond this width dwarfs the table.
pub(crate) const MOST_COLUMNS_FOR_SIGNS: usize = 1024;

pub(crate) fn kernel(columns: usize) -> Arc<dyn Kernel> {
    if columns <= MOST_COLUMNS_FOR_SIGNS {
        Arc::new(Signs { columns })
    } else {
        Arc::new(Orders { columns })
    }
}

#[inline(always)]
pub(crate) fn distance(concordant_less_discordant: f64, untied_u: f64, untied_v: f64) -> f64 {
    1.0 - (concordant_less_discordant / (untied_u * untied_v).sqrt()).clamp(-1.0, 1.0)
}

fn norm(untied: usize) -> f64 {
    if untied == 0 { f64::NAN } else { untied as f64 }
}

/// One bit for each pair of columns that rises and one for each that falls: O(d² / 64) a pair.
struct Signs {
    columns: usize,
}

term!(Concordance<2, 2>, |[concordant, discordant], [u_up, u_down], [v_up, v_down]| {
    let (u_up, u_down) = (u_up.bitcast::<S::u64s>(), u_down.bitcast::<S::u64s>());
    let (v_up, v_down) = (v_up.bitcast::<S::u64s>(), v_down.bitcast::<S::u64s>());
    [
        add_set_bits::<S>(concordant, (u_up & v_up) | (u_down & v_down)),
        add_set_bits::<S>(discordant, (u_up & v_down) | (u_down & v_up)),
    ]
});

impl Kernel for Signs {
    fn features(&self) -> usize {
        2 * pair_count(self.columns).div_ceil(64)
    }

    fn cost(&self) -> usize {
        3 * self.features()
    }

    fn preparation_cost(&self) -> usize {
        32 * self.features()
    }

    fn prepare(&self, cells: &mut [f64], features: &mut [f64], level: Level) -> f64 {
        let words = bytemuck::cast_slice_mut::<f64, [u64; 2]>(features);
        words.fill([0; 2]);
        let mut position = 0;
        dispatch!(level, _ => for (column, &cell) in cells.iter().enumerate() {
            let mut later = &cells[column + 1..];
            while let Some(run) = later.split_off(..later.len().min(64 - position % 64)).filter(|run| !run.is_empty()) {
                let [up, down] = &mut words[position / 64];
                for (&other, bit) in run.iter().zip(position as u64 % 64..) {
                    *up |= u64::from(other > cell) << bit;
                    *down |= u64::from(other < cell) << bit;
                }
                position += run.len();
            }
        });
        let untied = words.iter().map(|[up, down]| (up | down).count_ones() as usize).sum();
        if largest_magnitude(cells).is_nan() { f64::NAN } else { norm(untied) }
    }

    fn fill(&self, tile: &mut Tile) {
        tile.sum(Concordance, self.features() / 2);
        tile.finish(|[concordant, discordant], u, v| {
            distance(count(concordant) - count(discordant), u, v)
        });
    }
}

/// Each row's ranks and the order that sorts it: O(d log d) a pair.
struct Orders {
    columns: usize,
}

impl Kernel for Orders {
    fn features(&self) -> usize {
        2 * self.columns
    }

    fn cost(&self) -> usize {
        200 * self.columns
    }

    fn preparation_cost(&self) -> usize {
        self.cost()
    }

    fn prepare(&self, cells: &mut [f64], features: &mut [f64], _: Level) -> f64 {
        features.fill(0.0);
        if largest_magnitude(cells).is_nan() {
            return f64::NAN;
        }
        rank(cells);
        let (ranks, order) = features.split_at_mut(self.columns);
        // The floor of a mean rank lies inside its run of ties, so it keeps the runs apart.
        ranks.iter_mut().zip(&*cells).for_each(|(rank, cell)| *rank = cell.floor() - 1.0);
        order.iter_mut().zip(0..).for_each(|(to, column)| *to = f64::from(column));
        order.sort_unstable_by_key(|&column| ranks[column as usize] as usize);
        let ties = order.chunk_by(|&a, &b| ranks[a as usize] == ranks[b as usize]);
        norm(pair_count(self.columns) - ties.map(|run| pair_count(run.len())).sum::<usize>())
    }

    fn fill(&self, tile: &mut Tile) {
        let (first, second, left) = (tile.first, tile.second, tile.columns.start);
        let integers =
            |features: &mut dyn Iterator<Item = f64>| features.map(|value| value as u32).collect();
        let ranks: Vec<Vec<u32>> = tile
            .columns
            .clone()
            .map(|column| integers(&mut second.features_of(column).take(self.columns)))
            .collect();
        let (mut loaded, mut u) = (None, Vec::new());
        let mut seen = RankCounts::default();
        tile.repair(
            |_, _, _| true,
            |row, column| {
                if loaded.replace(row) != Some(row) {
                    u = integers(&mut first.features_of(row));
                }
                let ((u_ranks, order), v_ranks) = (u.split_at(self.columns), &ranks[column - left]);
                seen.clear(self.columns);
                let mut balance = 0;
                for ties in order.chunk_by(|&a, &b| u_ranks[a as usize] == u_ranks[b as usize]) {
                    let v = ties.iter().map(|&column| v_ranks[column as usize] as usize);
                    balance += v.clone().map(|rank| seen.below_less_above(rank)).sum::<i64>();
                    v.for_each(|rank| seen.insert(rank));
                }
                distance(balance as f64, first.norms[row], second.norms[column])
            },
        );
    }
}

/// A multiset of ranks, as a tree of sixteen-way prefix sums: no step depends on a branch.
#[derive(Default)]
pub(crate) struct RankCounts {
    /// For each node and child, the items under earlier children less those under later ones.
    levels: Vec<Vec<[i32; 16]>>,
}

impl RankCounts {
    pub fn clear(&mut self, ranks: usize) {
        let depth = ranks.ilog2() as usize / 4 + 1;
        self.levels.resize(depth, Vec::new());
        for (level, nodes) in self.levels.iter_mut().enumerate() {
            nodes.clear();
            nodes.resize((ranks >> (4 * level + 4)) + 1, [0; 16]);
        }
    }

    pub fn insert(&mut self, mut rank: usize) {
        const STEP: [i32; 31] = {
            let (mut step, mut child) = ([0; 31], 0);
            while child < 31 {
                step[child] = (child as i32 - 15).signum();
                child += 1;
            }
            step
        };
        for nodes in &mut self.levels {
            nodes[rank / 16]
                .iter_mut()
                .zip(&STEP[15 - rank % 16..][..16])
                .for_each(|(sum, step)| *sum += step);
            rank /= 16;
        }
    }

    pub fn below_less_above(&self, rank: usize) -> i64 {
        let ranks = self.levels.iter().zip((0..).map(|level| rank >> (4 * level)));
        ranks.map(|(nodes, rank)| i64::from(nodes[rank / 16][rank % 16])).sum()
    }
}
