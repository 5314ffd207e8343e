//! Checked cluster labels.

use std::ops::Range;

use crate::{Error, Result, memory};

/// The rows of a table, sorted by label. Labels that no row has are skipped.
pub(super) struct Groups {
    /// The rows, group after group, and ascending within each.
    pub order: Vec<usize>,
    /// For each group, its label and its part of `order`.
    pub spans: Vec<(usize, Range<usize>)>,
    /// For each row, its group's place in `spans`.
    pub of_row: Vec<usize>,
}

impl Groups {
    pub fn new(labels: &[usize], rows: usize) -> Result<Self> {
        if labels.len() != rows {
            let reason = format!("there are {} for {rows} observations", labels.len());
            return Err(Error::argument("labels", reason));
        }
        memory::ensure_room(rows, 96)?;
        let mut order: Vec<usize> = (0..rows).collect();
        order.sort_by_key(|&row| labels[row]);
        let (mut spans, mut of_row, mut start) = (Vec::new(), vec![0; rows], 0);
        for members in order.chunk_by(|&a, &b| labels[a] == labels[b]) {
            members.iter().for_each(|&row| of_row[row] = spans.len());
            spans.push((labels[members[0]], start..start + members.len()));
            start += members.len();
        }
        Ok(Self { order, spans, of_row })
    }

    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub fn ensure_several(&self) -> Result<()> {
        if self.len() < 2 {
            return Err(Error::argument("labels", "at least two groups are needed to compare"));
        }
        Ok(())
    }

    /// [`order`](Self::order), as `Points` takes it.
    pub fn narrow_order(&self) -> Vec<u32> {
        self.order.iter().map(|&row| row as u32).collect()
    }

    /// Each group that meets `places`, a range of `order`, with the places that they share.
    pub fn within(&self, places: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
        let first = self.of_row[self.order[places.start]];
        let shared = move |(group, (_, span)): (usize, &(usize, Range<usize>))| {
            let shared = span.start.max(places.start)..span.end.min(places.end);
            (!shared.is_empty()).then_some((first + group, shared))
        };
        self.spans[first..].iter().enumerate().map_while(shared)
    }
}
