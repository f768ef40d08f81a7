//! Random shares that add up to one.

use std::f64::consts::TAU;

use super::Stream;

/// `count` shares from the symmetric Dirichlet distribution. `alpha` is positive and finite.
/// The first of two has the Beta distribution.
pub fn dirichlet(alpha: f64, count: usize, random: &mut Stream) -> Vec<f64> {
    // With a small alpha the draws themselves would underflow.
    let logs: Vec<_> = (0..count).map(|_| log_of_gamma(alpha, random)).collect();
    let largest = logs.iter().copied().fold(f64::MIN, f64::max);
    let relative = logs.iter().map(|log| (log - largest).exp());
    let total: f64 = relative.clone().sum();
    relative.map(|draw| draw / total).collect()
}

/// The logarithm of a draw from the Gamma distribution, by the method of Marsaglia and Tsang.
fn log_of_gamma(shape: f64, random: &mut Stream) -> f64 {
    let log_of_unit = |random: &mut Stream| (1.0 - random.unit()).ln();
    if shape < 1.0 {
        return log_of_gamma(shape + 1.0, random) + log_of_unit(random) / shape;
    }
    let mode = shape - 1.0 / 3.0;
    loop {
        let normal = (-2.0 * log_of_unit(random)).sqrt() * (TAU * random.unit()).cos();
        let cube = (1.0 + normal / (9.0 * mode).sqrt()).powi(3);
        let bound = 0.5 * normal * normal + mode * (1.0 - cube + cube.ln());
        if cube > 0.0 && log_of_unit(random) < bound {
            return (mode * cube).ln();
        }
    }
}
