//! One iteration at a time, for callers who run the loop themselves.

use std::borrow::Cow;

use super::means::Means;
use super::nearest::Search;
use super::plus_plus::PlusPlus;
use super::prepared::{Layout, Prepared};
use super::starts::ensure_draws;
use super::sums::Sums;
use super::{Observations, out_of_range, plain};
use crate::job::Job;
use crate::{Control, Error, Matrix, Result, memory};

/// Some rows of a table, prepared once for many steps of Lloyd's algorithm.
///
/// A table that is spread over machines has a block for each part. Only centres and [`Step`]s need
/// to travel: the next centres are the blocks' sums over the blocks' weights. A block keeps bounds
/// that make a step cheap when the centres have moved little. They never affect a label, so a block
/// that is lost can be made again.
///
/// Rows of weight 0 are left out, also from the labels and distances.
///
/// ```
/// use clustrs::{Matrix, kmeans::Block};
///
/// let mut block = Block::new(Matrix::new(&[0.0, 1.0, 10.0, 11.0], 4, 1)?, None)?;
/// let step = block.step(Matrix::new(&[0.0, 8.0], 2, 1)?, None)?;
/// assert_eq!((step.sums, step.weights, step.changed), (vec![1.0, 21.0], vec![2.0, 2.0], 4));
/// assert_eq!((block.labels(), block.inertia(None)?), (&[0, 0, 1, 1][..], 14.0));
/// # Ok::<(), clustrs::Error>(())
/// ```
pub struct Block<'a> {
    prepared: Prepared<'a>,
    last: Option<LastStep>,
    centres_seen: usize,
}

struct LastStep {
    centres: Vec<f64>,
    search: Search,
    sums: Sums,
}

/// What one [`Block::step`] found.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Step {
    /// Each cluster's weighted sum of rows, row by row. Under cosine and Pearson distance the rows
    /// are normalised first.
    pub sums: Vec<f64>,
    /// Each cluster's weight.
    pub weights: Vec<f64>,
    /// The next centres, if this block is the whole table. An empty cluster's stays where it was.
    pub centres: Vec<f64>,
    /// The rows whose label differs from the last step's; all, if there was none with this `k`.
    pub changed: usize,
}

impl<'a> Block<'a> {
    /// Checks the rows. Their 16-bit copy is made by the first step that needs it.
    ///
    /// # Errors
    /// As for [`kmeans`](super::kmeans). Rows count from the block's first.
    pub fn new(
        observations: impl Into<Observations<'a>>,
        control: Option<&Control>,
    ) -> Result<Self> {
        let job = Job::new(control);
        let mut prepared = Prepared::new(observations.into(), job)?;
        prepared.rows.inspect(job)?;
        Ok(Self { prepared, last: None, centres_seen: 0 })
    }

    /// Labels each row with the nearest of `centres`, and adds up the clusters.
    ///
    /// # Errors
    /// Unless the centres are finite and have the block's columns.
    pub fn step(&mut self, centres: Matrix, control: Option<&Control>) -> Result<Step> {
        let changed = self.add_up(centres, &[], Job::new(control))?.1;
        let LastStep { centres, sums, .. } = self.last()?;
        let mut centres = centres.clone();
        sums.means().move_centres(&mut centres, self.prepared.rows.given.metric);
        Ok(Step { sums: sums.sums(), weights: sums.weights.clone(), centres, changed })
    }

    /// The work of a [`step`](Self::step): the means, and how many labels changed. Each of `moves`
    /// is a row's position in the table, and a cluster that counts it in place of its own.
    pub(crate) fn add_up(
        &mut self,
        centres: Matrix,
        moves: &[(usize, u32)],
        job: Job,
    ) -> Result<(Means<'_>, usize)> {
        let (k, rows) = (centres.rows(), &self.prepared.rows);
        let centres = rows.adopt(centres, job)?;
        // A step that fails halfway leaves no state behind.
        let last = self.last.take().filter(|last| last.centres.len() == centres.len());
        // Any step may be the last, so codes wait until the steps so far would have repaid them.
        self.centres_seen = self.centres_seen.saturating_add(k);
        let is_plain = self.prepared.quantiser.is_none() && plain::pays(rows, self.centres_seen);
        let layout = if is_plain { Layout::Plain } else { Layout::best_for(k, rows) };
        self.prepared.encode(layout, job)?;
        let rows = &self.prepared.rows;
        let mut last = match last {
            Some(last) => last,
            None => {
                let centres = memory::reserved("the centres", k, rows.columns)?;
                LastStep { centres, search: Search::new(rows)?, sums: Sums::new(rows, k)? }
            }
        };
        centres[..].clone_into(&mut last.centres);
        last.search.assign(&self.prepared, layout, &centres, job)?;
        let mut labels = Cow::Borrowed(&last.search.labels[..]);
        for &(position, cluster) in moves {
            let row = rows.at_position(position).filter(|_| (cluster as usize) < k);
            let unknown = || Error::argument("moves", "each needs a row and a cluster that exist");
            labels.to_mut()[row.ok_or_else(unknown)?] = cluster;
        }
        let changed = last.sums.update(rows, &labels, job)?;
        if !last.sums.means().are_finite(job) {
            return Err(out_of_range());
        }
        Ok((self.last.insert(last).sums.means(), changed))
    }

    /// The last step's labels. Empty before the first.
    pub fn labels(&self) -> &[u32] {
        self.last.as_ref().map_or(&[], |last| &last.search.labels)
    }

    /// The inertia about the centres given to the last step. It takes a pass over the rows, which a
    /// step usually does not.
    ///
    /// # Errors
    /// Before the first step.
    pub fn inertia(&self, control: Option<&Control>) -> Result<f64> {
        let (rows, centres, job) = (&self.prepared.rows, &self.last()?.centres, Job::new(control));
        rows.inertia(rows.cost(centres, self.labels(), job)?, centres, self.labels(), job)
    }

    /// Each row's distance to the nearest of the centres given to the last step.
    ///
    /// # Errors
    /// Before the first step.
    pub fn distances(&self, control: Option<&Control>) -> Result<Vec<f64>> {
        self.prepared.rows.distances(&self.last()?.centres, self.labels(), Job::new(control))
    }

    /// The rows that k-means++ picks, given uniform `draws` from [0, 1): one for the first pick,
    /// then `trials` for each later one. With one trial it is the plain, not the greedy, algorithm.
    ///
    /// # Errors
    /// If the draws do not fit that pattern, or no row has weight.
    pub fn plus_plus(
        &mut self,
        draws: &[f64],
        trials: usize,
        control: Option<&Control>,
    ) -> Result<Vec<usize>> {
        let job = Job::new(control);
        self.prepared.encode(Layout::Across, job)?;
        let rows = &self.prepared.rows;
        ensure_draws(draws)?;
        super::ensure_enough_rows(rows, 1)?;
        if draws.is_empty() || trials == 0 || !(draws.len() - 1).is_multiple_of(trials) {
            let reason = format!("{} are not one and then {trials} for each pick", draws.len());
            return Err(Error::argument("draws", reason));
        }
        let picks = PlusPlus::new(&self.prepared).pick(draws, trials.min(draws.len()), job)?;
        Ok(picks.into_iter().map(|row| rows.position(row)).collect())
    }

    fn last(&self) -> Result<&LastStep> {
        self.last
            .as_ref()
            .ok_or_else(|| Error::argument("block", "it has no centres yet; take a step first"))
    }
}
