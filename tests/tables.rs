//! Missing cells, silhouettes, assignment and the bootstrap, through the public API.

use clustrs::assess::{self, Resampling, SampleSize, Support};
use clustrs::distance::{Condensed, Metric, Scaling, Standardization, pairwise_complete, pdist};
use clustrs::linkage::{Method, Options, linkage};
use clustrs::tree::NewickOptions;
use clustrs::{Control, Error, Matrix, SimdLevel};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const COLUMNS: usize = 19;

/// Rows with many ties and gaps. The first two columns keep every distance defined.
fn gapped_rows() -> impl Strategy<Value = Vec<f64>> {
    let cell = prop_oneof![4 => (-4..5).prop_map(f64::from), 1 => Just(f64::NAN)];
    let row =
        prop::collection::vec(cell, COLUMNS - 2).prop_map(|rest| [vec![1.0, 2.0], rest].concat());
    prop::collection::vec(row, 3..45).prop_map(|rows| rows.concat())
}

fn table(cells: &[f64]) -> Matrix<'_> {
    Matrix::new(cells, cells.len() / COLUMNS, COLUMNS).unwrap()
}

fn on_shared_columns(u: &[f64], v: &[f64], metric: &Metric) -> f64 {
    let (u, v): (Vec<f64>, Vec<f64>) = u.iter().zip(v).filter(|(u, v)| !(*u + *v).is_nan()).unzip();
    let stretch = if *metric == Metric::Cityblock { COLUMNS as f64 / u.len() as f64 } else { 1.0 };
    let pair = [&u[..], &v].concat();
    stretch * pdist::<f64>(Matrix::new(&pair, 2, u.len()).unwrap(), metric, None).unwrap()[0]
}

fn naive_width(distances: Condensed, labels: &[usize], row: usize) -> f64 {
    let mean_to = |label: usize| {
        let others = (0..labels.len()).filter(|&other| other != row && labels[other] == label);
        others.clone().map(|other| distances.get(row, other)).sum::<f64>() / others.count() as f64
    };
    let own = mean_to(labels[row]);
    let foreign = labels.iter().filter(|&&label| label != labels[row]);
    let nearest = foreign.map(|&label| mean_to(label)).fold(f64::INFINITY, f64::min);
    if own.is_nan() || own == nearest { 0.0 } else { (nearest - own) / own.max(nearest) }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn each_pair_is_measured_on_its_shared_columns(cells in gapped_rows()) {
        use Metric::*;
        let rows: Vec<&[f64]> = cells.chunks(COLUMNS).collect();
        for metric in [Cityblock, Chebyshev, Cosine, Correlation, Spearman, Kendall, Jaccard, Yule] {
            let distances = pairwise_complete(table(&cells), &metric, None).unwrap();
            let pairs = (0..rows.len()).flat_map(|i| (i + 1..rows.len()).map(move |j| (i, j)));
            for ((i, j), distance) in pairs.zip(&distances) {
                let expected = on_shared_columns(rows[i], rows[j], &metric);
                prop_assert!((distance - expected).abs() < 1e-12, "{metric:?} {i} {j}");
            }
            for level in SimdLevel::available() {
                let control = Control::new().with_simd(level).serial();
                prop_assert_eq!(&pairwise_complete(table(&cells), &metric, Some(&control))?, &distances);
            }
        }
    }

    #[test]
    fn silhouettes_follow_the_definition(cells in gapped_rows(), k in 2..30usize, complete: bool) {
        let cells: Vec<f64> = cells.iter().map(|&x| if complete && x.is_nan() { 0.5 } else { x }).collect();
        let labels: Vec<usize> = (0..cells.len() / COLUMNS).map(|row| row % k * 1000).collect();
        let distances = pairwise_complete(table(&cells), &Metric::Euclidean, None)?;
        let distances = Condensed::new(&distances)?;
        let direct = assess::silhouette(table(&cells), &Metric::Euclidean, &labels, None)?;
        let stored = assess::silhouette_condensed(distances, &labels, None)?;
        for row in 0..labels.len() {
            let expected = naive_width(distances, &labels, row);
            prop_assert!((direct.widths[row] - expected).abs() < 1e-12);
            prop_assert!((stored.widths[row] - expected).abs() < 1e-12);
        }
    }
}

#[test]
fn a_new_row_joins_a_lone_group_at_the_height_of_the_last_merge() {
    let cells = [0.0, 0.0, 1.0, 0.5, 0.25, 2.0, 3.0, 1.0, 40.0, 50.0];
    let rows = |span: std::ops::Range<usize>| {
        Matrix::new(&cells[2 * span.start..2 * span.end], span.len(), 2).unwrap()
    };
    use Method::*;
    for method in [Single, Complete, Average, Centroid, Ward, Within] {
        for metric in [Metric::Euclidean, Metric::Cityblock] {
            let height = linkage(rows(0..5), &metric, method, None).unwrap().merges()[3].height;
            let placed =
                assess::assign(rows(4..5), rows(0..4), &[7; 4], &metric, method, None).unwrap();
            assert_eq!(placed.labels, [7]);
            assert!((placed.distances[0] / height - 1.0).abs() < 1e-13, "{method:?} {metric:?}");
        }
    }
}

#[test]
fn bad_input_is_an_error() {
    let (points, none) =
        (Matrix::new(&[0.0, 1.0, 5.0], 3, 1).unwrap(), Matrix::new::<f64>(&[], 0, 1).unwrap());
    let (wide, metric, ward) =
        (Matrix::new(&[0.0, 1.0], 1, 2).unwrap(), &Metric::Euclidean, Method::Ward);
    assert!(assess::silhouette(points, metric, &[0, 1], None).is_err());
    assert!(assess::silhouette(none, metric, &[], None).is_err());
    assert!(assess::anova(points, &[4, 4, 4], None).is_err());
    assert!(assess::dispersion(none, &[], None).is_err());
    assert!(assess::assign(wide, points, &[0, 0, 1], metric, ward, None).is_err());
    assert!(assess::assign(points, none, &[], metric, ward, None).is_err());
    let weighted = Options::new(ward).weights(&[1.0]);
    assert!(assess::assign(points, points, &[0, 0, 1], metric, weighted, None).is_err());
    let unscaled = Resampling { scales: vec![f64::NAN], ..Resampling::default() };
    assert!(assess::bootstrap(points, metric, ward, &unscaled, None).is_err());
    assert!(Support::fit(&[11], &[SampleSize { ratio: 1.0, replicates: 10 }]).is_err());
    assert!(Scaling::fit(points, Standardization::Z, None).unwrap().apply(wide, None).is_err());
    let tree = linkage(points, metric, ward, None).unwrap();
    assert!(tree.to_newick(&["a"], NewickOptions::default()).is_err());
}

#[test]
fn a_cancelled_bootstrap_is_not_a_lost_replicate() {
    let cells: Vec<f64> = (0..9 * COLUMNS).map(|cell| (cell as f64).sin()).collect();
    let (control, endless) =
        (Control::new(), Resampling { replicates: 1 << 30, ..Resampling::default() });
    std::thread::scope(|scope| {
        let run = || {
            assess::bootstrap(
                table(&cells),
                &Metric::Cosine,
                Method::Average,
                &endless,
                Some(&control),
            )
        };
        let running = scope.spawn(run);
        while control.progress().stage != "bootstrap" && !running.is_finished() {
            std::thread::yield_now();
        }
        control.cancel();
        assert_eq!(running.join().unwrap(), Err(Error::Cancelled));
    });
}
