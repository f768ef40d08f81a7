//! No file makes a decoder crash or hang, and what it gives has the size and mode asked for.

#![no_main]

use stoker::image::{Mode, Source};
use stoker_fuzz::{digest, hold, open, region};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let mode = [Mode::Rgb, Mode::L, Mode::Rgba, Mode::I16][file.len() % 4];
    let Some(mut picture) = open(file, mode) else {
        return;
    };
    if let Some(held) = hold(file) {
        let region = region(held.size(), digest(file));
        if let Ok(view) = held.reader().read(region) {
            assert_eq!(view.to_raster().size, region.size());
        }
    }
    let reduction = picture.reduce(1 << (file.len() / 4 % 4));
    let stored = picture.orientation().turned_size(picture.size());
    let region = region(stored.reduced(reduction), digest(file));
    if let Ok(view) = picture.read(region) {
        let raster = view.to_raster();
        assert_eq!((raster.size, raster.mode), (region.size(), mode));
    }
});
