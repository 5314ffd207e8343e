//! Allocation that fails with an error, where a plain `Vec` would abort the process.

mod cgroup;

use std::ops::{Deref, DerefMut};

use bytemuck::Zeroable;
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use crate::{Error, Result};

/// Asking the system how much is free takes 0.1 ms, which is noise only beside a buffer this large.
const WORTH_CHECKING: u128 = 64 << 20;
const CACHE_LINE: usize = 64;

/// Fails unless `bytes` are free. An overcommitting system grants more, then kills the process.
pub(crate) fn ensure_free(what: &'static str, bytes: u128) -> Result<()> {
    if bytes < WORTH_CHECKING {
        return Ok(());
    }
    let memory = RefreshKind::nothing().with_memory(MemoryRefreshKind::everything());
    let Ok(system) = System::new_with_specifics(memory) else { return Ok(()) };
    let free = system.available_memory() + system.free_swap();
    let free = cgroup::room().map_or(free, |room| room.min(free));
    // All figures are zero where the system does not tell, as in a sandbox without `/proc`.
    if system.total_memory() > 0 && bytes > free.into() {
        return Err(out_of_memory(what, bytes, Some(free)));
    }
    Ok(())
}

/// Fails unless `count` items of `bytes_each` could be allocated now. It guards a step that goes on
/// to fill several plain vectors, any of which would abort a process that is near its `ulimit`.
pub(crate) fn ensure_room(count: usize, bytes_each: usize) -> Result<()> {
    let bytes = count.saturating_mul(bytes_each);
    if bytes >= 1 << 20 {
        // The optimiser would remove an allocation that nothing uses.
        std::hint::black_box(with_capacity::<u8>(bytes)?);
    }
    Ok(())
}

/// `rows * columns` zeros, on huge pages if large. Pages cost nothing until they are touched.
pub(crate) fn zeroed<T: Zeroable>(
    what: &'static str,
    rows: usize,
    columns: usize,
) -> Result<Vec<T>> {
    let bytes = (rows as u128 * columns as u128).saturating_mul(size_of::<T>() as u128);
    ensure_free(what, bytes)?;
    let buffer = rows.checked_mul(columns).and_then(|len| bytemuck::try_zeroed_vec(len).ok());
    let mut buffer = buffer.ok_or_else(|| out_of_memory(what, bytes, None))?;
    advise_huge_pages(&mut buffer);
    Ok(buffer)
}

/// An empty vector with room for `len` items, on huge pages if large.
pub(crate) fn with_capacity<T>(len: usize) -> Result<Vec<T>> {
    reserved("the job's working memory", len, 1)
}

/// Like [`with_capacity`], for `rows * columns` items that an error calls `what`.
pub(crate) fn reserved<T>(what: &'static str, rows: usize, columns: usize) -> Result<Vec<T>> {
    let bytes = (rows as u128 * columns as u128).saturating_mul(size_of::<T>() as u128);
    let len = rows.saturating_mul(columns);
    ensure_free(what, bytes)?;
    let mut buffer = Vec::new();
    buffer.try_reserve_exact(len).map_err(|_| out_of_memory(what, bytes, None))?;
    advise_huge_pages(buffer.spare_capacity_mut());
    Ok(buffer)
}

/// Collects into a vector from [`with_capacity`].
pub(crate) fn collect<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut buffer = with_capacity(items.len())?;
    buffer.extend(items);
    Ok(buffer)
}

fn out_of_memory(what: &'static str, needed: u128, available: Option<u64>) -> Error {
    let advice = "use fewer rows or free some memory".into();
    Error::OutOfMemory { what, needed, available, advice }
}

#[cfg(target_os = "linux")]
fn advise_huge_pages<T>(buffer: &mut [T]) {
    const LARGEST_PAGE: usize = 64 << 10;
    let (start, bytes) = (buffer.as_mut_ptr().cast::<u8>(), size_of_val(buffer));
    if bytes >= 4 << 20 {
        let skip = start.align_offset(LARGEST_PAGE);
        let len = (bytes - skip) / LARGEST_PAGE * LARGEST_PAGE;
        // SAFETY: the range lies inside `buffer`, and this advice never changes its contents.
        unsafe { libc::madvise(start.add(skip).cast(), len, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn advise_huge_pages<T>(_: &mut [T]) {}

/// Starts to bring `value` into the cache. Stable Rust can ask for that on x86 only.
#[inline(always)]
pub(crate) fn prefetch<T>(_value: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has SSE, and a prefetch changes nothing.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(std::ptr::from_ref(_value).cast());
    }
}

/// Starts to load `cells`, or enough of them for the processor to carry on by itself.
#[inline(always)]
pub(crate) fn prefetch_all<T>(cells: &[T]) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..size_of_val(cells).min(1024) + cells.as_ptr().addr() % 64).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        let address = cells.as_ptr().cast::<i8>().wrapping_add(offset);
        // SAFETY: every x86-64 processor has the instruction, and it never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(address) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = cells;
}

/// Like [`zeroed`], but starts on a cache line, so that no vector load straddles two.
pub(crate) struct Aligned<T> {
    buffer: Vec<T>,
    start: usize,
}

impl<T: Zeroable> Aligned<T> {
    pub fn zeroed(what: &'static str, rows: usize, columns: usize) -> Result<Self> {
        let slack = CACHE_LINE / size_of::<T>();
        let len = rows.saturating_mul(columns);
        let mut buffer = zeroed::<T>(what, len.saturating_add(slack), 1)?;
        let start = buffer.as_ptr().align_offset(CACHE_LINE).min(slack);
        buffer.truncate(start + len);
        Ok(Self { buffer, start })
    }
}

impl<T> Deref for Aligned<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.buffer[self.start..]
    }
}

impl<T> DerefMut for Aligned<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.buffer[self.start..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_impossible_size_is_an_error_that_states_it() {
        let error = zeroed::<f64>("the table", 1 << 25, 1 << 25).unwrap_err();
        assert!(error.to_string().starts_with("the table needs 8388608.0 GiB"), "{error}");
        assert!(zeroed::<f64>("the table", usize::MAX, usize::MAX).is_err());
    }
}
