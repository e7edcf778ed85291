use std::fmt;

use hwtrace_abi::Cpu;
use hwtrace_time::Time;

use crate::timeline::Setting;
use crate::{Address, Thread};

/// A place where rows are missing. Decoding goes on after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    pub(crate) reason: GapReason,
    pub(crate) time: Option<Time>,
    pub(crate) cpu: Option<Cpu>,
    pub(crate) file_offset: Option<u64>,
    pub(crate) count: Option<u64>,
    pub(crate) setting: Setting,
    pub(crate) ip: Option<Address>,
}

impl Gap {
    pub(crate) fn new(reason: GapReason, file_offset: Option<u64>) -> Self {
        let (time, cpu, count, ip) = Default::default();
        Self { reason, time, cpu, file_offset, count, setting: Setting::UNKNOWN, ip }
    }

    /// Why they are missing.
    pub fn reason(&self) -> GapReason {
        self.reason
    }

    /// When the kernel reported the loss, or control flow was lost.
    pub fn time(&self) -> Option<Time> {
        self.time
    }

    /// The CPU whose rows they were.
    pub fn cpu(&self) -> Option<Cpu> {
        self.cpu
    }

    /// The thread whose control flow was lost.
    pub fn thread(&self) -> Option<Thread> {
        self.setting.thread()
    }

    /// The address at which it was lost. [`Recording::locate`](crate::Recording::locate) names its file.
    pub fn ip(&self) -> Option<Address> {
        self.ip
    }

    /// Where in the file the loss shows, unless that is among compressed records.
    pub fn file_offset(&self) -> Option<u64> {
        self.file_offset
    }

    /// How many records or samples were lost, where the kernel counted them.
    pub fn count(&self) -> Option<u64> {
        self.count
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "gap: {}", self.reason.description())?;
        self.count.map_or(Ok(()), |count| write!(f, " ({count})"))?;
        self.ip.map_or(Ok(()), |ip| write!(f, " at {ip:#x}"))?;
        self.cpu.map_or(Ok(()), |cpu| write!(f, " on CPU {cpu}"))?;
        self.time.map_or(Ok(()), |time| write!(f, " at {time} s"))?;
        self.file_offset.map_or(Ok(()), |offset| write!(f, ", at byte {offset}"))
    }
}

macro_rules! reasons {
    ($($variant:ident = $name:literal, $description:literal;)*) => {
        /// Why there is a [`Gap`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum GapReason {
            $(#[doc = concat!("`", $name, "`: ", $description, ".")] $variant,)*
        }

        impl GapReason {
            /// Every reason.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in rows, such as `truncated`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// What happened, in a few words.
            pub fn description(self) -> &'static str {
                match self {
                    $(Self::$variant => $description,)*
                }
            }
        }
    };
}

reasons! {
    Truncated = "truncated", "the trace buffer filled up, or the hardware lost data";
    Overwritten = "overwritten", "older trace was overwritten, between two snapshots or in a sink that wrapped";
    MissingTrace = "missing-trace", "trace that the hardware wrote is not in the file";
    BadPacket = "bad-packet", "the trace holds bytes that are no packet";
    CutRecord = "cut-record", "a trace record or packet lacks its start or its end";
    LostRecords = "lost-records", "the kernel dropped records as its ring was full";
    LostSamples = "lost-samples", "the PMU or its driver dropped samples";
    BadRecord = "bad-record", "a record in the file is damaged";
    CutFile = "cut-file", "the file ends before the recording did";
    Overflow = "overflow", "the core made packets faster than it could write them";
    MissingCode = "missing-code", "the code that ran cannot be found";
    BadInstruction = "bad-instruction", "the code holds bytes that are no instruction";
    Mismatch = "mismatch", "the trace does not fit the code";
    UnknownReturn = "unknown-return", "a return's call was lost in an earlier gap";
    EndlessLoop = "endless-loop", "the code jumps in a circle though the trace goes on";
    NoPsb = "no-psb", "the trace has no PSB packet for decoding to start at";
    Partial = "partial", "the trace up to here has holes";
    NoAsync = "no-async", "trace lies before the first A-sync packet that decoding can start at";
    UnknownPath = "unknown-path", "the tracer counted instructions, and left out their branches";
    DataTrace = "data-trace", "the tracer was set up for data trace, which is not decoded";
    Etm3 = "etm3", "the trace is ETMv3 or PTM, which is not decoded";
    UnknownTracer = "unknown-tracer", "the recording does not describe the tracer, or its kind is not known";
    SpeIsOff = "spe-is-off", "Arm SPE is decoded only with the Cargo feature `spe`";
    PtIsOff = "pt-is-off", "Intel PT is decoded only with the Cargo feature `pt`";
    EtmIsOff = "etm-is-off", "CoreSight is decoded only with the Cargo feature `etm`";
    Late = "late", "records or trace came too late in a stream to be put in their place";
}

impl fmt::Display for GapReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
