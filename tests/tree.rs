//! The dendrogram's methods against naive references, on random trees of every shape.

use std::assert_matches;

use clustrs::distance::Condensed;
use clustrs::tree::{Criterion, Cuts, Dendrogram, LayoutOptions, Truncation};
use clustrs::{Control, Error, SimdLevel};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

/// A tree with tied and inverted heights. `chaining` is the chance that a merge extends the last.
fn random_tree(rng: &mut Pcg64, leaves: usize, chaining: f64) -> Dendrogram {
    let mut live: Vec<usize> = (0..leaves).collect();
    let mut rows = Vec::new();
    for node in leaves..2 * leaves - 1 {
        let first = if rng.random_bool(chaining) {
            live.len() - 1
        } else {
            rng.random_range(0..live.len())
        };
        let mut pair = [live.swap_remove(first), live.swap_remove(rng.random_range(0..live.len()))];
        pair.rotate_left(rng.random_range(0..2));
        rows.push([pair[0] as f64, pair[1] as f64, rng.random_range(0..9).into(), 0.0]);
        live.push(node);
    }
    Dendrogram::from_linkage_matrix(&rows).unwrap()
}

fn trees(sizes: &[usize]) -> impl Iterator<Item = (Dendrogram, Pcg64)> {
    let shapes =
        sizes.iter().flat_map(|&leaves| [0.0, 0.6, 1.0].map(|chaining| (leaves, chaining)));
    shapes.zip(0..).map(|((leaves, chaining), seed)| {
        let mut rng = Pcg64::seed_from_u64(seed);
        (random_tree(&mut rng, leaves, chaining), rng)
    })
}

fn members(tree: &Dendrogram, node: usize) -> Vec<usize> {
    tree.merge_of(node)
        .map_or(vec![node], |merge| merge.children().map(|c| members(tree, c)).concat())
}

fn pairs(leaves: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..leaves).flat_map(move |a| (a + 1..leaves).map(move |b| (a, b)))
}

/// For each pair of leaves, the merge that joins them.
fn joins(tree: &Dendrogram) -> Vec<Vec<usize>> {
    let mut joins = vec![vec![0; tree.leaves()]; tree.leaves()];
    for (row, merge) in tree.merges().iter().enumerate() {
        let right = members(tree, merge.right);
        for a in members(tree, merge.left) {
            right.iter().for_each(|&b| (joins[a][b], joins[b][a]) = (row, row));
        }
    }
    joins
}

fn assert_groups(labels: &[usize], together: impl Fn(usize, usize) -> bool) {
    for (a, b) in pairs(labels.len()) {
        assert_eq!(labels[a] == labels[b], together(a, b), "{a} and {b} in {labels:?}");
    }
}

fn assert_by_first_appearance(labels: &[usize]) {
    labels.iter().fold(0, |next, &label| {
        assert!(label <= next, "{labels:?}");
        next.max(label + 1)
    });
}

/// One thread at each instruction set, then several at the widest.
fn at_every_setting<T: PartialEq + Send>(call: impl Fn(&Control) -> T + Sync) -> T {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
    let threaded = pool.install(|| call(&Control::new()));
    for level in SimdLevel::available() {
        assert!(call(&Control::new().with_simd(level).serial()) == threaded, "{}", level.name());
    }
    threaded
}

#[test]
fn broken_matrices_are_refused_at_the_row_at_fault() {
    let first = [0.0, 1.0, 1.0, 2.0];
    for second in [
        [2.5, 3.0, 2.0, 3.0],
        [-1.0, 3.0, 2.0, 3.0],
        [f64::NAN, 3.0, 2.0, 3.0],
        [f64::INFINITY, 3.0, 2.0, 3.0],
        [2.0, 4.0, 2.0, 3.0],
        [1.0, 3.0, 2.0, 3.0],
        [3.0, 3.0, 2.0, 3.0],
        [2.0, 3.0, f64::NAN, 3.0],
        [2.0, 3.0, 2.0, 4.0],
        [2.0, 3.0, 2.0, -3.0],
    ] {
        let outcome = Dendrogram::from_linkage_matrix(&[first, second]);
        assert_matches!(outcome, Err(Error::InvalidTree { merge: 1, .. }), "{second:?}");
    }
}

#[test]
fn cuts_join_exactly_the_pairs_that_their_merges_do() {
    for (tree, _) in trees(&[1, 2, 3, 9, 40]) {
        let (leaves, joins, tops) = (tree.leaves(), joins(&tree), tree.max_heights());
        assert_eq!(tree.leaf_order(), members(&tree, tree.root()));
        let counts: Vec<usize> = (1..=leaves).rev().collect();
        let all = tree.cut_many(Cuts::Groups(&counts), None).unwrap();
        for (&groups, in_series) in counts.iter().zip(all.chunks(leaves)) {
            let labels = tree.cut(groups).unwrap();
            assert_groups(&labels, |a, b| joins[a][b] < leaves - groups);
            assert_by_first_appearance(&labels);
            assert_eq!(tree.cut_many(Cuts::Groups(&[groups]), None).unwrap(), in_series);
            assert_eq!(tree.leaders(in_series).unwrap().len(), groups);
            let at_most = tree.flat_clusters(&tops, Criterion::MaxClusters(groups)).unwrap();
            assert!(tree.leaders(&at_most).unwrap().len() <= groups);
        }
        for height in [-1.0, 0.0, 4.0, 7.0, 8.0] {
            let labels = tree.cut_at_height(height).unwrap();
            assert_by_first_appearance(&labels);
            assert_groups(&labels, |a, b| tops[joins[a][b]] <= height);
            let flat = tree.flat_clusters(&tops, Criterion::Threshold(height)).unwrap();
            assert_groups(&flat, |a, b| labels[a] == labels[b]);
            let strict = tree.cut_many(Cuts::Below(&[height]), None).unwrap();
            assert_groups(&strict, |a, b| tops[joins[a][b]] < height);
        }
        assert!(tree.cut(0).is_err() && tree.cut(leaves + 1).is_err());
        assert!(tree.cut_at_height(f64::NAN).is_err());
    }
}

#[test]
fn cophenetic_distances_and_their_correlation_match_the_definition() {
    for (tree, mut rng) in trees(&[9, 64, 65, 700]) {
        let joins = joins(&tree);
        let expected: Vec<f64> =
            pairs(tree.leaves()).map(|(a, b)| tree.merges()[joins[a][b]].height).collect();
        assert!(
            at_every_setting(|control| tree.cophenetic_distances(Some(control)))
                == Ok(expected.clone())
        );

        // Small integers make the reference exact, and an offset must change nothing.
        let given: Vec<f64> =
            expected.iter().map(|h| h + f64::from(rng.random_range(0..9))).collect();
        let centred = |a: &[f64], b: &[f64]| {
            let products: f64 = a.iter().zip(b).map(|(a, b)| a * b).sum();
            a.len() as f64 * products - a.iter().sum::<f64>() * b.iter().sum::<f64>()
        };
        let spread = (centred(&given, &given) * centred(&expected, &expected)).sqrt();
        for (offset, scale) in [(0.0, 1.0), (1e12, 1.0), (0.0, 1e300), (0.0, 1e-300)] {
            let moved: Vec<f64> = given.iter().map(|value| value * scale + offset).collect();
            let moved = Condensed::new(&moved).unwrap();
            let found =
                at_every_setting(|control| tree.cophenetic_correlation(moved, Some(control)));
            assert!((found.unwrap() - centred(&given, &expected) / spread).abs() < 1e-11);
        }
    }
}

fn length(order: &[usize], distances: Condensed) -> f64 {
    order.array_windows().map(|&[left, right]| distances.get(left, right)).sum()
}

fn every_order(tree: &Dendrogram, node: usize) -> Vec<Vec<usize>> {
    let Some(merge) = tree.merge_of(node) else { return vec![vec![node]] };
    let [left, right] = merge.children().map(|child| every_order(tree, child));
    let both = left.iter().flat_map(|a| right.iter().map(move |b| (&a[..], &b[..])));
    both.flat_map(|(a, b)| [[a, b].concat(), [b, a].concat()]).collect()
}

/// The textbook programme, with no bounds, blocks or tracing back.
fn shortest_length(tree: &Dendrogram, distances: Condensed) -> f64 {
    let leaves = tree.leaves();
    let mut ends = vec![vec![0.0; leaves]; leaves];
    let mut shortest = 0.0;
    let far_ends = |node: usize, leaf: usize| match tree.merge_of(node) {
        Some(merge) if members(tree, merge.left).contains(&leaf) => members(tree, merge.right),
        Some(merge) => members(tree, merge.left),
        None => vec![leaf],
    };
    let least = |lengths: &mut dyn Iterator<Item = f64>| lengths.fold(f64::INFINITY, f64::min);
    for merge in tree.merges() {
        let right = members(tree, merge.right);
        let right_ends: Vec<_> = right.iter().map(|&w| far_ends(merge.right, w)).collect();
        shortest = f64::INFINITY;
        for u in members(tree, merge.left) {
            let (inner, mut reach) = (far_ends(merge.left, u), vec![0.0; leaves]);
            for &k in &right {
                reach[k] = least(&mut inner.iter().map(|&m| ends[u][m] + distances.get(m, k)));
            }
            for (&w, inner) in right.iter().zip(&right_ends) {
                let length = least(&mut inner.iter().map(|&k| reach[k] + ends[k][w]));
                (ends[u][w], ends[w][u], shortest) = (length, length, shortest.min(length));
            }
        }
    }
    shortest
}

/// Whole numbers, so that every sum is exact: noise, heavy ties, negatives and points on a line.
fn distance_sets(rng: &mut Pcg64, leaves: usize) -> [Vec<f64>; 4] {
    let [noise, ties, signed] = [0..1_000_000, 0..3, -50..50]
        .map(|range| pairs(leaves).map(|_| rng.random_range(range.clone()).into()).collect());
    let line: Vec<f64> = (0..leaves).map(|_| rng.random_range(0..9999).into()).collect();
    [noise, ties, signed, pairs(leaves).map(|(a, b)| (line[a] - line[b]).abs()).collect()]
}

fn assert_only_swapped(tree: &Dendrogram, ordered: &Dendrogram) {
    assert_eq!(tree.merges().last(), ordered.merges().last());
    for (old, new) in tree.merges().iter().zip(ordered.merges()) {
        assert!([old.children(), [old.right, old.left]].contains(&new.children()));
        assert_eq!((old.height, old.size), (new.height, new.size));
    }
}

#[test]
fn no_order_is_shorter_than_the_optimal_one() {
    for (tree, mut rng) in trees(&[1, 2, 3, 4, 5, 6, 7, 8, 9, 10].repeat(8)) {
        let orders = every_order(&tree, tree.root());
        for distances in distance_sets(&mut rng, tree.leaves()) {
            let distances = Condensed::new(&distances).unwrap();
            let ordered = tree.optimally_ordered(distances, None).unwrap();
            let best = orders.iter().map(|order| length(order, distances)).reduce(f64::min);
            assert_eq!(Some(length(&ordered.leaf_order(), distances)), best);
            assert_eq!(Some(shortest_length(&tree, distances)), best);
            assert_only_swapped(&tree, &ordered);
        }
    }
}

#[test]
fn screening_and_threads_leave_the_order_optimal() {
    for (tree, mut rng) in trees(&[50, 97, 130, 330]) {
        for distances in distance_sets(&mut rng, tree.leaves()) {
            let distances = Condensed::new(&distances).unwrap();
            let ordered =
                at_every_setting(|control| tree.optimally_ordered(distances, Some(control)))
                    .unwrap();
            assert_eq!(length(&ordered.leaf_order(), distances), shortest_length(&tree, distances));
            assert_only_swapped(&tree, &ordered);
        }
    }
}

#[test]
fn a_chain_of_a_million_leaves_needs_no_recursion() {
    let leaves = 1_000_000;
    let tree = random_tree(&mut Pcg64::seed_from_u64(0), leaves, 1.0);
    let layout = tree.layout(LayoutOptions::default());
    assert!(layout.tips.iter().map(|tip| tip.node).eq(tree.leaf_order()));
    let folded = LayoutOptions { truncation: Truncation::Tips(2), ..Default::default() };
    assert_eq!(tree.layout(folded).hidden.len(), leaves - 3);
    assert_eq!(tree.leaders(&tree.cut(leaves / 2).unwrap()).unwrap().len(), leaves / 2);
}

#[test]
fn long_jobs_stop_when_cancelled() {
    let tree = random_tree(&mut Pcg64::seed_from_u64(0), 10, 0.0);
    let (control, distances) = (Control::new(), Condensed::new(&[1.0; 45]).unwrap());
    control.cancel();
    let control = Some(&control);
    assert_eq!(tree.optimally_ordered(distances, control), Err(Error::Cancelled));
    assert_eq!(tree.cophenetic_distances(control), Err(Error::Cancelled));
    assert_eq!(tree.cophenetic_correlation(distances, control), Err(Error::Cancelled));
    assert_eq!(tree.inconsistency(2, control), Err(Error::Cancelled));
    assert_eq!(tree.cut_many(Cuts::Groups(&[2]), control), Err(Error::Cancelled));
}
