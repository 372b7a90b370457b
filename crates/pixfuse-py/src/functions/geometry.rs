//! Resizing, warps and their matrices.

use crate::call::{Arg, Call, Input, Object, OptionalArg, functions};
use crate::codes::{BORDER_CONSTANT, BORDER_TRANSPARENT, border, size};
use crate::error::{Result, refuse};
use pixfuse::{Border, Image, Interpolation, PositionMap, Rect, ResizeTo, Sampling, Warp};

const INTER_LINEAR: i64 = 1;
const INTER_MAX: i64 = 7;
const WARP_INVERSE_MAP: i64 = 16;
const WARP_RELATIVE_MAP: i64 = 32;

fn method(code: i64) -> Result<Interpolation> {
    Ok(match code {
        0 => Interpolation::Nearest,
        INTER_LINEAR => Interpolation::Linear,
        2 => Interpolation::Cubic,
        3 => Interpolation::Area,
        4 => Interpolation::Lanczos4,
        5 => Interpolation::LinearExact,
        6 => Interpolation::NearestExact,
        _ => refuse!("{code} is none of the INTER_ constants"),
    })
}

/// A `dsize`, unless it leaves the size to something else.
fn given(dsize: Option<[i64; 2]>) -> Option<[usize; 2]> {
    dsize.filter(|sides| sides.iter().all(|&side| side > 0)).map(|sides| sides.map(|side| side as usize))
}

/// Exactly `COUNT` points (x, y), in an array of any shape.
fn points<const COUNT: usize>(call: &mut Call, list: Arg) -> Result<[[f64; 2]; COUNT]> {
    let (extents, values) = call.values(list)?;
    match values.as_chunks().0.try_into() {
        Ok(points) if extents.last() == Some(&2) => Ok(points),
        _ => refuse!("the transform needs {COUNT} points (x, y), not an array of shape {extents:?}"),
    }
}

/// The arguments that say how a warp reads its source.
struct Reading<'a, 'py> {
    flags: i64,
    borderMode: i64,
    borderValue: OptionalArg<'a, 'py>,
    dst: OptionalArg<'a, 'py>,
}

impl Reading<'_, '_> {
    /// Runs a warp of `source` to (width, height) into `dst`.
    fn run(
        self,
        call: &mut Call,
        (source, [width, height]): (&Input, [usize; 2]),
        warp: impl FnOnce(Sampling<'_, 'static>) -> pixfuse::Result<Input>,
    ) -> Result<Object> {
        let (border, backdrop) = match self.borderMode {
            BORDER_TRANSPARENT => (Border::ZERO, call.optional_image(self.dst)?),
            mode => (border(mode, call.colour(self.borderValue)?)?, None),
        };
        // A `dst` that does not fit is replaced by a new image, of zeros.
        let fits = |dst: &&Input| {
            (dst.dtype(), dst.shape().cols, dst.shape().rows, dst.shape().channels)
                == (source.dtype(), width, height, source.shape().channels)
        };
        let interpolation = method(self.flags & INTER_MAX)?;
        call.output(warp(Sampling { interpolation, border, backdrop: backdrop.as_ref().filter(fits) })?, self.dst)
    }

    /// Warps by one matrix of `N` values in rows of 3, or by a stack of them.
    fn by_matrices<const N: usize>(
        self,
        call: &mut Call,
        (src, M, dsize): (Arg, Arg, Option<[i64; 2]>),
        warp: impl FnOnce(&Input, &[[f64; N]], Warp<'_, 'static>) -> pixfuse::Result<Input>,
    ) -> Result<Object> {
        let (source, (extents, values)) = (call.image(src)?, call.values(M)?);
        if extents.len() > 3 || !extents.ends_with(&[N / 3, 3]) {
            refuse!("M is a {}x3 matrix or a stack of them, not an array of shape {extents:?}", N / 3);
        }
        let size = given(dsize).unwrap_or([source.shape().cols, source.shape().rows]);
        let inverse = self.flags & WARP_INVERSE_MAP != 0;
        self.run(call, (&source, size), |sampling| {
            let result = warp(&source, values.as_chunks().0, Warp { size, inverse, sampling })?;
            if extents.len() == 3 { result.with_rank(4) } else { Ok(result) }
        })
    }
}

fn matrix(call: &mut Call, values: &[f64]) -> Result<Object> {
    call.matrix(values.iter().copied(), [values.len() / 3, 3])
}

functions! {
    /// Resizes to `dsize`, a (width, height), or by the factors `fx` and `fy` if that is `None` or (0, 0).
    fn resize(
        call, src: Arg, dsize: Option<[i64; 2]>, dst: OptionalArg = None, fx: f64 = 0.0, fy: f64 = 0.0,
        interpolation: i64 = INTER_LINEAR,
    ) {
        let to = match given(dsize) {
            Some([width, height]) => ResizeTo::Size { width, height },
            None => ResizeTo::Factors { across: fx, down: fy },
        };
        let result = call.image(src)?.resize(to, method(interpolation)?)?;
        call.output(result, dst)
    }

    /// A batch with each of `rects`, given as (x, y, width, height), cropped and resized to `dsize`, in one launch.
    ///
    /// `src` is one image, or a batch with an item for each rectangle. cv2 has no such function.
    fn cropResize(
        call, src: Arg, rects: Arg, dsize: [i64; 2], interpolation: i64 = INTER_LINEAR, dst: OptionalArg = None,
    ) {
        let (extents, values) = call.values(rects)?;
        if !matches!(*extents, [_, 4] | [0]) {
            refuse!("cropResize: rects is a list of (x, y, width, height), not an array of shape {extents:?}");
        }
        if let Some(value) = values.iter().find(|value| value.fract() != 0.0 || **value < 0.0) {
            refuse!("cropResize: a rectangle is given in whole pixels from 0 up, unlike {value}");
        }
        let rect = |sides: &[f64; 4]| {
            let [x, y, width, height] = sides.map(|side| side as usize);
            Rect { x, y, width, height }
        };
        let rects: Vec<Rect> = values.as_chunks().0.iter().map(rect).collect();
        let result = call.image(src)?.crop_resize(&rects, size("dsize", dsize)?, method(interpolation)?)?;
        call.output(result, dst)
    }

    /// Moves each pixel by the 2 by 3 matrix `M`, into an image of `dsize`, a (width, height).
    ///
    /// A stack of N matrices gives a batch in one launch, from one image or from a batch of N.
    fn warpAffine(
        call, src: Arg, M: Arg, dsize: Option<[i64; 2]>, dst: OptionalArg = None, flags: i64 = INTER_LINEAR,
        borderMode: i64 = BORDER_CONSTANT, borderValue: OptionalArg = None, hint: i64 = 0,
    ) {
        // The hint only allows an approximation.
        let _ = hint;
        Reading { flags, borderMode, borderValue, dst }.by_matrices(call, (src, M, dsize), Image::warp_affine)
    }

    /// As `warpAffine`, with a 3 by 3 matrix or a stack of them.
    fn warpPerspective(
        call, src: Arg, M: Arg, dsize: Option<[i64; 2]>, dst: OptionalArg = None, flags: i64 = INTER_LINEAR,
        borderMode: i64 = BORDER_CONSTANT, borderValue: OptionalArg = None, hint: i64 = 0,
    ) {
        let _ = hint;
        Reading { flags, borderMode, borderValue, dst }.by_matrices(call, (src, M, dsize), Image::warp_perspective)
    }

    /// Takes each pixel from the position that the maps hold for it: x and y, pairs alone, or cv2's fixed-point form.
    fn remap(
        call, src: Arg, map1: Arg, map2: OptionalArg, interpolation: i64, dst: OptionalArg = None,
        borderMode: i64 = BORDER_CONSTANT, borderValue: OptionalArg = None, hint: i64 = 0,
    ) {
        let _ = hint;
        let (source, first, second) = (call.image(src)?, call.image(map1)?, call.optional_image(map2)?);
        let map = match &second {
            None => PositionMap::Pairs(&first),
            Some(steps) if first.shape().channels == 2 => PositionMap::FixedPoint(&first, steps),
            Some(second) => PositionMap::Planes(&first, second),
        };
        let reading = Reading { flags: interpolation, borderMode, borderValue, dst };
        let warp = if interpolation & WARP_RELATIVE_MAP == 0 { Image::remap } else { Image::displace };
        reading.run(call, (&source, [first.shape().cols, first.shape().rows]), |sampling| warp(&source, map, sampling))
    }

    /// The 2 by 3 matrix that turns by `angle` degrees anticlockwise about `center`, an (x, y), and scales.
    fn getRotationMatrix2D(call, center: [f64; 2], angle: f64, scale: f64) {
        // cv2 holds a point in float32.
        matrix(call, &pixfuse::rotation_matrix(center.map(|at| f64::from(at as f32)), angle, scale))
    }

    /// The 2 by 3 matrix that takes three points to three others.
    fn getAffineTransform(call, src: Arg, dst: Arg) {
        let found = pixfuse::affine_between(points(call, src)?, points(call, dst)?);
        matrix(call, &found)
    }

    /// The 3 by 3 matrix that takes four points to four others. It is found directly, whatever `solveMethod` says.
    fn getPerspectiveTransform(call, src: Arg, dst: Arg, solveMethod: i64 = 0) {
        let _ = solveMethod;
        let found = pixfuse::perspective_between(points(call, src)?, points(call, dst)?)?;
        matrix(call, &found)
    }
}
