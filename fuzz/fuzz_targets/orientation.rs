//! Any EXIF or XMP data either turns a picture or leaves it to Pillow.

#![no_main]

use stoker::image::{Mode, Source};
use stoker_fuzz::open;

/// The frame and scan headers of a gray picture of 3 x 2 pixels.
const HEADERS: &[u8] =
    b"\xFF\xC0\0\x0B\x08\0\x02\0\x03\x01\x01\x11\0\xFF\xDA\0\x08\x01\x01\0\0\x3F\0";

libfuzzer_sys::fuzz_target!(|metadata: &[u8]| {
    for name in [&b"Exif\0\0"[..], b"http://ns.adobe.com/xap/1.0/\0"] {
        let Ok(length) = u16::try_from(2 + name.len() + metadata.len()) else {
            return;
        };
        let file = [
            b"\xFF\xD8\xFF\xE1",
            &length.to_be_bytes()[..],
            name,
            metadata,
            HEADERS,
        ]
        .concat();
        match open(&file, Mode::L) {
            Some(picture) => assert_eq!(picture.size().area(), 6),
            None => assert!(name.starts_with(b"Exif")),
        }
    }
});
