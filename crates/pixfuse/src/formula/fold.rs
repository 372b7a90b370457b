//! Folds over the taps of a filter's window or a resampler's footprint.

use super::{Level, Loop, Output, Params, Planes, Strips, Words, strip_loops};
use crate::lanes::{Array, Bundle, CpuLanes, Lane, Lanes, Of, Text, V, c_function};
use crate::settings::SimdLevel;
use crate::shape::MAX_PLANES;
use crate::{DType, Element};
use std::any::TypeId;
use std::mem::MaybeUninit;

/// A strip loop works in whole blocks, so it may read this many elements past the end of its inputs.
pub(crate) const FOLD_OVERREAD_ELEMENTS: usize = 128;

/// Four channels and a guide.
const MAX_VALUES: usize = MAX_PLANES + 1;

/// What a fold computes, if the CPU has a quicker way to it for a large rectangle of distinct taps.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sliding {
    /// Of integers.
    Sum,
    /// Of bytes, over a square.
    Median,
}

/// Arithmetic that visits the taps in order. Inputs and outputs relate to channels as a `Formula`'s do.
pub(crate) trait Fold: Sized + 'static {
    const NAME: &'static str;
    /// As for a `Formula`, for each tap.
    const COST: u32;
    /// The number of taps, if it is always the same. The loop over them is then unrolled.
    const TAPS: Option<usize> = None;
    /// How often all the taps are visited.
    const ROUNDS: usize = 1;
    /// Whether it is common enough, with one input, to repay a loop of its own for each small number of taps.
    const IS_TUNED: bool = false;
    const SLIDING: Option<Sliding> = None;
    type In: Bundle;
    type Weight: Lane;
    type Params: Bundle;
    type State: Bundle;
    type Out: Bundle;

    fn start<L: Lanes>(params: Of<L, Self::Params>) -> Of<L, Self::State>;

    /// `centre` is the input at the output's own position. It means nothing in a resampler.
    fn tap<L: Lanes>(
        state: Of<L, Self::State>,
        centre: Of<L, Self::In>,
        value: Of<L, Self::In>,
        weight: V<L, Self::Weight>,
        params: Of<L, Self::Params>,
    ) -> Of<L, Self::State>;

    #[inline(always)]
    fn end_round<L: Lanes>(state: Of<L, Self::State>, _: Of<L, Self::Params>) -> Of<L, Self::State> {
        state
    }

    fn finish<L: Lanes>(
        state: Of<L, Self::State>,
        centre: Of<L, Self::In>,
        params: Of<L, Self::Params>,
    ) -> Of<L, Self::Out>;

    /// Overrides `start` and all the taps, for the lanes from element `x` on. It must give the same state, and always or
    /// never `None` for the same parameters.
    ///
    /// # Safety
    /// As for [`FoldLoop::run`], on a CPU with these instructions.
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    unsafe fn all_taps<S: crate::lanes::Instructions>(
        _: Taps,
        _x: usize,
        _params: *const u64,
    ) -> Option<Of<super::OwnLanes<S>, Self::State>> {
        None
    }

    /// This fold with the given parameters, for filters and for resampling rows.
    fn with(params: Self::Params) -> FoldCall {
        FoldCall {
            kernel: &const { FoldKernel::of::<Self>(<Self as UniformStrips>::STRIPS) },
            params: Params::of(params),
        }
    }

    /// This fold with the given parameters, for resampling columns, where each output has weights of its own.
    fn with_varying_weights(params: Self::Params) -> FoldCall {
        let kernel = &const { FoldKernel::of::<Self>(<Self as VaryingStrips>::STRIPS) };
        FoldCall { kernel, params: Params::of(params) }
    }
}

/// A [`Fold`] with its types erased.
pub(crate) struct FoldKernel {
    pub id: TypeId,
    pub name: &'static str,
    pub cost: u32,
    pub taps: Option<usize>,
    pub rounds: usize,
    pub sliding: Option<Sliding>,
    pub outputs: usize,
    pub dtype: DType,
    pub weight: DType,
    pub inputs: fn() -> Vec<DType>,
    pub state: fn() -> Vec<DType>,
    /// Writes the C functions `NAME_start`, `NAME_tap` and so on, with the arguments of [`Fold`]'s methods.
    pub c_functions: fn(&str) -> String,
    strips: Strips<Arguments>,
}

impl FoldKernel {
    const fn of<F: Fold>(strips: Strips<Arguments>) -> FoldKernel {
        assert!(F::In::LEN <= MAX_VALUES);
        FoldKernel {
            id: TypeId::of::<F>(),
            name: F::NAME,
            cost: F::COST * F::ROUNDS as u32,
            taps: F::TAPS,
            rounds: F::ROUNDS,
            sliding: F::SLIDING,
            outputs: F::Out::LEN,
            dtype: F::Out::FIRST,
            weight: F::Weight::DTYPE,
            inputs: F::In::dtypes,
            state: F::State::dtypes,
            c_functions: c_functions::<F>,
            strips,
        }
    }
}

fn c_functions<F: Fold>(name: &str) -> String {
    type TapArguments<F> =
        ((<F as Fold>::State, (<F as Fold>::In, <F as Fold>::In)), (<F as Fold>::Weight, <F as Fold>::Params));
    let start = c_function::<F::Params, F::State>(&format!("{name}_start"), F::start::<Text>);
    let tap = c_function::<TapArguments<F>, F::State>(&format!("{name}_tap"), |((state, (centre, value)), (w, p))| {
        F::tap::<Text>(state, centre, value, w, p)
    });
    let finish = c_function::<((F::State, F::In), F::Params), F::Out>(&format!("{name}_finish"), |((state, c), p)| {
        F::finish::<Text>(state, c, p)
    });
    let end_round = (F::ROUNDS > 1).then(|| {
        c_function::<(F::State, F::Params), F::State>(&format!("{name}_end_round"), |(s, p)| F::end_round::<Text>(s, p))
    });
    [start, tap, finish].into_iter().chain(end_round).collect::<Vec<_>>().join("\n")
}

/// A fold and the values of its parameters.
#[derive(Clone)]
pub(crate) struct FoldCall {
    pub kernel: &'static FoldKernel,
    pub params: Params,
}

/// Where a fold's inputs lie, for the start of a row.
#[derive(Clone, Copy, Default)]
pub(crate) struct Taps {
    /// One pointer for each input at the centre, then as many again for each tap.
    pub rows: *const *const u8,
    pub count: usize,
    pub weights: *const u8,
    /// In weights, from one tap's to the next's.
    pub weight_stride: usize,
}

impl FoldCall {
    pub fn at(&self, level: SimdLevel) -> FoldLoop<'_> {
        self.kernel.strips.at(level, &self.params.words, self.kernel.dtype.size())
    }
}

pub(crate) type FoldLoop<'a> = Loop<'a, Arguments>;

impl FoldLoop<'_> {
    /// Folds `count` elements, from element `first` of the rows on.
    ///
    /// # Safety
    /// The rows, and varying weights, hold `first + count + FOLD_OVERREAD_ELEMENTS` elements. There is one pointer for
    /// each output, to room for `count` elements that overlaps nothing.
    #[inline(always)]
    pub unsafe fn run(&self, taps: Taps, first: usize, outputs: &[*mut u8], count: usize) {
        let arguments = Arguments { taps, params: self.params.as_ptr(), first, count };
        // SAFETY: passed on from the caller.
        unsafe { self.call(outputs, count, &arguments) }
    }
}

pub(crate) struct Arguments {
    taps: Taps,
    params: *const u64,
    first: usize,
    count: usize,
}

use uniform::UniformStrips;
use varying::VaryingStrips;

mod uniform {
    use super::*;
    strip_loops!(pub(super) UniformStrips for Fold, Arguments, body);

    #[inline(always)]
    unsafe fn body<F: Fold, S: Level>(outputs: Planes<MAX_PLANES>, arguments: &Arguments) {
        // SAFETY: the promises made to `FoldLoop::run`.
        unsafe { strip::<F, S, false>(outputs, arguments) }
    }
}

mod varying {
    use super::*;
    strip_loops!(pub(super) VaryingStrips for Fold, Arguments, body);

    #[inline(always)]
    unsafe fn body<F: Fold, S: Level>(outputs: Planes<MAX_PLANES>, arguments: &Arguments) {
        // SAFETY: the promises made to `FoldLoop::run`.
        unsafe { strip::<F, S, true>(outputs, arguments) }
    }
}

/// Picks the narrowest lanes that hold every type of the fold, and as many as leave its state in registers.
#[inline(always)]
unsafe fn strip<F: Fold, S: Level, const VARYING: bool>(outputs: Planes<MAX_PLANES>, arguments: &Arguments) {
    type All<F> =
        ((<F as Fold>::In, <F as Fold>::Weight), (<F as Fold>::Params, (<F as Fold>::State, <F as Fold>::Out)));
    // SAFETY: the promises made to `FoldLoop::run`.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        if const { S::HAS_VECTORS && All::<F>::WIDEST == 4 }
            && in_lanes::<F, super::OwnLanes<S::Instructions>>(
                outputs,
                arguments,
                #[inline(always)]
                |x, _, _| F::all_taps::<S::Instructions>(arguments.taps, x, arguments.params),
            )
        {
            return;
        }
        macro_rules! first_that_fits {
            ($($fits:expr => $lanes:ty,)*) => {$(
                if const { $fits } { return tap_by_tap::<F, $lanes, VARYING>(outputs, arguments); } else
            )* { unreachable!("no lane type is wider than 8 bytes") }};
        }
        first_that_fits! {
            All::<F>::WIDEST == 8 => Array,
            All::<F>::WIDEST == 1 && F::TAPS.is_some() => S::Lanes<u8, 1>,
            All::<F>::WIDEST == 1 => S::Lanes<u8, 2>,
            All::<F>::WIDEST == 2 && F::TAPS.is_some() => S::Lanes<u16, 1>,
            All::<F>::WIDEST == 2 => S::Lanes<u16, 4>,
            F::TAPS.is_some() => S::Lanes<u32, 1>,
            F::State::LEN <= 2 => S::Lanes<u32, 4>,
            F::State::LEN > 2 => S::Lanes<u32, 2>,
        }
    }
}

#[inline(always)]
unsafe fn tap_by_tap<F: Fold, L: CpuLanes, const VARYING: bool>(outputs: Planes<MAX_PLANES>, arguments: &Arguments) {
    // SAFETY: passed on from the caller.
    unsafe {
        if const { F::IS_TUNED && L::COUNT > Array::COUNT } {
            // Each keeps its taps' pointers and weights in registers.
            match arguments.taps.count {
                2 => return over_taps::<F, L, VARYING, 2>(outputs, arguments),
                3 if !VARYING => return over_taps::<F, L, VARYING, 3>(outputs, arguments),
                4 => return over_taps::<F, L, VARYING, 4>(outputs, arguments),
                5 if !VARYING => return over_taps::<F, L, VARYING, 5>(outputs, arguments),
                _ => {}
            }
        }
        over_taps::<F, L, VARYING, 0>(outputs, arguments)
    }
}

/// `KNOWN` is the number of taps of a fold with one input, or 0.
#[inline(always)]
unsafe fn over_taps<F: Fold, L: CpuLanes, const VARYING: bool, const KNOWN: usize>(
    outputs: Planes<MAX_PLANES>,
    arguments: &Arguments,
) {
    let taps = arguments.taps;
    let weights = |tap: usize| taps.weights.cast::<F::Weight>().wrapping_add(tap * taps.weight_stride);
    // SAFETY: inputs and varying weights may be read a set of lanes past their end.
    unsafe {
        let rows: [*const u8; KNOWN] = taps.rows.add(1).cast::<[*const u8; KNOWN]>().read();
        let mut shared = [<F::Weight as Lane>::ZERO; KNOWN];
        for tap in 0..KNOWN {
            shared[tap] = weights(tap).read_unaligned();
        }
        in_lanes::<F, L>(
            outputs,
            arguments,
            #[inline(always)]
            |x, centre, params| {
                let mut state = F::start::<L>(params);
                for _ in 0..F::ROUNDS {
                    for tap in 0..if KNOWN > 0 { KNOWN } else { F::TAPS.unwrap_or(taps.count) } {
                        let list = if KNOWN > 0 { &raw const rows[tap] } else { taps.rows.add((tap + 1) * F::In::LEN) };
                        let mut values = Planes::<MAX_VALUES>::from_list(list, F::In::LEN);
                        let weight = match (VARYING, KNOWN) {
                            (true, _) => V(L::load(weights(tap).add(x))),
                            (_, 0) => V::new(weights(tap).read_unaligned()),
                            _ => V::new(shared[tap]),
                        };
                        state = F::tap::<L>(state, centre, F::In::read(values.at(x), 0), weight, params);
                    }
                    state = F::end_round::<L>(state, params);
                }
                Some(state)
            },
        );
    }
}

/// Finishes and stores what `fold` gives for each set of lanes. False if it gives nothing.
#[inline(always)]
unsafe fn in_lanes<F: Fold, L: CpuLanes>(
    outputs: Planes<MAX_PLANES>,
    arguments: &Arguments,
    fold: impl Fn(usize, Of<L, F::In>, Of<L, F::Params>) -> Option<Of<L, F::State>>,
) -> bool {
    const { assert!(L::COUNT <= FOLD_OVERREAD_ELEMENTS) };
    let &Arguments { taps, first, count, .. } = arguments;
    let (params, size) = (F::Params::read::<L>(&mut Words(arguments.params), 0), F::Out::FIRST.size());
    let mut spare = [MaybeUninit::<[u64; FOLD_OVERREAD_ELEMENTS]>::uninit(); MAX_PLANES];
    // SAFETY: inputs may be read a set of lanes past their end. The last set overlaps the one before it, and a lone,
    // partial one is written to `spare` and copied.
    unsafe {
        let mut centres = Planes::<MAX_VALUES>::from_list(taps.rows, F::In::LEN);
        let (whole, last) = (count >= L::COUNT, count.saturating_sub(L::COUNT));
        for done in (0..count.div_ceil(L::COUNT)).map(|step| last.min(step * L::COUNT)) {
            let centre = F::In::read(centres.at(first + done), 0);
            let Some(state) = fold(first + done, centre, params) else { return false };
            let mut block = outputs;
            for plane in 0..F::Out::LEN {
                block.starts[plane] =
                    if whole { outputs.starts[plane].add(done * size) } else { spare[plane].as_mut_ptr().cast() };
            }
            F::Out::write(F::finish::<L>(state, centre, params), block.at(0), 0);
        }
        for plane in 0..if whole { 0 } else { F::Out::LEN } {
            spare[plane].as_ptr().cast::<u8>().copy_to(outputs.starts[plane], count * size);
        }
    }
    true
}
