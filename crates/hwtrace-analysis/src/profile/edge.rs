//! Taken branches, by their count.

use std::cmp::{Ordering, Reverse};

use hwtrace::pt::BranchKind;
use hwtrace::{Address, EdgeCount, Query};

use super::flow::fold_edges;
use crate::count::concat;
use crate::gaps::GapTally;

/// A branch and one of its targets. The same code at the same address is one edge in all processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    ip: Option<Address>,
    target: Option<Address>,
    kind: BranchKind,
}

impl Edge {
    /// The branch. There is none where tracing started.
    pub fn ip(&self) -> Option<Address> {
        self.ip
    }

    /// Where it went. There is none where tracing stopped.
    pub fn target(&self) -> Option<Address> {
        self.target
    }

    /// The kind of branch.
    pub fn kind(&self) -> BranchKind {
        self.kind
    }
}

/// The edges and their counts, from the most taken down.
pub(super) fn ranked(query: &Query<'_>) -> (Vec<(Edge, u64)>, GapTally) {
    let timeline = query.recording().timeline();
    let origin = |address: Option<Address>| {
        let mapping = timeline.mapping(address?)?;
        Some((mapping.file().id(), mapping.start().wrapping_sub(mapping.offset())))
    };
    let by_end = |one: Option<Address>, other: Option<Address>| {
        let by_origin =
            || if one == other { Ordering::Equal } else { origin(one).cmp(&origin(other)) };
        one.map(Address::value).cmp(&other.map(Address::value)).then_with(by_origin)
    };
    let by_place = |(one, _): &(Edge, u64), (other, _): &(Edge, u64)| {
        let by_ip = by_end(one.ip, other.ip);
        by_ip.then_with(|| by_end(one.target, other.target)).then(one.kind.cmp(&other.kind))
    };
    let add = |all: &mut Vec<_>, it: &EdgeCount| {
        all.extend(
            it.kind().map(|kind| (Edge { ip: it.ip(), target: it.target(), kind }, it.count())),
        );
    };
    let (mut ranked, gaps) = fold_edges(query, add, concat);
    ranked.sort_unstable_by(by_place);
    ranked.dedup_by(|later, first| {
        let is_same = by_place(later, first).is_eq();
        first.1 += if is_same { later.1 } else { 0 };
        is_same
    });
    ranked.sort_by_key(|&(_, count)| Reverse(count));
    (ranked, gaps)
}
