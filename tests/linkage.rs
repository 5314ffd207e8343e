//! Every rule and engine against the definitions, at every SIMD level.

use clustrs::distance::{Condensed, Metric, cdist, pdist};
use clustrs::linkage::{Engine, Forced, Method, Options, linkage, linkage_condensed};
use clustrs::tree::Dendrogram;
use clustrs::{Control, Error, Matrix, SimdLevel};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rand::{RngExt, SeedableRng};

const METHODS: [Method; 9] = [
    Method::Single,
    Method::Complete,
    Method::Average,
    Method::Weighted,
    Method::Centroid,
    Method::Median,
    Method::Ward,
    Method::Within,
    Method::Flexible { beta: -0.25 },
];
const ENGINES: [Engine; 4] = [Engine::Stored, Engine::KdTree, Engine::Screen, Engine::Passes];

fn cells(count: usize, seed: u64, tied: bool) -> Vec<f64> {
    let mut rng = rand_pcg::Pcg64::seed_from_u64(seed);
    (0..count)
        .map(|_| if tied { rng.random_range(1..5).into() } else { rng.random::<f64>() })
        .collect()
}

fn naive_distance(metric: &Metric, u: &[f64], v: &[f64]) -> f64 {
    let gaps = u.iter().zip(v).map(|(u, v)| (u - v).abs());
    match metric {
        Metric::Euclidean => gaps.map(|gap| gap * gap).sum::<f64>().sqrt(),
        Metric::SqEuclidean => gaps.map(|gap| gap * gap).sum(),
        Metric::Cityblock => gaps.sum(),
        Metric::Chebyshev => gaps.fold(0.0, f64::max),
        _ => unimplemented!(),
    }
}

/// Each member with its part in the cluster: equal, or halved at each merge.
type Cluster = Vec<(usize, f64)>;

/// A rule's distance from its definition over the members, with no recurrence.
fn definition(
    method: Method,
    a: &Cluster,
    b: &Cluster,
    distance: &dyn Fn(usize, usize) -> f64,
) -> f64 {
    let pairs = |a: &Cluster, b: &Cluster| -> Vec<(f64, f64)> {
        a.iter().flat_map(|&(i, u)| b.iter().map(move |&(j, v)| (distance(i, j), u * v))).collect()
    };
    let mean = |a, b, power| {
        pairs(a, b).iter().map(|(distance, part)| distance.powi(power) * part).sum::<f64>()
    };
    let gap = || (mean(a, b, 2) - (mean(a, a, 2) + mean(b, b, 2)) / 2.0).max(0.0);
    let (na, nb) = (a.len() as f64, b.len() as f64);
    match method {
        Method::Single => pairs(a, b).iter().map(|pair| pair.0).fold(f64::INFINITY, f64::min),
        Method::Complete => pairs(a, b).iter().map(|pair| pair.0).fold(0.0, f64::max),
        Method::Average | Method::Weighted => mean(a, b, 1),
        Method::Centroid | Method::Median => gap().sqrt(),
        Method::Ward => (gap() * 2.0 * na * nb / (na + nb)).sqrt(),
        _ => {
            let union = [&a[..], b].concat();
            pairs(&union, &union).iter().map(|pair| pair.0).sum::<f64>()
                / ((na + nb) * (na + nb - 1.0))
        }
    }
}

/// Replays the tree: each merge must join a closest pair, at its distance.
fn assert_valid(tree: &Dendrogram, method: Method, distance: &dyn Fn(usize, usize) -> f64) {
    let count = tree.leaves();
    let mut clusters: Vec<Cluster> = (0..count).map(|row| vec![(row, 1.0)]).collect();
    let mut lower: Vec<Vec<f64>> =
        (0..count).map(|i| (0..i).map(|j| distance(i, j)).collect()).collect();
    let mut live: Vec<usize> = (0..count).collect();
    for merge in tree.merges() {
        let between = |i: usize, j: usize| lower[i.max(j)][i.min(j)];
        let pairs = live
            .iter()
            .flat_map(|&i| live.iter().take_while(move |&&j| j < i).map(move |&j| (i, j)));
        let least = pairs.map(|(i, j)| between(i, j)).fold(f64::INFINITY, f64::min);
        for value in [merge.height, between(merge.left, merge.right)] {
            assert!(
                (value * value - least * least).abs() <= 1e-9 * least * least + 1e-13,
                "{method:?}: {value} for {least}"
            );
        }
        let (a, b) = (&clusters[merge.left], &clusters[merge.right]);
        assert_eq!(merge.size, a.len() + b.len());
        let halved = matches!(method, Method::Weighted | Method::Median);
        let member = |&(row, part): &(usize, f64)| {
            (row, if halved { part / 2.0 } else { 1.0 / merge.size as f64 })
        };
        let union: Cluster = a.iter().chain(b).map(member).collect();
        live.retain(|&cluster| cluster != merge.left && cluster != merge.right);
        let mut row = vec![f64::NAN; clusters.len()];
        for &other in &live {
            row[other] = match method {
                Method::Flexible { beta } => {
                    (1.0 - beta) / 2.0 * (between(merge.left, other) + between(merge.right, other))
                        + beta * least
                }
                _ => definition(method, &union, &clusters[other], distance),
            };
        }
        live.push(clusters.len());
        clusters.push(union);
        lower.push(row);
    }
}

fn forced(method: Method, engine: Engine) -> Options<'static> {
    let mut options = Options::new(method);
    options.forced = Some(Forced { engine, as_if_large: true });
    options
}

fn levels() -> impl Iterator<Item = Control> {
    SimdLevel::available().into_iter().map(|level| Control::new().with_simd(level))
}

/// Sizes on both sides of the edges of vectors, panels, leaves and tiles.
fn near(edges: &'static [usize]) -> impl Strategy<Value = usize> {
    (proptest::sample::select(edges), 0..3usize).prop_map(|(edge, offset)| edge + offset - 1)
}

fn metrics() -> impl Strategy<Value = Metric> {
    proptest::sample::select(vec![
        Metric::Euclidean,
        Metric::SqEuclidean,
        Metric::Cityblock,
        Metric::Chebyshev,
    ])
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn distances_have_the_naive_loops_bits(
        rows in near(&[2, 4, 8, 32, 64, 256, 288]), columns in near(&[2, 8, 256]), metric in metrics(), seed: u64,
    ) {
        let cells = cells(rows * columns, seed, false);
        let (table, points) = (Matrix::new(&cells, rows, columns)?, cells.chunks(columns));
        let square: Vec<f64> = points.clone().flat_map(|u| points.clone().map(|v| naive_distance(&metric, u, v))).collect();
        let upper: Vec<f64> = (0..rows * rows).filter(|cell| cell / rows < cell % rows).map(|cell| square[cell]).collect();
        for control in levels() {
            prop_assert_eq!(&pdist::<f64>(table, &metric, Some(&control))?, &upper);
            prop_assert_eq!(&cdist::<f64>(table, table, &metric, Some(&control))?, &square);
        }
    }

    #[test]
    fn every_engine_merges_closest_pairs(
        rows in near(&[2, 4, 16, 32, 48]), columns in near(&[2, 16]), metric in metrics(), seed: u64, tied: bool,
    ) {
        let cells = cells(rows * columns, seed, tied);
        let table = Matrix::new(&cells, rows, columns)?;
        let points: Vec<&[f64]> = cells.chunks(columns).collect();
        for (method, engine) in METHODS.into_iter().flat_map(|method| ENGINES.map(|engine| (method, engine))) {
            let metric = if method.is_geometric() { &Metric::Euclidean } else { &metric };
            let trees: Vec<_> = levels().map(|control| linkage(table, metric, forced(method, engine), Some(&control))).collect();
            prop_assert!(trees.iter().all(|tree| *tree == trees[0]), "{method:?} by {engine:?} varies with the level");
            assert_valid(&trees[0].clone()?, method, &|i, j| naive_distance(metric, points[i], points[j]));
        }
    }
}

#[test]
fn ties_are_scipys_without_the_matrix() {
    const ROWS: usize = 900;
    let shapes = [(Engine::KdTree, 2, 40.0), (Engine::KdTree, 4, 9.0), (Engine::Screen, 12, 4.0)];
    let rules = [
        (Method::Ward, Metric::Euclidean),
        (Method::Average, Metric::SqEuclidean),
        (Method::Weighted, Metric::Cosine),
    ];
    for (engine, columns, steps) in shapes {
        let tenths = |cell: f64| (cell * steps + 1.0).round() / 10.0;
        let cells: Vec<f64> = cells(ROWS * columns, 7, false).into_iter().map(tenths).collect();
        let table = Matrix::new(&cells, ROWS, columns).unwrap();
        for (method, metric) in &rules {
            let distances = pdist::<f64>(table, metric, None).unwrap();
            let stored = linkage_condensed(Condensed::new(&distances).unwrap(), *method, None);
            let (mut options, control) = (Options::new(*method), Control::new());
            options.forced = Some(Forced { engine, as_if_large: false });
            let searched = linkage(table, metric, options, Some(&control)).unwrap();
            assert_eq!(control.progress().stage, "tied merges", "{method:?} by {engine:?}");
            for (ours, theirs) in searched.merges().iter().zip(stored.unwrap().merges()) {
                assert_eq!((ours.left, ours.right), (theirs.left, theirs.right), "{method:?}");
                assert!((ours.height - theirs.height).abs() <= 1e-9 * theirs.height + 1e-14);
            }
        }
    }
}

#[test]
fn threads_change_no_bit_of_any_rule() {
    const ROWS: usize = 2100;
    let cells = cells(ROWS * 6, 0, true);
    let table = Matrix::new(&cells, ROWS, 6).unwrap();
    let distances = pdist::<f32>(table, &Metric::Euclidean, None).unwrap();
    let (distances, serial) = (Condensed::new(&distances).unwrap(), Control::new().serial());
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    for method in METHODS {
        let shared = pool.install(|| linkage_condensed(distances, method, None)).unwrap();
        assert_eq!(shared, linkage_condensed(distances, method, Some(&serial)).unwrap());
    }
}

#[test]
fn every_engine_stops_when_cancelled() {
    let (cells, control) = (cells(300, 0, false), Control::new());
    control.cancel();
    for engine in ENGINES {
        let tree = linkage(
            Matrix::new(&cells, 100, 3).unwrap(),
            &Metric::Euclidean,
            forced(Method::Single, engine),
            Some(&control),
        );
        assert_eq!(tree, Err(Error::Cancelled));
    }
}
