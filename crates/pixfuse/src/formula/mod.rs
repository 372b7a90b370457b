//! The three forms that an operation's arithmetic takes, each written once over [`Lanes`](crate::lanes::Lanes):
//! a [`Formula`] of single elements, a [`Fold`] over the taps of a window, and a [`Reducer`] of a whole image.
//!
//! Each becomes a type-erased kernel description holding its strip loops and its C text, which is all that the
//! planner and the back ends ever see of it.
// Plain index loops, since iterator adapters are not always inlined early enough for the vectoriser.
#![allow(unsafe_code, clippy::needless_range_loop)]

#[cfg(target_arch = "x86_64")]
mod byte_sums;
mod chain;
mod fold;
mod pointwise;
mod reduce;

pub(crate) use chain::{Inputs as LinkInputs, Links, Other, apply_link, links};
pub(crate) use fold::{FOLD_OVERREAD_ELEMENTS, Fold, FoldCall, FoldLoop, Sliding, Taps};
pub(crate) use pointwise::{Call, Formula, FormulaLoop, formula};
pub(crate) use reduce::{Partial, ReduceKernel, Reducer};

use crate::DType;
use crate::lanes::{Array, Bundle, CpuLanes, Lane, Lanes, Sink, Source, V};
use crate::settings::SimdLevel;
use crate::shape::MAX_PLANES;
use fearless_simd::SimdIntElement;
use smallvec::SmallVec;
use std::mem::MaybeUninit;

/// The values of a formula's parameters. They are kernel arguments, so a new value compiles nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Params {
    pub words: SmallVec<[u64; 4]>,
    pub dtypes: SmallVec<[DType; 8]>,
}

impl Params {
    fn of(values: impl Bundle) -> Params {
        let mut params = Params::default();
        values.for_each_word(&mut |dtype, word| {
            params.words.push(word);
            params.dtypes.push(dtype);
        });
        params
    }
}

/// Outputs travel as separate `&mut` arguments: that tells the vectoriser that they overlap nothing.
type Output<'a> = &'a mut [MaybeUninit<u8>];

type Strip<A> = unsafe fn(Output, Output, Output, Output, &A);

/// A strip loop, compiled for each [`SimdLevel`].
pub(crate) struct Strips<A>([Strip<A>; SimdLevel::COUNT]);

/// One level's strip loop with its parameters, which is all that running it has to look at.
pub(crate) struct Loop<'a, A> {
    strip: Strip<A>,
    params: &'a [u64],
    element_bytes: usize,
}

impl<A> Strips<A> {
    #[inline]
    fn at<'a>(&self, level: SimdLevel, params: &'a [u64], element_bytes: usize) -> Loop<'a, A> {
        Loop { strip: self.0[level as usize], params, element_bytes }
    }
}

impl<A> Loop<'_, A> {
    /// # Safety
    /// Each of `outputs` has room for `count` elements, and overlaps nothing else that the loop touches. `arguments` meets the
    /// needs stated on its type.
    #[inline(always)]
    unsafe fn call(&self, outputs: &[*mut u8], count: usize, arguments: &A) {
        let bytes = count * self.element_bytes;
        let output = |index: usize| match outputs.get(index) {
            // SAFETY: the caller vouches for the room.
            Some(&pointer) => unsafe { std::slice::from_raw_parts_mut(pointer.cast(), bytes) },
            None => &mut [],
        };
        // SAFETY: a `SimdLevel` in use is one that the CPU has; see `settings::simd_level`.
        unsafe { (self.strip)(output(0), output(1), output(2), output(3), arguments) }
    }
}

/// The lanes that a SIMD level offers.
trait Level {
    /// Whether these are real registers, rather than arrays left to the compiler.
    const HAS_VECTORS: bool;
    const IS_AVX512: bool = false;
    /// Only if it has vectors.
    #[cfg(target_arch = "x86_64")]
    type Instructions: crate::lanes::Instructions;
    /// `K` registers of values that are no wider than `W`.
    type Lanes<W: SimdIntElement + Lane, const K: usize>: CpuLanes;
}

/// The lanes of a fold's own code.
#[cfg(target_arch = "x86_64")]
pub(crate) type OwnLanes<S> = crate::lanes::Vector<S, u32, 2>;

struct Portable;

impl Level for Portable {
    const HAS_VECTORS: bool = false;
    #[cfg(target_arch = "x86_64")]
    type Instructions = fearless_simd::Avx2;
    type Lanes<W: SimdIntElement + Lane, const K: usize> = Array;
}

#[cfg(target_arch = "x86_64")]
impl<S: crate::lanes::Instructions> Level for S {
    const HAS_VECTORS: bool = true;
    const IS_AVX512: bool = <S as crate::lanes::Instructions>::IS_AVX512;
    type Instructions = S;
    type Lanes<W: SimdIntElement + Lane, const K: usize> = crate::lanes::Vector<S, W, K>;
}

/// Declares a trait that holds `$body` compiled for each SIMD level, for every type that implements `$form`.
/// As trait methods, the loops land in the code-generation unit of their operation, which keeps rebuilds short.
/// The features are exactly those of `fearless_simd`'s levels, or its functions would not be inlined.
macro_rules! strip_loops {
    ($visibility:vis $name:ident for $form:ident, $arguments:ty, $body:ident) => {
        $visibility trait $name: $form {
            #[cfg(target_arch = "x86_64")]
            const STRIPS: Strips<$arguments> = Strips([Self::baseline, Self::avx2, Self::avx512]);
            #[cfg(not(target_arch = "x86_64"))]
            const STRIPS: Strips<$arguments> = Strips([Self::baseline; $crate::SimdLevel::COUNT]);

            unsafe fn baseline(a: Output, b: Output, c: Output, d: Output, arguments: &$arguments) {
                // SAFETY: the promises made to `Loop::call`.
                unsafe { $body::<Self, $crate::formula::Portable>(Planes::of(a, b, c, d), arguments) }
            }

            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx2,bmi1,bmi2,cmpxchg16b,f16c,fma,fxsr,lzcnt,movbe,popcnt,xsave")]
            unsafe fn avx2(a: Output, b: Output, c: Output, d: Output, arguments: &$arguments) {
                $crate::cpu::align_stack();
                // SAFETY: as above.
                unsafe { $body::<Self, fearless_simd::Avx2>(Planes::of(a, b, c, d), arguments) }
            }

            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "adx,aes,avx512bitalg,avx512bw,avx512cd,avx512dq,avx512f,avx512ifma,avx512vbmi")]
            #[target_feature(enable = "avx512vbmi2,avx512vl,avx512vnni,avx512vpopcntdq,bmi1,bmi2,cmpxchg16b,fma,fxsr")]
            #[target_feature(enable = "gfni,lzcnt,movbe,pclmulqdq,popcnt,rdrand,rdseed,sha,vaes,vpclmulqdq,xsave")]
            #[target_feature(enable = "xsavec,xsaveopt,xsaves")]
            unsafe fn avx512(a: Output, b: Output, c: Output, d: Output, arguments: &$arguments) {
                $crate::cpu::align_stack();
                // SAFETY: as above.
                unsafe { $body::<Self, fearless_simd::Avx512>(Planes::of(a, b, c, d), arguments) }
            }
        }
        impl<F: $form> $name for F {}
    };
}
use strip_loops;

/// The most inputs that a formula takes: the 25 pixels of a 5x5 window.
pub(crate) const MAX_INPUTS: usize = 25;

/// One element of each of several strips, at any alignment.
#[derive(Clone, Copy)]
struct Planes<const N: usize> {
    starts: [*mut u8; N],
    index: usize,
}

impl Planes<MAX_PLANES> {
    #[inline(always)]
    fn of(a: Output, b: Output, c: Output, d: Output) -> Self {
        let starts = [a.as_mut_ptr().cast(), b.as_mut_ptr().cast(), c.as_mut_ptr().cast(), d.as_mut_ptr().cast()];
        Planes { starts, index: 0 }
    }
}

impl<const N: usize> Planes<N> {
    /// # Safety
    /// `list` holds `count` pointers.
    #[inline(always)]
    unsafe fn from_list(list: *const *const u8, count: usize) -> Self {
        let mut starts = [std::ptr::null_mut(); N];
        for index in 0..count {
            // SAFETY: the caller vouches for `list`.
            starts[index] = unsafe { *list.add(index) }.cast_mut();
        }
        Planes { starts, index: 0 }
    }

    /// # Safety
    /// Each strip that is then read or written holds a whole set of lanes from element `index` on.
    #[inline(always)]
    unsafe fn at(&mut self, index: usize) -> &mut Self {
        self.index = index;
        self
    }
}

impl<L: CpuLanes, const N: usize> Source<L> for Planes<N> {
    #[inline(always)]
    fn get<T: Lane>(&mut self, position: usize) -> V<L, T> {
        // SAFETY: promised by the caller of `at`.
        V(unsafe { L::load(self.starts[position].cast::<T>().add(self.index)) })
    }
}

impl<L: CpuLanes, const N: usize> Sink<L> for Planes<N> {
    #[inline(always)]
    fn put<T: Lane>(&mut self, position: usize, value: V<L, T>) {
        // SAFETY: promised by the caller of `at`.
        unsafe { L::store(self.starts[position].cast::<T>().add(self.index), value.0) }
    }
}

/// The words of a [`Params`] that was made from the bundle being read.
struct Words(*const u64);

impl<L: Lanes> Source<L> for Words {
    #[inline(always)]
    fn get<T: Lane>(&mut self, position: usize) -> V<L, T> {
        // SAFETY: `Params::of` wrote one word for each position.
        V::new(T::from_word(unsafe { *self.0.add(position) }))
    }
}
