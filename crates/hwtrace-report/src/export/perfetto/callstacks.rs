//! One event's sequence of samples, whose call stacks are interned as Perfetto's own profiler's are.

use std::ops::Range;

use hwtrace::symbols::BuildId;
use hwtrace::{Address, Location, Recording};
use hwtrace_analysis::Function;
use rustc_hash::FxHashMap;

use super::interner::Interner;
use super::packets::MAIN_SEQUENCE;
use super::schema::*;
use crate::binaries::build_id;
use crate::call_names::{self, UNKNOWN};
use crate::export::source_lines::{SourceLine, source_lines};

pub(super) struct Callstacks<'r> {
    recording: &'r Recording<'r>,
    event: Option<usize>,
    with_inlined: bool,
    has_begun: bool,
    callstacks: FxHashMap<Box<[Address]>, u64>,
    /// The ids of the frames that an address stands for, outermost first.
    frames: FxHashMap<Address, Range<u64>>,
    last_frame: u64,
    mappings: FxHashMap<(Option<&'r str>, Option<BuildId>), u64>,
    function_names: Interner,
    source_paths: Interner,
    mapping_paths: Interner,
    build_ids: Interner,
}

impl<'r> Callstacks<'r> {
    pub(super) fn new(
        recording: &'r Recording<'r>,
        event: Option<usize>,
        with_inlined: bool,
    ) -> Self {
        Self {
            recording,
            event,
            with_inlined,
            has_begun: false,
            callstacks: FxHashMap::default(),
            frames: FxHashMap::default(),
            last_frame: 0,
            mappings: FxHashMap::default(),
            function_names: Interner::default(),
            source_paths: Interner::default(),
            mapping_paths: Interner::default(),
            build_ids: Interner::default(),
        }
    }

    /// The packet of a sample whose stack comes innermost first.
    pub(super) fn sample(
        &mut self,
        sample: PerfSample,
        stack: &[Address],
        time: u64,
    ) -> TracePacket {
        let mut packet = TracePacket {
            timestamp: Some(time),
            trusted_packet_sequence_id: MAIN_SEQUENCE + self.event.map_or(1, |it| 2 + it as u32),
            sequence_flags: NEEDS_INCREMENTAL_STATE,
            ..Default::default()
        };
        if !std::mem::replace(&mut self.has_begun, true) {
            let name = self.event.map_or(UNKNOWN, |it| &self.recording.event_names()[it]);
            let timebase = Timebase { name: name.to_owned() };
            let perf_sample_defaults = PerfSampleDefaults { timebase };
            packet.trace_packet_defaults = Some(TracePacketDefaults { perf_sample_defaults });
            packet.sequence_flags |= INCREMENTAL_STATE_CLEARED;
        }
        let callstack_iid = (!stack.is_empty()).then(|| match self.callstacks.get(stack) {
            Some(&iid) => iid,
            None => self.intern(stack, packet.interned_data.insert(Box::default())),
        });
        packet.perf_sample = Some(PerfSample { callstack_iid, ..sample });
        packet
    }

    fn intern(&mut self, stack: &[Address], unsent: &mut InternedData) -> u64 {
        let frame_ids = stack.iter().rev().flat_map(|&it| self.frames(it, unsent)).collect();
        let iid = self.callstacks.len() as u64 + 1;
        self.callstacks.insert(stack.into(), iid);
        unsent.callstacks.push(Callstack { iid, frame_ids });
        iid
    }

    fn frames(&mut self, address: Address, unsent: &mut InternedData) -> Range<u64> {
        if let Some(known) = self.frames.get(&address) {
            return known.clone();
        }
        let location = self.recording.locate(address);
        let mapping_id = self.mapping(location, unsent);
        let rel_pc = location.and_then(|it| Some(it.link_address()?.0));
        let rel_pc = rel_pc.or(self.recording.dso_offset(address)).unwrap_or(address.value());
        let mut lines = location.map(|it| source_lines(it, self.with_inlined)).unwrap_or_default();
        if lines.is_empty() {
            let function = Function::located(self.recording, Some(address), location);
            let function = call_names::of_function(function).into_owned();
            lines.push(SourceLine { function, raw_name: None, source: None });
        }
        let first = self.last_frame + 1;
        for line in lines.iter().rev() {
            self.last_frame += 1;
            let source = line.source.as_ref();
            let path = source.and_then(|it| it.file());
            let frame = Frame {
                iid: self.last_frame,
                function_name_id: self
                    .function_names
                    .id(&line.function, &mut unsent.function_names),
                mapping_id,
                rel_pc,
                source_path_iid: path.map(|it| self.source_paths.id(it, &mut unsent.source_paths)),
                line_number: source.and_then(|it| it.line()),
            };
            unsent.frames.push(frame);
        }
        self.frames.insert(address, first..self.last_frame + 1);
        first..self.last_frame + 1
    }

    /// One for each binary, wherever it was loaded. Every frame needs one.
    fn mapping(&mut self, location: Option<Location<'r>>, unsent: &mut InternedData) -> u64 {
        let key @ (path, id) = (location.map(|it| it.file().name()), location.and_then(build_id));
        let iid = self.mappings.len() as u64 + 1;
        *self.mappings.entry(key).or_insert_with(|| {
            let parts = path.unwrap_or(UNKNOWN).split('/').filter(|part| !part.is_empty());
            let mapping = Mapping {
                iid,
                build_id: id.map(|id| self.build_ids.id(id.as_bytes(), &mut unsent.build_ids)),
                path_string_ids: parts
                    .map(|part| self.mapping_paths.id(part, &mut unsent.mapping_paths))
                    .collect(),
            };
            unsent.mappings.push(mapping);
            iid
        })
    }
}
