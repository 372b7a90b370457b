//! Small matrices of weights: convolution kernels and structuring elements.

use super::filter::check_window;
use crate::error::{Result, ensure};
use crate::shape::check_size;

/// The weights of a filter, or the cells of a structuring element, with the cell that lies on the output pixel.
#[derive(Clone, Debug, PartialEq)]
pub struct Kernel {
    size: [usize; 2],
    anchor: [usize; 2],
    values: Vec<f64>,
}

/// The shapes that [`Kernel::shaped`] draws.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum KernelShape {
    Rectangle,
    /// The anchor's row and column.
    Cross,
    Ellipse,
    Diamond,
}

/// The given (x, y) cell of a window of (width, height), or else its middle. Fails if it is outside.
pub(super) fn anchor_in(name: &str, size: [usize; 2], anchor: Option<[usize; 2]>) -> Result<[usize; 2]> {
    let anchor = anchor.unwrap_or(size.map(|side| side / 2));
    ensure!(!size.contains(&0), "{name}: a {}x{} window is empty", size[0], size[1]);
    ensure!(
        anchor[0] < size[0] && anchor[1] < size[1],
        "{name}: the anchor {anchor:?} is outside a window of {size:?}"
    );
    Ok(anchor)
}

impl Kernel {
    /// A kernel of (width, height) from its values, row by row, anchored at `anchor`, an (x, y), or else at its middle.
    pub fn new(size: [usize; 2], anchor: Option<[usize; 2]>, values: Vec<f64>) -> Result<Kernel> {
        let anchor = anchor_in("kernel", size, anchor)?;
        check_size([1, size[1], size[0], 1])?;
        ensure!(values.len() == size[0] * size[1], "kernel: {} values do not fill {size:?}", values.len());
        Ok(Kernel { size, anchor, values })
    }

    /// Ones inside a shape and zeros around it: OpenCV's `getStructuringElement`.
    ///
    /// ```
    /// # use pixfuse::{Kernel, KernelShape};
    /// let cross = Kernel::shaped(KernelShape::Cross, [3, 3], None)?;
    /// assert_eq!(cross.values(), [0.0, 1.0, 0.0, 1.0, 1.0, 1.0, 0.0, 1.0, 0.0]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn shaped(shape: KernelShape, size: [usize; 2], anchor: Option<[usize; 2]>) -> Result<Kernel> {
        let (anchor, [a, b]) = (anchor_in("kernel", size, anchor)?, size.map(|side| side / 2));
        check_window("kernel", [b, a])?;
        let around_middle = |reach: usize| a.saturating_sub(reach)..size[0].min(a + reach + 1);
        let mut values = vec![0.0; size[0] * size[1]];
        for (y, row) in values.chunks_exact_mut(size[0]).enumerate() {
            let inside = match shape {
                KernelShape::Cross if y != anchor[1] => anchor[0]..anchor[0] + 1,
                KernelShape::Rectangle | KernelShape::Cross => 0..size[0],
                KernelShape::Diamond => around_middle(b - y.abs_diff(b)),
                KernelShape::Ellipse => {
                    let height = if b == 0 { 0.0 } else { (b * b - y.abs_diff(b).pow(2)) as f64 / (b * b) as f64 };
                    around_middle((a as f64 * height.sqrt()).round_ties_even() as usize)
                }
            };
            row[inside].fill(1.0);
        }
        Ok(Kernel { size, anchor, values })
    }

    /// The width and the height.
    pub fn size(&self) -> [usize; 2] {
        self.size
    }

    /// The values, row by row.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    pub(super) fn anchor(&self) -> [usize; 2] {
        self.anchor
    }

    pub(super) fn map(&self, change: impl Fn(f64) -> f64) -> Kernel {
        Kernel { values: self.values.iter().map(|&value| change(value)).collect(), ..*self }
    }

    /// The cells that are not zero: how far down and right of the anchor each lies, and its value.
    pub(super) fn taps(&self, name: &str) -> Result<(Vec<[i32; 2]>, Vec<f64>)> {
        check_window(name, [self.size[1] / 2, self.size[0] / 2])?;
        let ([x, y], width) = (self.anchor.map(|at| at as i32), self.size[0]);
        let cells = self.values.iter().enumerate().filter(|(_, value)| **value != 0.0);
        Ok(cells.map(|(cell, &value)| ([(cell / width) as i32 - y, (cell % width) as i32 - x], value)).unzip())
    }
}
