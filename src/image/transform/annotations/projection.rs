//! Rotations, other affine maps and perspective, as annotations follow them.

use crate::image::Size;

type Matrix = [[f64; 3]; 3];

#[derive(Clone, Copy)]
pub struct Projection {
    /// From a point of the output to one of the input, in homogeneous coordinates.
    pub to_input: Matrix,
    /// Whether the output has grown to hold the whole input.
    pub expands: bool,
}

impl Projection {
    // An affine map's last row is written out, never computed.
    #[allow(clippy::float_cmp)]
    fn is_affine(&self) -> bool {
        self.to_input[2] == [0.0, 0.0, 1.0]
    }

    /// The map from points of the input to points of the output. `round` gives the precision.
    pub fn forward(&self, round: impl Fn(f64) -> f64) -> impl Fn([f64; 2]) -> [f64; 2] {
        let at = |row: usize, column: usize| self.to_input[row % 3][column % 3];
        let cofactor = |row: usize, column: usize| {
            at(row + 1, column + 1) * at(row + 2, column + 2)
                - at(row + 1, column + 2) * at(row + 2, column + 1)
        };
        let inverse: Matrix = std::array::from_fn(|row| {
            std::array::from_fn(|column| round(cofactor(column, row) / cofactor(2, 2)))
        });
        move |[x, y]| {
            let [x, y, depth] = inverse.map(|[a, b, c]| round(round(round(x * a) + y * b) + c));
            [round(x / depth), round(y / depth)]
        }
    }

    /// For a pixel of the output, the place of the nearest one of the input, if that lies inside.
    /// The arithmetic is that of torch's `grid_sample`, which decides the pixels near a tie.
    pub fn nearest(&self, from: Size, to: Size) -> impl Fn(usize, usize) -> Option<usize> {
        let halves = |size: Size| [size.width as f64 * 0.5, size.height as f64 * 0.5];
        let (half, middle, is_affine) = (halves(from), halves(to), self.is_affine());
        // torch counts an affine map's points from the middle, and a perspective's from the corner.
        let origin = if is_affine { middle } else { [0.0; 2] };
        let rows = [0, 1].map(|axis| {
            let [a, b, c] = self.to_input[axis];
            let shift =
                a * origin[0] + b * origin[1] + c - if is_affine { half[axis] } else { 0.0 };
            [a, b, shift].map(|entry| entry as f32 / half[axis] as f32)
        });
        let depth = self.to_input[2].map(|entry| entry as f32);
        move |x, y| {
            let [x, y] = [(x, 0), (y, 1)].map(|(at, axis)| at as f32 + 0.5 - origin[axis] as f32);
            let project = |[a, b, c]: [f32; 3]| y.mul_add(b, x * a) + c;
            let [column, row] = [0, 1].map(|axis| {
                let mut unit = project(rows[axis]);
                if !is_affine {
                    unit = unit / project(depth) - 1.0;
                }
                ((unit + 1.0).mul_add(half[axis] as f32, -0.5)).round_ties_even()
            });
            let is_inside = (0.0..from.width as f32).contains(&column)
                && (0.0..from.height as f32).contains(&row);
            is_inside.then(|| row as usize * from.width + column as usize)
        }
    }
}
