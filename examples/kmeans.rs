//! Reduces the colours of a synthetic picture to a palette: `cargo run --release --example kmeans`.

use clustrs::Matrix;
use clustrs::kmeans::{Options, kmeans, predict};

const SIDE: usize = 512;
const COLOURS: usize = 8;

fn main() -> clustrs::Result<()> {
    let pixel = |index: usize| {
        let (x, y) = ((index % SIDE) as f32 / SIDE as f32, (index / SIDE) as f32 / SIDE as f32);
        [255.0 * x, 255.0 * y * y, 128.0 + 127.0 * (6.0 * x * y).cos()]
    };
    let pixels: Vec<f32> = (0..SIDE * SIDE).flat_map(pixel).collect();

    let options = Options { restarts: Some(3), ..Options::default() };
    let found = kmeans(Matrix::new(&pixels, SIDE * SIDE, 3)?, COLOURS, &options, None)?;
    println!("inertia {:.4e} after {} iterations", found.inertia, found.iterations);
    for (label, colour) in (0..).zip(found.centres.chunks(3)) {
        let size = found.labels.iter().filter(|&&other| other == label).count();
        println!("colour {label}: {colour:3.0?} for {size} pixels");
    }

    let palette = Matrix::new(&found.centres, COLOURS, 3)?;
    let labels = predict(Matrix::new(&[0.0, 0.0, 255.0], 1, 3)?, palette, None)?;
    println!("pure blue becomes colour {}", labels[0]);
    Ok(())
}
