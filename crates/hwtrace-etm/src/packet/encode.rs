use super::address::Form;
use super::parse::{CANCEL_ATOMS, RetainedState};
use super::stream::ASYNC;
use super::{Address, Atoms, Context, Exception, Packet, TraceInfo};
use crate::Config;

/// Writes packets as a tracer does, each in the shortest form that the ones before it allow.
///
/// What does not fit one packet takes several: many atoms, or a Q with a far address. Bits that a
/// field has no room for are dropped. The [crate's page](crate) has an example.
#[derive(Clone, Debug)]
pub struct Encoder {
    config: Config,
    retained: RetainedState,
}

impl Encoder {
    /// An encoder for a tracer with these registers.
    pub fn new(config: Config) -> Self {
        Self { config, retained: RetainedState::default() }
    }

    /// Appends a packet's bytes.
    pub fn encode(&mut self, packet: Packet, out: &mut impl Extend<u8>) {
        Writer { config: self.config, retained: &mut self.retained, out }.packet(packet);
    }
}

struct Writer<'a, O> {
    config: Config,
    retained: &'a mut RetainedState,
    out: &'a mut O,
}

impl<O: Extend<u8>> Writer<'_, O> {
    fn packet(&mut self, packet: Packet) -> &mut Self {
        match packet {
            Packet::Async => self.bytes(ASYNC),
            Packet::TraceInfo(info) => self.trace_info(info),
            Packet::TraceOn => self.bytes([0x04]),
            Packet::Discard => self.bytes([0x00, 0x03]),
            Packet::Overflow => self.bytes([0x00, 0x05]),
            Packet::Atoms(mut atoms) => self.bytes(core::iter::from_fn(|| atoms.take_packet())),
            Packet::Address(address, None) => self.address(address, 0x90, [0x95, 0x9a, 0x9d]),
            Packet::Address(address, Some(context)) => {
                self.address(address, 0, [0, 0x82, 0x85]).context(context)
            }
            Packet::Context(None) => self.bytes([0x80]),
            Packet::Context(Some(context)) => self.bytes([0x81]).context(context),
            Packet::SourceAddress(address) => self.address(address, 0xb0, [0xb4, 0xb6, 0xb8]),
            Packet::Q { instructions, address } => self.q(instructions, address),
            Packet::Exception(exception) => self.exception(exception),
            Packet::ExceptionReturn => self.bytes([0x07]),
            Packet::FunctionReturn => self.bytes([0x05]),
            Packet::TransactionStart => self.bytes([0x0a]),
            Packet::TransactionCommit => self.bytes([0x0b]),
            Packet::Commit(count) => self.bytes([0x2d]).uleb128(count),
            Packet::Cancel { atoms, count, mispredicts } => self.cancel(atoms, count, mispredicts),
            Packet::Timestamp { value, cycles: None } => self.bytes([0x02]).timestamp(value),
            Packet::Timestamp { value, cycles: Some(cycles) } => {
                self.bytes([0x03]).timestamp(value).uleb128(cycles)
            }
            Packet::TimestampMarker => self.bytes([0x88]),
            Packet::CycleCount { cycles, commits } => self.cycle_count(cycles, commits),
            Packet::Event(events) => self.bytes([0x70 | events & 0xf]),
            Packet::Instrumentation { level, value } => self.bytes([0x09, level]).word(value, 8),
            Packet::Ignore => self.bytes([0x70]),
            Packet::DataSync(header) => self.bytes([header]),
            Packet::Conditional(header, [first, second]) => match header {
                0x50..=0x5f | 0x6d => self.bytes([header, first as u8]),
                0x68..=0x6b => self.bytes([header]).uleb128(first).uleb128(second),
                0x6c | 0x6e | 0x6f => self.bytes([header]).uleb128(first),
                _ => self.bytes([header]),
            },
        }
    }

    fn bytes(&mut self, bytes: impl IntoIterator<Item = u8>) -> &mut Self {
        self.out.extend(bytes);
        self
    }

    fn word(&mut self, word: u64, length: usize) -> &mut Self {
        self.bytes(word.to_le_bytes().into_iter().take(length))
    }

    fn uleb128(&mut self, mut number: u32) -> &mut Self {
        while number >= 0x80 {
            self.bytes([number as u8 | 0x80]);
            number >>= 7;
        }
        self.bytes([number as u8])
    }

    fn trace_info(&mut self, info: TraceInfo) -> &mut Self {
        *self.retained = RetainedState::after(info);
        let values = [info.flags, info.key, info.speculation_depth, info.cycle_threshold];
        let sections = values.iter().rfold(0, |all, &value| all << 1 | u8::from(value != 0));
        self.bytes([0x01, sections]);
        for value in values {
            if value != 0 {
                self.uleb128(value);
            }
        }
        self
    }

    fn timestamp(&mut self, value: u64) -> &mut Self {
        let changed = value ^ core::mem::replace(&mut self.retained.timestamp, value);
        let mut shift = 0;
        while shift < 56 && changed >> (shift + 7) != 0 {
            self.bytes([(value >> shift) as u8 | 0x80]);
            shift += 7;
        }
        self.bytes([(value >> shift) as u8 & if shift == 56 { 0xff } else { 0x7f }])
    }

    /// Writes a header, which is that of the first match or of a form for IS0, and the payload.
    fn address(
        &mut self,
        address: Address,
        matched: u8,
        [short, bits32, bits64]: [u8; 3],
    ) -> &mut Self {
        let (form, payload, length) = self.retained.history.compress(address, short == 0);
        self.retained.history.push(address);
        let set = u8::from(address.is_t32());
        let header = match form {
            Form::Match(entry) => matched + entry,
            Form::Short => short + set,
            Form::Bits32 => bits32 + set,
            Form::Bits64 => bits64 + set,
        };
        self.bytes([header]).word(payload, length)
    }

    fn context(&mut self, context: Context) -> &mut Self {
        let Context { level, is_realm_or_root, is_64_bit, is_non_secure, vmid, context_id } =
            context;
        let flags =
            [is_realm_or_root, is_64_bit, is_non_secure, vmid.is_some(), context_id.is_some()];
        let flags = flags.iter().rfold(0, |all, &flag| all << 1 | u8::from(flag));
        self.bytes([flags << 3 | level & 3]);
        for (id, length) in
            [(vmid, self.config.vmid_bytes()), (context_id, self.config.context_id_bytes())]
        {
            if let Some(id) = id {
                self.word(id.into(), length);
            }
        }
        self
    }

    fn q(&mut self, instructions: Option<u32>, address: Option<Address>) -> &mut Self {
        let is_near =
            |&address: &_| self.retained.history.compress(address, false).0 != Form::Bits64;
        match (instructions, address.filter(is_near)) {
            (Some(count), Some(address)) => {
                return self.address(address, 0xa0, [0xa5, 0xaa, 0]).uleb128(count);
            }
            (Some(count), None) => self.bytes([0xac]).uleb128(count),
            (None, _) => self.bytes([0xaf]),
        };
        if let Some(address) = address {
            self.packet(Packet::Address(address, None));
        }
        self
    }

    fn exception(&mut self, mut exception: Exception) -> &mut Self {
        if self.config.is_ete() {
            exception.kind &= 0x1f;
        }
        let first =
            (exception.kind as u8 & 0x1f) << 1 | if exception.is_at_target { 0x40 } else { 1 };
        let second = (exception.kind >> 5) as u8 & 0x1f | u8::from(exception.is_fault_pending) << 5;
        if !exception.has_address(self.config.is_ete()) {
            self.retained.history.push(Address::default());
            self.bytes([0x06, first, 0x70])
        } else if second == 0 {
            self.bytes([0x06, first])
        } else {
            self.bytes([0x06, first | 0x80, second])
        }
    }

    fn cancel(&mut self, atoms: Atoms, count: u32, mispredicts: bool) -> &mut Self {
        let code = CANCEL_ATOMS.iter().position(|&it| it == atoms).filter(|_| mispredicts);
        match (code, count) {
            (Some(code), 0 | 1) => self.bytes([0x30 | (count as u8) << 2 | code as u8]),
            (Some(code @ (0 | 1)), 2..=5) => {
                self.bytes([0x38 | (count as u8 - 2) << 1 | code as u8])
            }
            _ => self
                .packet(Packet::Atoms(atoms))
                .bytes([0x2e | u8::from(mispredicts)])
                .uleb128(count),
        }
    }

    fn cycle_count(&mut self, cycles: Option<u32>, commits: u32) -> &mut Self {
        let count = cycles.map(|cycles| cycles.saturating_sub(self.retained.cycle_threshold));
        let has_commits = self.config.cycles_commit();
        if !has_commits && commits > 0 {
            self.packet(Packet::Commit(commits));
        }
        match (count, if has_commits { commits } else { 1 }) {
            (Some(count @ 0..4), commits @ 1..=4) => {
                self.bytes([(0x10 | (commits - 1) << 2 | count) as u8])
            }
            (Some(count @ 0..16), commits @ 1..=16) => {
                self.bytes([0x0c, ((commits - 1) << 4 | count) as u8])
            }
            _ => {
                self.bytes([0x0e | u8::from(count.is_none())]);
                if has_commits {
                    self.uleb128(commits);
                }
                if let Some(count) = count {
                    self.uleb128(count);
                }
                self
            }
        }
    }
}
