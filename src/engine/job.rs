//! One batch in the making.
//!
//! Threads claim its decoded samples one at a time, and move on to the next job when none is left,
//! so a slow picture holds up nobody. Whoever leaves last settles the bad samples and then gathers
//! the other fields, which by then know who is in the batch.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, OnceLock};

use super::decoding::{self, Placed, Placement, Seat, Stack};
use super::gathering::gather;
use super::{Batch, Column, Engine, Failure, Layout, OnError, Plan, Request};
use crate::array::arm_guard;
use crate::error::{Error, Result, contain_panic};
use crate::image::{Apart, Bench};
use crate::runtime::{Block, Stage, StageTimes, Stats, Totals};
use crate::sample::Stream;

/// How many of the following samples are tried when a whole batch is bad.
const MAX_REPLACEMENT_TRIES: usize = 100;

/// What the jobs of one epoch share.
pub(super) struct Context {
    pub plan: Plan,
    pub engine: Arc<Engine>,
    pub stats: Stats,
    pub cancelled: AtomicBool,
}

/// Makes the batches of one plan, on any number of threads at once.
#[derive(Clone)]
pub struct Runner(pub(super) Arc<Context>);

impl Runner {
    pub fn new(plan: Plan, engine: Arc<Engine>) -> Self {
        if let Some(cache) = &engine.cache {
            let columns = plan
                .fields
                .iter()
                .map(|field| &field.column)
                .filter(|column| !column.recipes().is_empty());
            cache.begin_epoch(
                columns.clone().map(Column::count).sum(),
                columns.flat_map(Column::recipes).collect(),
            );
        }
        Self(Arc::new(Context {
            plan,
            engine,
            stats: Stats::default(),
            cancelled: AtomicBool::new(false),
        }))
    }

    /// Makes one batch in the calling thread.
    pub fn run(&self, request: Request) -> Result<Batch> {
        Job::new(self.0.clone(), request).run()
    }

    pub fn cancel(&self) {
        self.0.cancelled.store(true, Relaxed);
    }

    pub fn take_stats(&self) -> Totals {
        // In a forked child the lock may belong to a thread that no longer exists.
        if self.0.engine.resources.threads.is_inherited() {
            Totals::default()
        } else {
            self.0.stats.take()
        }
    }
}

/// The blocks that a sample got for itself, with the numbers of their fields.
type Outcome = Result<Vec<(usize, Block)>, Box<Failure>>;

pub(super) struct Job {
    context: Arc<Context>,
    request: Request,
    stacks: Vec<Stack>,
    outcomes: Vec<OnceLock<Outcome>>,
    next_slot: AtomicUsize,
}

struct Kept {
    index: i64,
    slot: usize,
    blocks: Vec<(usize, Block)>,
}

impl Job {
    pub fn new(context: Arc<Context>, request: Request) -> Self {
        arm_guard();
        let (fields, slots) = if context.plan.decodes() {
            (context.plan.fields.len(), request.indices.len())
        } else {
            (0, 0)
        };
        Self {
            stacks: (0..fields).map(|_| Stack::default()).collect(),
            outcomes: (0..slots).map(|_| OnceLock::new()).collect(),
            next_slot: AtomicUsize::new(0),
            context,
            request,
        }
    }

    /// How many threads can work on it at once.
    pub fn breadth(&self) -> usize {
        self.outcomes
            .len()
            .clamp(1, self.context.engine.resources.threads.count())
    }

    /// One thread's part. The holder of the last reference finishes the batch and sends it.
    pub fn contribute(self: Arc<Self>, done: &SyncSender<Result<Batch>>) {
        self.decode_unclaimed();
        if let Some(job) = Arc::into_inner(self) {
            job.conclude(done);
        }
    }

    /// What is left once all samples are decoded.
    pub fn conclude(self, done: &SyncSender<Result<Batch>>) {
        if !self.context.cancelled.load(Relaxed) {
            // Nobody listens if the iterator was dropped meanwhile.
            let _ = done.try_send(self.finish());
        }
    }

    /// The whole job, in this thread.
    pub fn run(self) -> Result<Batch> {
        self.decode_unclaimed();
        self.finish()
    }

    fn decode_unclaimed(&self) {
        if self.outcomes.is_empty() {
            return;
        }
        let mut times = StageTimes::default();
        while !self.context.cancelled.load(Relaxed) {
            let slot = self.next_slot.fetch_add(1, Relaxed);
            let Some(outcome) = self.outcomes.get(slot) else {
                break;
            };
            let _ = outcome.set(self.decode(self.request.indices[slot], slot, true, &mut times));
        }
        self.context.stats.add(&times);
    }

    fn decode(&self, index: i64, slot: usize, into_stack: bool, times: &mut StageTimes) -> Outcome {
        let Context { plan, engine, .. } = &*self.context;
        let mut blocks = Vec::new();
        for (number, field) in plan.fields.iter().enumerate() {
            let Column::Decoded(route) = &field.column else {
                continue;
            };
            let (column, row) = route.resolve(index).map_err(|error| Failure {
                index,
                file: None,
                error,
            })?;
            let position = self.request.position + slot as u64;
            let mut random =
                Stream::keyed(&[plan.seed, plan.epoch, position, index as u64, number as u64]);
            let mut placement = Placement {
                seat: None,
                apart: Apart::new(column.item_size()),
            };
            if into_stack && matches!(field.layout, Layout::Stack) {
                placement.seat = Some(Seat {
                    stack: &self.stacks[number],
                    slot,
                    slots: self.outcomes.len(),
                    resources: &engine.resources,
                });
            }
            contain_panic(|| {
                column.decode(
                    row,
                    &mut random,
                    &mut placement,
                    Bench {
                        times,
                        cache: engine.cache.as_ref(),
                    },
                )
            })
            .map_err(|error| Failure {
                index,
                file: column.file(row),
                error,
            })?;
            blocks.extend(placement.apart.block.map(|block| (number, block)));
        }
        times.end_sample(index);
        Ok(blocks)
    }

    fn finish(mut self) -> Result<Batch> {
        contain_panic(|| {
            if self.request.indices.is_empty() {
                return Err(Error::Index("cannot make a batch of no samples".into()));
            }
            let mut times = StageTimes::default();
            let mut failures = Vec::new();
            let mut kept = self.settle(&mut failures, &mut times)?;
            if !failures.is_empty() {
                self.request.indices = kept.iter().map(|sample| sample.index).collect();
            }
            let Context {
                plan,
                engine,
                stats,
                ..
            } = &*self.context;
            let indices = &self.request.indices;
            let mut outputs = Vec::with_capacity(plan.fields.len());
            for (number, field) in plan
                .fields
                .iter()
                .enumerate()
                .filter(|_| !indices.is_empty())
            {
                match &field.column {
                    Column::Gathered(route) => {
                        outputs.push(gather(field, route, indices, &engine.resources)?);
                        times.lap(Stage::Read);
                    }
                    Column::Decoded(route) => {
                        let samples = kept.iter_mut().map(|sample| sample.take(number)).collect();
                        let stack = std::mem::take(&mut self.stacks[number]);
                        outputs.push(decoding::assemble(
                            field,
                            route,
                            stack,
                            samples,
                            self.outcomes.len(),
                            &engine.resources,
                        )?);
                        times.lap(Stage::Collate);
                    }
                }
            }
            stats.add(&times);
            Ok(Batch {
                outputs,
                indices: self.request.indices,
                failures,
            })
        })
    }

    /// Applies `on_error`, and returns the decoded samples that make up the batch.
    fn settle(&mut self, failures: &mut Vec<Failure>, times: &mut StageTimes) -> Result<Vec<Kept>> {
        let on_error = self.context.plan.on_error;
        let mut forgive = |failure: Box<Failure>| {
            if on_error == OnError::Raise || !failure.error.is_bad_data() {
                return Err(failure
                    .error
                    .in_any_file(failure.file)
                    .in_sample(failure.index));
            }
            failures.push(*failure);
            Ok(())
        };
        let (mut kept, mut bad) = (Vec::with_capacity(self.outcomes.len()), Vec::new());
        for (slot, outcome) in self.outcomes.iter_mut().enumerate() {
            match outcome
                .take()
                .ok_or_else(|| Error::Runtime("the epoch was stopped".into()))?
            {
                Ok(blocks) => kept.push(Kept {
                    index: self.request.indices[slot],
                    slot,
                    blocks,
                }),
                Err(failure) => {
                    forgive(failure)?;
                    bad.push(slot);
                }
            }
        }
        if on_error == OnError::Replace {
            let good: Vec<i64> = kept.iter().map(|sample| sample.index).collect();
            for (earlier, slot) in bad.into_iter().enumerate() {
                kept.insert(
                    slot,
                    self.replace(slot, &good, slot - earlier, &mut forgive, times)?,
                );
            }
        }
        Ok(kept)
    }

    /// Stand-ins come from the batch itself where they can, since other indices may belong to a
    /// validation split. `good[next_good]` is the first good sample after the slot.
    fn replace(
        &self,
        slot: usize,
        good: &[i64],
        next_good: usize,
        forgive: &mut impl FnMut(Box<Failure>) -> Result<()>,
        times: &mut StageTimes,
    ) -> Result<Kept> {
        let count = self.context.plan.fields[0].column.count() as i64;
        let bad = self.request.indices[slot];
        let mates = good[next_good..].iter().chain(&good[..next_good]).copied();
        let following = (1..count).map(|step| (bad + step).rem_euclid(count));
        let mut last = String::new();
        for index in mates.chain(following).take(MAX_REPLACEMENT_TRIES) {
            match self.decode(index, slot, false, times) {
                Ok(blocks) => {
                    return Ok(Kept {
                        index,
                        slot,
                        blocks,
                    });
                }
                Err(failure) => {
                    let file = failure
                        .file
                        .as_ref()
                        .map(|file| format!("{}: ", file.display()));
                    last = format!(", such as {}{}", file.unwrap_or_default(), failure.error);
                    forgive(failure)?;
                }
            }
        }
        Err(Error::Data(format!(
            "it is bad, and so is every sample that was tried in its place{last}"
        ))
        .in_sample(bad))
    }
}

impl Kept {
    fn take(&mut self, field: usize) -> Placed {
        let at = self.blocks.iter().position(|(number, _)| *number == field);
        Placed {
            index: self.index,
            slot: self.slot,
            own: at.map(|at| self.blocks.swap_remove(at).1),
        }
    }
}
