//! The calls into libjpeg-turbo, by way of `libjpeg.c`.

// Calling C, and being called by it, cannot be done in safe code.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::io::ErrorKind;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::slice::from_raw_parts_mut;

// Nothing in Rust names the crate, yet its library must be linked.
use turbojpeg_sys as _;

use super::super::pixels::Pixels;
use super::block::Block;
#[cfg(target_arch = "x86_64")]
use super::samples;
use super::scan::Scan;
use crate::error::Result;
use crate::image::Rect;

/// Fills some items from a context, and tells whether it could.
type Fill<T> = unsafe extern "C" fn(*mut c_void, *mut T, usize) -> c_int;

/// Where libjpeg gets the picture from. With a `Scan`, the file need only be a header.
pub enum Feed<'a, 'b> {
    File,
    /// If `vectorised`, and the CPU allows, our inverse DCT is used in place of libjpeg's.
    Scan {
        scan: &'a mut Scan<'b>,
        #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
        vectorised: bool,
    },
}

/// One component's share of a row of MCUs, in libjpeg's memory.
#[repr(C)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub struct Plane {
    pub quantizers: Block,
    /// The blocks in one MCU.
    pub blocks_across: usize,
    pub blocks_down: usize,
    /// `8 * blocks_down` rows of `width` samples, which is a multiple of eight.
    rows: *const *mut u8,
    width: usize,
}

#[cfg(target_arch = "x86_64")]
impl Plane {
    /// Writes as much of some blocks as lies inside the plane. `samples` has their eight rows.
    #[inline]
    pub fn write(&mut self, left: usize, top: usize, samples: &[u8]) {
        assert!(top + 8 <= 8 * self.blocks_down);
        let (width, room) = (samples.len() / 8, self.width.saturating_sub(left));
        let copy = |x: usize, length: usize| {
            for (y, samples) in samples.chunks_exact(width).enumerate() {
                // SAFETY: the row exists, as asserted, and has room up to `x + length`.
                unsafe {
                    (*self.rows.add(top + y))
                        .add(left + x)
                        .copy_from_nonoverlapping(samples[x..][..length].as_ptr(), length);
                }
            }
        };
        if room >= width {
            copy(0, width);
        } else {
            (0..room / 8).for_each(|block| copy(8 * block, 8));
        }
    }
}

#[repr(C)]
struct Job {
    file: *const u8,
    file_size: usize,
    reduction: usize,
    x: usize,
    y: usize,
    width: usize,
    height: usize,
    channels: usize,
    out: *mut u8,
    stride: usize,
    fill_mcu: Option<Fill<Block>>,
    fill_row: Option<Fill<Plane>>,
    context: *mut c_void,
    to_rgb: Option<unsafe extern "C" fn(*const u8, *const u8, *const u8, *mut u8, usize)>,
}

unsafe extern "C" {
    fn stoker_jpeg_decode(job: *const Job) -> c_int;
    safe fn stoker_jpeg_has_simd() -> c_int;
}

/// Whether libjpeg-turbo was built with its SIMD routines.
pub fn has_simd() -> bool {
    stoker_jpeg_has_simd() != 0
}

/// Decodes `region` of the picture at one `reduction`th of its size into `pixels`. The region starts
/// on an MCU. `None` if the file is at fault.
pub fn decode(
    file: &[u8],
    feed: Feed<'_, '_>,
    reduction: usize,
    region: Rect,
    pixels: &mut Pixels,
) -> Result<Option<()>> {
    let (channels, stride, out) = (pixels.layout.bytes(), pixels.stride(), &mut *pixels.data);
    assert!(region.width * channels <= stride && region.height * stride <= out.len());
    let mut job = Job {
        file: file.as_ptr(),
        file_size: file.len(),
        reduction,
        x: region.x,
        y: region.y,
        width: region.width,
        height: region.height,
        channels,
        out: out.as_mut_ptr(),
        stride,
        fill_mcu: None,
        fill_row: None,
        context: std::ptr::null_mut(),
        to_rgb: None,
    };
    #[cfg(target_arch = "x86_64")]
    if crate::runtime::simd::has_avx512() {
        job.to_rgb = Some(to_rgb);
    }
    #[cfg(target_arch = "x86_64")]
    let mut row_context: RowContext<'_, '_>;
    match feed {
        Feed::File => {}
        #[cfg(target_arch = "x86_64")]
        Feed::Scan {
            scan,
            vectorised: true,
        } if reduction == 1 && samples::is_supported() => {
            row_context = (scan, samples::Coefficients::default());
            job.fill_row = Some(fill_row);
            job.context = (&raw mut row_context).cast();
        }
        #[cfg(target_arch = "x86_64")]
        Feed::Scan {
            scan,
            vectorised: true,
        } if samples::is_supported() => {
            job.fill_mcu = Some(fill_mcu_bmi2);
            job.context = std::ptr::from_mut(scan).cast();
        }
        Feed::Scan { scan, .. } => {
            job.fill_mcu = Some(fill_mcu);
            job.context = std::ptr::from_mut(scan).cast();
        }
    }
    // SAFETY: the pointers outlive the call. The C side writes only rows of the size checked above.
    match unsafe { stoker_jpeg_decode(&raw const job) } {
        -1 => Err(std::io::Error::new(ErrorKind::OutOfMemory, "libjpeg ran out of memory").into()),
        status => Ok((status == 1).then_some(())),
    }
}

/// # Safety
/// `scan` is a `Scan` and `blocks` are `count` blocks, which nothing else touches meanwhile.
unsafe extern "C" fn fill_mcu(scan: *mut c_void, blocks: *mut Block, count: usize) -> c_int {
    // SAFETY: as the caller promises.
    let (scan, blocks) = unsafe {
        (
            &mut *scan.cast::<Scan<'_>>(),
            from_raw_parts_mut(blocks, count),
        )
    };
    succeeds(|| scan.fill_mcu(blocks))
}

/// # Safety
/// As for `fill_mcu`, and `samples::is_supported`.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,bmi2,movbe")]
unsafe extern "C" fn fill_mcu_bmi2(scan: *mut c_void, blocks: *mut Block, count: usize) -> c_int {
    // SAFETY: as the caller promises.
    succeeds(|| unsafe { (*scan.cast::<Scan<'_>>()).fill_mcu(from_raw_parts_mut(blocks, count)) })
}

#[cfg(target_arch = "x86_64")]
type RowContext<'a, 'b> = (&'a mut Scan<'b>, samples::Coefficients);

/// # Safety
/// As for `fill_mcu`, with a `RowContext` and planes, and `samples::is_supported`.
#[cfg(target_arch = "x86_64")]
unsafe extern "C" fn fill_row(context: *mut c_void, planes: *mut Plane, count: usize) -> c_int {
    // SAFETY: as the caller promises.
    succeeds(|| unsafe {
        let (scan, coefficients) = &mut *context.cast::<RowContext<'_, '_>>();
        samples::fill_row(scan, coefficients, from_raw_parts_mut(planes, count))
    })
}

/// # Safety
/// Each row has `width` pixels, and the processor has AVX-512.
#[cfg(target_arch = "x86_64")]
unsafe extern "C" fn to_rgb(
    y: *const u8,
    cb: *const u8,
    cr: *const u8,
    out: *mut u8,
    width: usize,
) {
    // SAFETY: as the caller promises.
    unsafe {
        let planes = [y, cb, cr].map(|row| std::slice::from_raw_parts(row, width));
        super::color::to_rgb(planes, from_raw_parts_mut(out, 3 * width));
    }
}

/// A panic that reached C would end the process.
fn succeeds(work: impl FnOnce() -> Option<()>) -> c_int {
    c_int::from(matches!(catch_unwind(AssertUnwindSafe(work)), Ok(Some(()))))
}
