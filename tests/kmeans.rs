//! k-means through the public Rust API, against a plain loop.

use std::assert_matches;

use clustrs::kmeans::{
    Algorithm, Block, FuzzyOptions, Init, Metric, Observations, Options, Sparse, fuzzy_cmeans,
    kmeans, predict,
};
use clustrs::{Control, Error, Matrix, SimdLevel};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::{RngExt, SeedableRng};

fn plain_labels(cells: &[f64], centres: &[f64], columns: usize) -> Vec<u32> {
    let label = |row: &[f64]| {
        let squared =
            |centre: &[f64]| row.iter().zip(centre).map(|(x, c)| (x - c) * (x - c)).sum::<f64>();
        let ranked = centres.chunks(columns).map(squared).map(f64::to_bits).zip(0..);
        ranked.min().unwrap().1
    };
    cells.chunks(columns).map(label).collect()
}

/// Continuous values, a grid full of ties, heavy tails, or two groups far apart.
fn cells(kind: usize, count: usize, columns: usize, seed: u64) -> Vec<f64> {
    let mut rng = rand_pcg::Pcg64::seed_from_u64(seed);
    let cell = |index: usize| match (kind, rng.random_range(-1.0..1.0_f64)) {
        (0, x) => x,
        (1, x) => (3.0 * x).round(),
        (2, x) => 1.0 / x,
        (_, x) => x + 1e11 * (index / columns % 2) as f64,
    };
    (0..count * columns).map(cell).collect()
}

fn assert_steps_are_plain(cells: &[f64], columns: usize, mut centres: Vec<f64>) {
    let k = centres.len() / columns;
    let table = Matrix::new(cells, cells.len() / columns, columns).unwrap();
    let prepare = |level| (Block::new(table, None).unwrap(), Control::new().with_simd(level));
    let mut blocks: Vec<_> = SimdLevel::available().into_iter().map(prepare).collect();
    for _ in 0..5 {
        let expected = plain_labels(cells, &centres, columns);
        let given = Matrix::new(&centres, k, columns).unwrap();
        assert_eq!(predict(table, given, None).unwrap(), expected);
        let mut steps = Vec::new();
        for (block, control) in &mut blocks {
            steps.push(block.step(given, Some(control)).unwrap());
            assert_eq!(block.labels(), expected);
        }
        assert!(steps.iter().all(|step| *step == steps[0]));
        centres = steps.swap_remove(0).centres;
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 60, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn every_step_gives_a_plain_loops_labels(
        kind in 0..4_usize, rows in 1..400_usize, columns in 1..36_usize, k in 1..50_usize, seed: u64,
    ) {
        assert_steps_are_plain(&cells(kind, rows, columns, seed), columns, cells(kind, k, columns, !seed));
    }
}

#[test]
fn so_does_every_step_over_patches() {
    for kind in 0..4 {
        assert_steps_are_plain(&cells(kind, 16_500, 2, 0), 2, cells(kind, 9, 2, 1));
    }
}

#[test]
fn sparse_and_dense_tables_give_the_same_clusters() {
    let dense: Vec<f64> = cells(0, 200, 30, 0).into_iter().map(|x| x.max(0.3) - 0.3).collect();
    let stored = || dense.iter().enumerate().filter(|(_, x)| **x != 0.0);
    let (indices, values): (Vec<u32>, Vec<f64>) =
        stored().map(|(at, x)| (at as u32 % 30, x)).unzip();
    let starts: Vec<usize> =
        (0..=200).map(|row| stored().filter(|(at, _)| *at < row * 30).count()).collect();
    let tables: [Observations; 2] = [
        Matrix::new(&dense, 200, 30).unwrap().into(),
        Sparse::new(&values, &indices, &starts, 30).unwrap().into(),
    ];
    for metric in [Metric::Euclidean, Metric::Cosine] {
        for (init, algorithm) in
            [(Init::PlusPlus, Algorithm::Lloyd), (Init::Spss, Algorithm::HartiganWong)]
        {
            let options = Options { init, algorithm, restarts: Some(2), ..Options::default() };
            let [dense, sparse] =
                tables.map(|table| kmeans(table.with_metric(metric), 6, &options, None).unwrap());
            assert_eq!((dense.labels, dense.centres), (sparse.labels, sparse.centres));
        }
    }
}

#[test]
fn bad_input_is_an_error() {
    let table = Matrix::new(&[0.0, 1.0, 10.0, 11.0], 4, 1).unwrap();
    let default = Options::default();
    for (k, options) in [
        (0, default),
        (5, default),
        (usize::MAX, default),
        (2, Options { restarts: Some(0), ..default }),
        (2, Options { tolerance: f64::NAN, ..default }),
        (3, Options { init: Init::Centres(table), ..default }),
        (2, Options { init: Init::PlusPlusWith(&[0.5, 0.5]), ..default }),
        (2, Options { init: Init::PlusPlusWith(&[0.5, 0.5, 1.0]), ..default }),
    ] {
        assert_matches!(kmeans(table, k, &options, None), Err(Error::InvalidArgument { .. }));
    }
    let no_centres = Matrix::new::<f64>(&[], 0, 1).unwrap();
    assert!(predict(table, no_centres, None).is_err());
    assert!(kmeans(no_centres, 1, &default, None).is_err());
    assert!(fuzzy_cmeans(table, 0, &FuzzyOptions::default(), None).is_err());
    assert!(Block::new(table, None).unwrap().inertia(None).is_err());
    assert!(Sparse::new(&[1.0, 2.0], &[1, 0], &[0, 2], 2).is_err());
    assert!(Sparse::new(&[1.0], &[2], &[0, 1], 2).is_err());
    // A fall between rows, with an empty one there, excuses none within a row.
    assert!(Sparse::new(&[1.0; 3], &[1, 0, 1], &[0, 1, 1, 3], 2).is_ok());
    assert!(Sparse::new(&[1.0; 3], &[1, 0, 0], &[0, 1, 1, 3], 2).is_err());
    assert!(Sparse::new(&[1.0], &[0], &[0, 2, 1], 2).is_err());
}

#[test]
fn a_block_whose_rows_are_all_absent_adds_nothing() {
    let table = Matrix::new(&[0.0, 1.0], 2, 1).unwrap();
    let mut block = Block::new(Observations::from(table).with_weights(&[0.0, 0.0]), None).unwrap();
    let step = block.step(table, None).unwrap();
    assert_eq!((step.weights, step.changed, block.inertia(None)), (vec![0.0; 2], 0, Ok(0.0)));
}

#[test]
fn a_blocks_sums_forget_the_huge_rows_that_passed_through() {
    let table = Matrix::new(&[3e36, 9.97e36, 1.1e31, 0.125, 0.5, 2.0], 6, 1).unwrap();
    let mut block = Block::new(table, None).unwrap();
    block.step(Matrix::new(&[0.0, -1e40], 2, 1).unwrap(), None).unwrap();
    let step = block.step(Matrix::new(&[0.0, 1e30], 2, 1).unwrap(), None).unwrap();
    assert_eq!((step.weights[0], step.sums[0], step.centres[0]), (3.0, 2.625, 0.875));
}
