//! Runs several cheap `f32` formulas one after another in registers. Alone, each spends its time storing and loading.
//!
//! A chain is one more formula to the CPU. Its parameters are its links, and each link works on a whole block of
//! registers, so that choosing the next one costs little.

use super::pointwise::{Arguments, PointKernel};
use super::{Call, Formula, Level, Output, Params, Planes, Strips, Words, strip_loops};
use crate::DType;
use crate::lanes::{Bundle, CpuLanes, Lane, Lanes, Scalar, Source, V};
use crate::shape::MAX_PLANES;
use std::any::TypeId;

/// A link is its code, its number or which input it takes, and up to three parameters.
const LINK_WORDS: usize = 5;

/// What a link's formula takes beside the running value.
#[derive(Clone, Copy)]
pub(crate) enum Other {
    /// This one of the chain's inputs.
    Input(usize),
    /// The bits of an `f32`, which a formula of one input ignores.
    Number(u64),
}

/// A chain's inputs, and the first element of a block.
pub(crate) type Inputs = (*const *const f32, usize);

/// The formulas that can be links, declared by [`links`].
pub(crate) trait Links: Sized + 'static {
    const FORMULAS: &'static [TypeId];

    /// # Safety
    /// As for [`apply_link`].
    unsafe fn apply<L: CpuLanes>(value: V<L, f32>, link: *const u64, inputs: Inputs) -> V<L, f32>;

    /// A chain that gives its first input.
    fn start() -> Call {
        let kernel = &const { PointKernel::of_chain(TypeId::of::<Self>(), <Self as ChainStrips>::STRIPS) };
        Call { kernel, params: Params { words: smallvec::smallvec![0], ..Params::default() } }
    }

    /// Appends a formula, whose operand number `position` is the running value.
    fn link(chain: &mut Call, next: &Call, position: usize, other: Other) {
        let formula = Self::FORMULAS.iter().position(|&id| id == next.kernel.id).expect("the caller checked");
        let (is_number, number) = match other {
            Other::Number(bits) => (1, bits),
            Other::Input(index) => (0, index as u64),
        };
        let words = &mut chain.params.words;
        words[0] += 1;
        words.extend([(4 * formula + 2 * position + is_number) as u64, number]);
        words.extend(next.params.words.iter().copied().chain([0; LINK_WORDS]).take(LINK_WORDS - 2));
    }
}

/// Declares [`Links`]. The formulas are numbered from 0, take one or two `f32`, and give one.
macro_rules! links {
    ($visibility:vis $name:ident { $($number:literal $formula:ty,)* }) => {
        $visibility struct $name;

        #[allow(unsafe_code, clippy::erasing_op, clippy::identity_op)]
        impl $crate::formula::Links for $name {
            const FORMULAS: &'static [std::any::TypeId] = &[$(std::any::TypeId::of::<$formula>()),*];

            #[inline(always)]
            unsafe fn apply<L: $crate::lanes::CpuLanes>(
                value: $crate::lanes::V<L, f32>,
                link: *const u64,
                inputs: $crate::formula::LinkInputs,
            ) -> $crate::lanes::V<L, f32> {
                use $crate::formula::apply_link;
                // SAFETY: passed on from the caller.
                unsafe {
                    // These tests become one jump.
                    match *link {
                        $(
                            code if code == 4 * $number => apply_link::<$formula, L, 0>(value, link, inputs),
                            code if code == 4 * $number + 1 => apply_link::<$formula, L, 1>(value, link, inputs),
                            code if code == 4 * $number + 2 => apply_link::<$formula, L, 2>(value, link, inputs),
                            code if code == 4 * $number + 3 => apply_link::<$formula, L, 3>(value, link, inputs),
                        )*
                        _ => std::hint::unreachable_unchecked(),
                    }
                }
            }
        }
    };
}
pub(crate) use links;

struct Operands<L: Lanes>([V<L, f32>; 2]);

impl<L: Lanes> Source<L> for Operands<L> {
    #[inline(always)]
    fn get<T: Lane>(&mut self, position: usize) -> V<L, T> {
        self.0[position].reinterpret()
    }
}

/// # Safety
/// `link` is one that [`Links::link`] wrote for `F` in this form. Each input has a whole set of lanes.
#[inline(always)]
pub(crate) unsafe fn apply_link<F: Formula<Out = f32>, L: CpuLanes, const FORM: usize>(
    value: V<L, f32>,
    link: *const u64,
    (inputs, first): Inputs,
) -> V<L, f32> {
    const { assert!(F::In::LEN <= 2 && matches!(F::In::FIRST, DType::F32) && F::Params::LEN <= LINK_WORDS - 2) };
    // SAFETY: passed on from the caller.
    unsafe {
        let (params, number) = (F::Params::read::<L>(&mut Words(link.add(2)), 0), f32::from_word(*link.add(1)));
        macro_rules! on {
            ($first:expr, $second:expr) => {
                F::apply::<L>(F::In::read(&mut Operands([$first, $second]), 0), params)
            };
        }
        let input = || (*inputs.add(*link.add(1) as usize)).add(first);
        match FORM {
            _ if F::In::LEN == 1 => on!(value, value),
            0 => on!(value, V(L::load(input()))),
            1 => on!(value, V::new(number)),
            2 => on!(V(L::load(input())), value),
            _ => on!(V::new(number), value),
        }
    }
}

strip_loops!(ChainStrips for Links, Arguments, strip);

#[inline(always)]
unsafe fn strip<C: Links, S: Level>(outputs: Planes<MAX_PLANES>, arguments: &Arguments) {
    // SAFETY: `Call::run` is promised `count` elements behind each pointer.
    unsafe {
        match arguments.count {
            count if S::IS_AVX512 && count >= S::Lanes::<u32, 16>::COUNT => {
                in_blocks::<C, S::Lanes<u32, 16>>(outputs, arguments)
            }
            count if !S::IS_AVX512 && count >= S::Lanes::<u32, 10>::COUNT => {
                in_blocks::<C, S::Lanes<u32, 10>>(outputs, arguments)
            }
            count if S::IS_AVX512 && count >= S::Lanes::<u32, 8>::COUNT => {
                in_blocks::<C, S::Lanes<u32, 8>>(outputs, arguments)
            }
            _ => in_blocks::<C, Scalar>(outputs, arguments),
        }
    }
}

#[inline(always)]
unsafe fn in_blocks<C: Links, L: CpuLanes>(
    outputs: Planes<MAX_PLANES>,
    &Arguments { inputs, params, count }: &Arguments,
) {
    // SAFETY: there are at least `L::COUNT` elements, and the last block overlaps the one before it.
    unsafe {
        for block in 0..count.div_ceil(L::COUNT) {
            let (index, inputs) = ((block * L::COUNT).min(count - L::COUNT), inputs.cast::<*const f32>());
            let mut value = V(L::load((*inputs).add(index)));
            for place in 0..*params as usize {
                value = C::apply::<L>(value, params.add(1 + place * LINK_WORDS), (inputs, index));
            }
            L::store(outputs.starts[0].cast::<f32>().add(index), value.0);
        }
    }
}
