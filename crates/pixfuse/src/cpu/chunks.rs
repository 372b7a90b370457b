//! The shuffles that gather a resampler's columns, in the form that suits each level.

use crate::settings::SimdLevel;
use fearless_simd::{Simd, dispatch, prelude::*, u8x16, u8x64};

pub(super) const MAX_VECTOR_BYTES: usize = 64;

/// One shuffle: a vector of output from a window of the source. What follows overwrites its unused end.
pub(super) struct Chunk {
    pub from: usize,
    pub to: usize,
    /// Where its mask starts. Most repeat, and sharing them spares the cache.
    pub mask: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// From one vector, which is enough for every chunk when enlarging.
    OneVector,
    TwoVectors,
    /// AVX2 moves 32-bit words anywhere in a vector,
    Words,
    /// but bytes only within its halves, whose picks are then joined.
    Halves,
}

#[derive(Clone, Copy)]
pub(super) struct Shuffle {
    level: SimdLevel,
    form: Form,
}

impl Shuffle {
    pub fn new(level: SimdLevel, pixel_bytes: usize) -> Shuffle {
        let form = match level {
            SimdLevel::Avx2 if pixel_bytes.is_multiple_of(4) => Form::Words,
            SimdLevel::Avx2 => Form::Halves,
            _ => Form::TwoVectors,
        };
        Shuffle { level, form }
    }

    /// The most bytes that a chunk gives, and those of its window.
    pub fn reach(self) -> [usize; 2] {
        match (self.level, self.form) {
            (SimdLevel::Avx512, _) => [MAX_VECTOR_BYTES, 2 * MAX_VECTOR_BYTES],
            (_, Form::Words) => [32, 32],
            _ => [16, 32],
        }
    }

    /// The same for chunks whose windows are no wider than their output. It takes the same masks.
    pub fn narrowed(self) -> Shuffle {
        Shuffle { form: if self.form == Form::Words { Form::Words } else { Form::OneVector }, ..self }
    }

    /// Appends the mask that takes these bytes of a window.
    pub fn write_mask(self, picks: &[u8], masks: &mut Vec<u8>) {
        const NOTHING: u8 = 0x80;
        match self.form {
            Form::Words => masks.extend(picks.iter().step_by(4).flat_map(|pick| [pick / 4, 0, 0, 0])),
            Form::Halves => masks
                .extend((0..2).flat_map(|half| {
                    picks.iter().map(move |pick| if pick / 16 == half { pick % 16 } else { NOTHING })
                })),
            _ => masks.extend(picks),
        }
    }

    /// # Safety
    /// Each chunk has its mask, a whole window in `source`, and its start among the `bytes` of `output`.
    pub unsafe fn run(self, chunks: &[Chunk], masks: &[u8], source: *const u8, output: *mut u8, bytes: usize) {
        let row = Row { chunks, masks: masks.as_ptr(), source, output, bytes };
        // SAFETY: passed on from the caller; the forms of AVX2 are only chosen at that level.
        unsafe {
            match (self.form, self.level) {
                #[cfg(target_arch = "x86_64")]
                (Form::Words | Form::Halves, _) => row.with_avx2(self.form),
                (form, SimdLevel::Avx512) => {
                    dispatch!(self.level.token(), simd => row.in_vectors::<_, u8x64<_>>(simd, form))
                }
                (form, _) => dispatch!(self.level.token(), simd => row.in_vectors::<_, u8x16<_>>(simd, form)),
            }
        }
    }
}

/// The arguments of [`Shuffle::run`], whose needs its methods share.
#[derive(Clone, Copy)]
struct Row<'a> {
    chunks: &'a [Chunk],
    masks: *const u8,
    source: *const u8,
    output: *mut u8,
    bytes: usize,
}

impl Row<'_> {
    /// Stores what `pick` gives for each chunk's window and mask.
    #[inline(always)]
    unsafe fn each<V>(self, pick: impl Fn(*const u8, *const u8) -> V) {
        let Row { chunks, masks, source, output, bytes } = self;
        let whole = chunks.iter().rposition(|chunk| chunk.to + size_of::<V>() <= bytes).map_or(0, |last| last + 1);
        // SAFETY: only the last chunks can reach past the output.
        unsafe {
            for chunk in &chunks[..whole] {
                output.add(chunk.to).cast::<V>().write_unaligned(pick(source.add(chunk.from), masks.add(chunk.mask)));
            }
            for chunk in &chunks[whole..] {
                let picked = pick(source.add(chunk.from), masks.add(chunk.mask));
                (&raw const picked).cast::<u8>().copy_to_nonoverlapping(output.add(chunk.to), bytes - chunk.to);
            }
        }
    }

    #[inline(always)]
    unsafe fn in_vectors<S: Simd, V: SimdBase<S, Element = u8, ByteVector = V>>(self, _: S, form: Form) {
        // SAFETY: passed on from the caller.
        unsafe {
            let load = |from: *const u8| from.cast::<V>().read_unaligned();
            match form {
                Form::OneVector => self.each(
                    #[inline(always)]
                    |window, mask| load(window).swizzle_dyn(load(mask)),
                ),
                _ => self.each(
                    #[inline(always)]
                    |window, mask| load(window).concat_swizzle_dyn(load(window.add(V::LEN)), load(mask)),
                ),
            }
        }
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    unsafe fn with_avx2(self, form: Form) {
        use std::arch::x86_64::*;
        // SAFETY: passed on from the caller.
        unsafe {
            let load = |from: *const u8| _mm256_loadu_si256(from.cast());
            match form {
                Form::Words => self.each(|window, mask| _mm256_permutevar8x32_epi32(load(window), load(mask))),
                _ => self.each(|window, mask| {
                    let picked = _mm256_shuffle_epi8(load(window), load(mask));
                    _mm_or_si128(_mm256_castsi256_si128(picked), _mm256_extracti128_si256::<1>(picked))
                }),
            }
        }
    }
}
