//! Lanes that compute nothing, and only note the types that a formula uses on its way. The compiler folds that away.

use super::{Binary, Bundle, Comparison, Float, Lane, Lanes, Logic, Of, Sink, Source, Unary, V};
use crate::DType;

/// A set of types.
#[derive(Clone, Copy)]
pub(crate) struct Survey(u32);

impl Survey {
    /// Those of a function's arguments, results and all values between them.
    #[inline(always)]
    pub fn of<In: Bundle, Out: Bundle>(function: impl FnOnce(Of<Survey, In>) -> Of<Survey, Out>) -> Survey {
        let mut found = Survey(0);
        Out::write(function(In::read(&mut found, 0)), &mut found, 0);
        found
    }

    #[inline(always)]
    pub fn has(self, dtype: DType) -> bool {
        self.0 & 1 << dtype as u32 != 0
    }

    #[inline(always)]
    pub fn has_long_types(self) -> bool {
        self.has(DType::I64) || self.has(DType::F64)
    }

    #[inline(always)]
    pub fn has_only_long_types(self) -> bool {
        self.0 & !(bit::<i64>() | bit::<f64>()) == 0
    }
}

#[inline(always)]
fn bit<T: Lane>() -> u32 {
    1 << T::DTYPE as u32
}

impl Source<Survey> for Survey {
    #[inline(always)]
    fn get<T: Lane>(&mut self, _: usize) -> V<Survey, T> {
        self.0 |= bit::<T>();
        V(0)
    }
}

impl Sink<Survey> for Survey {
    #[inline(always)]
    fn put<T: Lane>(&mut self, _: usize, value: V<Survey, T>) {
        self.0 |= value.0;
    }
}

impl Lanes for Survey {
    type Value<T: Lane> = u32;
    type Mask = u32;

    #[inline(always)]
    fn constant<T: Lane>(_: T) -> u32 {
        bit::<T>()
    }

    #[inline(always)]
    fn unary<T: Lane>(_: Unary, a: u32) -> u32 {
        a
    }

    #[inline(always)]
    fn binary<T: Lane>(_: Binary, a: u32, b: u32) -> u32 {
        a | b
    }

    #[inline(always)]
    fn fma<T: Float>(a: u32, b: u32, c: u32) -> u32 {
        a | b | c
    }

    #[inline(always)]
    fn compare<T: Lane>(_: Comparison, a: u32, b: u32) -> u32 {
        a | b
    }

    #[inline(always)]
    fn logic(_: Logic, a: u32, b: u32) -> u32 {
        a | b
    }

    #[inline(always)]
    fn not(mask: u32) -> u32 {
        mask
    }

    #[inline(always)]
    fn select<T: Lane>(mask: u32, yes: u32, no: u32) -> u32 {
        mask | yes | no
    }

    #[inline(always)]
    fn cast<A: Lane, B: Lane>(a: u32) -> u32 {
        a | bit::<B>()
    }

    #[inline(always)]
    fn reinterpret<A: Lane, B: Lane>(a: u32) -> u32 {
        a | bit::<B>()
    }
}
