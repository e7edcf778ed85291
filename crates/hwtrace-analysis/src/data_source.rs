//! Where each load found its data. Loads come in no order, so this takes no branch on the record.

use hwtrace::SpeRow;
use hwtrace::spe::{DataSource, Events, Midr, OperationKind, Record, Source};

/// Every code that any core is known to use is less than this.
const CODES: usize = 32;
/// A class for each kind of operation, with each code or with none that is known.
pub(crate) const CLASSES: usize = 4 * 2 * CODES;
/// Stands among the events for those that every record has.
const ALWAYS: u64 = 1;

/// What the codes of one kind of core mean.
pub(crate) struct DataSources {
    pub(crate) midr: Option<Midr>,
    /// Each is that of [`SpeRow::source`].
    pub(crate) sources: [Option<Source>; CLASSES],
    /// The events with which a record is a load that another core's cache served.
    peer_events: [u64; CLASSES],
}

impl Default for DataSources {
    fn default() -> Self {
        Self::of_core(None)
    }
}

impl DataSources {
    #[cold]
    pub(crate) fn of_core(midr: Option<Midr>) -> Self {
        let sources = std::array::from_fn(|class| {
            let source = DataSource((class % (2 * CODES)) as u64).decode(midr?);
            source.filter(|_| !Self::is_of(class, OperationKind::Store))
        });
        let peer_events = std::array::from_fn(|class| match sources[class] {
            _ if !Self::is_of(class, OperationKind::Load) => 0,
            Some(source) => u64::from(source.is_peer()) * ALWAYS,
            // Newer cores tell of a snoop.
            None => Events::SNOOPED.bits(),
        });
        Self { midr, sources, peer_events }
    }

    #[inline]
    pub(crate) fn class(record: &Record) -> usize {
        let filled = record.zero_filled();
        let kind = filled.operation().map_or(OperationKind::Other, |it| it.kind());
        let code = filled.data_source().map_or(0, |code| code.0);
        let is_unknown = record.data_source().is_none() | (code >= CODES as u64);
        ((2 * kind as usize + usize::from(is_unknown)) * CODES + code as usize % CODES) % CLASSES
    }

    #[inline]
    pub(crate) fn is_of(class: usize, kind: OperationKind) -> bool {
        class / (2 * CODES) == kind as usize
    }

    #[inline]
    pub(crate) fn is_peer_load(&self, record: &Record) -> bool {
        let events = record.zero_filled().events().map_or(0, |events| events.bits());
        self.peer_events[Self::class(record)] & (events | ALWAYS) != 0
    }

    /// A row's source, and whether it is a peer load, on whatever core it ran.
    #[inline]
    pub(crate) fn of(&mut self, op: &SpeRow) -> (Option<Source>, bool) {
        if self.midr != op.midr() {
            *self = Self::of_core(op.midr());
        }
        (self.sources[Self::class(op.record())], self.is_peer_load(op.record()))
    }
}

#[cfg(test)]
mod tests {
    use super::{CODES, DataSource, Midr};

    #[test]
    fn the_table_holds_every_known_code() {
        let cores =
            (0..1 << 20).map(|id: u64| Midr(id >> 12 << 24 | 0xf << 16 | (id & 0xfff) << 4));
        let known = Vec::from_iter(
            cores.filter(|&core| (0..9).any(|it| DataSource(it).decode(core).is_some())),
        );
        assert!(known.len() > 10);
        for core in known {
            assert_eq!(
                (CODES as u64..1 << 12).find_map(|code| DataSource(code).decode(core)),
                None
            );
        }
    }
}
