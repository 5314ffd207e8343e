//! The merges so far, from which SciPy's value for any two clusters can be worked out again.
//!
//! SciPy last wrote the distance between two clusters when the younger was formed, from the
//! distances of its halves. Following that down to the rows repeats every rounding.

use std::collections::HashMap;

use crate::distance::points::Points;
use crate::job::Job;
use crate::linkage::stored::Update;
use crate::linkage::{Method, Options};

/// Rows are numbered first, and then unions in the order of their birth.
pub(super) type Node = u32;

struct Union {
    /// The one in the lower slot first.
    halves: [Node; 2],
    size: f64,
}

pub(super) struct History<'a> {
    points: &'a Points,
    options: Options<'a>,
    unions: Vec<Union>,
    /// For each row, itself or an equal row. Sharing their distances keeps duplicates cheap.
    twins: Vec<Node>,
    /// For each node, one of its rows.
    samples: Vec<Node>,
    known: HashMap<[Node; 2], f64>,
    /// The pairs that may still be worked out.
    pub budget: usize,
    pending: Vec<[Node; 2]>,
    scratch: Vec<f64>,
    job: Job<'a>,
}

impl<'a> History<'a> {
    pub fn new(points: &'a Points, options: Options<'a>, budget: usize, job: Job<'a>) -> Self {
        let rows = 0..points.len() as Node;
        Self {
            points,
            options,
            unions: Vec::with_capacity(points.len()),
            twins: rows.clone().collect(),
            samples: rows.collect(),
            known: HashMap::new(),
            budget,
            pending: Vec::new(),
            scratch: Vec::new(),
            job,
        }
    }

    /// Records a merge, and returns the union.
    pub fn merge(&mut self, halves: [Node; 2], may_be_equal: bool) -> Node {
        let [first, second] = halves.map(|half| self.samples[half as usize]);
        let features = |row: Node| self.points.features_of(row as usize);
        if may_be_equal && features(first).eq(features(second)) {
            // Every row of a union of equal rows then leads to its sample in one step.
            let (kept, other) =
                if halves[0] > halves[1] { (first, second) } else { (second, first) };
            self.twins[other as usize] = self.twins[kept as usize];
        }
        self.unions.push(Union { halves, size: self.size(halves[0]) + self.size(halves[1]) });
        self.samples.push(first);
        self.samples.len() as Node - 1
    }

    /// The height of the merge with this number, as for [`distance`](Self::distance).
    pub fn height(&mut self, merge: usize) -> Option<f64> {
        self.distance(self.unions[merge].halves)
    }

    /// SciPy's distance between two clusters that were live together. `None` if the budget runs
    /// out, the job is cancelled or the distance overflows.
    pub fn distance(&mut self, pair: [Node; 2]) -> Option<f64> {
        let wanted = self.key(pair);
        self.pending.clear();
        self.pending.push(wanted);
        while let Some(&pair) = self.pending.last() {
            if !self.known.contains_key(&pair) {
                self.job.check().ok()?;
                let Some(distance) = self.derive(pair) else { continue };
                self.budget = self.budget.checked_sub(1)?;
                self.known.insert(pair, distance);
            }
            self.pending.pop();
        }
        Some(self.known[&wanted]).filter(|distance| distance.is_finite())
    }

    /// The pair's distance, or else adds any that it waits for to the pending ones.
    fn derive(&mut self, [older, younger]: [Node; 2]) -> Option<f64> {
        let Some(&Union { halves: [x, y], .. }) = self.union(younger) else {
            let [a, b] = [older, younger].map(|row| row as usize);
            return self.points.distance(a, b, self.job, &mut self.scratch).ok();
        };
        let needs_gap = self.options.method == Method::Ward;
        let mut ask = |pair| {
            let pair = self.key(pair);
            let distance = self.known.get(&pair).copied();
            self.pending.extend(distance.is_none().then_some(pair));
            distance
        };
        let (from_x, from_y) = (ask([x, older]), ask([y, older]));
        let gap = if needs_gap { ask([x, y]) } else { Some(0.0) };
        let sizes = [x, y, older].map(|node| self.size(node));
        Some(Update::new(self.options, true).one([from_x?, from_y?, gap?], sizes))
    }

    fn key(&self, pair: [Node; 2]) -> [Node; 2] {
        let [a, b] = pair.map(|node| self.twins.get(node as usize).copied().unwrap_or(node));
        [a.min(b), a.max(b)]
    }

    fn union(&self, node: Node) -> Option<&Union> {
        self.unions.get((node as usize).checked_sub(self.points.len())?)
    }

    fn size(&self, node: Node) -> f64 {
        self.union(node).map_or(1.0, |union| union.size)
    }
}
