//! Each key's name and type, and the order of columns. New columns go at the end.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Type {
    /// Signed in Parquet, since query engines subtract those best. One that is too large is null.
    Number,
    /// A number that may use all 64 bits.
    Bits,
    /// The same, but hexadecimal in text.
    Address,
    Flag,
    String,
    List,
    Json,
}

macro_rules! keys {
    ($($key:ident $name:literal $type:ident,)*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub(crate) enum Key {
            $($key,)*
        }

        impl Key {
            pub(crate) const ALL: &[Self] = &[$(Self::$key,)*];

            // With plain `#[inline]` on this path, SPE to JSON lines runs 74% more instructions.
            #[inline(always)]
            pub(crate) fn name(self) -> &'static str {
                [$($name,)*][self as usize]
            }

            #[inline(always)]
            pub(crate) fn value_type(self) -> Type {
                [$(Type::$type,)*][self as usize]
            }
        }
    };
}

// In the order of CSV's columns.
keys! {
    Kind "kind" String,
    Time "time" Number,
    Cpu "cpu" Number,
    Pid "pid" Number,
    Tid "tid" Number,
    Comm "comm" String,
    Ip "ip" Address,
    Symbol "symbol" String,
    Offset "offset" Number,
    Dso "dso" String,
    File "file" String,
    Line "line" Number,
    Addr "addr" Address,
    El "el" Number,
    Op "op" String,
    Details "details" List,
    VectorLength "vector_length" Number,
    TileSize "tile_size" Number,
    Events "events" List,
    EventBits "event_bits" Bits,
    TotalLatency "total_latency" Number,
    IssueLatency "issue_latency" Number,
    TranslationLatency "translation_latency" Number,
    AddrTag "addr_tag" Number,
    PhysAddr "phys_addr" Address,
    Target "target" Address,
    TargetSymbol "target_symbol" String,
    PreviousTarget "previous_target" Address,
    RawSource "raw_source" Bits,
    Source "source" String,
    Counter "counter" Bits,
    Event "event" String,
    Period "period" Number,
    Weight "weight" Number,
    Regs "regs" Json,
    InterruptRegs "interrupt_regs" Json,
    Branches "branches" Json,
    Stack "stack" List,
    StackEnd "stack_end" String,
    Reason "reason" String,
    FileOffset "file_offset" Number,
    Count "count" Number,
    Type "type" String,
    Stops "stops" Flag,
    Instructions "instructions" Number,
    Payload "payload" Address,
    DsoOffset "dso_offset" Address,
    Counts "counts" Json,
    Fields "fields" Json,
    // Only in Parquet.
    Host "host" String,
    Recording "recording" String,
    LinkAddress "link_address" Address,
    BuildId "build_id" String,
}

impl Key {
    pub(crate) const CSV: &[Self] = Self::ALL.split_at(Self::Host as usize).0;

    #[cfg(any(test, feature = "parquet"))]
    #[rustfmt::skip]
    pub(crate) const PARQUET: &[Self] = {
        use Key::*;
        &[
            Host, Recording, Kind, Time, Cpu, Pid, Tid, Comm, Ip, Symbol, Offset, Dso, LinkAddress,
            Addr, Target, TargetSymbol, El, Op, Details, VectorLength, TileSize, Events, EventBits,
            TotalLatency, IssueLatency, TranslationLatency, AddrTag, PhysAddr, PreviousTarget,
            RawSource, Source, Counter, Event, Period, Weight, Stack, StackEnd, Reason, FileOffset,
            Count, Type, Stops, Instructions, Payload, DsoOffset, Counts, Fields, BuildId,
        ]
    };
}

#[cfg(test)]
mod tests {
    use super::Key;

    #[test]
    fn the_manual_has_the_same_keys() {
        // A published crate comes without the manual.
        let page = |name| std::fs::read_to_string(format!("../../docs/{name}.md"));
        let (Ok(rows), Ok(exports)) = (page("rows"), page("exports")) else { return };
        let tables = rows.split("\n\n").filter(|it| it.starts_with("| key |"));
        let cells = tables.flat_map(str::lines).filter_map(|line| line.split('|').nth(1));
        let mut listed = Vec::from_iter(cells.flat_map(|it| it.split('`').skip(1).step_by(2)));
        let mut keys = Vec::from_iter(Key::CSV[1..].iter().map(|key| key.name()));
        listed.sort_unstable();
        listed.dedup();
        keys.sort_unstable();
        assert_eq!(listed, keys);
        for key in Key::PARQUET.iter().filter(|key| !Key::CSV.contains(key)) {
            assert!(exports.contains(&format!("`{}`", key.name())), "{}", key.name());
        }
    }
}
