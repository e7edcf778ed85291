//! In `perf_event.h`: `struct perf_event_attr`.

use alloc::vec::Vec;

use crate::bitfields;
use crate::{
    AttrFlags, BranchSampleType, Encoder, Endian, Error, PmuType, ReadFormat, Reader, SampleType,
};

/// Every size that the structure has had.
const SIZES: [usize; 10] = [64, 72, 80, 96, 104, 112, 120, 128, 136, Attr::MAX_SIZE];
/// The position and width of `precise_ip` among the flags.
const PRECISE_IP: (u32, u32) = (15, 2);

/// A `perf_event_attr`: what an event counts, and what its records hold.
///
/// The structure has grown over the years. Fields that an older one lacks are 0, as the kernel
/// takes them to be.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Attr {
    /// The PMU, which the kernel calls `type`.
    pub pmu: PmuType,
    /// Which of the PMU's events this is.
    pub config: u64,
    /// More configuration, or a breakpoint's address.
    pub config1: u64,
    /// More configuration, or a breakpoint's length.
    pub config2: u64,
    /// More configuration.
    pub config3: u64,
    /// More configuration.
    pub config4: u64,
    /// Events between samples or, with [`AttrFlags::FREQ`], samples a second.
    pub sample_period: u64,
    /// The fields of each sample.
    pub sample_type: SampleType,
    /// What comes with a counter's value.
    pub read_format: ReadFormat,
    /// The switches.
    pub flags: AttrFlags,
    /// How little skid the instruction pointer may have, from 0 (any) to 3 (none).
    pub precise_ip: u8,
    /// Samples between wake-ups or, with [`AttrFlags::WATERMARK`], bytes.
    pub wakeup: u32,
    /// The kinds of access that trigger a breakpoint.
    pub bp_type: u32,
    /// What a branch stack holds.
    pub branch_sample_type: BranchSampleType,
    /// The user registers to sample, one bit each.
    pub sample_regs_user: u64,
    /// The bytes of user stack to copy.
    pub sample_stack_user: u32,
    /// The clock of record times, with [`AttrFlags::USE_CLOCKID`].
    pub clockid: i32,
    /// The registers to sample at the interrupt, one bit each.
    pub sample_regs_intr: u64,
    /// Bytes of hardware trace between wake-ups.
    pub aux_watermark: u32,
    /// The most frames in a call chain.
    pub sample_max_stack: u16,
    /// The bytes of hardware trace in each sample.
    pub aux_sample_size: u32,
    /// Bit 0 starts hardware trace paused. With bit 1 the event pauses it, with bit 2 resumes it.
    pub aux_action: u32,
    /// The value that comes with [`AttrFlags::SIGTRAP`].
    pub sig_data: u64,
}

impl Attr {
    /// The size of the first version of the structure.
    pub const MIN_SIZE: usize = 64;
    /// The size of the newest version that this crate knows.
    pub const MAX_SIZE: usize = 144;

    /// An attr for one of a PMU's events, with all else 0.
    pub fn new(pmu: PmuType, config: u64) -> Self {
        Self { pmu, config, ..Self::default() }
    }

    /// Reads an attr of any size, and leaves the reader after it. An unknown tail is skipped.
    ///
    /// # Errors
    ///
    /// If its size is below [`MIN_SIZE`](Self::MIN_SIZE) and not 0, or the bytes end before it
    /// does.
    pub fn parse(reader: &mut Reader<'_>) -> Result<Self, Error> {
        let mut head = *reader;
        head.u32("type")?;
        let size = match head.u32("size")?.into() {
            0 => Self::MIN_SIZE as u64,
            value if value < Self::MIN_SIZE as u64 => {
                return Err(Error::Invalid { field: "attr size", value });
            }
            size => size,
        };
        let bytes = reader.bytes(size, "attr")?;
        let (mut whole, known) = ([0; Self::MAX_SIZE], bytes.len().min(Self::MAX_SIZE));
        whole[..known].copy_from_slice(&bytes[..known]);
        Self::parse_whole(Reader::new(&whole, reader.endian()))
    }

    fn parse_whole(mut r: Reader<'_>) -> Result<Self, Error> {
        let (pmu, _size) = (PmuType(r.u32("type")?), r.u32("size")?);
        let (config, sample_period) = (r.u64("config")?, r.u64("sample_period")?);
        let sample_type = SampleType::from_bits_retain(r.u64("sample_type")?);
        let read_format = ReadFormat::from_bits_retain(r.u64("read_format")?);
        let flags = bitfields::read(r.endian(), r.u64("flags")?, &[PRECISE_IP]);
        Ok(Self {
            pmu,
            config,
            sample_period,
            sample_type,
            read_format,
            flags: AttrFlags::from_bits_retain(flags & !(3 << PRECISE_IP.0)),
            precise_ip: (flags >> PRECISE_IP.0 & 3) as u8,
            wakeup: r.u32("wakeup_events")?,
            bp_type: r.u32("bp_type")?,
            config1: r.u64("config1")?,
            config2: r.u64("config2")?,
            branch_sample_type: BranchSampleType::from_bits_retain(r.u64("branch_sample_type")?),
            sample_regs_user: r.u64("sample_regs_user")?,
            sample_stack_user: r.u32("sample_stack_user")?,
            clockid: r.u32("clockid")?.cast_signed(),
            sample_regs_intr: r.u64("sample_regs_intr")?,
            aux_watermark: r.u32("aux_watermark")?,
            sample_max_stack: (r.u16("sample_max_stack")?, r.u16("reserved")?).0,
            aux_sample_size: r.u32("aux_sample_size")?,
            aux_action: bitfields::flags(r.endian(), r.u32("aux_action")?),
            sig_data: r.u64("sig_data")?,
            config3: r.u64("config3")?,
            config4: r.u64("config4")?,
        })
    }

    /// The size of the oldest version of the structure that holds every field in use.
    ///
    /// Kernels and perf refuse an attr that is larger than their own, so this is the one to write.
    pub fn size(&self) -> usize {
        let whole = self.encode_whole(0, Endian::NATIVE);
        let used = whole.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        SIZES.into_iter().find(|&size| size >= used).unwrap_or(Self::MAX_SIZE)
    }

    /// Appends the attr as a structure of `size` bytes, or of [`size()`](Self::size) if that is
    /// more.
    pub fn encode(&self, size: usize, out: &mut Encoder<'_>) {
        let size = size.max(self.size());
        out.padded(&self.encode_whole(size as u32, out.endian()), size);
    }

    fn encode_whole(&self, size: u32, endian: Endian) -> Vec<u8> {
        let flags = self.flags.bits() | u64::from(self.precise_ip & 3) << PRECISE_IP.0;
        let mut bytes = Vec::with_capacity(Self::MAX_SIZE);
        let mut out = Encoder::new(&mut bytes, endian);
        out.u32(self.pmu.0).u32(size).u64(self.config).u64(self.sample_period);
        out.u64(self.sample_type.bits()).u64(self.read_format.bits());
        out.u64(bitfields::write(endian, flags, &[PRECISE_IP])).u32(self.wakeup).u32(self.bp_type);
        out.u64(self.config1).u64(self.config2).u64(self.branch_sample_type.bits());
        out.u64(self.sample_regs_user).u32(self.sample_stack_user);
        out.u32(self.clockid.cast_unsigned()).u64(self.sample_regs_intr);
        out.u32(self.aux_watermark).u16(self.sample_max_stack).u16(0);
        out.u32(self.aux_sample_size).u32(bitfields::flags(endian, self.aux_action));
        out.u64(self.sig_data).u64(self.config3).u64(self.config4);
        bytes
    }
}
