//! The metrics, their names and their arguments.

use std::str::FromStr;

use fearless_simd::Level;

use crate::simd::{dispatch, first_invalid};
use crate::{Error, Result};

/// How far apart two rows `u` and `v` are. Definitions are those of `scipy.spatial.distance`.
///
/// ```
/// use clustrs::distance::Metric;
///
/// assert_eq!("manhattan".parse(), Ok(Metric::Cityblock));
/// let weighted = Metric::Minkowski { p: 3.0 }.weighted(vec![1.0, 0.5]);
/// assert_eq!(weighted.name(), "minkowski");
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Metric {
    /// `sqrt(Σ (u - v)²)`
    #[default]
    Euclidean,
    /// `Σ (u - v)²`
    SqEuclidean,
    /// `Σ |u - v|`, also called Manhattan.
    Cityblock,
    /// `max |u - v|`, also called maximum.
    Chebyshev,
    /// `(Σ |u - v|^p)^(1/p)`
    Minkowski {
        /// The exponent. Infinity gives [`Chebyshev`](Self::Chebyshev).
        p: f64,
    },
    /// `(Σ |u - v|^p)^(1/r)`, SPSS's "customized" distance.
    Power {
        /// The exponent of each difference.
        p: f64,
        /// The root of their sum.
        r: f64,
    },
    /// Euclidean distance with each squared difference divided by its column's variance.
    SEuclidean {
        /// One for each column. `None` estimates them from the rows.
        variances: Option<Vec<f64>>,
    },
    /// `sqrt((u - v) VI (u - v))`
    Mahalanobis {
        /// `VI`, row by row. `None` estimates it from the rows.
        inverse_covariance: Option<Vec<f64>>,
    },
    /// One minus the cosine of the angle between the rows.
    Cosine,
    /// One minus Pearson's r.
    Correlation,
    /// One minus Spearman's rho, with tied values given their mean rank.
    Spearman,
    /// One minus Kendall's tau-b.
    Kendall,
    /// `Σ |u - v| / Σ |u + v|`
    BrayCurtis,
    /// `Σ |u - v| / (|u| + |v|)`, where 0/0 counts as 0.
    Canberra,
    /// The root of the Jensen-Shannon divergence, in nats, of the rows scaled to sum to 1.
    JensenShannon,
    /// The share of columns that differ.
    Hamming,
    /// Of the columns where either row is non-zero, the share where only one is.
    Jaccard,
    /// `differ / (2 both + differ)`, for rows of 0 and 1.
    Dice,
    /// `2 differ / (columns + differ)`, where non-zero is true.
    RogersTanimoto,
    /// The share of columns where not both rows are non-zero.
    RussellRao,
    /// `2 differ / (both + 2 differ)`, where non-zero is true.
    SokalSneath,
    /// One minus Yule's Q, where non-zero is true.
    Yule,
    /// Another metric with a weight for each column; see [`weighted`](Self::weighted).
    Weighted {
        /// The metric.
        metric: Box<Metric>,
        /// One non-negative weight for each column.
        weights: Vec<f64>,
    },
}

/// Each metric with its default arguments and its names, of which the first is the canonical one.
static NAMES: [(Metric, &[&str]); 22] = [
    (Metric::BrayCurtis, &["braycurtis"]),
    (Metric::Canberra, &["canberra"]),
    (Metric::Chebyshev, &["chebyshev", "maximum", "chebychev", "cheby", "cheb", "ch"]),
    (Metric::Cityblock, &["cityblock", "manhattan", "cblock", "cb", "c"]),
    (Metric::Correlation, &["correlation", "pearson", "co"]),
    (Metric::Cosine, &["cosine", "cos"]),
    (Metric::Dice, &["dice"]),
    (Metric::Euclidean, &["euclidean", "euclid", "eu", "e"]),
    (Metric::Hamming, &["hamming", "matching", "hamm", "ha", "h"]),
    (Metric::Jaccard, &["jaccard", "jacc", "ja", "j"]),
    (Metric::JensenShannon, &["jensenshannon", "js"]),
    (Metric::Kendall, &["kendall"]),
    (Metric::Mahalanobis { inverse_covariance: None }, &["mahalanobis", "mahal", "mah"]),
    (Metric::Minkowski { p: 2.0 }, &["minkowski", "mi", "m", "pnorm"]),
    (Metric::Power { p: 2.0, r: 2.0 }, &["power"]),
    (Metric::RogersTanimoto, &["rogerstanimoto"]),
    (Metric::RussellRao, &["russellrao"]),
    (Metric::SEuclidean { variances: None }, &["seuclidean", "se", "s"]),
    (Metric::SokalSneath, &["sokalsneath"]),
    (Metric::Spearman, &["spearman"]),
    (Metric::SqEuclidean, &["sqeuclidean", "sqe", "sqeuclid"]),
    (Metric::Yule, &["yule"]),
];

impl FromStr for Metric {
    type Err = Error;

    /// Takes SciPy's names and aliases and our own, in any case.
    fn from_str(name: &str) -> Result<Self> {
        let lower = name.to_ascii_lowercase();
        let found = NAMES.iter().find(|(_, names)| names.contains(&lower.as_str()));
        found.map(|(metric, _)| metric.clone()).ok_or_else(|| {
            let known = NAMES.each_ref().map(|(_, names)| names[0]).join(", ");
            Error::argument("metric", format!("{name:?} is unknown; choose from {known}"))
        })
    }
}

impl Metric {
    /// SciPy's canonical name.
    pub fn name(&self) -> &'static str {
        let kind = std::mem::discriminant(self.split_weights().0);
        let named = NAMES.iter().find(|(metric, _)| std::mem::discriminant(metric) == kind);
        named.map_or("weighted", |(_, names)| names[0])
    }

    /// This metric with a weight for each column, SciPy's `w`.
    ///
    /// Standardised Euclidean, Mahalanobis, Jensen-Shannon, Spearman and Kendall take no weights.
    pub fn weighted(self, weights: Vec<f64>) -> Self {
        Self::Weighted { metric: Box::new(self), weights }
    }

    pub(crate) fn takes_weights(&self) -> bool {
        use Metric::*;
        !matches!(
            self,
            SEuclidean { .. }
                | Mahalanobis { .. }
                | JensenShannon
                | Spearman
                | Kendall
                | Weighted { .. }
        )
    }

    /// Whether all that counts of a cell is if it is zero.
    pub(crate) fn reads_truths(&self) -> bool {
        use Metric::*;
        matches!(self, Jaccard | RogersTanimoto | RussellRao | SokalSneath | Yule)
    }

    pub(crate) fn split_weights(&self) -> (&Self, Option<&[f64]>) {
        match self {
            Self::Weighted { metric, weights } => (metric, Some(weights)),
            metric => (metric, None),
        }
    }

    /// `(p, r)`, if this is `(Σ |u - v|^p)^(1/r)`. Chebyshev has both infinite.
    pub(crate) fn exponents(&self) -> Option<(f64, f64)> {
        match *self {
            Self::Euclidean => Some((2.0, 2.0)),
            Self::SqEuclidean => Some((2.0, 1.0)),
            Self::Cityblock => Some((1.0, 1.0)),
            Self::Chebyshev => Some((f64::INFINITY, f64::INFINITY)),
            Self::Minkowski { p } => Some((p, p)),
            Self::Power { p, r } => Some((p, r)),
            _ => None,
        }
    }

    /// Checks the metric's arguments against the width of the table.
    pub(crate) fn validate(&self, columns: usize, level: Level) -> Result<()> {
        let ensure = |valid: bool, name, reason: &str| {
            if valid { Ok(()) } else { Err(Error::argument(name, reason)) }
        };
        let ensure_len = |values: &[f64], len, name| match values.len() {
            given if given == len => Ok(()),
            given => {
                let reason = format!("{given} values were given where the table needs {len}");
                Err(Error::argument(name, reason))
            }
        };
        match self {
            Self::Weighted { metric, weights } => {
                if !metric.takes_weights() {
                    return Err(Error::argument(
                        "w",
                        format!("{} takes no weights", metric.name()),
                    ));
                }
                ensure_len(weights, columns, "w")?;
                let is_usable = |weight: f64| (weight >= 0.0) & weight.is_finite();
                let usable = dispatch!(level, |_| first_invalid(weights, is_usable)).is_none();
                ensure(usable, "w", "weights must all be finite and non-negative")?;
                metric.validate(columns, level)
            }
            Self::Minkowski { p } => ensure(!p.is_nan(), "p", "it is NaN"),
            Self::Power { p, r } => {
                ensure(p.is_finite() && *p > 0.0, "p", "it must be positive and finite")?;
                ensure(r.is_finite() && *r > 0.0, "r", "it must be positive and finite")
            }
            Self::SEuclidean { variances: Some(values) } => ensure_len(values, columns, "V"),
            Self::Mahalanobis { inverse_covariance: Some(values) } => {
                ensure_len(values, columns.saturating_mul(columns), "VI")
            }
            _ => Ok(()),
        }
    }
}
