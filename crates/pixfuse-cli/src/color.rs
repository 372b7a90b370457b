//! The spellings of colours.

use crate::error::usage;
use crate::values::number;
use pixfuse::Result;
use pixfuse::magick::Color;

/// Parses CSS's names and functions, `gray0` to `gray100`, `gray(level)`, `none`, and hex of 1 to 4 digits a channel.
pub fn parse(text: &str) -> Result<Color> {
    let name = text.to_ascii_lowercase().replace(' ', "");
    let color = name.strip_prefix('#').map_or_else(|| gray(&name).or_else(|| css(&name)), hex);
    color.ok_or_else(|| usage(format!("unknown colour '{text}'; use a CSS name, #rrggbb, rgb(r,g,b) or none")))
}

/// Whether `magick` gives a canvas of this colour one gray channel, which it tells by the spelling.
pub fn names_gray(text: &str) -> bool {
    gray(&text.to_ascii_lowercase().replace(' ', "")).is_some()
}

fn hex(digits: &str) -> Option<Color> {
    let channels = if digits.len().is_multiple_of(3) { 3 } else { 4 };
    let width = digits.len() / channels;
    if !(1..=4).contains(&width) || width * channels != digits.len() || !digits.bytes().all(|c| c.is_ascii_hexdigit()) {
        return None;
    }
    let level = |channel: usize| {
        let level = u16::from_str_radix(digits.get(channel * width..)?.get(..width)?, 16).ok()?;
        Some(f64::from(level) / f64::from((1 << (4 * width)) - 1))
    };
    Some(Color { rgb: [level(0)?, level(1)?, level(2)?], alpha: level(3).unwrap_or(1.0) })
}

fn gray(name: &str) -> Option<Color> {
    let rest = name.strip_prefix("gray").or(name.strip_prefix("grey"))?;
    let level = match (name, rest.parse::<u8>()) {
        // ImageMagick's two spellings differ from each other and from CSS.
        ("gray", _) => 126.0,
        ("grey", _) => 190.0,
        (_, Ok(percent @ 0..=100)) => (f64::from(percent) * 2.55 + 0.5).floor(),
        _ => {
            let (level, alpha) = arguments(rest).map(|list| list.split_once(',').unwrap_or((list, "1")))?;
            return Some(Color { alpha: fraction(alpha, 1.0)?, ..Color::gray(fraction(level, 255.0)?) });
        }
    };
    Some(Color::gray(level / 255.0))
}

/// What stands in the brackets after a function's name, which may end in `a` for alpha.
fn arguments(rest: &str) -> Option<&str> {
    rest.strip_prefix('a').unwrap_or(rest).strip_prefix('(')?.strip_suffix(')')
}

fn fraction(text: &str, whole: f64) -> Option<f64> {
    let (text, whole) = text.strip_suffix('%').map_or((text, whole), |percent| (percent, 100.0));
    Some((number(text).ok()? / whole).clamp(0.0, 1.0))
}

fn css(name: &str) -> Option<Color> {
    let name = match name {
        "none" => "transparent",
        "opaque" => "black",
        // The parser would take a word such as "bad" for hex.
        _ if name.bytes().all(|c| c.is_ascii_hexdigit()) => return None,
        _ => name.strip_prefix("s").filter(|rest| rest.starts_with("rgb")).unwrap_or(name),
    };
    let [red, green, blue, alpha] = csscolorparser::parse(name).ok()?.clamp().to_array().map(f64::from);
    Some(Color { rgb: [red, green, blue], alpha })
}
