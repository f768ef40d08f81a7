//! The cache's service to deferred pictures.
//!
//! The user's code has read the file, from anywhere, so a picture is named by a hash of its bytes.
//! Nothing tells which of its later operations are random, so its pixels are kept whole.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_128;

use super::{Cache, Cached, Key, Origin};
use crate::error::Result;
use crate::image::decode::{Format, HeldPicture, SharedBytes};

/// As `HeldPicture::open`.
pub fn open_held(file: SharedBytes, cache: &Arc<dyn Cache>) -> Result<Option<HeldPicture>> {
    let bytes = (*file).as_ref();
    let (file_bytes, is_jpeg) = (bytes.len(), Format::of(bytes) == Some(Format::Jpeg));
    let key = Key {
        name: xxh3_128(bytes),
        version: 0,
    };
    let index = match cache.look_up(key) {
        Some(Cached::Pixels(pixels)) => {
            let (bytes, indexed) = (Box::new(pixels.bytes), pixels.origin.indexed);
            return HeldPicture::of_pixels(bytes, pixels.size, pixels.mode, indexed).map(Some);
        }
        Some(Cached::Index(index)) => Some(index),
        None => None,
    };
    let Some(mut picture) = HeldPicture::open(file)? else {
        return Ok(None);
    };
    let (size, indexed) = (picture.size(), picture.is_indexed());
    if cache.wants_pixels(
        size.area() * picture.mode().pixel_bytes(),
        file_bytes,
        is_jpeg,
    ) && (!is_jpeg || cache.admits_whole_jpeg())
    {
        // Damage shows again when the pixels are needed, and is then left to Pillow.
        if let Ok(pixels) = picture.reader().whole() {
            cache.put_pixels(key, pixels, Origin { size, indexed });
        }
    } else if index.is_some() || cache.wants_index(file_bytes) {
        let cache = Arc::clone(cache);
        picture.seek_with(index, Box::new(move |index| cache.put_index(key, index)));
    }
    Ok(Some(picture))
}
