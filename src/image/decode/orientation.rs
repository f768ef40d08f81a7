//! The EXIF orientation: reading it, and turning pixels upright.

use crate::error::Result;
use crate::image::scratch::Scratch;
use crate::image::{Mode, Orientation, Rect, Size, View};

const ORIENTATION_TAG: usize = 0x0112;
const SHORT: usize = 3;
/// The bytes of one value of each TIFF field type.
const TYPE_BYTES: [usize; 14] = [0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4];

impl Orientation {
    /// XMP counts where EXIF is silent. `None` if the EXIF data is irregular.
    pub fn read(exif: Option<&[u8]>, xmp: Option<&[u8]>) -> Option<Self> {
        let code = match exif.map_or(Ok(None), code_in_exif) {
            Ok(code) => code.or_else(|| code_in_xmp(xmp?)).unwrap_or(1),
            Err(Irregular) => return None,
        };
        Some(Self {
            mirror_x: matches!(code, 2 | 3 | 7 | 8),
            mirror_y: matches!(code, 3 | 4 | 6 | 7),
            transpose: matches!(code, 5..=8),
        })
    }

    /// What turns the upright picture back into the stored one.
    #[must_use]
    pub fn inverse(self) -> Self {
        if !self.transpose {
            return self;
        }
        Self {
            mirror_x: self.mirror_y,
            mirror_y: self.mirror_x,
            transpose: true,
        }
    }

    /// Where a `region` of the upright picture, whose size is `upright`, lies in the stored one.
    pub fn stored_region(self, region: Rect, upright: Size) -> Rect {
        let (stored, Size { width, height }) =
            (self.turned_size(upright), self.turned_size(region.size()));
        let (x, y) = if self.transpose {
            (region.y, region.x)
        } else {
            (region.x, region.y)
        };
        Rect {
            x: if self.mirror_x {
                stored.width - x - width
            } else {
                x
            },
            y: if self.mirror_y {
                stored.height - y - height
            } else {
                y
            },
            width,
            height,
        }
    }

    /// `stored` upright: in place if possible, or else in `spare`.
    pub fn apply<'a>(self, stored: View<'a>, spare: &'a mut Scratch) -> Result<View<'a>> {
        if self == Self::default() {
            return Ok(stored);
        }
        *spare = Scratch::new(stored.size.area() * stored.mode.pixel_bytes())?;
        match stored.mode {
            Mode::L => self.turn::<1>(stored, spare),
            Mode::I16 => self.turn::<2>(stored, spare),
            Mode::Rgb => self.turn::<3>(stored, spare),
            Mode::Rgba => self.turn::<4>(stored, spare),
        }
        Ok(View::packed(
            spare,
            self.turned_size(stored.size),
            stored.mode,
        ))
    }

    fn turn<const N: usize>(self, stored: View<'_>, out: &mut [u8]) {
        /// A transposition works in strips, so that the rows that it writes stay in the cache.
        const STRIP: usize = 64;
        let Size { width, height } = stored.size;
        let (x_step, y_step) = if self.transpose {
            (height, 1)
        } else {
            (1, width)
        };
        let strip = if self.transpose { STRIP } else { width };
        let out = out.as_chunks_mut::<N>().0;
        for left in (0..width).step_by(strip) {
            for y in 0..height {
                let row = stored
                    .row(if self.mirror_y { height - 1 - y } else { y })
                    .as_chunks()
                    .0;
                for x in left..width.min(left + strip) {
                    out[x * x_step + y * y_step] =
                        row[if self.mirror_x { width - 1 - x } else { x }];
                }
            }
        }
    }
}

struct Irregular;

/// Pillow drops the fields after a broken one, so all of the first directory must be sound.
fn code_in_exif(exif: &[u8]) -> Result<Option<usize>, Irregular> {
    let tiff = exif.strip_prefix(b"Exif\0\0").unwrap_or(exif);
    let big_endian = match tiff.first_chunk() {
        Some(b"MM\0*") => true,
        Some(b"II*\0") => false,
        _ => return Err(Irregular),
    };
    let bytes = |at: usize, length: usize| {
        tiff.get(at..)
            .and_then(|rest| rest.get(..length))
            .ok_or(Irregular)
    };
    let number = |at: usize, length: usize| {
        let digits = bytes(at, length)?.iter();
        let append = |number: usize, &digit: &u8| number << 8 | usize::from(digit);
        Ok(if big_endian {
            digits.fold(0, append)
        } else {
            digits.rfold(0, append)
        })
    };

    let directory = number(4, 4)?;
    let mut code = None;
    for field in (0..number(directory, 2)?).map(|field| directory + 2 + 12 * field) {
        let (kind, count, place) = (
            number(field + 2, 2)?,
            number(field + 4, 4)?,
            number(field + 8, 4)?,
        );
        let length = TYPE_BYTES.get(kind).ok_or(Irregular)?.saturating_mul(count);
        if length > 4 {
            bytes(place, length)?;
        }
        if number(field, 2)? == ORIENTATION_TAG {
            if (kind, count) != (SHORT, 1) {
                return Err(Irregular);
            }
            code = Some(number(field + 8, 2)?);
        }
    }
    Ok(code)
}

fn code_in_xmp(xmp: &[u8]) -> Option<usize> {
    const NAME: &[u8] = b"tiff:Orientation";
    memchr::memmem::find_iter(xmp, NAME).find_map(|at| match xmp[at + NAME.len()..] {
        [b'=', b'"', digit @ b'0'..=b'9', ..] | [b'>', digit @ b'0'..=b'9', ..] => {
            Some(usize::from(digit - b'0'))
        }
        _ => None,
    })
}
