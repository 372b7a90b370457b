//! Look-up tables.

use super::build::{self, Value, apply};
use super::convert::cast;
use crate::error::{Result, ensure};
use crate::formula::{Formula, formula};
use crate::graph::{Node, Op};
use crate::shape::{BATCH, CHANNELS, COLS, IndexMap, MAX_PLANES, ROWS};
use crate::{DType, Image};
use smallvec::smallvec;

formula! {
    Interleaved[] "lut" cost 3 |[entry, channel]: [i32; 2], channels: i32| -> i32 {
        entry * channels + channel
    }
}

/// Looks up unsigned integers of up to 32 bits in a row of entries, with one channel or up to four.
pub(crate) fn look_up(indices: &Value, table: &Value) -> Result<Value> {
    Node::record(Op::Lookup, smallvec![indices.clone(), table.clone()], indices.dims, table.dtype)
}

impl<'a> Image<'a> {
    /// Replaces each element by its entry in a table: OpenCV's `LUT`.
    ///
    /// The table is one row or column of 256 entries for an 8-bit image, or 65,536 for a 16-bit one, and its type is
    /// the result's. It has one channel for all, or one for each. The index is the unsigned bit pattern: `-1i8` takes
    /// entry 255.
    ///
    /// ```
    /// # use pixfuse::Image;
    /// let squares = Image::from_vec((0..=255u16).map(|x| x * x).collect(), (1, 256))?;
    /// assert_eq!(Image::from_slice(&[3u8, 255], (1, 2))?.lut(&squares)?.to_vec::<u16>()?, [9, 65025]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn lut(&self, table: &Image<'a>) -> Result<Image<'a>> {
        let (indices, entries) = (self.value()?, table.value()?);
        let (dtype, channels, shape) = (indices.dtype, indices.dims[CHANNELS], table.shape());
        ensure!(dtype.is_small_integer(), "lut: the image must hold 8- or 16-bit integers, not {dtype}");
        let count = 1 << (8 * dtype.size());
        let is_line = shape.batch == 1 && [[1, count], [count, 1]].contains(&[shape.rows, shape.cols]);
        ensure!(is_line, "lut: a table for {dtype} is one row or column of {count} entries, not {shape}");
        ensure!(
            [1, channels].contains(&shape.channels),
            "lut: a table for {channels} channels has 1 or as many, not {}",
            shape.channels
        );
        let order = if shape.rows == 1 { [BATCH, ROWS, COLS, CHANNELS] } else { [BATCH, COLS, ROWS, CHANNELS] };
        let entries = entries.view(IndexMap::permutation(order), [1, 1, count, shape.channels])?;
        if shape.channels <= MAX_PLANES {
            return self.result(look_up(&indices, &entries)?);
        }
        // With many channels the tables are read as one, channel by channel within each entry.
        let unsigned = cast(&cast(&indices, if dtype.size() == 1 { DType::U8 } else { DType::U16 })?, DType::I32)?;
        ensure!(count * channels <= crate::shape::MAX_EXTENT, "lut: a table of {channels} channels is too large");
        let positions =
            apply(Interleaved::with(channels as i32), &[&unsigned, &build::position(indices.dims, CHANNELS)?])?;
        self.result(look_up(&positions, &build::reshape(&entries, [1, 1, count * channels, 1])?)?)
    }
}
