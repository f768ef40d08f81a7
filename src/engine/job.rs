//! The work on one batch.
//!
//! Threads claim its decoded samples one at a time, and move on to the next job when none is left,
//! so a slow picture delays no other. The last thread to finish applies `on_error`, and then gathers
//! the other fields for the samples that remain.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, OnceLock};

use super::decoding::{self, DecodedField, Interleaving, Placed, SampleSinks, Stack};
use super::gathering::gather;
use super::runner::Context;
use super::{Batch, Failure, OnError, PlannedColumn, Request, batch_steps, stripes};
use crate::collate::Output;
use crate::column::{Column, Workspace};
use crate::error::{Error, Result, contain_panic, printable};
use crate::runtime::{Block, Interrupt, Stage, StageTimes};
use crate::sample::Stream;
use crate::source::remote::Prefetch;

/// How many of the following samples are tried when a whole batch is bad.
const MAX_REPLACEMENT_TRIES: usize = 100;

/// A sample's fields that are not in their stacks, with their numbers.
type Outcome = Result<Vec<(usize, Block)>, Box<Failure>>;

pub(super) struct Job {
    context: Arc<Context>,
    pub request: Request,
    /// How many parts a striped batch has. By default its size decides.
    pub stripes: Option<usize>,
    prefetch: Option<Prefetch>,
    stacks: Vec<Stack>,
    interleavings: Vec<Interleaving>,
    outcomes: Vec<OnceLock<Outcome>>,
    next_slot: AtomicUsize,
}

struct Decoded {
    index: i64,
    slot: usize,
    blocks: Vec<(usize, Block)>,
}

impl Job {
    /// Remote reads start now, so that they are done when a thread takes the job up.
    pub fn new(context: Arc<Context>, request: Request) -> Self {
        let (fields, slots) = if context.plan.decodes() {
            (context.plan.field_count(), request.indices.len())
        } else {
            (0, 0)
        };
        let interleaving =
            |field| Interleaving::new(context.plan.steps.channels_last.contains(&field));
        let prefetch = context.network.clone().map(|limits| {
            let cache = context.engine.cache.clone();
            let prefetch = Prefetch::new(limits, cache.map(|cache| cache as _));
            prefetch.request(|| {
                for planned in &context.plan.columns {
                    planned.column.read_ahead(&request.indices);
                }
            });
            prefetch
        });
        Self {
            stripes: None,
            prefetch,
            stacks: (0..fields).map(|_| Stack::default()).collect(),
            interleavings: (0..fields).map(interleaving).collect(),
            outcomes: (0..slots).map(|_| OnceLock::new()).collect(),
            next_slot: AtomicUsize::new(0),
            context,
            request,
        }
    }

    /// How many threads can work on it at once.
    pub fn parallelism(&self) -> usize {
        self.outcomes
            .len()
            .clamp(1, self.context.engine.resources.threads.count())
    }

    /// One thread's part. The holder of the last reference finishes the batch and sends it.
    pub fn contribute(self: Arc<Self>, done: &SyncSender<Result<Batch>>) {
        self.decode_unclaimed(&|| Ok(()));
        if let Some(job) = Arc::into_inner(self) {
            job.finish_and_send(done);
        }
    }

    /// What is left once all samples are decoded.
    pub fn finish_and_send(self, done: &SyncSender<Result<Batch>>) {
        if !self.context.cancelled.load(Relaxed) {
            // Nobody listens if the iterator was dropped meanwhile.
            let _ = done.try_send(self.finish(&|| Ok(())));
        }
    }

    /// The whole job, in this thread.
    pub fn run(self, interrupt: Interrupt<'_>) -> Result<Batch> {
        self.decode_unclaimed(interrupt);
        self.finish(interrupt)
    }

    fn decode_unclaimed(&self, interrupt: Interrupt<'_>) {
        if self.outcomes.is_empty() {
            return;
        }
        let mut times = StageTimes::default();
        while !self.context.cancelled.load(Relaxed) {
            let slot = self.next_slot.fetch_add(1, Relaxed);
            let Some(cell) = self.outcomes.get(slot) else {
                break;
            };
            if slot == 0 && self.prefetch.is_none() {
                self.read_ahead();
            }
            let outcome = self.decode(
                self.request.indices[slot],
                slot,
                &self.stacks,
                &mut times,
                interrupt,
            );
            if (outcome.as_ref()).is_err_and(|failure| !self.context.tolerates(&failure.error)) {
                // The batch is lost, and a later sample might block. Earlier ones are claimed already.
                self.next_slot.fetch_max(self.outcomes.len(), Relaxed);
            }
            let _ = cell.set(outcome);
        }
        self.context.stats.add(&times);
    }

    /// Tells each decoded column which of its rows the batch has.
    fn read_ahead(&self) {
        for PlannedColumn { column, .. } in &self.context.plan.columns {
            if matches!(column, Column::Decoded(_)) {
                column.read_ahead(&self.request.indices);
            }
        }
    }

    /// Runs `read` so that it finds the batch's remote reads, and can be stopped while it waits.
    fn reading<T>(&self, interrupt: Interrupt<'_>, read: impl FnOnce() -> T) -> T {
        let interrupt = &|| self.context.check_cancelled().and_then(|()| interrupt());
        match &self.prefetch {
            Some(prefetch) => prefetch.enter(interrupt, read),
            None => read(),
        }
    }

    /// Decodes a sample's fields: into `stacks` where they fit, and otherwise into blocks.
    fn decode(
        &self,
        index: i64,
        slot: usize,
        stacks: &[Stack],
        times: &mut StageTimes,
        interrupt: Interrupt<'_>,
    ) -> Outcome {
        let Context { plan, engine, .. } = &*self.context;
        let interrupt = &|| self.context.check_cancelled().and_then(|()| interrupt());
        let position = self.request.position.wrapping_add(slot as u64);
        let mut blocks = Vec::new();
        for (first_field, PlannedColumn { column, fields }) in plan.numbered_columns() {
            let Column::Decoded(map) = column else {
                continue;
            };
            let (column, row) = map.resolve(index).map_err(|error| Failure {
                index,
                file: None,
                error,
            })?;
            let key = [
                plan.seed,
                plan.epoch,
                position,
                index as u64,
                first_field as u64,
            ];
            let mut sinks = SampleSinks {
                column,
                fields,
                first_field,
                stacks,
                interleavings: &self.interleavings,
                slot,
                slots: self.outcomes.len(),
                resources: &engine.resources,
                blocks: &mut blocks,
                planar: Vec::new(),
                current: 0,
                filled: 0,
            };
            let workspace = Workspace {
                times,
                cache: engine.cache.as_deref(),
                interrupt,
            };
            contain_panic(|| {
                self.reading(interrupt, || {
                    column.decode(row, &mut Stream::keyed(&key), &mut sinks, workspace)
                })?;
                // An unfilled slot would hand out the bytes of an earlier batch.
                if sinks.filled != fields.len() {
                    return Err(Error::Runtime("the column left a field unfilled".into()));
                }
                sinks.finish()
            })
            .map_err(|error| Failure {
                index,
                file: column.file(row),
                error,
            })?;
        }
        times.end_sample(index);
        Ok(blocks)
    }

    fn finish(mut self, interrupt: Interrupt<'_>) -> Result<Batch> {
        contain_panic(|| {
            if self.request.indices.is_empty() {
                return Err(Error::Index("cannot make a batch of no samples".into()));
            }
            let mut times = StageTimes::default();
            let mut failures = Vec::new();
            let mut kept = self.apply_on_error(&mut failures, &mut times, interrupt)?;
            if !failures.is_empty() {
                self.request.indices = kept.iter().map(|sample| sample.index).collect();
            }
            let mut outputs = self.make_fields(&mut kept, &mut times, interrupt)?;
            let Context {
                plan,
                engine,
                stats,
                ..
            } = &*self.context;
            let mut channels_last = Vec::new();
            if !(plan.steps.is_empty() || outputs.is_empty()) {
                let is_interleaved = |field| {
                    self.interleavings
                        .get(field)
                        .is_some_and(Interleaving::is_on)
                };
                let position = self.request.position;
                channels_last = batch_steps::run(
                    plan,
                    position,
                    &mut outputs,
                    is_interleaved,
                    &engine.resources,
                )?;
                times.lap(Stage::Collate);
            }
            stats.add(&times);
            Ok(Batch {
                outputs,
                channels_last,
                indices: self.request.indices,
                failures,
            })
        })
    }

    /// Gathers or assembles each field, for the samples that `on_error` has left.
    fn make_fields(
        &mut self,
        kept: &mut [Decoded],
        times: &mut StageTimes,
        interrupt: Interrupt<'_>,
    ) -> Result<Vec<Output>> {
        let Context { plan, engine, .. } = &*self.context;
        let indices = &self.request.indices;
        if indices.is_empty() {
            return Ok(Vec::new());
        }
        if self.context.is_striped {
            let outputs = stripes::gather(plan, indices, self.stripes, &engine.resources)?;
            times.lap(Stage::Read);
            return Ok(outputs);
        }
        let mut outputs = Vec::with_capacity(plan.columns.len());
        for (first_field, planned) in plan.numbered_columns() {
            match &planned.column {
                Column::Gathered(map) => {
                    outputs.push(self.reading(interrupt, || {
                        gather(&planned.fields[0], map, indices, &engine.resources)
                    })?);
                    times.lap(Stage::Read);
                }
                Column::Decoded(map) => {
                    for (at, field) in planned.fields.iter().enumerate() {
                        let number = first_field + at;
                        let decoded = DecodedField {
                            stack: std::mem::take(&mut self.stacks[number]),
                            slots: self.outcomes.len(),
                            samples: kept.iter_mut().map(|sample| sample.take(number)).collect(),
                            channels_last: self.interleavings[number].is_on(),
                        };
                        outputs.push(decoding::assemble(
                            field,
                            map,
                            map.first().item_size(at),
                            decoded,
                            &engine.resources,
                        )?);
                    }
                    times.lap(Stage::Collate);
                }
            }
        }
        Ok(outputs)
    }

    /// Applies `on_error`, and returns the decoded samples that make up the batch.
    fn apply_on_error(
        &mut self,
        failures: &mut Vec<Failure>,
        times: &mut StageTimes,
        interrupt: Interrupt<'_>,
    ) -> Result<Vec<Decoded>> {
        let context = &*self.context;
        let mut record = |failure: Box<Failure>| {
            if !context.tolerates(&failure.error) {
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
                Ok(blocks) => kept.push(Decoded {
                    index: self.request.indices[slot],
                    slot,
                    blocks,
                }),
                Err(failure) => {
                    record(failure)?;
                    bad.push(slot);
                }
            }
        }
        if context.plan.on_error == OnError::Replace {
            let good: Vec<i64> = kept.iter().map(|sample| sample.index).collect();
            for (earlier, slot) in bad.into_iter().enumerate() {
                kept.insert(
                    slot,
                    self.replace(slot, &good, slot - earlier, &mut record, times, interrupt)?,
                );
            }
        }
        Ok(kept)
    }

    /// Replacements come from the batch itself where they can, since other indices may belong to a
    /// validation split. `good[next_good]` is the first good sample after the slot.
    fn replace(
        &self,
        slot: usize,
        good: &[i64],
        next_good: usize,
        record: &mut impl FnMut(Box<Failure>) -> Result<()>,
        times: &mut StageTimes,
        interrupt: Interrupt<'_>,
    ) -> Result<Decoded> {
        let count = self.context.plan.columns[0].column.count() as i128;
        let bad = self.request.indices[slot];
        let batch_mates = good[next_good..].iter().chain(&good[..next_good]).copied();
        let following = (1..count).map(|step| (i128::from(bad) + step).rem_euclid(count) as i64);
        let mut last = String::new();
        for index in batch_mates.chain(following).take(MAX_REPLACEMENT_TRIES) {
            match self.decode(index, slot, &[], times, interrupt) {
                Ok(blocks) => {
                    return Ok(Decoded {
                        index,
                        slot,
                        blocks,
                    });
                }
                Err(failure) => {
                    let file = failure
                        .file
                        .as_ref()
                        .map(|file| format!("{}: ", printable(file)));
                    last = format!(", such as {}{}", file.unwrap_or_default(), failure.error);
                    record(failure)?;
                }
            }
        }
        Err(Error::Data(format!(
            "it is bad, and so is every sample that was tried in its place{last}"
        ))
        .in_sample(bad))
    }
}

impl Decoded {
    fn take(&mut self, field: usize) -> Placed {
        let at = self.blocks.iter().position(|(number, _)| *number == field);
        Placed {
            index: self.index,
            slot: self.slot,
            own: at.map(|at| self.blocks.swap_remove(at).1),
        }
    }
}
