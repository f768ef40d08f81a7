//! Our PNG filters agree with the `png` crate's, and packed pixels are read within their rows.
//!
//! The input is a header and filtered rows. The checksums are added here, since no mutation would
//! get past them.

#![no_main]

use png::{BitDepth, ColorType, Encoder, chunk};
use stoker::image::{Mode, Source};
use stoker_fuzz::{digest, hold, open, open_as, region};

const COLORS: [ColorType; 5] = [
    ColorType::Grayscale,
    ColorType::GrayscaleAlpha,
    ColorType::Rgb,
    ColorType::Rgba,
    ColorType::Indexed,
];
const FILTERS: u8 = 5;

/// `None` if the header is invalid, or the data is less than a row.
fn encode(input: &[u8], last_chunk: Option<chunk::ChunkType>) -> Option<Vec<u8>> {
    let (&[width, color, depth], data) = input.split_first_chunk()?;
    let color = COLORS[usize::from(color) % COLORS.len()];
    let depth = BitDepth::from_u8(1 << (depth % 5))?;
    let stride = 1 + (usize::from(width) * color.samples() * depth as usize).div_ceil(8);
    let height = data.len() / stride;
    let mut rows = data[..height * stride].to_vec();
    rows.chunks_mut(stride).for_each(|row| row[0] %= FILTERS);

    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, width.into(), height as u32);
    encoder.set_color(color);
    encoder.set_depth(depth);
    if color == ColorType::Indexed {
        encoder.set_palette((0..=255).cycle().take(3 * 256).collect::<Vec<u8>>());
    }
    let mut writer = encoder.write_header().ok()?;
    for piece in fdeflate::compress_to_vec(&rows).chunks(100) {
        writer.write_chunk(chunk::IDAT, piece).unwrap();
    }
    if let Some(name) = last_chunk {
        writer.write_chunk(name, &[]).unwrap();
    }
    drop(writer);
    Some(file)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some(file) = encode(input, None) else {
        return;
    };
    // An unknown chunk after the pixels leaves them to the crate.
    let padded = encode(input, Some(chunk::ChunkType(*b"prIv"))).unwrap();
    let Some(mut reference) = open(&padded, Mode::Rgba) else {
        return;
    };
    let region = region(reference.size(), digest(input));
    let mut picture = open(&file, Mode::Rgba).unwrap();
    assert!(
        picture.read(region).unwrap().to_raster() == reference.read(region).unwrap().to_raster()
    );

    let Some(held) = hold(&file) else {
        return;
    };
    let mut reference = open_as(&padded, held.mode(), held.is_indexed()).unwrap();
    let pixels = held.reader().read(region).unwrap().to_raster();
    assert!(pixels == reference.read(region).unwrap().to_raster());
});
