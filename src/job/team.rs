//! Threads that share steps of a few microseconds, too short to wake a sleeping thread for.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};

use super::{Job, Scatter};

type Step<'a> = &'a (dyn Fn(usize) + Sync);

/// The leader's handle on helpers that spin until it has a step for them.
///
/// A step has one part for each member. The leader takes over any part that is not begun when it
/// has done its own, so it never waits for a helper that the pool has not started.
pub(crate) struct Team<'a> {
    board: &'a Board,
    steps: u64,
}

struct Board {
    /// The number of the current step, or `u64::MAX` when there will be no more.
    number: AtomicU64,
    step: AtomicPtr<()>,
    panicked: AtomicBool,
    parts: Vec<Part>,
}

/// The numbers of the last steps in which this part was begun and finished.
#[derive(Default)]
#[repr(align(128))]
struct Part {
    begun: AtomicU64,
    finished: AtomicU64,
}

impl Job<'_> {
    /// Calls `lead` with a team of at most `most` members, and the job for its serial work.
    pub fn with_team<R: Send>(
        self,
        most: usize,
        lead: impl FnOnce(&mut Team, Job) -> R + Send,
    ) -> R {
        let size = self.threads().min(most).max(1);
        let parts = (0..size).map(|_| Part::default()).collect();
        let board =
            &Board { number: 0.into(), step: AtomicPtr::default(), panicked: false.into(), parts };
        // A leader that waited in rayon could pick up its own helper, and spin for ever.
        let lead = move || lead(&mut Team { board, steps: 0 }, self.serial());
        if size == 1 {
            return lead();
        }
        rayon::scope(|scope| {
            (1..size).for_each(|part| scope.spawn(move |_| board.help(part)));
            lead()
        })
    }
}

impl Team<'_> {
    pub fn size(&self) -> usize {
        self.board.parts.len()
    }

    /// Runs `step` on each of `states`, one for each member, and returns when all are done.
    pub fn run<T: Send + Sync>(&mut self, states: &mut [T], step: impl Fn(&mut T) + Sync) {
        if let [only] = states {
            return step(only);
        }
        assert_eq!(states.len(), self.size());
        let states = Scatter::new(states);
        // SAFETY: each part of a step is claimed once, and so is its state.
        let step: Step = &|part| step(&mut unsafe { states.slice_mut(part..part + 1) }[0]);
        let board = self.board;
        self.steps += 1;
        board.step.store(std::ptr::from_ref(&step).cast_mut().cast(), Relaxed);
        board.number.store(self.steps, Release);
        (0..board.parts.len()).for_each(|part| board.attempt(part, self.steps));
        for part in &board.parts {
            spin_until(|| part.finished.load(Acquire) == self.steps);
        }
        assert!(!board.panicked.load(Relaxed), "a member of the team panicked");
    }
}

impl Drop for Team<'_> {
    fn drop(&mut self) {
        self.board.number.store(u64::MAX, Release);
    }
}

impl Board {
    fn help(&self, part: usize) {
        let mut seen = 0;
        loop {
            spin_until(|| self.number.load(Relaxed) != seen);
            seen = self.number.load(Acquire);
            if seen == u64::MAX {
                return;
            }
            self.attempt(part, seen);
        }
    }

    fn attempt(&self, index: usize, number: u64) {
        let part = &self.parts[index];
        if part.begun.load(Relaxed) < number && part.begun.fetch_max(number, Relaxed) < number {
            // SAFETY: this part of step `number` was not begun, so the leader is still in that
            // `run`, and stays there, with the step alive, until the part is marked finished.
            let step = unsafe { *self.step.load(Relaxed).cast::<Step>() };
            if catch_unwind(AssertUnwindSafe(|| step(index))).is_err() {
                self.panicked.store(true, Relaxed);
            }
            part.finished.store(number, Release);
        }
    }
}

fn spin_until(ready: impl Fn() -> bool) {
    let mut spins = 0;
    while !ready() {
        if spins < 500 {
            spins += 1;
            std::hint::spin_loop();
        } else {
            std::thread::yield_now();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_of_every_step_runs_once_even_in_a_busy_pool() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
        let job = Job::new(None);
        let sum_steps = |_| {
            Ok(job.with_team(3, |team, _| {
                let mut sums = vec![0; team.size()];
                (1..=2000).for_each(|step| team.run(&mut sums, |sum| *sum += step));
                sums
            }))
        };
        assert_eq!(pool.install(|| job.map(0..9, sum_steps)), Ok(vec![vec![2_001_000; 3]; 9]));
    }
}
