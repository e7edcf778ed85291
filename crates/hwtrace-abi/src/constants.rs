/// Defines a newtype over a number from a format, with a constant for each known value.
///
/// A value that a newer producer wrote survives, and prints as a number.
///
/// ```
/// hwtrace_abi::constants! {
///     /// A vendor's kinds of record.
///     Kind(u32) { START = 1, STOP = 2, }
/// }
/// assert_eq!(format!("{} {}", Kind(2), Kind(7)), "STOP 7");
/// ```
#[macro_export]
macro_rules! constants {
    ($(#[$doc:meta])* $type:ident($int:ty) { $($name:ident = $value:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $type(pub $int);

        impl $type {
            $(
                #[doc = concat!("The value ", stringify!($value), ".")]
                pub const $name: Self = Self($value);
            )*

            /// The name of the constant that has this value.
            pub fn name(self) -> Option<&'static str> {
                match self {
                    $(Self::$name => Some(stringify!($name)),)*
                    _ => None,
                }
            }
        }

        impl ::core::fmt::Display for $type {
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                match self.name() {
                    Some(name) => f.pad(name),
                    None => ::core::fmt::Display::fmt(&self.0, f),
                }
            }
        }

        impl ::core::fmt::Debug for $type {
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                write!(f, "{}({self})", stringify!($type))
            }
        }
    };
}

constants! {
    /// The kind of a record: the kernel's `PERF_RECORD_*`, then perf's own, then simpleperf's.
    RecordType(u32) {
        MMAP = 1,
        LOST = 2,
        COMM = 3,
        EXIT = 4,
        THROTTLE = 5,
        UNTHROTTLE = 6,
        FORK = 7,
        READ = 8,
        SAMPLE = 9,
        MMAP2 = 10,
        AUX = 11,
        ITRACE_START = 12,
        LOST_SAMPLES = 13,
        SWITCH = 14,
        SWITCH_CPU_WIDE = 15,
        NAMESPACES = 16,
        KSYMBOL = 17,
        BPF_EVENT = 18,
        CGROUP = 19,
        TEXT_POKE = 20,
        AUX_OUTPUT_HW_ID = 21,
        CALLCHAIN_DEFERRED = 22,
        ATTR = 64,
        EVENT_TYPE = 65,
        TRACING_DATA = 66,
        BUILD_ID = 67,
        FINISHED_ROUND = 68,
        ID_INDEX = 69,
        AUXTRACE_INFO = 70,
        AUXTRACE = 71,
        AUXTRACE_ERROR = 72,
        THREAD_MAP = 73,
        CPU_MAP = 74,
        STAT_CONFIG = 75,
        STAT = 76,
        STAT_ROUND = 77,
        EVENT_UPDATE = 78,
        TIME_CONV = 79,
        FEATURE = 80,
        COMPRESSED = 81,
        FINISHED_INIT = 82,
        COMPRESSED2 = 83,
        BPF_METADATA = 84,
        SCHEDSTAT_CPU = 85,
        SCHEDSTAT_DOMAIN = 86,
        SIMPLEPERF_KERNEL_SYMBOL = 32769,
        SIMPLEPERF_DSO = 32770,
        SIMPLEPERF_SYMBOL = 32771,
        SIMPLEPERF_SPLIT = 32772,
        SIMPLEPERF_SPLIT_END = 32773,
        SIMPLEPERF_EVENT_ID = 32774,
        SIMPLEPERF_CALLCHAIN = 32775,
        SIMPLEPERF_UNWINDING_RESULT = 32776,
        SIMPLEPERF_TRACING_DATA = 32777,
        SIMPLEPERF_DEBUG = 32778,
    }
}

impl RecordType {
    /// Whether the type lies in the kernel's range. Only such records have an
    /// [`Origin`](crate::Origin).
    #[inline]
    pub fn is_kernel(self) -> bool {
        self < Self::ATTR
    }
}

constants! {
    /// The PMU of an event: a fixed `PERF_TYPE_*`, or a number that the kernel gave out at boot.
    #[derive(Default)]
    PmuType(u32) {
        HARDWARE = 0,
        SOFTWARE = 1,
        TRACEPOINT = 2,
        HW_CACHE = 3,
        RAW = 4,
        BREAKPOINT = 5,
    }
}

constants! {
    /// The privilege level that a record belongs to.
    #[derive(Default)]
    CpuMode(u8) {
        UNKNOWN = 0,
        KERNEL = 1,
        USER = 2,
        HYPERVISOR = 3,
        GUEST_KERNEL = 4,
        GUEST_USER = 5,
    }
}

constants! {
    /// The width of the task whose registers were sampled.
    RegisterAbi(u64) {
        NONE = 0,
        BITS_32 = 1,
        BITS_64 = 2,
    }
}
