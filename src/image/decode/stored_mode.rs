//! The mode in which Pillow opens a file, told from its header.

use super::Format;
use super::jpeg::Jpeg;
use crate::image::Mode;

/// `None` unless the file is a JPEG or an 8-bit PNG, of gray, RGB or RGBA pixels.
pub fn stored_mode(file: &[u8]) -> Option<Mode> {
    match Format::of(file)? {
        Format::Jpeg => Jpeg::parse(file)?.own_mode(),
        // The bit depth and the colour type.
        Format::Png if file.get(12..16)? == b"IHDR" => match file.get(24..26)? {
            [8, 0] => Some(Mode::L),
            [8, 2] => Some(Mode::Rgb),
            [8, 6] => Some(Mode::Rgba),
            _ => None,
        },
        _ => None,
    }
}
