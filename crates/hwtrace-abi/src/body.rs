//! The bodies of the kernel's side-band records.
//!
//! A trailer follows each of them, so the kernel can never add a field, and neither will we.

use hwtrace_time::Time;

use crate::{AuxFlags, Counts, Encoder, Error, EventId, Pid, ReadFormat, Reader, Tid, Words};

/// A value whose layout depends on nothing but its own bytes.
pub(crate) trait Field<'a>: Sized {
    fn read(reader: &mut Reader<'a>, name: &'static str) -> Result<Self, Error>;
    fn write(&self, out: &mut Encoder<'_>);
}

macro_rules! number_fields {
    ($($type:ty: $int:ident, $wrap:expr, $unwrap:expr;)*) => {$(
        impl Field<'_> for $type {
            fn read(reader: &mut Reader<'_>, name: &'static str) -> Result<Self, Error> {
                reader.$int(name).map($wrap)
            }

            fn write(&self, out: &mut Encoder<'_>) {
                out.$int($unwrap(*self));
            }
        }
    )*};
}

number_fields! {
    u16: u16, u16::from, u16::from;
    u32: u32, u32::from, u32::from;
    u64: u64, u64::from, u64::from;
    Pid: u32, Pid, |Pid(pid)| pid;
    Tid: u32, Tid, |Tid(tid)| tid;
    Time: u64, Time, |Time(time)| time;
    EventId: u64, EventId, |EventId(id)| id;
    AuxFlags: u64, AuxFlags::from_bits_retain, |flags: AuxFlags| flags.bits();
}

/// The string that ends a body.
impl<'a> Field<'a> for &'a [u8] {
    fn read(reader: &mut Reader<'a>, _: &'static str) -> Result<Self, Error> {
        Ok(reader.string())
    }

    fn write(&self, out: &mut Encoder<'_>) {
        out.string(self);
    }
}

/// Words after their count.
impl<'a> Field<'a> for Words<'a> {
    fn read(reader: &mut Reader<'a>, name: &'static str) -> Result<Self, Error> {
        let count = reader.u64(name)?;
        reader.words(count, name)
    }

    fn write(&self, out: &mut Encoder<'_>) {
        out.u64(self.len() as u64).words(self.iter());
    }
}

impl Field<'_> for [u8; 8] {
    fn read(reader: &mut Reader<'_>, name: &'static str) -> Result<Self, Error> {
        reader.bytes(8, name)?.try_into().map_err(|_| Error::Cut(name))
    }

    fn write(&self, out: &mut Encoder<'_>) {
        out.bytes(self);
    }
}

/// Defines structs whose fields lie one after another, as declared.
macro_rules! bodies {
    ($($(#[$doc:meta])* $name:ident $(<$life:lifetime>)? {
        $($(#[$field_doc:meta])* $field:ident: $type:ty,)*
    })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $name $(<$life>)? {
            $($(#[$field_doc])* pub $field: $type,)*
        }

        impl<'a> Field<'a> for $name $(<$life>)? {
            fn read(reader: &mut Reader<'a>, _: &'static str) -> Result<Self, Error> {
                Ok(Self { $($field: Field::read(reader, stringify!($field))?,)* })
            }

            fn write(&self, out: &mut Encoder<'_>) {
                $(self.$field.write(out);)*
            }
        }
    )*};
}

bodies! {
    /// A LOST record: the ring was full.
    Lost {
        /// The event.
        id: EventId,
        /// How many records were dropped.
        count: u64,
    }

    /// A COMM record: a thread took a name.
    Comm<'a> {
        /// The process.
        pid: Pid,
        /// The thread.
        tid: Tid,
        /// The name.
        name: &'a [u8],
    }

    /// A FORK or EXIT record.
    Task {
        /// The process.
        pid: Pid,
        /// Its parent process.
        parent_pid: Pid,
        /// The thread.
        tid: Tid,
        /// The thread that made it.
        parent_tid: Tid,
        /// When.
        time: Time,
    }

    /// A THROTTLE or UNTHROTTLE record: the kernel paused or resumed an event that sampled too
    /// fast.
    Throttle {
        /// When.
        time: Time,
        /// The event or, if that was inherited, its first ancestor.
        id: EventId,
        /// The event itself.
        stream_id: EventId,
    }

    /// An AUX record: a stretch of hardware trace is complete.
    Aux {
        /// Its position in the ring's stream. With [`AuxFlags::OVERWRITE`], where in the ring it
        /// ends.
        offset: u64,
        /// Its length in bytes.
        size: u64,
        /// What befell it.
        flags: AuxFlags,
    }

    /// An ITRACE_START record: hardware trace began in a thread.
    ItraceStart {
        /// The process.
        pid: Pid,
        /// The thread.
        tid: Tid,
    }

    /// A LOST_SAMPLES record: the hardware or the driver dropped samples.
    LostSamples {
        /// How many.
        count: u64,
    }

    /// A SWITCH_CPU_WIDE record. It names the next thread when switching out, else the previous
    /// one.
    SwitchCpuWide {
        /// The other process.
        pid: Pid,
        /// The other thread.
        tid: Tid,
    }

    /// A KSYMBOL record: kernel code, such as a BPF program, came or went.
    Ksymbol<'a> {
        /// Its address.
        address: u64,
        /// Its length in bytes.
        length: u32,
        /// 1 for BPF, 2 for a trampoline or the like.
        kind: u16,
        /// Bit 0 says that it went.
        flags: u16,
        /// Its name.
        name: &'a [u8],
    }

    /// A BPF_EVENT record.
    BpfEvent {
        /// 1 if a program was loaded, 2 if it was unloaded.
        kind: u16,
        /// Reserved.
        flags: u16,
        /// The program's id.
        id: u32,
        /// The program's tag.
        tag: [u8; 8],
    }

    /// A CGROUP record: a control group was made.
    Cgroup<'a> {
        /// The id by which samples name it.
        id: u64,
        /// Its path.
        path: &'a [u8],
    }

    /// An AUX_OUTPUT_HW_ID record: the id that an event has in hardware trace.
    AuxHardwareId {
        /// The id, in the PMU's own layout.
        id: u64,
    }

    /// A CALLCHAIN_DEFERRED record: the user part of earlier samples' call chains.
    DeferredCallchain<'a> {
        /// The value that ends those samples' call chains.
        cookie: u64,
        /// Addresses, innermost first.
        callchain: Words<'a>,
    }
}

/// A READ record: a task's counts as it exits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Read<'a> {
    /// The process.
    pub pid: Pid,
    /// The thread.
    pub tid: Tid,
    /// The counts.
    pub counts: Counts<'a>,
}

impl<'a> Read<'a> {
    pub(crate) fn parse(r: &mut Reader<'a>, format: ReadFormat) -> Result<Self, Error> {
        let (pid, tid) = (Pid(r.u32("pid")?), Tid(r.u32("tid")?));
        Ok(Self { pid, tid, counts: Counts::parse(r, format)? })
    }

    pub(crate) fn encode(&self, format: ReadFormat, out: &mut Encoder<'_>) -> Result<(), Error> {
        self.counts.encode(format, out.u32(self.pid.0).u32(self.tid.0))
    }
}

/// A NAMESPACES record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Namespaces<'a> {
    /// The process.
    pub pid: Pid,
    /// The thread.
    pub tid: Tid,
    /// A device and an inode for each namespace: net, uts, ipc, pid, user, mnt and cgroup.
    pub links: Words<'a>,
}

impl<'a> Field<'a> for Namespaces<'a> {
    fn read(r: &mut Reader<'a>, _: &'static str) -> Result<Self, Error> {
        let (pid, tid, count) = (Pid(r.u32("pid")?), Tid(r.u32("tid")?), r.u64("links")?);
        Ok(Self { pid, tid, links: r.words(count.saturating_mul(2), "links")? })
    }

    fn write(&self, out: &mut Encoder<'_>) {
        out.u32(self.pid.0).u32(self.tid.0).u64(self.links.len() as u64 / 2);
        out.words(self.links.iter());
    }
}

/// A TEXT_POKE record: the kernel changed its own code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TextPoke<'a> {
    /// Where.
    pub address: u64,
    /// The code before.
    pub old: &'a [u8],
    /// The code after.
    pub new: &'a [u8],
}

impl<'a> Field<'a> for TextPoke<'a> {
    fn read(r: &mut Reader<'a>, _: &'static str) -> Result<Self, Error> {
        let (address, old, new) = (r.u64("address")?, r.u16("old")?, r.u16("new")?);
        Ok(Self { address, old: r.bytes(old.into(), "old")?, new: r.bytes(new.into(), "new")? })
    }

    fn write(&self, out: &mut Encoder<'_>) {
        out.u64(self.address).u16(self.old.len() as u16).u16(self.new.len() as u16);
        out.bytes(self.old).bytes(self.new);
    }
}
