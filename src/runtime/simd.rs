//! The run-time choice between vector code and portable code.

// The compiler vectorises a kernel for AVX2 only if it is inlined into `with_avx2`.
#![allow(clippy::inline_always)]

#[cfg(test)]
thread_local! {
    /// Lets a test run the portable code on any processor.
    pub static PORTABLE: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
    /// The same for the AVX2 code.
    pub static WITHOUT_AVX512: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

#[cfg(target_arch = "x86_64")]
#[inline]
pub fn has_avx2() -> bool {
    static FOUND: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c")
    });
    #[cfg(test)]
    if PORTABLE.get() {
        return false;
    }
    *FOUND
}

/// AVX-512 with its byte permutations, as from Ice Lake and Zen 4 on. Earlier processors lower
/// their clock for such vectors.
#[cfg(target_arch = "x86_64")]
#[inline]
pub fn has_avx512() -> bool {
    static FOUND: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("avx512vbmi")
            && is_x86_feature_detected!("avx512vbmi2")
            && is_x86_feature_detected!("avx512vnni")
            && is_x86_feature_detected!("bmi2")
    });
    #[cfg(test)]
    if WITHOUT_AVX512.get() {
        return false;
    }
    *FOUND && has_avx2()
}

/// Runs `kernel`, an `#[inline(always)]` closure, compiled for AVX2 if the processor has it.
#[inline(always)]
pub fn vectorised<T>(kernel: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if has_avx2() {
        #[target_feature(enable = "avx2,fma")]
        fn with_avx2<T>(kernel: impl FnOnce() -> T) -> T {
            kernel()
        }
        #[allow(unsafe_code)]
        // SAFETY: the processor has these features.
        return unsafe { with_avx2(kernel) };
    }
    kernel()
}

/// Rounds a value in `0..2^23` half to even. Unlike `as`, which saturates, this vectorises.
#[inline(always)]
pub fn rounded(value: f32) -> u32 {
    (value + 8_388_608.0).to_bits() & 0x7f_ffff
}

/// Clamps to `0..=255` and drops the fraction.
#[inline(always)]
pub fn truncated_byte(value: f32) -> u8 {
    let value = if value > 0.0 { value } else { 0.0 };
    let value = if value < 255.0 { value } else { 255.0 };
    #[allow(unsafe_code)]
    // SAFETY: the value is in range, and NaN has become 0.
    let whole = unsafe { value.to_int_unchecked::<i32>() };
    whole as u8
}
