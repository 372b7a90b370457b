//! Filters and resizing.

use crate::call::{Arg, OptionalArg, functions};
use crate::codes::{BORDER_DEFAULT, border};
use crate::error::{lack, refuse};
use pixfuse::{Bilateral, Interpolation, ResizeTo};

const INTER_LINEAR: i64 = 1;

functions! {
    /// Blurs with a Gaussian. A size of 0 is derived from its sigma, and a sigma of 0 from its size.
    fn GaussianBlur(
        call, src: Arg, ksize: Option<[i64; 2]>, sigmaX: f64, dst: OptionalArg = None, sigmaY: f64 = 0.0,
        borderType: i64 = BORDER_DEFAULT, hint: i64 = 0,
    ) {
        // The hint only allows an approximation.
        let _ = hint;
        let size = ksize.unwrap_or_default().map(|side| side.max(0) as usize);
        let options = pixfuse::GaussianBlur { size, sigma: [sigmaX, sigmaY], border: border(borderType, [0.0; 4])? };
        let result = call.image(src)?.gaussian_blur(options)?;
        call.output(result, dst)
    }

    /// Smooths while keeping edges, over a disc of diameter `d`; 0 derives one from `sigmaSpace`.
    fn bilateralFilter(
        call, src: Arg, d: i64, sigmaColor: f64, sigmaSpace: f64, dst: OptionalArg = None,
        borderType: i64 = BORDER_DEFAULT,
    ) {
        let border = border(borderType, [0.0; 4])?;
        let options = Bilateral { border, ..Bilateral::opencv(d.max(0) as usize, sigmaColor, sigmaSpace) };
        let result = call.image(src)?.bilateral(options)?;
        call.output(result, dst)
    }

    /// Resizes to `dsize`, a (width, height), or by the factors `fx` and `fy` if that is `None` or (0, 0).
    fn resize(
        call, src: Arg, dsize: Option<[i64; 2]>, dst: OptionalArg = None, fx: f64 = 0.0, fy: f64 = 0.0,
        interpolation: i64 = INTER_LINEAR,
    ) {
        let interpolation = match interpolation {
            INTER_LINEAR => Interpolation::Linear,
            0 => lack!("resize: INTER_NEAREST"),
            2 => lack!("resize: INTER_CUBIC"),
            3 => lack!("resize: INTER_AREA"),
            4 => lack!("resize: INTER_LANCZOS4"),
            5 => lack!("resize: INTER_LINEAR_EXACT"),
            6 => lack!("resize: INTER_NEAREST_EXACT"),
            _ => refuse!("resize: {interpolation} is none of the INTER_ constants"),
        };
        let to = match dsize {
            Some([across, down]) if across > 0 && down > 0 => ResizeTo::Size { width: across as _, height: down as _ },
            _ => ResizeTo::Factors { across: fx, down: fy },
        };
        let result = call.image(src)?.resize(to, interpolation)?;
        call.output(result, dst)
    }
}
