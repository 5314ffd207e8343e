//! The caller's handle on a running job: progress, cancellation and the instruction set.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use fearless_simd::Level;

/// Watches or cancels a job from another thread. Every long call takes an `Option<&Control>`.
///
/// ```
/// let control = clustrs::Control::new();
/// std::thread::scope(|scope| {
///     scope.spawn(|| control.cancel());
/// });
/// assert!(control.is_cancelled());
/// ```
#[derive(Debug, Default)]
pub struct Control {
    cancelled: AtomicBool,
    stage: Mutex<(&'static str, u64)>,
    done: AtomicU64,
    pub(crate) simd: SimdLevel,
    pub(crate) serial: bool,
}

/// How far a job has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Progress {
    /// What the job is doing, such as `"distances"`. Empty until it starts.
    pub stage: &'static str,
    /// The share of that stage that is done, from 0 to 1.
    pub fraction: f64,
}

impl Control {
    /// A handle for one job.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs the job with this instruction set. The answer is the same for all of them.
    pub fn with_simd(self, simd: SimdLevel) -> Self {
        Self { simd, ..self }
    }

    /// Keeps the job on the calling thread, away from any rayon pool.
    pub fn serial(self) -> Self {
        Self { serial: true, ..self }
    }

    /// Makes the job return [`Error::Cancelled`](crate::Error::Cancelled) promptly.
    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    /// Whether [`cancel`](Self::cancel) was called.
    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Relaxed)
    }

    /// The job's current stage, and how much of it is done.
    pub fn progress(&self) -> Progress {
        let (stage, total) = *self.stage.lock().expect("held only to copy");
        let fraction = (self.done.load(Relaxed) as f64 / total.max(1) as f64).min(1.0);
        Progress { stage, fraction }
    }

    pub(crate) fn begin(&self, stage: &'static str, total: u64) {
        self.done.store(0, Relaxed);
        *self.stage.lock().expect("held only to copy") = (stage, total);
    }

    pub(crate) fn advance(&self, units: u64) {
        self.done.fetch_add(units, Relaxed);
    }
}

/// An instruction set that this machine can run. The default is the widest.
#[derive(Clone, Copy, Debug)]
pub struct SimdLevel(pub(crate) Level);

impl Default for SimdLevel {
    fn default() -> Self {
        Self(Level::new())
    }
}

impl SimdLevel {
    /// Every level that this machine can run, widest first.
    pub fn available() -> Vec<Self> {
        let widest = Level::new();
        let mut levels = vec![Self(widest)];
        #[cfg(target_arch = "x86_64")]
        levels.extend(widest.as_avx2().map(|avx2| Self(Level::Avx2(avx2))));
        #[cfg(target_arch = "x86_64")]
        levels.extend(widest.as_sse4_2().map(|sse| Self(Level::Sse4_2(sse))));
        levels.push(Self(Level::baseline()));
        levels.dedup_by_key(|level| level.name());
        levels
    }

    /// One of `"avx512"`, `"avx2"`, `"sse4.2"`, `"neon"` and `"baseline"`.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Level::Sse4_2(_) => "sse4.2",
            #[cfg(target_arch = "aarch64")]
            Level::Neon(_) => "neon",
            _ => "baseline",
        }
    }
}
