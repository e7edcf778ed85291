//! The layouts that a decoder has learned, and how to pick the one that a record has.
//!
//! Loads, stores and branches come in no order, so trying layouts in turn would mispredict a branch
//! on most records. Instead we probe the few offsets at which the layouts part, comparing each byte
//! with all layouts at once. At most one survives, and only that one is matched in full.

use core::fmt;

use crate::Record;
use crate::layout::{Layout, Window, word_at};

/// One byte for each layout.
type Lanes = u64;
const LANE_ONES: Lanes = Lanes::MAX / 0xff;
const MAX_LAYOUTS: usize = size_of::<Lanes>();

/// Some cores, such as Neoverse N1, pad every record to this length.
pub(crate) const PADDED_LEN: usize = 64;

/// Learning from only some misses favours common layouts, and spares short streams the cost.
const MISSES_PER_INSERT: u32 = 8;
/// A full cache that goes on missing starts afresh, in case the stream has changed.
const MISSES_BEFORE_RESET: u32 = 8192;

/// An offset, and what each layout has there.
#[derive(Clone, Copy, Default)]
struct Probe {
    offset: u8,
    fixed: Lanes,
    fixed_mask: Lanes,
}

impl Probe {
    fn note(&mut self, lane: usize, layout: &Layout) {
        if let Some(byte) = layout.fixed_byte(self.offset) {
            self.fixed |= Lanes::from(byte) << (8 * lane);
            self.fixed_mask |= 0xff << (8 * lane);
        }
    }

    /// Not zero in the lanes of the layouts that `window` cannot have.
    #[inline]
    fn differences(&self, window: &Window) -> Lanes {
        let byte = word_at(window, self.offset) as u8;
        (Lanes::from(byte) * LANE_ONES) & self.fixed_mask ^ self.fixed
    }
}

/// A record that has been found in the trace, and whose fields have yet to be read.
///
/// It is a few bytes in size. [`Layouts::record`] reads it.
#[derive(Clone, Copy, Debug)]
#[repr(C, packed)]
pub struct RecordView<'t> {
    window: &'t Window,
    layout: u8,
}

/// The record layouts that a [`Decoder`](crate::Decoder) has learned.
#[derive(Clone, Default)]
pub struct Layouts {
    /// Filled from the front.
    layouts: [Layout; MAX_LAYOUTS],
    known: usize,
    is_padded: bool,
    /// Layouts form a tree by their common beginnings, which has fewer forks than leaves.
    probes: [Probe; MAX_LAYOUTS - 1],
    probe_count: usize,
    misses: u32,
}

impl Layouts {
    /// How many there are. This only grows until they are all forgotten, which spoils all views.
    #[inline]
    pub fn known(&self) -> usize {
        self.known
    }

    /// A view's record. Once inlined, it loads only the fields that are used.
    // With plain `#[inline]` on this path, `report` of SPE runs 11% more instructions.
    #[inline(always)]
    pub fn record(&self, view: RecordView<'_>) -> Record {
        self.layouts[usize::from(view.layout) % MAX_LAYOUTS].read(view.window)
    }

    /// Whether every one has [`PADDED_LEN`] bytes.
    #[inline]
    pub(crate) fn is_padded(&self) -> bool {
        self.is_padded
    }

    /// The record at the start of `window` and its length, if its layout is known. None may be
    /// longer than `LEN`.
    #[inline(always)]
    pub(crate) fn find<'t, const LEN: usize>(
        &self,
        window: &'t Window,
    ) -> Option<(RecordView<'t>, usize)> {
        // A probe that is not in use rules nothing out, and most cores need no more than these.
        let [first, second, rest @ ..] = &self.probes;
        let mut differences = first.differences(window) | second.differences(window);
        if self.probe_count > 2 {
            for probe in &rest[..self.probe_count - 2] {
                differences |= probe.differences(window);
            }
        }
        let lane = first_zero_lane(differences);
        let layout = &self.layouts[lane];
        layout
            .matches::<LEN>(window)
            .then(|| (RecordView { window, layout: lane as u8 }, layout.len()))
    }

    /// Takes the bytes of a sound record that [`find`](Self::find) did not know.
    pub(crate) fn missed(&mut self, record: &[u8]) {
        self.misses += 1;
        let is_full = self.known == MAX_LAYOUTS;
        if is_full && self.misses == MISSES_BEFORE_RESET {
            *self = Self::default();
        } else if !is_full && self.misses == MISSES_PER_INSERT {
            self.misses = 0;
            if let Some(layout) = Layout::of(record) {
                self.insert(layout);
            }
        }
    }

    fn insert(&mut self, layout: Layout) {
        let known = || self.layouts[..self.known].iter();
        // Where it parts from the others, they already part from its closest relative.
        if let Some(offset) = known().filter_map(|other| layout.first_difference(other)).max()
            && self.probes[..self.probe_count].iter().all(|probe| probe.offset != offset)
        {
            let mut probe = Probe { offset, ..Probe::default() };
            known().enumerate().for_each(|(lane, other)| probe.note(lane, other));
            self.probes[self.probe_count] = probe;
            self.probe_count += 1;
        }
        let lane = self.known;
        self.probes[..self.probe_count].iter_mut().for_each(|probe| probe.note(lane, &layout));
        self.is_padded = layout.len() == PADDED_LEN && (lane == 0 || self.is_padded);
        self.layouts[lane] = layout;
        self.known += 1;
    }
}

/// The index of the first lane that is zero, or else of the last.
#[inline]
fn first_zero_lane(lanes: Lanes) -> usize {
    let zeros = lanes.wrapping_sub(LANE_ONES) & !lanes & LANE_ONES << 7;
    (zeros | 1 << (Lanes::BITS - 1)).trailing_zeros() as usize / 8
}

impl fmt::Debug for Layouts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Layouts").field("known", &self.known).finish_non_exhaustive()
    }
}
