//! Threads that share steps of a few microseconds, too short to wake a sleeping thread for.
//!
//! A cache line can take a quarter of a microsecond to pass between cores. So a step travels by
//! value beside its number, and an answer beside the mark that says it is ready.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use super::Job;

/// Some tens of microseconds, after which a waiting thread suspects that the other is not running.
const SPINS: usize = 1000;
/// A few time slices: long enough to tell a busy machine from a page fault.
const TRIAL: Duration = Duration::from_millis(20);

/// The leader's handle on helpers that spin until it has a step for them.
///
/// A step has one part for each member. The leader takes over any part that is not begun soon
/// after it has done its own, so it never waits for a helper that the pool has not started.
pub(crate) struct Team<'a> {
    board: &'a Board,
    steps: u64,
    /// For each helper, whether the leader had to do its last part.
    absent: Vec<bool>,
    /// When the current trial began, and how much of it went on waiting for stalled helpers.
    trial: Option<(Instant, Duration)>,
    /// With more threads than cores, a helper often loses its core in mid-step. The leader then
    /// does every part itself for a while.
    alone_until: Option<Instant>,
}

#[repr(C, align(128))]
struct Board {
    /// The number of the current step, or `u64::MAX` when there will be no more.
    number: AtomicU64,
    /// Does one helper's part of the step that `step` holds.
    call: UnsafeCell<unsafe fn(&Board, usize)>,
    step: Parcel<30>,
    panicked: AtomicBool,
    helpers: Vec<Helper>,
}

// SAFETY: the leader writes `step` and `call` only between steps, and others read them only within
// one. An answer is written by whoever claimed the part, and read once that is marked finished.
unsafe impl Sync for Board {}

/// The numbers of the last steps in which this helper's part was begun and finished.
#[repr(C, align(128))]
struct Helper {
    finished: AtomicU64,
    answer: Parcel<15>,
    begun: AtomicU64,
}

/// Room for one `Copy` value of any type up to so many words.
struct Parcel<const WORDS: usize>(UnsafeCell<MaybeUninit<[u64; WORDS]>>);

impl<const WORDS: usize> Parcel<WORDS> {
    fn new() -> Self {
        Self(MaybeUninit::uninit().into())
    }

    fn place<T: Copy>(&self) -> *mut T {
        const { assert!(size_of::<T>() <= 8 * WORDS && align_of::<T>() <= 8) };
        self.0.get().cast()
    }
}

impl Job<'_> {
    /// Calls `lead` with a team of at most `most` members, and the job for its serial work.
    pub fn with_team<R: Send>(
        self,
        most: usize,
        lead: impl FnOnce(&mut Team, Job) -> R + Send,
    ) -> R {
        let helpers = if most > 1 { self.threads().min(most) - 1 } else { 0 };
        let helper = |_| Helper { finished: 0.into(), answer: Parcel::new(), begun: 0.into() };
        let board = &Board {
            number: 0.into(),
            step: Parcel::new(),
            call: UnsafeCell::new(|_, _| {}),
            panicked: false.into(),
            helpers: (0..helpers).map(helper).collect(),
        };
        // A leader that waited in rayon could pick up its own helper, and spin for ever.
        let absent = vec![true; helpers];
        let lead = move || {
            lead(
                &mut Team { board, steps: 0, absent, trial: None, alone_until: None },
                self.serial(),
            )
        };
        if helpers == 0 {
            return lead();
        }
        rayon::scope(|scope| {
            (0..helpers).for_each(|helper| scope.spawn(move |_| board.help(helper)));
            lead()
        })
    }
}

impl Team<'_> {
    pub fn size(&self) -> usize {
        self.board.helpers.len() + 1
    }

    /// Runs `step` on each of `states`, one for each member, and returns when all are done.
    pub fn run<T: Send>(&mut self, states: &mut [T], step: impl Fn(&mut T) + Sync) {
        self.reduce(states, &step, |(), ()| ());
    }

    /// Like [`run`](Self::run), and combines the answers in the members' order.
    ///
    /// `step` is quickest if it holds what changes by value, and `T` fills whole cache lines.
    #[inline(always)]
    pub fn reduce<T: Send, R: Copy + Send, F: Fn(&mut T) -> R + Copy + Send>(
        &mut self,
        states: &mut [T],
        step: F,
        combine: impl Fn(R, R) -> R,
    ) -> R {
        assert_eq!(states.len(), self.size());
        if let [only] = states {
            return step(only);
        }
        self.alone_until.take_if(|until| Instant::now() >= *until);
        if self.alone_until.is_some() {
            return states.iter_mut().map(step).reduce(combine).expect("a team has a leader");
        }
        let (own, others) = states.split_first_mut().expect("a team has a leader");
        let board = self.board;
        // SAFETY: the last step is finished, so nobody reads these.
        unsafe {
            board.step.place::<(*mut T, F)>().write((others.as_mut_ptr(), step));
            board.call.get().write(Board::call::<T, R, F>);
        }
        self.steps += 1;
        board.number.store(self.steps, Release);
        // The helpers must be done with `states` before a panic may leave this call.
        let own = catch_unwind(AssertUnwindSafe(|| step(own)));
        self.await_helpers();
        assert!(!board.panicked.load(Relaxed), "a member of the team panicked");
        // SAFETY: every part is finished without a panic, so each has left an `R`.
        let answers =
            board.helpers.iter().map(|helper| unsafe { helper.answer.place::<R>().read() });
        answers.fold(own.unwrap_or_else(|panic| std::panic::resume_unwind(panic)), combine)
    }

    fn await_helpers(&mut self) {
        let (board, number) = (self.board, self.steps);
        let is_finished = |helper: &Helper| helper.finished.load(Acquire) == number;
        // Counting reads every helper's line at once, where `all` would wait for each in turn.
        let all_finished =
            || board.helpers.iter().filter(|helper| !is_finished(helper)).count() == 0;
        for (index, absent) in self.absent.iter_mut().enumerate() {
            *absent = *absent && board.attempt(index, number);
        }
        if !spin(all_finished) {
            for (index, absent) in self.absent.iter_mut().enumerate() {
                *absent |= !is_finished(&board.helpers[index]) && board.attempt(index, number);
            }
            let waiting = Instant::now();
            while !spin(all_finished) {
                std::thread::yield_now();
            }
            self.note_stall(waiting);
        }
    }

    fn note_stall(&mut self, since: Instant) {
        let (now, (began, stalled)) =
            (Instant::now(), self.trial.take().unwrap_or((since, Duration::ZERO)));
        let (length, stalled) = (now - began, stalled + (now - since));
        if length < TRIAL {
            self.trial = Some((began, stalled));
        } else if stalled > length / 2 {
            self.alone_until = Some(now + 10 * TRIAL);
        }
    }
}

impl Drop for Team<'_> {
    fn drop(&mut self) {
        self.board.number.store(u64::MAX, Release);
    }
}

impl Board {
    fn help(&self, index: usize) {
        let mut seen = 0;
        loop {
            for idle in 0.. {
                match idle {
                    _ if spin(|| self.number.load(Relaxed) != seen) => break,
                    ..20 => std::thread::yield_now(),
                    _ => std::thread::sleep(Duration::from_micros(200)),
                }
            }
            seen = self.number.load(Acquire);
            if seen == u64::MAX {
                return;
            }
            self.attempt(index, seen);
        }
    }

    /// Does a helper's part of a step, unless another thread has begun it.
    fn attempt(&self, index: usize, number: u64) -> bool {
        let helper = &self.helpers[index];
        let claimed = helper.begun.fetch_max(number, Relaxed) < number;
        if claimed {
            // SAFETY: this part of step `number` was not begun, so the leader is still in that
            // step, and stays there until the part is marked finished.
            if catch_unwind(AssertUnwindSafe(|| unsafe { (*self.call.get())(self, index) }))
                .is_err()
            {
                self.panicked.store(true, Relaxed);
            }
            helper.finished.store(number, Release);
        }
        claimed
    }

    /// # Safety
    /// The current step must have these types, and the caller must have claimed this part of it.
    unsafe fn call<T, R: Copy, F: Fn(&mut T) -> R + Copy>(&self, index: usize) {
        // SAFETY: there is a state for each helper, and the claim makes this one the caller's.
        unsafe {
            let (states, step) = self.step.place::<(*mut T, F)>().read();
            self.helpers[index].answer.place::<R>().write(step(&mut *states.add(index)));
        }
    }
}

/// Whether `ready` came true soon.
fn spin(ready: impl Fn() -> bool) -> bool {
    (0..SPINS).any(|_| {
        ready() || {
            std::hint::spin_loop();
            false
        }
    })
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
