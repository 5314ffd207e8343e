//! The linkage rules, their names and their options.

use std::str::FromStr;

use crate::{Error, Result};

/// How far apart two clusters are.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Method {
    /// The closest pair of their members.
    Single,
    /// The farthest pair.
    Complete,
    /// The mean over all pairs (UPGMA).
    Average,
    /// The mean of the distances from a cluster's two halves (WPGMA, R's `mcquitty`).
    Weighted,
    /// The distance between their means (UPGMC). Heights can fall from one merge to the next.
    Centroid,
    /// Like centroid, but a union is centred midway between its halves (WPGMC).
    Median,
    /// The root of twice the rise in the within-cluster sum of squares (R's `ward.D2`).
    Ward,
    /// The mean over all pairs within their union (SPSS's within-groups).
    Within,
    /// Lance and Williams (1967): `(1 - beta) / 2 (a + b) + beta c`, where `a` and `b` are the
    /// distances from a cluster's halves and `c` is that between them.
    Flexible {
        /// At least -1 and below 1. The usual value is -0.25.
        beta: f64,
    },
}

impl Method {
    /// SciPy's name, or ours.
    pub fn name(self) -> &'static str {
        match self {
            Self::Single => "single",
            Self::Complete => "complete",
            Self::Average => "average",
            Self::Weighted => "weighted",
            Self::Centroid => "centroid",
            Self::Median => "median",
            Self::Ward => "ward",
            Self::Within => "within",
            Self::Flexible { .. } => "flexible",
        }
    }

    /// Whether the rule speaks of means of points, and so takes distances to be Euclidean.
    pub fn is_geometric(self) -> bool {
        matches!(self, Self::Centroid | Self::Median | Self::Ward)
    }

    /// The part that a cluster of size `own` has in its union with one of size `other`.
    #[inline(always)]
    pub(super) fn share(self, other: f64, own: f64) -> f64 {
        if matches!(self, Self::Weighted | Self::Median) { 0.5 } else { own / (own + other) }
    }

    /// Whether a union is never nearer to a cluster than both its halves were, in any merge order.
    pub(super) fn is_reducible(self) -> bool {
        matches!(self, Self::Single | Self::Complete | Self::Average | Self::Weighted | Self::Ward)
    }
}

/// A method with its options. A bare [`Method`] converts into one.
///
/// ```
/// use clustrs::linkage::{Method, Options};
///
/// assert_eq!("ward.D".parse(), Ok(Options::new(Method::Ward).squared(true)));
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Options<'a> {
    /// The rule.
    pub method: Method,
    /// See [`squared`](Self::squared()).
    pub squared: bool,
    /// See [`weights`](Self::weights()).
    pub weights: Option<&'a [f64]>,
    #[doc(hidden)]
    pub forced: Option<super::Forced>,
}

impl<'a> Options<'a> {
    /// The method with SciPy's meaning, and every row a cluster of one.
    pub fn new(method: Method) -> Self {
        Self { method, squared: false, weights: None, forced: None }
    }

    /// Makes Ward, centroid and median take the distances to be squares already, and update them
    /// as given, as R's `ward.D`, `centroid` and `median` and SPSS do. Other methods ignore it.
    pub fn squared(self, squared: bool) -> Self {
        Self { squared, ..self }
    }

    /// Gives each row a positive starting size, which for within-groups must be at least 1.
    ///
    /// A row of a table then stands for that many equal rows. Condensed distances are taken to be
    /// those between the starting clusters already, as with R's `members`. The two readings differ
    /// for Ward and within-groups only. The tree's own sizes still count rows.
    pub fn weights(self, weights: &'a [f64]) -> Self {
        Self { weights: Some(weights), ..self }
    }

    pub(crate) fn validate(&self, rows: usize) -> Result<()> {
        if rows >= 1 << 31 {
            return Err(Error::argument("table", "a tree can have at most 2,147,483,647 leaves"));
        }
        if let Method::Flexible { beta } = self.method
            && !(-1.0..1.0).contains(&beta)
        {
            return Err(Error::argument("beta", format!("{beta} is not at least -1 and below 1")));
        }
        let Some(weights) = self.weights else { return Ok(()) };
        if weights.len() != rows {
            return Err(Error::argument(
                "weights",
                format!("there are {} for {rows} rows", weights.len()),
            ));
        }
        let (least, reason) = match self.method {
            Method::Within => {
                (1.0, "needs a weight from 1 to 1e30, since within-groups counts pairs")
            }
            _ => (
                1e-30,
                "needs a positive weight, from 1e-30 to 1e30; drop rows that should not count",
            ),
        };
        let row = weights.iter().position(|weight| !(least..=1e30).contains(weight));
        row.map_or(Ok(()), |row| Err(Error::InvalidRow { row, reason }))
    }

    pub(crate) fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }
}

impl From<Method> for Options<'_> {
    fn from(method: Method) -> Self {
        Self::new(method)
    }
}

impl FromStr for Options<'_> {
    type Err = Error;

    /// Takes SciPy's names, `within`, `flexible`, and R's `mcquitty`, `ward.D2` and `ward.D`.
    fn from_str(name: &str) -> Result<Self> {
        use Method::*;
        let all = [
            Single,
            Complete,
            Average,
            Weighted,
            Centroid,
            Median,
            Ward,
            Within,
            Flexible { beta: -0.25 },
        ];
        match name {
            "mcquitty" => Ok(Weighted.into()),
            "ward.D2" => Ok(Ward.into()),
            "ward.D" => Ok(Self::new(Ward).squared(true)),
            _ => all.into_iter().find(|method| method.name() == name).map(Self::new).ok_or_else(
                || {
                    let known = all.map(Method::name).join(", ");
                    Error::argument(
                        "method",
                        format!(
                            "{name:?} is unknown; choose from {known}, mcquitty, ward.D2, ward.D"
                        ),
                    )
                },
            ),
        }
    }
}

/// The number of pairs in a cluster of this size.
#[inline(always)]
pub(crate) fn pairs(size: f64) -> f64 {
    size * (size - 1.0) * 0.5
}
