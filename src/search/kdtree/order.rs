//! The order of points in which every subtree of a kd-tree is a compact box.

use super::LEAF;
use crate::job::Job;
use crate::{Result, memory};

/// The most columns that a kd-tree takes.
pub(crate) const MOST_COLUMNS: usize = 16;

/// Reorders `sites`, whose coordinates `read` copies out.
pub(crate) fn sort_spatially(
    sites: &mut [u32],
    columns: usize,
    read: &(dyn Fn(u32, &mut [f64]) + Sync),
    job: Job,
) -> Result<()> {
    // Moving whole points keeps every pass sequential, and needs their size at compile time.
    match columns {
        ..=2 => sort_as::<2>(sites, columns, read, job),
        3 => sort_as::<3>(sites, columns, read, job),
        4..=5 => sort_as::<5>(sites, columns, read, job),
        6..=8 => sort_as::<8>(sites, columns, read, job),
        _ => sort_as::<MOST_COLUMNS>(sites, columns, read, job),
    }
}

#[derive(Clone, Copy, bytemuck::Zeroable)]
struct Point<const D: usize> {
    coordinates: [f64; D],
    site: u32,
}

fn sort_as<const D: usize>(
    sites: &mut [u32],
    columns: usize,
    read: &(dyn Fn(u32, &mut [f64]) + Sync),
    job: Job,
) -> Result<()> {
    let mut points = memory::zeroed::<Point<D>>("the kd-tree", sites.len(), 1)?;
    let job = job.sized(sites.len() * 50);
    job.for_each(points.chunks_mut(1 << 14).zip(sites.chunks(1 << 14)), |(points, sites)| {
        for (point, &site) in points.iter_mut().zip(sites) {
            read(site, &mut point.coordinates[..columns]);
            point.site = site;
        }
        Ok(())
    })?;
    split(&mut points, sites, job)
}

fn split<const D: usize>(points: &mut [Point<D>], sites: &mut [u32], job: Job) -> Result<()> {
    let leaves = points.len().div_ceil(LEAF);
    if leaves <= 1 {
        sites.iter_mut().zip(points).for_each(|(site, point)| *site = point.site);
        return Ok(());
    }
    job.check()?;
    // The left subtree of a complete binary tree.
    let half = leaves.next_power_of_two() / 2;
    let left = half.min(leaves - half / 2) * LEAF;
    let axis = widest_axis(points).min(D - 1);
    points.select_nth_unstable_by(left, |a, b| {
        let (a, b) = (a.coordinates[axis], b.coordinates[axis]);
        (i8::from(a > b) - i8::from(a < b)).cmp(&0)
    });
    let job = job.sized(points.len() * 50);
    let ((low, high), (low_sites, high_sites)) =
        (points.split_at_mut(left), sites.split_at_mut(left));
    let (low, high) = job.join(|| split(low, low_sites, job), || split(high, high_sites, job));
    low.and(high)
}

/// By the mean gap in a sample, which an outlier sways less than it does the range.
fn widest_axis<const D: usize>(points: &[Point<D>]) -> usize {
    let mut gaps = [0.0; D];
    let (low, high) = points.split_at(points.len() / 2);
    for (a, b) in low.iter().zip(high.iter().rev()).step_by(points.len().div_ceil(128)) {
        for (axis, gap) in gaps.iter_mut().enumerate() {
            *gap += (a.coordinates[axis] - b.coordinates[axis]).abs();
        }
    }
    (0..D).fold(0, |widest, axis| if gaps[axis] > gaps[widest] { axis } else { widest })
}
