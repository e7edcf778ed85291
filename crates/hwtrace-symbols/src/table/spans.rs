//! Flattens overlapping symbols into disjoint spans, so that a lookup is one binary search.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::Entry;
use crate::bytes::Bytes;

#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) entry: usize,
}

/// Gives each address to the best alias of the innermost symbol. Sorts and sizes the entries.
pub(super) fn innermost(entries: &mut [Entry], texts: &[Bytes]) -> Vec<Span> {
    // Entries are large, so it pays to sort their keys and to move each only once.
    if !entries.is_sorted_by_key(|entry| entry.address) {
        entries.sort_by_cached_key(|entry| entry.address);
    }
    for group in entries.chunk_by_mut(|a, b| a.address == b.address).filter(|it| it.len() > 1) {
        group.sort_by_key(|entry| Reverse(entry.size));
    }
    infer_sizes(entries);

    let mut chosen = Vec::with_capacity(entries.len());
    let mut first = 0;
    for aliases in entries.chunk_by(|a, b| (a.address, a.size) == (b.address, b.size)) {
        chosen.extend(match aliases.len() {
            1 => Some(first),
            count => (first..first + count).min_by_key(|&index| entries[index].rank(texts)),
        });
        first += aliases.len();
    }
    flatten(entries, &chosen)
}

/// Gives each address to the last entry that covers it.
pub(super) fn latest(entries: &[Entry]) -> Vec<Span> {
    let mut order: Vec<_> = (0..entries.len()).collect();
    order.sort_by_key(|&index| entries[index].address);
    flatten(entries, &order)
}

/// Extends each symbol of size 0 to the next, unless it is only a label within a sized one.
fn infer_sizes(entries: &mut [Entry]) {
    let mut groups = entries.chunk_by_mut(|a, b| a.address == b.address).peekable();
    let mut covered = 0;
    while let Some(group) = groups.next() {
        let next = groups.peek().map_or(u64::MAX, |next| next[0].address);
        // The largest comes first.
        covered = group[0].end().max(covered);
        if covered == group[0].address {
            for entry in group {
                entry.size = entry.limit.min(next).saturating_sub(entry.address);
            }
        }
    }
}

/// Sweeps over entries in order of address. Where they overlap, the highest index wins.
fn flatten(entries: &[Entry], order: &[usize]) -> Vec<Span> {
    let mut spans = Vec::with_capacity(order.len());
    let mut open = BinaryHeap::new();
    for (position, &index) in order.iter().enumerate() {
        open.push(index);
        let mut start = entries[index].address;
        let next = order.get(position + 1).map_or(u64::MAX, |&next| entries[next].address);
        while let Some(&entry) = open.peek() {
            let end = entries[entry].end().min(next);
            if start < end {
                spans.push(Span { start, end, entry });
                start = end;
            }
            if entries[entry].end() > next {
                break;
            }
            open.pop();
        }
    }
    spans
}
