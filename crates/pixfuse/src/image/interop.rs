//! Conversions to and from the `image` and `ndarray` crates.

#[cfg(feature = "image")]
mod with_image {
    use crate::error::ensure;
    use crate::{Element, Error, Image, Result};
    use image::{ImageBuffer, Pixel};

    fn shape<P: Pixel>((width, height): (u32, u32)) -> (usize, usize, usize) {
        (height as usize, width as usize, P::CHANNEL_COUNT.into())
    }

    /// Borrows the pixels.
    ///
    /// ```
    /// let photo = image::RgbImage::from_pixel(4, 2, image::Rgb([10, 20, 250]));
    /// let brighter = pixfuse::Image::try_from(&photo)?.add(10.0)?;
    /// assert_eq!(image::RgbImage::try_from(&brighter)?[(3, 1)].0, [20, 30, 255]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    impl<'a, P: Pixel<Subpixel: Element>> TryFrom<&'a ImageBuffer<P, Vec<P::Subpixel>>> for Image<'a> {
        type Error = Error;

        fn try_from(buffer: &'a ImageBuffer<P, Vec<P::Subpixel>>) -> Result<Self> {
            let (rows, cols, channels) = shape::<P>(buffer.dimensions());
            Image::from_slice(&buffer.as_raw()[..rows * cols * channels], (rows, cols, channels))
        }
    }

    /// Takes the pixels over.
    impl<P: Pixel<Subpixel: Element>> TryFrom<ImageBuffer<P, Vec<P::Subpixel>>> for Image<'static> {
        type Error = Error;

        fn try_from(buffer: ImageBuffer<P, Vec<P::Subpixel>>) -> Result<Self> {
            let (rows, cols, channels) = shape::<P>(buffer.dimensions());
            let mut pixels = buffer.into_raw();
            pixels.truncate(rows * cols * channels);
            Image::from_vec(pixels, (rows, cols, channels))
        }
    }

    /// Computes the image. Fails for a batch, or if the element type or the channel count differs.
    impl<P: Pixel<Subpixel: Element>> TryFrom<&Image<'_>> for ImageBuffer<P, Vec<P::Subpixel>> {
        type Error = Error;

        fn try_from(image: &Image) -> Result<Self> {
            let shape = image.shape();
            let fits = shape.batch == 1 && shape.channels == usize::from(P::CHANNEL_COUNT);
            ensure!(fits, "a {shape} image is not one picture of {} pixels", P::COLOR_MODEL);
            Ok(ImageBuffer::from_raw(shape.cols as u32, shape.rows as u32, image.to_vec()?).expect("the sizes agree"))
        }
    }
}

#[cfg(feature = "ndarray")]
mod with_ndarray {
    use crate::error::{ensure, invalid};
    use crate::raw::{self, RawView};
    use crate::{Device, Element, Error, Image, Result};
    use ndarray::{Array, ArrayView, ArrayViewMut, Dimension, IxDyn};

    fn raw_view<T: Element>(start: *const T, extents: &[usize], strides: &[isize]) -> Result<RawView> {
        let (start, rank) = (start.cast_mut().cast(), extents.len());
        ensure!(rank <= 4, "an image has at most 4 axes, not {rank}");
        let extents = std::array::from_fn(|axis| extents.get(axis).copied().unwrap_or(1));
        let strides = std::array::from_fn(|axis| {
            strides.get(axis).map_or(0, |stride| stride.wrapping_mul(size_of::<T>() as isize))
        });
        Ok(RawView { start, dtype: T::DTYPE, device: Device::Cpu, rank, extents, strides })
    }

    /// Borrows a view of any layout, with the axes of [`Image::rank`].
    ///
    /// ```
    /// let array = ndarray::array![[1u8, 2], [3, 4]];
    /// let doubled = pixfuse::Image::try_from(array.t())?.multiply(2.0)?;
    /// assert_eq!(ndarray::Array2::<u8>::try_from(&doubled)?, ndarray::array![[2, 6], [4, 8]]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    impl<'a, T: Element, D: Dimension> TryFrom<ArrayView<'a, T, D>> for Image<'a> {
        type Error = Error;

        fn try_from(array: ArrayView<'a, T, D>) -> Result<Self> {
            // SAFETY: the view borrows its elements for `'a`.
            unsafe { raw::borrow(&raw_view(array.as_ptr(), array.shape(), array.strides())?) }
        }
    }

    /// Computes the image. Fails if the element type differs, or the image cannot be seen with that many axes.
    impl<T: Element, D: Dimension> TryFrom<&Image<'_>> for Array<T, D> {
        type Error = Error;

        fn try_from(image: &Image) -> Result<Self> {
            let extents: Vec<usize> = image.with_rank(D::NDIM.unwrap_or(image.rank()))?.extents().collect();
            let array = Array::from_shape_vec(IxDyn(&extents), image.to_vec()?).and_then(Array::into_dimensionality);
            array.map_err(|error| invalid!("{error}"))
        }
    }

    impl Image<'_> {
        /// Computes the image straight into a view of the same shape and type, of any layout.
        pub fn write_to_array<T: Element, D: Dimension>(&self, mut array: ArrayViewMut<T, D>) -> Result<()> {
            let view = raw_view(array.as_mut_ptr(), array.shape(), array.strides())?;
            // SAFETY: the view is borrowed mutably for the call.
            unsafe { raw::write(self.device(), &[(self, view)]) }
        }
    }
}
