//! Reductions of a whole image to one number a channel.

use super::{Level, Output, Planes, Strips, strip_loops};
use crate::lanes::{Lane, Lanes, Scalar, Text, V, c_function};
use crate::settings::SimdLevel;
use crate::shape::MAX_PLANES;
use crate::{DType, Element};
use std::any::TypeId;

/// Element `i` of a strip goes to running value `i % LANES` at every SIMD level, which fixes the order of float sums.
const LANES: usize = 64;

/// An associative way to combine elements. What is combined (a square, a test) is a formula fused in before it.
pub(crate) trait Reducer: Sized + 'static {
    const NAME: &'static str;
    /// Whether the result can depend on the order in which elements are combined.
    const ORDER_MATTERS: bool = false;
    type In: Lane;
    /// Wide enough to combine 32,768 elements.
    type Part: Lane;
    type Total: Lane;
    /// The result for no elements.
    const START: Self::Part;

    fn combine<L: Lanes, T: Lane>(a: V<L, T>, b: V<L, T>) -> V<L, T>;

    fn kernel() -> &'static ReduceKernel {
        &const { ReduceKernel::of::<Self>() }
    }
}

/// A [`Reducer`] with its types erased. Parts and totals travel as words.
pub(crate) struct ReduceKernel {
    pub id: TypeId,
    pub name: &'static str,
    pub part: DType,
    pub total: DType,
    pub order_matters: bool,
    pub start: fn() -> u64,
    /// Writes the C functions `NAME_add(part, element)`, `NAME_widen(part)` and `NAME_merge(total, total)`.
    pub c_functions: fn(&str) -> String,
    pub merge: fn(u64, u64) -> u64,
    begin: fn() -> Partial,
    end: fn(&Partial) -> u64,
    strips: Strips<Arguments>,
}

/// The running values of one block of an image.
#[derive(Clone)]
pub(crate) struct Partial([u64; LANES]);

impl ReduceKernel {
    const fn of<R: Reducer>() -> ReduceKernel {
        ReduceKernel {
            id: TypeId::of::<R>(),
            name: R::NAME,
            part: R::Part::DTYPE,
            total: R::Total::DTYPE,
            order_matters: R::ORDER_MATTERS,
            start: || R::START.to_word(),
            c_functions: |name| {
                let add = c_function::<(R::Part, R::In), R::Part>(&format!("{name}_add"), |(part, element)| {
                    R::combine::<Text, _>(part, element.cast())
                });
                let widen = c_function::<R::Part, R::Total>(&format!("{name}_widen"), |part| part.cast());
                let merge = c_function::<[R::Total; 2], R::Total>(&format!("{name}_merge"), |[a, b]| R::combine(a, b));
                [add, widen, merge].join("\n")
            },
            merge: |a, b| R::combine::<Scalar, R::Total>(V(Lane::from_word(a)), V(Lane::from_word(b))).0.to_word(),
            begin: || {
                let mut partial = Partial([0; LANES]);
                // SAFETY: `Partial` has room and alignment for `LANES` of any lane type.
                unsafe { partial.0.as_mut_ptr().cast::<[R::Part; LANES]>().write([R::START; LANES]) };
                partial
            },
            end: |partial| {
                // SAFETY: as above, and every bit pattern is a number.
                let parts = unsafe { partial.0.as_ptr().cast::<[R::Part; LANES]>().read() };
                let totals = parts.map(|part| V::<Scalar, R::Part>(part).cast::<R::Total>());
                totals[1..].iter().fold(totals[0], |a, &b| R::combine(a, b)).0.to_word()
            },
            strips: R::STRIPS,
        }
    }

    pub fn begin(&self) -> Partial {
        (self.begin)()
    }

    /// The total of a block.
    pub fn end(&self, partial: &Partial) -> u64 {
        (self.end)(partial)
    }

    /// # Safety
    /// `input` points to `count` elements of the reducer's input type.
    pub unsafe fn add(&self, level: SimdLevel, partial: &mut Partial, input: *const u8, count: usize) {
        let outputs = [partial.0.as_mut_ptr().cast()];
        // SAFETY: the output is `partial` itself, and the caller vouches for the input.
        unsafe { self.strips.run(level, &outputs, size_of::<Partial>(), &Arguments { input, count }) }
    }
}

struct Arguments {
    input: *const u8,
    count: usize,
}

strip_loops!(ReduceStrips for Reducer, Arguments, strip);

#[inline(always)]
unsafe fn strip<R: Reducer, S: Level>(outputs: Planes<MAX_PLANES>, &Arguments { input, count }: &Arguments) {
    #[inline(always)]
    unsafe fn add<R: Reducer>(parts: &mut [R::Part], elements: *const R::In) {
        for (lane, part) in parts.iter_mut().enumerate() {
            // SAFETY: the caller has an element for each part.
            let element = V::<Scalar, R::In>(unsafe { elements.add(lane).read_unaligned() });
            *part = R::combine::<Scalar, R::Part>(V(*part), element.cast()).0;
        }
    }
    // SAFETY: `ReduceKernel::add` passes a `Partial` and `count` elements.
    unsafe {
        let (stored, elements) = (outputs.starts[0].cast::<[R::Part; LANES]>(), input.cast::<R::In>());
        let mut parts = stored.read();
        for block in 0..count / LANES {
            add::<R>(&mut parts, elements.add(block * LANES));
        }
        stored.write(parts);
        add::<R>(&mut (&mut *stored)[..count % LANES], elements.add(count / LANES * LANES));
    }
}
