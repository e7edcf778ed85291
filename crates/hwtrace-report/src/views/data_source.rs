//! Where each load found its data. Loads come in no order, so this takes no branch on the record.

use std::hint::select_unpredictable;

use hwtrace::SpeRow;
use hwtrace::spe::{DataSource, Events, Midr, OperationKind, Source};

/// Every code that any core is known to use is less than this.
const CODES: usize = 32;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Load {
    pub(super) source: Option<Source>,
    /// Whether another core's cache served it.
    pub(super) is_peer_load: bool,
}

/// The codes of the latest row's core. The last stands for no code, and for all greater ones.
pub(super) struct DataSources {
    midr: Option<Midr>,
    by_code: [Load; CODES + 1],
}

impl Default for DataSources {
    fn default() -> Self {
        Self::of_core(None)
    }
}

impl DataSources {
    #[cold]
    fn of_core(midr: Option<Midr>) -> Self {
        let load = |code: usize| {
            let source = midr.and_then(|midr| DataSource(code as u64).decode(midr));
            Load { source, is_peer_load: source.is_some_and(Source::is_peer) }
        };
        Self { midr, by_code: std::array::from_fn(load) }
    }

    /// Its source is that of [`SpeRow::source`]. Where that is unknown, newer cores tell of a snoop.
    #[inline(always)]
    pub(super) fn of(&mut self, op: &SpeRow) -> Load {
        if self.midr != op.midr() {
            *self = Self::of_core(op.midr());
        }
        let kind = op.op();
        let code = op.record().data_source().map_or(u64::MAX, |code| code.0).min(CODES as u64);
        let Load { source, is_peer_load } = self.by_code
            [select_unpredictable(kind == Some(OperationKind::Store), CODES, code as usize)];
        let snooped = op.events().unwrap_or(Events::empty()).contains(Events::SNOOPED);
        let is_peer = is_peer_load | (source.is_none() & snooped);
        Load { source, is_peer_load: is_peer & (kind == Some(OperationKind::Load)) }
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
