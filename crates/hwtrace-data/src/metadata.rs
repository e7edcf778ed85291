//! The optional sections, as perf's `Documentation/perf.data-file-format.txt` describes them.

use hwtrace_abi::{Attr, Encoder, Endian, Error, PmuType, RawRecord, Reader};
use hwtrace_time::Time;

use crate::encoding::{check_length, read_list, read_string, write_string};
use crate::{BuildIdEntry, Feature, MemoryTopology, Tracepoint, TracingData};

/// What a recording's optional sections say about the machine and the run.
///
/// A section that is absent or damaged leaves its field `None` or empty. Those that have no field
/// here can be had as bytes from [`PerfData::feature`](crate::PerfData::feature).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metadata {
    /// The machine's name.
    pub hostname: Option<String>,
    /// The kernel's release, as `uname -r` prints it.
    pub os_release: Option<String>,
    /// The version of the tool that recorded.
    pub tool_version: Option<String>,
    /// The architecture, as `uname -m` prints it.
    pub arch: Option<String>,
    /// The CPU's model name.
    pub cpu_description: Option<String>,
    /// The CPU's identity: a MIDR in hexadecimal on Arm, or vendor, family, model and stepping.
    pub cpu_id: Option<String>,
    /// How many CPUs the machine has.
    pub cpus_available: Option<u32>,
    /// How many of them were online.
    pub cpus_online: Option<u32>,
    /// The machine's memory in KiB.
    pub memory_kib: Option<u64>,
    /// The size of a cache line in bytes.
    pub cache_line_size: Option<u32>,
    /// The ELF `e_machine` and `e_flags` of the machine.
    pub elf_machine: Option<(u32, u32)>,
    /// The NUMA nodes.
    pub numa_nodes: Vec<NumaNode>,
    /// Which of them has each physical address.
    pub memory_topology: Option<MemoryTopology>,
    /// The type and name of each PMU.
    pub pmus: Vec<(PmuType, String)>,
    /// The command that recorded.
    pub command_line: Vec<String>,
    /// The groups among the events.
    pub groups: Vec<Group>,
    /// The times of the first and the last sample.
    pub sample_times: Option<(Time, Time)>,
    /// The time of day. perf gives it only if the recording chose a clock.
    pub wall_clock: Option<WallClock>,
    /// The binaries that the tool found in use.
    pub build_ids: Vec<BuildIdEntry>,
    /// simpleperf's keys and values.
    pub properties: Vec<(String, String)>,
    /// The formats of the tracepoints.
    pub tracing_data: Option<TracingData>,
}

/// A NUMA node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NumaNode {
    /// Its number.
    pub number: u32,
    /// Its memory in KiB.
    pub memory_kib: u64,
    /// How much of that was free.
    pub free_kib: u64,
    /// Its CPUs, as a list such as `0-3,8`.
    pub cpus: String,
}

/// Events that were on the PMU together.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Group {
    /// Its name.
    pub name: String,
    /// The index of its first event.
    pub leader: u32,
    /// How many events it has.
    pub members: u32,
}

/// One moment on both the recording's clock and the calendar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WallClock {
    /// The `CLOCK_*` of the recording, or [`PERF_CLOCK`](Self::PERF_CLOCK).
    pub clockid: i32,
    /// Nanoseconds since 1970.
    pub unix_nanos: u64,
    /// The same moment on the recording's clock.
    pub time: Time,
    /// And on `CLOCK_MONOTONIC`, by which JIT compilers date their code.
    ///
    /// Only hwtrace gives it, in a word after perf's fields.
    pub monotonic_nanos: Option<u64>,
}

impl WallClock {
    /// Stands for the kernel's default clock for perf events, which has no `CLOCK_*`.
    pub const PERF_CLOCK: i32 = -1;

    /// Says that the clock `clockid` read `time` this long after 1970.
    pub fn new(clockid: i32, unix_nanos: u64, time: Time) -> Self {
        Self { clockid, unix_nanos, time, monotonic_nanos: None }
    }
}

impl Metadata {
    /// The format of an event's raw samples, if it is a tracepoint and the recording has that.
    pub fn tracepoint(&self, event: &Attr) -> Option<&Tracepoint> {
        let tracing = self.tracing_data.as_ref().filter(|_| event.pmu == PmuType::TRACEPOINT)?;
        tracing.tracepoint(event.config)
    }

    /// Takes in one section, if it is one that has a field here.
    pub(crate) fn read(&mut self, feature: Feature, mut reader: Reader<'_>) -> Result<(), Error> {
        let r = &mut reader;
        let text = |r: &mut Reader<'_>| Ok(Some(read_string(r)?).filter(|text| !text.is_empty()));
        let count = |r: &mut Reader<'_>| Ok(Some(r.u32("count")?).filter(|&count| count != 0));
        match feature {
            Feature::TRACING_DATA => TracingData::read(r.rest(), &mut self.tracing_data)?,
            Feature::HOSTNAME => self.hostname = text(r)?,
            Feature::OSRELEASE => self.os_release = text(r)?,
            Feature::VERSION => self.tool_version = text(r)?,
            Feature::ARCH => self.arch = text(r)?,
            Feature::CPUDESC => self.cpu_description = text(r)?,
            Feature::CPUID => self.cpu_id = text(r)?,
            Feature::NRCPUS => (self.cpus_available, self.cpus_online) = (count(r)?, count(r)?),
            Feature::TOTAL_MEM => self.memory_kib = Some(r.u64("memory")?).filter(|&kib| kib != 0),
            Feature::CLN_SIZE => self.cache_line_size = count(r)?,
            Feature::E_MACHINE => self.elf_machine = Some((r.u32("machine")?, r.u32("flags")?)),
            Feature::NUMA_TOPOLOGY => {
                self.numa_nodes = read_list(r, |r| {
                    let (number, memory_kib) = (r.u32("node")?, r.u64("memory")?);
                    Ok(NumaNode {
                        number,
                        memory_kib,
                        free_kib: r.u64("free")?,
                        cpus: read_string(r)?,
                    })
                })?;
            }
            Feature::MEM_TOPOLOGY => self.memory_topology = MemoryTopology::read(r)?,
            Feature::PMU_MAPPINGS => {
                self.pmus = read_list(r, |r| Ok((PmuType(r.u32("type")?), read_string(r)?)))?;
            }
            Feature::CMDLINE => {
                // hiperf writes one string where perf writes a list.
                let as_list = read_list(&mut { *r }, read_string);
                self.command_line = as_list.or_else(|_| read_string(r).map(|line| vec![line]))?;
            }
            Feature::GROUP_DESC => {
                self.groups = read_list(r, |r| {
                    Ok(Group {
                        name: read_string(r)?,
                        leader: r.u32("leader")?,
                        members: r.u32("members")?,
                    })
                })?;
            }
            Feature::SAMPLE_TIME => {
                let times = (Time(r.u64("first")?), Time(r.u64("last")?));
                self.sample_times = Some(times).filter(|&(_, last)| last != Time::MIN);
            }
            Feature::CLOCK_DATA => {
                let (_version, clockid) = (r.u32("version")?, r.u32("clockid")?.cast_signed());
                let (unix_nanos, time) = (r.u64("wall clock")?, Time(r.u64("clock")?));
                let monotonic_nanos = r.u64("monotonic clock").ok().filter(|&nanos| nanos != 0);
                self.wall_clock = Some(WallClock { clockid, unix_nanos, time, monotonic_nanos });
            }
            Feature::BUILD_ID => {
                while !r.rest().is_empty() {
                    let record = RawRecord::parse(r.rest(), r.endian())?;
                    check_length(self.build_ids.len() + 1)?;
                    self.build_ids.push(BuildIdEntry::parse(&record)?);
                    r.bytes(record.size() as u64, "build id")?;
                }
            }
            Feature::SIMPLEPERF_META_INFO => {
                let mut strings = r.rest().split(|&byte| byte == 0).map(String::from_utf8_lossy);
                while let Some((key, value)) = strings.next().zip(strings.next()) {
                    if !key.is_empty() {
                        check_length(self.properties.len() + 1)?;
                        self.properties.push((key.into_owned(), value.into_owned()));
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// The event names that simpleperf lists, one `name,type,config` on each line.
    pub(crate) fn simpleperf_event_names(&self) -> impl Iterator<Item = &str> {
        let list = self.properties.iter().find(|(key, _)| key == "event_type_info");
        list.into_iter()
            .flat_map(|(_, list)| list.lines())
            .filter_map(|line| line.rsplitn(3, ',').nth(2))
    }

    /// The sections that hold these fields, apart from the build ids.
    pub(crate) fn sections(&self, endian: Endian) -> Vec<(Feature, Vec<u8>)> {
        let mut s = Sections { endian, sections: Vec::new() };
        let text = |text: &String, out: &mut Encoder<'_>| write_string(text, out);
        s.optional(Feature::TRACING_DATA, &self.tracing_data, |tracing, out| {
            out.bytes(&tracing.encode());
        });
        s.optional(Feature::HOSTNAME, &self.hostname, text);
        s.optional(Feature::OSRELEASE, &self.os_release, text);
        s.optional(Feature::VERSION, &self.tool_version, text);
        s.optional(Feature::ARCH, &self.arch, text);
        s.optional(Feature::CPUDESC, &self.cpu_description, text);
        s.optional(Feature::CPUID, &self.cpu_id, text);
        s.optional(Feature::NRCPUS, &self.cpus_available, |&available, out| {
            out.u32(available).u32(self.cpus_online.unwrap_or(0));
        });
        s.optional(Feature::TOTAL_MEM, &self.memory_kib, |&kib, out| _ = out.u64(kib));
        s.optional(Feature::CLN_SIZE, &self.cache_line_size, |&size, out| _ = out.u32(size));
        s.optional(Feature::E_MACHINE, &self.elf_machine, |&(machine, flags), out| {
            out.u32(machine).u32(flags);
        });
        s.optional(Feature::SAMPLE_TIME, &self.sample_times, |(first, last), out| {
            out.u64(first.0).u64(last.0);
        });
        s.optional(Feature::CLOCK_DATA, &self.wall_clock, |clock, out| {
            out.u32(1).u32(clock.clockid.cast_unsigned()).u64(clock.unix_nanos).u64(clock.time.0);
            out.words(clock.monotonic_nanos);
        });
        s.list(Feature::NUMA_TOPOLOGY, &self.numa_nodes, |node, out| {
            write_string(&node.cpus, out.u32(node.number).u64(node.memory_kib).u64(node.free_kib));
        });
        s.optional(Feature::MEM_TOPOLOGY, &self.memory_topology, MemoryTopology::write);
        s.list(Feature::PMU_MAPPINGS, &self.pmus, |(pmu, name), out| {
            write_string(name, out.u32(pmu.0))
        });
        s.list(Feature::CMDLINE, &self.command_line, text);
        s.list(Feature::GROUP_DESC, &self.groups, |group, out| {
            write_string(&group.name, out);
            out.u32(group.leader).u32(group.members);
        });
        let properties = Some(&self.properties).filter(|properties| !properties.is_empty());
        s.optional(Feature::SIMPLEPERF_META_INFO, &properties, |properties, out| {
            for (key, value) in *properties {
                out.bytes(key.as_bytes()).u8(0).bytes(value.as_bytes()).u8(0);
            }
        });
        s.sections
    }
}

struct Sections {
    endian: Endian,
    sections: Vec<(Feature, Vec<u8>)>,
}

impl Sections {
    fn optional<T>(
        &mut self,
        feature: Feature,
        value: &Option<T>,
        write: impl Fn(&T, &mut Encoder<'_>),
    ) {
        if let Some(value) = value {
            let mut bytes = Vec::new();
            write(value, &mut Encoder::new(&mut bytes, self.endian));
            self.sections.push((feature, bytes));
        }
    }

    fn list<T>(&mut self, feature: Feature, items: &[T], write: impl Fn(&T, &mut Encoder<'_>)) {
        self.optional(feature, &Some(items).filter(|items| !items.is_empty()), |items, out| {
            out.u32(items.len() as u32);
            items.iter().for_each(|item| write(item, out));
        });
    }
}
