use hwtrace_abi::{Cpu, Encoder, Error, Reader, Tid};

use crate::{Entry, Position};

hwtrace_abi::constants! {
    /// The hardware that wrote a recording's trace.
    AuxKind(u32) {
        INTEL_PT = 1,
        INTEL_BTS = 2,
        CORESIGHT = 3,
        ARM_SPE = 4,
        S390_CPUMSF = 5,
        HISILICON_PTT = 6,
        VPA_DTL = 7,
    }
}

/// An AUXTRACE_INFO record: what a decoder must know about the trace hardware.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AuxInfo {
    /// The hardware.
    pub kind: AuxKind,
    /// Its parameters, which [`SpeInfo`](crate::SpeInfo), [`PtInfo`](crate::PtInfo) or
    /// [`CoreSightInfo`](crate::CoreSightInfo) reads.
    pub words: Vec<u64>,
}

impl AuxInfo {
    /// A record with these parameters.
    pub fn new(kind: AuxKind, words: Vec<u64>) -> Self {
        Self { kind, words }
    }

    pub(crate) fn parse(mut r: Reader<'_>) -> Result<Self, Error> {
        let (kind, _) = (AuxKind(r.u32("type")?), r.u32("reserved")?);
        Ok(Self::new(kind, r.words(r.rest().len() as u64 / 8, "words")?.iter().collect()))
    }

    pub(crate) fn encode(&self, out: &mut Encoder<'_>) {
        out.u32(self.kind.0).u32(0).words(self.words.iter().copied());
    }
}

/// An AUXTRACE record: some trace that the tool copied out of one ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AuxChunk {
    /// The ring's index.
    pub buffer: u32,
    /// Where the chunk starts in that ring's stream, unless it is a snapshot of a wrapped ring.
    pub offset: u64,
    /// The CPU, if there is a ring for each.
    pub cpu: Option<Cpu>,
    /// The thread for which the ring was opened. With a CPU's ring, its children use it too.
    pub tid: Option<Tid>,
    /// A counter value from when the chunk was copied or, for some hardware, a random number.
    pub reference: u64,
    /// The start and length of the bytes, in a chunk that was read from a file.
    pub(crate) bytes: Option<(Position, usize)>,
}

impl AuxChunk {
    /// A chunk to be written, with no CPU and no thread.
    pub fn new(buffer: u32, offset: u64) -> Self {
        Self { buffer, offset, cpu: None, tid: None, reference: 0, bytes: None }
    }

    /// Where its bytes start, if it was read from a recording.
    pub fn position(&self) -> Option<Position> {
        self.bytes.map(|(position, _)| position)
    }

    pub(crate) fn parse(entry: &Entry<'_>) -> Result<Self, Error> {
        let (mut r, position) = (entry.raw.reader(), entry.position);
        let position = Position { offset: position.offset + entry.raw.size(), ..position };
        r.u64("size")?;
        Ok(Self {
            offset: r.u64("offset")?,
            reference: r.u64("reference")?,
            buffer: r.u32("idx")?,
            tid: Tid(r.u32("tid")?).known(),
            cpu: Cpu(r.u32("cpu")?).known(),
            bytes: Some((position, entry.payload.len())),
        })
    }

    pub(crate) fn encode(&self, padded_length: usize, out: &mut Encoder<'_>) {
        out.words([padded_length as u64, self.offset, self.reference]).u32(self.buffer);
        out.u32(self.tid.unwrap_or(Tid::NONE).0).u32(self.cpu.unwrap_or(Cpu::NONE).0).u32(0);
    }
}
