//! The operations that come from ImageMagick and ArrayFire.

use super::math::seed_of;
use crate::call::{Arg, OptionalArg, functions};
use crate::codes::count;
use pixfuse::{Bilateral, Modulate, Noise};

functions! {
    /// Adds one of ImageMagick's kinds of noise, named in any case: Uniform, Gaussian, Multiplicative, Impulse,
    /// Laplacian, Poisson or Random.
    ///
    /// `channels` are indices, by default all but alpha. Equal seeds give equal noise on every device.
    fn addNoise(
        call, src: Arg, kind: &str, attenuate: f64 = 1.0, seed: OptionalArg = None, channels: Option<Vec<i64>> = None,
        dst: OptionalArg = None,
    ) {
        let channels = channels.map(|all| all.into_iter().map(|channel| count("a channel", channel)).collect());
        let seed = seed.map(seed_of).transpose()?;
        let noise = Noise { kind: kind.parse()?, attenuate, seed, channels: channels.transpose()? };
        let result = call.image(src)?.add_noise(&noise)?;
        call.output(result, dst)
    }

    /// ImageMagick's `-modulate`, in percent. A hue of 0 or 200 turns colours by 180 degrees.
    ///
    /// `order` is "bgr" or "rgb", and `space` is "HSL", "HSB", "HWB" or "HCL".
    fn modulate(
        call, src: Arg, brightness: f64 = 100.0, saturation: f64 = 100.0, hue: f64 = 100.0, order: &str = "bgr",
        space: &str = "HSL", dst: OptionalArg = None,
    ) {
        let options = Modulate { brightness, saturation, hue, space: space.parse()?, order: order.parse()? };
        let result = call.image(src)?.modulate(options)?;
        call.output(result, dst)
    }

    /// ImageMagick's `-grayscale`: one gray channel, and alpha if there is one.
    ///
    /// The methods are Rec709Luma, Rec601Luma, Rec709Luminance, Rec601Luminance, Average, Brightness, Lightness, RMS
    /// and MS.
    fn grayscale(call, src: Arg, method: &str = "Rec709Luma", order: &str = "bgr", dst: OptionalArg = None) {
        let result = call.image(src)?.grayscale(method.parse()?, order.parse()?)?;
        call.output(result, dst)
    }

    /// ArrayFire's bilateral filter: a square window, each channel alone, and an unrounded float result.
    fn bilateral(call, src: Arg, spatial_sigma: f64, chromatic_sigma: f64, dst: OptionalArg = None) {
        let result = call.image(src)?.bilateral(Bilateral::arrayfire(spatial_sigma, chromatic_sigma))?;
        call.output(result, dst)
    }
}
