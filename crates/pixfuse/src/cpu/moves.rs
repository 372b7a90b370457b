//! Moves pixels between strided, interleaved memory and plain strips.

use super::permute::Permutation;
use crate::lanes::Lane;
use crate::settings::SimdLevel;
use fearless_simd::dispatch;

/// How a row of pixels lies in memory. Each has one part of `size` bytes for each plane.
#[derive(Clone, Copy)]
pub(super) struct Pixels {
    pub stride: isize,
    pub plane_stride: isize,
    pub size: usize,
    pub planes: usize,
}

impl Pixels {
    pub fn dense(planes: usize, size: usize) -> Pixels {
        Pixels { stride: (planes * size) as isize, plane_stride: size as isize, size, planes }
    }

    /// Whether the planes fill each pixel and pixels follow each other, in either direction.
    pub fn is_interleaved(self) -> bool {
        let adjacent = self.planes == 1 || self.plane_stride.unsigned_abs() == self.size;
        adjacent && self.stride.unsigned_abs() == self.planes * self.size && matches!(self.size, 1 | 2 | 4 | 8)
    }

    /// The lowest address of `count` pixels.
    #[inline(always)]
    pub fn lowest(self, start: *mut u8, count: usize) -> *mut u8 {
        let (pixels, planes) = (count as isize - 1, self.planes as isize - 1);
        start.wrapping_offset(pixels * self.stride.min(0) + planes * self.plane_stride.min(0))
    }

    /// The strips in the order in which their planes lie in memory.
    #[inline(always)]
    pub fn in_order<const N: usize>(self, strips: &[*mut u8]) -> [*mut u8; N] {
        std::array::from_fn(|plane| strips[if self.plane_stride < 0 { N - 1 - plane } else { plane }])
    }
}

/// An element at any alignment.
#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Unaligned<T>(T);

/// Evaluates `$body` with `$T` an unaligned type of `$size` bytes, which must be 1, 2, 4 or 8.
macro_rules! with_size {
    ($size:expr, $T:ident => $body:expr) => {
        with_size!($size, $T => $body; 1 u8, 2 u16, 4 u32, 8 u64)
    };
    ($size:expr, $T:ident => $body:expr; $($bytes:literal $word:ty),*) => {
        match $size {
            $($bytes => {
                type $T = $word;
                $body
            })*
            _ => unreachable!("elements have 1, 2, 4 or 8 bytes"),
        }
    };
}
pub(super) use with_size;

/// Evaluates `$body` with `$bytes` a constant if it is a usual size of pixel, so that copies of it are plain moves.
macro_rules! with_usual_size {
    ($bytes:ident => $body:expr) => {
        with_usual_size!($bytes => $body; 1 2 3 4 6 8 12 16 32)
    };
    ($bytes:ident => $body:expr; $($usual:literal)*) => {
        match $bytes {
            $($usual => {
                let $bytes: usize = $usual;
                $body
            })*
            _ => $body,
        }
    };
}

pub(super) use with_usual_size;

/// Repeats a pixel, given as the bits of its elements.
///
/// # Safety
/// `target` has room for `count` pixels, with `size` bytes for each element.
pub(crate) unsafe fn fill_pixels(target: *mut u8, pixel: &[u64], size: usize, count: usize) {
    // SAFETY: the caller vouches for the room.
    with_size!(size, T => unsafe {
        let write = |(index, word): (usize, &u64)| target.cast::<T>().add(index).write_unaligned(*word as T);
        match pixel {
            [word] => (0..count).for_each(|index| write((index, word))),
            _ => {
                pixel.iter().take(count.min(1) * pixel.len()).enumerate().for_each(write);
                repeat(target, pixel.len() * size, count);
            }
        }
    })
}

/// # Safety
/// There are `count` bytes.
pub(super) unsafe fn is_all_zero(level: SimdLevel, bytes: *const u8, count: usize) -> bool {
    // SAFETY: passed on from the caller.
    let (blocks, rest) = unsafe { std::slice::from_raw_parts(bytes, count) }.as_chunks::<256>();
    dispatch!(level.token(), _ => {
        blocks.iter().all(|block| block.iter().fold(0, |any, byte| any | byte) == 0) && rest.iter().all(|&byte| byte == 0)
    })
}

/// Fills a strip of `count` pixels with copies of its first.
///
/// # Safety
/// The strip has room for them.
pub(super) unsafe fn repeat(strip: *mut u8, pixel_bytes: usize, count: usize) {
    let (mut done, bytes) = (pixel_bytes, pixel_bytes * count);
    while done < bytes {
        // SAFETY: the caller vouches for the room.
        unsafe { strip.copy_to_nonoverlapping(strip.add(done), done.min(bytes - done)) };
        done *= 2;
    }
}

/// # Safety
/// `target` has room for `count` of `i32`.
pub(super) unsafe fn count_up(level: SimdLevel, target: *mut u8, first: i32, step: i32, count: usize) {
    // SAFETY: the caller vouches for the room.
    let values = unsafe { std::slice::from_raw_parts_mut(target.cast::<Unaligned<i32>>(), count) };
    dispatch!(level.token(), _ => {
        let (mut next, step) = (first, step);
        for value in values {
            *value = Unaligned(next);
            next = next.wrapping_add(step);
        }
    });
}

/// Copies `count` pixels of `size` bytes, one at a time.
///
/// # Safety
/// All of them lie in valid memory.
pub(super) unsafe fn copy_strided(
    from: *const u8,
    from_stride: isize,
    to: *mut u8,
    to_stride: isize,
    size: usize,
    count: usize,
) {
    with_usual_size!(size => for index in 0..count as isize {
        // SAFETY: the caller vouches for each pixel.
        unsafe { from.offset(index * from_stride).copy_to(to.offset(index * to_stride), size) };
    })
}

/// For each pair of offsets from `row`, copies the pixel at the second to the first.
///
/// # Safety
/// All of them lie in valid memory.
pub(super) unsafe fn copy_pixels(row: *mut u8, pairs: &[[isize; 2]], size: usize) {
    // SAFETY: passed on from the caller.
    with_usual_size!(size => for &[to, from] in pairs { unsafe { row.offset(from).copy_to(row.offset(to), size) } })
}

/// Copies the pixel at each offset from `source` into a strip. `special` is an offset that stands for another pixel.
///
/// # Safety
/// All of them lie in valid memory.
pub(super) unsafe fn gather<O: Lane>(
    source: *const u8,
    offsets: &[O],
    special: Option<(O, *const u8)>,
    strip: *mut u8,
    size: usize,
) {
    // SAFETY: passed on from the caller.
    with_usual_size!(size => unsafe {
        let copy = |place: usize, from: *const u8| from.copy_to_nonoverlapping(strip.add(place * size), size);
        let pixels = offsets.iter().enumerate().map(|(place, &offset)| (place, offset, source.wrapping_offset(offset.to_word() as isize)));
        match special {
            None => pixels.for_each(|(place, _, from)| copy(place, from)),
            Some((mark, other)) => pixels.for_each(|(place, offset, from)| copy(place, if offset == mark { other } else { from })),
        }
    })
}

/// Moves pixels of one layout to or from a strip for each plane.
#[derive(Clone, Copy)]
pub(super) struct Weave {
    level: SimdLevel,
    pixels: Pixels,
    splits: bool,
    quick: Option<Permutation>,
}

impl Weave {
    pub fn splitting(level: SimdLevel, pixels: Pixels) -> Weave {
        Weave { level, pixels, splits: true, quick: Permutation::new(level, pixels, true) }
    }

    /// It touches no byte between the pixels.
    pub fn merging(level: SimdLevel, pixels: Pixels) -> Weave {
        Weave { level, pixels, splits: false, quick: Permutation::new(level, pixels, false) }
    }

    /// # Safety
    /// `count` pixels from `start` lie in valid memory, and each plane has a strip of that many.
    #[inline(always)]
    pub unsafe fn run(&self, start: *mut u8, strips: &[*mut u8], count: usize) {
        // SAFETY: passed on from the caller.
        unsafe {
            if !self.quick.as_ref().is_some_and(|quick| quick.run(start, strips.as_ptr(), count)) {
                if self.splits { self.split(start, strips, count) } else { self.merge(start, strips, count) }
            }
        }
    }

    unsafe fn split(&self, start: *mut u8, strips: &[*mut u8], count: usize) {
        let (level, pixels @ Pixels { size, stride, .. }) = (self.level, self.pixels);
        // SAFETY: passed on from the caller.
        unsafe {
            if pixels.is_interleaved() {
                let lowest = pixels.lowest(start, count);
                return with_size!(size, T => {
                    match pixels.planes {
                        1 => lowest.copy_to_nonoverlapping(strips[0], count * size),
                        2 => deinterleave::<T, 2>(level, lowest, pixels.in_order(strips), count),
                        3 => deinterleave::<T, 3>(level, lowest, pixels.in_order(strips), count),
                        _ => deinterleave::<T, 4>(level, lowest, pixels.in_order(strips), count),
                    }
                    if stride < 0 {
                        strips.iter().for_each(|&strip| reverse::<T>(level, strip, count));
                    }
                });
            }
            for (plane, &strip) in (0..).zip(strips) {
                let first = start.offset(plane * pixels.plane_stride);
                match (stride, size) {
                    (0, 1 | 2 | 4 | 8) => fill_pixels(
                        strip,
                        &[with_size!(size, T => first.cast::<T>().read_unaligned() as _)],
                        size,
                        count,
                    ),
                    _ if stride == size as isize => first.copy_to_nonoverlapping(strip, count * size),
                    _ => copy_strided(first, stride, strip, size as isize, size, count),
                }
            }
        }
    }

    unsafe fn merge(&self, start: *mut u8, strips: &[*mut u8], count: usize) {
        let (level, pixels @ Pixels { size, stride, .. }) = (self.level, self.pixels);
        // SAFETY: passed on from the caller.
        unsafe {
            if pixels.is_interleaved() && pixels.planes > 1 && stride > 0 {
                let lowest = pixels.lowest(start, count);
                return with_size!(size, T => match pixels.planes {
                    2 => interleave::<T, 2>(level, pixels.in_order(strips), lowest, count),
                    3 => interleave::<T, 3>(level, pixels.in_order(strips), lowest, count),
                    _ => interleave::<T, 4>(level, pixels.in_order(strips), lowest, count),
                });
            }
            for (plane, &strip) in (0..).zip(strips) {
                let first = start.offset(plane * pixels.plane_stride);
                if stride != size as isize {
                    copy_strided(strip, size as isize, first, stride, size, count);
                } else if strip != first {
                    strip.copy_to(first, count * size);
                }
            }
        }
    }
}

unsafe fn deinterleave<T: Copy, const N: usize>(
    level: SimdLevel,
    source: *const u8,
    strips: [*mut u8; N],
    count: usize,
) {
    // Copies of the captures stay in registers; the captures themselves might be what the loop writes to.
    dispatch!(level.token(), _ => {
        let (source, strips) = (source.cast::<T>(), strips);
        for pixel in 0..count {
            for (plane, strip) in strips.iter().enumerate() {
                // SAFETY: the promises made to `split`.
                unsafe { strip.cast::<T>().add(pixel).write_unaligned(source.add(pixel * N + plane).read_unaligned()) };
            }
        }
    });
}

unsafe fn interleave<T: Copy, const N: usize>(level: SimdLevel, strips: [*mut u8; N], target: *mut u8, count: usize) {
    dispatch!(level.token(), _ => {
        let (target, strips) = (target.cast::<T>(), strips);
        for pixel in 0..count {
            for (plane, strip) in strips.iter().enumerate() {
                // SAFETY: the promises made to `merge`.
                unsafe { target.add(pixel * N + plane).write_unaligned(strip.cast::<T>().add(pixel).read_unaligned()) };
            }
        }
    });
}

unsafe fn reverse<T: Copy>(level: SimdLevel, strip: *mut u8, count: usize) {
    // SAFETY: the strip was just written.
    let (front, back) =
        unsafe { std::slice::from_raw_parts_mut(strip.cast::<Unaligned<T>>(), count) }.split_at_mut(count / 2);
    dispatch!(level.token(), _ => for (a, b) in front.iter_mut().zip(back.iter_mut().rev()) {
        (*a, *b) = (*b, *a);
    });
}
