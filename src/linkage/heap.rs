//! A binary min-heap of slots whose keys can change.
//!
//! Which of two equal keys comes out first depends on the layout, and SciPy's centroid and median
//! trees depend on that. So every comparison is strict, the left child wins a tie, the heap is
//! built bottom-up, and a pop moves the last entry to the root.

use crate::{Result, memory};

pub(super) struct Heap {
    entries: Vec<(f64, u32)>,
    positions: Vec<u32>,
}

impl Heap {
    /// A heap of the slots `0..keys.len()`.
    pub fn new(keys: &[f64]) -> Result<Self> {
        let slots = 0..keys.len() as u32;
        let entries = memory::collect(keys.iter().copied().zip(slots.clone()))?;
        let mut heap = Self { entries, positions: memory::collect(slots)? };
        (0..keys.len() / 2).rev().for_each(|position| heap.sift_down(position));
        Ok(heap)
    }

    /// The slot with the least key, and that key.
    pub fn top(&self) -> (usize, f64) {
        (self.entries[0].1 as usize, self.entries[0].0)
    }

    pub fn pop(&mut self) {
        self.entries.swap_remove(0);
        if !self.entries.is_empty() {
            self.sift_down(0);
        }
    }

    pub fn set(&mut self, slot: usize, key: f64) {
        let position = self.positions[slot] as usize;
        if key < std::mem::replace(&mut self.entries[position].0, key) {
            self.sift_up(position);
        } else {
            self.sift_down(position);
        }
    }

    fn sift_up(&mut self, mut position: usize) {
        let entry = self.entries[position];
        while position > 0 && entry.0 < self.entries[(position - 1) / 2].0 {
            self.place(position, self.entries[(position - 1) / 2]);
            position = (position - 1) / 2;
        }
        self.place(position, entry);
    }

    fn sift_down(&mut self, mut position: usize) {
        let entry = self.entries[position];
        while let Some(left) = self.entries.get(2 * position + 1) {
            let right_wins =
                self.entries.get(2 * position + 2).is_some_and(|right| right.0 < left.0);
            let child = 2 * position + 1 + usize::from(right_wins);
            if self.entries[child].0 >= entry.0 {
                break;
            }
            self.place(position, self.entries[child]);
            position = child;
        }
        self.place(position, entry);
    }

    fn place(&mut self, position: usize, entry: (f64, u32)) {
        self.entries[position] = entry;
        self.positions[entry.1 as usize] = position as u32;
    }
}
