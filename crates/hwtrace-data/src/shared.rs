//! Records that outlive the bytes they were read from, and recordings made of such.

use std::sync::Arc;

use hwtrace_abi::{Endian, RawRecord, RecordType};

use crate::entries::Part;
use crate::index::Index;
use crate::origin::Origin;
use crate::storage::Bytes;
use crate::{AuxChunk, Entry, Form, PerfData, Position, Warning};

/// One record from a [`Pipe`](crate::Pipe), with its payload. Clones share its bytes.
#[derive(Clone, Debug)]
pub struct SharedRecord {
    /// It and its neighbours, and where the first of them lay.
    pub(crate) block: Arc<Vec<u8>>,
    pub(crate) base: Position,
    pub(crate) endian: Endian,
    pub(crate) start: usize,
    pub(crate) end: usize,
}

impl SharedRecord {
    /// The record, and where in the stream it was.
    #[inline]
    pub fn entry(&self) -> Entry<'_> {
        let bytes = &self.block[self.start..self.end];
        let raw = RawRecord::parse(bytes, self.endian).expect("it was framed when it was read");
        Entry::new(Position { offset: self.base.offset + self.start, ..self.base }, raw, bytes)
    }

    /// Its size in bytes, with its payload.
    pub fn size(&self) -> usize {
        self.end - self.start
    }

    /// The chunk of trace that it holds, if it is an AUXTRACE record.
    pub fn aux_chunk(&self) -> Option<AuxChunk> {
        let entry = Some(self.entry()).filter(|it| it.raw.kind() == RecordType::AUXTRACE)?;
        AuxChunk::parse(&entry).ok()
    }

    /// Gives it a copy of its own bytes, so that it no longer keeps its neighbours' in memory.
    pub fn detach(&mut self) {
        if self.size() < self.block.len() {
            self.block = Arc::new(self.block[self.start..self.end].to_vec());
            self.base.offset += self.start;
            (self.start, self.end) = (0, self.block.len());
        }
    }
}

impl PerfData<'static> {
    /// A recording of some of a pipe's records, in this order, with some of that pipe's warnings.
    ///
    /// It copies none of them. They must include those that describe the events.
    pub fn from_records<'r>(
        records: impl IntoIterator<Item = &'r SharedRecord>,
        warnings: impl IntoIterator<Item = Warning>,
    ) -> Self {
        let (mut index, mut parts) = (Index::default(), Vec::<Part<'static>>::new());
        let mut last: Option<&SharedRecord> = None;
        for record in records {
            let Position { offset: base, source, .. } = record.base;
            let before = last.replace(record);
            if before
                .is_none_or(|it| !Arc::ptr_eq(&it.block, &record.block) || it.end > record.start)
            {
                let bytes = Bytes::Shared(record.block.clone());
                parts.push(Part { bytes, base, source, extents: Vec::new() });
            }
            let number = parts.len() - 1;
            let extents = &mut parts[number].extents;
            match extents.last_mut().filter(|extent| extent.end == base + record.start) {
                Some(extent) => extent.end = base + record.end,
                None => extents.push(base + record.start..base + record.end),
            }
            let mut entry = record.entry();
            if entry.raw.kind() != RecordType::SAMPLE {
                entry.position.part = number as u32;
                index.take(&entry);
            }
        }
        warnings.into_iter().for_each(|warning| index.warnings.push(warning));
        let endian = last.map_or(Endian::NATIVE, |record| record.endian);
        index.finish(&parts, endian);
        Self { form: Form::Pipe, endian, parts, index, origin: Origin::default(), kcore_dir: None }
    }
}
