//! MT19937, drawn from and stored as torch's CPU generator does it.

use crate::error::{Error, Result};

const WORDS: usize = 624;
const SHIFT: usize = 397;
/// From this bound on, torch spends two words on an integer.
const WIDE_INTEGERS: u64 = 1 << 28;
/// In torch's state the words follow the seed, a countdown, a "seeded" flag and a cursor.
const WORDS_AT: usize = 24;

#[derive(Clone)]
pub struct Twister {
    seed: u64,
    words: [u32; WORDS],
    next: usize,
}

impl Twister {
    /// The size of `torch.Generator.get_state()`.
    pub const STATE_BYTES: usize = 5056;

    pub fn new(seed: u64) -> Self {
        let mut words = [seed as u32; WORDS];
        for i in 1..WORDS {
            let previous = words[i - 1];
            words[i] = 1_812_433_253u32
                .wrapping_mul(previous ^ (previous >> 30))
                .wrapping_add(i as u32);
        }
        Self {
            seed,
            words,
            next: WORDS,
        }
    }

    pub fn seed(&self) -> u64 {
        self.seed
    }

    pub fn load(state: &[u8]) -> Result<Self> {
        let invalid = || Error::Runtime("this is not the state of a CPU generator".into());
        if state.len() != Self::STATE_BYTES {
            return Err(invalid());
        }
        let word = |at: usize| bytemuck::pod_read_unaligned::<u64>(&state[at..at + 8]);
        let countdown = bytemuck::pod_read_unaligned::<u32>(&state[8..12]) as usize;
        if !(1..=WORDS).contains(&countdown) {
            return Err(invalid());
        }
        Ok(Self {
            seed: word(0),
            words: std::array::from_fn(|i| word(WORDS_AT + 8 * i) as u32),
            next: WORDS + 1 - countdown,
        })
    }

    /// The leading part of torch's state. The rest caches normal draws, which stoker never makes.
    pub fn store(&self) -> Vec<u8> {
        let mut state = Vec::with_capacity(Self::STATE_BYTES);
        state.extend(self.seed.to_ne_bytes());
        state.extend(((WORDS + 1 - self.next) as u32).to_ne_bytes());
        state.extend(1u32.to_ne_bytes());
        state.extend((self.next as u64).to_ne_bytes());
        state.extend(
            self.words
                .iter()
                .flat_map(|&word| u64::from(word).to_ne_bytes()),
        );
        state
    }

    fn twist(&mut self) {
        let step = |this: u32, following: u32, far: u32| {
            let joined = (this & 0x8000_0000) | (following & 0x7fff_ffff);
            far ^ (joined >> 1) ^ ((following & 1).wrapping_neg() & 0x9908_b0df)
        };
        // Three loops without a modulo, so that the compiler vectorises them.
        let words = &mut self.words;
        for i in 0..WORDS - SHIFT {
            words[i] = step(words[i], words[i + 1], words[i + SHIFT]);
        }
        for i in WORDS - SHIFT..WORDS - 1 {
            words[i] = step(words[i], words[i + 1], words[i + SHIFT - WORDS]);
        }
        words[WORDS - 1] = step(words[WORDS - 1], words[0], words[SHIFT - 1]);
    }

    pub fn next_u32(&mut self) -> u32 {
        if self.next >= WORDS {
            self.twist();
            self.next = 0;
        }
        let mut word = self.words[self.next];
        self.next += 1;
        word ^= word >> 11;
        word ^= (word << 7) & 0x9d2c_5680;
        word ^= (word << 15) & 0xefc6_0000;
        word ^ (word >> 18)
    }

    pub fn next_u64(&mut self) -> u64 {
        (u64::from(self.next_u32()) << 32) | u64::from(self.next_u32())
    }

    /// Moves on as `count` calls of `next_u32` would.
    pub fn discard(&mut self, count: usize) {
        self.next += count;
        while self.next > WORDS {
            self.twist();
            self.next -= WORDS;
        }
    }

    pub fn draw_seed(&mut self) -> u64 {
        self.next_u64() & (u64::MAX >> 1)
    }

    /// Uniform in `[0, 1)`.
    pub fn unit(&mut self) -> f64 {
        (self.next_u64() & ((1 << 53) - 1)) as f64 / (1u64 << 53) as f64
    }

    /// Uniform in `0..bound`.
    pub fn below(&mut self, bound: u64) -> u64 {
        if bound < WIDE_INTEGERS {
            u64::from(self.next_u32()) % bound
        } else {
            self.next_u64() % bound
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_the_value_that_the_cpp_standard_requires() {
        let mut twister = Twister::new(5489);
        twister.discard(9999);
        assert_eq!(twister.next_u32(), 4_123_659_995);
    }

    #[test]
    fn survives_storing_at_every_position() {
        let mut twister = Twister::new(7);
        for _ in 0..2 * WORDS {
            let mut state = twister.store();
            state.resize(Twister::STATE_BYTES, 0);
            assert_eq!(
                Twister::load(&state).unwrap().next_u32(),
                twister.next_u32()
            );
        }
    }
}
