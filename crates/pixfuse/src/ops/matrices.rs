//! The matrices of affine and perspective transforms, row by row.

use crate::error::{Result, ensure};

/// Takes (x, y, 1) to (x, y).
pub type Affine = [f64; 6];

/// Takes (x, y, 1) to (x·w, y·w, w).
pub type Perspective = [f64; 9];

/// Turns anticlockwise about `centre`, an (x, y), and scales: OpenCV's `getRotationMatrix2D`.
pub fn rotation_matrix([x, y]: [f64; 2], degrees: f64, scale: f64) -> Affine {
    let (sin, cos) = (degrees.to_radians().sin() * scale, degrees.to_radians().cos() * scale);
    [cos, sin, (1.0 - cos) * x - sin * y, -sin, cos, sin * x + (1.0 - cos) * y]
}

/// The transform that takes three points to three others: OpenCV's `getAffineTransform`.
/// As there, it is all zeros if the first three lie on a line.
///
/// ```
/// let shift = pixfuse::affine_between([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]], [[5.0, 0.0], [6.0, 0.0], [5.0, 1.0]]);
/// assert_eq!(shift, [1.0, 0.0, 5.0, 0.0, 1.0, 0.0]);
/// ```
pub fn affine_between(from: [[f64; 2]; 3], to: [[f64; 2]; 3]) -> Affine {
    let all = product(as_columns(to), inverse(as_columns(from)));
    std::array::from_fn(|at| all[at] + 0.0)
}

/// The transform that takes four points to four others: OpenCV's `getPerspectiveTransform`.
/// Fails if three of the first four lie on a line.
pub fn perspective_between(from: [[f64; 2]; 4], to: [[f64; 2]; 4]) -> Result<Perspective> {
    // Takes the three axes to the first three points, and their sum to the fourth.
    let from_axes = |[a, b, c, [x, y]]: [[f64; 2]; 4]| {
        let (columns, undo) = (as_columns([a, b, c]), inverse(as_columns([a, b, c])));
        std::array::from_fn(|at| columns[at] * (undo[at % 3 * 3] * x + undo[at % 3 * 3 + 1] * y + undo[at % 3 * 3 + 2]))
    };
    let undo = inverse(from_axes(from));
    ensure!(undo != [0.0; 9], "perspective_between: three of the points {from:?} lie on a line");
    let matrix = product(from_axes(to), undo);
    Ok(if matrix[8] == 0.0 { matrix } else { matrix.map(|value| value / matrix[8]) })
}

/// The transform that undoes another, or zeros if none does: OpenCV's `invertAffineTransform`.
pub fn invert_affine([a, b, c, d, e, f]: Affine) -> Affine {
    let all = inverse([a, b, c, d, e, f, 0.0, 0.0, 1.0]);
    std::array::from_fn(|at| all[at])
}

fn as_columns(points: [[f64; 2]; 3]) -> Perspective {
    std::array::from_fn(|at| points[at % 3].get(at / 3).copied().unwrap_or(1.0))
}

fn product(a: Perspective, b: Perspective) -> Perspective {
    std::array::from_fn(|at| (0..3).map(|k| a[at / 3 * 3 + k] * b[k * 3 + at % 3]).sum())
}

/// Zeros if there is none.
pub(super) fn inverse(matrix: Perspective) -> Perspective {
    let cell = |row: usize, col: usize| matrix[row % 3 * 3 + col % 3];
    let cofactor =
        |row, col| cell(row + 1, col + 1) * cell(row + 2, col + 2) - cell(row + 1, col + 2) * cell(row + 2, col + 1);
    let determinant: f64 = (0..3).map(|col| cell(0, col) * cofactor(0, col)).sum();
    std::array::from_fn(|at| if determinant == 0.0 { 0.0 } else { cofactor(at % 3, at / 3) / determinant })
}
