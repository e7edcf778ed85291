//! In `perf_event.h`: `enum perf_event_type`, whose comments give each record's layout.

use alloc::vec::Vec;

use crate::body::Field;
use crate::{
    Attr, Aux, AuxHardwareId, BpfEvent, Cgroup, Comm, DeferredCallchain, Encoder, Endian, Error,
    ItraceStart, Ksymbol, Lost, LostSamples, Misc, Mmap, Namespaces, Origin, RawRecord, Read,
    Reader, RecordType, Sample, SwitchCpuWide, Task, TextPoke, Throttle,
};

/// A kernel record with its fields read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record<'a> {
    /// The flags in its header.
    pub misc: Misc,
    /// When, where and by which event it was written.
    pub origin: Origin,
    /// What it says.
    pub body: Body<'a>,
}

impl<'a> Record<'a> {
    /// A record with no flags and no origin.
    pub fn new(body: Body<'a>) -> Self {
        Self { misc: Misc::empty(), origin: Origin::default(), body }
    }

    /// Reads a record that was written by an event with this attr.
    ///
    /// # Errors
    ///
    /// If the record is too short for its fields. A sample needs only its origin: see
    /// [`Sample::damage`].
    pub fn parse(raw: &RawRecord<'a>, attr: &Attr) -> Result<Self, Error> {
        let misc = raw.misc();
        if raw.kind() == RecordType::SAMPLE {
            let (origin, sample) = Sample::parse(raw, attr)?;
            return Ok(Self { misc, origin, body: Body::Sample(sample) });
        }
        let (mut reader, origin) = Origin::split_trailer(raw, attr)?;
        // Switches are most of the side band. Made here, they need no copy of a whole `Body`.
        match raw.kind() {
            RecordType::SWITCH => Ok(Self { misc, origin, body: Body::Switch }),
            RecordType::SWITCH_CPU_WIDE => {
                let other = Field::read(&mut reader, "body")?;
                Ok(Self { misc, origin, body: Body::SwitchCpuWide(other) })
            }
            _ => Ok(Self { misc, origin, body: Body::parse(raw, &mut reader, attr)? }),
        }
    }

    /// Appends the record to `out`, as an event with this attr would write it.
    ///
    /// # Errors
    ///
    /// If it is too long, or its counts or registers are not those that `attr` asks for. Nothing is
    /// appended then.
    pub fn encode(&self, attr: &Attr, endian: Endian, out: &mut Vec<u8>) -> Result<(), Error> {
        let (mut bytes, mut misc, kind) = (Vec::new(), self.misc, self.body.kind());
        self.body.encode(&self.origin, attr, &mut Encoder::new(&mut bytes, endian))?;
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        if kind.is_kernel() && kind != RecordType::SAMPLE {
            self.origin.encode_trailer(attr, &mut Encoder::new(&mut bytes, endian));
        }
        if let Body::Mmap(mmap) = self.body {
            misc.set(Misc::MMAP_BUILD_ID, mmap.build_id().is_some());
        }
        RawRecord::new(kind, misc, &bytes, endian).encode(out)
    }
}

/// Defines `Body` from the variants whose layout depends on neither the attr nor `misc`.
macro_rules! body {
    ($($(#[$doc:meta])* $kind:ident => $variant:ident($type:ty),)*) => {
        /// What a [`Record`] says.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        #[allow(clippy::large_enum_variant, reason = "a box would allocate for each sample")]
        pub enum Body<'a> {
            /// The event overflowed.
            Sample(Sample<'a>),
            /// A process mapped something.
            Mmap(Mmap<'a>),
            /// A task's final counts.
            Read(Read<'a>),
            /// The origin's thread came onto its CPU or, with [`Misc::SWITCH_OUT`], left it.
            Switch,
            $($(#[$doc])* $variant($type),)*
            /// A tool's record, or a newer kernel's, with the bytes of its body.
            ///
            /// A later release may read such a record into a variant of its own.
            Other(RecordType, &'a [u8]),
        }

        impl<'a> Body<'a> {
            /// The type of the record that has this body.
            pub fn kind(&self) -> RecordType {
                match self {
                    Self::Sample(_) => RecordType::SAMPLE,
                    Self::Mmap(Mmap { details: None, .. }) => RecordType::MMAP,
                    Self::Mmap(_) => RecordType::MMAP2,
                    Self::Read(_) => RecordType::READ,
                    Self::Switch => RecordType::SWITCH,
                    $(Self::$variant(_) => RecordType::$kind,)*
                    Self::Other(kind, _) => *kind,
                }
            }

            fn parse(raw: &RawRecord<'a>, r: &mut Reader<'a>, attr: &Attr) -> Result<Self, Error> {
                Ok(match raw.kind() {
                    RecordType::MMAP => Self::Mmap(Mmap::parse(r, false, raw.misc())?),
                    RecordType::MMAP2 => Self::Mmap(Mmap::parse(r, true, raw.misc())?),
                    RecordType::READ => Self::Read(Read::parse(r, attr.read_format)?),
                    $(RecordType::$kind => Self::$variant(Field::read(r, "body")?),)*
                    kind => Self::Other(kind, r.rest()),
                })
            }

            fn encode(&self, origin: &Origin, attr: &Attr, out: &mut Encoder<'_>) -> Result<(), Error> {
                match self {
                    Self::Sample(sample) => sample.encode(origin, attr, out)?,
                    Self::Mmap(mmap) => mmap.encode(out),
                    Self::Read(read) => read.encode(attr.read_format, out)?,
                    Self::Switch => {}
                    $(Self::$variant(body) => body.write(out),)*
                    Self::Other(_, bytes) => _ = out.bytes(bytes),
                }
                Ok(())
            }
        }
    };
}

body! {
    /// Records were dropped.
    LOST => Lost(Lost),
    /// A thread took a name.
    COMM => Comm(Comm<'a>),
    /// A thread ended.
    EXIT => Exit(Task),
    /// An event was paused.
    THROTTLE => Throttle(Throttle),
    /// An event was resumed.
    UNTHROTTLE => Unthrottle(Throttle),
    /// A thread or process began.
    FORK => Fork(Task),
    /// A stretch of hardware trace is complete.
    AUX => Aux(Aux),
    /// Hardware trace began.
    ITRACE_START => ItraceStart(ItraceStart),
    /// Samples were dropped.
    LOST_SAMPLES => LostSamples(LostSamples),
    /// As [`Switch`](Self::Switch), and naming the other thread.
    SWITCH_CPU_WIDE => SwitchCpuWide(SwitchCpuWide),
    /// A thread's namespaces.
    NAMESPACES => Namespaces(Namespaces<'a>),
    /// Kernel code came or went.
    KSYMBOL => Ksymbol(Ksymbol<'a>),
    /// A BPF program came or went.
    BPF_EVENT => BpfEvent(BpfEvent),
    /// A control group was made.
    CGROUP => Cgroup(Cgroup<'a>),
    /// The kernel changed its code.
    TEXT_POKE => TextPoke(TextPoke<'a>),
    /// An event's id in hardware trace.
    AUX_OUTPUT_HW_ID => AuxHardwareId(AuxHardwareId),
    /// The user part of earlier call chains.
    CALLCHAIN_DEFERRED => DeferredCallchain(DeferredCallchain<'a>),
}
