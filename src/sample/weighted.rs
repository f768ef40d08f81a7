//! `torch.multinomial`, without its limit on the number of weights.

use super::Twister;
use crate::error::{Error, Result};
use crate::runtime::{try_collect, try_with_capacity};

pub fn draw(
    weights: &[f64],
    count: usize,
    replacement: bool,
    twister: &mut Twister,
) -> Result<Vec<i64>> {
    if let Some(at) = weights
        .iter()
        .position(|weight| !(weight.is_finite() && *weight >= 0.0))
    {
        let weight = weights[at];
        return Err(Error::Runtime(format!(
            "weight {at} is {weight}: weights must be finite and not negative"
        )));
    }
    if !weights.iter().any(|&weight| weight > 0.0) {
        return Err(Error::Runtime(
            "no weight is above zero, so nothing can be drawn".into(),
        ));
    }
    if replacement && count > 1 {
        return search_running_sum(weights, count, twister);
    }
    if count > weights.len() {
        let len = weights.len();
        return Err(Error::Runtime(format!(
            "cannot draw {count} samples from {len} weights without replacement"
        )));
    }
    race_exponentials(weights, count, twister)
}

fn search_running_sum(weights: &[f64], count: usize, twister: &mut Twister) -> Result<Vec<i64>> {
    let mut drawn = try_with_capacity(count)?;
    let mut total = 0.0;
    let mut shares = try_collect(weights.iter().map(|weight| {
        total += weight;
        total
    }))?;
    if !total.is_finite() {
        return Err(Error::Runtime(
            "the sum of the weights overflows: divide them by the largest".into(),
        ));
    }
    for share in &mut shares {
        *share /= total;
    }
    drawn.extend((0..count).map(|_| {
        let point = twister.unit();
        shares
            .partition_point(|&share| share < point)
            .min(shares.len() - 1) as i64
    }));
    Ok(drawn)
}

fn race_exponentials(weights: &[f64], count: usize, twister: &mut Twister) -> Result<Vec<i64>> {
    let score = |(index, weight)| (weight / -(-twister.unit()).ln_1p(), index as i64);
    let mut scores: Vec<(f64, i64)> = try_collect(weights.iter().copied().enumerate().map(score))?;
    let best_first = |a: &(f64, i64), b: &(f64, i64)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
    if count < scores.len() {
        scores.select_nth_unstable_by(count, best_first);
        scores.truncate(count);
    }
    scores.sort_unstable_by(best_first);
    try_collect(scores.into_iter().map(|(_, index)| index))
}
