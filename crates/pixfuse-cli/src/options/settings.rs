//! Options that last until they are changed and reach only what follows them, and `-strip`.

use super::{Spec, mark, option, setting};
use crate::color;
use crate::error::usage;
use crate::session::Action;
use crate::values::{number, size, whole};
use pixfuse::{Result, magick};

pub const OPTIONS: &[Spec] = &[
    option("-gravity SIDE", "where offsets start: NorthWest, North, Center, East...", gravity),
    option("+gravity", "the top left again", |_| gravity("none")),
    option("-background COLOR", "a name, #rrggbb, rgba(r,g,b,a) or none (default white)", |text| {
        setting(color::parse(text)?, |session, color| session.settings.background = color)
    }),
    option("-bordercolor COLOR", "for -border (default #dfdfdf)", |text| {
        setting(color::parse(text)?, |session, color| session.settings.border_color = color)
    }),
    option("-fill COLOR", "for -colorize (default black)", |text| {
        setting(color::parse(text)?, |session, color| session.settings.fill = color)
    }),
    option("-attenuate A", "the strength of +noise (default 1)", |text| {
        setting(number(text)?, |session, attenuate| session.settings.attenuate = Some(attenuate))
    }),
    option("-seed N", "make noise repeatable", |text| {
        setting(whole(text)?, |session, seed: u64| session.settings.seed = Some(seed ^ session.noise_key))
    }),
    option("-define KEY=VALUE", "modulate:colorspace=HSL, HSB, HWB or HCL", define),
    option("-size WxH", "the size of xc: and testcard:", |text| {
        setting(size(text)?, |session, size| session.settings.size = Some(size))
    }),
    option("-depth N", "round to 1 to 16 bits now and in the output; 32 is float", depth),
    option("-quality N", "1 to 100 for JPEG and WebP; for PNG, 10 x the zlib level", quality),
    option("-strip", "drop the EXIF data and the colour profile", |_| mark(|loaded| loaded.picture.metadata.strip())),
];

fn gravity(text: &str) -> Result<Action> {
    let is_unset = ["none", "forget"].iter().any(|word| text.eq_ignore_ascii_case(word));
    setting((!is_unset).then(|| text.parse()).transpose()?, |session, gravity| session.settings.gravity = gravity)
}

fn define(text: &str) -> Result<Action> {
    let (key, value) = text.split_once('=').unwrap_or((text, ""));
    match key.to_ascii_lowercase().as_str() {
        "modulate:colorspace" => setting(value.parse()?, |session, space| session.settings.modulate_space = space),
        _ => Err(usage("unsupported key; the only one is modulate:colorspace")),
    }
}

fn depth(text: &str) -> Result<Action> {
    let Ok(bits @ (1..=16 | 32u8)) = whole(text) else { return Err(usage("expected 1 to 16 bits, or 32 for float")) };
    Ok(Action::Set(Box::new(move |session| {
        session.settings.depth = Some(bits);
        // From 16 bits on, `magick` leaves the rounding to the output.
        session.images.iter_mut().filter(|_| bits < 16).try_for_each(|loaded| {
            loaded.keeping_palette(|loaded| loaded.change_selected(|image| magick::quantize(image, bits)))
        })
    })))
}

fn quality(text: &str) -> Result<Action> {
    match whole(text.trim_end_matches('%')) {
        // For `magick`, 0 asks for the default.
        Ok(quality @ 0..=100u8) => {
            setting(quality, |session, quality| session.settings.quality = (quality > 0).then_some(quality))
        }
        _ => Err(usage("expected a whole number from 0 to 100")),
    }
}
