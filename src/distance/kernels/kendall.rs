//! One minus Kendall's tau-b. A row's norm is its number of untied pairs of columns.

use std::sync::Arc;

use fearless_simd::{Level, prelude::*};

use super::binary::add_set_bits;
use super::elementary::count;
use super::inversions::Inversions;
use super::{Kernel, largest_magnitude};
use crate::distance::condensed::pair_count;
use crate::distance::term::{Lanes, Term, term};
use crate::distance::tile::Tile;
use crate::simd::dispatch;

/// For wider rows, counting inversions is quicker.
const MOST_COLUMNS_FOR_SIGNS: usize = 384;

pub(crate) fn kernel(columns: usize) -> Arc<dyn Kernel> {
    if columns <= MOST_COLUMNS_FOR_SIGNS {
        Arc::new(Signs { columns })
    } else {
        Arc::new(Inversions { columns, allows_gaps: false })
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
        dispatch!(level, |_| for (column, &cell) in cells.iter().enumerate() {
            let mut later = &cells[column + 1..];
            while let Some(run) =
                later.split_off(..later.len().min(64 - position % 64)).filter(|run| !run.is_empty())
            {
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
