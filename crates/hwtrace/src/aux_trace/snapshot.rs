//! Finds how much of a snapshot repeats the one before. Once a ring has wrapped, only bytes can tell.

use memchr::memmem;

/// How much of the earlier snapshot's end is looked for. It spans many records.
const TAIL: usize = 1024;
/// Fewer bytes than this may match by chance, and hold no whole record.
const SHORTEST_MATCH: usize = 16;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Overlap {
    /// How many bytes at the start of the later snapshot are not new.
    pub(super) repeated: usize,
    /// How many zeros at the end of the earlier one were never in the ring.
    pub(super) padding: usize,
}

pub(super) fn overlap(earlier: &[u8], later: &[u8], is_pt: bool) -> Option<Overlap> {
    let is_zero = |byte: &&u8| **byte == 0;
    let zeros = earlier.iter().rev().take_while(is_zero).count();
    let content = &earlier[..earlier.len() - zeros];
    // A loop makes PT repeat itself for longer than that. But each PSB has its own time.
    let psb = is_pt.then(|| memmem::rfind(content, &[0x02, 0x82].repeat(8))).flatten();
    let tail = &content[content.len().saturating_sub(TAIL).min(psb.unwrap_or(usize::MAX))..];
    if tail.len() < SHORTEST_MATCH {
        return None;
    }
    let whole_tail = memmem::rfind(later, tail).map(|start| start + tail.len());
    let end = whole_tail.or_else(|| {
        let mut lengths = (SHORTEST_MATCH..=tail.len().min(later.len()).min(TAIL)).rev();
        lengths.find(|&length| tail.ends_with(&later[..length]))
    })?;
    let shared_zeros = later[end..].iter().take(zeros).take_while(is_zero).count();
    Some(Overlap { repeated: end + shared_zeros, padding: zeros - shared_zeros })
}
