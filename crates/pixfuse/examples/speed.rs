//! Times the benchmark's headline cases through the Rust API: `speed DEVICE ROWS COLS THREADS`.

use pixfuse::{Bilateral, DType, Device, Image, NoiseKind, Result, settings};
use std::time::{Duration, Instant};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [device, rows, cols, threads] = <[String; 4]>::try_from(std::env::args().skip(1).collect::<Vec<_>>())
        .map_err(|_| "usage: speed DEVICE ROWS COLS THREADS")?;
    let (device, rows, cols): (Device, usize, usize) = (device.parse()?, rows.parse()?, cols.parse()?);
    settings::set_threads(threads.parse()?)?;

    let random = |channels: usize, high: f64| {
        let image = Image::random_uniform((rows, cols, channels), DType::U8, 0.0, high, None)?.to_device(device)?;
        image.compute().map(|()| image)
    };
    let (a, b, gray, mask) = (random(3, 256.0)?, random(3, 256.0)?, random(1, 256.0)?, random(1, 2.0)?);
    let table = Image::from_vec((0..=255u8).rev().collect(), (1, 256))?;
    let four_steps = || a.add_weighted(0.7, &b, 0.3, 0.0)?.absdiff(&b)?.convert_scale_abs(1.5, 3.0)?.lut(&table);
    type Case<'a> = (&'a str, &'a dyn Fn() -> Result<Image<'static>>);
    let cases: [Case; 5] = [
        ("five-step chain", &|| four_steps()?.with_masked([10.0, 20.0, 30.0], &mask)),
        ("bilateral d = 9, gray", &|| gray.bilateral(Bilateral::opencv(9, 30.0, 3.0))),
        ("bilateral d = 9, colour", &|| a.bilateral(Bilateral::opencv(9, 30.0, 3.0))),
        ("Gaussian noise", &|| a.add_noise(&NoiseKind::Gaussian.into())),
        ("LUT, gray", &|| gray.lut(&table)),
    ];
    for (name, case) in cases {
        let mut times = Vec::new();
        while times.len() < 7 || times[1..].iter().sum::<Duration>() < Duration::from_millis(200) {
            let start = Instant::now();
            case()?.compute()?;
            device.finish()?;
            times.push(start.elapsed());
        }
        times.sort();
        println!("{name}\t{}", times[times.len() / 2].as_secs_f64());
    }
    Ok(())
}
