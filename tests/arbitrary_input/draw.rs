//! Turns bytes into arguments: mostly plausible ones, with a few values that are anything at all.

use arbitrary::{Result, Unstructured};
use clustrs::distance::{Condensed, Metric};
use clustrs::linkage::{Method, Options};
use clustrs::{Matrix, Values};
use rand::{RngExt, SeedableRng};

const EXTREMES: [f64; 16] = [
    0.0,
    -0.0,
    -1.0,
    0.1,
    1e9,
    1e19,
    1e38,
    1e160,
    -1e300,
    1e-25,
    1e-170,
    5e-324,
    f64::MAX,
    f64::INFINITY,
    f64::NEG_INFINITY,
    f64::NAN,
];

pub fn number(bytes: &mut Unstructured) -> Result<f64> {
    Ok(match bytes.int_in_range(0..=3)? {
        0 | 1 => f64::from(bytes.arbitrary::<u8>()?) / 4.0,
        2 => *bytes.choose(&EXTREMES)?,
        _ => bytes.arbitrary()?,
    })
}

/// Usually up to `usual`, now and then up to `most`, and rarely 0.
pub fn size(bytes: &mut Unstructured, usual: usize, most: usize) -> Result<usize> {
    let most = if bytes.arbitrary::<u8>()? >= 224 { most } else { usual };
    bytes.int_in_range(0..=most)
}

/// A count that may be far too large.
pub fn count(bytes: &mut Unstructured, usual: usize) -> Result<usize> {
    size(bytes, usual, usize::MAX)
}

/// Numbers of one kind, scale and offset, with a few overwritten.
pub fn numbers(bytes: &mut Unstructured, len: usize) -> Result<Vec<f64>> {
    let mut rng = rand_pcg::Pcg64::seed_from_u64(bytes.arbitrary::<u8>()?.into());
    let kind = bytes.int_in_range(0..=5)?;
    let scale = *bytes.choose(&[1.0, 1.0, 1.0, 1.0, 0.1, 1e20, 1e-25, 1e160, 1e-170, 1e307])?;
    let offset = *bytes.choose(&[0.0, 0.0, 0.0, 0.0, 0.0, 1.0, -1.0, 1e9])?;
    let mut draw = |index: usize| match kind {
        0 => rng.random(),
        1 => rng.random_range(0..2).into(),
        2 => rng.random_range(0..5).into(),
        3 => (index * index) as f64,
        4 => rng.random::<f64>() + 1e6 * f64::from(rng.random_range(0..2)),
        _ => (1.0 - rng.random::<f64>()).powi(-4),
    };
    let mut numbers: Vec<f64> = (0..len).map(|index| (draw(index) + offset) * scale).collect();
    overwrite(bytes, &mut numbers)?;
    Ok(numbers)
}

fn overwrite(bytes: &mut Unstructured, numbers: &mut [f64]) -> Result<()> {
    while !numbers.is_empty() && bytes.arbitrary::<u8>()? >= 160 {
        numbers[bytes.choose_index(numbers.len())?] = number(bytes)?;
    }
    Ok(())
}

pub fn weights(bytes: &mut Unstructured, len: usize) -> Result<Option<Vec<f64>>> {
    if bytes.arbitrary::<u8>()? < 192 {
        return Ok(None);
    }
    let mut weights = (0..len).map(|index| (1 + index % 3) as f64).collect::<Vec<_>>();
    overwrite(bytes, &mut weights)?;
    Ok(Some(weights))
}

pub fn labels(bytes: &mut Unstructured, len: usize) -> Result<Vec<usize>> {
    let (groups, last) = (bytes.int_in_range(1..=5)?, count(bytes, 5)?);
    Ok((0..len).map(|row| if row + 1 == len { last } else { row * 7 % 11 % groups }).collect())
}

/// Numbers in either precision.
#[derive(Debug)]
pub enum Floats {
    F32(Vec<f32>),
    F64(Vec<f64>),
}

impl Floats {
    pub fn draw(bytes: &mut Unstructured, len: usize) -> Result<Self> {
        let is_single = bytes.arbitrary::<u8>()? >= 192;
        let numbers = numbers(bytes, len)?;
        Ok(match is_single {
            true => Self::F32(numbers.iter().map(|&number| number as f32).collect()),
            false => Self::F64(numbers),
        })
    }

    pub fn values(&self) -> Values<'_> {
        match self {
            Self::F32(cells) => Values::F32(cells),
            Self::F64(cells) => Values::F64(cells),
        }
    }

    pub fn table(&self, rows: usize, columns: usize) -> Matrix<'_> {
        match self.values() {
            Values::F32(cells) => Matrix::new(cells, rows, columns).unwrap(),
            Values::F64(cells) => Matrix::new(cells, rows, columns).unwrap(),
        }
    }

    pub fn condensed(&self) -> Condensed<'_> {
        match self.values() {
            Values::F32(cells) => Condensed::new(cells).unwrap(),
            Values::F64(cells) => Condensed::new(cells).unwrap(),
        }
    }
}

pub fn metric(bytes: &mut Unstructured, columns: usize) -> Result<Metric> {
    const WITH_GEOMETRY: &str = "euclidean sqeuclidean cityblock chebyshev cosine correlation";
    const OTHERS: &str = "seuclidean mahalanobis spearman kendall braycurtis canberra \
        jensenshannon hamming jaccard dice rogerstanimoto russellrao sokalsneath yule";
    let named = |bytes: &mut Unstructured, names: &str| {
        Ok(bytes.choose(&names.split(' ').collect::<Vec<_>>())?.parse().unwrap())
    };
    let metric = match bytes.int_in_range(0..=15)? {
        0..=1 => Metric::Euclidean,
        2..=6 => named(bytes, WITH_GEOMETRY)?,
        7..=11 => named(bytes, OTHERS)?,
        12 => Metric::Minkowski { p: number(bytes)? },
        13 => Metric::Power { p: number(bytes)?, r: number(bytes)? },
        14 => Metric::SEuclidean { variances: Some(numbers(bytes, columns)?) },
        _ => Metric::Mahalanobis { inverse_covariance: Some(numbers(bytes, columns * columns)?) },
    };
    Ok(match weights(bytes, columns)? {
        Some(weights) => metric.weighted(weights),
        None => metric,
    })
}

pub fn rule<'a>(bytes: &mut Unstructured, weights: Option<&'a [f64]>) -> Result<Options<'a>> {
    use Method::*;
    let flexible = Flexible { beta: number(bytes)? / 32.0 - 1.0 };
    let methods = [Single, Complete, Average, Weighted, Centroid, Median, Ward, Within, flexible];
    let options = Options::new(*bytes.choose(&methods)?).squared(bytes.arbitrary::<u8>()? >= 192);
    Ok(weights.map_or(options, |weights| options.weights(weights)))
}

/// A tree's linkage matrix, with a few cells overwritten.
pub fn linkage_matrix(bytes: &mut Unstructured) -> Result<Vec<[f64; 4]>> {
    let merges = size(bytes, 12, 70)?;
    let mut free: Vec<usize> = (0..=merges).collect();
    let mut rows = Vec::new();
    for height in numbers(bytes, merges)? {
        let left = free.swap_remove(bytes.choose_index(free.len())?);
        let right = free.swap_remove(bytes.choose_index(free.len())?);
        free.insert(0, merges + 1 + rows.len());
        rows.push([left as f64, right as f64, height, 2.0]);
    }
    overwrite(bytes, rows.as_flattened_mut())?;
    Ok(rows)
}
