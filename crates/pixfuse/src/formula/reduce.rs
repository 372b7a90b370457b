//! Reductions of a whole image to one number a channel.

use super::{Level, Output, Planes, Strips, strip_loops};
use crate::lanes::{Lane, Lanes, Scalar, Text, V, c_function};
use crate::settings::SimdLevel;
use crate::shape::MAX_PLANES;
use crate::{DType, Element};
use std::any::TypeId;

/// Pixel `i` of a strip goes to running value `i % LANES` at every SIMD level, which fixes the order of float sums.
const LANES: usize = 64;

/// The most elements that a [`Reducer::Brief`] takes.
const BRIEF_ELEMENTS: usize = 128;

/// The hardware does not foresee reads of channels in turn. Far memory comes in turns this long, each fetching the next.
const TURN_BYTES: usize = 8 << 10;

/// An associative way to combine elements. Anything more than a [`term`](Reducer::term) is a formula fused in before it.
pub(crate) trait Reducer: Sized + 'static {
    const NAME: &'static str;
    /// Whether the result can depend on the order in which elements are combined.
    const ORDER_MATTERS: bool = false;
    /// For a sum over bytes: 1 if each term is a byte that is 0 for 0, and 2 if it is the element's square.
    const BYTE_POWER: Option<u32> = None;
    type In: Lane;
    /// Wide enough to combine [`BRIEF_ELEMENTS`].
    type Brief: Lane;
    /// Wide enough to combine 32,768 elements.
    type Part: Lane;
    type Total: Lane;
    /// The result for no elements.
    const START: Self::Part;

    fn combine<L: Lanes, T: Lane>(a: V<L, T>, b: V<L, T>) -> V<L, T>;

    /// What an element contributes.
    #[inline(always)]
    fn term<L: Lanes, T: Lane>(element: V<L, Self::In>) -> V<L, T> {
        element.cast()
    }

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
    sums_bytes: bool,
    pub start: fn() -> u64,
    /// Writes the C functions `NAME_add(part, element)`, `NAME_widen(part)` and `NAME_merge(total, total)`.
    pub c_functions: fn(&str) -> String,
    pub merge: fn(u64, u64) -> u64,
    clear: fn(&mut Partial, usize),
    strips: Strips<Arguments>,
}

/// The running values of one block of an image, interleaved as its channels are.
#[repr(align(64))]
pub(crate) struct Partial([u64; LANES * MAX_PLANES]);

impl Partial {
    fn parts_mut<T: Lane>(&mut self) -> &mut [T] {
        // SAFETY: there is room and alignment for any lane type, and every bit pattern is a number.
        unsafe { std::slice::from_raw_parts_mut(self.0.as_mut_ptr().cast(), self.0.len()) }
    }
}

impl ReduceKernel {
    const fn of<R: Reducer>() -> ReduceKernel {
        ReduceKernel {
            id: TypeId::of::<R>(),
            name: R::NAME,
            part: R::Part::DTYPE,
            total: R::Total::DTYPE,
            order_matters: R::ORDER_MATTERS,
            sums_bytes: R::BYTE_POWER.is_some(),
            start: || R::START.to_word(),
            c_functions: |name| {
                let add = c_function::<(R::Part, R::In), R::Part>(&format!("{name}_add"), |(part, element)| {
                    R::combine::<Text, _>(part, R::term(element))
                });
                let widen = c_function::<R::Part, R::Total>(&format!("{name}_widen"), |part| part.cast());
                let merge = c_function::<[R::Total; 2], R::Total>(&format!("{name}_merge"), |[a, b]| R::combine(a, b));
                [add, widen, merge].join("\n")
            },
            merge: |a, b| R::combine::<Scalar, R::Total>(V(Lane::from_word(a)), V(Lane::from_word(b))).0.to_word(),
            clear: |partial, channels| partial.parts_mut()[..LANES * channels].fill(R::START),
            strips: R::STRIPS,
        }
    }

    /// Whether [`add`](Self::add) takes a second input, and then reduces the distances between the two.
    pub fn takes_pairs(&self, level: SimdLevel) -> bool {
        self.sums_bytes && level != SimdLevel::Baseline
    }

    pub fn begin(&self, channels: usize) -> Partial {
        let mut partial = Partial([0; _]);
        (self.clear)(&mut partial, channels);
        partial
    }

    /// The total of each channel of a block, after which the next block can begin.
    #[inline]
    pub fn end(&self, level: SimdLevel, partial: &mut Partial, channels: usize) -> [u64; MAX_PLANES] {
        let mut totals = [0; MAX_PLANES];
        let outputs = [partial.0.as_mut_ptr().cast()];
        let arguments = Arguments {
            inputs: [std::ptr::null(); 2],
            is_far: false,
            pixels: 0,
            channels,
            totals: totals.as_mut_ptr(),
        };
        // SAFETY: the output is `partial` itself, and there is a total for each channel.
        unsafe { self.strips.at(level, &[], size_of::<Partial>()).call(&outputs, 1, &arguments) };
        totals
    }

    /// The input `is_far` if it is unlikely to be in a cache.
    ///
    /// # Safety
    /// Each input points to `pixels` of the reducer's input type, each of up to four `channels`.
    #[inline]
    pub unsafe fn add(
        &self,
        level: SimdLevel,
        partial: &mut Partial,
        (inputs, is_far): (&[*const u8], bool),
        pixels: usize,
        channels: usize,
    ) {
        let (outputs, arguments) = (
            [partial.0.as_mut_ptr().cast()],
            Arguments {
                inputs: [inputs[0], inputs.get(1).copied().unwrap_or_default()],
                is_far,
                pixels,
                channels,
                totals: std::ptr::null_mut(),
            },
        );
        // SAFETY: the output is `partial` itself, and the caller vouches for the input.
        unsafe { self.strips.at(level, &[], size_of::<Partial>()).call(&outputs, 1, &arguments) }
    }
}

struct Arguments {
    /// The second is null unless there are two.
    inputs: [*const u8; 2],
    is_far: bool,
    pixels: usize,
    channels: usize,
    /// If it is not null, the block ends and this takes its totals.
    totals: *mut u64,
}

strip_loops!(ReduceStrips for Reducer, Arguments, strip);

/// Combines an element with each running value.
#[inline(always)]
unsafe fn combine_each<R: Reducer, Running: Lane>(running: &mut [Running], elements: *const R::In) {
    for (lane, so_far) in running.iter_mut().enumerate() {
        // SAFETY: the caller has an element for each.
        let element = V::<Scalar, R::In>(unsafe { elements.add(lane).read_unaligned() });
        *so_far = R::combine::<Scalar, Running>(V(*so_far), R::term(element)).0;
    }
}

#[inline(always)]
fn total<R: Reducer>(parts: &[R::Part; LANES]) -> u64 {
    let mut totals = [V::<Scalar, R::Total>(R::Total::ZERO); LANES];
    for lane in 0..LANES {
        totals[lane] = V::<Scalar, R::Part>(parts[lane]).cast();
    }
    if !R::Total::IS_FLOAT {
        return totals[1..].iter().fold(totals[0], |so_far, &next| R::combine(so_far, next)).0.to_word();
    }
    macro_rules! halve {
        ($($half:literal)*) => {$(for lane in 0..$half {
            totals[lane] = R::combine(totals[lane], totals[lane + $half]);
        })*};
    }
    halve!(32 16 8 4 2 1);
    totals[0].0.to_word()
}

#[inline(always)]
unsafe fn end<R: Reducer>(stored: *mut [R::Part; LANES], channels: usize, totals: *mut u64) {
    // SAFETY: `ReduceKernel::end` passes a `Partial` and room for the totals.
    unsafe {
        for channel in 0..channels {
            let mut parts = stored.read();
            for lane in 0..if channels > 1 { LANES } else { 0 } {
                parts[lane] = stored.cast::<R::Part>().add(lane * channels + channel).read();
            }
            *totals.add(channel) = total::<R>(&parts);
        }
        (0..channels).for_each(|group| stored.add(group).write([R::START; LANES]));
    }
}

#[inline(always)]
unsafe fn strip<R: Reducer, S: Level>(
    outputs: Planes<MAX_PLANES>,
    &Arguments { inputs, is_far, pixels, channels, totals }: &Arguments,
) {
    #[cfg(target_arch = "x86_64")]
    if const { S::HAS_VECTORS && R::BYTE_POWER.is_some() } {
        // SAFETY: a `Partial` of a sum starts with more zeros than this, and the caller vouches for the rest.
        return unsafe {
            let so_far = &mut *outputs.starts[0].cast::<[u64; MAX_PLANES]>();
            match totals.is_null() {
                true => super::byte_sums::add::<R, S::Instructions>(so_far, inputs, pixels, channels),
                false => totals.cast::<[u64; MAX_PLANES]>().write(std::mem::take(so_far)),
            }
        };
    }
    let input = inputs[0];
    let (stored, elements) = (outputs.starts[0].cast::<[R::Part; LANES]>(), input.cast::<R::In>());
    if !totals.is_null() {
        // SAFETY: passed on from the caller.
        return unsafe { end::<R>(stored, channels, totals) };
    }
    let (blocks, is_brief) = (pixels / LANES, const { size_of::<R::Brief>() < size_of::<R::Part>() });
    // SAFETY: `ReduceKernel::add` passes a `Partial` and that many pixels.
    unsafe {
        // The running values of interleaved channels outnumber the registers, so they take turns.
        let block_bytes = size_of::<[R::In; LANES]>();
        // If the order is free and every block has the same channels in each lane, a turn can be one run of memory.
        let in_runs = !R::ORDER_MATTERS && LANES.is_multiple_of(channels);
        let (fetches, [group_step, block_step]) =
            (is_far && channels > 1 && !in_runs, if in_runs { [blocks, 1] } else { [1, channels] });
        let most = if fetches { TURN_BYTES / MAX_PLANES / block_bytes } else { BRIEF_ELEMENTS };
        let mut ahead = input.wrapping_add(TURN_BYTES);
        for first in (0..blocks).step_by(most) {
            for group in 0..channels {
                let mut parts = stored.add(group).read();
                let mut briefs = [V::<Scalar, R::Part>(R::START).cast::<R::Brief>().0; LANES];
                for block in first..blocks.min(first + most) {
                    if fetches {
                        crate::cpu::prefetch_bytes(ahead, block_bytes);
                        ahead = ahead.wrapping_add(block_bytes);
                    }
                    let elements = elements.add((block * block_step + group * group_step) * LANES);
                    match is_brief {
                        true => combine_each::<R, _>(&mut briefs, elements),
                        false => combine_each::<R, _>(&mut parts, elements),
                    }
                }
                for lane in 0..if is_brief { LANES } else { 0 } {
                    parts[lane] =
                        R::combine::<Scalar, R::Part>(V(parts[lane]), V::<Scalar, R::Brief>(briefs[lane]).cast()).0;
                }
                stored.add(group).write(parts);
            }
        }
        let rest = std::slice::from_raw_parts_mut(stored.cast::<R::Part>(), pixels % LANES * channels);
        combine_each::<R, _>(rest, elements.add(blocks * LANES * channels));
    }
}
