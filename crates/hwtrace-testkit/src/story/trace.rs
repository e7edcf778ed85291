//! Hardware trace, on its way through a ring into the file.

use hwtrace_abi::{Aux, AuxFlags, Body, Misc};
use hwtrace_data::{AuxChunk, AuxInfo};
use hwtrace_spe::Record;
use hwtrace_time::{Counter, Time};

use super::builder::Place;
use super::ring::Ring;
use super::{Story, Task};

/// The size of an AUXTRACE record, which its trace follows.
const AUXTRACE_SIZE: u64 = 48;

/// What the hardware does.
impl Story {
    /// Writes a record, with the counter's present value if timestamps are on and it has none.
    pub fn spe(&mut self, record: Record) -> &mut Self {
        self.stamp(record).encode(&mut self.ring().stream);
        self
    }

    /// The record as [`spe`](Self::spe) would write it now.
    pub fn stamp(&self, record: Record) -> Record {
        if !self.setup.timestamps || record.counter().is_some() {
            return record;
        }
        let clock = &self.setup.conversion;
        let mask = clock.short_counter().map_or(u64::MAX, |(_, mask)| mask);
        record.with_counter(Counter(clock.counter(self.now).0 & mask))
    }

    /// Writes any bytes.
    pub fn trace(&mut self, bytes: &[u8]) -> &mut Self {
        self.ring().stream.extend(bytes);
        self
    }

    /// Takes back the last bytes written, as if the hardware had stopped short.
    pub fn cut(&mut self, bytes: usize) -> &mut Self {
        let stream = &mut self.ring().stream;
        stream.truncate(stream.len() - bytes);
        self
    }
}

/// What the kernel and the recorder do with the trace.
impl Story {
    /// The recorder describes trace hardware that the [`Setup`](super::Setup) does not.
    pub fn aux_info(&mut self, info: &AuxInfo) -> &mut Self {
        self.writer.aux_info(info).unwrap();
        self
    }

    /// [`report`](Self::report), then [`copy`](Self::copy) of everything.
    pub fn drain(&mut self, flags: AuxFlags) -> &mut Self {
        self.report(flags).copy(usize::MAX)
    }

    /// The kernel writes an AUX record for the trace since the last one.
    pub fn report(&mut self, flags: AuxFlags) -> &mut Self {
        self.report_in(self.owner(), flags)
    }

    /// The same while any thread runs. Under OVERWRITE it gives the trace's end, as CoreSight's does.
    pub fn report_in(&mut self, task: Task, flags: AuxFlags) -> &mut Self {
        let ring = self.ring();
        let (start, end) = (ring.reported as u64, ring.stream.len() as u64);
        let gives_end = self.setup.etm.is_some() && flags.contains(AuxFlags::OVERWRITE);
        self.aux(
            task,
            Aux { offset: if gives_end { end } else { start }, size: end - start, flags },
        )
    }

    /// The recorder copies from each ring the newest bytes that it has not seen, up to a ring's size.
    pub fn copy_newest(&mut self, ring_size: usize) -> &mut Self {
        let here = self.place;
        for place in Vec::from_iter(self.rings.keys().copied()) {
            self.place = place;
            let ring = self.ring();
            ring.consumed = ring.consumed.max(ring.stream.len().saturating_sub(ring_size));
            if ring.consumed < ring.stream.len() {
                self.copy(usize::MAX);
            }
        }
        self.place = here;
        self
    }

    /// The recorder copies the next bytes into a chunk, or all that there are if that is fewer.
    pub fn copy(&mut self, bytes: usize) -> &mut Self {
        let ring = self.ring();
        let start = ring.consumed;
        let end = start.saturating_add(bytes).min(ring.stream.len());
        self.chunk(start, start..end)
    }

    /// The recorder passes over all that it has not copied.
    pub fn skip(&mut self) -> &mut Self {
        let ring = self.ring();
        ring.consumed = ring.stream.len();
        self
    }

    /// The recorder copies all of a ring of this size that overwrites itself.
    pub fn snapshot(&mut self, ring_size: usize) -> &mut Self {
        let start = self.ring().stream.len().saturating_sub(ring_size);
        self.snapshot_from(start, ring_size)
    }

    /// The recorder copies only what is new in such a ring, as perf does until it has wrapped.
    pub fn snapshot_of_new(&mut self, ring_size: usize) -> &mut Self {
        let start = self.ring().consumed;
        self.snapshot_from(start, ring_size)
    }

    fn snapshot_from(&mut self, start: usize, ring_size: usize) -> &mut Self {
        let (end, reported) = (self.ring().stream.len(), self.ring().reported);
        // The intel_pt driver gives the ring's size, however much it wrote.
        let size = if self.setup.pt.is_some() { ring_size } else { end - reported } as u64;
        // Both records give places in the ring, not in the stream.
        let aux = Aux { offset: (end % ring_size) as u64, size, flags: AuxFlags::OVERWRITE };
        self.aux(self.owner(), aux);
        self.chunk(start % ring_size, start..end)
    }

    /// Where in the file the trace of a chunk would start, if it were copied now.
    pub fn trace_offset(&self) -> u64 {
        self.offset() + AUXTRACE_SIZE
    }

    fn aux(&mut self, task: Task, aux: Aux) -> &mut Self {
        let ring = self.ring();
        ring.reported = ring.stream.len();
        self.record(task, Misc::empty(), Body::Aux(aux))
    }

    fn chunk(&mut self, offset: usize, bytes: std::ops::Range<usize>) -> &mut Self {
        self.ring().consumed = bytes.end;
        let ring = &self.rings[&self.place];
        let mut chunk = AuxChunk::new(ring.index, offset as u64);
        (chunk.cpu, chunk.tid) = (self.place.cpu(), self.owner().tid.known());
        if self.setup.pt.is_some() && self.now > Time::MIN {
            chunk.reference = self.setup.conversion.counter(self.now).0;
        }
        self.writer.aux_chunk(&chunk, &[&ring.stream[bytes]]).unwrap();
        self.writer.finish_round().unwrap();
        self
    }

    fn owner(&self) -> Task {
        match self.place {
            Place::Cpu(_) => self.setup.target.unwrap_or(Task::NONE),
            Place::Thread(pid, tid) => Task { pid, tid },
        }
    }

    fn ring(&mut self) -> &mut Ring {
        let index = self.place.cpu().map_or(self.rings.len() as u32, |cpu| cpu.0);
        self.rings.entry(self.place).or_insert_with(|| Ring { index, ..Ring::default() })
    }
}
