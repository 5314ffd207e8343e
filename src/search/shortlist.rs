//! A site's nearest few, and a bound on all the rest.

use std::hint::select_unpredictable;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

use super::{NONE, Tolerance};
use crate::job::Job;
use crate::simd::{greater, lesser};
use crate::{Result, memory};

/// Up to `K` sites in order of cost, the lower number first in a tie.
#[derive(Clone, Copy)]
pub(crate) struct Shortlist<const K: usize> {
    /// Infinite from `len` on, where the sites are [`NONE`].
    costs: [f64; K],
    sites: [u32; K],
    len: u32,
    /// No site that was left out costs less.
    pub bound: f64,
}

impl<const K: usize> Shortlist<K> {
    /// An empty list for sites that cost no more than `bound`.
    #[inline(always)]
    pub fn new(bound: f64) -> Self {
        Self { costs: [f64::INFINITY; K], sites: [NONE; K], len: 0, bound }
    }

    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = (u32, f64)> {
        self.sites.iter().copied().zip(self.costs.iter().copied()).take(self.len as usize)
    }

    #[inline(always)]
    pub fn first(&self) -> Option<(u32, f64)> {
        self.iter().next()
    }

    pub fn is_full(&self) -> bool {
        self.len as usize == K
    }

    /// No site but the first costs less.
    #[inline(always)]
    pub fn runner_up(&self) -> f64 {
        self.iter().nth(1).map_or(self.bound, |(_, cost)| cost)
    }

    /// Adds a site that is not in the list yet, if it is near enough.
    #[inline(always)]
    pub fn offer(&mut self, site: u32, cost: f64) {
        if cost > self.bound {
            return;
        }
        // Where an entry goes is past guessing, so this has no branches.
        let (costs, sites, mut last_stays) = (self.costs, self.sites, true);
        for at in 0..K {
            let stays = (costs[at] < cost) | (costs[at] == cost) & (sites[at] < site);
            let before = at.saturating_sub(1);
            let incoming = select_unpredictable(last_stays, site, sites[before]);
            self.sites[at] = select_unpredictable(stays, sites[at], incoming);
            self.costs[at] =
                lesser(costs[at], if at == 0 { cost } else { greater(costs[before], cost) });
            last_stays = stays;
        }
        self.bound = lesser(self.bound, greater(costs[K - 1], cost));
        self.len = (self.len + 1).min(K as u32);
    }

    /// Like [`offer`](Self::offer), but of the sites with one label keeps only the nearest and
    /// those that may tie with it.
    #[inline(always)]
    pub fn offer_labelled(&mut self, site: u32, cost: f64, labels: &Labels) {
        let &Labels { by_site, tolerance, .. } = labels;
        let is_kin = |other: u32| by_site[other as usize] == by_site[site as usize];
        let nearest_kin = self.iter().find(|&(other, _)| is_kin(other));
        match nearest_kin {
            Some((_, least)) if cost > tolerance.above(least) => return,
            Some(_) => self.retain(|other, its| !is_kin(other) || its <= tolerance.above(cost)),
            None => {}
        }
        self.offer(site, cost);
    }

    #[inline(always)]
    pub fn retain(&mut self, keep: impl Fn(u32, f64) -> bool) {
        let mut kept = 0;
        for at in 0..K.min(self.len as usize) {
            (self.costs[kept], self.sites[kept]) = (self.costs[at], self.sites[at]);
            kept += usize::from(keep(self.sites[at], self.costs[at]));
        }
        for at in 0..K {
            self.costs[at] = select_unpredictable(at < kept, self.costs[at], f64::INFINITY);
            self.sites[at] = select_unpredictable(at < kept, self.sites[at], NONE);
        }
        self.len = kept as u32;
    }
}

/// A list for each site, which any thread may add to.
pub(crate) struct Shortlists<const K: usize>(Vec<Mutex<Shortlist<K>>>);

impl<const K: usize> Shortlists<K> {
    /// Lists that know nothing yet.
    pub fn new(sites: usize, job: Job) -> Result<Self> {
        job.tabulate(sites, |_| Mutex::new(Shortlist::new(f64::NEG_INFINITY))).map(Self)
    }

    #[inline(always)]
    pub fn lock(&self, site: u32) -> MutexGuard<'_, Shortlist<K>> {
        self.0[site as usize].lock().expect("no list operation panics")
    }

    #[inline(always)]
    pub fn prefetch(&self, site: u32) {
        memory::prefetch(&self.0[site as usize]);
    }

    /// Each list in turn, without locking, in runs of `len`.
    pub fn chunks_mut(
        &mut self,
        len: usize,
    ) -> impl ExactSizeIterator<Item = impl Iterator<Item = &mut Shortlist<K>>> {
        let unlocked = |list| Mutex::get_mut(list).expect("no list operation panics");
        self.0.chunks_mut(len).map(move |lists| lists.iter_mut().map(unlocked))
    }
}

/// Makes a search skip its own label, and look only for the nearest sites of each other label.
///
/// Between two large sets, nearly every pair is beaten by some other pair. The least cost found so
/// far between each two of the most frequent labels rules those out early.
pub(crate) struct Labels<'a> {
    pub by_site: &'a [u32],
    pub tolerance: Tolerance,
    /// For each label, its row in `limits`. The rare ones share row 0, which sets no limit.
    ranks: Vec<u16>,
    limits: Vec<Limit>,
    stride: usize,
}

impl<'a> Labels<'a> {
    const MOST_RANKED: usize = 512;

    /// For labels in `0..count`.
    pub fn new(by_site: &'a [u32], count: usize, tolerance: Tolerance) -> Result<Self> {
        let mut sizes = memory::zeroed::<usize>("the components", count, 1)?;
        by_site.iter().for_each(|&label| sizes[label as usize] += 1);
        let (frequent, mut stride) = ((by_site.len() / Self::MOST_RANKED).max(8), 1);
        let rank = |size: usize| {
            stride += usize::from(size > frequent);
            if size > frequent { stride as u16 - 1 } else { 0 }
        };
        let ranks = memory::collect(sizes.into_iter().map(rank))?;
        let limits = memory::collect((0..stride * stride).map(|_| Limit::new(f64::INFINITY)))?;
        Ok(Self { by_site, tolerance, ranks, limits, stride })
    }

    /// No dearer pair matters between these two labels.
    #[inline(always)]
    pub fn limit(&self, a: u32, b: u32) -> f64 {
        self.limits[self.rank(a) * self.stride + self.rank(b)].get()
    }

    /// Takes note of the cost of a pair of sites, and says whether that pair may matter.
    #[inline(always)]
    pub fn admit(&self, a: u32, b: u32, cost: f64) -> bool {
        let (a, b) = (self.by_site[a as usize], self.by_site[b as usize]);
        if a == b || cost > self.limit(a, b) {
            return false;
        }
        if let (a @ 1.., b @ 1..) = (self.rank(a), self.rank(b)) {
            self.limits[a * self.stride + b].lower(self.tolerance.above(cost));
            self.limits[b * self.stride + a].lower(self.tolerance.above(cost));
        }
        true
    }

    #[inline(always)]
    fn rank(&self, label: u32) -> usize {
        self.ranks.get(label as usize).map_or(0, |&rank| rank.into())
    }
}

/// A cost that threads read freely and only ever lower.
pub(crate) struct Limit(AtomicU64);

impl Limit {
    pub fn new(cost: f64) -> Self {
        Self(cost.to_bits().into())
    }

    #[inline(always)]
    pub fn get(&self) -> f64 {
        f64::from_bits(self.0.load(Relaxed))
    }

    #[inline(always)]
    pub fn lower(&self, cost: f64) {
        let lowered = |bits| (cost < f64::from_bits(bits)).then_some(cost.to_bits());
        _ = self.0.try_update(Relaxed, Relaxed, lowered);
    }
}
