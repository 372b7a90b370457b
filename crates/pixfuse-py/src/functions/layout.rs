//! Functions that only move pixels.

use crate::call::{Arg, Call, Input, Object, OptionalArg, functions};
use crate::codes::{border, count};
use crate::error::{Result, refuse};
use crate::operand::Family;
use pixfuse::{Flip, Image, Margins, Rotation};
use pyo3::prelude::*;

type Join = fn(&[&Input]) -> pixfuse::Result<Input>;

fn join(call: &mut Call, join: Join, list: Arg, dst: OptionalArg) -> Result<Object> {
    let images = call.images(list)?;
    call.output(join(&images.iter().collect::<Vec<_>>())?, dst)
}

functions! {
    /// Copies `src` where `mask` is not zero. Elsewhere `dst` keeps its values, and a new image is 0.
    fn copyTo(call, src: Arg, mask: OptionalArg, dst: OptionalArg = None) {
        let result = call.image(src)?.copy()?;
        call.masked_output(result, dst, mask)
    }

    /// Sets `dst` to a colour where `mask` is not zero, in place. This is OpenCV's `Mat::setTo`, which cv2 lacks.
    fn setTo(call, dst: Arg, value: Arg, mask: OptionalArg = None) {
        let colour = call.scalar(value, Family::Logic)?;
        call.update(dst, mask, |old| Ok(Image::filled(old.shape(), old.dtype(), colour)?))
    }

    /// Sets the diagonal to `s`, by default (1, 0, 0, 0), and the rest to 0, in place.
    fn setIdentity(call, mtx: Arg, s: OptionalArg = None) {
        let colour = if s.is_some() { call.colour(s)? } else { [1.0, 0.0, 0.0, 0.0] };
        call.update(mtx, None, |old| Ok(Image::identity(old.shape(), old.dtype(), colour)?))
    }

    /// Adds a border, which may be wider than the image.
    fn copyMakeBorder(
        call, src: Arg, top: i64, bottom: i64, left: i64, right: i64, borderType: i64, dst: OptionalArg = None,
        value: OptionalArg = None,
    ) {
        let margins = Margins {
            top: count("top", top)?,
            bottom: count("bottom", bottom)?,
            left: count("left", left)?,
            right: count("right", right)?,
        };
        let result = call.image(src)?.pad(margins, border(borderType, call.colour(value)?)?)?;
        call.output(result, dst)
    }

    /// The mirror image: code 0 reverses the rows, a positive one the columns, and a negative one both.
    fn flip(call, src: Arg, flipCode: i64, dst: OptionalArg = None) {
        let flip = match flipCode {
            0 => Flip::Vertical,
            1.. => Flip::Horizontal,
            _ => Flip::Both,
        };
        let image = call.image(src)?;
        call.output(image.flip(flip)?, dst)
    }

    /// Turns the image by right angles, as one of the `ROTATE_` constants says.
    fn rotate(call, src: Arg, rotateCode: i64, dst: OptionalArg = None) {
        let rotation = match rotateCode {
            0 => Rotation::Clockwise90,
            1 => Rotation::Half,
            2 => Rotation::Anticlockwise90,
            _ => refuse!("rotate: {rotateCode} is none of the ROTATE_ constants"),
        };
        let result = call.image(src)?.rotate(rotation)?;
        call.output(result, dst)
    }

    /// Swaps rows and columns, keeping pixels whole.
    fn transpose(call, src: Arg, dst: OptionalArg = None) {
        let result = call.image(src)?.transpose()?;
        call.output(result, dst)
    }

    /// A tuple of one image for each channel.
    fn split(call, m: Arg, mv: OptionalArg = None) {
        let targets = mv.map(|list| list.try_iter()?.collect::<PyResult<Vec<_>>>()).transpose()?.unwrap_or_default();
        let planes = call.image(m)?.split()?;
        call.outputs(planes.into_iter().zip(targets.iter().map(Some).chain(std::iter::repeat(None))))
    }

    /// The channels of several images of one size and type, in order.
    fn merge(call, mv: Arg, dst: OptionalArg = None) {
        join(call, pixfuse::merge, mv, dst)
    }

    /// Images side by side.
    fn hconcat(call, src: Arg, dst: OptionalArg = None) {
        join(call, pixfuse::hconcat, src, dst)
    }

    /// Images one below another.
    fn vconcat(call, src: Arg, dst: OptionalArg = None) {
        join(call, pixfuse::vconcat, src, dst)
    }

    /// Copies channels of the list `src` into channels of the list `dst`, in place.
    ///
    /// `fromTo` holds pairs of channels, numbered across each list. A negative source writes zeros.
    fn mixChannels(call, src: Arg, dst: Arg, fromTo: Vec<i64>) {
        let (pairs, []) = fromTo.as_chunks() else { refuse!("mixChannels: fromTo must hold pairs of channels") };
        let pair = |&[from, to]: &[i64; 2]| Ok((usize::try_from(from).ok(), count("a target channel", to)?));
        let pairs = pairs.iter().map(pair).collect::<Result<Vec<_>>>()?;
        let targets = dst.try_iter()?.collect::<PyResult<Vec<_>>>()?;
        let sources = call.images(src)?;
        let results = targets.iter().map(|target| Ok(call.image(target)?.copy()?)).collect::<Result<Vec<_>>>()?;
        call.compute(|| {
            pixfuse::mix_channels(&sources.iter().collect::<Vec<_>>(), &results.iter().collect::<Vec<_>>(), &pairs)
        })?;
        call.outputs(results.into_iter().zip(targets.iter().map(Some)))
    }

    /// Channel `coi` as an image of its own.
    fn extractChannel(call, src: Arg, coi: i64, dst: OptionalArg = None) {
        let result = call.image(src)?.channel(count("coi", coi)?)?.copy()?;
        call.output(result, dst)
    }

    /// Writes a one-channel image into channel `coi` of `dst`, in place.
    fn insertChannel(call, src: Arg, dst: Arg, coi: i64) {
        let (plane, channel) = (call.image(src)?, count("coi", coi)?);
        call.update(dst, None, |old| {
            let (fitting, mut planes) = (old.channel(channel)?, old.split()?);
            if (plane.shape(), plane.dtype()) != (fitting.shape(), fitting.dtype()) {
                refuse!("insertChannel: {plane:?} is not one channel of {old:?}");
            }
            planes[channel] = plane;
            Ok(pixfuse::merge(&planes.iter().collect::<Vec<_>>())?)
        })
    }

    /// The image tiled `ny` times down and `nx` times across.
    fn repeat(call, src: Arg, ny: i64, nx: i64, dst: OptionalArg = None) {
        let result = call.image(src)?.repeat(count("ny", ny)?, count("nx", nx)?)?;
        call.output(result, dst)
    }
}
