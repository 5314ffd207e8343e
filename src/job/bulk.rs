//! Building and sorting vectors so long that even one pass should be shared and interruptible.

use std::cmp::Ordering;

use super::Job;
use crate::matrix::blocks;
use crate::{Result, memory};

const CHUNK: usize = 1 << 13;
/// The arithmetic that one item is taken to cost.
const WORK: usize = 8;

impl Job<'_> {
    /// The `item` of each index in `0..len`.
    pub fn tabulate<T: Send>(self, len: usize, item: impl Fn(usize) -> T + Sync) -> Result<Vec<T>> {
        let mut items = memory::with_capacity(len)?;
        let chunks = items.spare_capacity_mut()[..len].chunks_mut(CHUNK).enumerate();
        self.sized(len * WORK).for_each(chunks, |(chunk, cells)| {
            for (cell, index) in cells.iter_mut().zip(chunk * CHUNK..) {
                cell.write(item(index));
            }
            Ok(())
        })?;
        // SAFETY: every task succeeded, and together they wrote the first `len` items.
        unsafe { items.set_len(len) };
        Ok(items)
    }

    /// The `item`s of those indices in `0..len` that have one, in order.
    pub fn filter_map<T: Send>(
        self,
        len: usize,
        item: impl Fn(usize) -> Option<T> + Sync,
    ) -> Result<Vec<T>> {
        self.concat(self.sized(len * WORK).map(blocks(len, CHUNK), |indices| {
            let mut items = memory::with_capacity(indices.len())?;
            items.extend(indices.filter_map(&item));
            items.shrink_to_fit();
            Ok(items)
        })?)
    }

    pub fn concat<T>(self, parts: Vec<Vec<T>>) -> Result<Vec<T>> {
        let mut items = memory::with_capacity(parts.iter().map(Vec::len).sum())?;
        for part in parts {
            self.check()?;
            items.extend(part);
        }
        Ok(items)
    }

    /// Like [`sort`](Self::sort), but notices cancellation among millions of items.
    pub fn sort_in_steps<T: Send>(
        self,
        items: &mut [T],
        compare: &(impl Fn(&T, &T) -> Ordering + Sync),
    ) -> Result<()> {
        self.check()?;
        if items.len() <= 1 << 20 {
            self.sort(items, compare);
            return Ok(());
        }
        let (low, _, high) = items.select_nth_unstable_by(items.len() / 2, compare);
        let sort = |items| self.sort_in_steps(items, compare);
        let (low, high) = self.join(|| sort(low), || sort(high));
        low.and(high)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_vectors_come_out_in_order() {
        let (job, len) = (Job::new(None), (1 << 20) + 7);
        let mut items = job.tabulate(len, |index| (index + 500_000) % len).unwrap();
        job.sort_in_steps(&mut items, &Ord::cmp).unwrap();
        let thirds = job.filter_map(len, |index| (index % 3 == 0).then(|| items[index])).unwrap();
        assert!(thirds.into_iter().eq((0..len).step_by(3)));
    }
}
