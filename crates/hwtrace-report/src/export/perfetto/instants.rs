//! Instants on a thread's track: operations, which are named by their functions, and gaps.

use hwtrace::{Address, Gap, Recording, Row};
use hwtrace_analysis::Function;
use rustc_hash::FxHashMap;

use super::interner::Interner;
use super::packets::main_packet;
use super::schema::*;
use crate::call_names;

/// How many addresses have their names remembered.
const MAX_ADDRESSES: usize = 1 << 18;

pub(super) struct Instants<'r> {
    recording: &'r Recording<'r>,
    functions: FxHashMap<Option<Address>, u64>,
    names: Interner,
    keys: Interner,
    words: Interner,
    unsent: InternedData,
}

impl<'r> Instants<'r> {
    pub(super) fn new(recording: &'r Recording<'r>) -> Self {
        let (functions, names, keys, words, unsent) = Default::default();
        Self { recording, functions, names, keys, words, unsent }
    }

    pub(super) fn gap(&mut self, gap: &Gap, track: u64, time: u64) -> TracePacket {
        let name = self.names.id(format!("gap: {}", gap.reason()), &mut self.unsent.event_names);
        self.instant(name, Vec::new(), track, time)
    }

    /// An SPE record, or a sampled memory access. Its arguments have the names of `script`'s keys.
    pub(super) fn operation(&mut self, row: &Row, track: u64, time: u64) -> TracePacket {
        let (op, sample) = (row.as_spe(), row.as_sample());
        let record = op.map(|op| op.record());
        let addr = op.and_then(|it| it.data_address()).or(sample.and_then(|it| it.data_address()));
        let pointer = |address: Option<Address>| address.map(|it| Value::Pointer(it.value()));
        let cycles = |latency: Option<u16>| latency.map(|it| Value::Uint(it.into()));
        let events = op.and_then(|op| Some(Vec::from_iter(op.events()?.names_for(op.midr()))));
        let arguments = [
            ("cpu", row.cpu().map(|cpu| Value::Uint(cpu.0.into()))),
            ("ip", pointer(row.ip())),
            ("addr", pointer(addr)),
            ("target", pointer(op.and_then(|it| it.target()))),
            ("op", row.op().map(|it| self.word(it.name()))),
            ("events", events.map(|names| self.word(&names.join(" ")))),
            ("source", row.source().map(|it| self.word(it.name()))),
            ("total_latency", cycles(record.and_then(|it| it.total_latency()))),
            ("issue_latency", cycles(record.and_then(|it| it.issue_latency()))),
            ("translation_latency", cycles(record.and_then(|it| it.translation_latency()))),
            ("weight", sample.and_then(|it| it.weight()).map(Value::Uint)),
        ];
        let known = arguments.into_iter().filter(|(_, value)| value.is_some());
        let annotations = Vec::from_iter(known.map(|(key, value)| DebugAnnotation {
            name_iid: self.keys.id(key, &mut self.unsent.debug_annotation_names),
            value,
        }));
        let name = self.function(row.ip());
        self.instant(name, annotations, track, time)
    }

    fn word(&mut self, word: &str) -> Value {
        Value::StringIid(self.words.id(word, &mut self.unsent.debug_annotation_string_values))
    }

    fn function(&mut self, ip: Option<Address>) -> u64 {
        if self.functions.len() >= MAX_ADDRESSES {
            self.functions.clear();
        }
        *self.functions.entry(ip).or_insert_with(|| {
            let name = call_names::of_function(Function::at(self.recording, ip));
            self.names.id(name.as_bytes(), &mut self.unsent.event_names)
        })
    }

    fn instant(
        &mut self,
        name: u64,
        debug_annotations: Vec<DebugAnnotation>,
        track_uuid: u64,
        time: u64,
    ) -> TracePacket {
        let event =
            TrackEvent { kind: INSTANT, name_iid: Some(name), track_uuid, debug_annotations };
        let has_unsent = self.unsent != InternedData::default();
        TracePacket {
            timestamp: Some(time),
            track_event: Some(event),
            interned_data: has_unsent.then(|| Box::new(std::mem::take(&mut self.unsent))),
            sequence_flags: NEEDS_INCREMENTAL_STATE,
            ..main_packet()
        }
    }
}
