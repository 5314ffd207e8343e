//! The fuzz targets' checks, on seeded bytes.
//!
//! With `--nocapture`, each test prints a digest of its answers, to compare between machines.

mod checks;

use std::hash::{DefaultHasher, Hash, Hasher};

use arbitrary::{Result, Unstructured};
use rand::{RngExt, SeedableRng};

fn run(name: &str, check: fn(&mut Unstructured) -> Result<String>, inputs: u64) {
    let mut digest = DefaultHasher::new();
    for seed in 0..inputs {
        let bytes: [u8; 256] = rand_pcg::Pcg64::seed_from_u64(seed).random();
        check(&mut Unstructured::new(&bytes)).unwrap().hash(&mut digest);
    }
    println!("{name}: {:016x}", digest.finish());
}

macro_rules! tests {
    ($($name:ident: $inputs:literal),*) => {$(
        #[test]
        fn $name() {
            run(stringify!($name), checks::$name, $inputs);
        }
    )*};
}
tests!(tree: 500, condensed: 300, engines: 500, table: 500, kmeans: 500);

#[test]
fn what_the_fuzzer_found() {
    let signed_zeros = [255, 12, 127, 15, 127, 127, 223, 223];
    let overflow = b"$$[g\x80)\xee\0\0hhhhhhhhhhh\xc5:\xee\0";
    for bytes in [&signed_zeros[..], overflow] {
        checks::table(&mut Unstructured::new(bytes)).unwrap();
    }
}
