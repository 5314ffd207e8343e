//! Kendall's tau-b for rows of moderate width, from three bits for each pair of columns.

use std::sync::Arc;

use fearless_simd::{Level, prelude::*};

use super::is_flat;
use crate::distance::kernels::Kernel;
use crate::distance::kernels::binary::add_set_bits;
use crate::distance::kernels::elementary::count;
use crate::distance::kernels::kendall::{self, distance};
use crate::distance::term::{Lanes, Term, term};
use crate::distance::tile::Tile;

/// For wider rows, counting inversions is quicker.
pub(super) const MOST_COLUMNS: usize = 160;

/// The bits say whether the pair's cells differ, whether they rise, and whether both are present.
pub(super) struct Signs {
    /// Packs the pairs that rise and those that fall. A pair with a gap does neither.
    complete: Arc<dyn Kernel>,
}

term!(Agreement<3, 4>, |[untied, discordant, untied_u, untied_v], [u_differ, u_rise, u_present], [v_differ, v_rise, v_present]| {
    let (u_differ, v_differ) = (u_differ.bitcast::<S::u64s>(), v_differ.bitcast::<S::u64s>());
    let opposed = u_rise.bitcast::<S::u64s>() ^ v_rise.bitcast::<S::u64s>();
    [
        add_set_bits::<S>(untied, u_differ & v_differ),
        add_set_bits::<S>(discordant, u_differ & v_differ & opposed),
        add_set_bits::<S>(untied_u, u_differ & v_present.bitcast::<S::u64s>()),
        add_set_bits::<S>(untied_v, v_differ & u_present.bitcast::<S::u64s>()),
    ]
});

impl Signs {
    pub fn new(columns: usize) -> Self {
        Self { complete: kendall::kernel(columns) }
    }

    fn pack(&self, cells: &mut [f64], level: Level) -> Vec<[u64; 2]> {
        let mut words = vec![[0; 2]; self.complete.features() / 2];
        self.complete.prepare(cells, bytemuck::cast_slice_mut(&mut words), level);
        words
    }
}

impl Kernel for Signs {
    fn features(&self) -> usize {
        self.complete.features() / 2 * 3
    }

    fn cost(&self) -> usize {
        2 * self.complete.cost()
    }

    fn preparation_cost(&self) -> usize {
        2 * self.complete.preparation_cost()
    }

    fn prepare(&self, cells: &mut [f64], features: &mut [f64], level: Level) -> f64 {
        let norm = if is_flat(cells, true) { f64::NAN } else { 0.0 };
        // In a row that only rises, the pairs that rise are those that are present.
        let rising =
            cells.iter().zip(0u32..).map(|(&cell, k)| if cell.is_nan() { cell } else { k.into() });
        let present = self.pack(&mut rising.collect::<Vec<f64>>(), level);
        let words = self.pack(cells, level).into_iter().zip(present);
        for (out, ([rise, fall], [present, _])) in features.as_chunks_mut().0.iter_mut().zip(words)
        {
            *out = [rise | fall, rise, present].map(f64::from_bits);
        }
        norm
    }

    fn fill(&self, tile: &mut Tile) {
        tile.sum(Agreement, self.features() / 3);
        tile.finish(|[untied, discordant, u, v], _, _| {
            distance(count(untied) - 2.0 * count(discordant), count(u), count(v))
        });
    }
}
