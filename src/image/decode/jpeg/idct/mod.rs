//! libjpeg's accurate integer inverse DCT, on several blocks at once.
//!
//! With a block in each 128 bits of a register nothing has to cross between those, which is where
//! libjpeg-turbo's routine for one block loses its time. Sums wrap and saturate just where they do
//! there.

// All of this must be compiled into its caller, whose CPU features are picked at run time.
#![allow(clippy::inline_always, unsafe_code)]

mod vector;

pub use vector::{Avx2, Avx512, Vector};

use super::block::Block;

const FRACTION_BITS: i32 = 13;
/// The bits of precision that are kept between the passes.
const GUARD_BITS: i32 = 2;

// The factors of Loeffler, Ligtenberg and Moschytz, named by their decimals.
const F0_298: i16 = 2446;
const F0_390: i16 = 3196;
const F0_541: i16 = 4433;
const F0_765: i16 = 6270;
const F0_899: i16 = 7373;
const F1_175: i16 = 9633;
const F1_501: i16 = 12299;
const F1_847: i16 = 15137;
const F1_961: i16 = 16069;
const F2_053: i16 = 16819;
const F2_562: i16 = 20995;
const F3_072: i16 = 25172;

/// Eight rows of the samples of `V::BLOCKS` blocks, side by side. Each vector holds two rows.
///
/// `None` for coefficients that no picture gives, on which libjpeg-turbo overflows in its own way.
///
/// # Safety
/// The processor has the instructions of `V`.
#[inline(always)]
pub unsafe fn inverse<V: Vector>(blocks: &[Block], quantizers: &Block) -> Option<[V; 4]> {
    // SAFETY: the caller's promise.
    let rows = unsafe { V::dequantized_rows(blocks, quantizers) };
    if rows[0].magnitudes_have(i16::MIN >> GUARD_BITS) {
        return None;
    }
    let columns = transpose(pass(rows, FRACTION_BITS - GUARD_BITS));
    Some(to_sample_rows(pass(
        columns,
        FRACTION_BITS + GUARD_BITS + 3,
    )))
}

/// Twice as many 32-bit lanes as a vector holds.
#[derive(Clone, Copy)]
struct Wide<V>(V, V);

impl<V: Vector> Wide<V> {
    /// The pairs that `weigh` takes.
    #[inline(always)]
    fn pairs(a: V, b: V) -> Self {
        Self(a.low_words(b), a.high_words(b))
    }

    #[inline(always)]
    fn weigh(self, a: i16, b: i16) -> Self {
        Self(self.0.weigh([a, b]), self.1.weigh([a, b]))
    }

    #[inline(always)]
    fn add_weighed(self, pairs: Self, a: i16, b: i16) -> Self {
        Self(
            self.0.add_weighed(pairs.0, [a, b]),
            self.1.add_weighed(pairs.1, [a, b]),
        )
    }

    /// The sum and the difference.
    #[inline(always)]
    fn butterfly(self, other: Self) -> [Self; 2] {
        [
            Self(self.0.add32(other.0), self.1.add32(other.1)),
            Self(self.0.sub32(other.0), self.1.sub32(other.1)),
        ]
    }

    #[inline(always)]
    fn narrow(self, shift: i32) -> V {
        self.0.shift32(shift).pack32(self.1.shift32(shift))
    }
}

/// The one-dimensional transform from register to register.
#[inline(always)]
fn pass<V: Vector>(input: [V; 8], shift: i32) -> [V; 8] {
    let [x0, x1, x2, x3, x4, x5, x6, x7] = input;
    // The rounding term rides along in the multiplication.
    let (sixteen, rounding) = (x0.splat16(16), 1 << (shift - 5));
    let sum = Wide::pairs(x0.add16(x4), sixteen).weigh(1 << FRACTION_BITS, rounding);
    let difference = Wide::pairs(x0.sub16(x4), sixteen).weigh(1 << FRACTION_BITS, rounding);
    let x26 = Wide::pairs(x2, x6);
    let outer = sum.butterfly(x26.weigh(F0_541 + F0_765, F0_541));
    let inner = difference.butterfly(x26.weigh(F0_541, F0_541 - F1_847));
    let even = [outer[0], inner[0], inner[1], outer[1]];

    let sums = Wide::pairs(x3.add16(x7), x1.add16(x5));
    let shared37 = sums.weigh(F1_175 - F1_961, F1_175);
    let shared15 = sums.weigh(F1_175, F1_175 - F0_390);
    let (x71, x53) = (Wide::pairs(x7, x1), Wide::pairs(x5, x3));
    let odd = [
        shared15.add_weighed(x71, -F0_899, F1_501 - F0_899),
        shared37.add_weighed(x53, -F2_562, F3_072 - F2_562),
        shared15.add_weighed(x53, F2_053 - F2_562, -F2_562),
        shared37.add_weighed(x71, F0_298 - F0_899, -F0_899),
    ];

    let mut output = input;
    for at in 0..4 {
        let [sum, difference] = even[at].butterfly(odd[at]);
        (output[at], output[7 - at]) = (sum.narrow(shift), difference.narrow(shift));
    }
    output
}

/// Three rounds of interleaving each register with the one four further on.
#[inline(always)]
fn transpose<V: Vector>(mut rows: [V; 8]) -> [V; 8] {
    for _ in 0..3 {
        let before = rows;
        for at in 0..4 {
            rows[2 * at] = before[at].low_words(before[at + 4]);
            rows[2 * at + 1] = before[at].high_words(before[at + 4]);
        }
    }
    rows
}

/// Narrows first, since bytes take half the shuffles to transpose.
#[inline(always)]
fn to_sample_rows<V: Vector>(columns: [V; 8]) -> [V; 4] {
    let mut bytes = [columns[0]; 4];
    for at in 0..4 {
        bytes[at] = columns[2 * at].pack_samples(columns[2 * at + 1]);
    }
    for _ in 0..3 {
        let before = bytes;
        for at in 0..2 {
            bytes[2 * at] = before[at].low_bytes(before[at + 2]);
            bytes[2 * at + 1] = before[at].high_bytes(before[at + 2]);
        }
    }
    for two_rows in &mut bytes {
        *two_rows = two_rows.sort_rows();
    }
    bytes
}
