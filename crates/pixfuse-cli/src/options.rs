//! `magick`'s options. Each is one row of a table, which drives both parsing and `--help`.

use crate::channels::Channels;
use crate::error::usage;
use crate::grayscale::grayscale;
use crate::session::{Action, Loaded, Settings};
use crate::values::{number, numbers, size, whole};
use pixfuse::{Bilateral, Image, Modulate, Noise, NoiseKind, Result};

/// An option's spelling, help and meaning.
pub struct Spec {
    pub name: &'static str,
    /// How `--help` shows the value; empty if the option takes none.
    pub value: &'static str,
    pub help: &'static str,
    /// Checks the value's spelling before any file is read.
    pub parse: fn(&str) -> Result<Action>,
}

/// Options that act on every image loaded so far.
pub const OPERATORS: &[Spec] = &[
    Spec {
        name: "-bilateral-blur",
        value: "WxH+I+S",
        help: "smooth and keep edges: window, then sigmas of intensity\n(0 to 255) and space; all but W are optional",
        parse: bilateral_blur,
    },
    Spec {
        name: "-channel",
        value: "LIST",
        help: "restrict later operators, as in RGB or red,alpha",
        parse: |text| select(text.parse()?),
    },
    Spec {
        name: "+channel",
        value: "",
        help: "select all channels again, alpha too",
        parse: |_| select(Channels::ALL),
    },
    Spec { name: "-gamma", value: "G", help: "raise to the power 1/G; above 1 is lighter", parse: gamma },
    Spec {
        name: "-grayscale",
        value: "METHOD",
        help: "Rec709Luma, Rec601Luma, Rec709Luminance, Rec601Luminance,\nAverage, Brightness, Lightness, RMS or MS",
        parse: |text| text.parse().and_then(|method| operator(move |loaded, _| grayscale(loaded, method))),
    },
    Spec {
        name: "-modulate",
        value: "B[,S[,H]]",
        help: "brightness, saturation and hue; 100 keeps each",
        parse: modulate,
    },
    Spec {
        name: "-negate",
        value: "",
        help: "white minus each value",
        parse: |_| operator(|loaded, _| loaded.change_selected(Image::negate)),
    },
    Spec {
        name: "+noise",
        value: "KIND",
        help: "Gaussian, Impulse, Laplacian, Multiplicative, Poisson,\nRandom or Uniform",
        parse: noise,
    },
];

/// Options that last until they are changed, and reach only what follows them.
pub const SETTINGS: &[Spec] = &[
    Spec {
        name: "-attenuate",
        value: "A",
        help: "the strength of +noise (default 1)",
        parse: |text| setting(number(text)?, |settings, attenuate| settings.attenuate = Some(attenuate)),
    },
    Spec { name: "-define", value: "KEY=VALUE", help: "modulate:colorspace=HSL, HSB, HWB or HCL", parse: define },
    Spec {
        name: "-quality",
        value: "N",
        help: "1 to 100 for JPEG and WebP; for PNG, 10 x the zlib level",
        parse: quality,
    },
    Spec {
        name: "-seed",
        value: "N",
        help: "make noise repeatable",
        parse: |text| setting(whole(text)?, |_, seed| pixfuse::set_seed(seed)),
    },
    Spec {
        name: "-size",
        value: "WxH",
        help: "the size of testcard: (default 1280x720)",
        parse: |text| setting(size(text)?, |settings, size| settings.size = Some(size)),
    },
];

pub fn find(name: &str) -> Option<&'static Spec> {
    OPERATORS.iter().chain(SETTINGS).find(|option| option.name == name)
}

fn operator(operate: impl Fn(&mut Loaded, &Settings) -> Result<()> + Sync + 'static) -> Result<Action> {
    Ok(Action::Operate(Box::new(operate)))
}

fn setting<T: Copy + Sync + 'static>(value: T, set: fn(&mut Settings, T)) -> Result<Action> {
    Ok(Action::Set(Box::new(move |settings| set(settings, value))))
}

fn bilateral_blur(text: &str) -> Result<Action> {
    // `magick` also takes all four numbers with commas between them.
    let text = if text.contains(['x', 'X']) { text.to_owned() } else { text.replacen(',', "x", 1) };
    let (window, sigmas) = text.split_once(['+', ',']).unwrap_or((&text, ""));
    let ([width, height], [intensity, space]) = (size(window)?, numbers(sigmas, &['+', ','])?);
    let options = Bilateral::magick(width, height, intensity.map(f64::abs), space.map(f64::abs));
    operator(move |loaded, _| loaded.change_selected(|image| image.bilateral(options)))
}

fn select(channels: Channels) -> Result<Action> {
    operator(move |loaded, _| {
        loaded.channels = channels;
        Ok(())
    })
}

fn gamma(text: &str) -> Result<Action> {
    let gamma = number(text)?;
    operator(move |loaded, _| loaded.change_selected(|image| image.gamma(gamma)))
}

fn modulate(text: &str) -> Result<Action> {
    let [brightness, saturation, hue] = numbers(&text.replace('%', ""), &[',', '/', 'x'])?;
    let keep = Modulate::default();
    let options = Modulate {
        brightness: brightness.unwrap_or(keep.brightness),
        saturation: saturation.unwrap_or(keep.saturation),
        hue: hue.unwrap_or(keep.hue),
        ..keep
    };
    operator(move |loaded, settings| {
        loaded.change(|image| image.modulate(Modulate { space: settings.modulate_space, ..options }))
    })
}

fn noise(text: &str) -> Result<Action> {
    let plain = Noise::from(text.parse::<NoiseKind>()?);
    operator(move |loaded, settings| {
        let attenuate = settings.attenuate.unwrap_or(plain.attenuate);
        let noise = Noise { attenuate, channels: Some(loaded.selected()), ..plain };
        loaded.change(|image| image.add_noise(&noise))
    })
}

fn define(text: &str) -> Result<Action> {
    let (key, value) = text.split_once('=').unwrap_or((text, ""));
    match key.to_ascii_lowercase().as_str() {
        "modulate:colorspace" => setting(value.parse()?, |settings, space| settings.modulate_space = space),
        _ => Err(usage("unsupported key; the only one is modulate:colorspace")),
    }
}

fn quality(text: &str) -> Result<Action> {
    match whole(text.trim_end_matches('%')) {
        // For `magick`, 0 asks for the default.
        Ok(quality @ 0..=100u8) => {
            setting(quality, |settings, quality| settings.quality = (quality > 0).then_some(quality))
        }
        _ => Err(usage("expected a whole number from 0 to 100")),
    }
}
