//! Ward's tree of 200,000 points, with no distance matrix: `cargo run --release --example linkage`.

use std::time::Instant;

use clustrs::Matrix;
use clustrs::distance::Metric;
use clustrs::linkage::{Method, linkage};
use rand::{RngExt, SeedableRng};

const ROWS: usize = 200_000;

fn main() -> clustrs::Result<()> {
    let mut rng = rand_pcg::Pcg64::seed_from_u64(0);
    let corners = [[0.0, 0.0], [5.0, 0.0], [0.0, 9.0]];
    let cells: Vec<f64> = (0..ROWS)
        .flat_map(|row| corners[row % 3].map(|corner| corner + rng.random::<f64>()))
        .collect();

    let started = Instant::now();
    let tree = linkage(Matrix::new(&cells, ROWS, 2)?, &Metric::Euclidean, Method::Ward, None)?;
    println!("{} merges in {:.2?}; the last four:", tree.merges().len(), started.elapsed());
    for merge in &tree.merges()[ROWS - 5..] {
        println!("{:>7} points at height {:.1}", merge.size, merge.height);
    }
    Ok(())
}
