//! SPSS's agglomeration schedule.

use super::Dendrogram;

/// One line of the schedule. Cases and stages count from 1, as SPSS prints them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stage {
    /// The two clusters joined, each called after its lowest case; the lower comes first.
    pub clusters: [usize; 2],
    /// See [`Coefficient`].
    pub coefficient: f64,
    /// The stage that formed each of the two, or 0 for a single case.
    pub first_appears: [usize; 2],
    /// The stage at which the new cluster is joined again, or 0 for the last.
    pub next_stage: usize,
}

/// What a stage's coefficient is. SPSS works on squared distances where SciPy takes roots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coefficient {
    /// The merge's height: right for every method but the three below.
    Height,
    /// For centroid and median trees whose heights are unsquared distances.
    SquaredHeight,
    /// The within-cluster sum of squares so far, for a Ward tree whose heights are squared.
    HalfHeightSum,
    /// The same, for a Ward tree whose heights are unsquared, as SciPy's are.
    HalfSquaredHeightSum,
}

impl Dendrogram {
    /// The agglomeration schedule, one stage for each merge, in linear time.
    ///
    /// ```
    /// use clustrs::tree::{Coefficient, Dendrogram};
    ///
    /// let tree = Dendrogram::from_linkage_matrix(&[[1.0, 2.0, 1.0, 2.0], [0.0, 3.0, 4.0, 3.0]])?;
    /// let last = tree.schedule(Coefficient::Height)[1];
    /// assert_eq!((last.clusters, last.first_appears), ([1, 2], [0, 1]));
    /// # Ok::<(), clustrs::Error>(())
    /// ```
    pub fn schedule(&self, coefficient: Coefficient) -> Vec<Stage> {
        let leaves = self.leaves();
        let mut stages: Vec<Stage> = Vec::with_capacity(leaves - 1);
        for merge in self.merges() {
            let mut sides = [merge.left, merge.right].map(|node| match node.checked_sub(leaves) {
                None => (node + 1, 0),
                Some(earlier) => {
                    stages[earlier].next_stage = stages.len() + 1;
                    (stages[earlier].clusters[0], earlier + 1)
                }
            });
            sides.sort_unstable();
            let (height, so_far) = (merge.height, stages.last().map_or(0.0, |s| s.coefficient));
            stages.push(Stage {
                clusters: sides.map(|(case, _)| case),
                coefficient: match coefficient {
                    Coefficient::Height => height,
                    Coefficient::SquaredHeight => height * height,
                    Coefficient::HalfHeightSum => so_far + height / 2.0,
                    Coefficient::HalfSquaredHeightSum => so_far + height * height / 2.0,
                },
                first_appears: sides.map(|(_, stage)| stage),
                next_stage: 0,
            });
        }
        stages
    }
}
