//! Corrections that depend on each channel's histogram.

use super::picture::Picture;
use crate::image::View;

type Counts = [u32; 256];
type Table = [u8; 256];

pub fn autocontrast(picture: &mut Picture) {
    for_pixel_bytes!(picture.mode, correct(picture, stretching));
}

pub fn equalize(picture: &mut Picture) {
    for_pixel_bytes!(picture.mode, correct(picture, equalizing));
}

/// The 256 counts of each channel of an 8-bit picture, one channel after the other.
pub fn histogram(view: View) -> Vec<u32> {
    for_pixel_bytes!(view.mode, count_values(view))
}

fn count_values<const N: usize>(view: View) -> Vec<u32> {
    // Neighbours are often equal, and counting them apart keeps the increments independent.
    let mut counts = [[[0; 256]; 2]; N];
    for y in 0..view.size.height {
        let (twins, odd) = view.row(y).as_chunks::<N>().0.as_chunks::<2>();
        let mut count = |pixel: &[u8; N], side: usize| {
            (0..N).for_each(|channel| counts[channel][side][usize::from(pixel[channel])] += 1);
        };
        for [left, right] in twins {
            count(left, 0);
            count(right, 1);
        }
        if let [last] = odd {
            count(last, 0);
        }
    }
    let sums =
        |[left, right]: &[Counts; 2]| -> Counts { std::array::from_fn(|at| left[at] + right[at]) };
    counts.iter().flat_map(sums).collect()
}

/// Maps each channel by the table that `plan` makes of its histogram, if it makes one.
fn correct<const N: usize>(picture: &mut Picture, plan: fn(&Counts) -> Option<Table>) {
    let counts = count_values::<N>(picture.view());
    let tables: [Table; N] = std::array::from_fn(|channel| {
        plan(&counts.as_chunks().0[channel]).unwrap_or_else(|| std::array::from_fn(|at| at as u8))
    });
    for row in picture.rows_mut() {
        for pixel in row.as_chunks_mut::<N>().0 {
            (0..N)
                .for_each(|channel| pixel[channel] = tables[channel][usize::from(pixel[channel])]);
        }
    }
}

fn stretching(counts: &Counts) -> Option<Table> {
    let darkest = counts.iter().position(|&count| count > 0)?;
    let brightest = counts.iter().rposition(|&count| count > 0)?;
    let scale = 255.0 / (brightest - darkest) as f64;
    (brightest > darkest)
        .then(|| std::array::from_fn(|at| (at as f64 * scale - darkest as f64 * scale) as u8))
}

fn equalizing(counts: &Counts) -> Option<Table> {
    let brightest = counts.iter().rposition(|&count| count > 0)?;
    let step = counts[..brightest].iter().sum::<u32>() / 255;
    let mut below = step / 2;
    (step > 0).then(|| {
        counts.map(|count| {
            let level = (below / step).min(255);
            below += count;
            level as u8
        })
    })
}
