//! Turns bootstrap counts at several sample sizes into p-values.
//!
//! Shimodaira (2002), "An approximately unbiased test of phylogenetic tree selection", and (2004),
//! "Approximately unbiased tests of regions using multistep-multiscale bootstrap resampling".
//! With samples `r` times the original size, a cluster appears with probability
//! `1 - Φ(v √r + c / √r)`, where `v` is the data's signed distance from the boundary of the region
//! in which the cluster exists, and `c` the boundary's curvature.

use statrs::distribution::{Continuous, ContinuousCDF, Normal};

use crate::{Error, Result};

/// Shares this near to 0 or 1 have no usable normal quantile.
const EXTREME_SHARE: f64 = 0.001;
/// Two parameters, and one point to spare.
const SCALES_TO_FIT: usize = 3;

/// The replicates at one sample size.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SampleSize {
    /// The number of variables drawn, over the number in the table.
    pub ratio: f64,
    /// The number of replicates that gave a tree.
    pub replicates: usize,
}

/// The support for one cluster.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Support {
    /// The approximately unbiased p-value, `1 - Φ(v - c)`. NaN with fewer than three sample sizes.
    pub au: f64,
    /// The bootstrap probability, `1 - Φ(v + c)`. With fewer than three sample sizes, the share of
    /// replicates that had the cluster at the size nearest the table's.
    pub bp: f64,
    /// The standard error of `au` that comes from the finite number of replicates.
    pub au_error: f64,
    /// The same for `bp`.
    pub bp_error: f64,
    /// The signed distance `v`.
    pub distance: f64,
    /// The curvature `c`.
    pub curvature: f64,
}

impl Support {
    /// Fits the model to the number of replicates that had the cluster at each sample size.
    ///
    /// A cluster that nearly always or nearly never appears has nothing to fit, and gets 1 or 0.
    ///
    /// ```
    /// use clustrs::assess::{SampleSize, Support};
    ///
    /// let sizes = [0.5, 1.0, 1.4].map(|ratio| SampleSize { ratio, replicates: 1000 });
    /// let support = Support::fit(&[380, 700, 820], &sizes)?;
    /// assert!(support.au > 0.95 && support.bp < 0.75);
    /// # Ok::<(), clustrs::Error>(())
    /// ```
    ///
    /// # Errors
    /// Unless each size has a positive ratio, some replicates, and a count no greater than those.
    pub fn fit(counts: &[usize], sizes: &[SampleSize]) -> Result<Self> {
        let valid = |(&count, size): (&usize, &SampleSize)| {
            size.ratio > 0.0 && size.ratio.is_finite() && count.max(1) <= size.replicates
        };
        if sizes.is_empty() || counts.len() != sizes.len() || !counts.iter().zip(sizes).all(valid) {
            let reason =
                "each sample size needs a positive ratio and a count within its replicates";
            return Err(Error::argument("counts", reason));
        }
        let shares: Vec<_> =
            counts.iter().zip(sizes).map(|(&n, &s)| (n as f64 / s.replicates as f64, s)).collect();
        if sizes.len() < SCALES_TO_FIT {
            return Ok(Self::ordinary(&shares));
        }
        let informative =
            |(share, _): &(f64, _)| *share > EXTREME_SHARE && *share < 1.0 - EXTREME_SHARE;
        let usable: Vec<_> = shares.iter().copied().filter(informative).collect();
        if usable.len() >= SCALES_TO_FIT {
            return Ok(Self::weighted_least_squares(&usable));
        }
        let mean = shares.iter().map(|(share, _)| share).sum::<f64>() / shares.len() as f64;
        let (au, bp) = (mean.round(), mean.round());
        Ok(Self { au, bp, au_error: 0.0, bp_error: 0.0, distance: 0.0, curvature: 0.0 })
    }

    fn ordinary(shares: &[(f64, SampleSize)]) -> Self {
        let gap = |(_, size): &&(f64, SampleSize)| (size.ratio - 1.0).abs();
        let nearest = shares.iter().min_by(|a, b| gap(a).total_cmp(&gap(b)));
        let &(bp, size) = nearest.expect("there is a sample size");
        let bp_error = (bp * (1.0 - bp) / size.replicates as f64).sqrt();
        let [au, au_error, distance, curvature] = [f64::NAN; 4];
        Self { au, bp, au_error, bp_error, distance, curvature }
    }

    fn weighted_least_squares(shares: &[(f64, SampleSize)]) -> Self {
        let normal = Normal::standard();
        // The normal equations for z = v √r + c / √r.
        let [mut vv, mut vc, mut cc, mut vz, mut cz] = [0.0; 5];
        for &(share, SampleSize { ratio, replicates }) in shares {
            let z = -normal.inverse_cdf(share);
            // One over the variance of z, by the delta method.
            let weight = replicates as f64 * normal.pdf(z).powi(2) / (share * (1.0 - share));
            vv += weight * ratio;
            vc += weight;
            cc += weight / ratio;
            vz += weight * z * ratio.sqrt();
            cz += weight * z / ratio.sqrt();
        }
        let determinant = vv * cc - vc * vc;
        let (v, c) = ((cc * vz - vc * cz) / determinant, (vv * cz - vc * vz) / determinant);
        Self {
            au: normal.sf(v - c),
            bp: normal.sf(v + c),
            au_error: normal.pdf(v - c) * ((cc + vv + 2.0 * vc) / determinant).sqrt(),
            bp_error: normal.pdf(v + c) * ((cc + vv - 2.0 * vc) / determinant).sqrt(),
            distance: v,
            curvature: c,
        }
    }
}
