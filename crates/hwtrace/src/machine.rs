use std::sync::{Arc, Mutex, PoisonError};

use hwtrace_data::MemoryDump;
use hwtrace_flow::{Block, Graph, Region};
use hwtrace_symbols::{Binary, Error};
use hwtrace_time::{Conversion, Time};

use crate::binaries::{Binaries, Found, Location, Supplier};
use crate::excerpt::Excerpt;
use crate::gap::Gap;
use crate::jit::Jit;
use crate::timeline::{Address, FileKind, Regions, Timeline};

/// Once a graph has room for this many blocks and edges, at some 60 bytes each, a new one is begun.
const MAX_GRAPH: usize = 1 << 20;

/// A later mapping may hide any page of an earlier one.
const PAGE_SIZE: u64 = 4096;

/// What a timeline is laid out along.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Axis {
    Time,
    /// The side band has no times, so each record's number in the file stands in for one.
    FileOrder,
}

impl Axis {
    /// Where a record lies on the axis.
    #[inline]
    pub(crate) fn place(self, time: Option<Time>, number: u64) -> Option<Time> {
        match self {
            Self::Time => time,
            Self::FileOrder => Some(Time(number)),
        }
    }
}

/// The recorded machine: which thread ran, what was mapped, and what time a counter means.
///
/// It borrows nothing and owns no trace.
#[derive(Debug)]
pub(crate) struct Machine {
    /// What the records alone say. Its addresses are not those of the [timeline](Self::timeline).
    pub(crate) recorded: Timeline,
    jit: Option<Box<Jit>>,
    pub(crate) binaries: Binaries,
    pub(crate) axis: Axis,
    pub(crate) conversion: Option<Conversion>,
    /// The code that has been decoded, and how many graphs came before this one.
    graph: Arc<Mutex<(Graph, u32)>>,
    /// For a part of a stream, which rows are its own.
    pub(crate) excerpt: Option<Box<Excerpt>>,
}

/// What one part of a stream hands on to the next: the binaries that it maps, and its decoded code.
#[derive(Debug, Default)]
pub(crate) struct Inherited {
    binaries: Found,
    graph: Arc<Mutex<(Graph, u32)>>,
    /// What the graph's regions mean, unless there are jitdumps.
    regions: Option<Regions>,
}

impl Machine {
    pub(crate) fn new(
        recorded: Timeline,
        jit: Option<Jit>,
        binaries: Binaries,
        axis: Axis,
        conversion: Option<Conversion>,
    ) -> Self {
        Self {
            recorded,
            jit: jit.map(Box::new),
            binaries,
            axis,
            conversion,
            graph: Arc::default(),
            excerpt: None,
        }
    }

    /// The records' mappings, and the functions of the jitdumps that those announce.
    #[inline]
    pub(crate) fn timeline(&self) -> &Timeline {
        match &self.jit {
            None => &self.recorded,
            Some(jit) => &jit.loaded(&self.recorded, &self.binaries).0,
        }
    }

    pub(crate) fn jit_errors(&self) -> &[Error] {
        self.jit.as_ref().map_or(&[], |jit| &jit.loaded(&self.recorded, &self.binaries).1)
    }

    pub(crate) fn set_supplier(&mut self, supplier: Supplier) {
        self.binaries.set_supplier(supplier);
        self.forget_code();
    }

    /// Takes over what the last part of a stream has found and decoded, as far as that still holds.
    pub(crate) fn inherit(&mut self, supplier: &Supplier, inherited: &mut Inherited) {
        let is_same = self.binaries.inherit(&self.recorded, supplier, &mut inherited.binaries);
        let regions = self.jit.is_none().then(|| self.recorded.regions());
        let both = regions.as_ref().zip(inherited.regions.as_ref());
        if is_same && both.is_some_and(|(now, before)| now.extend(before)) {
            self.graph = inherited.graph.clone();
        }
        (inherited.graph, inherited.regions) = (self.graph.clone(), regions);
    }

    /// Whether a gap that no decoder comes upon is among its rows.
    pub(crate) fn has_gap(&self, gap: &Gap) -> bool {
        self.excerpt.as_ref().is_none_or(|excerpt| excerpt.has_gap(gap))
    }

    /// Adds a binary that no mapping leads to.
    pub(crate) fn place(&mut self, name: &str, binary: Binary) {
        self.binaries.place(self.recorded.add_file(name.as_bytes()), name, binary);
        self.forget_code();
    }

    fn forget_code(&mut self) {
        self.graph = Arc::default();
        self.jit.iter_mut().for_each(|jit| jit.forget());
    }

    /// Adds a snapshot's copies of memory. Binaries that are placed later come before them.
    pub(crate) fn place_dumps(&mut self, dumps: &[MemoryDump]) {
        for MemoryDump { name, path, address, offset, length, .. } in dumps {
            let dump = Binary::open_memory(path, *offset, *length, *address);
            self.binaries.place_dump(self.recorded.add_file(name.as_bytes()), dump);
        }
    }

    pub(crate) fn locate(&self, address: Address) -> Option<Location<'_>> {
        self.binaries.locate(self.timeline(), address)
    }

    pub(crate) fn code(&self, address: Address) -> Option<&[u8]> {
        let timeline = self.timeline();
        timeline.patched(address, || self.binaries.code(timeline, address))
    }

    /// Copies code up to the end of its page, and says how many bytes.
    pub(crate) fn read_code(&self, address: Address, buffer: &mut [u8]) -> usize {
        let (code, room) =
            (self.code(address).unwrap_or_default(), PAGE_SIZE - address.value() % PAGE_SIZE);
        let length = code.len().min(buffer.len()).min(room as usize);
        buffer[..length].copy_from_slice(&code[..length]);
        length
    }

    /// The region of code that holds an address.
    pub(crate) fn region(&self, address: Address) -> Region {
        let (id, mapping) = self.timeline().code_region(address, Block::MAX_BYTES as u64);
        // A placed binary stands in, by address, for whatever a mapped one lacks.
        match mapping.filter(|it| it.file().kind() == FileKind::User && !self.binaries.has_placed())
        {
            Some(mapping) => {
                let offset = mapping.offset().wrapping_add(address.value() - mapping.start());
                Region::new(id).in_file(mapping.file().id().index() as u32, offset)
            }
            None => Region::new(id),
        }
    }

    /// The graph that all threads share, and its generation.
    pub(crate) fn graph(&self) -> (Graph, u32) {
        let (graph, generation) = &mut *self.graph.lock().unwrap_or_else(PoisonError::into_inner);
        graph.refresh();
        if is_full(graph) {
            (*graph, *generation) = (Graph::new(), generation.wrapping_add(1));
        }
        (graph.clone(), *generation)
    }
}

#[inline]
pub(crate) fn is_full(graph: &Graph) -> bool {
    graph.capacity() >= MAX_GRAPH
}
