//! A PNG of class numbers: a palette's indices, or gray values.

use std::io::Cursor;

use png::{ColorType, Reader};

use super::super::pixels::{Layout, Pixels};
use super::read_frame;
use crate::error::Result;
use crate::image::scratch::Scratch;
use crate::image::{Mode, Size};

/// The numbers that NumPy makes of Pillow's image. `None` for a file that is left to Pillow.
pub fn read_classes(
    reader: &mut Reader<Cursor<&[u8]>>,
    size: Size,
    mode: Mode,
) -> Result<Option<Pixels>> {
    let (color, bits) = (reader.info().color_type, reader.info().bit_depth as usize);
    let layout = match (color, bits) {
        (ColorType::Indexed | ColorType::Grayscale, ..=8) => Layout::Gray,
        (ColorType::Grayscale, 16) if mode == Mode::I16 => Layout::Gray16,
        _ => return Ok(None),
    };
    let mut pixels = Pixels::new(size.whole(), layout)?;
    if bits >= 8 {
        return Ok(read_frame(reader, &mut pixels.data)?.then_some(pixels));
    }
    let keeps_values = color == ColorType::Indexed || bits == 1;
    Ok(read_packed(reader, keeps_values, &mut pixels)?.then_some(pixels))
}

/// Reads pixels of under eight bits into a byte each, and tells whether the file was whole.
pub fn read_packed(
    reader: &mut Reader<Cursor<&[u8]>>,
    keeps_values: bool,
    pixels: &mut Pixels,
) -> Result<bool> {
    let (bits, width) = (reader.info().bit_depth as usize, pixels.area.width);
    let stride = (width * bits).div_ceil(8);
    let mut packed = Scratch::new(stride * pixels.area.height)?;
    // The passes of an interlaced file are merged into what is there.
    packed.fill(0);
    let whole = read_frame(reader, &mut packed)?;
    for (row, out) in packed.chunks(stride).zip(pixels.data.chunks_mut(width)) {
        match bits {
            1 => unpack::<8>(row, keeps_values, out),
            2 => unpack::<4>(row, keeps_values, out),
            _ => unpack::<2>(row, keeps_values, out),
        }
    }
    Ok(whole)
}

/// Gives each of the `N` values in a byte one of its own. Grays are stretched to its range.
fn unpack<const N: usize>(row: &[u8], keeps_values: bool, out: &mut [u8]) {
    let (bits, mask) = (8 / N, 255 >> (8 - 8 / N));
    let scale = if keeps_values { 1 } else { 255 / mask };
    let values = |byte: u8| -> [u8; N] {
        std::array::from_fn(|at| ((byte >> (8 - bits - at * bits)) & mask) * scale)
    };
    let (whole, rest) = out.as_chunks_mut::<N>();
    for (out, &byte) in whole.iter_mut().zip(row) {
        *out = values(byte);
    }
    rest.copy_from_slice(&values(row[row.len() - 1])[..rest.len()]);
}
