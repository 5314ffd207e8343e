//! The distances between live clusters, without a copy of the input or a strided write.
//!
//! A merge writes one full row of distances, for the union, and touches no other.
//! So the distance between two clusters is in the younger one's
//! row, or in the input if both are single. A row that is needed again first fetches the entries
//! of the clusters born since it was last current. Scans and updates are then contiguous.
//!
//! The columns are cut into stripes, which the members of a team share out.

use std::ops::Range;

use fearless_simd::dispatch;

use super::orders::Store;
use super::scan::{Nearest, PADDING, Scan, note_undercut};
use super::update::{Clusters, Stretch, Update};
use crate::distance::Condensed;
use crate::distance::condensed::pair_index;
use crate::job::{Job, Scatter, Team};
use crate::linkage::Options;
use crate::linkage::members::{Groups, Scratch};
use crate::matrix::{blocks, widen, with_slice};
use crate::memory::{self, Aligned};
use crate::{Real, Result};

const STRIPE: usize = 512;
/// Besides the live unions, so many singles hold rows.
pub(super) const MOST_SINGLE_ROWS: usize = 32;

/// Room for rows, allocated one slab at a time since most trees need few.
pub(super) type Slabs = Vec<Option<Aligned<f64>>>;

pub(super) fn slabs(count: usize, most_unions: usize) -> Slabs {
    (0..(most_unions + MOST_SINGLE_ROWS + 4).div_ceil(rows_per_slab(count))).map(|_| None).collect()
}

fn rows_per_slab(count: usize) -> usize {
    (count / 8).min((4 << 20) / count).max(8)
}

/// The distances between the singles.
#[derive(Clone, Copy)]
pub(super) enum Input<'a> {
    Stored(Condensed<'a>),
    /// Each "single" is then a group of points. Only the chain may use this.
    Computed(&'a Groups),
}

impl Input<'_> {
    fn count(self) -> usize {
        match self {
            Self::Stored(distances) => distances.rows(),
            Self::Computed(groups) => groups.len(),
        }
    }
}

pub(super) struct Rows<'a, 't> {
    state: State<'a>,
    shares: Vec<Share>,
    /// For each slot with a row, the number of merges when that was last current.
    stamps: Vec<u32>,
    merges: u32,
    spare: Vec<&'a mut [f64]>,
    slabs: std::slice::IterMut<'a, Option<Aligned<f64>>>,
    team: &'a mut Team<'t>,
}

/// What the whole team reads during a step.
struct State<'a> {
    input: Input<'a>,
    update: Update,
    job: Job<'a>,
    /// Empty for a slot without a row, and for the rows that the current step writes.
    rows: Vec<&'a mut [f64]>,
    /// The number of the merge that formed each cluster, or 0 for a single.
    births: Vec<u32>,
    /// Zero for a retired slot.
    sizes: Vec<f64>,
    spreads: Vec<f64>,
}

/// One member's stripes, the clusters in them, and what it found there.
#[repr(align(128))]
struct Share {
    /// Those that still have a live slot. The chain retires low slots first, so many soon go.
    stripes: Vec<Range<usize>>,
    singles: Vec<u32>,
    /// Birth and slot, oldest first.
    unions: Vec<(u32, u32)>,
    nearest: Nearest,
    undercut: Vec<u32>,
    scratch: Scratch,
}

/// A row that the current step writes. `stamp` is `None` if it holds nothing yet.
struct Open<'s> {
    slot: usize,
    stamp: Option<u32>,
    cells: Scatter<'s, f64>,
}

impl<'a, 't> Rows<'a, 't> {
    pub fn new(
        input: Input<'a>,
        options: Options,
        update: Update,
        slabs: &'a mut Slabs,
        team: &'a mut Team<'t>,
        job: Job<'a>,
    ) -> Self {
        let (count, width) = (input.count(), input.count().next_multiple_of(PADDING));
        let share = |member| {
            let stripes: Vec<_> = blocks(width, STRIPE).skip(member).step_by(team.size()).collect();
            let slots = stripes.iter().cloned().flatten().filter(|&slot| slot < count);
            let singles = slots.map(|slot| slot as u32).collect();
            Share {
                stripes,
                singles,
                unions: Vec::new(),
                nearest: Nearest::NONE,
                undercut: Vec::new(),
                scratch: Scratch::default(),
            }
        };
        let state = State {
            input,
            update,
            job,
            rows: (0..count).map(|_| Default::default()).collect(),
            births: vec![0; count],
            sizes: (0..width)
                .map(|slot| if slot < count { options.weight(slot) } else { 0.0 })
                .collect(),
            spreads: vec![0.0; width],
        };
        let shares = (0..team.size()).map(share).collect();
        Self {
            state,
            shares,
            stamps: vec![0; count],
            merges: 0,
            spare: Vec::new(),
            slabs: slabs.iter_mut(),
            team,
        }
    }

    fn team_nearest(&self) -> Nearest {
        self.shares.iter().fold(Nearest::NONE, |nearest, share| nearest.or_nearer(share.nearest))
    }

    fn take_row(&mut self, slot: usize) -> Result<(&'a mut [f64], Option<u32>)> {
        let row = std::mem::take(&mut self.state.rows[slot]);
        if !row.is_empty() {
            return Ok((row, Some(self.stamps[slot])));
        }
        if self.spare.is_empty() {
            let width = self.state.sizes.len();
            let slab = Aligned::zeroed(
                "the next rows of cluster distances",
                rows_per_slab(self.count()),
                width,
            )?;
            let slab = self.slabs.next().expect("slabs cover the worst case").insert(slab);
            self.spare.extend(slab.chunks_mut(width).rev());
        }
        Ok((self.spare.pop().expect("a slab has rows"), None))
    }

    fn put_row(&mut self, slot: usize, row: &'a mut [f64]) {
        self.state.rows[slot] = row;
        self.stamps[slot] = self.merges;
    }
}

impl Store for Rows<'_, '_> {
    fn count(&self) -> usize {
        self.state.input.count()
    }

    fn unions(&self) -> usize {
        self.shares.iter().map(|share| share.unions.len()).sum()
    }

    fn is_live(&self, slot: usize) -> bool {
        self.state.sizes[slot] > 0.0
    }

    /// If the input is computed, `first` must have a row.
    fn distance(&self, first: usize, second: usize) -> f64 {
        let State { input, rows, births, .. } = &self.state;
        match input {
            _ if births[first] < births[second] => rows[second][first],
            Input::Stored(input) if rows[first].is_empty() => input.get(first, second),
            _ => rows[first][second],
        }
    }

    /// The row of a single can be read from the input again.
    fn release(&mut self, slot: usize) {
        if self.state.births[slot] == 0 && !self.state.rows[slot].is_empty() {
            self.spare.push(std::mem::take(&mut self.state.rows[slot]));
        }
    }

    /// A single that searches all slots keeps its row until it merges or is released.
    fn nearest(&mut self, slot: usize, from: usize) -> Result<Nearest> {
        let (row, stamp) = self.take_row(slot)?;
        let partial = from > 0 && stamp.is_none();
        let (open, state, level) =
            (Open { slot, stamp, cells: Scatter::new(row) }, &self.state, self.state.job.level);
        self.team.run(&mut self.shares, |share| {
            dispatch!(level, simd => {
                state.refresh(share, &open, if partial { from } else { 0 });
                let mut scan = Scan::new(from);
                for stripe in &share.stripes {
                    // SAFETY: each stripe belongs to one member.
                    let cells = unsafe { open.cells.slice(stripe.clone()) };
                    scan.include(simd, stripe.start, cells, &state.sizes);
                }
                share.nearest = scan.finish(simd, &state.sizes);
            });
        });
        self.put_row(slot, row);
        if partial {
            self.release(slot);
        }
        self.state.job.check()?;
        Ok(self.team_nearest())
    }

    fn merge(
        &mut self,
        x: usize,
        y: usize,
        gap: f64,
        from: usize,
        bounds: &[f64],
    ) -> Result<Nearest> {
        let ((row_x, stamp_x), (row_y, stamp_y)) = (self.take_row(x)?, self.take_row(y)?);
        let open_x = Open { slot: x, stamp: stamp_x, cells: Scatter::new(row_x) };
        let open_y = Open { slot: y, stamp: stamp_y, cells: Scatter::new(row_y) };
        let state = &mut self.state;
        let [of_x, of_y] =
            [x, y].map(|slot| Clusters { size: state.sizes[slot], spread: state.spreads[slot] });
        self.merges += 1;
        (state.sizes[x], state.sizes[y], state.spreads[y]) = (0.0, of_x.size + of_y.size, gap);
        let (state, level, birth) = (&self.state, self.state.job.level, self.merges);
        self.team.run(&mut self.shares, |share| {
            dispatch!(level, simd => {
                if share.remove(x, state.births[x]) {
                    share.drop_stripe_if_empty(x, &state.sizes);
                }
                let has_y = share.remove(y, state.births[y]);
                state.refresh(share, &open_x, 0);
                state.refresh(share, &open_y, 0);
                if has_y {
                    share.unions.push((birth, y as u32));
                }
                let mut scan = Scan::new(from);
                share.undercut.clear();
                for columns in &share.stripes {
                    // SAFETY: each stripe belongs to one member, and the two rows are distinct.
                    let (from_x, from_y) =
                        unsafe { (open_x.cells.slice(columns.clone()), open_y.cells.slice_mut(columns.clone())) };
                    let others = Clusters { size: &state.sizes[columns.clone()], spread: &state.spreads[columns.clone()] };
                    state.update.apply(Stretch { x: of_x, y: of_y, gap, others, from_x, from_y });
                    if columns.contains(&y) {
                        from_y[y - columns.start] = f64::INFINITY;
                    }
                    note_undercut(columns.start, from_y, bounds, &mut share.undercut);
                    scan.include(simd, columns.start, from_y, &state.sizes);
                }
                share.nearest = scan.finish(simd, &state.sizes);
            });
        });
        self.state.births[y] = birth;
        self.spare.push(row_x);
        self.put_row(y, row_y);
        self.state.job.advance(1)?;
        Ok(self.team_nearest())
    }

    fn undercut(&self, slots: &mut Vec<u32>) {
        slots.clear();
        slots.extend(self.shares.iter().flat_map(|share| &share.undercut));
        slots.sort();
    }
}

impl State<'_> {
    /// Makes a member's part of a row current, for the slots from `from` on.
    #[inline(always)]
    fn refresh(&self, share: &mut Share, row: &Open, from: usize) {
        match (row.stamp, self.input) {
            (Some(_), _) => {}
            (None, Input::Stored(input)) => {
                with_slice!(input.values(), cells => share.read_singles(cells, input.rows(), row, from))
            }
            (None, Input::Computed(groups)) => share.compute_singles(groups, row, self.job),
        }
        let known = share.unions.partition_point(|&(birth, _)| birth <= row.stamp.unwrap_or(0));
        let (rows, slot) = (&self.rows[..], row.slot);
        // SAFETY: these slots are in this member's stripes.
        unsafe {
            fetch(&share.unions[known..], &row.cells, |&(_, union)| {
                (union as usize, &rows[union as usize][slot])
            })
        };
    }
}

/// Copies each item's cell to its slot. Every read misses the cache, so many are kept in flight.
///
/// # Safety
/// No other thread may use these slots of `cells`.
#[inline(always)]
unsafe fn fetch<'i, I, T: Real>(
    items: &[I],
    cells: &Scatter<f64>,
    locate: impl Fn(&I) -> (usize, &'i T),
) {
    const AHEAD: usize = 48;
    items.iter().take(AHEAD).for_each(|item| memory::prefetch(locate(item).1));
    for (index, item) in items.iter().enumerate() {
        if let Some(later) = items.get(index + AHEAD) {
            memory::prefetch(locate(later).1);
        }
        let (slot, &value) = locate(item);
        // SAFETY: the caller's promise.
        unsafe { cells.slice_mut(slot..slot + 1)[0] = widen(value) };
    }
}

impl Share {
    #[inline(always)]
    fn read_singles(&self, input: &[impl Real], count: usize, row: &Open, from: usize) {
        let slot = row.slot;
        if from < slot {
            let earlier =
                &self.singles[..self.singles.partition_point(|&single| (single as usize) < slot)];
            let locate =
                |&single: &u32| (single as usize, &input[pair_index(count, single as usize, slot)]);
            // SAFETY: these slots are in this member's stripes.
            unsafe { fetch(earlier, &row.cells, locate) };
        }
        for stripe in self.stripes.iter().filter(|stripe| stripe.end > slot) {
            // SAFETY: each stripe belongs to one member.
            let mut cells =
                unsafe { row.cells.slice_mut(stripe.start.max(slot)..stripe.end.min(count)) };
            if stripe.contains(&slot) {
                *cells.split_off_first_mut().expect("the slot is in the stripe") = f64::INFINITY;
            }
            let distances =
                &input[pair_index(count, slot, stripe.start.max(slot + 1))..][..cells.len()];
            cells.iter_mut().zip(distances).for_each(|(to, &from)| *to = widen(from));
        }
    }

    /// Leaves the row unfinished if the job is cancelled, which the step's caller then finds.
    fn compute_singles(&mut self, groups: &Groups, row: &Open, job: Job) {
        // Short gaps of merged slots cost less to compute than to step round.
        let slot = row.slot as u32;
        for run in self.singles.chunk_by(|&a, &b| b - a <= 8 && a != slot && b != slot) {
            let columns = run[0] as usize..run[run.len() - 1] as usize + 1;
            // SAFETY: stripes of one member that are this close are its own throughout.
            let cells = unsafe { row.cells.slice_mut(columns.clone()) };
            if run == [slot] {
                cells[0] = f64::INFINITY;
            } else if let Ok(distances) =
                groups.reduce(row.slot..row.slot + 1, columns, &mut self.scratch, job)
            {
                cells.copy_from_slice(distances);
            }
        }
    }

    #[inline(always)]
    fn drop_stripe_if_empty(&mut self, slot: usize, sizes: &[f64]) {
        let at = self.stripes.partition_point(|stripe| stripe.end <= slot);
        if sizes[self.stripes[at].clone()].iter().rev().all(|&size| size == 0.0) {
            self.stripes.remove(at);
        }
    }

    /// Forgets the cluster, and says whether it was this member's.
    #[inline(always)]
    fn remove(&mut self, slot: usize, birth: u32) -> bool {
        match birth {
            0 => self.singles.binary_search(&(slot as u32)).map(|at| _ = self.singles.remove(at)),
            _ => self
                .unions
                .binary_search(&(birth, slot as u32))
                .map(|at| _ = self.unions.remove(at)),
        }
        .is_ok()
    }
}
