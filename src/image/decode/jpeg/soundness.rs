//! Shows, without decoding it, that libjpeg will read a file to its end.
//!
//! libjpeg fails only over markers and tables. Whatever the coded bits are, it at most warns, and
//! Pillow ignores warnings.

use super::header::{Definition, Header};
use super::scan::MAX_MCU_BLOCKS;
use super::segments::{self as marker, Segment, Segments};
use crate::image::Size;

const MAX_SYMBOLS: usize = 256;
const MAX_DC_SYMBOL: u8 = 15;

/// True only for one Huffman scan that nothing but the end marker follows. False proves nothing.
pub fn is_sound(file: &[u8], header: &Header<'_>) -> bool {
    let segments = Segments {
        rest: &file[2..file.len() - header.data.len()],
    };
    has_valid_codes(header)
        && has_valid_sampling(header)
        && check_segments(segments).is_some()
        && reaches_end_marker(header.data)
}

fn has_valid_codes(header: &Header<'_>) -> bool {
    let table = |class: usize, number: usize| *header.huffman[class].get(number)?;
    let is_dc = |table: Definition<'_>| table[16..].iter().all(|&size| size <= MAX_DC_SYMBOL);
    header.table_numbers().is_some_and(|mut numbers| {
        numbers.all(|[dc, ac]| {
            table(0, dc).is_some_and(|table| codes_fit(table) && is_dc(table))
                && table(1, ac).is_some_and(codes_fit)
        })
    })
}

/// Whether each length has room for its codes. None may consist of ones alone.
fn codes_fit(table: Definition<'_>) -> bool {
    let mut next_code = 0;
    (1..=16).zip(table).all(|(length, &count)| {
        next_code = 2 * next_code + u32::from(count);
        next_code < 1 << length
    })
}

/// libjpeg upsamples by whole factors only.
fn has_valid_sampling(header: &Header<'_>) -> bool {
    let mcu = header.mcu();
    let blocks = || header.components.iter().map(|component| component.blocks);
    blocks().map(Size::area).sum::<usize>() <= MAX_MCU_BLOCKS
        && blocks().all(|size| {
            mcu.width.is_multiple_of(8 * size.width) && mcu.height.is_multiple_of(8 * size.height)
        })
}

/// What `Header::parse` leaves to libjpeg.
fn check_segments(segments: Segments<'_>) -> Option<()> {
    let mut has_quantizers = [false; 4];
    let mut components: &[[u8; 3]] = &[];
    for Segment { marker, mut body } in segments {
        match marker {
            marker::BASELINE | marker::EXTENDED => components = body.get(6..)?.as_chunks().0,
            // An empty body may stand for a length that is too small to count itself.
            marker::QUANTIZATION_TABLES | marker::HUFFMAN_TABLES if body.is_empty() => return None,
            marker::QUANTIZATION_TABLES => {
                while let Some((&slot, rest)) = body.split_first() {
                    *has_quantizers.get_mut(usize::from(slot & 15))? = true;
                    body = rest.get(if slot >> 4 == 0 { 64 } else { 128 }..)?;
                }
            }
            marker::HUFFMAN_TABLES => {
                while let Some(([_, counts @ ..], rest)) = body.split_first_chunk::<17>() {
                    let symbols: usize = counts.iter().copied().map(usize::from).sum();
                    body = rest.get(symbols..).filter(|_| symbols <= MAX_SYMBOLS)?;
                }
            }
            marker::ARITHMETIC_TABLES => return None,
            marker::START_OF_SCAN => {
                let is_valid = |(at, &[id, sampling, table]): (usize, &[u8; 3])| {
                    components[..at].iter().all(|earlier| earlier[0] != id)
                        && matches!((sampling >> 4, sampling & 15), (1..=4, 1..=4))
                        && has_quantizers.get(usize::from(table)) == Some(&true)
                };
                let is_complete = body.len() == 2 * components.len() + 4;
                return (is_complete && components.iter().enumerate().all(is_valid)).then_some(());
            }
            _ => {}
        }
    }
    None
}

/// Whether the first marker other than a restart is the end marker.
#[allow(clippy::needless_bitwise_bool)] // Branches would keep the search from being vectorised.
fn reaches_end_marker(data: &[u8]) -> bool {
    // Stuffed bytes are so frequent that stopping at each, as `memchr` would, is most of the cost.
    const RUN: usize = 256;
    let ends_scan = |&(&byte, &next): &(&u8, &u8)| {
        (byte == 0xFF) & (next != 0) & (next & !7 != marker::FIRST_RESTART)
    };
    let following = data.get(1..).unwrap_or_default();
    (data.chunks(RUN).zip(following.chunks(RUN)))
        .map(|(bytes, following)| bytes.iter().zip(following))
        .find(|pairs| (pairs.clone()).fold(false, |found, pair| found | ends_scan(&pair)))
        .and_then(|mut pairs| pairs.find(ends_scan))
        .is_some_and(|(_, &next)| next == marker::END_OF_IMAGE)
}
