//! Every way of reading a region, against libjpeg's own decoding of the whole picture.

use std::sync::Arc;

use turbojpeg_sys as tj;

use super::*;
use crate::image::{Mode, Raster};
use crate::runtime::simd::WITHOUT_AVX512;

struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self
            .0
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        (self.0 >> 33) as usize % limit
    }

    fn pick(&mut self, choices: &[i32]) -> i32 {
        choices[self.below(choices.len())]
    }

    /// Often narrow, and often at an edge.
    fn span(&mut self, side: usize) -> (usize, usize) {
        let longest = [side.min(3), side][self.below(2)];
        let length = 1 + self.below(longest);
        let anywhere = self.below(side - length + 1);
        (
            [0, side - length, anywhere, anywhere][self.below(4)],
            length,
        )
    }

    fn region(&mut self, size: Size) -> Rect {
        let ((x, width), (y, height)) = (self.span(size.width), self.span(size.height));
        Rect {
            x,
            y,
            width,
            height,
        }
    }

    fn file(&mut self, progressive: bool) -> Vec<u8> {
        let (width, height) = (1 + self.below(150), 1 + self.below(150));
        let noise = self.pick(&[1, 8, 64, 256]) as usize;
        let pixels: Vec<u8> = (0..3 * width * height)
            .map(|at| (at % (3 * width) * (at % 3) / 2 + at / width + self.below(noise)) as u8)
            .collect();
        let restart_interval = self.pick(&[0, 0, 0, 1, 4, 23]);
        self.encode(
            &pixels,
            Size { width, height },
            restart_interval,
            progressive,
        )
    }

    /// A long scan without restarts. In its flat bands, a reader may never fall into step.
    fn long_file(&mut self) -> Vec<u8> {
        let (width, height) = (200 + self.below(700), 200 + self.below(700));
        let mut pixels = Vec::new();
        while pixels.len() < 3 * width * height {
            let noise = self.pick(&[1, 1, 4, 32, 256]) as usize;
            for _ in 0..3 * width * (1 + self.below(300)) {
                pixels.push(self.below(noise) as u8);
            }
        }
        self.encode(&pixels, Size { width, height }, 0, false)
    }

    // The encoder is C.
    #[allow(unsafe_code)]
    fn encode(
        &mut self,
        pixels: &[u8],
        size: Size,
        restart_interval: i32,
        progressive: bool,
    ) -> Vec<u8> {
        let Size { width, height } = size;
        assert!(pixels.len() >= 3 * size.area());
        let settings = [
            (
                tj::TJPARAM_TJPARAM_SUBSAMP,
                self.below(tj::TJ_NUMSAMP as usize) as i32,
            ),
            (tj::TJPARAM_TJPARAM_QUALITY, self.pick(&[10, 75, 95, 100])),
            (tj::TJPARAM_TJPARAM_OPTIMIZE, self.pick(&[0, 1])),
            (tj::TJPARAM_TJPARAM_RESTARTBLOCKS, restart_interval),
            (tj::TJPARAM_TJPARAM_PROGRESSIVE, progressive.into()),
        ];
        let (mut out, mut length) = (std::ptr::null_mut(), 0);
        // SAFETY: `pixels` has the size stated, and the output is copied before it is freed.
        unsafe {
            let encoder = tj::tj3Init(tj::TJINIT_TJINIT_COMPRESS as _);
            for (name, value) in settings {
                assert_eq!(tj::tj3Set(encoder, name as _, value), 0);
            }
            let (width, height, format) = (width as _, height as _, tj::TJPF_TJPF_RGB);
            let status = tj::tj3Compress8(
                encoder,
                pixels.as_ptr(),
                width,
                0,
                height,
                format,
                &raw mut out,
                &raw mut length,
            );
            assert_eq!(status, 0);
            let file = std::slice::from_raw_parts(out, length as _).to_vec();
            tj::tj3Free(out.cast());
            tj::tj3Destroy(encoder);
            file
        }
    }
}

fn open(file: &[u8]) -> Jpeg<'_> {
    Jpeg::parse(file).unwrap()
}

fn cut(pixels: &Pixels, region: Rect) -> Raster {
    pixels
        .view(region, Mode::Rgb, &mut Scratch::default())
        .unwrap()
        .to_raster()
}

fn by_libjpeg(jpeg: &Jpeg<'_>, region: Rect) -> Option<Pixels> {
    let mut pixels = jpeg.canvas(region).unwrap();
    jpeg.read_by_libjpeg(&mut pixels).unwrap().map(|()| pixels)
}

fn by_scan(
    jpeg: &mut Jpeg<'_>,
    region: Rect,
    seeker: Option<&mut Seeker>,
    vectorised: bool,
) -> Option<Raster> {
    let mut pixels = jpeg.canvas(region).unwrap();
    jpeg.read_by_scan(&mut pixels, seeker, vectorised)
        .unwrap()?;
    Some(cut(&pixels, region))
}

fn full_index(file: &[u8]) -> Option<Arc<SeekIndex>> {
    let (mut jpeg, mut seeker) = (open(file), Seeker::new(None));
    let whole = jpeg.size().whole();
    by_scan(&mut jpeg, whole, Some(&mut seeker), true).unwrap();
    seeker.into_extended()
}

#[test]
fn libjpeg_regions_equal_the_whole() {
    let mut dice = Dice(1);
    for case in 0..300 {
        let file = dice.file(case % 2 == 0);
        let jpeg = open(&file);
        let whole = by_libjpeg(&jpeg, jpeg.size().whole()).unwrap();
        for _ in 0..10 {
            let region = dice.region(jpeg.size());
            let part = by_libjpeg(&jpeg, region).unwrap();
            assert!(
                cut(&part, region) == cut(&whole, region),
                "{case} {region:?}"
            );
        }
    }
}

#[test]
fn scanned_regions_equal_the_whole_with_and_without_an_index() {
    let (mut dice, mut extensions) = (Dice(2), 0);
    for case in 0..400 {
        WITHOUT_AVX512.set(case % 3 == 0);
        let file = dice.file(false);
        let mut jpeg = open(&file);
        let whole = by_libjpeg(&jpeg, jpeg.size().whole()).unwrap();
        let mut index = None;
        for _ in 0..8 {
            let region = dice.region(jpeg.size());
            let mut seeker = Seeker::new(index.clone());
            for (seeker, vectorised) in [
                (None, false),
                (None, true),
                (Some(&mut seeker), case % 2 == 0),
            ] {
                let part = by_scan(&mut jpeg, region, seeker, vectorised);
                assert!(part.unwrap() == cut(&whole, region), "{case} {region:?}");
            }
            if let Some(extended) = seeker.into_extended() {
                assert!(extended.parts().unwrap().1.len() <= file.len() * 3 / 100);
                extensions += usize::from(index.replace(extended).is_some());
            }
        }
    }
    assert!(extensions > 100);
}

#[test]
fn reduced_regions_equal_the_reduced_whole() {
    let mut dice = Dice(6);
    for case in 0..600 {
        let is_progressive = case % 4 == 0;
        let file = dice.file(is_progressive);
        let mut jpeg = open(&file);
        jpeg.reduction = 2 << (case % 3);
        let size = jpeg.size().reduced(jpeg.reduction);
        let whole = by_libjpeg(&jpeg, size.whole()).unwrap();
        let mut seeker = Seeker::new(None);
        for round in 0..8 {
            let region = dice.region(size);
            let expected = cut(&whole, region);
            let part = by_libjpeg(&jpeg, region).unwrap();
            assert!(cut(&part, region) == expected, "{case} {region:?}");
            if !is_progressive {
                let seeker = (round >= 4).then_some(&mut seeker);
                let part = by_scan(&mut jpeg, region, seeker, round % 2 == 0);
                assert!(part.unwrap() == expected, "{case} {region:?}");
            }
        }
    }
}

/// A file with many checkpoints, and no restarts to jump by.
fn large_file(dice: &mut Dice) -> Vec<u8> {
    let suits = |file: &Vec<u8>| {
        let header = open(file).header;
        file.len() > 10_000 && header.restart_interval == 0 && header.height > 100
    };
    std::iter::repeat_with(|| dice.file(false))
        .find(suits)
        .unwrap()
}

#[test]
fn an_index_spares_the_data_above_the_region() {
    let mut file = large_file(&mut Dice(3));
    let index = full_index(&file);
    let mut jpeg = open(&file);
    let last_row = Rect {
        y: jpeg.size().height - 1,
        height: 1,
        ..jpeg.size().whole()
    };
    let expected = by_scan(&mut jpeg, last_row, None, true);

    let start = file.len() - jpeg.header.data.len();
    for byte in &mut file[start..][..500] {
        if !matches!(*byte, 0 | 0xFF) {
            *byte = 0x55;
        }
    }
    let (mut jpeg, mut seeker) = (open(&file), Seeker::new(index));
    assert!(by_scan(&mut jpeg, last_row, None, true) != expected);
    assert!(by_scan(&mut jpeg, last_row, Some(&mut seeker), true) == expected);
    assert!(seeker.into_extended().is_none());
}

#[test]
fn the_index_of_another_file_is_replaced() {
    let mut dice = Dice(4);
    let (file, other) = (large_file(&mut dice), large_file(&mut dice));
    let (mut jpeg, mut seeker) = (open(&file), Seeker::new(full_index(&other)));
    let region = Rect {
        y: 90,
        height: 10,
        ..jpeg.size().whole()
    };
    let expected = cut(&by_libjpeg(&jpeg, region).unwrap(), region);
    assert!(by_scan(&mut jpeg, region, Some(&mut seeker), true).unwrap() == expected);
    assert!(seeker.into_extended().is_some());
}

#[test]
fn damaged_data_is_read_as_libjpeg_reads_it_or_given_up() {
    let (mut dice, mut compared, mut given_up) = (Dice(5), 0, 0);
    for case in 0..1500 {
        let mut file = dice.file(false);
        let stale_index = full_index(&file);
        WITHOUT_AVX512.set(case % 3 == 0);
        let data_length = open(&file).header.data.len();
        let at = file.len() - 1 - dice.below(data_length);
        file[at] = dice.below(256) as u8;

        let mut jpeg = open(&file);
        let region = dice.region(jpeg.size());
        by_scan(&mut jpeg, region, Some(&mut Seeker::new(stale_index)), true);
        match (
            by_scan(&mut jpeg, region, None, true),
            by_libjpeg(&jpeg, region),
        ) {
            // libjpeg-turbo's portable inverse DCT overflows differently from its vectorised ones.
            (Some(part), Some(expected)) => {
                assert!(
                    !has_simd() || part == cut(&expected, region),
                    "{case} {region:?}"
                );
                compared += 1;
            }
            (None, _) => given_up += 1,
            (Some(_), None) => {}
        }
    }
    assert!(compared > 500 && given_up > 20, "{compared} {given_up}");
}

#[cfg(target_arch = "x86_64")]
mod parallel {
    use super::*;
    use crate::runtime::simd::has_avx512;

    /// Whether the reader was the parallel one at the start and at the end, and the blocks that it
    /// gave before any failure.
    fn blocks(
        file: &[u8],
        region: Rect,
        seeker: Option<&mut Seeker>,
    ) -> Option<([bool; 2], Vec<block::Block>)> {
        let jpeg = open(file);
        let window = jpeg.canvas(region).unwrap().area;
        let mut buffer = vec![0xA5; jpeg.header.data.len() + unstuff::PADDING];
        let stream = unstuff::unstuff(jpeg.header.data, &mut buffer)?;
        let mut tables = Tables::default();
        let mut scan = Scan::new(&jpeg.header, stream, &mut tables, seeker, window)?;
        let (mut all, count) = (Vec::new(), scan::places(&jpeg.header)?.len());
        let at_start = scan.is_parallel();
        loop {
            let mut mcu = vec![[0; 64]; count];
            if scan.fill_mcu(&mut mcu).is_none() {
                return Some(([at_start, scan.is_parallel()], all));
            }
            all.extend(mcu);
        }
    }

    fn serial_blocks(file: &[u8], region: Rect) -> Option<Vec<block::Block>> {
        WITHOUT_AVX512.set(true);
        let read = blocks(file, region, None);
        WITHOUT_AVX512.set(false);
        read.map(|(_, blocks)| blocks)
    }

    #[test]
    fn it_reads_what_the_serial_reader_reads() {
        let (mut dice, mut kept, mut given_up) = (Dice(7), 0, 0);
        for case in 0..60 {
            let file = dice.long_file();
            let size = open(&file).size();
            for region in [size.whole(), dice.region(size), dice.region(size)] {
                let ([at_start, at_end], read) = blocks(&file, region, None).unwrap();
                assert!(
                    Some(read) == serial_blocks(&file, region),
                    "{case} {region:?}"
                );
                kept += usize::from(at_end);
                given_up += usize::from(at_start && !at_end);
            }
        }
        assert!(
            if has_avx512() {
                kept > 20 && given_up > 20
            } else {
                kept + given_up == 0
            },
            "{kept} {given_up}"
        );
    }

    #[test]
    fn in_damaged_data_it_stops_no_later_than_the_serial_reader() {
        let (mut dice, mut stopped, mut finished) = (Dice(8), 0, 0);
        for case in 0..120 {
            let mut file = dice.long_file();
            let whole = open(&file).size().whole();
            let expected = serial_blocks(&file, whole).unwrap().len();
            let at = file.len() - 3 - dice.below(open(&file).header.data.len() - 2);
            match case % 3 {
                0 => file[at] = dice.below(255) as u8,
                1 => drop(file.drain(at..file.len() - 2)),
                _ => drop(file.splice(at..at, [0xFF, 0].repeat(3))),
            }
            let (read, serial) = (blocks(&file, whole, None), serial_blocks(&file, whole));
            assert_eq!(read.is_some(), serial.is_some(), "{case}");
            if let (Some((_, read)), Some(serial)) = (read, serial) {
                assert!(serial.starts_with(&read), "{case}");
                *(if read.len() < expected {
                    &mut stopped
                } else {
                    &mut finished
                }) += 1;
            }
        }
        assert!(stopped > 30 && finished > 5, "{stopped} {finished}");
    }

    #[test]
    fn it_records_the_index_that_the_serial_reader_records() {
        let (mut dice, mut compared) = (Dice(10), 0);
        for case in 0..40 {
            let file = dice.long_file();
            let size = open(&file).size();
            let regions = [dice.region(size), dice.region(size), size.whole()];
            let [ours, serial] = [false, true].map(|is_serial| {
                WITHOUT_AVX512.set(is_serial);
                let mut seeker = Seeker::new(None);
                for region in regions {
                    blocks(&file, region, Some(&mut seeker));
                }
                seeker.into_extended()
            });
            let parts =
                [&ours, &serial].map(|index| index.as_ref().and_then(|index| index.parts()));
            assert!(parts[0] == parts[1], "{case}");
            compared += usize::from(parts[0].is_some());
        }
        assert!(compared > 30, "{compared}");
    }

    #[test]
    fn a_small_window_is_left_to_the_index() {
        let mut dice = Dice(9);
        let mut files = std::iter::repeat_with(|| dice.long_file());
        let file = files.find(|file| file.len() > 50_000).unwrap();
        let whole = open(&file).size().whole();
        let last_row = Rect {
            y: whole.height - 1,
            height: 1,
            ..whole
        };
        let index = full_index(&file);
        for (region, index, is_parallel) in [
            (whole, index.clone(), has_avx512()),
            (last_row, None, has_avx512()),
            (last_row, index, false),
        ] {
            let read = blocks(&file, region, Some(&mut Seeker::new(index)));
            assert_eq!(read.unwrap().0[0], is_parallel);
        }
    }
}
