//! Which source, and which of its samples, each position of a mixture has.
//!
//! The sources are the leaves of a Huffman tree. Each fork deals its positions to its two branches,
//! within half a sample of their shares. That error reaches a leaf scaled by the leaf's part of the
//! branch's weight, and up a Huffman tree the weights grow at least as the Fibonacci numbers do.
//! So however many sources there are, each stays within (1 + 1 + 1/2 + 1/3 + ...) / 2 < 1.7 samples.
//!
//! Saved loader states count positions, so this order must never change.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::KeyedPermutation;
use crate::error::{Error, Result};

pub struct Mixture {
    sizes: Vec<usize>,
    /// Nodes are numbered with the sources first, and then the forks.
    forks: Vec<Fork>,
    root: usize,
    count: usize,
    seed: u64,
}

struct Fork {
    light: usize,
    heavy: usize,
    /// The light branch's share, in units of 2^-64.
    share: u64,
}

impl Mixture {
    /// A mixture of `count` samples from sources of the given sizes.
    pub fn new(sizes: Vec<usize>, weights: &[u64], count: usize, seed: u64) -> Result<Self> {
        let mut heap: BinaryHeap<_> = (weights.iter().enumerate())
            .filter(|&(_, &weight)| weight > 0)
            .map(|(source, &weight)| Reverse((u128::from(weight), source)))
            .collect();
        let is_valid = sizes.len() == weights.len()
            && weights.iter().copied().map(u128::from).sum::<u128>() < 1 << 64
            && heap.iter().all(|Reverse((_, source))| sizes[*source] > 0);
        let mut forks = Vec::new();
        while is_valid && let Some(Reverse((light_weight, light))) = heap.pop() {
            let Some(Reverse((heavy_weight, heavy))) = heap.pop() else {
                return Ok(Self {
                    sizes,
                    forks,
                    root: light,
                    count,
                    seed,
                });
            };
            let weight = light_weight + heavy_weight;
            heap.push(Reverse((weight, sizes.len() + forks.len())));
            forks.push(Fork {
                light,
                heavy,
                share: ((light_weight << 64) / weight) as u64,
            });
        }
        Err(Error::Value(
            "a mixture needs a weight for each source, and samples in those that it uses".into(),
        ))
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn sizes(&self) -> &[usize] {
        &self.sizes
    }

    /// The source at a position, and the row in it.
    pub fn locate(&self, position: usize) -> (usize, usize) {
        let (source, (pass, place)) = self.deal(position);
        (source, pass.at(place) as usize)
    }

    /// As `locate` for each position.
    pub fn locate_all(&self, positions: impl Iterator<Item = usize>) -> Vec<(usize, usize)> {
        let (sources, mut walks): (Vec<_>, Vec<_>) = positions.map(|at| self.deal(at)).unzip();
        KeyedPermutation::at_each(&mut walks);
        let rows = walks.iter().map(|(_, row)| *row as usize);
        sources.into_iter().zip(rows).collect()
    }

    /// The source at a position, the shuffle of the pass over it, and the place in that pass.
    #[inline]
    fn deal(&self, position: usize) -> (usize, (KeyedPermutation, u64)) {
        let (mut node, mut earlier) = (self.root, position as u64);
        while let Some(fork) = node.checked_sub(self.sizes.len()) {
            let fork = &self.forks[fork];
            let light_among = |count: u64| {
                ((u128::from(count) * u128::from(fork.share) + (1 << 63)) >> 64) as u64
            };
            let light = light_among(earlier);
            (node, earlier) = if light_among(earlier + 1) > light {
                (fork.light, light)
            } else {
                (fork.heavy, earlier - light)
            };
        }
        let size = self.sizes[node] as u64;
        let pass = KeyedPermutation::new(size, &[self.seed, node as u64, earlier / size]);
        (node, (pass, earlier % size))
    }
}
