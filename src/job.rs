//! How an algorithm uses threads, reports progress and notices cancellation.
//!
//! No algorithm calls rayon but through this module. A serial job therefore never starts rayon's
//! global pool, which would hang in a forked child.

mod bulk;
mod scatter;
mod team;

use std::cmp::Ordering;
use std::sync::Mutex;

use fearless_simd::Level;
use rayon::slice::ParallelSliceMut;

pub(crate) use self::{scatter::Scatter, team::Team};
use crate::{Control, Error, Result};

/// Waking another thread costs about as much as this many arithmetic operations.
const WORK_WORTH_SHARING: usize = 200_000;

/// The context that every long loop takes.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    control: Option<&'a Control>,
    reports: bool,
    parallel: bool,
    /// The instruction set to `dispatch!` on, inside each task.
    pub level: Level,
}

impl<'a> Job<'a> {
    pub fn new(control: Option<&'a Control>) -> Self {
        Self {
            control,
            reports: true,
            parallel: control.is_none_or(|control| !control.serial),
            level: control.map_or_else(Level::new, |control| control.simd.0),
        }
    }

    /// The job for a step whose progress the caller counts itself.
    pub fn silent(self) -> Self {
        Self { reports: false, ..self }
    }

    /// The job for a step that stays on the current thread.
    pub fn serial(self) -> Self {
        self.sized(0)
    }

    /// The job for a step of about `work` arithmetic operations: serial if that is little.
    pub fn sized(self, work: usize) -> Self {
        let parallel = self.parallel && work >= WORK_WORTH_SHARING;
        Self { parallel, ..self }
    }

    /// May decide how work is shared out, never what is computed.
    pub fn threads(self) -> usize {
        if self.parallel { rayon::current_num_threads() } else { 1 }
    }

    /// Fails if the job was cancelled. Call it at least every few milliseconds.
    #[inline]
    pub fn check(self) -> Result<()> {
        match self.control {
            Some(control) if control.is_cancelled() => Err(Error::Cancelled),
            _ => Ok(()),
        }
    }

    /// Starts a stage of `total` units of progress.
    pub fn begin(self, stage: &'static str, total: usize) {
        if let Some(control) = self.control.filter(|_| self.reports) {
            control.begin(stage, total as u64);
        }
    }

    /// Counts `units` of the stage as done, then [`check`](Self::check)s.
    #[inline]
    pub fn advance(self, units: usize) -> Result<()> {
        if let Some(control) = self.control.filter(|_| self.reports) {
            control.advance(units as u64);
        }
        self.check()
    }

    /// Runs `task` on every item, checking for cancellation between items.
    pub fn for_each<I>(self, items: I, task: impl Fn(I::Item) -> Result<()> + Sync) -> Result<()>
    where
        I: IntoIterator<IntoIter: Send>,
    {
        self.for_each_with(items, || Ok(()), |(), item| task(item)).map(drop)
    }

    /// Like [`for_each`](Self::for_each), with one state for each thread, and returns the states.
    ///
    /// Items are handed out in order, so the error returned is always that of the first item that
    /// fails. Which state meets which item varies from run to run. An item should take tens of
    /// microseconds at least.
    pub fn for_each_with<I, State: Send>(
        self,
        items: I,
        new_state: impl Fn() -> Result<State> + Sync,
        task: impl Fn(&mut State, I::Item) -> Result<()> + Sync,
    ) -> Result<Vec<State>>
    where
        I: IntoIterator<IntoIter: Send>,
    {
        let items = items.into_iter();
        let workers = self.threads().min(items.size_hint().1.unwrap_or(usize::MAX));
        if workers <= 1 {
            let mut state = new_state()?;
            for item in items {
                self.check().and_then(|()| task(&mut state, item))?;
            }
            return Ok(vec![state]);
        }
        let queue = Mutex::new(Some(items.enumerate()));
        let outcomes = Mutex::new(Vec::new());
        let next = || queue.lock().ok()?.as_mut()?.next();
        let work = || -> std::result::Result<State, (usize, Error)> {
            let mut state = new_state().map_err(|error| (0, error))?;
            while let Some((index, item)) = next() {
                let done = self.check().and_then(|()| task(&mut state, item));
                done.map_err(|error| (index, error))?;
            }
            Ok(state)
        };
        on_threads(workers, &|| {
            let outcome = work();
            if let (Err(_), Ok(mut queue)) = (&outcome, queue.lock()) {
                *queue = None;
            }
            outcomes.lock().expect("held only to push").push(outcome);
        });
        let mut outcomes = outcomes.into_inner().expect("held only to push");
        outcomes.sort_by_key(|outcome| outcome.as_ref().err().map(|(index, _)| *index));
        outcomes.into_iter().map(|outcome| outcome.map_err(|(_, error)| error)).collect()
    }

    /// The results of `task` on every item, in the items' order.
    pub fn map<I, R: Send>(
        self,
        items: I,
        task: impl Fn(I::Item) -> Result<R> + Sync,
    ) -> Result<Vec<R>>
    where
        I: IntoIterator<IntoIter: ExactSizeIterator + Send>,
    {
        let items = items.into_iter();
        let mut results: Vec<Option<R>> = (0..items.len()).map(|_| None).collect();
        self.for_each(items.zip(&mut results), |(item, result)| {
            *result = Some(task(item)?);
            Ok(())
        })?;
        Ok(results.into_iter().flatten().collect())
    }

    /// Runs both, side by side if a thread is free.
    pub fn join<A: Send, B: Send>(
        self,
        first: impl FnOnce() -> A + Send,
        second: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        if self.parallel { rayon::join(first, second) } else { (first(), second()) }
    }

    /// Sorts in place. `compare` must tell all items apart, or the order may vary with the threads.
    pub fn sort<T: Send>(self, items: &mut [T], compare: impl Fn(&T, &T) -> Ordering + Sync) {
        if self.sized(items.len().saturating_mul(32)).parallel {
            items.par_sort_unstable_by(compare);
        } else {
            items.sort_unstable_by(compare);
        }
    }
}

fn on_threads(count: usize, work: &(dyn Fn() + Sync)) {
    if count <= 1 {
        return work();
    }
    rayon::join(|| on_threads(count / 2, work), || on_threads(count - count / 2, work));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_failing_item_names_the_error() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(7).build().unwrap();
        let fail_from_300 = |row| match row {
            ..300 => Ok(row),
            _ => Err(Error::InvalidRow { row, reason: "" }),
        };
        pool.install(|| {
            let job = Job::new(None);
            assert_eq!(job.map(0..300, fail_from_300), Ok((0..300).collect()));
            for _ in 0..50 {
                assert_eq!(job.map(0..999, fail_from_300).err(), fail_from_300(300).err());
            }
        });
    }

    #[test]
    fn a_cancelled_job_runs_nothing_more() {
        let control = Control::new();
        control.cancel();
        let outcome = Job::new(Some(&control)).for_each(0..9, |_| unreachable!());
        assert_eq!(outcome, Err(Error::Cancelled));
    }
}
