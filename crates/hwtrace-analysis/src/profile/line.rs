//! Lines of source.

use hwtrace::{Address, Query};
use rustc_hash::FxHashMap;

use super::flow;
use super::group::{self, Groups};
use super::totals::Totals;
use crate::count::merge_counts;
use crate::function::Function;
use crate::instruction::Instruction;
use crate::site::Site;

const SITES_PER_SHARE: usize = 4096;

/// A line of source, as a key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct SourceLine<'r> {
    /// The file's path on the machine that compiled it.
    pub file: Option<Box<str>>,
    /// The line, from 1.
    pub line: Option<u32>,
    /// The function that holds its code. A line that was inlined into several is a row for each.
    pub function: Function<'r>,
}

pub(super) fn count<'r>(query: &Query<'r>) -> Groups<SourceLine<'r>> {
    let recording = query.recording();
    let site = |ip: Option<Address>| ip.map(|ip| Site::at(recording, ip));
    let Groups { mut rows, gaps } = if query.is_of_flow() {
        flow::by_parts(query, site, |edge, add| match Instruction::of_edge(recording, edge) {
            Some(run) => run.iter().for_each(|it| add(Some(it.address()), edge.count())),
            None => add(None, edge.instructions()),
        })
    } else {
        group::by_code(query, |ip| Some(site(ip)))
    };
    // Neighbours share their part of the line table.
    rows.sort_unstable_by_key(|&((_, site), _)| site);
    let name = |site: Option<Site>| {
        let ip = site.map(Site::ip);
        let location = recording.locate(ip);
        let frame = location.and_then(|it| it.source());
        SourceLine {
            file: frame.as_ref().and_then(|it| it.file()).map(Into::into),
            line: frame.and_then(|it| it.line()),
            function: Function::located(recording, ip, location).whole_binary(),
        }
    };
    let add = |lines: &mut FxHashMap<_, Totals>, share: &[_]| {
        for &((event, site), totals) in share {
            *lines.entry((event, name(site))).or_default() += totals;
        }
    };
    let lines =
        query.fold_items(rows.chunks(SITES_PER_SHARE), FxHashMap::default, add, merge_counts);
    Groups { rows: lines.into_iter().collect(), gaps }
}
