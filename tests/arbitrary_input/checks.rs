//! What must hold for any input: no panic, a sound answer, and the same one at every SIMD level.
//!
//! The fuzz targets call these too. Each returns its answers as text, to compare between machines.

#[path = "draw.rs"]
mod draw;

use std::fmt::Debug;

use arbitrary::{Result, Unstructured};
use clustrs::distance::{Scaling, Standardization, cdist, pairwise_complete, pdist};
use clustrs::kmeans::{self, Algorithm, FuzzyOptions, Init, Observations, Sparse};
use clustrs::linkage::{Engine, Forced, Method, linkage, linkage_condensed};
use clustrs::tree::{ChildOrder, Coefficient, Criterion, Cuts, Dendrogram};
use clustrs::tree::{LayoutOptions, Truncation};
use clustrs::{Control, SimdLevel, assess};
use draw::Floats;

/// One input's arguments, which a failure prints, and its answers so far.
struct Trial {
    arguments: String,
    answers: String,
}

impl Trial {
    fn of(arguments: impl Debug) -> Self {
        Self { arguments: format!("{arguments:?}"), answers: String::new() }
    }

    /// The answer of `call`, unless it is an error.
    #[track_caller]
    fn run<T: Debug>(
        &mut self,
        call: impl Fn(Option<&Control>) -> clustrs::Result<T>,
    ) -> Option<T> {
        let at = |level| call(Some(&Control::new().serial().with_simd(level)));
        let mut answers = SimdLevel::available().into_iter().map(at);
        let widest = answers.next().unwrap();
        // Text tells all numbers apart, and takes NaN to equal itself.
        let text = format!("{widest:?}");
        for answer in answers {
            assert_eq!(format!("{answer:?}"), text);
        }
        self.answers += &text;
        widest.ok()
    }

    fn answers(mut self) -> Result<String> {
        Ok(std::mem::take(&mut self.answers))
    }
}

impl Drop for Trial {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The arguments were {}", self.arguments);
        }
    }
}

fn assert_sound(tree: &Dendrogram, leaves: usize) {
    assert_eq!(tree.leaves(), leaves);
    assert_eq!(Dendrogram::from_linkage_matrix(&tree.to_linkage_matrix()).as_ref(), Ok(tree));
}

fn is_tiny(tree: &Dendrogram) -> bool {
    tree.merges().iter().any(|merge| merge.height < f64::MIN_POSITIVE)
}

fn assert_permutation(mut order: Vec<usize>) {
    order.sort_unstable();
    assert!(order.iter().copied().eq(0..order.len()));
}

/// Every walk of a linkage matrix.
pub fn tree(bytes: &mut Unstructured) -> Result<String> {
    use {ChildOrder::*, Coefficient::*};
    let rows = draw::linkage_matrix(bytes)?;
    let (leaves, height) = (rows.len() + 1, draw::number(bytes)?);
    let (count, labels) = (draw::count(bytes, leaves + 1)?, draw::labels(bytes, leaves)?);
    let distances = Floats::draw(bytes, leaves * rows.len() / 2)?;
    let layout = LayoutOptions {
        truncation: *bytes.choose(&[
            Truncation::None,
            Truncation::Tips(count),
            Truncation::Levels(count),
        ])?,
        order: *bytes.choose(&[Stored, SizeAscending, HeightDescending])?,
        group_below: height,
        spacing: 1.0,
    };
    let mut trial = Trial::of((&rows, height, count, &labels, &distances, layout));
    let Some(tree) = trial.run(|_| Dendrogram::from_linkage_matrix(&rows)) else {
        return trial.answers();
    };
    assert_sound(&tree, leaves);
    assert_permutation(tree.leaf_order());
    if let Some(groups) = trial.run(|_| tree.cut(count)) {
        assert_eq!(groups.iter().max(), Some(&(count - 1)));
        assert_eq!(tree.leaders(&groups).unwrap().len(), count);
    }
    trial.run(|_| tree.cut_at_height(height));
    trial.run(|_| tree.leaders(&labels));
    for cuts in [Cuts::Groups(&[count, 1]), Cuts::Below(&[height, 0.0])] {
        trial.run(|control| tree.cut_many(cuts, control));
    }
    for criterion in [Criterion::Threshold(height), Criterion::MaxClusters(count)] {
        trial.run(|_| tree.flat_clusters(&tree.max_heights(), criterion));
    }
    trial.run(|control| tree.inconsistency(count, control));
    trial.run(|control| tree.cophenetic_distances(control));
    trial.run(|control| tree.cophenetic_correlation(distances.condensed(), control));
    if let Some(ordered) =
        trial.run(|control| tree.optimally_ordered(distances.condensed(), control))
    {
        assert_sound(&ordered, leaves);
        assert_eq!(ordered.cophenetic_distances(None), tree.cophenetic_distances(None));
    }
    trial.run(|_| tree.to_newick(&vec!["a (b)"; leaves], Default::default()));
    trial.run(|_| Ok((tree.layout(layout), [Height, HalfHeightSum].map(|by| tree.schedule(by)))));
    trial.answers()
}

/// Linkage and silhouettes of condensed distances.
pub fn condensed(bytes: &mut Unstructured) -> Result<String> {
    let rows = 1 + draw::size(bytes, 20, 200)?;
    let (weights, labels) = (draw::weights(bytes, rows)?, draw::labels(bytes, rows)?);
    let rule = draw::rule(bytes, weights.as_deref())?;
    let cells = Floats::draw(bytes, rows * (rows - 1) / 2)?;
    let mut trial = Trial::of((rule, &labels, &cells));
    if let Some(tree) = trial.run(|control| linkage_condensed(cells.condensed(), rule, control)) {
        assert_sound(&tree, rows);
        assert!(tree.merges().iter().all(|merge| merge.height.is_finite()));
    }
    trial.run(|control| assess::silhouette_condensed(cells.condensed(), &labels, control));
    trial.answers()
}

/// Each engine against stored distances.
pub fn engines(bytes: &mut Unstructured) -> Result<String> {
    let (rows, columns) = (draw::size(bytes, 24, 150)?, draw::size(bytes, 5, 40)?);
    let (weights, metric) = (draw::weights(bytes, rows)?, draw::metric(bytes, columns)?);
    let (mut rule, cells) =
        (draw::rule(bytes, weights.as_deref())?, Floats::draw(bytes, rows * columns)?);
    let table = cells.table(rows, columns);
    let mut trial = Trial::of((rule, &metric, table));
    let mut grow = |engine, as_if_large| {
        rule.forced = Some(Forced { engine, as_if_large });
        trial.arguments += &format!("\nthen {engine:?}, as if large: {as_if_large}");
        (rule.method, trial.run(|control| linkage(table, &metric, rule, control)))
    };
    let (_, expected) = grow(Engine::Stored, false);
    for engine in [Engine::KdTree, Engine::Screen, Engine::Passes] {
        for as_if_large in [false, true] {
            let (method, tree) = grow(engine, as_if_large);
            tree.iter().for_each(|tree| assert_sound(tree, rows));
            // An engine may succeed where a distance that it never needs is out of range.
            let Some(expected) = &expected else { continue };
            let tree = tree.expect("stored distances give a tree");
            // Squared distances that vanish are ties to stored distances, but not to an engine.
            let has_vanished = metric.name() == "sqeuclidean" && is_tiny(expected);
            for (found, wanted) in tree.merges().iter().zip(expected.merges()) {
                assert!(as_if_large || has_vanished || found.children() == wanted.children());
                // Ties cannot change the heights of single linkage.
                if !as_if_large || method == Method::Single {
                    let is_angle = ["cosine", "correlation", "spearman"].contains(&metric.name());
                    let slack = if is_angle { 1e-14 } else { 1e-322 };
                    let gap = (found.height - wanted.height).abs();
                    assert!(gap <= 1e-9 * wanted.height.abs() + slack, "{found:?} for {wanted:?}");
                }
            }
        }
    }
    trial.answers()
}

/// Distances, scaling and the assessments, on a table that may have gaps.
pub fn table(bytes: &mut Unstructured) -> Result<String> {
    use Standardization::*;
    let (rows, columns) = (draw::size(bytes, 12, 70)?, draw::size(bytes, 6, 70)?);
    let (weights, metric) = (draw::weights(bytes, rows)?, draw::metric(bytes, columns)?);
    let (rule, labels) = (draw::rule(bytes, weights.as_deref())?, draw::labels(bytes, rows)?);
    let how = *bytes.choose(&[Z, MinMax, DivideRange, DivideSd, DivideMean, DivideMax])?;
    // `min` would treat a signalling NaN in one way on ARM and in another on x86.
    let scales = vec![1.0, std::cmp::min_by(draw::number(bytes)?, 9.0, f64::total_cmp)];
    let resampling = assess::Resampling { replicates: 2, scales, seed: 0 };
    let (cells, new) = (Floats::draw(bytes, rows * columns)?, Floats::draw(bytes, 3 * columns)?);
    let (table, new) = (cells.table(rows, columns), new.table(3, columns));
    let mut trial = Trial::of((rule, &metric, &labels, how, &resampling, table, new));
    let all = trial.run(|control| pdist::<f64>(table, &metric, control));
    assert!(all.is_none_or(|all| all.len() == rows * rows.saturating_sub(1) / 2));
    trial.run(|control| cdist::<f32>(new, table, &metric, control));
    if let Some(distances) = trial.run(|control| pairwise_complete(table, &metric, control)) {
        assert!(distances.iter().all(|distance| !distance.is_nan()));
    }
    if let Some(tree) = trial.run(|control| assess::hclust(table, &metric, rule, control)) {
        assert_sound(&tree, rows);
    }
    if let Some(found) = trial.run(|control| assess::silhouette(table, &metric, &labels, control)) {
        assert!(found.widths.iter().all(|width| !width.is_nan()), "{found:?}");
    }
    if let Some(placed) =
        trial.run(|control| assess::assign(new, table, &labels, &metric, rule, control))
    {
        assert!(placed.labels.iter().all(|label| labels.contains(label)));
    }
    trial.run(|control| Scaling::fit(table, how, control)?.apply(new, control));
    trial.run(|control| assess::anova(table, &labels, control));
    trial.run(|control| assess::dispersion(table, &labels, control));
    trial.run(|control| assess::bootstrap(table, &metric, rule, &resampling, control));
    trial.answers()
}

/// k-means and fuzzy c-means, dense and sparse.
pub fn kmeans(bytes: &mut Unstructured) -> Result<String> {
    use kmeans::Metric::*;
    let (rows, columns) = (draw::size(bytes, 30, 300)?, draw::size(bytes, 5, 70)?);
    let (k, weights) = (draw::size(bytes, 5, 70)?, draw::weights(bytes, rows)?);
    let (cells, start) = (Floats::draw(bytes, rows * columns)?, Floats::draw(bytes, k * columns)?);
    let start = Init::Centres(start.table(k, columns));
    let options = kmeans::Options {
        init: *bytes.choose(&[Init::PlusPlus, Init::Random, Init::Spss, start])?,
        restarts: Some(bytes.int_in_range(1..=2)?),
        max_iterations: bytes.int_in_range(0..=9)?,
        tolerance: *bytes.choose(&[0.0, 1e-3])?,
        algorithm: *bytes.choose(&[Algorithm::Lloyd, Algorithm::HartiganWong])?,
        ..Default::default()
    };
    let fuzziness = 1.0 + draw::number(bytes)?;
    let fuzzy = FuzzyOptions { fuzziness, max_iterations: 3, ..Default::default() };
    let indices: Vec<u32> = (0..rows * columns).map(|cell| (cell % columns) as u32).collect();
    let starts: Vec<usize> = (0..=rows).map(|row| row * columns).collect();
    let given: Observations = match (&cells, bytes.arbitrary::<u8>()?) {
        (Floats::F64(cells), 192..) => match Sparse::new(cells, &indices, &starts, columns) {
            Ok(sparse) => sparse.into(),
            Err(error) => return Ok(error.to_string()),
        },
        _ => cells.table(rows, columns).into(),
    };
    let given = given.with_metric(*bytes.choose(&[Euclidean, Euclidean, Cosine, Pearson])?);
    let weighted = weights.as_deref().map_or(given, |weights| given.with_weights(weights));
    let mut trial = Trial::of((k, options, fuzzy, weighted));
    if let Some(found) = trial.run(|control| kmeans::kmeans(weighted, k, &options, control)) {
        let centres = clustrs::Matrix::new(&found.centres, k, columns).unwrap();
        assert!(found.inertia >= 0.0 && found.centres.iter().all(|cell| cell.is_finite()));
        assert_eq!(
            trial.run(|control| kmeans::predict(given, centres, control)),
            Some(found.labels)
        );
        trial.run(|control| kmeans::transform(given, centres, control));
    }
    if rows * k <= 200
        && let Some(found) = trial.run(|control| kmeans::fuzzy_cmeans(weighted, k, &fuzzy, control))
    {
        let total = |row: &[f64]| row.iter().sum::<f64>();
        assert!(found.memberships.chunks(k).all(|row| (total(row) - 1.0).abs() < 1e-9));
    }
    trial.answers()
}
