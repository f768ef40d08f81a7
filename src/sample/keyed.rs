//! A shuffle that needs no memory: any position's item is computed from a key.

use super::Stream;
use super::stream::mix;

/// Small domains need many more rounds than cryptography's four to look uniform.
const ROUNDS: usize = 12;
const MIN_HALF_BITS: u32 = 3;

/// A Feistel network over the next power of four, walked until it lands inside `0..len`.
pub struct KeyedPermutation {
    len: u64,
    half_bits: u32,
    round_keys: [u64; ROUNDS],
}

impl KeyedPermutation {
    pub fn new(len: u64, key: &[u64]) -> Self {
        let bits = u64::BITS - len.saturating_sub(1).leading_zeros();
        let mut stream = Stream::keyed(key);
        Self {
            len,
            half_bits: bits.div_ceil(2).max(MIN_HALF_BITS),
            round_keys: std::array::from_fn(|_| stream.next_u64()),
        }
    }

    /// `position` must be below the length.
    pub fn at(&self, position: u64) -> u64 {
        let mut value = self.step(position);
        while value >= self.len {
            value = self.step(value);
        }
        value
    }

    /// Replaces each position with its item. The walks go in step, so that the processor overlaps them.
    pub fn at_each(walks: &mut [(Self, u64)]) {
        let mut unfinished: Vec<_> = walks.iter_mut().collect();
        while !unfinished.is_empty() {
            for (permutation, value) in unfinished.iter_mut().map(|walk| &mut **walk) {
                *value = permutation.step(*value);
            }
            unfinished.retain(|(permutation, value)| *value >= permutation.len);
        }
    }

    #[inline]
    fn step(&self, value: u64) -> u64 {
        let mask = (1 << self.half_bits) - 1;
        let (mut left, mut right) = (value >> self.half_bits, value & mask);
        for key in &self.round_keys {
            // Addition, since a network of XORs gives only even permutations.
            (left, right) = (right, left.wrapping_add(mix(right ^ key)) & mask);
        }
        (left << self.half_bits) | right
    }
}
