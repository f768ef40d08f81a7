//! `AugMix`: a random blend of the image with several chains of operations on it.

use super::policies::{Kind, Limits, Policy};
use super::prelude::*;
use crate::sample::dirichlet;

/// A sample's chains are all drawn before any runs, so their number and length must fit in memory.
const MAX_CHAIN: usize = 1000;

settings! {
    AugMix {
        severity: usize,
        mixture_width: usize,
        /// Zero or less stands for one to three, at random.
        chain_depth: i32,
        alpha: f64,
        all_ops: bool,
        /// On tensors, no fill blends with the edges differently from a fill of zero.
        has_fill: bool,
        fuses_grid: bool,
        policy: Policy,
    }
}

impl Step for AugMix {
    fn check(&self) -> Result<()> {
        let bins = self.policy.bins;
        require(
            bins >= 2 && (1..=bins).contains(&self.severity),
            format_args!("severity should be from 1 to {bins}"),
        )?;
        require(
            (1..=MAX_CHAIN).contains(&self.mixture_width) && self.chain_depth <= MAX_CHAIN as i32,
            format_args!("mixture_width should be from 1 to {MAX_CHAIN}, and chain_depth no more"),
        )?;
        require(
            (1e-30..1e30).contains(&self.alpha),
            "alpha should be a positive number",
        )
    }

    fn form(&self, input: Form) -> Result<Form> {
        require(
            matches!(
                self.policy.interpolation,
                Filter::Nearest | Filter::Bilinear
            ),
            "its interpolation must be nearest or bilinear",
        )?;
        require(
            (self.policy.fill.iter()).all(|value| (0.0..=255.0).contains(value)),
            "its fill must be between 0 and 255",
        )?;
        self.policy.form(input)
    }

    fn draw(&self, image: &mut dyn Target, random: &mut Stream) -> Result<()> {
        let Size { width, height } = image.size();
        let most = Limits {
            shift: [width, height].map(|side| side as f64 / 3.0),
            bits: 4.0,
            ..Limits::usual(image.size())
        };
        let kinds: Vec<_> = (Kind::USUAL.into_iter())
            .filter(|&kind| kind != Kind::Identity && (self.all_ops || !kind.is_enhancer()))
            .collect();
        let shares = dirichlet(self.alpha, 2, random);
        let chain_shares = dirichlet(self.alpha, self.mixture_width, random);
        let weights = std::iter::once(shares[0])
            .chain(chain_shares.iter().map(|share| share * shares[1]))
            .map(|weight| f64::from(weight as f32))
            .collect();
        let chain = |_| {
            let depth = match self.chain_depth {
                ..1 => 1 + random.below(3),
                depth => depth as usize,
            };
            let link = |_| {
                let (kind, bin) = (
                    kinds[random.below(kinds.len())],
                    random.below(self.severity),
                );
                self.policy.operation(kind, &most, bin, random)
            };
            (0..depth).filter_map(link).collect()
        };
        image.apply(&ops::Mix {
            weights,
            chains: (0..self.mixture_width).map(chain).collect(),
            arithmetic: ops::TensorArithmetic {
                v2: self.policy.v2,
                has_fill: self.has_fill,
                fuses_grid: self.fuses_grid,
            },
        })
    }
}
