//! The distance kernels, the linkage engines and k-means on one thread, at each SIMD level.

use clustrs::distance::{Condensed, Metric, pdist, pdist_into};
use clustrs::kmeans::{Init, Options, kmeans, predict};
use clustrs::linkage::{Method, linkage, linkage_condensed};
use clustrs::{Control, Matrix, SimdLevel};
use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use rand::{RngExt, SeedableRng};

fn cells(count: usize) -> Vec<f64> {
    let mut rng = rand_pcg::Pcg64::seed_from_u64(0);
    (0..count).map(|_| rng.random()).collect()
}

fn at_each_level(
    criterion: &mut Criterion,
    name: &str,
    items: usize,
    mut run: impl FnMut(&Control),
) {
    let mut group = criterion.benchmark_group(name);
    group.throughput(Throughput::Elements(items as u64)).sample_size(10);
    for level in SimdLevel::available() {
        let control = Control::new().with_simd(level).serial();
        group.bench_function(BenchmarkId::from_parameter(level.name()), |bencher| {
            bencher.iter(|| run(&control))
        });
    }
}

fn tiles(criterion: &mut Criterion) {
    const ROWS: usize = 1000;
    let mut out = vec![0.0; ROWS * (ROWS - 1) / 2];
    for (name, columns) in [
        ("euclidean", 4),
        ("euclidean", 128),
        ("cosine", 128),
        ("canberra", 128),
        ("jaccard", 1024),
    ] {
        let (cells, metric) = (cells(ROWS * columns), name.parse().unwrap());
        let table = Matrix::new(&cells, ROWS, columns).unwrap();
        at_each_level(
            criterion,
            &format!("pdist/{name}/{columns}"),
            out.len() * columns,
            |control| {
                pdist_into(table, &metric, &mut out, Some(control)).unwrap();
            },
        );
    }
}

fn engines(criterion: &mut Criterion) {
    const ROWS: usize = 4000;
    let cells = cells(ROWS * 64);
    let table = |columns| Matrix::new(&cells[..ROWS * columns], ROWS, columns).unwrap();
    let distances = pdist::<f64>(table(8), &Metric::Euclidean, None).unwrap();
    for method in [Method::Single, Method::Ward, Method::Centroid] {
        at_each_level(criterion, &format!("linkage/{}/stored", method.name()), ROWS, |control| {
            linkage_condensed(Condensed::new(&distances).unwrap(), method, Some(control)).unwrap();
        });
        for columns in [3, 64] {
            at_each_level(
                criterion,
                &format!("linkage/{}/{columns}", method.name()),
                ROWS,
                |control| {
                    linkage(table(columns), &Metric::Euclidean, method, Some(control)).unwrap();
                },
            );
        }
    }
}

fn centres(criterion: &mut Criterion) {
    for (rows, columns, k) in [(20_000, 3, 32), (5000, 128, 64)] {
        let cells = cells(rows * columns);
        let table = |rows| Matrix::new(&cells[..rows * columns], rows, columns).unwrap();
        let options =
            Options { init: Init::Centres(table(k)), max_iterations: 10, ..Options::default() };
        at_each_level(criterion, &format!("kmeans/{columns}"), rows, |control| {
            kmeans(table(rows), k, &options, Some(control)).unwrap();
        });
        at_each_level(criterion, &format!("predict/{columns}"), rows, |control| {
            predict(table(rows), table(k), Some(control)).unwrap();
        });
    }
}

/// The fixed cost of a call.
fn tiny(criterion: &mut Criterion) {
    let cells = cells(30);
    let table = |rows| Matrix::new(&cells[..rows * 3], rows, 3).unwrap();
    criterion.bench_function("tiny/pdist", |bencher| {
        bencher.iter(|| pdist::<f64>(table(10), &Metric::Euclidean, None))
    });
    criterion.bench_function("tiny/linkage", |bencher| {
        bencher.iter(|| linkage(table(10), &Metric::Euclidean, Method::Ward, None))
    });
    criterion.bench_function("tiny/predict", |bencher| {
        bencher.iter(|| predict(table(10), table(2), None))
    });
}

criterion_group!(benches, tiles, engines, centres, tiny);
criterion_main!(benches);
