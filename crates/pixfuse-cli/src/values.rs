//! The spellings of numbers and sizes.

use crate::error::usage;
use pixfuse::Result;
use std::str::FromStr;

/// A finite number.
pub fn number(text: &str) -> Result<f64> {
    let number = text.trim().parse().ok().filter(|number: &f64| number.is_finite());
    number.ok_or_else(|| usage(format!("expected a number, not '{text}'")))
}

/// A whole number of an unsigned type.
pub fn whole<T: FromStr>(text: &str) -> Result<T> {
    text.trim().parse().map_err(|_| usage(format!("expected a whole number from 0 up, not '{text}'")))
}

/// Up to `N` numbers, any of which may be left out.
pub fn numbers<const N: usize>(text: &str, separators: &[char]) -> Result<[Option<f64>; N]> {
    let mut numbers = [None; N];
    for (index, part) in text.split(separators).enumerate() {
        let slot = numbers.get_mut(index).ok_or_else(|| usage(format!("expected at most {N} numbers in '{text}'")))?;
        *slot = (!part.trim().is_empty()).then(|| number(part)).transpose()?;
    }
    Ok(numbers)
}

/// `WxH`, or `W` for a square.
pub fn size(text: &str) -> Result<[usize; 2]> {
    let (width, height) = text.split_once(['x', 'X']).unwrap_or((text, text));
    Ok([whole(width)?, whole(height)?])
}
