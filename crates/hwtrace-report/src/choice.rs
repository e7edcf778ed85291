//! The choices that users make by name.

use std::{fmt, str::FromStr};

/// A name that is none of the choices.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected one of: {}", .choices.join(", "))]
pub struct UnknownName {
    choices: &'static [&'static str],
}

macro_rules! choices {
    ($($(#[$doc:meta])* $type:ident { $($(#[$variant_doc:meta])* $variant:ident = $name:literal,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $type {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $type {
            /// The name of each choice, as it prints and parses.
            pub const NAMES: &[&str] = &[$($name),*];
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(Self::NAMES[*self as usize])
            }
        }

        impl FromStr for $type {
            type Err = UnknownName;

            fn from_str(name: &str) -> Result<Self, UnknownName> {
                match name {
                    $($name => Ok(Self::$variant),)*
                    _ => Err(UnknownName { choices: Self::NAMES }),
                }
            }
        }
    )*};
}

choices! {
    /// How rows and tables are written.
    Format {
        /// For people. Its layout may change.
        #[default]
        Text = "text",
        /// One JSON object on each line, without the keys whose values are unknown.
        Jsonl = "jsonl",
        /// A header and then one line for each row, with empty fields for what is unknown.
        Csv = "csv",
    }

    /// What a [`Report`](crate::Report) ranks.
    View {
        /// Functions, by their samples or, with Intel PT, their instructions.
        #[default]
        Function = "function",
        /// Instructions, by their summed latency, with its percentiles and their source lines.
        Instruction = "instruction",
        /// The places in the memory system that served loads, by their samples.
        Source = "source",
        /// Cache lines, by the loads that another core's cache served, and who touches them where.
        Sharing = "sharing",
        /// Branches, by how often they were mispredicted.
        Branch = "branch",
        /// Intel PT's taken branches, by their count.
        Edge = "edge",
        /// Threads under each of their names, as functions are ranked.
        Thread = "thread",
        /// Lines of source, as functions are ranked.
        Line = "line",
        /// Binaries, as functions are ranked.
        Dso = "dso",
        /// CPUs, as functions are ranked.
        Cpu = "cpu",
        /// Static data, by the loads and stores that touched it.
        Variable = "variable",
        /// Members of types, by the same.
        Field = "field",
        /// Pages of data, by the same.
        Page = "page",
        /// NUMA nodes, by the loads and stores that touched their memory.
        Node = "node",
        /// The direct callers of the function that the filter names, by the weight of those calls.
        Caller = "caller",
        /// Its direct callees, by the same.
        Callee = "callee",
        /// Call stacks as a tree, with each function under its caller.
        Tree = "tree",
        /// Functions, by the time that their traced calls took, with percentiles and the slowest.
        Duration = "duration",
    }

    /// What an [`Export`](crate::Export) writes.
    ExportFormat {
        /// One line for each call stack, as flame graph tools read.
        #[default]
        Folded = "folded",
        /// Those stacks drawn as an SVG. It needs the feature `flamegraph`.
        Flamegraph = "flamegraph",
        /// Every row, in typed columns. It needs the feature `parquet`, and a little-endian host.
        Parquet = "parquet",
        /// Traced calls, samples or SPE records, as a timeline for each thread. It needs the feature `perfetto`.
        Perfetto = "perfetto",
        /// Call stacks with their source lines, as a gzipped profile.proto. It needs the feature `pprof`.
        Pprof = "pprof",
        /// One binary's branches as BOLT's pre-aggregated profile, or else its samples as fdata.
        Bolt = "bolt",
        /// One binary's branches and samples, as AutoFDO's text profile.
        AutoFdo = "autofdo",
        /// CoreSight trace, as a snapshot folder for OpenCSD's tools.
        OpenCsd = "opencsd",
    }
}
