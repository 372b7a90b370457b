//! Arguments that may be a number or an image.

use crate::Image;
use crate::shape::MAX_PLANES;

/// A number for every channel, or one for each of up to four. Arrays convert to it, with 0 for channels past their end.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Scalar {
    All(f64),
    PerChannel([f64; MAX_PLANES]),
}

impl Scalar {
    /// The values of the first `channels` channels, the last of them repeated to make four.
    pub(crate) fn values(self, channels: usize) -> [f64; MAX_PLANES] {
        match self {
            Scalar::All(value) => [value; MAX_PLANES],
            Scalar::PerChannel(values) => std::array::from_fn(|channel| values[channel.min(channels.max(1) - 1)]),
        }
    }

    pub(crate) fn map(self, change: impl Fn(f64) -> f64) -> Scalar {
        match self {
            Scalar::All(value) => Scalar::All(change(value)),
            Scalar::PerChannel(values) => Scalar::PerChannel(values.map(change)),
        }
    }
}

/// An image or a [`Scalar`].
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Operand<'s, 'a> {
    Image(&'s Image<'a>),
    Scalar(Scalar),
}

impl<'s, 'a> Operand<'s, 'a> {
    pub(crate) fn image(self) -> Option<&'s Image<'a>> {
        match self {
            Operand::Image(image) => Some(image),
            Operand::Scalar(_) => None,
        }
    }
}

impl<'s, 'a, 'b: 'a> From<&'s Image<'b>> for Operand<'s, 'a> {
    fn from(image: &'s Image<'b>) -> Self {
        Operand::Image(image)
    }
}

impl From<Scalar> for Operand<'_, '_> {
    fn from(scalar: Scalar) -> Self {
        Operand::Scalar(scalar)
    }
}

macro_rules! scalars {
    ($($from:ty, $value:ident => $scalar:expr;)*) => {$(
        impl From<$from> for Scalar {
            fn from($value: $from) -> Scalar {
                $scalar
            }
        }

        impl From<$from> for Operand<'_, '_> {
            fn from(value: $from) -> Self {
                Operand::Scalar(value.into())
            }
        }
    )*};
}
scalars! {
    f64, value => Scalar::All(value);
    [f64; 2], values => Scalar::PerChannel([values[0], values[1], 0.0, 0.0]);
    [f64; 3], values => Scalar::PerChannel([values[0], values[1], values[2], 0.0]);
    [f64; 4], values => Scalar::PerChannel(values);
}
