//! Fourier transforms.

use crate::call::{Arg, Call, Object, OptionalArg, functions};
use crate::codes::{OFF, Switch};
use crate::error::{Result, lack, refuse};
use pixfuse::Dft;

const INVERSE: i64 = 1;
const SCALE: i64 = 2;
const ROWS: i64 = 4;
const COMPLEX_OUTPUT: i64 = 16;
const REAL_OUTPUT: i64 = 32;
const COMPLEX_INPUT: i64 = 64;

fn fourier(call: &mut Call, src: Arg, dst: OptionalArg, flags: i64, nonzero_rows: i64) -> Result<Object> {
    let (image, has) = (call.image(src)?, |flag: i64| flags & flag != 0);
    if has(!(INVERSE | SCALE | ROWS | COMPLEX_OUTPUT | REAL_OUTPUT | COMPLEX_INPUT)) {
        lack!("dft: the flags {flags}");
    }
    if has(COMPLEX_INPUT) && image.shape().channels != 2 {
        refuse!("dft: DFT_COMPLEX_INPUT needs two channels, not {}", image.shape().channels);
    }
    let options = Dft {
        inverse: has(INVERSE),
        scale: has(SCALE),
        rows: has(ROWS),
        complex_output: has(COMPLEX_OUTPUT),
        real_output: has(REAL_OUTPUT),
        nonzero_rows: nonzero_rows.max(0) as usize,
    };
    let result = call.compute(|| image.dft(options))?;
    call.output(result, dst)
}

functions! {
    /// The discrete Fourier transform of any size, as the `DFT_` flags say. It is computed at once, on the host.
    fn dft(call, src: Arg, dst: OptionalArg = None, flags: i64 = 0, nonzeroRows: i64 = 0) {
        fourier(call, src, dst, flags, nonzeroRows)
    }

    /// `dft` with `DFT_INVERSE`. Neither direction scales without `DFT_SCALE`.
    fn idft(call, src: Arg, dst: OptionalArg = None, flags: i64 = 0, nonzeroRows: i64 = 0) {
        fourier(call, src, dst, flags | INVERSE, nonzeroRows)
    }

    /// The product of two spectra, complex or packed; with `conjB`, of `a` and the conjugate of `b`.
    fn mulSpectrums(call, a: Arg, b: Arg, flags: i64, c: OptionalArg = None, conjB: Switch = OFF) {
        let result = call.image(a)?.mul_spectrums(&call.image(b)?, flags & ROWS != 0, conjB.0)?;
        call.output(result, c)
    }

    /// The least product of twos, threes and fives that is at least `vecsize`, or -1.
    fn getOptimalDFTSize(call, vecsize: i64) {
        let size = usize::try_from(vecsize).ok().and_then(|size| pixfuse::optimal_dft_size(size).ok());
        call.value(size.map_or(-1, |size| size as i64))
    }
}
