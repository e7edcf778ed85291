//! What keeps a damaged or hostile file from exhausting memory. Real recordings stay far below.
//!
//! Apart from these, memory grows only with the tool records that a file really holds.

/// The warnings kept of each kind.
pub(crate) const WARNINGS: usize = 100;
/// How often reading resumes after damage.
pub(crate) const RESUMPTIONS: usize = 100_000;
/// The events that a file's header may list.
pub(crate) const EVENTS: usize = 1 << 16;
/// The ids that it may list. Each was an open file, and this is Linux's default limit on those.
pub(crate) const IDS: usize = 1 << 20;
/// The items of one list in an optional section.
pub(crate) const LIST_ITEMS: usize = 1 << 18;
/// The symbols in one optional section.
pub(crate) const SYMBOLS: usize = 1 << 21;
/// A recording may decompress to this many bytes, plus [`RATIO`] for each compressed one.
pub(crate) const UNPACKED_BYTES: u64 = 256 << 20;
pub(crate) const RATIO: u64 = 2048;
/// The history that a decompressor keeps on the heap. `xz -9` needs half, `zstd -22` all of it.
pub(crate) const WINDOW_BYTES: u32 = 128 << 20;
/// The bytes of packed tool records that are copied to the heap. perf packs none, simpleperf few.
pub(crate) const PACKED_TOOL_BYTES: usize = 4 << 20;

/// What so many compressed bytes add to [`UNPACKED_BYTES`].
pub(crate) fn room_for(compressed: usize) -> u64 {
    (compressed as u64).saturating_mul(RATIO)
}

pub(crate) fn window_refusal() -> String {
    format!("its window passes the limit of {} MiB", WINDOW_BYTES >> 20)
}
