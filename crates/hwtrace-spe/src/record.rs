//! Everything that was recorded about one operation.

use core::fmt;

use hwtrace_time::Counter;

use crate::{CodeAddress, DataAddress, DataSource, Events, Operation, PhysicalAddress};

/// A value that a record may hold. The 64-bit ones come first, since they index `Record::wide`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    Pc,
    Target,
    PreviousTarget,
    DataAddress,
    PhysicalAddress,
    Events,
    DataSource,
    Counter,
    ContextEl1,
    ContextEl2,
    TotalLatency,
    IssueLatency,
    TranslationLatency,
    Operation,
}

const FIRST_CONTEXT: usize = Field::ContextEl1 as usize;
const FIRST_NARROW: usize = Field::TotalLatency as usize;
pub(crate) const FIELDS: usize = Field::Operation as usize + 1;

/// One sampled operation.
///
/// Which fields it has depends on the operation, the core and how the event was configured. To
/// make one, start from the empty default:
///
/// ```
/// use hwtrace_spe::{CodeAddress, Operation, Record, Records};
///
/// let record = Record::default()
///     .with_pc(CodeAddress::new(0x40_1000, 0))
///     .with_operation(Operation::CALL)
///     .with_target(CodeAddress::new(0x40_2000, 0));
/// let mut trace = Vec::new();
/// record.encode(&mut trace);
/// assert!(Records::new(&trace).eq([Ok(record)]));
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Record {
    // Absent fields are 0, so that equality can be derived.
    wide: [u64; FIRST_CONTEXT],
    contexts: [u32; FIRST_NARROW - FIRST_CONTEXT],
    narrow: [u16; FIELDS - FIRST_NARROW],
    // One bit for each `Field`.
    present: u16,
}

impl Record {
    /// The address of the sampled instruction.
    ///
    /// Hardware always records it, so it is absent only where a buffer begins inside a record.
    #[inline]
    pub fn pc(&self) -> Option<CodeAddress> {
        self.get(Field::Pc).map(CodeAddress::from_bits)
    }

    /// Where a branch went.
    #[inline]
    pub fn target(&self) -> Option<CodeAddress> {
        self.get(Field::Target).map(CodeAddress::from_bits)
    }

    /// Where the last taken branch before this operation went.
    #[inline]
    pub fn previous_target(&self) -> Option<CodeAddress> {
        self.get(Field::PreviousTarget).map(CodeAddress::from_bits)
    }

    /// The virtual address that was accessed.
    #[inline]
    pub fn data_address(&self) -> Option<DataAddress> {
        self.get(Field::DataAddress).map(DataAddress::new)
    }

    /// The physical address that was accessed, if recorded with `pa_enable`.
    #[inline]
    pub fn physical_address(&self) -> Option<PhysicalAddress> {
        self.get(Field::PhysicalAddress).map(PhysicalAddress::from_bits)
    }

    /// What sort of operation it was.
    #[inline]
    pub fn operation(&self) -> Option<Operation> {
        self.get(Field::Operation).map(Operation::from_bits)
    }

    /// What happened to it.
    #[inline]
    pub fn events(&self) -> Option<Events> {
        self.get(Field::Events).map(Events::from_bits_retain)
    }

    /// Cycles from dispatch to completion. Latencies saturate, on many cores at 4095.
    #[inline]
    pub fn total_latency(&self) -> Option<u16> {
        self.get(Field::TotalLatency).map(|cycles| cycles as u16)
    }

    /// Cycles from dispatch to issue, spent waiting for operands or for a unit.
    #[inline]
    pub fn issue_latency(&self) -> Option<u16> {
        self.get(Field::IssueLatency).map(|cycles| cycles as u16)
    }

    /// Cycles spent translating the data address.
    #[inline]
    pub fn translation_latency(&self) -> Option<u16> {
        self.get(Field::TranslationLatency).map(|cycles| cycles as u16)
    }

    /// Where the data came from, in the core's own code.
    #[inline]
    pub fn data_source(&self) -> Option<DataSource> {
        self.get(Field::DataSource).map(DataSource)
    }

    /// `CONTEXTIDR_EL1`, where a kernel at EL1 may keep the thread id.
    #[inline]
    pub fn context_el1(&self) -> Option<u32> {
        self.get(Field::ContextEl1).map(|id| id as u32)
    }

    /// `CONTEXTIDR_EL2`, where a kernel at EL2 may keep the thread id.
    #[inline]
    pub fn context_el2(&self) -> Option<u32> {
        self.get(Field::ContextEl2).map(|id| id as u32)
    }

    /// The timestamp, if recorded with `ts_enable`.
    #[inline]
    pub fn counter(&self) -> Option<Counter> {
        self.get(Field::Counter).map(Counter)
    }

    /// The same with 0 for each field that it lacks, so that reading a field takes no test.
    #[inline]
    #[must_use]
    pub fn zero_filled(self) -> Self {
        Self { present: (1 << FIELDS) - 1, ..self }
    }

    /// Sets [`pc`](Self::pc).
    #[inline]
    #[must_use]
    pub fn with_pc(self, address: CodeAddress) -> Self {
        self.with(Field::Pc, address.bits())
    }

    /// Sets [`target`](Self::target).
    #[must_use]
    pub fn with_target(self, address: CodeAddress) -> Self {
        self.with(Field::Target, address.bits())
    }

    /// Sets [`previous_target`](Self::previous_target).
    #[must_use]
    pub fn with_previous_target(self, address: CodeAddress) -> Self {
        self.with(Field::PreviousTarget, address.bits())
    }

    /// Sets [`data_address`](Self::data_address).
    #[must_use]
    pub fn with_data_address(self, address: DataAddress) -> Self {
        self.with(Field::DataAddress, address.bits())
    }

    /// Sets [`physical_address`](Self::physical_address).
    #[must_use]
    pub fn with_physical_address(self, address: PhysicalAddress) -> Self {
        self.with(Field::PhysicalAddress, address.bits())
    }

    /// Sets [`operation`](Self::operation).
    #[must_use]
    pub fn with_operation(self, operation: Operation) -> Self {
        self.with(Field::Operation, operation.bits())
    }

    /// Sets [`events`](Self::events).
    #[must_use]
    pub fn with_events(self, events: Events) -> Self {
        self.with(Field::Events, events.bits())
    }

    /// Sets [`total_latency`](Self::total_latency).
    #[must_use]
    pub fn with_total_latency(self, cycles: u16) -> Self {
        self.with(Field::TotalLatency, cycles.into())
    }

    /// Sets [`issue_latency`](Self::issue_latency).
    #[must_use]
    pub fn with_issue_latency(self, cycles: u16) -> Self {
        self.with(Field::IssueLatency, cycles.into())
    }

    /// Sets [`translation_latency`](Self::translation_latency).
    #[must_use]
    pub fn with_translation_latency(self, cycles: u16) -> Self {
        self.with(Field::TranslationLatency, cycles.into())
    }

    /// Sets [`data_source`](Self::data_source).
    #[must_use]
    pub fn with_data_source(self, source: DataSource) -> Self {
        self.with(Field::DataSource, source.0)
    }

    /// Sets [`context_el1`](Self::context_el1).
    #[must_use]
    pub fn with_context_el1(self, id: u32) -> Self {
        self.with(Field::ContextEl1, id.into())
    }

    /// Sets [`context_el2`](Self::context_el2).
    #[must_use]
    pub fn with_context_el2(self, id: u32) -> Self {
        self.with(Field::ContextEl2, id.into())
    }

    /// Sets [`counter`](Self::counter).
    #[must_use]
    pub fn with_counter(self, counter: Counter) -> Self {
        self.with(Field::Counter, counter.0)
    }

    #[inline]
    fn get(&self, field: Field) -> Option<u64> {
        let value = match field as usize {
            index @ ..FIRST_CONTEXT => self.wide[index],
            index @ FIRST_CONTEXT..FIRST_NARROW => self.contexts[index - FIRST_CONTEXT].into(),
            index => self.narrow[index - FIRST_NARROW].into(),
        };
        (self.present & 1 << field as u16 != 0).then_some(value)
    }

    #[inline]
    pub(crate) fn set(&mut self, field: Field, value: u64) {
        match field as usize {
            index @ ..FIRST_CONTEXT => self.wide[index] = value,
            index @ FIRST_CONTEXT..FIRST_NARROW => {
                self.contexts[index - FIRST_CONTEXT] = value as u32
            }
            index => self.narrow[index - FIRST_NARROW] = value as u16,
        }
        self.present |= 1 << field as u16;
    }

    #[inline]
    fn with(mut self, field: Field, value: u64) -> Self {
        self.set(field, value);
        self
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.present == 0
    }

    /// Takes `self` as a mask for each field, and applies it to `load(field as usize)`.
    // With plain `#[inline]` on this path, `report` of SPE runs 11% more instructions.
    #[inline(always)]
    pub(crate) fn select(&self, load: impl Fn(usize) -> u64) -> Self {
        // `array::from_fn` is not always inlined, and then every field is loaded.
        macro_rules! masked {
            ($masks:ident: $type:ty, $first:expr, $($index:literal)*) => {
                [$(self.$masks[$index] & load($first + $index) as $type),*]
            };
        }
        Self {
            wide: masked!(wide: u64, Field::Pc as usize, 0 1 2 3 4 5 6 7),
            contexts: masked!(contexts: u32, FIRST_CONTEXT, 0 1),
            narrow: masked!(narrow: u16, FIRST_NARROW, 0 1 2 3),
            present: self.present,
        }
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Record ")?;
        f.debug_list().entries(self.packets()).finish()
    }
}
