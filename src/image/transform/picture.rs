//! Pixels between two operations.

use crate::error::{Error, Result};
use crate::image::scratch::Scratch;
use crate::image::{Mode, Size, View};

const MAX_SIDE: usize = 1 << 24;
const MAX_AREA: usize = 1 << 30;

/// Refuses sizes that are empty or absurd before anything is allocated for them.
pub fn check_size(size: Size) -> Result<Size> {
    let Size { width, height } = size;
    let sides = 1..=MAX_SIDE;
    if sides.contains(&width) && sides.contains(&height) && size.area() <= MAX_AREA {
        return Ok(size);
    }
    Err(Error::Value(format!(
        "a transform needs height and width from 1 to {MAX_SIDE} and at most {MAX_AREA} pixels, \
         not ({height}, {width})"
    )))
}

/// Which ways a picture is mirrored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flips {
    pub horizontal: bool,
    pub vertical: bool,
}

impl Flips {
    /// The same flips, seen from the other side of a transpose.
    pub fn transposed(self) -> Self {
        Self {
            horizontal: self.vertical,
            vertical: self.horizontal,
        }
    }

    /// The row of `view` that is shown at `y`.
    #[inline]
    pub fn row<'a>(self, view: &View<'a>, y: usize) -> &'a [u8] {
        let y = if self.vertical {
            view.size.height - 1 - y
        } else {
            y
        };
        view.row(y)
    }
}

pub struct Picture {
    pub data: Scratch<u8>,
    pub size: Size,
    pub stride: usize,
    pub mode: Mode,
}

impl Picture {
    /// A picture of stale pixels.
    pub fn new(size: Size, mode: Mode) -> Result<Self> {
        Self::with_slack(size, mode, 0)
    }

    /// With `slack` spare bytes after each row, for vector stores to spill into.
    pub fn with_slack(size: Size, mode: Mode, slack: usize) -> Result<Self> {
        let stride = size.width * mode.pixel_bytes() + slack;
        let data = Scratch::new(stride * size.height)?;
        Ok(Self {
            data,
            size,
            stride,
            mode,
        })
    }

    pub fn copy(view: View, flips: Flips) -> Result<Self> {
        let mut picture = Self::new(view.size, view.mode)?;
        copy_rows(view, flips, &mut picture.data);
        Ok(picture)
    }

    /// Paints the whole picture with the leading bytes of `pixel`.
    pub fn fill(&mut self, pixel: [u8; 4]) {
        let (bytes, data) = (self.mode.pixel_bytes(), &mut *self.data);
        debug_assert_eq!(self.stride % bytes, 0);
        if pixel[..bytes].iter().all(|&byte| byte == pixel[0]) {
            return data.fill(pixel[0]);
        }
        data[..bytes].copy_from_slice(&pixel[..bytes]);
        let mut done = bytes;
        while done < data.len() {
            data.copy_within(..done.min(data.len() - done), done);
            done *= 2;
        }
    }

    pub fn view(&self) -> View<'_> {
        View {
            data: &self.data,
            size: self.size,
            stride: self.stride,
            mode: self.mode,
        }
    }

    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut [u8]> {
        let bytes = self.size.width * self.mode.pixel_bytes();
        (self.data.chunks_exact_mut(self.stride)).map(move |row| &mut row[..bytes])
    }
}

/// Copies `view` with no gaps between the rows.
pub fn copy_rows(view: View, flips: Flips, out: &mut [u8]) {
    fn mirror<const N: usize>(row: &[u8], out: &mut [u8]) {
        let pixels = row.as_chunks::<N>().0.iter().rev();
        for (out, pixel) in out.as_chunks_mut::<N>().0.iter_mut().zip(pixels) {
            *out = *pixel;
        }
    }

    let bytes = view.size.width * view.mode.pixel_bytes();
    for (y, out) in out.chunks_exact_mut(bytes).enumerate() {
        let row = flips.row(&view, y);
        if flips.horizontal {
            for_pixel_bytes!(view.mode, mirror(row, out));
        } else {
            out.copy_from_slice(row);
        }
    }
}

/// The bytes of a pixel whose channels have `values`: one for each, or one for all.
pub fn pixel_of(values: &[f64], mode: Mode) -> [u8; 4] {
    if mode == Mode::I16 {
        let [first, second] = (values[0] as i64 as u16).to_ne_bytes();
        return [first, second, 0, 0];
    }
    std::array::from_fn(|channel| values[channel.min(values.len() - 1)] as u8)
}
