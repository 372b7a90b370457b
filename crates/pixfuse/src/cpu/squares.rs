//! Reads a square of pixels at each of a strip's computed positions, and blends it.
//!
//! Neighbours that lie side by side are fetched in one *piece*, with one load and one store for each position. The
//! pieces are then split into a strip for each tap and channel, which the blending formula takes as inputs.

use super::bilinear::{self, Blend};
use super::moves::{self, Pixels, Weave, fill_pixels, with_usual_size};
use super::prefetch::prefetch_line;
use crate::formula::{Call, MAX_INPUTS};
use crate::graph::Colour;
use crate::lanes::{Lane, Scalar, V};
use crate::plan::pass::{Kind, Step};
use crate::settings::SimdLevel;
use crate::shape::{COLS, MAX_PLANES, ROWS};
use crate::{Border, DType};
use fearless_simd::dispatch;
use smallvec::SmallVec;
use std::ops::Range;

/// Positions that are handled together. Their pieces and strips stay in L1.
const BLOCK: usize = 256;

/// Four parts of eight bytes are the most that one split takes.
const MAX_PIECE_BYTES: usize = 32;
const MAX_SIDE: usize = 4;

/// Most warps work their way down the source, along slanted lines that the hardware does not foresee.
const ROWS_AHEAD: isize = 2;
const PREFETCH_SPACING: usize = 8;

/// Bytes from the source's first pixel. The narrow type is for sources that it spans.
trait Offset: Lane + bytemuck::Pod {
    /// Stands for a square that is not wholly inside the source.
    const OUTSIDE: Self = Self::MIN;

    #[inline(always)]
    fn bytes(self) -> isize {
        self.to_word() as isize
    }
}

impl Offset for i32 {}
impl Offset for i64 {}

/// The arguments of [`Squares::run`].
#[derive(Clone, Copy)]
struct Strip<'s> {
    level: SimdLevel,
    corner: *const u8,
    inputs: &'s [*const u8],
    outputs: &'s [*mut u8],
    room: *mut u8,
}

impl Strip<'_> {
    /// The columns and the rows of the corners, from pixel `first` on.
    fn corners(self, first: usize) -> [*const i32; 2] {
        [0, 1].map(|input| self.inputs[input].cast::<i32>().wrapping_add(first))
    }
}

/// The first tap and the first plane of a piece.
struct Piece {
    down: usize,
    right: usize,
    plane: usize,
}

pub(super) struct Squares<'a> {
    call: Option<&'a Call>,
    direct: Option<Blend>,
    border: Border,
    side: usize,
    planes: usize,
    size: usize,
    /// Of the source: rows, then columns.
    extent: [usize; 2],
    strides: [isize; 2],
    plane_stride: isize,
    pieces: Vec<Piece>,
    /// The taps in a piece, and the planes in each of those.
    piece_shape: [usize; 2],
    /// A power of two, so a piece may end in bytes of the next pixel.
    piece_bytes: usize,
    /// The columns that the pieces of a square touch.
    reach: usize,
    /// For each plane that a piece can start with, a piece of the constant border.
    border_pieces: [[u8; MAX_PIECE_BYTES]; MAX_PLANES],
    /// What a square of nothing but that border gives, if it is known without blending.
    beyond: Option<Colour>,
    /// The element size of each input that the formula takes after the taps.
    other_sizes: SmallVec<[usize; 8]>,
    /// Splits pieces into up to four parts, and each of those into elements if it has several.
    splits: [Weave; 2],
}

/// The squares of a block that are not wholly inside the source.
struct Edges<O> {
    count: usize,
    places: [u16; BLOCK],
    /// For each row of a square, then each column, the offset that stands in for it or `OUTSIDE` for a constant.
    lines: [[[O; BLOCK]; MAX_SIDE]; 2],
}

impl<'a> Squares<'a> {
    pub fn new(level: SimdLevel, step: &'a Step) -> Squares<'a> {
        let Kind::Sample { sampler, source, extent, fill } = &step.kind else { unreachable!("the caller matched it") };
        let (side, planes, strides) = (sampler.side, step.planes, [ROWS, COLS].map(|axis| source.layout.strides[axis]));
        let sizes = sampler.call.iter().flat_map(|call| call.kernel.input_types()).map(|dtype| dtype.size());
        let size = sampler.tap_type(step.dtype).size();
        let pixel = planes * size;
        let is_interleaved = strides[1] == pixel as isize && (planes == 1 || source.plane_stride == size as isize);
        let piece_shape @ [taps, together] =
            if is_interleaved { [side.min(1 << (MAX_PIECE_BYTES / pixel).ilog2()), planes] } else { [1, 1] };
        let piece_bytes = (taps * together * size).next_power_of_two();
        let corners = (0..side).flat_map(|down| (0..side).step_by(taps).map(move |right| (down, right)));
        let pieces = corners
            .flat_map(|(down, right)| (0..planes).step_by(together).map(move |plane| Piece { down, right, plane }));
        let mut border_pieces = [[0; MAX_PIECE_BYTES]; MAX_PLANES];
        for plane in (0..planes).step_by(together) {
            // SAFETY: a piece is no larger than this.
            unsafe { fill_pixels(border_pieces[plane].as_mut_ptr(), &fill[plane..plane + together], size, taps) };
        }
        // A blend of two by two is exact for equal taps, unless they are infinite or a negative zero.
        let is_plain_fill = !step.dtype.is_float() || *fill == [0; MAX_PLANES];
        let parts = (piece_bytes / size).min(MAX_PLANES);
        let layouts = [Pixels::dense(parts, piece_bytes / parts), Pixels::dense(piece_bytes / size / parts, size)];
        Squares {
            splits: layouts.map(|pixels| Weave::splitting(level, pixels)),
            call: sampler.call.as_ref(),
            direct: sampler
                .call
                .as_ref()
                .filter(|_| is_interleaved)
                .and_then(|call| bilinear::find(level, call, planes)),
            border: sampler.border,
            side,
            planes,
            size,
            extent: *extent,
            strides,
            plane_stride: source.plane_stride,
            pieces: pieces.collect(),
            piece_shape,
            piece_bytes,
            reach: side - taps + piece_bytes.div_ceil(together * size),
            border_pieces,
            beyond: (sampler.call.is_none() || side == 2 && is_plain_fill).then_some(*fill),
            other_sizes: sizes.skip(side * side).collect(),
        }
    }

    /// The bytes of scratch that [`run`](Self::run) needs.
    pub fn room(&self) -> usize {
        self.room_for_pieces() + size_of::<Edges<i64>>()
    }

    fn room_for_pieces(&self) -> usize {
        (self.pieces.len() + 2) * self.piece_bytes * BLOCK
    }

    /// Gives `count` pixels of each output from the inputs: columns, rows, and whatever else the formula takes.
    ///
    /// # Safety
    /// `corner` is the first pixel of the source. Inputs and outputs hold `count` elements, and `room` has its bytes,
    /// aligned and initialised.
    pub unsafe fn run(
        &self,
        level: SimdLevel,
        corner: *const u8,
        inputs: &[*const u8],
        outputs: &[*mut u8],
        count: usize,
        room: *mut u8,
    ) {
        let span = |axis: usize| self.extent[axis] * self.strides[axis].unsigned_abs();
        let run = if span(0) + span(1) < i32::MAX as usize { Self::run_with::<i32> } else { Self::run_with::<i64> };
        // SAFETY: passed on from the caller.
        unsafe { run(self, Strip { level, corner, inputs, outputs, room }, count) }
    }

    unsafe fn run_with<O: Offset>(&self, strip: Strip, count: usize) {
        let mut offsets = [O::ZERO; BLOCK];
        let ahead = strip.corner.wrapping_offset((self.side as isize + ROWS_AHEAD) * self.strides[0]);
        for first in (0..count).step_by(BLOCK) {
            let offsets = &mut offsets[..BLOCK.min(count - first)];
            // SAFETY: passed on from the caller.
            unsafe {
                let counts @ [inside, _] = self.locate(strip.level, strip.corners(first), offsets);
                let some = offsets.iter().step_by(PREFETCH_SPACING).filter(|&&offset| offset != O::OUTSIDE);
                some.for_each(|&offset| prefetch_line(ahead.wrapping_offset(offset.bytes())));
                let Some(done) = self.blend_directly(strip, first, offsets, inside) else {
                    self.blend_pieces(strip, first, offsets, counts);
                    continue;
                };
                for rest in [0..done.start, done.end..offsets.len()].into_iter().filter(|rest| !rest.is_empty()) {
                    let (first, offsets) = (first + rest.start, &mut offsets[rest]);
                    let counts = self.locate(strip.level, strip.corners(first), offsets);
                    self.blend_pieces(strip, first, offsets, counts);
                }
            }
        }
    }

    /// Gives the squares that are `inside` with no pieces, if they follow each other, and says which they are.
    unsafe fn blend_directly<O: Offset>(
        &self,
        strip: Strip,
        first: usize,
        offsets: &[O],
        inside: usize,
    ) -> Option<Range<usize>> {
        let blend = self.direct.filter(|_| O::DTYPE == DType::I32 && inside >= bilinear::MIN_PIXELS)?;
        let start = offsets.iter().position(|&offset| offset != O::OUTSIDE)?;
        if offsets[start + inside..].iter().fold(false, |any, &offset| any | (offset != O::OUTSIDE)) {
            return None;
        }
        let outputs: SmallVec<[_; MAX_PLANES]> =
            strip.outputs.iter().map(|output| output.wrapping_add((first + start) * self.size)).collect();
        let run = bilinear::Run {
            rows: [strip.corner, strip.corner.wrapping_offset(self.strides[0])],
            offsets: bytemuck::cast_slice(&offsets[start..start + inside]),
            positions: [2, 3].map(|input| strip.inputs[input].cast::<f32>().wrapping_add(first + start)),
            outputs: &outputs,
        };
        // SAFETY: `locate` left room for whole pieces in each square that is inside.
        unsafe { blend(&run) };
        Some(start..start + inside)
    }

    /// Gives the pixels from `first` on, for which `locate` found these offsets and counts.
    unsafe fn blend_pieces<O: Offset>(
        &self,
        strip: Strip,
        first: usize,
        offsets: &[O],
        [inside, touching]: [usize; 2],
    ) {
        let (Strip { level, corner, inputs, outputs, room }, count) = (strip, offsets.len());
        let (piece_room, [taps, together], [x, y]) = (self.piece_bytes * BLOCK, self.piece_shape, strip.corners(first));
        // SAFETY: passed on from the caller; only squares that are wholly inside are fetched without checks.
        unsafe {
            if let (0, Some(fill)) = (touching, &self.beyond) {
                for (output, word) in outputs.iter().zip(fill) {
                    fill_pixels(output.add(first * self.size), &[*word], self.size, count);
                }
                return;
            }
            let (edges, mut strips) = (
                &mut *room.add(self.room_for_pieces()).cast::<Edges<O>>(),
                [[std::ptr::null(); MAX_INPUTS]; MAX_PLANES],
            );
            if inside < touching {
                self.list_edges(level, [y, x], offsets, edges);
            }
            for (index, piece) in self.pieces.iter().enumerate() {
                let split = room.add((index + 2) * piece_room);
                let fetched = if self.piece_bytes == self.size { split } else { room };
                let start = corner.wrapping_offset(piece.plane as isize * self.plane_stride);
                let shift = piece.down as isize * self.strides[0] + piece.right as isize * self.strides[1];
                let border = (inside < count).then_some((O::OUTSIDE, self.border_pieces[piece.plane].as_ptr()));
                if inside > 0 || touching < count {
                    moves::gather(start.wrapping_offset(shift), offsets, border, fetched, self.piece_bytes);
                }
                if inside < touching {
                    self.fetch_edges(piece, start, edges, fetched);
                }
                self.split(fetched, room.add(piece_room), split, count);
                for element in 0..taps * together {
                    let tap = piece.down * self.side + piece.right + element / together;
                    strips[piece.plane + element % together][tap] = split.add(element * self.size * BLOCK);
                }
            }
            for (strips, output) in strips.iter_mut().zip(&outputs[..self.planes]) {
                let Some(call) = self.call else {
                    strips[0].copy_to_nonoverlapping(output.add(first * self.size), count * self.size);
                    continue;
                };
                let others = inputs[2..].iter().zip(&self.other_sizes).map(|(input, size)| input.add(first * size));
                strips[self.side * self.side..].iter_mut().zip(others).for_each(|(strip, other)| *strip = other);
                let output = output.add(first * call.kernel.dtype.size());
                call.run(level, &strips[..call.kernel.inputs], &[output], count);
            }
        }
    }

    /// Whether a square is more than a constant border, from its corner's column and row.
    #[inline(always)]
    fn touches(&self) -> impl Fn(i32, i32) -> bool + Copy + use<> {
        let (before, is_constant) = (self.side as i32 - 1, matches!(self.border, Border::Constant(_)));
        let [rows, cols] =
            self.extent.map(|extent| if is_constant { (extent + self.side - 2) as u32 } else { u32::MAX });
        move |x, y| (x.wrapping_add(before) as u32 <= cols) & (y.wrapping_add(before) as u32 <= rows)
    }

    /// Sets the offset of each square. Counts those that are wholly inside, and those that [touch](Self::touches).
    unsafe fn locate<O: Offset>(&self, level: SimdLevel, [x, y]: [*const i32; 2], offsets: &mut [O]) -> [usize; 2] {
        let corners = |extent: usize, reach: usize| (extent + 1).saturating_sub(reach) as u32;
        let (rows, cols) = (corners(self.extent[0], self.side), corners(self.extent[1], self.reach));
        let ([row_bytes, pixel_bytes], touches) =
            (self.strides.map(|stride| O::from_i64(stride as i64)), self.touches());
        dispatch!(level.token(), _ => {
            let (x, y, rows, cols, row_bytes, pixel_bytes, touches) = (x, y, rows, cols, row_bytes, pixel_bytes, touches);
            let (mut inside, mut touching) = (0u32, 0u32);
            for (place, offset) in offsets.iter_mut().enumerate() {
                // SAFETY: the caller has a position for each offset.
                let (x, y) = unsafe { (x.add(place).read_unaligned(), y.add(place).read_unaligned()) };
                let is_inside = ((x as u32) < cols) & ((y as u32) < rows);
                let within = V::<Scalar, i32>(y).cast::<O>() * row_bytes + V::<Scalar, i32>(x).cast::<O>() * pixel_bytes;
                *offset = if is_inside { within.0 } else { O::OUTSIDE };
                inside += u32::from(is_inside);
                touching += u32::from(touches(x, y));
            }
            [inside as usize, touching as usize]
        })
    }

    /// Lists the squares that have to be fetched tap by tap, given the rows and then the columns of all corners.
    unsafe fn list_edges<O: Offset>(
        &self,
        level: SimdLevel,
        corners: [*const i32; 2],
        offsets: &[O],
        edges: &mut Edges<O>,
    ) {
        let (touches, mut count, mut listed) = (self.touches(), 0, [[0; BLOCK]; 2]);
        // SAFETY: the caller has a position for each offset.
        let corner = move |place: usize| corners.map(|axis| unsafe { axis.add(place).read_unaligned() });
        let mut is_listed = [0u8; BLOCK];
        dispatch!(level.token(), _ => {
            let (corner, touches) = (corner, touches);
            for (place, (is_listed, &offset)) in is_listed.iter_mut().zip(offsets).enumerate() {
                let [y, x] = corner(place);
                *is_listed = u8::from((offset == O::OUTSIDE) & touches(x, y));
            }
        });
        for (first, some) in (0..).step_by(8).zip(is_listed.as_chunks().0) {
            let mut flags = u64::from_le_bytes(*some);
            while flags != 0 {
                let place = first + flags.trailing_zeros() as usize / 8;
                (edges.places[count], [listed[0][count], listed[1][count]]) = (place as u16, corner(place));
                (count, flags) = (count + 1, flags & (flags - 1));
            }
        }
        edges.count = count;
        for (axis, lines) in edges.lines.iter_mut().enumerate() {
            let (extent, stride) = (self.extent[axis] as i32, O::from_i64(self.strides[axis] as i64));
            for (tap, line) in (0..self.side as i32).zip(lines) {
                let (corners, line) = (&listed[axis][..count], &mut line[..count]);
                let all_inside = dispatch!(level.token(), _ => {
                    let (fold, extent, stride, tap, mut all_inside) = (self.border.folding(extent), extent, stride, tap, true);
                    for (offset, &corner) in line.iter_mut().zip(corners) {
                        let index = fold(corner + tap);
                        let is_inside = (index as u32) < extent as u32;
                        *offset = if is_inside { (V::<Scalar, i32>(index).cast::<O>() * stride).0 } else { O::OUTSIDE };
                        all_inside &= is_inside;
                    }
                    all_inside
                });
                if !all_inside && !matches!(self.border, Border::Constant(_)) {
                    for (offset, &corner) in line.iter_mut().zip(corners).filter(|(offset, _)| **offset == O::OUTSIDE) {
                        let index =
                            self.border.index((corner + tap) as isize, extent as isize).expect("it is not constant");
                        *offset = O::from_i64((index * self.strides[axis]) as i64);
                    }
                }
            }
        }
    }

    unsafe fn fetch_edges<O: Offset>(&self, piece: &Piece, start: *const u8, edges: &Edges<O>, to: *mut u8) {
        let (border, tap_bytes, piece_bytes) =
            (self.border_pieces[piece.plane].as_ptr(), self.piece_shape[1] * self.size, self.piece_bytes);
        for tap in 0..self.piece_shape[0] {
            let lines = edges.lines[0][piece.down].iter().zip(&edges.lines[1][piece.right + tap]);
            with_usual_size!(tap_bytes => for (&place, (&y, &x)) in edges.places[..edges.count].iter().zip(lines) {
                let is_constant = (y == O::OUTSIDE) | (x == O::OUTSIDE);
                let from = if is_constant { border } else { start.wrapping_offset(y.bytes().wrapping_add(x.bytes())) };
                // SAFETY: the offsets are those of pixels in the source, and there is room for a piece at each place.
                unsafe { from.copy_to_nonoverlapping(to.add(usize::from(place) * piece_bytes + tap * tap_bytes), tap_bytes) };
            })
        }
    }

    /// Splits pieces into a strip for each of their elements, by way of `between` if there are more than four.
    unsafe fn split(&self, pieces: *mut u8, between: *mut u8, to: *mut u8, count: usize) {
        let split = |weave: &Weave, start: *mut u8, parts: usize, size: usize, to: *mut u8| {
            let strips = [0, 1, 2, 3].map(|part| to.wrapping_add(part * size * BLOCK));
            // SAFETY: the caller has room for a block of pieces at each of the three places.
            unsafe { weave.run(start, &strips[..parts], count) };
        };
        match self.piece_bytes / self.size {
            1 => {}
            elements @ ..=MAX_PLANES => split(&self.splits[0], pieces, elements, self.size, to),
            elements => {
                let (inner, used) = (elements / MAX_PLANES, self.piece_shape[0] * self.piece_shape[1]);
                split(&self.splits[0], pieces, MAX_PLANES, inner * self.size, between);
                for offset in (0..used.div_ceil(inner)).map(|part| part * inner * self.size * BLOCK) {
                    split(&self.splits[1], between.wrapping_add(offset), inner, self.size, to.wrapping_add(offset));
                }
            }
        }
    }
}
