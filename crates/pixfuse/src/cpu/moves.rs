//! Moves pixels between strided, interleaved memory and plain strips.

use super::permute;
use crate::settings::SimdLevel;
use fearless_simd::dispatch;

/// A row of pixels in memory. Each has one part of `size` bytes for each plane.
#[derive(Clone, Copy)]
pub(super) struct Pixels {
    pub start: *mut u8,
    pub stride: isize,
    pub plane_stride: isize,
    pub size: usize,
}

impl Pixels {
    pub fn plane(self, plane: usize) -> *mut u8 {
        self.start.wrapping_offset(plane as isize * self.plane_stride)
    }

    /// If the planes fill each pixel and pixels follow each other: the lowest address of `count` pixels.
    fn interleaved(self, planes: usize, count: usize) -> Option<*mut u8> {
        let adjacent = planes == 1 || self.plane_stride.unsigned_abs() == self.size;
        let lowest = (count as isize - 1) * self.stride.min(0) + (planes as isize - 1) * self.plane_stride.min(0);
        (adjacent && self.stride.unsigned_abs() == planes * self.size && matches!(self.size, 1 | 2 | 4 | 8))
            .then(|| self.start.wrapping_offset(lowest))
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
            _ => pixel.iter().cycle().take(count * pixel.len()).enumerate().for_each(write),
        }
    })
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

/// Copies the pixel at each offset from `source` into a strip.
///
/// # Safety
/// All of them lie in valid memory.
pub(super) unsafe fn gather(source: *const u8, offsets: &[isize], strip: *mut u8, size: usize) {
    with_usual_size!(size => for (place, &offset) in offsets.iter().enumerate() {
        // SAFETY: passed on from the caller.
        unsafe { source.offset(offset).copy_to_nonoverlapping(strip.add(place * size), size) };
    })
}

/// Copies one pixel to each of `places` in a strip.
///
/// # Safety
/// All of them lie in valid memory.
pub(super) unsafe fn scatter(pixel: *const u8, places: &[usize], strip: *mut u8, size: usize) {
    // SAFETY: passed on from the caller.
    with_usual_size!(size => for place in places { unsafe { pixel.copy_to(strip.add(place * size), size) } })
}

/// # Safety
/// Both pixels lie in valid memory.
#[inline]
pub(super) unsafe fn copy_pixel(from: *const u8, to: *mut u8, size: usize) {
    // SAFETY: passed on from the caller.
    with_usual_size!(size => unsafe { from.copy_to(to, size) })
}

/// Reads `count` pixels into one strip for each plane.
///
/// # Safety
/// The pixels lie in valid memory, and each strip has room for them and overlaps nothing.
pub(super) unsafe fn split(level: SimdLevel, source: Pixels, strips: &[*mut u8], count: usize) {
    let (size, planes) = (source.size, strips.len());
    // SAFETY: passed on from the caller.
    unsafe {
        if let Some(lowest) = source.interleaved(planes, count) {
            let strip = |plane: usize| strips[if source.plane_stride < 0 { planes - 1 - plane } else { plane }];
            if level == SimdLevel::Avx512 && (planes > 1 || source.stride < 0) && count * size >= permute::VECTOR_BYTES
            {
                return permute::split(
                    lowest,
                    source.stride < 0,
                    &[0, 1, 2, 3].map(|plane: usize| strip(plane.min(planes - 1)))[..planes],
                    size,
                    count,
                );
            }
            with_size!(size, T => {
                match planes {
                    1 => lowest.copy_to_nonoverlapping(strip(0), count * size),
                    2 => deinterleave::<T, 2>(level, lowest, std::array::from_fn(strip), count),
                    3 => deinterleave::<T, 3>(level, lowest, std::array::from_fn(strip), count),
                    _ => deinterleave::<T, 4>(level, lowest, std::array::from_fn(strip), count),
                }
                if source.stride < 0 {
                    strips.iter().for_each(|&strip| reverse::<T>(level, strip, count));
                }
            });
            return;
        }
        for (plane, &strip) in strips.iter().enumerate() {
            match (source.stride, size) {
                (0, 1 | 2 | 4 | 8) => fill_pixels(
                    strip,
                    &[with_size!(size, T => source.plane(plane).cast::<T>().read_unaligned() as _)],
                    size,
                    count,
                ),
                (stride, _) if stride == size as isize => {
                    source.plane(plane).copy_to_nonoverlapping(strip, count * size)
                }
                (stride, _) => copy_strided(source.plane(plane), stride, strip, size as isize, size, count),
            }
        }
    }
}

/// Writes one strip for each plane to `count` pixels, touching no other byte.
///
/// # Safety
/// The pixels lie in valid memory, and each strip holds that many.
pub(super) unsafe fn merge(level: SimdLevel, strips: &[*const u8], target: Pixels, count: usize) {
    let (size, planes) = (target.size, strips.len());
    // SAFETY: passed on from the caller.
    unsafe {
        if let Some(lowest) = target.interleaved(planes, count).filter(|_| planes > 1 && target.stride > 0) {
            let strip = |plane: usize| strips[if target.plane_stride < 0 { planes - 1 - plane } else { plane }];
            if level == SimdLevel::Avx512 && count * size >= permute::VECTOR_BYTES {
                return permute::merge(
                    &[0, 1, 2, 3].map(|plane: usize| strip(plane.min(planes - 1)))[..planes],
                    lowest,
                    size,
                    count,
                );
            }
            return with_size!(size, T => match planes {
                2 => interleave::<T, 2>(level, std::array::from_fn(strip), lowest, count),
                3 => interleave::<T, 3>(level, std::array::from_fn(strip), lowest, count),
                _ => interleave::<T, 4>(level, std::array::from_fn(strip), lowest, count),
            });
        }
        for (plane, &strip) in strips.iter().enumerate() {
            if target.stride != size as isize {
                copy_strided(strip, size as isize, target.plane(plane), target.stride, size, count);
            } else if strip != target.plane(plane) {
                strip.copy_to(target.plane(plane), count * size);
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

unsafe fn interleave<T: Copy, const N: usize>(level: SimdLevel, strips: [*const u8; N], target: *mut u8, count: usize) {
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
