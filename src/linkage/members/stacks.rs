//! Lower bounds on the distances between clusters, from their members' 16-bit codes.
//!
//! A *stack* holds sixteen clusters of about one size, a lane each, with one member of each in
//! every panel. A maximum or a mean over members then never leaves its lane.

use std::ops::Range;

use fearless_simd::{f32x16, f64x8, i32x16, prelude::*};

use super::groups::Groups;
use super::pass::{Gauge, Scratch};
use crate::job::Job;
use crate::linkage::Method;
use crate::linkage::space::Space;
use crate::search::Sites;
use crate::search::cells::encode;
use crate::search::screen::{Codes, PANEL, Panels, QUERIES, Quantiser};
use crate::simd::dispatch;
use crate::{Result, memory};

/// The most points in a block of several stacks.
const BLOCK: usize = 96;

/// The points, exactly and in 16 bits.
pub(in crate::linkage) struct Screen<'a> {
    space: &'a Space,
    quantiser: Quantiser,
    codes: Codes,
}

impl<'a> Screen<'a> {
    pub fn new(space: &'a Space, job: Job) -> Result<Self> {
        let (quantiser, codes) = encode(space, space.len(), job)?;
        Ok(Self { space, quantiser, codes })
    }

    /// Whether a pass costs less than it would save in a matrix of `count` clusters.
    pub(super) fn pays(&self, count: usize) -> bool {
        let share = count as f64 / self.space.len() as f64;
        800.0 * share * share > (self.space.columns + 20) as f64
    }
}

/// Costs are those of the [`Space`] under a maximum, and their roots under a mean.
pub(super) struct Stacks<'a> {
    groups: &'a Groups,
    screen: &'a Screen<'a>,
    blocks: Vec<Range<usize>>,
    /// Where each stack's panels start, and where the last ends.
    starts: Vec<usize>,
    panels: Panels,
    shares: Vec<[f32; PANEL]>,
}

impl<'a> Stacks<'a> {
    pub fn new(groups: &'a Groups, screen: &'a Screen, job: Job) -> Result<Self> {
        // A stack is as deep as its largest cluster. This keeps the padding to an eighth.
        let deepest = (groups.rows.len() / (8 * PANEL)).max(8);
        let is_giant = |&group: &usize| groups.members(group).len() > deepest;
        let giants = (0..groups.len() - 1).take_while(is_giant).count();
        let mut starts = vec![0];
        for first in (giants..groups.len()).step_by(PANEL) {
            starts.push(starts[starts.len() - 1] + groups.members(first).len());
        }
        let count = starts[starts.len() - 1];
        let mut panels = Panels::unfilled(&screen.quantiser, count * PANEL)?;
        let mut shares = memory::zeroed::<[f32; PANEL]>("the clusters' members", count, 1)?;
        let (len, run) = (screen.quantiser.code_len(), 32);
        let runs = panels.runs_mut(run).zip(shares.chunks_mut(run)).zip((0..).step_by(run));
        job.sized(count * len * PANEL).for_each(runs, |((panels, shares), first)| {
            for ((panel, shares), index) in panels.chunks_mut(len).zip(shares).zip(first..) {
                let stack = starts.partition_point(|&start| start <= index) - 1;
                for (lane, group) in (giants + stack * PANEL..groups.len()).take(PANEL).enumerate()
                {
                    // A short lane repeats a member, with no part in the mean.
                    let members = groups.members(group);
                    let point = members.clone().nth(index - starts[stack]);
                    let share = point.map(|point| groups.shares[point] as f32);
                    shares[lane] = share.filter(|&share| share > 1e-30).unwrap_or(0.0);
                    let row = groups.rows[point.unwrap_or(members.start)];
                    screen.quantiser.place(panel, lane, screen.codes.code(row as usize));
                }
            }
            Ok(())
        })?;
        let blocks = groups.blocks(giants, PANEL, BLOCK);
        Ok(Self { groups, screen, blocks, starts, panels, shares })
    }

    /// Lower bounds on the farthest or mean distances from some points to a stack, in code units.
    #[inline(always)]
    fn to_stack<S: Simd>(
        &self,
        simd: S,
        codes: [&[i32]; QUERIES],
        stack: usize,
        blur: f32,
    ) -> [f32x16<S>; QUERIES] {
        let (quantiser, panels) =
            (&self.screen.quantiser, self.starts[stack]..self.starts[stack + 1]);
        let is_maximum = self.groups.method == Method::Complete;
        let mut roots = [f32x16::splat(simd, 0.0); QUERIES];
        let mut most = [i32x16::splat(simd, 0); QUERIES];
        for panel in panels.clone() {
            let measures = quantiser.measure(simd, codes, self.panels.panel(panel));
            let shares = f32x16::load_array_ref(simd, &self.shares[panel]);
            for at in 0..QUERIES {
                match is_maximum {
                    true => most[at] = most[at].max(measures[at]),
                    false => roots[at] += quantiser.root(measures[at]) * shares,
                }
            }
        }
        let rounding = 1.0 - (panels.len() + 4) as f32 * f32::EPSILON;
        for at in 0..QUERIES {
            let root = if is_maximum { quantiser.root(most[at]) } else { roots[at] };
            let root = (root * rounding - blur).max(0.0);
            roots[at] = if is_maximum { root * root } else { root };
        }
        roots
    }
}

impl Gauge for Stacks<'_> {
    fn groups(&self) -> &Groups {
        self.groups
    }

    fn is_exact(&self) -> bool {
        false
    }

    fn blocks(&self) -> &[Range<usize>] {
        &self.blocks
    }

    fn measure<'s>(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        Scratch { costs, .. }: &'s mut Scratch,
        job: Job,
    ) -> Result<&'s [f64]> {
        let (groups, Screen { quantiser, codes, .. }) = (self.groups, self.screen);
        let (first, stacks) =
            ((columns.start - self.blocks[0].start) / PANEL, columns.len().div_ceil(PANEL));
        costs.resize(costs.len().max(rows.len() * stacks * PANEL), 0.0);
        let costs = &mut costs[..rows.len() * stacks * PANEL];
        let (points, is_maximum) = (groups.points_of(&rows), groups.method == Method::Complete);
        let (blur, step) = (quantiser.blur(), 1.0 / quantiser.unit());
        let mut group = rows.start;
        let uncancelled = points.clone().step_by(QUERIES).take_while(|_| job.check().is_ok());
        dispatch!(job.level, |simd| for top in uncancelled {
            // For each point: its code, its row of costs, whether it begins that, and its factor.
            let (mut queries, mut targets) = ([&[][..]; QUERIES], [(0, false, 0.0); QUERIES]);
            for at in 0..QUERIES {
                let point = (top + at).min(points.end - 1);
                group += usize::from(groups.starts[group + 1] as usize == point);
                let factor = step * if is_maximum { step } else { groups.shares[point] };
                queries[at] = codes.code(groups.rows[point] as usize);
                targets[at] = (group - rows.start, groups.starts[group] as usize == point, factor);
            }
            for stack in 0..stacks {
                let bounds = self.to_stack(simd, queries, first + stack, blur);
                for at in (0..QUERIES).take_while(|at| top + at < points.end) {
                    let ((row, begins, factor), (low, high)) = (targets[at], bounds[at].widen());
                    let cells = &mut costs[(row * stacks + stack) * PANEL..][..PANEL];
                    for (cells, bound) in cells.as_chunks_mut::<8>().0.iter_mut().zip([low, high]) {
                        let (total, bound) = (f64x8::from_slice(simd, cells), bound * factor);
                        match (begins, is_maximum) {
                            (true, _) => bound,
                            (_, true) => total.max(bound),
                            _ => total + bound,
                        }
                        .store_slice(cells);
                    }
                }
            }
        });
        job.check().map(|()| &*costs)
    }

    fn cost(&self, a: usize, b: usize, _: &mut Scratch, job: Job) -> Result<f64> {
        let (groups, mut total) = (self.groups, 0.0);
        dispatch!(job.level, |_| for x in groups.members(a) {
            for y in groups.members(b) {
                let cost = self.screen.space.cost(groups.rows[x], groups.rows[y], f64::INFINITY);
                let cost = if groups.method == Method::Complete { cost } else { cost.sqrt() };
                total = groups.fold(total, cost, groups.shares[x] * groups.shares[y]);
            }
        });
        job.check().map(|()| total)
    }

    fn distance(&self, cost: f64) -> f64 {
        let is_maximum = self.groups.method == Method::Complete;
        self.screen.space.units.distance(if is_maximum { cost } else { cost * cost })
    }
}
