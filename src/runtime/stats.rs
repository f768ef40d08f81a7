//! Where the threads' time went.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::lock;

const SLOWEST_KEPT: usize = 5;

#[derive(Clone, Copy)]
pub enum Stage {
    Read,
    Decode,
    Transform,
    Collate,
}

/// One thread's tally. Each `lap` charges the time since the previous one to a stage.
pub struct StageTimes {
    spent: [Duration; 4],
    last: Instant,
    slowest: Option<(Duration, i64)>,
    sample_start: Instant,
}

impl Default for StageTimes {
    fn default() -> Self {
        let now = Instant::now();
        Self {
            spent: [Duration::ZERO; 4],
            last: now,
            slowest: None,
            sample_start: now,
        }
    }
}

impl StageTimes {
    pub fn lap(&mut self, stage: Stage) {
        let now = Instant::now();
        self.spent[stage as usize] += now - self.last;
        self.last = now;
    }

    pub fn end_sample(&mut self, index: i64) {
        self.lap(Stage::Transform);
        self.slowest = self
            .slowest
            .max(Some((self.last - self.sample_start, index)));
        self.sample_start = self.last;
    }
}

#[derive(Clone, Default)]
pub struct Totals {
    /// In the order of `Stage`.
    pub spent: [Duration; 4],
    /// Time and index, the slowest first.
    pub slowest: Vec<(Duration, i64)>,
}

#[derive(Default)]
pub struct Stats(Mutex<Totals>);

impl Stats {
    pub fn add(&self, times: &StageTimes) {
        let mut totals = lock(&self.0);
        for (total, spent) in totals.spent.iter_mut().zip(times.spent) {
            *total += spent;
        }
        if let Some(sample) = times.slowest {
            let rank = totals.slowest.partition_point(|&slower| slower > sample);
            totals.slowest.insert(rank, sample);
            totals.slowest.truncate(SLOWEST_KEPT);
        }
    }

    /// What was added since the last call.
    pub fn take(&self) -> Totals {
        std::mem::take(&mut lock(&self.0))
    }
}
