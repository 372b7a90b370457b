//! Options that change each pixel on its own.

use super::colorspace::{colorspace, grayscale};
use super::{Spec, on_each, on_list, option};
use crate::channels::Channels;
use crate::error::usage;
use crate::session::Action;
use crate::values::{number, numbers};
use pixfuse::magick::{self, Levels};
use pixfuse::{Image, Modulate, Result};

/// White, for a number that is no percentage.
const QUANTUM: f64 = 65_535.0;

pub const OPTIONS: &[Spec] = &[
    option("-level B[,W[,G]]", "stretch black to white, as in 10%,90%, with a gamma", |text| level(text, false)),
    option("+level B[,W[,G]]", "the reverse: squeeze everything between the two", |text| level(text, true)),
    option("-gamma G", "raise to the power 1/G; above 1 is lighter", gamma),
    option("-negate", "white minus each value", |_| {
        on_each(|loaded, _| loaded.keeping_palette(|loaded| loaded.change_selected(Image::negate)))
    }),
    option("-threshold T", "white above T, as in 50%, and else black", threshold),
    option("-modulate B[,S[,H]]", "brightness, saturation and hue; 100 keeps each", modulate),
    option("-colorize P[,P,P]", "go this many percent of the way to -fill", colorize),
    option("-clut", "look colours up in the last image, and drop that", |_| clut()),
    option("-colorspace SPACE", "Gray or sRGB", colorspace),
    option(
        "-grayscale METHOD",
        "Rec709Luma, Rec601Luma, Rec709Luminance, Rec601Luminance,\nAverage, Brightness, Lightness, RMS or MS",
        |text| text.parse().and_then(|method| on_each(move |loaded, _| grayscale(loaded, method))),
    ),
    option("-alpha MODE", "on adds it, off drops it, remove lays it over -background", alpha),
];

/// What white is in a value. One `%` makes percentages of all its levels.
fn white_in(text: &str) -> f64 {
    if text.contains('%') { 100.0 } else { QUANTUM }
}

fn level(text: &str, is_reverse: bool) -> Result<Action> {
    let [black, white, gamma] = numbers(&text.replace(['%', '!'], ""), &[',', 'x', '/'])?;
    let black = black.unwrap_or(0.0) / white_in(text);
    let white = white.map_or(1.0 - black, |white| white / white_in(text));
    let levels = Levels { black, white, gamma: gamma.unwrap_or(1.0) };
    let map = if is_reverse || text.contains('!') { magick::unlevel } else { magick::level };
    on_each(move |loaded, _| loaded.keeping_palette(|loaded| loaded.change_selected(|image| map(image, levels))))
}

fn gamma(text: &str) -> Result<Action> {
    let gamma = number(text)?;
    on_each(move |loaded, _| loaded.change_selected(|image| image.gamma(gamma)))
}

fn threshold(text: &str) -> Result<Action> {
    let limit = number(text.trim_end_matches('%'))? / white_in(text);
    on_each(move |loaded, _| {
        let test = if loaded.channels == Channels::DEFAULT { magick::threshold } else { magick::threshold_channels };
        loaded.change_selected(|image| test(image, limit))
    })
}

fn percentages<const N: usize>(text: &str) -> Result<[Option<f64>; N]> {
    numbers(&text.replace('%', ""), &[',', '/', 'x'])
}

fn modulate(text: &str) -> Result<Action> {
    let ([brightness, saturation, hue], keep) = (percentages(text)?, Modulate::default());
    let options = Modulate {
        brightness: brightness.unwrap_or(keep.brightness),
        saturation: saturation.unwrap_or(keep.saturation),
        hue: hue.unwrap_or(keep.hue),
        ..keep
    };
    on_each(move |loaded, settings| {
        let options = Modulate { space: settings.modulate_space, ..options };
        loaded.keeping_palette(|loaded| loaded.change(|image| image.modulate(options)))
    })
}

fn colorize(text: &str) -> Result<Action> {
    let given: [_; 3] = percentages(text)?;
    let amounts = given.map(|amount| amount.or(given[0]).unwrap_or(0.0) / 100.0);
    on_each(move |loaded, settings| loaded.change_selected(|image| magick::colorize(image, settings.fill, amounts)))
}

fn clut() -> Result<Action> {
    on_list(|session| {
        let table = session.images.pop().filter(|_| !session.images.is_empty());
        let table = table.ok_or_else(|| usage("it needs an image and then a table, as in: in.png table.png -clut"))?;
        let mut images = session.images.iter_mut();
        images.try_for_each(|loaded| loaded.change_selected(|image| magick::clut(image, &table.picture.image)))
    })
}

fn alpha(text: &str) -> Result<Action> {
    let layout = match text.to_ascii_lowercase().as_str() {
        "on" | "set" => magick::with_alpha,
        "off" => magick::without_alpha,
        "remove" => {
            return on_each(|loaded, settings| {
                loaded.keeping_palette(|loaded| loaded.change(|image| magick::flatten(image, settings.background)))
            });
        }
        _ => return Err(usage("unsupported mode; use on, set, off or remove")),
    };
    on_each(move |loaded, _| layout(&loaded.picture.image).map(|image| loaded.picture.image = image))
}
