//! Pictures whose shape says C x H x W, and whose bytes lie as H x W x C.

// The loops vectorise for AVX2 only if they are inlined into `vectorised`.
#![allow(clippy::inline_always)]

use super::{SampleView, fill_slots};
use crate::error::Result;
use crate::image::transform::vectorised;
use crate::runtime::{Block, Resources, bypasses_cache, copy_sample};

/// How many pixels are interleaved at a time, in a buffer that stays in the first cache.
const PIXELS_AT_A_TIME: usize = 512;

/// Whether a sample that is not known to be a picture has the shape of one, C x H x W.
/// The least width keeps out lists of points, and pictures that are H x W x C already.
pub fn is_picture_shape(shape: &[usize]) -> bool {
    matches!(shape, [1 | 3 | 4, (1..), (4..)])
}

/// A picture's shape in the order in which channels-last bytes lie.
pub fn in_memory_order(shape: &[usize]) -> [usize; 3] {
    [shape[1], shape[2], shape[0]]
}

/// Copies a picture of 1, 3 or 4 planes so that the channels of each pixel lie together.
pub fn interleave(view: &SampleView<'_>, out: &mut [u8], past_cache: bool) {
    let copy = match (
        view.shape[0],
        out.len() / view.shape.iter().product::<usize>(),
    ) {
        (3, 1) => interleave_items::<3, 1>,
        (3, 2) => interleave_items::<3, 2>,
        (3, 4) => interleave_items::<3, 4>,
        (3, 8) => interleave_items::<3, 8>,
        (4, 1) => interleave_items::<4, 1>,
        (4, 2) => interleave_items::<4, 2>,
        (4, 4) => interleave_items::<4, 4>,
        (4, 8) => interleave_items::<4, 8>,
        (1, _) => copy_sample,
        (channels, size) => unreachable!("no picture has {channels} channels of {size} bytes"),
    };
    copy(view.bytes, out, past_cache);
}

fn interleave_items<const C: usize, const N: usize>(from: &[u8], to: &mut [u8], past_cache: bool) {
    let items = from.as_chunks::<N>().0;
    let area = items.len() / C;
    let mut buffer = [[[0; N]; C]; PIXELS_AT_A_TIME];
    for (number, to) in to.chunks_mut(PIXELS_AT_A_TIME * C * N).enumerate() {
        let pixels = &mut buffer[..to.len() / (C * N)];
        let planes: [_; C] = std::array::from_fn(|channel| {
            &items[channel * area + number * PIXELS_AT_A_TIME..][..pixels.len()]
        });
        vectorised(
            #[inline(always)]
            || {
                let planes = planes.map(|plane| &plane[..pixels.len()]);
                for (at, pixel) in pixels.iter_mut().enumerate() {
                    for channel in 0..C {
                        pixel[channel] = planes[channel][at];
                    }
                }
            },
        );
        copy_sample(pixels.as_flattened().as_flattened(), to, past_cache);
    }
}

/// As `stack`, for planar pictures of one shape. The batch is channels-last.
pub fn stack_channels_last(
    views: &[SampleView<'_>],
    item_size: usize,
    resources: &Resources,
) -> Result<Block> {
    let allocator = &*resources.allocator;
    let mut block = Block::for_batch(allocator, views.len(), views[0].shape, item_size)?;
    let past_cache = bypasses_cache(block.buffer.len(), views[0].bytes.len());
    fill_slots(&mut block, views, resources, |view, slot| {
        interleave(view, slot, past_cache);
    })?;
    Ok(block)
}

/// Makes a batch of planar pictures channels-last.
pub fn make_channels_last(block: &mut Block, resources: &Resources) -> Result<()> {
    let (count, shape) = (block.shape[0], &block.shape[1..]);
    if shape[0] > 1 {
        let samples = block.buffer.chunks_exact(block.buffer.len() / count);
        let views: Vec<_> = samples.map(|bytes| SampleView { shape, bytes }).collect();
        let item_size = views[0].bytes.len() / shape.iter().product::<usize>();
        *block = stack_channels_last(&views, item_size, resources)?;
    }
    Ok(())
}
