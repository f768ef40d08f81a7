//! The random parameters of mixing, with the distributions that torchvision's v2 gives them.

use std::f64::consts::TAU;
use std::ops::Range;

use super::Choice;
use crate::sample::Stream;

pub fn choose(choices: &[Choice], random: &mut Stream) -> Choice {
    let mut left = random.unit() * choices.iter().map(|choice| choice.weight).sum::<f64>();
    let mut chosen = choices[0];
    for choice in choices.iter().filter(|choice| choice.weight > 0.0) {
        (chosen, left) = (*choice, left - choice.weight);
        if left < 0.0 {
            break;
        }
    }
    chosen
}

/// How much of itself each sample keeps: a draw from Beta(alpha, alpha), in single precision.
pub fn share(alpha: f64, random: &mut Stream) -> f64 {
    let (own, other) = (log_gamma_draw(alpha, random), log_gamma_draw(alpha, random));
    f64::from((1.0 / (1.0 + (other - own).exp())) as f32)
}

/// The logarithm of a draw from Gamma(alpha), by the method of Marsaglia and Tsang. With a small
/// alpha, the draw itself would often round to zero.
fn log_gamma_draw(alpha: f64, random: &mut Stream) -> f64 {
    let log_uniform = |random: &mut Stream| (1.0 - random.unit()).ln();
    if alpha < 1.0 {
        return log_gamma_draw(alpha + 1.0, random) + log_uniform(random) / alpha;
    }
    let mode = alpha - 1.0 / 3.0;
    loop {
        let normal = (-2.0 * log_uniform(random)).sqrt() * (TAU * random.unit()).cos();
        let cube = (1.0 + normal / (9.0 * mode).sqrt()).powi(3);
        let bound = normal * normal / 2.0 + mode * (1.0 - cube + cube.ln());
        if cube > 0.0 && log_uniform(random) < bound {
            return (mode * cube).ln();
        }
    }
}

/// The rows and columns of a box that covers all but `share` of a picture, before it is clipped.
pub fn cut(
    share: f64,
    height: usize,
    width: usize,
    random: &mut Stream,
) -> (Range<usize>, Range<usize>) {
    let mut span = |side: usize| {
        let centre = random.below(side);
        let half = (0.5 * (1.0 - share).sqrt() * side as f64) as usize;
        centre.saturating_sub(half)..side.min(centre + half)
    };
    (span(height), span(width))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_have_the_mean_and_variance_of_the_beta_distribution() {
        const DRAWS: u64 = 40_000;
        for alpha in [1e-4, 0.2, 0.8, 1.0, 3.0, 50.0] {
            let shares: Vec<_> = (0..DRAWS)
                .map(|seed| share(alpha, &mut Stream::keyed(&[seed])))
                .collect();
            assert!(shares.iter().all(|share| (0.0..=1.0).contains(share)));
            let mean = shares.iter().sum::<f64>() / DRAWS as f64;
            let squares = shares.iter().map(|share| (share - 0.5).powi(2));
            let ratio = squares.sum::<f64>() / DRAWS as f64 * 4.0 * (2.0 * alpha + 1.0);
            assert!((mean - 0.5).abs() < 0.01, "{alpha}: {mean}");
            assert!((ratio - 1.0).abs() < 0.03, "{alpha}: {ratio}");
        }
    }
}
