//! Warping by nearest neighbours. Which is nearest depends on how Pillow rounds, and it has a
//! method each for general maps, upright ones, huge ones, and 16-bit pictures.

use super::{Matrix, corners, is_shift, project};
use crate::image::transform::picture::Picture;
use crate::image::{Mode, View};

/// Writes the pixels of `out` that come from inside `view`.
pub fn pick<const N: usize>(view: View, matrix: Matrix, out: &mut Picture) {
    let upright = matrix[0][1] == 0.0 && matrix[1][0] == 0.0;
    let small = (matrix.iter()).all(|&row| {
        corners(out.size, row)
            .iter()
            .all(|end| end.abs() < 32_768.0)
    });
    if is_shift(matrix) {
        shift::<N>(view, matrix[0][2], matrix[1][2], out);
    } else if view.mode == Mode::I16 {
        pick_in_perspective::<N>(view, matrix, [0.0, 0.0, 1.0], out);
    } else if upright {
        scale::<N>(view, matrix, out);
    } else if small {
        in_fixed_point::<N>(view, matrix, out);
    } else {
        let mut start = matrix.map(|[a, b, c]| c + b * 0.5 + a * 0.5);
        for row in out.rows_mut() {
            let [mut x, mut y] = start;
            for out in row.as_chunks_mut::<N>().0 {
                copy(view, index(x), index(y), out);
                (x, y) = (x + matrix[0][0], y + matrix[1][0]);
            }
            start = [start[0] + matrix[0][1], start[1] + matrix[1][1]];
        }
    }
}

/// As `pick`, with each position divided by the result of `depth`.
pub fn pick_in_perspective<const N: usize>(
    view: View,
    matrix: Matrix,
    depth: [f64; 3],
    out: &mut Picture,
) {
    for (y, row) in out.rows_mut().enumerate() {
        for (x, out) in row.as_chunks_mut::<N>().0.iter_mut().enumerate() {
            let at = |row| project(row, x as f64 + 0.5, y as f64 + 0.5);
            let [x, y] = matrix.map(|row| index(at(row) / at(depth)));
            copy(view, x, y, out);
        }
    }
}

#[inline]
fn copy<const N: usize>(view: View, x: i32, y: i32, out: &mut [u8; N]) {
    let (x, y) = (x as usize, y as usize);
    if x < view.size.width && y < view.size.height {
        out.copy_from_slice(&view.data[y * view.stride + x * N..][..N]);
    }
}

fn shift<const N: usize>(view: View, x: f64, y: f64, out: &mut Picture) {
    // The casts turn negative numbers into 0.
    for (row, y) in out
        .rows_mut()
        .skip(-y as usize)
        .zip(y as usize..view.size.height)
    {
        let from = view
            .row(y)
            .as_chunks::<N>()
            .0
            .get(x as usize..)
            .unwrap_or(&[]);
        let to = row
            .as_chunks_mut::<N>()
            .0
            .get_mut(-x as usize..)
            .unwrap_or(&mut []);
        let len = from.len().min(to.len());
        to[..len].copy_from_slice(&from[..len]);
    }
}

/// Every row of an upright map has the same columns.
fn scale<const N: usize>(view: View, matrix: Matrix, out: &mut Picture) {
    let inputs = |step: f64, offset: f64| {
        std::iter::successors(Some(offset + step * 0.5), move |at| Some(at + step))
            .map(|at| index(at) as usize)
    };
    let columns: Vec<_> = inputs(matrix[0][0], matrix[0][2])
        .take(out.size.width)
        .collect();
    for (row, y) in out.rows_mut().zip(inputs(matrix[1][1], matrix[1][2])) {
        if y < view.size.height {
            let pixels = view.row(y).as_chunks::<N>().0;
            for (out, &x) in row.as_chunks_mut::<N>().0.iter_mut().zip(&columns) {
                if let Some(pixel) = pixels.get(x) {
                    *out = *pixel;
                }
            }
        }
    }
}

fn in_fixed_point<const N: usize>(view: View, matrix: Matrix, out: &mut Picture) {
    let fixed = |value: f64| (value * 65_536.0 + 0.5).floor() as i32;
    let moved =
        |from: [i32; 2], by: [i32; 2]| [from[0].wrapping_add(by[0]), from[1].wrapping_add(by[1])];
    let [across, down] = [0, 1].map(|axis| matrix.map(|row| fixed(row[axis])));
    let mut start = matrix.map(|[a, b, c]| fixed(c + a * 0.5 + b * 0.5));
    for row in out.rows_mut() {
        #[cfg(target_arch = "x86_64")]
        let (row, mut at) = super::avx2::pick_leading::<N>(view, start, across, row);
        #[cfg(not(target_arch = "x86_64"))]
        let mut at = start;
        for out in row.as_chunks_mut::<N>().0 {
            copy(view, at[0] >> 16, at[1] >> 16, out);
            at = moved(at, across);
        }
        start = moved(start, down);
    }
}

fn index(at: f64) -> i32 {
    if at >= 0.0 { at as i32 } else { -1 }
}
