//! Bindings for [`crate::tree`].

use numpy::prelude::*;
use numpy::{PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{Floats, Table, Vector, records, slice, table};
use super::linkage::PyMethod;
use super::runtime::run;
use crate::distance::Condensed;
use crate::distance::condensed::{pair_count, rows_for};
use crate::linkage::Method;
use crate::tree::{
    ChildOrder, Coefficient, Criterion, Cuts, Dendrogram, LayoutOptions, NewickOptions, Truncation,
};

/// A linkage matrix that is known to describe a tree.
#[pyclass(frozen, name = "Dendrogram", module = "clustrs._clustrs.tree")]
struct PyDendrogram(Dendrogram);

/// [`crate::tree::Layout`] as arrays, with -1 for what is absent.
#[pyclass(frozen, get_all, module = "clustrs._clustrs.tree")]
struct Layout {
    tip_nodes: Py<PyArray1<i64>>,
    tip_links: Py<PyArray1<i64>>,
    link_nodes: Py<PyArray1<i64>>,
    link_groups: Py<PyArray1<i64>>,
    link_positions: Py<PyArray2<f64>>,
    link_heights: Py<PyArray2<f64>>,
    hidden_tips: Py<PyArray1<i64>>,
    hidden_heights: Py<PyArray1<f64>>,
}

impl Layout {
    fn new(py: Python<'_>, layout: crate::tree::Layout) -> PyResult<Self> {
        let crate::tree::Layout { tips, links, hidden } = layout;
        let indices = |indices: &mut dyn Iterator<Item = Option<usize>>| {
            PyArray1::from_iter(py, indices.map(|index| index.map_or(-1, |i| i as i64))).unbind()
        };
        let positions = links.iter().map(|link| [0, 0, 1, 1].map(|side| link.legs[side]));
        let heights =
            links.iter().map(|link| [link.feet[0], link.height, link.height, link.feet[1]]);
        Ok(Self {
            tip_nodes: indices(&mut tips.iter().map(|tip| Some(tip.node))),
            tip_links: indices(&mut tips.iter().map(|tip| tip.link)),
            link_nodes: indices(&mut links.iter().map(|link| Some(link.node))),
            link_groups: indices(&mut links.iter().map(|link| link.group)),
            link_positions: records(py, positions)?.unbind(),
            link_heights: records(py, heights)?.unbind(),
            hidden_tips: indices(&mut hidden.iter().map(|merge| Some(merge.tip))),
            hidden_heights: PyArray1::from_iter(py, hidden.iter().map(|merge| merge.height))
                .unbind(),
        })
    }
}

/// The work of a walk that visits each node a few times.
fn walk(leaves: usize) -> usize {
    leaves.saturating_mul(16)
}

/// Reuses the buffer, since the two types have one layout.
fn integers(values: Vec<usize>) -> Vec<i64> {
    values.into_iter().map(|value| value as i64).collect()
}

impl PyDendrogram {
    fn walk<T: Send>(
        &self,
        py: Python<'_>,
        task: impl FnOnce(&Dendrogram) -> crate::Result<T> + Send,
    ) -> PyResult<T> {
        run(py, walk(self.0.leaves()), |_| task(&self.0))
    }

    fn cut_many<'py>(&self, py: Python<'py>, cuts: Cuts) -> PyResult<Table<'py, i64>> {
        let count = match cuts {
            Cuts::Groups(counts) => counts.len(),
            Cuts::Below(heights) => heights.len(),
        };
        let work = walk(self.0.leaves()).saturating_mul(count);
        let labels = run(py, work, |control| self.0.cut_many(cuts, control).map(integers))?;
        table(py, labels, count, self.0.leaves())
    }

    fn flat_clusters<'py>(
        &self,
        scores: PyReadonlyArray1<'py, f64>,
        criterion: Criterion,
    ) -> PyResult<Vector<'py, i32>> {
        let (py, scores) = (scores.py(), slice(&scores)?);
        let labels = self.walk(py, |tree| tree.flat_clusters(scores, criterion))?;
        Ok(PyArray1::from_iter(py, labels.into_iter().map(|label| label as i32 + 1)))
    }
}

#[pymethods]
impl PyDendrogram {
    #[new]
    fn new(py: Python<'_>, matrix: PyReadonlyArray2<'_, f64>) -> PyResult<Self> {
        if matrix.shape()[1] != 4 {
            return Err(PyValueError::new_err("a linkage matrix must have 4 columns"));
        }
        let (rows, _) = slice(&matrix)?.as_chunks();
        run(py, walk(rows.len()), |_| Dendrogram::from_linkage_matrix(rows)).map(Self)
    }

    #[getter]
    fn leaves(&self) -> usize {
        self.0.leaves()
    }

    fn linkage_matrix<'py>(&self, py: Python<'py>) -> PyResult<Table<'py, f64>> {
        records(py, self.walk(py, |tree| Ok(tree.to_linkage_matrix()))?)
    }

    fn leaf_order<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py, i64>> {
        Ok(integers(self.walk(py, |tree| Ok(tree.leaf_order()))?).into_pyarray(py))
    }

    fn cut<'py>(&self, py: Python<'py>, groups: usize) -> PyResult<Vector<'py, i64>> {
        Ok(integers(self.walk(py, |tree| tree.cut(groups))?).into_pyarray(py))
    }

    fn cut_at_height<'py>(&self, py: Python<'py>, height: f64) -> PyResult<Vector<'py, i64>> {
        Ok(integers(self.walk(py, |tree| tree.cut_at_height(height))?).into_pyarray(py))
    }

    fn cuts_into<'py>(&self, py: Python<'py>, groups: Vec<usize>) -> PyResult<Table<'py, i64>> {
        self.cut_many(py, Cuts::Groups(&groups))
    }

    fn cuts_below<'py>(&self, py: Python<'py>, heights: Vec<f64>) -> PyResult<Table<'py, i64>> {
        self.cut_many(py, Cuts::Below(&heights))
    }

    fn clusters_within<'py>(
        &self,
        scores: PyReadonlyArray1<'py, f64>,
        threshold: f64,
    ) -> PyResult<Vector<'py, i32>> {
        self.flat_clusters(scores, Criterion::Threshold(threshold))
    }

    fn clusters_at_most<'py>(
        &self,
        scores: PyReadonlyArray1<'py, f64>,
        most: usize,
    ) -> PyResult<Vector<'py, i32>> {
        self.flat_clusters(scores, Criterion::MaxClusters(most))
    }

    fn leaders<'py>(
        &self,
        labels: PyReadonlyArray1<'py, i32>,
    ) -> PyResult<(Vector<'py, i32>, Vector<'py, i32>)> {
        let (py, labels) = (labels.py(), slice(&labels)?);
        let leaders = self.walk(py, |tree| tree.leaders(labels))?;
        let nodes = PyArray1::from_iter(py, leaders.iter().map(|leader| leader.node as i32));
        Ok((nodes, PyArray1::from_iter(py, leaders.iter().map(|leader| leader.label))))
    }

    fn max_heights<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py, f64>> {
        Ok(self.walk(py, |tree| Ok(tree.max_heights()))?.into_pyarray(py))
    }

    fn subtree_maxima<'py>(
        &self,
        values: PyReadonlyArray1<'py, f64>,
    ) -> PyResult<Vector<'py, f64>> {
        let (py, values) = (values.py(), slice(&values)?);
        Ok(self.walk(py, |tree| tree.subtree_maxima(values))?.into_pyarray(py))
    }

    fn inconsistency<'py>(&self, py: Python<'py>, depth: usize) -> PyResult<Table<'py, f64>> {
        let work = self.0.inconsistency_work(depth);
        let rows = run(py, work, |control| self.0.inconsistency(depth, control))?.into_iter();
        let rows = rows.map(|row| [row.mean, row.deviation, row.count as f64, row.coefficient]);
        records(py, rows)
    }

    fn cophenetic_distances<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py, f64>> {
        let work = pair_count(self.0.leaves()).saturating_mul(4);
        Ok(run(py, work, |control| self.0.cophenetic_distances(control))?.into_pyarray(py))
    }

    fn cophenetic_correlation(&self, py: Python<'_>, distances: Floats) -> PyResult<f64> {
        let distances = Condensed::from_values(distances.values()?)?;
        let work = pair_count(self.0.leaves()).saturating_mul(8);
        run(py, work, |control| self.0.cophenetic_correlation(distances, control))
    }

    fn optimally_ordered(&self, py: Python<'_>, distances: Floats) -> PyResult<Self> {
        let distances = Condensed::from_values(distances.values()?)?;
        let work = pair_count(self.0.leaves()).saturating_mul(64);
        run(py, work, |control| self.0.optimally_ordered(distances, control)).map(Self)
    }

    #[pyo3(signature = (*, tips=None, levels=None, order="stored", group_below=None, spacing=1.0))]
    fn layout(
        &self,
        py: Python<'_>,
        tips: Option<usize>,
        levels: Option<usize>,
        order: &str,
        group_below: Option<f64>,
        spacing: f64,
    ) -> PyResult<Layout> {
        let truncation = tips.map(Truncation::Tips).or(levels.map(Truncation::Levels));
        let order = match order {
            "stored" => ChildOrder::Stored,
            "size-ascending" => ChildOrder::SizeAscending,
            "size-descending" => ChildOrder::SizeDescending,
            "height-ascending" => ChildOrder::HeightAscending,
            "height-descending" => ChildOrder::HeightDescending,
            _ => return Err(PyValueError::new_err(format!("unknown order of children: {order}"))),
        };
        let options = LayoutOptions {
            truncation: truncation.unwrap_or_default(),
            order,
            group_below: group_below.unwrap_or(f64::NEG_INFINITY),
            spacing,
        };
        Layout::new(py, self.walk(py, |tree| Ok(tree.layout(options)))?)
    }

    fn newick(
        &self,
        py: Python<'_>,
        names: Vec<String>,
        merge_labels: Option<Vec<String>>,
        full_heights: bool,
    ) -> PyResult<String> {
        let options = NewickOptions { full_heights, merge_labels: merge_labels.as_deref() };
        Ok(py.detach(|| self.0.to_newick(&names, options))?)
    }

    /// The clusters, the stages that formed them and the next stage; and the coefficients.
    fn schedule<'py>(
        &self,
        py: Python<'py>,
        method: Option<&PyMethod>,
    ) -> PyResult<(Table<'py, i64>, Vector<'py, f64>)> {
        let stages =
            self.0.schedule(match method.map(|method| (method.0.method, method.0.squared)) {
                Some((Method::Ward, true)) => Coefficient::HalfHeightSum,
                Some((Method::Ward, false)) => Coefficient::HalfSquaredHeightSum,
                Some((Method::Centroid | Method::Median, false)) => Coefficient::SquaredHeight,
                _ => Coefficient::Height,
            });
        let numbers = stages.iter().map(|stage| {
            let ([a, b], [c, d]) = (stage.clusters, stage.first_appears);
            [a, b, c, d, stage.next_stage].map(|number| number as i64)
        });
        Ok((
            records(py, numbers)?,
            PyArray1::from_iter(py, stages.iter().map(|stage| stage.coefficient)),
        ))
    }
}

/// The number of observations that have this many distances between them.
#[pyfunction]
fn observations(pairs: usize) -> PyResult<usize> {
    Ok(rows_for(pairs)?)
}

#[pyfunction]
fn same_groups(
    first: PyReadonlyArray1<'_, i64>,
    second: PyReadonlyArray1<'_, i64>,
) -> PyResult<bool> {
    let (py, first, second) = (first.py(), slice(&first)?, slice(&second)?);
    run(py, walk(first.len()), |control| crate::tree::same_groups(first, second, control))
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(same_groups, module)?)?;
    module.add_function(wrap_pyfunction!(observations, module)?)?;
    module.add_class::<Layout>()?;
    module.add_class::<PyDendrogram>()
}
