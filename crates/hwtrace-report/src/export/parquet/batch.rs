//! Some rows in time order, with their names looked up.

use std::ops::Range;
use std::sync::Arc;

use hwtrace::{Address, Query, Recording, Row, Rows, Stacks};

use crate::buffer::Buffer;
use crate::cache::Cache;
use crate::export::Export;
use crate::export::labels::Labels;
use crate::{GapTally, nested};

/// Few enough to stay in the processor's cache while each column in turn reads them.
const BATCH_ROWS: usize = 8 << 10;
const BATCH_FRAMES: usize = 128 << 10;
const MAX_PLACES: usize = 1 << 17;

#[derive(Clone, Copy, Default)]
pub(super) struct Place<'r> {
    pub(super) symbol: Option<&'r str>,
    pub(super) dso: Option<&'r str>,
    pub(super) offset: Option<u64>,
    pub(super) link_address: Option<u64>,
}

pub(super) struct Entry<'r> {
    pub(super) row: Row,
    pub(super) place: Place<'r>,
    pub(super) target_symbol: Option<&'r str>,
    /// Its part of the batch's `frames`.
    pub(super) stack: Option<Range<u32>>,
    pub(super) stack_end: Option<hwtrace::StackEnd>,
    pub(super) counts: Option<Box<str>>,
    pub(super) fields: Option<Box<str>>,
}

pub(super) struct Batch<'r> {
    pub(super) recording: &'r Recording<'r>,
    pub(super) name: Option<&'r str>,
    pub(super) entries: Vec<Entry<'r>>,
    pub(super) frames: Vec<Arc<str>>,
}

pub(super) fn target(row: &Row) -> Option<Address> {
    row.as_spe().and_then(|op| op.target()).or_else(|| row.as_branch()?.target())
}

fn json(write: impl FnOnce(&mut Buffer)) -> Box<str> {
    let mut out = Buffer::default();
    write(&mut out);
    String::from_utf8_lossy(&out).into()
}

pub(super) struct Reader<'r> {
    recording: &'r Recording<'r>,
    name: Option<&'r str>,
    rows: Rows<'r>,
    stacks: Stacks<'r>,
    labels: Labels<'r>,
    places: Cache<Address, Place<'r>>,
    pub(super) gaps: GapTally,
}

impl<'r> Reader<'r> {
    pub(super) fn new(export: &'r Export, query: &Query<'r>) -> Self {
        let recording = query.recording();
        Self {
            recording,
            name: export.name.as_deref(),
            rows: query.rows(),
            stacks: recording.stacks(),
            labels: Labels::new(recording, export.inlined),
            places: Cache::new(),
            gaps: GapTally::default(),
        }
    }

    /// The next rows, which are none at the end.
    pub(super) fn read(&mut self) -> Batch<'r> {
        let (mut entries, mut frames) = (Vec::with_capacity(BATCH_ROWS), Vec::new());
        while entries.len() < BATCH_ROWS
            && frames.len() < BATCH_FRAMES
            && let Some(row) = self.rows.next()
        {
            row.as_gap().inspect(|gap| self.gaps.add(gap));
            let (place, target_symbol) = (self.place(row.ip()), self.place(target(&row)).symbol);
            let stack = row.as_sample().and_then(|sample| self.stacks.of(sample));
            let start = frames.len() as u32;
            for &frame in stack.map_or(&[][..], |stack| stack.frames()) {
                for label in self.labels.frame(frame).to_vec() {
                    frames.push(self.labels.text(label).clone());
                }
            }
            let (stack, stack_end) = stack.map(|it| (start..frames.len() as u32, it.end())).unzip();
            let counted = row.as_sample().filter(|sample| sample.has_counts());
            let counts = counted.map(|it| json(|out| nested::counts(self.recording, it, out)));
            let fields = row.as_sample().and_then(|sample| self.recording.fields(sample));
            let fields = fields.map(|it| json(|out| nested::fields(out, it)));
            entries.push(Entry { row, place, target_symbol, stack, stack_end, counts, fields });
        }
        Batch { recording: self.recording, name: self.name, entries, frames }
    }

    #[inline]
    fn place(&mut self, address: Option<Address>) -> Place<'r> {
        let Some(address) = address else { return Place::default() };
        self.places.get(address).unwrap_or_else(|| {
            if self.places.len() >= MAX_PLACES {
                self.places.clear();
            }
            let place = self.recording.locate(address).map_or(Place::default(), |location| Place {
                symbol: location.symbol().map(|symbol| symbol.name()),
                dso: Some(location.file().name()),
                offset: location.offset(),
                link_address: location.link_address().map(|address| address.0),
            });
            self.places.insert(address, place);
            place
        })
    }
}
