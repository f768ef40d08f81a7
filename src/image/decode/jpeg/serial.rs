//! Reads a Huffman scan block by block, and jumps by restart markers and the seek index.

// All of this must be compiled into its caller, whose CPU features are picked at run time.
#![allow(clippy::inline_always)]

use super::block::{Bits, Block};
use super::header::{Header, MAX_COMPONENTS};
use super::huffman::{AcTable, DcTable};
use super::index::{Checkpoint, SeekIndex, Seeker};
use super::scan::{Place, places};
use super::unstuff::Stream;

/// One thread's tables. Files from one encoder share theirs, so they are kept.
#[derive(Default)]
pub struct Tables {
    dc: [Option<Box<DcTable>>; 4],
    ac: [Option<Box<AcTable>>; 4],
}

/// How one block of each MCU is coded.
struct Coding<'a> {
    dc: &'a DcTable,
    ac: &'a AcTable,
    place: Place,
}

impl Tables {
    fn codings(&mut self, header: &Header<'_>) -> Option<Vec<Coding<'_>>> {
        for [dc, ac] in header.table_numbers()? {
            let definitions = [
                (*header.huffman[0].get(dc)?)?,
                (*header.huffman[1].get(ac)?)?,
            ];
            self.dc[dc]
                .get_or_insert_with(DcTable::empty)
                .define(definitions[0])?;
            self.ac[ac]
                .get_or_insert_with(AcTable::empty)
                .define(definitions[1])?;
        }
        let numbers: Vec<_> = header.table_numbers()?.collect();
        let coding = |place: Place| {
            let [dc, ac] = numbers[place.component];
            Some(Coding {
                dc: self.dc[dc].as_deref()?,
                ac: self.ac[ac].as_deref()?,
                place,
            })
        };
        places(header)?.into_iter().map(coding).collect()
    }
}

pub struct SerialReader<'a> {
    stream: Stream<'a>,
    codings: Vec<Coding<'a>>,
    seeker: Option<&'a mut Seeker>,
    mcus: usize,
    /// MCUs from one restart to the next.
    interval: usize,

    mcu: usize,
    bits: Bits<'a>,
    predictors: [i16; MAX_COMPONENTS],
    /// The MCU and the bit at which the present restart interval ends.
    next_restart: usize,
    end: u32,
    /// The MCU at which the index wants its next checkpoint.
    frontier: usize,
}

impl<'a> SerialReader<'a> {
    /// `None` for a scan that is not plain.
    pub fn new(
        header: &Header<'_>,
        stream: Stream<'a>,
        tables: &'a mut Tables,
        seeker: Option<&'a mut Seeker>,
        mcus: usize,
    ) -> Option<Self> {
        let interval = match header.restart_interval {
            0 => mcus,
            interval => interval,
        };
        if stream.bounds.len() != mcus.div_ceil(interval) + 1 {
            return None;
        }
        let index = seeker.as_ref().and_then(|seeker| seeker.index());
        let frontier = index.map(SeekIndex::frontier);
        Some(Self {
            codings: tables.codings(header)?,
            seeker,
            mcus,
            interval,
            mcu: 0,
            bits: Bits::with_remaining(stream.bytes, stream.bounds[0])?,
            predictors: [0; MAX_COMPONENTS],
            next_restart: interval,
            end: stream.bounds[1],
            frontier: frontier.unwrap_or(usize::MAX),
            stream,
        })
    }

    /// Decodes the next MCU into the zeroed blocks that `slot` picks.
    #[inline(always)]
    pub fn decode_mcu(
        &mut self,
        blocks: &mut [Block],
        slot: impl Fn(Place) -> usize,
        is_dc_only: impl Fn(Place) -> bool,
    ) -> Option<()> {
        let mut bits = self.bits;
        for coding in &self.codings {
            let predictor = &mut self.predictors[coding.place.component % MAX_COMPONENTS];
            let block = blocks.get_mut(slot(coding.place))?;
            if is_dc_only(coding.place) {
                bits.block::<false>(coding.dc, coding.ac, predictor, block)?;
                block[0] = *predictor;
            } else {
                bits.block::<true>(coding.dc, coding.ac, predictor, block)?;
            }
        }
        self.arrive(self.mcu + 1, bits)
    }

    /// Passes over the MCUs before `target`.
    #[inline(always)]
    pub fn seek(&mut self, target: usize) -> Option<()> {
        self.jump_towards(target)?;
        let mut unused = [0; 64];
        while self.mcu < target {
            let stop = target.min(self.next_restart).min(self.frontier);
            let mut bits = self.bits;
            for _ in self.mcu..stop {
                for coding in &self.codings {
                    let predictor = &mut self.predictors[coding.place.component % MAX_COMPONENTS];
                    bits.block::<false>(coding.dc, coding.ac, predictor, &mut unused)?;
                }
                if bits.remaining() < self.end {
                    return None;
                }
            }
            self.arrive(stop, bits)?;
        }
        Some(())
    }

    /// Moves to the nearest restart or checkpoint, but not so far as to leave a gap in the index.
    fn jump_towards(&mut self, target: usize) -> Option<()> {
        let index = self.seeker.as_ref().and_then(|seeker| seeker.index());
        if let Some((mcu, checkpoint)) = index.and_then(|index| index.before(target))
            && mcu > self.mcu
        {
            self.resume(mcu, checkpoint)?;
        }
        let interval = target.min(self.frontier - 1) / self.interval;
        if interval * self.interval > self.mcu {
            self.restart(interval)?;
        }
        Some(())
    }

    #[inline(always)]
    fn arrive(&mut self, mcu: usize, bits: Bits<'a>) -> Option<()> {
        (self.mcu, self.bits) = (mcu, bits);
        if bits.remaining() < self.end {
            return None;
        }
        if mcu == self.next_restart && mcu < self.mcus {
            self.restart(mcu / self.interval)?;
        }
        if mcu == self.frontier && mcu < self.mcus {
            let seeker = self.seeker.as_mut()?;
            seeker.record(Checkpoint {
                remaining: self.bits.remaining(),
                predictors: self.predictors,
            });
            self.frontier = seeker.index()?.frontier();
        }
        Some(())
    }

    fn restart(&mut self, interval: usize) -> Option<()> {
        let remaining = *self.stream.bounds.get(interval)?;
        self.resume(
            interval * self.interval,
            Checkpoint {
                remaining,
                ..Checkpoint::default()
            },
        )
    }

    /// Moves to `mcu`, at which `checkpoint` was taken.
    pub fn resume(&mut self, mcu: usize, checkpoint: Checkpoint) -> Option<()> {
        let following = mcu / self.interval + 1;
        self.mcu = mcu;
        self.bits = Bits::with_remaining(self.stream.bytes, checkpoint.remaining)?;
        self.predictors = checkpoint.predictors;
        self.next_restart = following * self.interval;
        self.end = *self.stream.bounds.get(following)?;
        Some(())
    }
}
