//! The copy from a sample to its slot.

/// A thread's share of a copy: large enough to outweigh waking it, and a column's costs for each call.
pub const SHARE_BYTES: usize = 512 << 10;
/// A batch this large, with the others in flight, is out of the processor's cache before it is used.
const MIN_UNCACHED_BATCH: usize = 8 << 20;
const MIN_UNCACHED_SAMPLE: usize = 4096;
pub const CACHE_LINE: usize = 64;

/// Whether to write a batch past the cache, which spares reading the memory that is overwritten.
pub fn bypasses_cache(batch_bytes: usize, sample_bytes: usize) -> bool {
    batch_bytes >= MIN_UNCACHED_BATCH && sample_bytes >= MIN_UNCACHED_SAMPLE
}

/// Asks the processor to start loading `address`, which need not be valid.
#[inline]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code)]
    // SAFETY: a prefetch is a hint that never faults, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// As `prefetch`, but only into the second level. Lines at an even stride crowd the first one's sets.
#[inline]
pub fn prefetch_far<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code)]
    // SAFETY: as in `prefetch`.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T1);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

#[inline]
pub fn copy_sample(from: &[u8], to: &mut [u8], past_cache: bool) {
    #[cfg(target_arch = "x86_64")]
    if past_cache && is_x86_feature_detected!("avx") {
        #[allow(unsafe_code)]
        // SAFETY: the processor has AVX.
        return unsafe { stream(from, to) };
    }
    let _ = past_cache;
    to.copy_from_slice(from);
}

/// Fills `to` with runs of `run_bytes` each. Only whole cache lines are written past the cache.
#[inline]
pub fn copy_runs<'a>(
    runs: impl Iterator<Item = &'a [u8]>,
    run_bytes: usize,
    to: &mut [u8],
    past_cache: bool,
) {
    let is_in_lines = (to.as_ptr().addr() | run_bytes).is_multiple_of(CACHE_LINE);
    let pairs = runs.zip(to.chunks_exact_mut(run_bytes));
    #[cfg(target_arch = "x86_64")]
    if past_cache && is_in_lines {
        use std::arch::x86_64::{_mm_loadu_si128, _mm_sfence, _mm_stream_si128};

        #[allow(unsafe_code)]
        // SAFETY: SSE2 is part of x86-64, each line is four vectors, those written are aligned, and
        // the fence comes before anything else touches them.
        return unsafe {
            for (from, to) in pairs {
                for (from, to) in (from.as_chunks::<CACHE_LINE>().0.iter())
                    .zip(to.as_chunks_mut::<CACHE_LINE>().0)
                {
                    for at in [0, 16, 32, 48] {
                        let vector = _mm_loadu_si128(from.as_ptr().add(at).cast());
                        _mm_stream_si128(to.as_mut_ptr().add(at).cast(), vector);
                    }
                }
            }
            _mm_sfence();
        };
    }
    let _ = (past_cache, is_in_lines);
    pairs.for_each(|(from, to)| to.copy_from_slice(from));
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
fn stream(from: &[u8], to: &mut [u8]) {
    use std::arch::x86_64::{
        _MM_HINT_NTA, _mm_prefetch, _mm_sfence, _mm256_loadu_si256, _mm256_stream_si256,
    };

    const PREFETCH_DISTANCE: usize = 2048;
    let (head, rest) = to.split_at_mut(to.as_ptr().align_offset(CACHE_LINE).min(to.len()));
    head.copy_from_slice(&from[..head.len()]);
    let (lines, tail) = rest.as_chunks_mut::<CACHE_LINE>();
    let (from_lines, from_tail) = from[head.len()..].as_chunks::<CACHE_LINE>();
    tail.copy_from_slice(from_tail);
    #[allow(unsafe_code, clippy::cast_ptr_alignment)]
    // SAFETY: each line is two vectors long, those written are aligned, and the fence comes before
    // anything else touches them.
    unsafe {
        for (line, from) in lines.iter_mut().zip(from_lines) {
            _mm_prefetch(
                from.as_ptr().wrapping_add(PREFETCH_DISTANCE).cast(),
                _MM_HINT_NTA,
            );
            for half in [0, CACHE_LINE / 2] {
                let vector = _mm256_loadu_si256(from.as_ptr().add(half).cast());
                _mm256_stream_si256(line.as_mut_ptr().add(half).cast(), vector);
            }
        }
        _mm_sfence();
    }
}

/// Pixels of three bytes as three planes, one after the other.
pub fn deinterleave(pixels: &[u8], out: &mut [u8]) {
    let (first, rest) = out.split_at_mut(pixels.len() / 3);
    let (second, third) = rest.split_at_mut(first.len());
    super::simd::vectorised(
        #[inline(always)]
        || {
            let planes = first.iter_mut().zip(second).zip(third);
            for (((first, second), third), pixel) in planes.zip(pixels.as_chunks().0) {
                [*first, *second, *third] = *pixel;
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_runs_at_any_alignment() {
        let from: Vec<u8> = (1..=255).cycle().take(1000).collect();
        for (start, run) in
            (0..CACHE_LINE).flat_map(|start| [3, 64, 80, 128].map(|run| (start, run)))
        {
            let runs = || from.chunks_exact(200).map(|row| &row[1..=run]);
            let mut to = vec![0; start + 5 * run];
            copy_runs(runs(), run, &mut to[start..], true);
            assert!(to[start..].iter().eq(runs().flatten()));
        }
    }

    #[test]
    fn copies_past_the_cache_at_any_alignment() {
        let from: Vec<u8> = (1..=255).cycle().take(400).collect();
        for (start, len) in
            (0..70).flat_map(|start| [0, 1, 63, 64, 65, 300].map(|len| (start, len)))
        {
            let mut to = vec![0; 400];
            copy_sample(&from[3..3 + len], &mut to[start..start + len], true);
            assert_eq!(to[start..start + len], from[3..3 + len]);
            assert!(
                to[..start]
                    .iter()
                    .chain(&to[start + len..])
                    .all(|&byte| byte == 0)
            );
        }
    }
}
