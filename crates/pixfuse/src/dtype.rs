//! Element types.

use half::f16;
use std::fmt;

/// The type of one channel of one pixel.
///
/// `U8`, `I8`, `U16`, `I16`, `I32`, `F32` and `F64` are tuned. The others work, since NumPy's rules produce them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
#[cfg_attr(feature = "distributed", derive(serde::Serialize, serde::Deserialize))]
pub enum DType {
    Bool,
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    I64,
    F16,
    F32,
    F64,
}

impl DType {
    /// Every element type.
    pub const ALL: [DType; 11] = {
        use DType::*;
        [Bool, U8, I8, U16, I16, U32, I32, I64, F16, F32, F64]
    };

    /// The size of one element in bytes.
    #[inline(always)]
    pub const fn size(self) -> usize {
        match self {
            DType::Bool | DType::U8 | DType::I8 => 1,
            DType::U16 | DType::I16 | DType::F16 => 2,
            DType::U32 | DType::I32 | DType::F32 => 4,
            DType::I64 | DType::F64 => 8,
        }
    }

    /// Whether this is `F16`, `F32` or `F64`.
    #[inline(always)]
    pub const fn is_float(self) -> bool {
        matches!(self, DType::F16 | DType::F32 | DType::F64)
    }

    /// The least and greatest value of an integer type; 0 and 1 for `Bool`, and `None` for floats.
    #[inline(always)]
    pub const fn integer_range(self) -> Option<(i64, i64)> {
        Some(match self {
            DType::Bool => (0, 1),
            DType::U8 => (0, u8::MAX as i64),
            DType::I8 => (i8::MIN as i64, i8::MAX as i64),
            DType::U16 => (0, u16::MAX as i64),
            DType::I16 => (i16::MIN as i64, i16::MAX as i64),
            DType::U32 => (0, u32::MAX as i64),
            DType::I32 => (i32::MIN as i64, i32::MAX as i64),
            DType::I64 => (i64::MIN, i64::MAX),
            DType::F16 | DType::F32 | DType::F64 => return None,
        })
    }

    /// The value that stands for white: an integer type's maximum, or 1 for floats.
    pub fn white(self) -> f64 {
        self.integer_range().map_or(1.0, |(_, max)| max as f64)
    }

    /// The smallest type that holds every value of both types (`F64` for `I64` with a float), as in NumPy.
    pub fn promote(self, other: DType) -> DType {
        if self == other {
            return self;
        }
        DType::ALL.into_iter().find(|wide| wide.holds(self) && wide.holds(other)).unwrap_or(DType::F64)
    }

    /// Whether every value of `other` is a value of this type.
    pub(crate) fn holds(self, other: DType) -> bool {
        match (self.integer_range(), other.integer_range()) {
            (Some((min, max)), Some((other_min, other_max))) => min <= other_min && other_max <= max,
            (Some(_), None) => false,
            (None, Some(_)) => self.size() > other.size(),
            (None, None) => self.size() >= other.size(),
        }
    }

    /// An integer type of 8 or 16 bits, which `f32` holds exactly with room to spare.
    #[inline(always)]
    pub(crate) const fn is_small_integer(self) -> bool {
        !self.is_float() && self.size() <= 2
    }

    /// The type that kernels see: `Bool` is a byte and `F16` is its bits.
    #[inline(always)]
    pub(crate) const fn lane(self) -> DType {
        match self {
            DType::Bool => DType::U8,
            DType::F16 => DType::U16,
            other => other,
        }
    }

    /// The float type in which scaled arithmetic on this type is done.
    pub(crate) const fn work(self) -> DType {
        if self.size() <= 2 || matches!(self, DType::F32) { DType::F32 } else { DType::F64 }
    }

    /// `value` rounded and saturated if this is an integer type.
    pub(crate) fn nearest(self, value: f64) -> f64 {
        self.integer_range().map_or(value, |(min, max)| value.round_ties_even().clamp(min as f64, max as f64))
    }

    /// The bits of `value` rounded and saturated to this type.
    pub(crate) fn bits_of(self, value: f64) -> u64 {
        match self {
            DType::Bool => u64::from(value != 0.0),
            DType::F16 => f16::from_f64(value).to_bits().into(),
            DType::F32 => (value as f32).to_bits().into(),
            DType::F64 => value.to_bits(),
            _ => self.bits_of_integer(value.round_ties_even() as i64),
        }
    }

    /// The bits of the element that `bytes` holds.
    pub(crate) fn word_from_bytes(self, bytes: &[u8]) -> u64 {
        with_type!(self, T => crate::lanes::Lane::to_word(bytemuck::pod_read_unaligned::<T>(bytes)))
    }

    /// The bits of `value` saturated to this type. Signed integers are sign-extended.
    pub(crate) fn bits_of_integer(self, value: i64) -> u64 {
        match self.integer_range() {
            Some((min, max)) if self != DType::Bool => value.clamp(min, max) as u64,
            _ => self.bits_of(value as f64),
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A Rust type that can be an image's element.
pub trait Element: bytemuck::NoUninit + bytemuck::Zeroable + Send + Sync + sealed::Sealed {
    /// The matching [`DType`].
    const DTYPE: DType;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => {$(
        impl sealed::Sealed for $rust {}
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}
elements!(bool => Bool, u8 => U8, i8 => I8, u16 => U16, i16 => I16, u32 => U32, i32 => I32, i64 => I64);
elements!(f16 => F16, f32 => F32, f64 => F64);

/// Evaluates `$body` with `$T` naming the lane type of `$dtype`, which must be among those listed.
macro_rules! with_type {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::dtype::with_type!($dtype, $T in [u8, i8, u16, i16, u32, i32, i64, f32, f64] => $body)
    };
    ($dtype:expr, $T:ident in integers => $body:expr) => {
        $crate::dtype::with_type!($dtype, $T in [u8, i8, u16, i16, u32, i32, i64] => $body)
    };
    ($dtype:expr, $T:ident in floats => $body:expr) => {
        $crate::dtype::with_type!($dtype, $T in [f32, f64] => $body)
    };
    ($dtype:expr, $T:ident in [$($rust:ty),*] => $body:expr) => {
        match $crate::DType::lane($dtype) {
            $(<$rust as $crate::Element>::DTYPE => {
                type $T = $rust;
                $body
            })*
            #[allow(unreachable_patterns)]
            other => unreachable!("the caller rules out {other}"),
        }
    };
}
pub(crate) use with_type;
