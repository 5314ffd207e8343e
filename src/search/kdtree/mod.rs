//! A kd-tree over sites that move and vanish, for low dimension.
//!
//! It is a complete binary tree in heap order, with node 1 at the root. A site keeps its slot when
//! it moves, and the boxes are fitted afresh; so boxes may overlap, and search never assumes they
//! do not.

mod order;
mod query;

use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

pub(crate) use self::order::{MOST_COLUMNS, sort_spatially};
pub(crate) use self::query::Queries;
use super::{NONE, Norm, Sites};
use crate::Result;
use crate::job::{Job, Scatter};
use crate::memory::{self, Aligned};
use crate::simd::{greater, lesser, set_bits};

/// The slots of a leaf, which are searched, and search, as the lanes of vectors.
const LEAF: usize = 16;
const LEAVES_PER_TASK: usize = 256;
const SITES_PER_TASK: usize = LEAVES_PER_TASK * LEAF;

type Lane = [f64; LEAF];

pub(crate) struct KdTree {
    columns: usize,
    live: usize,
    /// For each slot, its site or [`NONE`].
    sites: Vec<[u32; LEAF]>,
    /// For each slot, its label or [`NONE`]. A search skips the slots with its own label.
    labels: Vec<[u32; LEAF]>,
    /// For each site, its slot.
    slots: Vec<u32>,
    /// For each leaf: each coordinate, then the gains, then the spreads.
    lanes: Aligned<f64>,
    /// For each node: the low and high of each coordinate, then the most gain and least spread.
    boxes: Vec<[f64; 2]>,
    /// For each node, the label of all its slots, or [`NONE`]. Empty until sites are labelled.
    node_labels: Vec<u32>,
}

impl KdTree {
    /// Indexes the sites `0..count`, which [`sort_spatially`] has numbered. Each is its own label.
    pub fn new(sites: &impl Sites, count: usize, job: Job) -> Result<Self> {
        Self::in_order(
            sites,
            &job.tabulate(count, |site| site as u32)?,
            memory::zeroed("the kd-tree", count, 1)?,
            job,
        )
    }

    fn in_order(sites: &impl Sites, order: &[u32], mut slots: Vec<u32>, job: Job) -> Result<Self> {
        let (columns, leaves) = (sites.columns(), order.len().div_ceil(LEAF));
        let padded = |leaf: usize| {
            std::array::from_fn(|lane| order.get(leaf * LEAF + lane).copied().unwrap_or(NONE))
        };
        order.iter().zip(0..).for_each(|(&site, slot)| slots[site as usize] = slot);
        let mut tree = Self {
            columns,
            live: order.len(),
            sites: job.tabulate(leaves, padded)?,
            labels: job.tabulate(leaves, padded)?,
            slots,
            lanes: Aligned::zeroed("the kd-tree", leaves * LEAF, columns + 2)?,
            boxes: memory::zeroed("the kd-tree", 2 * leaves, columns + 1)?,
            node_labels: Vec::new(),
        };
        tree.refit(sites, &memory::collect((0..leaves).map(|_| u16::MAX))?, job)?;
        Ok(tree)
    }

    /// Follows merges: in each pair the first site has moved and the second is gone.
    pub fn update(&mut self, sites: &impl Sites, merged: &[[u32; 2]], job: Job) -> Result<()> {
        let (occupants, labels) = (self.sites.as_flattened_mut(), self.labels.as_flattened_mut());
        let by_slot = [Scatter::new(occupants), Scatter::new(labels)];
        job.sized(merged.len() * 16).for_each(merged.chunks(SITES_PER_TASK), |merged| {
            for slot in merged.iter().map(|&[_, gone]| self.slots[gone as usize] as usize) {
                // SAFETY: a site goes only once, and no other has its slot.
                by_slot.iter().for_each(|cells| unsafe { *cells.get_mut(slot) = NONE });
            }
            Ok(())
        })?;
        self.live -= merged.len();
        if self.leaves() > 2 && self.live * 5 < self.leaves() * LEAF * 2 {
            let slots = self.sites.as_flattened();
            let mut order =
                job.filter_map(slots.len(), |slot| Some(slots[slot]).filter(|&site| site != NONE))?;
            self.lanes = Aligned::zeroed("the kd-tree", 0, 0)?;
            sort_spatially(
                &mut order,
                self.columns,
                &|site, centre| sites.centre(site, centre),
                job,
            )?;
            *self = Self::in_order(sites, &order, std::mem::take(&mut self.slots), job)?;
        } else if merged.len() * 16 > self.leaves() {
            self.refit(sites, &self.lanes_taken_by(merged.as_flattened(), job)?, job)?;
        } else {
            merged.as_flattened().iter().for_each(|&site| self.refit_path(sites, site));
        }
        Ok(())
    }

    /// Gives each site a label, so that searches skip whole subtrees that have theirs.
    pub fn label(&mut self, labels: &[u32], job: Job) -> Result<()> {
        let leaves = self.leaves();
        if self.node_labels.is_empty() {
            self.node_labels = memory::zeroed("the kd-tree", 2, leaves)?;
        }
        let (shallow, deep) =
            self.node_labels[leaves..].split_at_mut(leaves.next_power_of_two() - leaves);
        let (mut rest, mut first) = (&mut self.labels[..], 0);
        let runs = deep.chunks_mut(LEAVES_PER_TASK).chain(shallow.chunks_mut(LEAVES_PER_TASK));
        let runs = runs.map(|nodes| {
            first += nodes.len();
            let slots = rest.split_off_mut(..nodes.len()).expect("a leaf for each node");
            (&self.sites[first - nodes.len()..], slots, nodes)
        });
        job.sized(leaves * 64).for_each(runs, |(sites, slots, nodes)| {
            for ((sites, slots), node) in sites.iter().zip(slots).zip(nodes) {
                for (slot, &site) in slots.iter_mut().zip(sites) {
                    *slot = labels.get(site as usize).copied().unwrap_or(NONE);
                }
                let is_kin = |label: u32| (label == slots[0]) | (label == NONE);
                let same = slots.iter().fold(true, |same, &label| same & is_kin(label));
                *node = if same { slots[0] } else { NONE };
            }
            Ok(())
        })?;
        for node in (1..leaves).rev() {
            let (left, right) = (self.node_labels[2 * node], self.node_labels[2 * node + 1]);
            self.node_labels[node] = if left == right { left } else { NONE };
        }
        Ok(())
    }

    /// For each leaf, a bit for each of its slots that is one of these sites'.
    fn lanes_taken_by(&self, sites: &[u32], job: Job) -> Result<Vec<u16>> {
        let masks = job.tabulate(self.leaves(), |_| AtomicU16::new(0))?;
        job.sized(sites.len() * 8).for_each(sites.chunks(SITES_PER_TASK), |sites| {
            // Sites mostly come leaf by leaf, so one atomic operation serves several.
            let (mut leaf, mut mask) = (0, 0);
            for slot in sites.iter().map(|&site| self.slots[site as usize] as usize) {
                if slot / LEAF != leaf {
                    masks[leaf].fetch_or(mask, Relaxed);
                    (leaf, mask) = (slot / LEAF, 0);
                }
                mask |= 1 << (slot % LEAF);
            }
            masks[leaf].fetch_or(mask, Relaxed);
            Ok(())
        })?;
        Ok(masks.into_iter().map(AtomicU16::into_inner).collect())
    }

    fn leaves(&self) -> usize {
        self.sites.len()
    }

    /// The leftmost leaves are on the deepest level; the rest are one above.
    #[inline(always)]
    fn node_of(&self, leaf: usize) -> usize {
        let node = self.leaves().next_power_of_two() + leaf;
        if node < 2 * self.leaves() { node } else { node - self.leaves() }
    }

    #[inline(always)]
    fn leaf_of(&self, node: usize) -> usize {
        let deepest = self.leaves().next_power_of_two();
        if node >= deepest { node - deepest } else { node + self.leaves() - deepest }
    }

    /// Rereads the slots whose bits are set in `changed`, and fits all boxes.
    fn refit(&mut self, sites: &impl Sites, changed: &[u16], job: Job) -> Result<()> {
        let (leaves, width) = (self.leaves(), self.columns + 1);
        let shallow_leaves = leaves.next_power_of_two() - leaves;
        let (shallow, deep) = self.boxes[leaves * width..].split_at_mut(shallow_leaves * width);
        let runs = deep
            .chunks_mut(LEAVES_PER_TASK * width)
            .chain(shallow.chunks_mut(LEAVES_PER_TASK * width));
        let (mut lanes, mut first) = (self.lanes.as_chunks_mut::<LEAF>().0, 0);
        let runs = runs.map(|boxes| {
            let count = boxes.len() / width;
            first += count;
            (
                first - count,
                lanes.split_off_mut(..count * (width + 1)).expect("a leaf for each box"),
                boxes,
            )
        });
        job.sized(leaves * 200).for_each(runs, |(first, lanes, boxes)| {
            for ((leaf, lanes), bounds) in
                (first..).zip(lanes.chunks_mut(width + 1)).zip(boxes.chunks_mut(width))
            {
                if changed[leaf] != 0 {
                    fit_leaf(sites, &self.sites[leaf], changed[leaf], lanes, bounds);
                }
            }
            Ok(())
        })?;
        for first in (0..leaves.next_power_of_two().ilog2()).rev().map(|level| 1 << level) {
            let (above, children) = self.boxes.split_at_mut(2 * first * width);
            let parents = &mut above[first * width..leaves.min(2 * first) * width];
            let size = 4 * LEAVES_PER_TASK * width;
            let tasks = parents.chunks_mut(size).zip(children.chunks(2 * size));
            job.sized(first * width * 16).for_each(tasks, |(parents, children)| {
                for (parent, children) in parents.chunks_mut(width).zip(children.chunks(2 * width))
                {
                    enclose(parent, children);
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn refit_path(&mut self, sites: &impl Sites, site: u32) {
        let (slot, width) = (self.slots[site as usize] as usize, self.columns + 1);
        let (leaf, mut node) = (slot / LEAF, self.node_of(slot / LEAF));
        let lanes = &mut self.lanes.as_chunks_mut().0[leaf * (width + 1)..][..width + 1];
        fit_leaf(
            sites,
            &self.sites[leaf],
            1 << (slot % LEAF),
            lanes,
            &mut self.boxes[node * width..][..width],
        );
        while node > 1 {
            node /= 2;
            let (above, children) = self.boxes.split_at_mut(2 * node * width);
            if !enclose(&mut above[node * width..][..width], children) {
                break;
            }
        }
    }
}

/// Fits a box to the first two of `children`, and says whether it changed.
#[inline(always)]
fn enclose(parent: &mut [[f64; 2]], children: &[[f64; 2]]) -> bool {
    let (mut changed, width) = (false, parent.len());
    for ((bounds, left), right) in parent.iter_mut().zip(children).zip(&children[width..]) {
        let fitted = [lesser(left[0], right[0]), greater(left[1], right[1])];
        changed |= std::mem::replace(bounds, fitted) != fitted;
    }
    changed
}

/// A box's last pair is the least spread and the most gain, so that it joins like any other.
fn fit_leaf(
    sites: &impl Sites,
    occupants: &[u32; LEAF],
    changed: u16,
    lanes: &mut [Lane],
    bounds: &mut [[f64; 2]],
) {
    let (columns, mut centre) = (sites.columns(), [0.0; MOST_COLUMNS]);
    // Boxes give Euclidean lengths, which are at most √columns times the largest coordinate.
    let slack = if sites.norm() == Norm::Max { columns as f64 } else { 1.0 };
    for lane in set_bits(changed.into()).filter(|&lane| occupants[lane] != NONE) {
        sites.centre(occupants[lane], &mut centre[..columns]);
        lanes.iter_mut().zip(&centre[..columns]).for_each(|(values, &value)| values[lane] = value);
        let shape = sites.shape(occupants[lane]);
        (lanes[columns][lane], lanes[columns + 1][lane]) = (shape.gain * slack, shape.spread);
    }
    let mut absent = [0.0; LEAF];
    for (absent, &site) in absent.iter_mut().zip(occupants) {
        *absent = if site == NONE { f64::INFINITY } else { 0.0 };
    }
    let extreme = |values: &Lane, sign: f64| {
        let quarter = |at: usize| -> [f64; 4] {
            std::array::from_fn(|lane| sign * values[at + lane] + absent[at + lane])
        };
        let lows = |a: [f64; 4], b: [f64; 4]| std::array::from_fn(|lane| lesser(a[lane], b[lane]));
        let [a, b, c, d] = lows(lows(quarter(0), quarter(4)), lows(quarter(8), quarter(12)));
        sign * lesser(lesser(a, b), lesser(c, d))
    };
    for (bounds, values) in bounds.iter_mut().zip(&lanes[..columns]) {
        *bounds = [extreme(values, 1.0), extreme(values, -1.0)];
    }
    bounds[columns] = [extreme(&lanes[columns + 1], 1.0), extreme(&lanes[columns], -1.0)];
}
