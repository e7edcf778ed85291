//! Cuts decoded batches into windows of time, and merges the rows of each.
//!
//! Rows are in order by their key, then by their part, then by their place in that.

use std::ops::Range;

use super::tournament::Tournament;
use crate::batch::{Columns, Span};

/// The last entry of a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Cut {
    key: u64,
    part: u32,
    entry: u32,
}

/// What has been decoded, by source and then in each one's order.
#[derive(Default)]
pub(crate) struct Parts<'r> {
    pub(crate) columns: Vec<Columns<'r>>,
    /// Each one's source, and how many of its entries earlier windows have had.
    pub(super) places: Vec<(usize, u32)>,
}

/// The entries after one cut, up to and with another.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Window {
    after: Option<Cut>,
    pub(super) last: Cut,
}

impl Window {
    pub(crate) fn last_key(&self) -> u64 {
        self.last.key
    }
}

impl Parts<'_> {
    /// How many of a part's entries come no later than a cut.
    pub(super) fn rank(&self, part: usize, cut: Cut) -> u32 {
        let keys = &self.columns[part].keys;
        let count = match (part as u32).cmp(&cut.part) {
            std::cmp::Ordering::Less => keys.partition_point(|&key| key <= cut.key),
            std::cmp::Ordering::Equal => return cut.entry + 1,
            std::cmp::Ordering::Greater => keys.partition_point(|&key| key < cut.key),
        };
        count as u32
    }

    /// Windows that cost about `size`, of the entries up to a key and a source.
    ///
    /// With no such horizon, the last window has all that is left.
    pub(super) fn windows(&self, size: usize, horizon: Option<(u64, usize)>) -> Vec<Window> {
        // Each part's entries are taken in steps, which all together stray by at most one window.
        let sources = self.places.chunk_by(|one, other| one.0 == other.0).count();
        let step_cost = (size / sources.max(4)).max(1);
        let mut steps = Vec::new();
        for (part, (columns, &(source, start))) in self.columns.iter().zip(&self.places).enumerate()
        {
            let (keys, cost) = (&columns.keys, columns.cost());
            let end = keys.partition_point(|&key| horizon.is_none_or(|it| (key, source) <= it));
            let step = (step_cost as u64 * keys.len() as u64 / cost as u64).max(1) as usize;
            for first in (start as usize..end).step_by(step) {
                let next = end.min(first + step);
                let cut = Cut { key: keys[next - 1], part: part as u32, entry: next as u32 - 1 };
                steps.push((cut, (next - first) as u64 * cost as u64 / keys.len() as u64));
            }
        }
        steps.sort_by_key(|&(cut, _)| cut);
        let (mut windows, mut cost) = (Vec::<Window>::new(), 0);
        for (index, &(last, more)) in steps.iter().enumerate() {
            cost += more;
            if cost >= size as u64 || horizon.is_none() && index + 1 == steps.len() {
                windows.push(Window { after: windows.last().map(|window| window.last), last });
                cost = 0;
            }
        }
        windows
    }

    /// Puts a window's entries in order.
    pub(crate) fn merge(&self, window: Window, spans: &mut Vec<Span>) {
        let range = |part: usize| {
            let start = window.after.map_or(self.places[part].1, |cut| self.rank(part, cut));
            (part as u32, start..self.rank(part, window.last))
        };
        let ranges = (0..self.columns.len()).map(range).filter(|(_, range)| !range.is_empty());
        let mut lanes = Vec::from_iter(ranges.map(|(part, range): (u32, Range<u32>)| {
            (part, range.start, &self.columns[part as usize].keys[..range.end as usize])
        }));
        spans.clear();
        if let [(part, start, keys)] = lanes[..] {
            return spans.push(Span { part, entries: start..keys.len() as u32 });
        }
        let mut order = Tournament::new(lanes.len());
        for (index, &(_, next, keys)) in lanes.iter().enumerate() {
            order.set(index, Some(keys[next as usize]));
        }
        while let Some(index) = order.winner() {
            let (part, next, keys) = &mut lanes[index];
            spans.push(Span { part: *part, entries: *next..*next + 1 });
            *next += 1;
            order.set(index, keys.get(*next as usize).copied());
        }
    }
}
