//! Formulas of single elements.

use super::{Level, Loop, MAX_INPUTS, Output, Params, Planes, Strips, Words, strip_loops};
use crate::DType;
use crate::lanes::{Bundle, CpuLanes, Lane, Lanes, Of, Scalar, Sink, Survey, Text, V, c_function};
use crate::settings::SimdLevel;
use crate::shape::MAX_PLANES;
use std::any::TypeId;

/// Arithmetic on one element of each input.
///
/// With one output it applies to every channel alike. With several, each input is a one-channel image and the outputs,
/// all of one type, are the result's channels.
pub(crate) trait Formula: Sized + 'static {
    const NAME: &'static str;
    /// Roughly the vector instructions it takes for 16 elements. The planner weighs recomputing against storing by it.
    const COST: u32;
    /// Whether it should run in 16-bit lanes, which hold all its values, and which the compiler would widen.
    const IS_IN_HALVES: bool = false;
    type In: Bundle;
    type Params: Bundle;
    type Out: Bundle;

    fn apply<L: Lanes>(inputs: Of<L, Self::In>, params: Of<L, Self::Params>) -> Of<L, Self::Out>;

    /// This formula with the given parameters.
    fn with(params: Self::Params) -> Call {
        Call { kernel: &const { PointKernel::of::<Self>() }, params: Params::of(params) }
    }
}

/// Declares a [`Formula`]. The body sees the lanes as `L`.
macro_rules! formula {
    ($(
        $(#[$doc:meta])*
        $visibility:vis $name:ident [$($generic:ident: $bound:path),* $(; $constant:ident: $kind:ty)?]
        $label:literal cost $cost:literal
        |$inputs:tt: $in:ty, $params:tt: $params_type:ty| -> $out:ty $body:block
    )*) => {$(
        $(#[$doc])*
        $visibility struct $name<$($generic,)* $(const $constant: $kind)?>(std::marker::PhantomData<($($generic,)*)>);

        impl<$($generic: $bound,)* $(const $constant: $kind)?> $crate::formula::Formula
            for $name<$($generic,)* $($constant)?>
        {
            const NAME: &'static str = $label;
            const COST: u32 = $cost;
            type In = $in;
            type Params = $params_type;
            type Out = $out;

            #[inline(always)]
            fn apply<L: $crate::lanes::Lanes>(
                $inputs: $crate::lanes::Of<L, $in>,
                $params: $crate::lanes::Of<L, $params_type>,
            ) -> $crate::lanes::Of<L, $out> $body
        }
    )*};
}
pub(crate) use formula;

/// A [`Formula`] with its types erased.
pub(crate) struct PointKernel {
    pub id: TypeId,
    pub name: &'static str,
    pub cost: u32,
    pub inputs: usize,
    input_type: fn(usize) -> DType,
    pub outputs: usize,
    pub dtype: DType,
    /// Whether its loops above the baseline take a null pointer for a first input that is the output itself.
    pub updates: bool,
    /// Writes a C function of the given name, taking the inputs, the parameters and pointers to the outputs.
    pub c_function: fn(&str) -> String,
    strips: Strips<Arguments>,
}

impl PointKernel {
    pub fn input_types(&self) -> impl Iterator<Item = DType> {
        (0..self.inputs).map(self.input_type)
    }

    /// Its parameters say how many more inputs it takes.
    pub(super) const fn of_chain(id: TypeId, strips: Strips<Arguments>) -> PointKernel {
        let c_function = |_: &str| unreachable!("only the CPU forms chains");
        PointKernel {
            id,
            name: "chain",
            cost: 6,
            inputs: 1,
            input_type: f32::dtype,
            outputs: 1,
            dtype: DType::F32,
            updates: false,
            c_function,
            strips,
        }
    }

    const fn of<F: Formula>() -> PointKernel {
        PointKernel {
            id: TypeId::of::<F>(),
            name: F::NAME,
            cost: F::COST,
            inputs: F::In::LEN,
            input_type: F::In::dtype,
            outputs: F::Out::LEN,
            dtype: F::Out::FIRST,
            updates: updates::<F>(),
            c_function: |name| c_function::<(F::In, F::Params), F::Out>(name, |(x, p)| F::apply::<Text>(x, p)),
            strips: F::STRIPS,
        }
    }
}

/// A formula and the values of its parameters.
#[derive(Clone)]
pub(crate) struct Call {
    pub kernel: &'static PointKernel,
    pub params: Params,
}

impl Call {
    /// Applies a formula of one input to host data, and gives its outputs one after another.
    pub fn map<A: Lane, B: Lane>(&self, input: &[A]) -> Vec<B> {
        assert!(
            self.kernel.input_types().eq([A::DTYPE]) && self.kernel.dtype == B::DTYPE,
            "wrong types for {}",
            self.kernel.name
        );
        let mut results = vec![B::ZERO; self.kernel.outputs * input.len()];
        let start = results.as_mut_ptr();
        let outputs: [*mut u8; MAX_PLANES] =
            std::array::from_fn(|output| start.wrapping_add(output * input.len()).cast());
        // SAFETY: the types were just checked, and each output has the input's length.
        unsafe {
            self.run(
                crate::settings::simd_level(),
                &[input.as_ptr().cast()],
                &outputs[..self.kernel.outputs],
                input.len(),
            )
        };
        results
    }

    /// Applies the formula to `count` elements.
    ///
    /// # Safety
    /// There is one pointer for each input and output, to `count` elements of its type. Outputs overlap nothing.
    #[inline]
    pub unsafe fn run(&self, level: SimdLevel, inputs: &[*const u8], outputs: &[*mut u8], count: usize) {
        debug_assert!(inputs.len() == self.kernel.inputs && outputs.len() == self.kernel.outputs);
        // SAFETY: passed on from the caller.
        unsafe { self.at(level).run(inputs.as_ptr(), outputs, count) }
    }

    #[inline]
    pub fn at(&self, level: SimdLevel) -> FormulaLoop<'_> {
        self.kernel.strips.at(level, &self.params.words, self.kernel.dtype.size())
    }
}

pub(crate) type FormulaLoop<'a> = Loop<'a, Arguments>;

impl FormulaLoop<'_> {
    /// # Safety
    /// As for [`Call::run`].
    #[inline(always)]
    pub unsafe fn run(&self, inputs: *const *const u8, outputs: &[*mut u8], count: usize) {
        // SAFETY: passed on from the caller.
        unsafe { self.call(outputs, count, &Arguments { inputs, params: self.params.as_ptr(), count }) }
    }
}

pub(crate) struct Arguments {
    pub(super) inputs: *const *const u8,
    pub(super) params: *const u64,
    pub(super) count: usize,
}

strip_loops!(PointStrips for Formula, Arguments, strip);

/// From this cost on, a formula is one long chain of dependent instructions, and needs several vectors in step.
const LONG_FORMULA_COST: u32 = 20;
const MOST_UPDATING_COST: u32 = 10;

const fn widest<F: Formula>() -> usize {
    <(F::In, (F::Params, F::Out))>::WIDEST
}

const fn is_long<F: Formula>() -> bool {
    F::COST >= LONG_FORMULA_COST
}

/// Only for short formulas does a detour through scratch cost much.
const fn updates<F: Formula>() -> bool {
    F::COST <= MOST_UPDATING_COST && F::Out::LEN == 1 && F::In::FIRST as u8 == F::Out::FIRST as u8
}

#[inline(always)]
unsafe fn strip<F: Formula, S: Level>(outputs: Planes<MAX_PLANES>, arguments: &Arguments) {
    // SAFETY: `Call::run` is promised `count` elements behind each pointer.
    unsafe {
        if const { S::HAS_VECTORS && updates::<F>() } && arguments.inputs.read().is_null() {
            return update::<F, S>(outputs, arguments);
        }
        macro_rules! if_they_suit {
            ($($suits:expr, $types:pat => $suit_too:expr, $lanes:ty;)*) => {$(
                if const { S::HAS_VECTORS && $suits } {
                    let $types = Survey::of::<(F::In, F::Params), F::Out>(#[inline(always)] |(x, p)| F::apply::<Survey>(x, p));
                    if $suit_too && arguments.count >= <$lanes>::COUNT {
                        return in_lanes::<F, $lanes>(outputs, arguments);
                    }
                }
            )*};
        }
        if_they_suit! {
            F::IS_IN_HALVES, _ => true, S::Lanes<u16, 2>;
            // With half as many registers, four of each of these would not stay in them.
            is_long::<F>() && !S::IS_AVX512 && F::Out::LEN == MAX_PLANES && widest::<F>() == 4,
                types => !types.has_long_types(), S::Lanes<u32, 2>;
            is_long::<F>() && widest::<F>() <= 4, types => !types.has_long_types(), S::Lanes<u32, 4>;
            is_long::<F>() && F::In::FIRST.size() == 8, types => types.has_only_long_types(), S::Lanes<i64, 4>;
            // AVX2 narrows four registers together in fewer instructions than the compiler spends on one.
            !is_long::<F>() && !S::IS_AVX512 && widest::<F>() <= 4 && F::Out::WIDEST <= 2,
                types => types.has(DType::F32) && !types.has_long_types(), S::Lanes<u32, 4>;
        }
        in_lanes::<F, Scalar>(outputs, arguments)
    }
}

/// Writes over the first input.
#[inline(always)]
unsafe fn update<F: Formula, S: Level>(
    mut outputs: Planes<MAX_PLANES>,
    &Arguments { inputs, params, count }: &Arguments,
) {
    /// Flips no bits, but the compiler cannot tell. It would turn a choice between the old value and a new one into a
    /// masked store, which takes six times as long before AVX-512.
    struct Unmasked<'p>(&'p mut Planes<MAX_PLANES>, u64);

    impl Sink<Scalar> for Unmasked<'_> {
        #[inline(always)]
        fn put<T: Lane>(&mut self, position: usize, value: V<Scalar, T>) {
            self.0.put(position, (value.to_bits() ^ T::Bits::from_word(self.1)).reinterpret::<T>());
        }
    }

    let params = F::Params::read::<Scalar>(&mut Words(params), 0);
    let zero = if const { S::IS_AVX512 || F::Out::WIDEST < 4 } { 0 } else { std::hint::black_box(0) };
    // SAFETY: there are `count` elements behind each pointer.
    unsafe {
        let mut inputs = Planes::<MAX_INPUTS>::from_list(inputs, F::In::LEN);
        inputs.starts[0] = outputs.starts[0];
        for index in 0..count {
            let result = F::apply::<Scalar>(F::In::read(inputs.at(index), 0), params);
            F::Out::write(result, &mut Unmasked(outputs.at(index), zero), 0);
        }
    }
}

#[inline(always)]
unsafe fn in_lanes<F: Formula, L: CpuLanes>(
    mut outputs: Planes<MAX_PLANES>,
    &Arguments { inputs, params, count }: &Arguments,
) {
    let params = F::Params::read::<L>(&mut Words(params), 0);
    // SAFETY: there are at least `L::COUNT` elements, and the last set of lanes overlaps the one before it.
    unsafe {
        let mut inputs = Planes::<MAX_INPUTS>::from_list(inputs, F::In::LEN);
        for step in 0..count.div_ceil(L::COUNT) {
            let index = if L::COUNT == 1 { step } else { (step * L::COUNT).min(count - L::COUNT) };
            F::Out::write(F::apply::<L>(F::In::read(inputs.at(index), 0), params), outputs.at(index), 0);
        }
    }
}
