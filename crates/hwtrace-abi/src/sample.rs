//! In `perf_event.h`: `PERF_RECORD_SAMPLE`.

use crate::origin::{SAMPLE_HEAD, present};
use crate::{
    Attr, BranchStack, Counts, Encoder, Error, Origin, RawRecord, Reader, RegisterAbi, SampleType,
    Words,
};

const ANY_WEIGHT: SampleType = SampleType::WEIGHT.union(SampleType::WEIGHT_STRUCT);

/// The fields of a SAMPLE record, apart from its [`Origin`].
///
/// Each is `Some` if the event's [`SampleType`] asks for it and the kernel could supply it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sample<'a> {
    /// The instruction pointer.
    pub ip: Option<u64>,
    /// The data address.
    pub addr: Option<u64>,
    /// The events since the last sample.
    pub period: Option<u64>,
    /// Counter values.
    pub counts: Option<Counts<'a>>,
    /// Addresses, innermost first. Values from -4095 up mark whose addresses follow.
    pub callchain: Option<Words<'a>>,
    /// A tracepoint's or a PMU's own bytes, with their padding.
    pub raw: Option<&'a [u8]>,
    /// The last branches taken.
    pub branches: Option<BranchStack<'a>>,
    /// The registers of user space.
    pub user_registers: Option<Registers<'a>>,
    /// A copy of the user stack.
    pub user_stack: Option<UserStack<'a>>,
    /// A cost. With [`SampleType::WEIGHT_STRUCT`] it holds three, in bits 0-31, 32-47 and 48-63.
    pub weight: Option<u64>,
    /// A `perf_mem_data_src`.
    pub data_source: Option<u64>,
    /// `PERF_TXN_*` flags and an abort code.
    pub transaction: Option<u64>,
    /// The registers at the interrupt.
    pub interrupt_registers: Option<Registers<'a>>,
    /// The physical data address.
    pub phys_addr: Option<u64>,
    /// The control group's id.
    pub cgroup: Option<u64>,
    /// The size of the data's page.
    pub data_page_size: Option<u64>,
    /// The size of the instruction's page.
    pub code_page_size: Option<u64>,
    /// A snapshot of hardware trace.
    pub aux: Option<&'a [u8]>,
    /// Why reading stopped early. The fields before the faulty one are sound, and the rest `None`.
    pub damage: Option<Error>,
}

/// Sampled registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Registers<'a> {
    /// The width of the task.
    pub abi: RegisterAbi,
    /// One value for each bit of the attr's mask, lowest bit first.
    pub values: Words<'a>,
}

/// A copy of a user stack, from the stack pointer upward.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UserStack<'a> {
    /// All the room that the record gives to the stack.
    pub bytes: &'a [u8],
    /// How much of that the kernel could fill.
    pub valid: u64,
}

impl<'a> UserStack<'a> {
    /// The bytes that the kernel filled, which are the ones to unwind. The rest are stale.
    #[inline]
    pub fn valid_bytes(&self) -> &'a [u8] {
        &self.bytes[..self.valid.min(self.bytes.len() as u64) as usize]
    }
}

impl<'a> Sample<'a> {
    /// Reads a SAMPLE record. Damage after its origin is no error: see [`damage`](Self::damage).
    ///
    /// # Errors
    ///
    /// If the record ends within its origin or its addresses.
    #[inline]
    pub fn parse(record: &RawRecord<'a>, attr: &Attr) -> Result<(Origin, Self), Error> {
        let (mut origin, mut sample) = (Origin::default(), Self::default());
        let mut reader = record.reader();
        for field in present(SAMPLE_HEAD, attr) {
            match field {
                SampleType::IP => sample.ip = Some(reader.u64("ip")?),
                SampleType::ADDR => sample.addr = Some(reader.u64("addr")?),
                _ => origin.read(field, &mut reader)?,
            }
        }
        sample.damage = sample.read_tail(&mut reader, attr).err();
        Ok((origin, sample))
    }

    fn read_tail(&mut self, r: &mut Reader<'a>, attr: &Attr) -> Result<(), Error> {
        let has = |field| attr.sample_type.intersects(field);
        let word = |r: &mut Reader<'a>, field, name| has(field).then(|| r.u64(name)).transpose();
        self.period = word(r, SampleType::PERIOD, "period")?;
        if has(SampleType::READ) {
            self.counts = Some(Counts::parse(r, attr.read_format)?);
        }
        if let Some(count) = word(r, SampleType::CALLCHAIN, "callchain")? {
            self.callchain = Some(r.words(count, "callchain")?);
        }
        if has(SampleType::RAW) {
            let size = r.u32("raw")?;
            self.raw = Some(r.bytes(size.into(), "raw")?);
        }
        if has(SampleType::BRANCH_STACK) {
            self.branches = Some(BranchStack::parse(r, attr.branch_sample_type)?);
        }
        if has(SampleType::REGS_USER) {
            self.user_registers = Registers::parse(r, attr.sample_regs_user)?;
        }
        if let Some(size @ 1..) = word(r, SampleType::STACK_USER, "user stack")? {
            let bytes = r.bytes(size, "user stack")?;
            self.user_stack = Some(UserStack { bytes, valid: r.u64("user stack")?.min(size) });
        }
        self.weight = word(r, ANY_WEIGHT, "weight")?;
        self.data_source = word(r, SampleType::DATA_SRC, "data_src")?;
        self.transaction = word(r, SampleType::TRANSACTION, "transaction")?;
        if has(SampleType::REGS_INTR) {
            self.interrupt_registers = Registers::parse(r, attr.sample_regs_intr)?;
        }
        self.phys_addr = word(r, SampleType::PHYS_ADDR, "phys_addr")?;
        self.cgroup = word(r, SampleType::CGROUP, "cgroup")?;
        self.data_page_size = word(r, SampleType::DATA_PAGE_SIZE, "data_page_size")?;
        self.code_page_size = word(r, SampleType::CODE_PAGE_SIZE, "code_page_size")?;
        if let Some(size) = word(r, SampleType::AUX, "aux")? {
            self.aux = Some(r.bytes(size, "aux")?);
        }
        Ok(())
    }

    /// Writes the fields that `attr` asks for. A missing one, if not the counts, is zero or empty.
    pub(crate) fn encode(
        &self,
        origin: &Origin,
        attr: &Attr,
        out: &mut Encoder<'_>,
    ) -> Result<(), Error> {
        let has = |field| attr.sample_type.intersects(field);
        let word = |out: &mut Encoder<'_>, field, value: Option<u64>| {
            out.words(has(field).then(|| value.unwrap_or_default()));
        };
        for field in present(SAMPLE_HEAD, attr) {
            match field {
                SampleType::IP => word(out, field, self.ip),
                SampleType::ADDR => word(out, field, self.addr),
                _ => origin.write(field, out),
            }
        }
        word(out, SampleType::PERIOD, self.period);
        if has(SampleType::READ) {
            self.counts.ok_or(Error::Mismatch("sample_type"))?.encode(attr.read_format, out)?;
        }
        if has(SampleType::CALLCHAIN) {
            let callchain = self.callchain.unwrap_or_default();
            out.u64(callchain.len() as u64).words(callchain.iter());
        }
        if has(SampleType::RAW) {
            let raw = self.raw.unwrap_or_default();
            let size = (raw.len() + 4).next_multiple_of(8) - 4;
            out.u32(size as u32).padded(raw, size);
        }
        if has(SampleType::BRANCH_STACK) {
            self.branches.unwrap_or_default().encode(attr.branch_sample_type, out);
        }
        if has(SampleType::REGS_USER) {
            Registers::encode(self.user_registers, attr.sample_regs_user, out)?;
        }
        if has(SampleType::STACK_USER) {
            let stack = self.user_stack.filter(|stack| !stack.bytes.is_empty());
            encode_sized(stack.map(|stack| stack.bytes), out);
            out.words(stack.map(|stack| stack.valid));
        }
        word(out, ANY_WEIGHT, self.weight);
        word(out, SampleType::DATA_SRC, self.data_source);
        word(out, SampleType::TRANSACTION, self.transaction);
        if has(SampleType::REGS_INTR) {
            Registers::encode(self.interrupt_registers, attr.sample_regs_intr, out)?;
        }
        word(out, SampleType::PHYS_ADDR, self.phys_addr);
        word(out, SampleType::CGROUP, self.cgroup);
        word(out, SampleType::DATA_PAGE_SIZE, self.data_page_size);
        word(out, SampleType::CODE_PAGE_SIZE, self.code_page_size);
        if has(SampleType::AUX) {
            encode_sized(self.aux, out);
        }
        Ok(())
    }
}

fn encode_sized(bytes: Option<&[u8]>, out: &mut Encoder<'_>) {
    let bytes = bytes.unwrap_or_default();
    let size = bytes.len().next_multiple_of(8);
    out.u64(size as u64).padded(bytes, size);
}

impl<'a> Registers<'a> {
    /// The registers of a task of this width.
    pub fn new(abi: RegisterAbi, values: Words<'a>) -> Self {
        Self { abi, values }
    }

    fn parse(r: &mut Reader<'a>, mask: u64) -> Result<Option<Self>, Error> {
        match RegisterAbi(r.u64("register abi")?) {
            RegisterAbi::NONE => Ok(None),
            abi @ (RegisterAbi::BITS_32 | RegisterAbi::BITS_64) => {
                Ok(Some(Self { abi, values: r.words(mask.count_ones().into(), "registers")? }))
            }
            // A future ABI may append vector registers, whose length we cannot know.
            RegisterAbi(value) => Err(Error::Invalid { field: "register abi", value }),
        }
    }

    fn encode(registers: Option<Self>, mask: u64, out: &mut Encoder<'_>) -> Result<(), Error> {
        match registers.filter(|registers| registers.abi != RegisterAbi::NONE) {
            Some(Self { values, .. }) if values.len() != mask.count_ones() as usize => {
                return Err(Error::Mismatch("sample_regs"));
            }
            Some(Self { abi, values }) => out.u64(abi.0).words(values.iter()),
            None => out.u64(RegisterAbi::NONE.0),
        };
        Ok(())
    }
}
