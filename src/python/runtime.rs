//! Runs a job as a good guest: off the GIL, in a private pool, interruptible and with progress.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Control, Result, SimdLevel};

/// A job of fewer operations ends before a pool would wake, so it runs on the calling thread.
const WORK_WORTH_A_POOL: usize = 2_000_000;
/// After a burst of concurrent calls, the threads of any more pools than this are let go.
const MOST_IDLE_POOLS: usize = 4;
const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// Locked only by a thread that holds the GIL, so a forked child never inherits it locked.
static RUNTIME: Mutex<Runtime> =
    Mutex::new(Runtime { process: 0, cpus: 1, threads: None, simd: None, idle: Vec::new() });

static IS_EXITING: AtomicBool = AtomicBool::new(false);
static DISPLAYS_AT_WORK: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// Set on the threads of a scheduler that already runs one task on each core.
    static IS_SERIAL: Cell<bool> = const { Cell::new(false) };
}

struct Runtime {
    process: u32,
    cpus: usize,
    threads: Option<usize>,
    simd: Option<SimdLevel>,
    /// Concurrent calls get a pool each: in a shared one, a job could not be interrupted while its
    /// worker was busy with another that it had stolen.
    idle: Vec<ThreadPool>,
}

impl Runtime {
    fn lock(_attached: Python<'_>) -> MutexGuard<'static, Self> {
        RUNTIME.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn threads(&mut self) -> usize {
        if self.process != std::process::id() {
            // The parent's threads do not exist in a forked child, so its pools cannot be shut
            // down.
            std::mem::forget(std::mem::take(&mut self.idle));
            self.process = std::process::id();
            self.cpus = std::thread::available_parallelism().map_or(1, usize::from);
        }
        self.threads.unwrap_or(self.cpus)
    }

    fn take_pool(&mut self) -> PyResult<ThreadPool> {
        let threads = self.threads();
        self.idle.retain(|pool| pool.current_num_threads() == threads);
        let builder = ThreadPoolBuilder::new().num_threads(threads);
        let build = || builder.thread_name(|index| format!("clustrs-{index}")).build();
        self.idle.pop().map_or_else(build, Ok).map_err(|error| {
            PyMemoryError::new_err(format!(
                "cannot start {threads} threads ({error}); ask for fewer with clustrs.options(threads=)"
            ))
        })
    }

    fn return_pool(&mut self, pool: ThreadPool) {
        if self.idle.len() < MOST_IDLE_POOLS {
            self.idle.push(pool);
        }
    }
}

/// Runs `job`, which does about `work` arithmetic operations at most, without the GIL.
pub(super) fn run<T: Send>(
    py: Python<'_>,
    work: usize,
    job: impl FnOnce(Option<&Control>) -> Result<T> + Send,
) -> PyResult<T> {
    let (mut job, mut result) = (Some(job), None);
    run_erased(py, work, &mut |control| result = job.take().map(|job| job(Some(control))))?;
    Ok(result.expect("the job ran")?)
}

fn run_erased(py: Python<'_>, work: usize, job: &mut (dyn FnMut(&Control) + Send)) -> PyResult<()> {
    let control = Control::new().with_simd(Runtime::lock(py).simd.unwrap_or_default());
    let mut guarded = |control: &Control| {
        catch_unwind(AssertUnwindSafe(|| job(control))).map_err(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("panic");
            PyRuntimeError::new_err(format!("internal error in clustrs, please report it: {text}"))
        })
    };
    if work < WORK_WORTH_A_POOL || IS_SERIAL.get() {
        return py.detach(|| guarded(&control.serial()));
    }
    let pool = Runtime::lock(py).take_pool()?;
    let mut watcher = Watcher { started: Instant::now(), display: None };
    let outcome = py.detach(|| {
        let (finished, waiting) = channel();
        pool.in_place_scope(|scope| {
            let control = &control;
            scope.spawn(move |_| drop(finished.send(guarded(control))));
            loop {
                match waiting.recv_timeout(POLL_INTERVAL) {
                    Err(RecvTimeoutError::Timeout) => {}
                    outcome => return outcome.unwrap_or(Ok(())),
                }
                // Signals are delivered to the calling thread only.
                Python::try_attach(|py| watcher.poll(py, control))
                    .unwrap_or(Ok(()))
                    .inspect_err(|_| control.cancel())?;
            }
        })
    });
    Runtime::lock(py).return_pool(pool);
    let close = |display: Py<PyAny>| unless_exiting(|| display.call_method0(py, "close").map(drop));
    outcome.and(watcher.display.map_or(Ok(()), close))
}

/// At exit, CPython freezes daemon threads where they stand, and aborts if one of them was writing
/// to `sys.stderr`.
fn unless_exiting(display: impl FnOnce() -> PyResult<()>) -> PyResult<()> {
    DISPLAYS_AT_WORK.fetch_add(1, SeqCst);
    let outcome = if IS_EXITING.load(SeqCst) { Ok(()) } else { display() };
    DISPLAYS_AT_WORK.fetch_sub(1, SeqCst);
    outcome
}

/// For `atexit`: gives the displays that are being updated a moment to finish.
#[pyfunction]
fn stop_displays(py: Python<'_>) {
    IS_EXITING.store(true, SeqCst);
    let deadline = Instant::now() + Duration::from_secs(2);
    while DISPLAYS_AT_WORK.load(SeqCst) > 0 && Instant::now() < deadline {
        py.detach(|| std::thread::sleep(POLL_INTERVAL));
    }
}

struct Watcher {
    started: Instant,
    display: Option<Py<PyAny>>,
}

impl Watcher {
    fn poll(&mut self, py: Python<'_>, control: &Control) -> PyResult<()> {
        py.check_signals()?;
        unless_exiting(|| self.show(py, control))
    }

    fn show(&mut self, py: Python<'_>, control: &Control) -> PyResult<()> {
        let display = match &self.display {
            Some(display) => display,
            None => {
                let display = py.import("clustrs._options")?.call_method0("open_display")?;
                self.display.insert(display.unbind())
            }
        };
        let progress = control.progress();
        let seconds = self.started.elapsed().as_secs_f64();
        display.call_method1(py, "update", (progress.stage, progress.fraction, seconds)).map(drop)
    }
}

#[pyfunction]
fn threads(py: Python<'_>) -> usize {
    Runtime::lock(py).threads()
}

/// Returns the previous setting. `None` means every CPU that the process may use.
#[pyfunction]
fn set_threads(py: Python<'_>, threads: Option<usize>) -> Option<usize> {
    std::mem::replace(&mut Runtime::lock(py).threads, threads.map(|threads| threads.max(1)))
}

/// Whether this thread's calls run on it alone, uninterrupted. Returns the previous setting.
#[pyfunction]
fn set_serial(serial: bool) -> bool {
    IS_SERIAL.replace(serial)
}

#[pyfunction]
fn simd_levels() -> Vec<&'static str> {
    SimdLevel::available().into_iter().map(SimdLevel::name).collect()
}

#[pyfunction]
fn set_simd(py: Python<'_>, name: &str) -> PyResult<()> {
    let level = SimdLevel::available().into_iter().find(|level| level.name() == name);
    let level =
        level.ok_or_else(|| PyValueError::new_err(format!("this CPU cannot run {name}")))?;
    Runtime::lock(py).simd = Some(level);
    Ok(())
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let stop_displays = wrap_pyfunction!(stop_displays, module)?;
    module.py().import("atexit")?.call_method1("register", (stop_displays,))?;
    module.add_function(wrap_pyfunction!(threads, module)?)?;
    module.add_function(wrap_pyfunction!(set_threads, module)?)?;
    module.add_function(wrap_pyfunction!(set_serial, module)?)?;
    module.add_function(wrap_pyfunction!(simd_levels, module)?)?;
    module.add_function(wrap_pyfunction!(set_simd, module)?)
}
