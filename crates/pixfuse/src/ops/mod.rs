//! The operations. Each module holds its argument checks, its formulas and its documentation; no back end knows them.

mod arithmetic;
mod bilateral;
pub(crate) mod build;
mod color;
mod convert;
mod filter;
mod gaussian;
mod histogram;
mod layout;
mod linear;
mod logic;
mod lut;
mod math;
mod noise;
pub mod numpy;
mod operand;
mod random;
mod reducers;
mod resize;
mod spectra;
mod statistics;
mod testcard;
mod tone;

pub use arithmetic::{Arithmetic, arithmetic};
pub use bilateral::{Bilateral, BilateralWindow, ColorDistance};
pub use color::{ChannelOrder, GrayMethod, Modulate, ModulateSpace};
pub use gaussian::GaussianBlur;
pub use layout::{Flip, Margins, Rotation, hconcat, merge, mix_channels, vconcat};
pub use logic::{Bitwise, Comparison, bitwise, compare};
pub use math::AngleUnit;
pub use noise::{Noise, NoiseKind};
pub use operand::{Operand, Scalar};
pub use random::{draw_seed, set_seed};
pub use resize::{Interpolation, ResizeTo};
pub use spectra::{Dft, optimal_dft_size};
pub use statistics::{Extremes, Norm, Normalize, Reduce};
