//! Copies items that lie at strides into one run of bytes.

// The memory belongs to NumPy or to a mapped file, so it is reached through raw pointers.
#![allow(unsafe_code)]

/// # Safety
/// `axes` describes readable memory at `from`, in runs that add up to the length of `out`.
pub(super) unsafe fn copy_strided(from: *const u8, axes: &[(usize, isize)], out: &mut [u8]) {
    let Some((&(length, stride), inner)) = axes.split_first() else {
        // SAFETY: one run.
        return out.copy_from_slice(unsafe { std::slice::from_raw_parts(from, out.len()) });
    };
    let step_bytes = out.len() / length;
    let addresses = (0..).map(|step| from.wrapping_offset(step * stride));
    // SAFETY: each step along the axis is described by the inner ones. Runs of one item have loops
    // of their own, which need no call for each.
    unsafe {
        match (inner, step_bytes) {
            ([], 1) => copy_items::<1>(addresses, out),
            ([], 2) => copy_items::<2>(addresses, out),
            ([], 4) => copy_items::<4>(addresses, out),
            ([], 8) => copy_items::<8>(addresses, out),
            (&[(3, plane)], 3) if stride == 1 => interleave(
                [0, plane, 2 * plane]
                    .map(|offset| std::slice::from_raw_parts(from.offset(offset), length)),
                out,
            ),
            (&[(pixels, 3)], _) if (length, stride, step_bytes) == (3, 1, pixels) => {
                crate::runtime::deinterleave(std::slice::from_raw_parts(from, out.len()), out);
            }
            _ => (addresses.zip(out.chunks_exact_mut(step_bytes)))
                .for_each(|(from, out)| copy_strided(from, inner, out)),
        }
    }
}

/// # Safety
/// `N` bytes are readable at as many of the addresses as `out` has room for.
pub(super) unsafe fn copy_items<const N: usize>(
    addresses: impl Iterator<Item = *const u8>,
    out: &mut [u8],
) {
    for (item, from) in out.as_chunks_mut::<N>().0.iter_mut().zip(addresses) {
        // SAFETY: the caller's promise; a byte array needs no alignment.
        *item = unsafe { from.cast::<[u8; N]>().read() };
    }
}

/// Three planes of bytes as pixels, which is how torchvision holds CIFAR.
fn interleave(planes: [&[u8]; 3], out: &mut [u8]) {
    #[inline(always)]
    #[allow(clippy::inline_always)]
    fn portable([first, second, third]: [&[u8]; 3], out: &mut [u8]) {
        let values = first.iter().zip(second).zip(third);
        for (pixel, ((&first, &second), &third)) in out.as_chunks_mut().0.iter_mut().zip(values) {
            *pixel = [first, second, third];
        }
    }

    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn vectorised(planes: [&[u8]; 3], out: &mut [u8]) {
            portable(planes, out);
        }
        // SAFETY: the processor has AVX2.
        return unsafe { vectorised(planes, out) };
    }
    portable(planes, out);
}
