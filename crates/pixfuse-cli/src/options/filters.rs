//! Options that blur, sharpen or add noise.

use super::{Spec, on_each, option};
use crate::loaded::Pixels;
use crate::session::Action;
use crate::values::{numbers, size};
use pixfuse::magick::{self, Bell};
use pixfuse::{Bilateral, Noise, NoiseKind, Result};

/// Leads from one seed to the next. It is large and odd, so that the sequences of nearby seeds stay apart.
const SEED_STEP: u64 = 0x9e37_79b9_7f4a_7c15;

pub const OPTIONS: &[Spec] = &[
    option("-blur RxS", "radius and sigma; a radius of 0 suits any sigma", |text| with_bell(text, magick::blur)),
    option("-gaussian-blur RxS", "the same, sampled at pixel centres", |text| with_bell(text, magick::gaussian_blur)),
    option("-sharpen RxS", "add what a blur would remove", |text| with_bell(text, magick::sharpen)),
    option("-unsharp RxS+G+T", "the same, by a gain (1) and past a threshold (0.05)", unsharp),
    option(
        "-bilateral-blur WxH+I+S",
        "smooth and keep edges: window, then sigmas of intensity\n(0 to 255) and space; all but W are optional",
        bilateral_blur,
    ),
    option("+noise KIND", "Gaussian, Impulse, Laplacian, Multiplicative, Poisson,\nRandom or Uniform", noise),
];

const SEPARATORS: &[char] = &['x', 'X', ',', '+'];

fn bell(radius: Option<f64>, sigma: Option<f64>) -> Bell {
    Bell { radius: radius.unwrap_or(0.0), sigma: sigma.unwrap_or(1.0) }
}

fn with_bell(text: &str, filter: fn(&Pixels, Bell) -> Result<Pixels>) -> Result<Action> {
    let [radius, sigma] = numbers(text, SEPARATORS)?;
    on_each(move |loaded, _| loaded.change_selected(|image| filter(image, bell(radius, sigma))))
}

fn unsharp(text: &str) -> Result<Action> {
    // With no `x`, what follows a `+` is still the gain.
    let text = if text.contains(['x', 'X', ',']) { text.to_owned() } else { text.replacen('+', "x+", 1) };
    let [radius, sigma, gain, threshold] = numbers(&text, SEPARATORS)?;
    let (gain, threshold) = (gain.unwrap_or(1.0), threshold.unwrap_or(0.05));
    on_each(move |loaded, _| {
        loaded.change_selected(|image| magick::unsharp(image, bell(radius, sigma), gain, threshold))
    })
}

fn bilateral_blur(text: &str) -> Result<Action> {
    // `magick` also takes all four numbers with commas between them.
    let text = if text.contains(['x', 'X']) { text.to_owned() } else { text.replacen(',', "x", 1) };
    let (window, sigmas) = text.split_once(['+', ',']).unwrap_or((&text, ""));
    let ([width, height], [intensity, space]) = (size(window)?, numbers(sigmas, &['+', ','])?);
    let options = Bilateral::magick(width, height, intensity.map(f64::abs), space.map(f64::abs));
    on_each(move |loaded, _| loaded.change_selected(|image| image.bilateral(options)))
}

fn noise(text: &str) -> Result<Action> {
    let plain = Noise::from(text.parse::<NoiseKind>()?);
    on_each(move |loaded, settings| {
        // The library's own sequence is one for the process, which files on several threads would share by chance.
        settings.seed = settings.seed.map(|seed| seed.wrapping_add(SEED_STEP));
        let attenuate = settings.attenuate.unwrap_or(plain.attenuate);
        let noise = Noise { attenuate, seed: settings.seed, channels: Some(loaded.selected()), ..plain };
        loaded.change(|image| image.add_noise(&noise))
    })
}
