//! Complete, average and weighted linkage under any metric, in bounded memory.
//!
//! These have no summary, so their distances come from the members. Passes over all pairs each
//! prove many merges, until the clusters that are left fit a small matrix. Where one cluster grows
//! a point at a time, lists prove little; a matrix of the clusters that merge lowest then gives all
//! merges up to the height at which another could take part.

mod clouds;
mod groups;
mod lists;
mod nearest;
mod pass;
mod stacks;
mod tiles;

pub(super) use self::clouds::Clouds;
use self::groups::Groups;
use self::lists::Lists;
use self::pass::Gauge;
pub(super) use self::stacks::Screen;
use self::stacks::Stacks;
use self::tiles::Tiles;
use super::assemble::Join;
use super::ties::Ties;
use super::{Options, rounds, stored};
use crate::distance::Condensed;
use crate::distance::points::Points;
use crate::job::Job;
use crate::{Result, memory};

/// After this many passes that bring few merges, 16 bits are too few for the table.
const MOST_POOR_PASSES: usize = 3;

/// The sizes that bound the memory. They are fixed, so that the tree never depends on what is free.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    /// Clusters in a matrix.
    pub matrix: usize,
    /// Entries in all lists together.
    pub entries: usize,
}

impl Budget {
    /// About 0.8 GB for the matrix and 0.5 GB for the lists, one at a time.
    pub const USUAL: Self = Self { matrix: 14_000, entries: 20_000_000 };
}

/// What stays the same from pass to pass.
pub(super) struct Members<'a> {
    pub points: &'a Points,
    pub options: Options<'a>,
    pub budget: Budget,
    pub ties: &'a Ties,
    pub job: Job<'a>,
}

impl Members<'_> {
    /// Completes `joins`. Heights are distances.
    pub fn complete(&self, mut joins: Vec<Join>, mut screen: Option<Screen>) -> Result<Vec<Join>> {
        // Only one matrix of all that is left can vouch for SciPy's ties.
        let most = if self.ties.is_watching() { usize::MAX } else { self.budget.matrix };
        let (mut stalled, mut poor_passes) = (false, 0);
        while !self.ties.seen() {
            let (groups, before) = (self.groups(&joins, &|_| true)?, joins.len());
            let count = groups.len();
            let pays = |screen: &Screen| !stalled && count > 2 && screen.pays(count);
            if count <= most && !screen.as_ref().is_some_and(pays) {
                joins.extend(self.by_matrix(&groups)?);
                break;
            }
            let floors = match &screen {
                Some(screen) => self.by_lists(&Stacks::new(&groups, screen, self.job)?, &mut joins),
                None => self.by_lists(&Tiles::new(&groups, self.points, self.job)?, &mut joins),
            }?;
            stalled = floors.is_some();
            if let Some(floors) = floors.filter(|floors| floors.len() > most) {
                joins.extend(self.lowest(floors, &joins)?);
                poor_passes += usize::from(joins.len() - before <= most / 8);
                screen.take_if(|_| poor_passes == MOST_POOR_PASSES);
            }
        }
        Ok(joins)
    }

    fn groups(&self, joins: &[Join], wanted: &dyn Fn(u32) -> bool) -> Result<Groups> {
        Groups::new(self.points.len(), self.options, joins, wanted, self.job)
    }

    /// Adds the merges that one pass proves. If those are few, returns [`Lists::floors`].
    fn by_lists(
        &self,
        gauge: &dyn Gauge,
        joins: &mut Vec<Join>,
    ) -> Result<Option<Vec<(f64, u32)>>> {
        let (groups, count) = (gauge.groups(), gauge.groups().len());
        // The dearer a pass, the longer the lists that pay.
        let longest = if gauge.is_exact() { 320 } else { (self.points.len() / 800).clamp(40, 128) };
        let len = (self.budget.entries / count).clamp(4, longest);
        let mut lists = Lists::new(gauge, len, self.ties, self.job)?;
        let enough = if gauge.is_exact() { self.budget.matrix * 3 / 4 } else { 1 };
        let more = rounds::joins(&mut lists, count, enough.max(1), self.ties, self.job)?;
        let floors = (more.len() * 5 < count).then(|| lists.floors(self.job)).transpose()?;
        let in_table =
            |join: Join| Join { height: gauge.distance(join.height), ..groups.of_rows(join) };
        joins.extend(more.into_iter().map(in_table));
        Ok(floors)
    }

    /// All merges among `groups`, lowest first.
    fn by_matrix(&self, groups: &Groups) -> Result<Vec<Join>> {
        let distances = Tiles::new(groups, self.points, self.job)?.condensed(self.job)?;
        let (distances, options) =
            (Condensed::new(&distances)?, self.options.weights(&groups.sizes));
        let mut joins = stored::joins_watching(distances, options, self.ties, self.job)?;
        joins.iter_mut().for_each(|join| *join = groups.of_rows(*join));
        Ok(joins)
    }

    /// The next merges, from a matrix of the clusters with the lowest floors. No merge brings a
    /// cluster nearer than its floor, so the others take no part below the least of theirs.
    fn lowest(&self, mut floors: Vec<(f64, u32)>, joins: &[Join]) -> Result<Vec<Join>> {
        let order = |a: &(f64, u32), b: &(f64, u32)| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1));
        let (lowest, &mut (ceiling, _), _) =
            floors.select_nth_unstable_by(self.budget.matrix, order);
        let mut wanted = memory::zeroed::<bool>("the lowest clusters", self.points.len(), 1)?;
        lowest.iter().for_each(|&(_, row)| wanted[row as usize] = true);
        let mut more = self.by_matrix(&self.groups(joins, &|row| wanted[row as usize])?)?;
        // A mean of distances that all tie with the ceiling may be rounded up.
        more.retain(|join| join.height <= ceiling + 1e-13 * ceiling.abs());
        Ok(more)
    }
}
