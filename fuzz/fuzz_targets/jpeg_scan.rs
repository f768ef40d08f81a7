//! Our Huffman reader agrees with libjpeg's, with an index and without.

#![no_main]

use stoker::image::{Mode, Source};
use stoker_fuzz::{digest, open, region};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let start = input.strip_suffix(b"\xFF\xD9").unwrap_or(input);
    let file = [start, b"\xFF\xD9"].concat();
    // A fill byte before the end marker is legal, but leaves the whole file to libjpeg.
    let padded = [start, b"\xFF\xFF\xD9"].concat();
    if !start.starts_with(b"\xFF\xD8") {
        return;
    }
    let Some(mut reference) = open(&padded, Mode::Rgb) else {
        return;
    };
    let reduction = reference.reduce(1 << (start.len() % 4));
    let stored = reference.orientation().turned_size(reference.size());
    let size = stored.reduced(reduction);
    let whole = reference.read(size.whole()).ok();

    let mut index = None;
    for round in 0..3 {
        let Some(mut picture) = open(&file, Mode::Rgb) else {
            return;
        };
        if round > 0 {
            picture.seek_with(index.clone());
        }
        picture.reduce(reduction);
        let region = region(size, digest(start).rotate_right(16 * round));
        if let (Ok(part), Some(whole)) = (picture.read(region), whole) {
            assert!(
                part.to_raster() == whole.crop(region).to_raster(),
                "{region:?}"
            );
        }
        index = picture.take_index().or(index);
    }
});
