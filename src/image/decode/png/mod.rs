//! PNG. The `png` crate reads the header, and the pixels of all files that `rows` does not.

mod classes;
mod own_mode;
mod rows;
mod unfilter;

use std::io::Cursor;

use png::{BitDepth, ColorType, DecodeOptions, Decoder, Reader, Transformations};

pub use own_mode::decode_in_own_mode;
pub use rows::FilteredRows;

use super::pixels::{Layout, Pixels};
use super::{Body, Options};
use crate::error::Result;
use crate::image::{Mode, Orientation, Size};
use crate::runtime::require_memory;

/// Chunks and text keys in which Pillow looks for an orientation.
const ORIENTATION_SOURCES: [&[u8]; 3] = [b"eXIf", b"exif\0", b"XML:com.adobe.xmp\0"];

/// The `png` crate aborts if it cannot allocate a few rows, which matters from this width on.
const WIDE: usize = 1 << 14;
const ROW_BUFFER_BYTES_PER_PIXEL: usize = 64;

pub fn read_size(file: &[u8]) -> Option<Size> {
    let mut decoder = Decoder::new(Cursor::new(file));
    let header = decoder.read_header_info().ok()?;
    Some(Size {
        width: header.width as usize,
        height: header.height as usize,
    })
}

/// `None` for a file that is left to Pillow.
pub(super) fn decode(
    file: &[u8],
    options: Options,
) -> Result<Option<(Body<'static>, Orientation)>> {
    let mut strict = DecodeOptions::default();
    strict.set_ignore_checksums(false);
    strict.set_skip_ancillary_crc_failures(false);
    strict.set_ignore_text_chunk(true);
    strict.set_ignore_iccp_chunk(true);
    let mut decoder = Decoder::new_with_options(Cursor::new(file), strict);
    if !options.class_numbers {
        decoder.set_transformations(Transformations::EXPAND);
    }

    let Ok(header) = decoder.read_header_info() else {
        return Ok(None);
    };
    let size = Size {
        width: header.width as usize,
        height: header.height as usize,
    };
    options.check_size(size)?;
    let mentions = |&name: &&[u8]| memchr::memmem::find(file, name).is_some();
    if options.exif_orientation && ORIENTATION_SOURCES.iter().any(mentions) {
        return Ok(None);
    }
    let Ok(mut reader) = decoder.read_info() else {
        return Ok(None);
    };

    let info = reader.info();
    // Pillow applies a colour key after it has brought the pixels to eight bits.
    let odd_key = info.trns.is_some()
        && info.color_type != ColorType::Indexed
        && info.bit_depth != BitDepth::Eight;
    if info.animation_control.is_some()
        || info.frame_control.is_some()
        || (odd_key && options.mode == Mode::Rgba)
    {
        return Ok(None);
    }
    if options.class_numbers {
        let pixels = classes::read_classes(&mut reader, size, options.mode)?;
        return Ok(pixels.map(|pixels| (Body::Decoded(pixels), Orientation::default())));
    }
    let layout = match reader.output_color_type() {
        (ColorType::Grayscale, BitDepth::Eight) => Layout::Gray,
        (ColorType::GrayscaleAlpha, BitDepth::Eight) => Layout::GrayAlpha,
        (ColorType::Rgb, BitDepth::Eight) => Layout::Rgb,
        (ColorType::Rgba, BitDepth::Eight) => Layout::Rgba,
        (ColorType::Grayscale, BitDepth::Sixteen) => Layout::Gray16,
        (ColorType::GrayscaleAlpha, BitDepth::Sixteen) if odd_key => Layout::KeyedGray16,
        (ColorType::GrayscaleAlpha, BitDepth::Sixteen) => Layout::GrayAlpha16,
        (ColorType::Rgb, BitDepth::Sixteen) => Layout::Rgb16,
        (ColorType::Rgba, BitDepth::Sixteen) => Layout::Rgba16,
        _ => return Ok(None),
    };
    let info = reader.info();
    if !info.interlaced
        && info.bit_depth == BitDepth::Eight
        && info.color_type == reader.output_color_type().0
        && let Some(stream) = rows::checked_stream(file)
        && let Some(rows) = FilteredRows::inflate(&stream, size, layout)?
    {
        return Ok(Some((Body::Filtered(rows), Orientation::default())));
    }
    let mut pixels = Pixels::new(size.whole(), layout)?;
    let whole = read_frame(&mut reader, &mut pixels.data)?;
    Ok(whole.then(|| (Body::Decoded(pixels), Orientation::default())))
}

/// Takes a chunk from the front of `rest`, and gives its name and its body. The CRC is left there.
fn take_chunk<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8; 4], &'a [u8])> {
    let (&length, after) = rest.split_first_chunk()?;
    let (name, after) = after.split_first_chunk()?;
    let body;
    (body, *rest) = after.split_at_checked(u32::from_be_bytes(length) as usize)?;
    Some((name, body))
}

/// Whether the file was whole.
fn read_frame(reader: &mut Reader<Cursor<&[u8]>>, out: &mut [u8]) -> Result<bool> {
    let width = reader.info().width as usize;
    if width >= WIDE {
        require_memory(width.saturating_mul(ROW_BUFFER_BYTES_PER_PIXEL))?;
    }
    Ok(reader.next_frame(out).is_ok() && reader.finish().is_ok())
}
