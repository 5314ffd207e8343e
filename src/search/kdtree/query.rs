//! Searches for all the wanted sites of one leaf together, which share one walk of the tree.

use fearless_simd::{f64x8, prelude::*, u32x16, u64x8};

use super::{KdTree, LEAF, Lane};
use crate::job::Job;
use crate::search::{NONE, Sites};
use crate::simd::{dispatch, lesser, set_bits};
use crate::{Result, memory};

/// With centres each off by up to `e`, the true squared gap is at least `g (1 - t) - 4 e² / t`.
const TRADE: f64 = 1.0 / 1024.0;
/// Stands for an infinite limit, which would make NaNs of the empty boxes.
const NO_LIMIT: f64 = 1e290;
/// A search of more effort gains nothing from sharing its walk, and is a task of its own.
const COSTLY: usize = 50_000;

/// What the caller wants to know about each site it asks for.
pub(crate) trait Queries: Sync {
    type Answer: Copy;

    fn begin(&self, site: u32) -> Self::Answer;

    /// Sites that cost more are of no interest.
    fn limit(answer: &Self::Answer) -> f64;

    fn offer(&self, answer: &mut Self::Answer, other: u32, cost: f64);

    /// Called once for each site asked for, from any thread.
    fn end(&self, site: u32, answer: Self::Answer);
}

/// The searches from one leaf.
struct Packet<'a, Answer> {
    leaf: usize,
    lanes: &'a [Lane],
    /// Each site's spread, less the allowance for rounded centres.
    bases: Lane,
    limits: Lane,
    answers: [Answer; LEAF],
}

impl KdTree {
    /// Offers each of the `wanted` sites, which all differ, every other that is within its limit.
    pub fn search(
        &self,
        sites: &impl Sites,
        wanted: &[u32],
        queries: &impl Queries,
        job: Job,
    ) -> Result<()> {
        let packets: Vec<(u32, u16)> =
            if wanted.len() * 32 < self.leaves() || sites.effort() > COSTLY {
                let slots = wanted.iter().map(|&site| self.slots[site as usize] as usize);
                memory::collect(slots.map(|slot| ((slot / LEAF) as u32, 1 << (slot % LEAF))))?
            } else {
                let masks = self.lanes_taken_by(wanted, job)?;
                job.filter_map(masks.len(), |leaf| {
                    (masks[leaf] != 0).then(|| (leaf as u32, masks[leaf]))
                })?
            };
        let batch = (packets.len() / 256).clamp(1, 64);
        job.sized(wanted.len() * sites.effort()).for_each(packets.chunks(batch), |packets| {
            for (index, &(leaf, mask)) in packets.iter().enumerate() {
                job.check()?;
                if let Some(&(later, _)) = packets.get(index + 2) {
                    self.prefetch(later as usize);
                }
                self.search_packet(sites, leaf as usize, mask.into(), queries, job);
            }
            Ok(())
        })
    }

    fn prefetch(&self, leaf: usize) {
        let halves = self.lanes_of(leaf).as_flattened().iter().step_by(LEAF / 2);
        halves.for_each(memory::prefetch);
        memory::prefetch(&self.sites[leaf]);
        memory::prefetch(&self.labels[leaf]);
        memory::prefetch(&self.box_of(self.node_of(leaf))[0]);
    }

    /// The same for one site, on this thread.
    pub fn search_one(&self, sites: &impl Sites, site: u32, queries: &impl Queries, job: Job) {
        let slot = self.slots[site as usize] as usize;
        self.search_packet(sites, slot / LEAF, 1 << (slot % LEAF), queries, job);
    }

    #[inline(never)]
    fn search_packet(
        &self,
        sites: &impl Sites,
        leaf: usize,
        wanted: u64,
        queries: &impl Queries,
        job: Job,
    ) {
        dispatch!(job.level, |simd| self.search_from(simd, sites, leaf, wanted, queries));
    }

    #[inline(always)]
    fn lanes_of(&self, leaf: usize) -> &[Lane] {
        &self.lanes.as_chunks().0[leaf * (self.columns + 2)..][..self.columns + 2]
    }

    #[inline(always)]
    fn box_of(&self, node: usize) -> &[[f64; 2]] {
        &self.boxes[node * (self.columns + 1)..][..self.columns + 1]
    }

    #[inline(always)]
    fn search_from<S: Simd, Q: Queries>(
        &self,
        simd: S,
        sites: &impl Sites,
        leaf: usize,
        wanted: u64,
        queries: &Q,
    ) {
        let lanes = self.lanes_of(leaf);
        let first = queries.begin(self.sites[leaf][wanted.trailing_zeros() as usize]);
        let mut packet = Packet {
            leaf,
            lanes,
            bases: lanes[self.columns + 1],
            limits: [0.0; LEAF],
            answers: [first; LEAF],
        };
        packet.bases.iter_mut().for_each(|base| *base *= 1.0 - TRADE);
        for coordinates in &lanes[..self.columns] {
            for (base, coordinate) in packet.bases.iter_mut().zip(coordinates) {
                *base -= coordinate * coordinate * (16.0 * f64::EPSILON * f64::EPSILON / TRADE);
            }
        }
        for lane in set_bits(wanted) {
            packet.answers[lane] = queries.begin(self.sites[leaf][lane]);
            packet.limits[lane] = Q::limit(&packet.answers[lane]).min(NO_LIMIT);
        }
        // The leaf itself, then the sibling of each of its ancestors, nearest first.
        let (mut stack, mut depth) = ([(0u32, 0u16); 64], 0);
        let home = self.node_of(leaf);
        for level in (0..home.ilog2()).rev() {
            stack[depth] = ((home >> level) as u32 ^ 1, wanted as u16);
            depth += 1;
        }
        stack[depth] = (home as u32, wanted as u16);
        depth += 1;
        while depth > 0 {
            depth -= 1;
            let node = stack[depth].0 as usize;
            let active = self.within_reach(simd, &packet, node, stack[depth].1.into());
            if active == 0 {
                continue;
            }
            if node >= self.leaves() {
                for lane in set_bits(active) {
                    self.scan(simd, sites, &mut packet, lane % LEAF, self.leaf_of(node), queries);
                }
                continue;
            }
            let lane = active.trailing_zeros() as usize % LEAF;
            let nearer = 2 * node
                + usize::from(
                    self.gap(lanes, lane, 2 * node + 1) < self.gap(lanes, lane, 2 * node),
                );
            stack[depth] = (nearer as u32 ^ 1, active as u16);
            stack[depth + 1] = (nearer as u32, active as u16);
            depth += 2;
        }
        for lane in set_bits(wanted) {
            queries.end(self.sites[leaf][lane], packet.answers[lane]);
        }
    }

    /// The squared distance from one site of a leaf to a node's box.
    #[inline(always)]
    fn gap(&self, lanes: &[Lane], lane: usize, node: usize) -> f64 {
        let mut sum = 0.0;
        for (&[low, high], coordinates) in self.box_of(node)[..self.columns].iter().zip(lanes) {
            let outside = lesser(lesser(coordinates[lane] - low, high - coordinates[lane]), 0.0);
            sum += outside * outside;
        }
        sum
    }

    /// Those of the `active` lanes for which the node may hold something within their limit.
    #[inline(always)]
    fn within_reach<S: Simd, Answer>(
        &self,
        simd: S,
        packet: &Packet<Answer>,
        node: usize,
        mut active: u64,
    ) -> u64 {
        if let Some(&label) = self.node_labels.get(node).filter(|&&label| label != NONE) {
            active &= !u32x16::load_array_ref(simd, &self.labels[packet.leaf])
                .simd_eq(label)
                .to_bitmask();
        }
        let (&[spread, gain], bounds) =
            self.box_of(node).split_last().expect("a box ends with its shape");
        let mut gaps = [f64x8::splat(simd, 0.0); 2];
        for (&[low, high], coordinates) in bounds.iter().zip(packet.lanes) {
            for (gap, coordinates) in gaps.iter_mut().zip(halves(simd, coordinates)) {
                let outside = coordinates - coordinates.max(low).min(high);
                *gap += outside * outside;
            }
        }
        let (bases, limits) = (halves(simd, &packet.bases), halves(simd, &packet.limits));
        let gains = halves(simd, &packet.lanes[self.columns]);
        let mut reached = 0;
        for half in 0..2 {
            let least = (gaps[half] + spread) * (1.0 - TRADE) + bases[half];
            reached |=
                least.simd_le(limits[half] * (gains[half] + gain)).to_bitmask() << (8 * half);
        }
        reached & active
    }

    /// Offers one site the slots of a leaf, in order of their bounds, until they pass its limit.
    #[inline(always)]
    fn scan<S: Simd, Q: Queries>(
        &self,
        simd: S,
        sites: &impl Sites,
        packet: &mut Packet<Q::Answer>,
        lane: usize,
        leaf: usize,
        queries: &Q,
    ) {
        let (coordinates, shapes) = self.lanes_of(leaf).split_at(self.columns);
        let mut gaps = halves(simd, &shapes[1]);
        for (coordinates, own) in coordinates.iter().zip(packet.lanes) {
            for (gap, coordinates) in gaps.iter_mut().zip(halves(simd, coordinates)) {
                *gap += (coordinates - own[lane]) * (coordinates - own[lane]);
            }
        }
        let gains = halves(simd, &shapes[0]);
        let mut leading = [u64x8::splat(simd, 0); 2];
        for half in 0..2 {
            let least = (gaps[half] * (1.0 - TRADE) + packet.bases[lane]).max(0.0);
            leading[half] = (least / (gains[half] + packet.lanes[self.columns][lane]))
                .bitcast::<u64x8<S>>()
                >> 32;
        }
        // The leading bits of a bound sort as it does, and leave room for the lane.
        let numbers = u32x16::from_fn(simd, |lane| lane as u32);
        let keys = (leading[0].relaxed_narrow(leading[1]) & !15) | numbers;
        let labels = u32x16::load_array_ref(simd, &self.labels[leaf]);
        let skipped = labels.simd_eq(self.labels[packet.leaf][lane]) | labels.simd_eq(NONE);
        let keys = skipped.select(u32x16::splat(simd, INFINITE_KEY), keys);
        let mut key = keys.reduce_min();
        while f64::from_bits(u64::from(key & !15) << 32) <= packet.limits[lane] {
            let other = self.sites[leaf][key as usize % LEAF];
            let cost = sites.cost(self.sites[packet.leaf][lane], other, packet.limits[lane]);
            queries.offer(&mut packet.answers[lane], other, cost);
            packet.limits[lane] = lesser(Q::limit(&packet.answers[lane]), NO_LIMIT);
            key = keys.simd_gt(key).select(keys, u32x16::splat(simd, INFINITE_KEY)).reduce_min();
        }
    }
}

const INFINITE_KEY: u32 = (f64::INFINITY.to_bits() >> 32) as u32;

#[inline(always)]
fn halves<S: Simd>(simd: S, values: &Lane) -> [f64x8<S>; 2] {
    [f64x8::from_slice(simd, &values[..8]), f64x8::from_slice(simd, &values[8..])]
}
