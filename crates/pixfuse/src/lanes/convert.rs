//! Conversions and saturating arithmetic, built from the primitives.

use super::{Binary, Float, Lane, Lanes, V};
use crate::DType;

impl<L: Lanes, T: Lane> V<L, T> {
    /// Converts as C does: integers wrap, and floats are cut towards zero (and saturate, where C leaves it open).
    #[inline(always)]
    pub fn cast<B: Lane>(self) -> V<L, B> {
        if T::IS_FLOAT && !B::IS_FLOAT { self.same::<T::Work>().truncate() } else { self.same() }
    }

    /// Rounds to nearest, ties to even, and clamps to the range of `B`. NaN becomes 0 in an integer type.
    #[inline(always)]
    pub fn saturate<B: Lane>(self) -> V<L, B> {
        let Some((min, max)) = B::DTYPE.integer_range() else { return self.same() };
        let Some((own_min, own_max)) = T::DTYPE.integer_range() else {
            let value = self.same::<T::Work>();
            if const { matches!((T::DTYPE, B::DTYPE), (DType::F32, DType::U8)) } {
                return L::nearest_byte(value.same()).same();
            }
            return if const { B::DTYPE.is_small_integer() } { value.round_small() } else { value.rint().truncate() };
        };
        let value = if own_min < min { self.max(T::from_i64(min)) } else { self };
        (if own_max > max { value.min(T::from_i64(max)) } else { value }).same()
    }

    #[inline(always)]
    pub fn to_bits(self) -> V<L, T::Bits> {
        self.reinterpret()
    }

    /// The value in its type's work type.
    #[inline(always)]
    pub fn work(self) -> V<L, T::Work> {
        self.same()
    }

    #[inline(always)]
    fn same<B: Lane>(self) -> V<L, B> {
        V(L::cast::<T, B>(self.0))
    }

    #[inline(always)]
    pub fn saturating_add(self, other: Self) -> Self {
        if T::IS_FLOAT {
            self + other
        } else if const { T::DTYPE.is_small_integer() } {
            V(L::binary::<T>(Binary::SaturatingAdd, self.0, other.0))
        } else if T::IS_SIGNED {
            let sum = self + other;
            ((self ^ sum) & (other ^ sum)).lt(T::ZERO).select(self.nearest_limit(), sum)
        } else {
            self.min(!other) + other
        }
    }

    #[inline(always)]
    pub fn saturating_sub(self, other: Self) -> Self {
        if T::IS_FLOAT {
            self - other
        } else if const { T::DTYPE.is_small_integer() } {
            V(L::binary::<T>(Binary::SaturatingSub, self.0, other.0))
        } else if T::IS_SIGNED {
            let difference = self - other;
            ((self ^ other) & (self ^ difference)).lt(T::ZERO).select(self.nearest_limit(), difference)
        } else {
            self.max(other) - other
        }
    }

    #[inline(always)]
    fn nearest_limit(self) -> Self {
        self.lt(T::ZERO).select(T::MIN, T::MAX)
    }
}

impl<L: Lanes, T: Float> V<L, T> {
    /// A constant given as `f64`, for formulas generic over the float type.
    #[inline(always)]
    pub fn of(constant: f64) -> Self {
        V::new(T::of(constant))
    }

    /// Cuts towards zero, for a value that is known to be inside the range of the integer type `B`.
    #[inline(always)]
    pub fn cast_inside<B: Lane>(self) -> V<L, B> {
        self.same()
    }

    /// Rounding by addition is several times faster than a conversion instruction, on CPUs and GPUs alike.
    #[inline(always)]
    pub(super) fn round_small<B: Lane>(self) -> V<L, B> {
        let value = if B::IS_SIGNED { self.is_nan().select(T::ZERO, self) } else { self };
        let (min, max) = (B::MIN.to_word() as i64, B::MAX.to_word() as i64);
        (value.clamp(T::from_i64(min), T::from_i64(max)) + T::ROUNDER).to_bits().same()
    }

    #[inline(always)]
    fn truncate<B: Lane>(self) -> V<L, B> {
        let (min, max) = (B::MIN.to_word() as i64, B::MAX.to_word() as i64);
        // A power of two, so exact where the maximum itself is not.
        let too_large = self.ge(T::of(max as f64 + 1.0));
        let in_range = (too_large | self.is_nan()).select(T::ZERO, self.max(T::from_i64(min)));
        too_large.select(B::MAX, in_range.same::<B>())
    }
}

impl<L: Lanes> V<L, u16> {
    /// The value of these half-precision bits.
    #[inline(always)]
    pub fn half_to_f32(self) -> V<L, f32> {
        let bits = self.cast::<u32>();
        let magnitude = bits & 0x7fff;
        let normal = (magnitude << 13) + magnitude.ge(0x7c00).select::<u32>(224 << 23, 112 << 23);
        let subnormal = (magnitude.cast::<i32>().cast::<f32>() * (1.0 / 16_777_216.0)).reinterpret::<u32>();
        (magnitude.lt(0x400).select::<u32>(subnormal, normal) | ((bits & 0x8000) << 16)).reinterpret()
    }
}

impl<L: Lanes> V<L, f32> {
    /// The bits of the nearest half-precision value.
    #[inline(always)]
    pub fn to_half(self) -> V<L, u16> {
        let bits = self.reinterpret::<u32>();
        let magnitude = bits & 0x7fff_ffff;
        let normal = ((magnitude - (112 << 23) + 0xfff + ((magnitude >> 13) & 1)) >> 13).min(0x7c00);
        // At 0.5 floats step by 2^-24, as subnormal halves do.
        let subnormal = (self.abs() + 0.5).reinterpret::<u32>() - 0.5f32.to_bits();
        let finite = magnitude.lt(113 << 23).select::<u32>(subnormal, normal);
        (self.is_nan().select::<u32>(0x7e00, finite) | ((bits >> 16) & 0x8000)).cast()
    }
}
