//! Borders around a picture.

use super::parameters::{Border, Margins};
use super::picture::Picture;
use crate::error::Result;
use crate::image::{Rect, Size, View};

pub fn pad(view: View, margins: Margins, border: Border, fill: [u8; 4]) -> Result<Picture> {
    let [left, top, right, bottom] = margins;
    let size = Size {
        width: view.size.width + left + right,
        height: view.size.height + top + bottom,
    };
    let mut picture = Picture::new(size, view.mode)?;
    for_pixel_bytes!(
        view.mode,
        pad_into(view, [left, top], border, fill, &mut picture)
    );
    Ok(picture)
}

fn pad_into<const N: usize>(
    view: View,
    [left, top]: [usize; 2],
    border: Border,
    fill: [u8; 4],
    out: &mut Picture,
) {
    let Size { width, height } = view.size;
    let stride = out.stride;
    if border == Border::Constant {
        out.fill(fill);
    }
    for (y, row) in out.data[top * stride..]
        .chunks_exact_mut(stride)
        .take(height)
        .enumerate()
    {
        row[left * N..][..width * N].copy_from_slice(view.row(y));
    }
    if border == Border::Constant {
        return;
    }
    let pixels = &mut out.data[top * stride..][..height * stride];
    for x in (0..left).chain(left + width..out.size.width) {
        let from = left + inside(x as isize - left as isize, width, border);
        for y in 0..height {
            let row = pixels[y * stride..].as_chunks_mut::<N>().0;
            row[x] = row[from];
        }
    }
    for y in (0..top).chain(top + height..out.size.height) {
        let from = (top + inside(y as isize - top as isize, height, border)) * stride;
        out.data.copy_within(from..from + stride, y * stride);
    }
}

/// The position in `0..len` that a border repeats at `at`.
pub fn inside(mut at: isize, len: usize, border: Border) -> usize {
    let last = len as isize - 1;
    if last == 0 || border == Border::Edge {
        return at.clamp(0, last) as usize;
    }
    let repeats_edge = isize::from(border == Border::Symmetric);
    let period = 2 * (last + repeats_edge);
    if at < 0 {
        at = -at - repeats_edge;
    }
    if at >= period {
        at %= period;
    }
    (if at > last {
        period - at - repeats_edge
    } else {
        at
    }) as usize
}

/// The four sides of the border in a padded picture of `size`.
pub fn frame(size: Size, [left, top, right, bottom]: Margins) -> [Rect; 4] {
    let whole = size.whole();
    [
        Rect {
            width: left,
            ..whole
        },
        Rect {
            height: top,
            ..whole
        },
        Rect {
            x: size.width - right,
            width: right,
            ..whole
        },
        Rect {
            y: size.height - bottom,
            height: bottom,
            ..whole
        },
    ]
}

/// A border of one colour that is not drawn yet.
#[derive(Clone, Copy)]
pub struct Padding {
    pub margins: Margins,
    pub fill: [u8; 4],
}

impl Padding {
    pub fn around(self, inner: Size) -> Size {
        let [left, top, right, bottom] = self.margins;
        Size {
            width: left + inner.width + right,
            height: top + inner.height + bottom,
        }
    }

    /// Follows a crop to `part` of the padded picture, and returns what that keeps of the `inner`
    /// one. If it keeps nothing, the padding stays as it is.
    pub fn crop(&mut self, inner: Size, part: Rect) -> Option<Rect> {
        let clip = |start: usize, len: usize, margin: usize, span: usize| {
            let (first, end) = (start.max(margin), (start + len).min(margin + span));
            (first < end).then(|| {
                [
                    first - margin,
                    end - first,
                    first - start,
                    start + len - end,
                ]
            })
        };
        let [x, width, left, right] = clip(part.x, part.width, self.margins[0], inner.width)?;
        let [y, height, top, bottom] = clip(part.y, part.height, self.margins[1], inner.height)?;
        self.margins = [left, top, right, bottom];
        Some(Rect {
            x,
            y,
            width,
            height,
        })
    }
}
