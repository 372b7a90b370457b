//! The functions on images, under cv2's names. They only translate: checks and results are the library's.

mod arithmetic;
mod color;
mod effects;
mod files;
mod filters;
mod geometry;
mod histograms;
mod layout;
mod math;
mod spectra;
mod statistics;

use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    arithmetic::register(module)?;
    color::register(module)?;
    effects::register(module)?;
    files::register(module)?;
    filters::register(module)?;
    geometry::register(module)?;
    histograms::register(module)?;
    module.add_class::<histograms::Equalizer>()?;
    layout::register(module)?;
    math::register(module)?;
    spectra::register(module)?;
    statistics::register(module)
}
