//! Takes in the tool's own records, and the optional sections.

use std::collections::BTreeMap;

use hwtrace_abi::{Attr, Endian, EventId, RawRecord, Reader, RecordType};
use hwtrace_time::Conversion;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::encoding::read_sized;
use crate::entries::{Part, Source};
use crate::event_desc::read_event_names;
use crate::events::EventTable;
use crate::warning::Warnings;
use crate::{
    AuxChunk, AuxInfo, AuxKind, BuildIdEntry, CoreSightInfo, Descriptor, Entry, Event, Feature,
    Metadata, Position, PtInfo, SpeInfo, Warning, embedded, framing, limits, time_conv,
};

/// The type of the EVENT_UPDATE record that names an event.
const UPDATE_NAME: u64 = 2;

/// A range of bytes in one part.
pub(crate) type Span = (Position, usize);

/// What a recording says about itself.
#[derive(Debug, Default)]
pub(crate) struct Index {
    pub(crate) events: EventTable,
    pub(crate) descriptors: FxHashMap<EventId, Descriptor>,
    pub(crate) features: BTreeMap<Feature, Span>,
    pub(crate) metadata: Metadata,
    pub(crate) conversion: Option<Conversion>,
    pub(crate) aux_info: Option<AuxInfo>,
    pub(crate) pt_info: Option<PtInfo>,
    pub(crate) spe_info: Option<SpeInfo>,
    pub(crate) coresight_info: Option<CoreSightInfo>,
    /// Only a snapshot has these two.
    pub(crate) sink_map: Option<crate::snapshot::SinkMap>,
    pub(crate) memory_dumps: Vec<crate::MemoryDump>,
    pub(crate) aux_chunks: Vec<AuxChunk>,
    pub(crate) kallsyms: Option<Span>,
    pub(crate) compressed: bool,
    pub(crate) warnings: Warnings,
    pub(crate) resumptions: usize,
    packed_tool_bytes: usize,
    unknown_types: FxHashSet<RecordType>,
}

impl Index {
    pub(crate) fn take(&mut self, entry: &Entry<'_>) {
        let (kind, position) = (entry.raw.kind(), entry.position);
        if kind.name().is_none() {
            if self.unknown_types.len() <= limits::WARNINGS && self.unknown_types.insert(kind) {
                self.warnings.push(Warning::UnknownRecord(kind));
            }
        } else if self.admit(entry)
            && let Err(cause) = self.read_tool_record(entry)
        {
            self.warnings.push(Warning::BadRecord { kind, position, cause });
        }
    }

    /// Whether there is room for what the record would add. A tiny file can unpack to millions.
    fn admit(&mut self, entry: &Entry<'_>) -> bool {
        let adds_to_heap = matches!(
            entry.raw.kind(),
            RecordType::ATTR
                | RecordType::FEATURE
                | RecordType::BUILD_ID
                | RecordType::ID_INDEX
                | RecordType::EVENT_UPDATE
                | RecordType::AUXTRACE
                | RecordType::SIMPLEPERF_EVENT_ID
        );
        if !adds_to_heap || entry.position.source != Source::Unpacked {
            return true;
        }
        if self.packed_tool_bytes <= limits::PACKED_TOOL_BYTES {
            self.packed_tool_bytes += entry.raw.size();
            if self.packed_tool_bytes > limits::PACKED_TOOL_BYTES {
                self.warnings.push(Warning::TooManyToolRecords(entry.position));
            }
        }
        self.packed_tool_bytes <= limits::PACKED_TOOL_BYTES
    }

    fn read_tool_record(&mut self, entry: &Entry<'_>) -> Result<(), hwtrace_abi::Error> {
        let mut r = entry.raw.reader();
        let span_at = |skipped: usize, length| {
            let offset = entry.position.offset + RawRecord::HEADER_SIZE + skipped;
            (Position { offset, ..entry.position }, length)
        };
        match entry.raw.kind() {
            RecordType::ATTR => {
                let mut event = Event::new(Attr::parse(&mut r)?);
                event.ids =
                    r.words(r.rest().len() as u64 / 8, "ids")?.iter().map(EventId).collect();
                self.events.push(event);
            }
            RecordType::FEATURE => {
                let feature = Feature(r.u64("feature")?);
                // An empty one ends the list, under a number that a newer perf may have given away.
                if !r.rest().is_empty() {
                    self.features.insert(feature, span_at(8, r.rest().len()));
                }
            }
            RecordType::TRACING_DATA | RecordType::SIMPLEPERF_TRACING_DATA => {
                let span = if framing::holds_tracing_data(&entry.raw) {
                    span_at(4, read_sized(&mut r)?.rest().len())
                } else {
                    span_at(r.rest().len(), entry.payload.len())
                };
                self.features.insert(Feature::TRACING_DATA, span);
            }
            RecordType::BUILD_ID => self.metadata.build_ids.push(BuildIdEntry::parse(&entry.raw)?),
            RecordType::ID_INDEX => {
                for _ in 0..r.u64("count")? {
                    let descriptor = Descriptor::parse(&mut r)?;
                    self.descriptors.insert(descriptor.id, descriptor);
                }
            }
            RecordType::EVENT_UPDATE => {
                if let (UPDATE_NAME, id) = (r.u64("type")?, EventId(r.u64("id")?)) {
                    self.events.name(
                        Some(id),
                        None,
                        String::from_utf8_lossy(r.string()).into_owned(),
                    );
                }
            }
            RecordType::TIME_CONV => match time_conv::parse(r)? {
                Some(Ok(conversion)) => _ = self.conversion.get_or_insert(conversion),
                Some(Err(cause)) => self.warnings.push(Warning::BadClock(cause)),
                None => {}
            },
            RecordType::AUXTRACE_INFO => {
                let info = self.aux_info.insert(AuxInfo::parse(r)?);
                if info.kind == AuxKind::ARM_SPE {
                    self.spe_info = Some(SpeInfo::parse(&info.words)?);
                } else if info.kind == AuxKind::INTEL_PT {
                    self.pt_info = Some(PtInfo::parse(&info.words)?);
                } else if info.kind == AuxKind::CORESIGHT {
                    self.coresight_info = Some(CoreSightInfo::parse(&info.words)?);
                }
            }
            RecordType::AUXTRACE => self.aux_chunks.push(AuxChunk::parse(entry)?),
            RecordType::SIMPLEPERF_EVENT_ID => {
                for _ in 0..r.u64("count")? {
                    let event = usize::try_from(r.u64("attr")?).unwrap_or(usize::MAX);
                    self.events.add_id(event, EventId(r.u64("id")?));
                }
            }
            RecordType::SIMPLEPERF_KERNEL_SYMBOL => {
                self.kallsyms = Some(span_at(4, read_sized(&mut r)?.rest().len()));
            }
            _ => {}
        }
        Ok(())
    }

    /// Reads the optional sections, once the records have been read.
    pub(crate) fn finish(&mut self, parts: &[Part<'_>], endian: Endian) {
        for (&feature, &(position, length)) in &self.features {
            let part = &parts[position.part as usize];
            let bytes = &part.bytes[position.offset - part.base..][..length];
            let reader = Reader::new(bytes, endian);
            let outcome = match feature {
                _ if bytes.is_empty() => Ok(()),
                Feature::EVENT_DESC => read_event_names(reader).map(|names| {
                    for (number, (id, name)) in names.into_iter().enumerate() {
                        self.events.name(id, Some(number), name);
                    }
                }),
                _ if embedded::FEATURES.contains(&feature) => {
                    embedded::read(feature, reader, &mut Vec::new())
                }
                _ => self.metadata.read(feature, reader),
            };
            if let Err(cause) = outcome {
                self.warnings.push(Warning::BadFeature(feature, cause));
            }
        }
        for (number, name) in self.metadata.simpleperf_event_names().enumerate() {
            self.events.name(None, Some(number), name.to_owned());
        }
        let of_spe = self.spe_info.as_ref().and_then(|info| info.conversion);
        match of_spe.or_else(|| self.pt_info.as_ref()?.conversion) {
            _ if self.conversion.is_some() => {}
            Some(Ok(conversion)) => self.conversion = Some(conversion),
            Some(Err(cause)) => self.warnings.push(Warning::BadClock(cause)),
            None => {}
        }
    }
}
