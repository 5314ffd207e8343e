//! One buffer that several threads write, in parts too interleaved to split beforehand.

use std::marker::PhantomData;
use std::ops::Range;

/// A mutable slice that threads share. Bounds are checked; keeping apart is up to the caller.
pub(crate) struct Scatter<'a, T> {
    start: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: it stands for a `&mut [T]`, and its callers promise not to race on any element.
unsafe impl<T: Send + Sync> Sync for Scatter<'_, T> {}

impl<'a, T> Scatter<'a, T> {
    pub fn new(slice: &'a mut [T]) -> Self {
        Self { start: slice.as_mut_ptr(), len: slice.len(), borrow: PhantomData }
    }

    /// # Safety
    /// Nothing else may use these elements while the result lives.
    #[inline(always)]
    #[allow(clippy::mut_from_ref)]
    pub unsafe fn slice_mut(&self, range: Range<usize>) -> &mut [T] {
        assert!(range.start <= range.end && range.end <= self.len);
        // SAFETY: the range is in bounds, and the caller has it to itself.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(range.start), range.len()) }
    }

    /// # Safety
    /// As for [`slice_mut`](Self::slice_mut).
    #[inline(always)]
    #[allow(clippy::mut_from_ref)]
    pub unsafe fn get_mut(&self, index: usize) -> &mut T {
        // SAFETY: the caller's promise.
        unsafe { &mut self.slice_mut(index..index + 1)[0] }
    }
}
