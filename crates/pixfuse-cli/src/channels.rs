//! The selection that `-channel` makes.

use crate::error::usage;
use pixfuse::{Error, Result};
use std::str::FromStr;

/// A set of red, green, blue and alpha. As in `magick`, the one channel of a gray image counts as red.
#[derive(Clone, Copy, PartialEq)]
pub struct Channels(u8);

const RED: u8 = 1;
const GREEN: u8 = 2;
const BLUE: u8 = 4;
const ALPHA: u8 = 8;
/// Tells the default from a list of all four, since `-threshold` then tests the pixel as a whole.
const TOGETHER: u8 = 16;

impl Channels {
    pub const DEFAULT: Channels = Channels(RED | GREEN | BLUE | ALPHA | TOGETHER);

    /// Where the selected channels lie in an image that has `count` of them.
    pub fn indices(self, count: usize) -> Vec<usize> {
        let layout: &[u8] = if count < 3 { &[RED, ALPHA] } else { &[RED, GREEN, BLUE, ALPHA] };
        (0..count).filter(|&index| self.0 & layout[index] != 0).collect()
    }
}

fn named(name: &str) -> Option<u8> {
    Some(match name {
        "r" | "red" | "gray" | "0" => RED,
        "g" | "green" | "1" => GREEN,
        "b" | "blue" | "2" => BLUE,
        "a" | "alpha" | "o" | "opacity" | "matte" => ALPHA,
        "all" | "default" => Channels::DEFAULT.0,
        // It only concerns operators that we lack.
        "sync" => 0,
        _ => return None,
    })
}

/// Parses names or runs of letters, with commas between them, in any case.
impl FromStr for Channels {
    type Err = Error;

    fn from_str(text: &str) -> Result<Channels> {
        let letters = |word: &str| word.split_inclusive(|_| true).try_fold(0, |set, letter| Some(set | named(letter)?));
        let lower = text.to_ascii_lowercase();
        let set = lower.split(',').map(str::trim).try_fold(0, |set, word| Some(set | named(word).or(letters(word))?));
        let set = set.filter(|&set| set != 0);
        set.map(Channels).ok_or_else(|| usage("expected letters of RGBA, or red, green, blue, alpha, gray or all"))
    }
}
