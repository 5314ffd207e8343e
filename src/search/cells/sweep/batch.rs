//! Screens one batch of sites against blocks, and offers what the bounds leave open.

use std::sync::atomic::Ordering::Relaxed;

use fearless_simd::{f32x16, i32x16, prelude::*};

use super::{BATCH, Costs, LOOSEN, Sweep};
use crate::Result;
use crate::job::Job;
use crate::search::screen::{EMPTY, PANEL};
use crate::search::shortlist::Labels;
use crate::search::{NONE, Sites};
use crate::simd::{dispatch, set_bits};

pub(super) struct Batch {
    pub len: usize,
    sites: [u32; BATCH],
    slots: [u32; BATCH],
    pub cells: [u32; BATCH],
    shapes: Shapes,
}

/// The shapes and limits of a batch's sites, in code units.
struct Shapes {
    gains: [f32; BATCH],
    spreads: [f32; BATCH],
    limits: [f32; BATCH],
    /// Codes are up to `blur` nearer than their sites, and `(√g + blur)² ≤ g stretch + slack`.
    stretches: [f32; BATCH],
    slacks: [f32; BATCH],
}

impl<T: Sites, const K: usize> Sweep<'_, T, K> {
    pub(super) fn batch(&self, wanted: &[u32]) -> Batch {
        let (layout, zeros) = (&self.index.layout, [0.0; BATCH]);
        let mut batch = Batch {
            len: wanted.len(),
            sites: [NONE; BATCH],
            slots: [0; BATCH],
            cells: [NONE; BATCH],
            shapes: Shapes {
                gains: zeros,
                spreads: zeros,
                limits: zeros,
                stretches: zeros,
                slacks: zeros,
            },
        };
        for (at, &site) in wanted.iter().enumerate() {
            let slot = self.index.slots[site as usize] as usize;
            (batch.sites[at], batch.slots[at]) = (site, slot as u32);
            batch.cells[at] = layout.blocks[layout.homes[slot / PANEL] as usize].cell as u32;
            batch.shapes.gains[at] = layout.gains.as_flattened()[slot];
            batch.shapes.spreads[at] = layout.spreads.as_flattened()[slot];
            self.set_limit(&mut batch.shapes, at, self.lists.lock(site).bound);
        }
        batch
    }

    #[inline(always)]
    fn set_limit(&self, batch: &mut Shapes, at: usize, bound: f64) {
        let (limit, blur) = (self.index.in_code_units(bound) * LOOSEN, self.index.blur);
        // Any trade is valid. This one is tight for a site like this one, at the limit.
        let trade = (blur / (2.0 * limit * batch.gains[at]).sqrt()).clamp(1e-4, 1.0);
        batch.limits[at] = limit;
        (batch.stretches[at], batch.slacks[at]) =
            (LOOSEN + trade, blur * blur * (LOOSEN + 1.0 / trade));
    }

    /// Screens each block against those of the batch's `members` whose bits come with it.
    #[inline(never)]
    pub(super) fn visit(
        &self,
        batch: &mut Batch,
        members: u64,
        blocks: &mut dyn Iterator<Item = (usize, u64)>,
        job: Job,
    ) -> Result<()> {
        let layout = &self.index.layout;
        dispatch!(job.level, |simd| {
            // From each member to each pivot of one panel of pivots.
            let (mut loaded, mut from_pivots) = (usize::MAX, [[0.0; BATCH]; PANEL]);
            for (index, asking) in blocks {
                let block = &layout.blocks[index];
                if std::mem::replace(&mut loaded, block.cell / PANEL) != block.cell / PANEL {
                    self.measure_pivots(simd, batch, members, loaded, &mut from_pivots);
                }
                let active = asking
                    & self.within_reach(simd, batch, index, &from_pivots[block.cell % PANEL]);
                if active != 0 {
                    job.check()?;
                    for panel in block.panels.clone() {
                        self.screen(simd, batch, active, panel);
                    }
                }
            }
            Ok(())
        })
    }

    #[inline(always)]
    fn measure_pivots<S: Simd>(
        &self,
        simd: S,
        batch: &Batch,
        members: u64,
        panel: usize,
        distances: &mut [[f32; BATCH]; PANEL],
    ) {
        let pivots = self.index.layout.pivots.panel(panel);
        self.for_each_tile(
            simd,
            &batch.sites,
            members,
            pivots,
            #[inline(always)]
            |at, squares| {
                let roots = squares.to_float::<f32x16<S>>().sqrt();
                distances
                    .iter_mut()
                    .zip(roots.to_array())
                    .for_each(|(distances, root)| distances[at] = root);
            },
        );
    }

    #[inline(always)]
    fn for_each_tile<S: Simd>(
        &self,
        simd: S,
        sites: &[u32; BATCH],
        mut members: u64,
        panel: &[[i32; PANEL]],
        mut consume: impl FnMut(usize, i32x16<S>),
    ) {
        let code = |at: usize| self.index.codes.code(sites[at % BATCH] as usize);
        while members != 0 {
            let (mut group, mut squares) = ([0; 4], [i32x16::splat(simd, 0); 4]);
            let len = members.count_ones().min(4) as usize;
            group[0] = members.trailing_zeros() as usize;
            for at in 1..4 {
                members &= members.wrapping_sub(1);
                group[at] = if members == 0 { group[0] } else { members.trailing_zeros() as usize };
            }
            members &= members.wrapping_sub(1);
            if len == 1 {
                [squares[0]] = self.index.quantiser.squares(simd, [code(group[0])], panel);
            } else {
                squares = self.index.quantiser.squares(
                    simd,
                    [code(group[0]), code(group[1]), code(group[2]), code(group[3])],
                    panel,
                );
            }
            for at in 0..len {
                consume(group[at] % BATCH, squares[at]);
            }
        }
    }

    /// The most that two centres can be apart, squared, if their cost is within `limit`.
    #[inline(always)]
    fn reach<S: Simd>(
        &self,
        limit: f32x16<S>,
        gains: [f32x16<S>; 2],
        spreads: f32x16<S>,
    ) -> f32x16<S> {
        let gain = gains[0] + gains[1];
        match self.sites.is_pooled() {
            true => (limit * (gain / (gains[0] * gains[1]) - 1.0) * 0.5 - spreads) * gain,
            false => limit * gain - spreads,
        }
    }

    #[inline(always)]
    fn within_reach<S: Simd>(
        &self,
        simd: S,
        batch: &Batch,
        index: usize,
        from_pivot: &[f32; BATCH],
    ) -> u64 {
        if self.sites.is_pooled() {
            return u64::MAX;
        }
        let block = &self.index.layout.blocks[index];
        let block_limit = self.block_limits.get(index).copied();
        let block_limit = block_limit.unwrap_or(if self.is_mutual() { f32::INFINITY } else { 0.0 });
        let mut beyond = 0;
        for start in (0..batch.len).step_by(PANEL) {
            let load =
                |values: &[f32; BATCH]| f32x16::from_slice(simd, &values[start..start + PANEL]);
            let distance = load(from_pivot);
            let gap = (distance - block.outer).max(-distance + block.inner);
            let gap = (gap - (self.index.blur + 0.02)).max(0.0);
            let gains = [load(&batch.shapes.gains), f32x16::splat(simd, block.most_gain)];
            let reach = self.reach(
                load(&batch.shapes.limits).max(block_limit),
                gains,
                load(&batch.shapes.spreads) + block.least_spread,
            );
            beyond |= (gap * gap).simd_gt(reach * LOOSEN).to_bitmask() << start;
        }
        !beyond
    }

    #[inline(always)]
    fn screen<S: Simd>(&self, simd: S, batch: &mut Batch, mut active: u64, panel: usize) {
        let layout = &self.index.layout;
        if self.is_mutual() {
            let before_end = batch.slots[..batch.len]
                .partition_point(|&slot| (slot as usize) < (panel + 1) * PANEL);
            active &= u64::MAX.checked_shr(64 - before_end as u32).unwrap_or(0);
        }
        let gains = f32x16::load_array_ref(simd, &layout.gains[panel]);
        let spreads = f32x16::load_array_ref(simd, &layout.spreads[panel]);
        let mut limits = f32x16::load_array(simd, self.panel_limits(panel));
        // The limits between one label and those of the panel: minus infinity for its own.
        let (mut limited, mut label_limits) = (NONE, f32x16::splat(simd, f32::INFINITY));
        let (sites, batch) = (&batch.sites, &mut batch.shapes);
        self.for_each_tile(
            simd,
            sites,
            active,
            layout.panels.panel(panel),
            #[inline(always)]
            |at, squares| {
                if let Costs::Labelled(labels) = self.costs
                    && std::mem::replace(&mut limited, labels.by_site[sites[at] as usize])
                        != limited
                {
                    label_limits =
                        f32x16::load_array(simd, self.label_limits(labels, limited, panel));
                }
                let limit = limits.max(batch.limits[at]).min(label_limits);
                let reach = self.reach(
                    limit,
                    [f32x16::splat(simd, batch.gains[at]), gains],
                    spreads + batch.spreads[at],
                );
                let beyond = squares
                    .to_float::<f32x16<S>>()
                    .simd_gt(reach * batch.stretches[at] + batch.slacks[at]);
                if !beyond.all_true() {
                    let open = !beyond.to_bitmask() & squares.simd_lt(EMPTY).to_bitmask();
                    self.settle(simd, (sites[at], at), batch, panel, open, squares.as_array());
                    (limits, limited) = (f32x16::load_array(simd, self.panel_limits(panel)), NONE);
                }
            },
        );
    }

    fn label_limits(&self, labels: &Labels, own: u32, panel: usize) -> [f32; PANEL] {
        self.panel_labels[panel].map(|label| match label == own {
            true => f32::NEG_INFINITY,
            false => self.index.in_code_units(labels.limit(own, label)) * LOOSEN,
        })
    }

    /// Offers one of the batch the `open` lanes of a panel, and the reverse.
    #[inline(never)]
    fn settle<S: Simd>(
        &self,
        simd: S,
        (site, at): (u32, usize),
        batch: &mut Shapes,
        panel: usize,
        open: u64,
        squares: &[i32; PANEL],
    ) {
        let own_slot = self.index.slots[site as usize] as usize;
        simd.vectorize(#[inline(always)] || for lane in set_bits(open).map(|lane| lane % PANEL) {
            let (slot, other) = (panel * PANEL + lane, self.index.layout.sites[panel][lane]);
            if slot == own_slot || (self.is_mutual() && slot < own_slot) {
                continue;
            }
            let cost = match self.costs {
                Costs::Bounded => self.least_cost(site, other, squares[lane]),
                _ => self.sites.cost(site, other, f64::INFINITY),
            };
            if matches!(self.costs, Costs::Labelled(labels) if !labels.admit(site, other, cost)) {
                continue;
            }
            let rough = self.index.in_code_units(cost);
            if rough <= batch.limits[at] {
                let bound = self.offer(site, own_slot, other, cost);
                self.set_limit(batch, at, bound);
            }
            let limit = self.slot_limits.get(panel).map(|limits| limits[lane].load(Relaxed));
            if limit.is_some_and(|limit| rough <= f32::from_bits(limit)) {
                self.offer(other, slot, site, cost);
            }
        });
    }

    /// A lower bound on the cost of two sites whose codes are this far apart, squared.
    #[inline(always)]
    fn least_cost(&self, a: u32, b: u32, squared: i32) -> f64 {
        let gap =
            (f64::from(squared).sqrt() - f64::from(self.index.blur)).max(0.0) * self.index.step;
        let (a, b) = (self.sites.shape(a), self.sites.shape(b));
        let (gain, spread) = (a.gain + b.gain, a.spread + b.spread);
        let cost = match self.sites.is_pooled() {
            true => 2.0 * (gap * gap / gain + spread) / (gain / (a.gain * b.gain) - 1.0),
            false => (gap * gap + spread) / gain,
        };
        cost * (1.0 - 1e-12)
    }

    /// Returns the list's new bound.
    #[inline(always)]
    fn offer(&self, site: u32, slot: usize, other: u32, cost: f64) -> f64 {
        let mut list = self.lists.lock(site);
        match self.costs {
            Costs::Labelled(labels) => list.offer_labelled(other, cost, labels),
            _ => list.offer(other, cost),
        }
        if let Some(limits) = self.slot_limits.get(slot / PANEL) {
            limits[slot % PANEL]
                .store((self.index.in_code_units(list.bound) * LOOSEN).to_bits(), Relaxed);
        }
        list.bound
    }
}
