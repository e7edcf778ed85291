use std::io::{Seek, Write};
use std::time::{Duration, SystemTime};

use hwtrace_abi::{AttrFlags, CpuMode, EventId, PmuType};
use hwtrace_data::{BuildIdEntry, Descriptor, Event, Header, Writer};
use hwtrace_event::{ErrorKind, Sysfs, page_size, raise_open_file_limit};
use hwtrace_symbols::{BuildIdCache, Host};

use crate::build_ids::BuildIds;
use crate::carry_over::CarryOver;
use crate::channel::{Channel, RingSizes};
use crate::child::HeldChild;
use crate::cs_etm::CoreSight;
use crate::hotplug::Hotplug;
use crate::keep::{Keeper, KeptKernel};
use crate::options::Options;
use crate::plan::Plan;
use crate::preamble::Preamble;
use crate::scope::Scope;
use crate::session::Setup;
use crate::snapshots::SnapshotPolicy;
use crate::synthesize::{KernelLayout, Synthesizer};
use crate::trace::{self, TraceKind};
use crate::watch::{Site, Watcher};
use crate::{Error, Note, Session, machine, tracepoints};

const DEFAULT_SIZES: RingSizes = RingSizes { data: 512 << 10, aux: 4 << 20 };
/// The smallest default ring, in pages. Trace drivers want at least two.
const FEWEST_PAGES: usize = 4;
/// The first of the ids that are listed for events that cannot be opened yet. The kernel's count from 1.
const RESERVED_IDS: u64 = 1 << 62;

/// A recording that the kernel has accepted, and that waits for somewhere to go.
///
/// If it is dropped, the command never runs.
#[derive(Debug)]
#[must_use = "nothing is recorded until it is started"]
pub struct Ready {
    plan: Plan,
    channels: Vec<Channel>,
    command: Option<HeldChild>,
    policy: SnapshotPolicy,
    preamble: Preamble,
    hotplug: Hotplug,
    kept: Option<(BuildIdCache, KeptKernel)>,
}

impl Ready {
    pub(crate) fn open(mut options: Options) -> Result<Self, Error> {
        let site = Site::find(&options)?;
        let sysfs = options.sysfs.clone();
        let command = options.command.take().map(HeldChild::spawn).transpose()?;
        let mut plan = Plan::new(&options, command.as_ref().map(HeldChild::pid), &sysfs)?;
        let mut coresight = plan.coresight.take();
        // It needs a small ring, for which there may be no room beside the others.
        let wall_clock = machine::wall_clock(plan.clock);
        let watcher = site.map(|site| Watcher::open(site, &mut plan, &sysfs)).transpose()?;
        let policy = SnapshotPolicy::new(watcher, options.max_snapshots);
        let (mut channels, sizes) = open_channels(&plan, &options, coresight.as_mut())?;
        let hotplug = Hotplug::prepare(&plan, sysfs.clone(), sizes, &mut channels);
        let coresight =
            coresight.map(|it| it.finish(plan.snapshots, &mut plan.notes)).transpose()?;
        let first = channels
            .iter()
            .find(|channel| channel.is_recording())
            .ok_or_else(|| Error::Options("all that was to be recorded has ended".to_owned()))?;
        let conversion = first.data.page().conversion().ok();

        let mut header = Header::new(Vec::new());
        header.is_compressed = options.is_compressed;
        header.metadata = machine::describe(&sysfs, plan.cpus[0]);
        header.metadata.command_line = options.command_line;
        header.metadata.wall_clock = wall_clock;
        add_events(&mut header, &mut plan, &sysfs);
        let descriptors = add_ids(&mut header, &plan, &channels)?;

        let pmus: Vec<_> =
            plan.events.iter().filter_map(|event| event.trace.and(event.pmu.as_ref())).collect();
        let aux_info = match plan.trace() {
            Some(TraceKind::Spe) => trace::spe_info(&pmus, &plan.cpus, &sysfs),
            Some(TraceKind::CoreSight) => coresight,
            Some(TraceKind::Pt) => pmus.first().map(|pmu| {
                let filter = &plan.filters.for_decoders;
                trace::pt_info(pmu, conversion, plan.switches, plan.snapshots, filter)
            }),
            None => None,
        };
        if aux_info.is_some() && conversion.is_none() {
            plan.notes.push(Note::NoConversion);
        }

        let kernel_id = Host::new().kernel_build_id();
        let listed = kernel_id
            .map(|id| BuildIdEntry::new("[kernel.kallsyms]", id.as_bytes(), CpuMode::KERNEL));
        header.metadata.build_ids.extend(listed);
        let sees_kernel =
            plan.events.iter().any(|event| !event.attr.flags.contains(AttrFlags::EXCLUDE_KERNEL));
        let layout = if sees_kernel { KernelLayout::read() } else { None };
        let kernel = layout.map(|layout| (layout, kernel_id));
        if sees_kernel && kernel.is_none() {
            plan.notes.push(Note::KernelHidden);
        }
        let kept = options.cache.map(|cache| {
            let kept =
                KeptKernel::plan(kernel.is_some(), plan.traces_kernel_flow(), &mut plan.notes);
            header.metadata.build_ids.extend(kept.listed_vdso());
            (cache, kept)
        });
        let maps_data = plan.maps_data();
        let preamble = Preamble { header, descriptors, conversion, aux_info, kernel, maps_data };
        Ok(Self { plan, channels, command, policy, preamble, hotplug, kept })
    }

    /// What to tell the user about this recording.
    pub fn notes(&self) -> &[Note] {
        &self.plan.notes
    }

    /// Starts recording in the file form, to a file or to a `Cursor` in memory. Buffer a file.
    pub fn start_file<W: Write + Seek>(self, out: W) -> Result<Session<W>, Error> {
        let writer = Writer::file_with_early_metadata(out, self.preamble.header.clone());
        self.start(writer.map_err(Error::Output)?)
    }

    pub(crate) fn switched_off(mut self) -> Self {
        self.plan.windows.set_open(false);
        self
    }

    /// Starts the first of a series of files.
    pub(crate) fn start_series<W: Write + Seek>(self, out: W) -> Result<Session<W>, Error> {
        let attr = self.preamble.header.events[0].attr.clone();
        let carry_over = CarryOver::new(attr, self.plan.scope.processes());
        Ok(self.start_file(out)?.with_carry_over(carry_over))
    }

    /// Starts recording in the pipe form, which never seeks.
    ///
    /// Ten times a second, the session has the hardware hand over its trace, ends a round and
    /// flushes `out`.
    pub fn start_pipe<W: Write>(self, out: W) -> Result<Session<W>, Error> {
        let writer = Writer::pipe(out, self.preamble.header.clone());
        self.start(writer.map_err(Error::Output)?).map(Session::with_round_timer)
    }

    /// Enables the events with these indices in the plan, but for a command's, which wait for its exec.
    fn enable(&self, is_wanted: impl Fn(usize) -> bool) -> Result<(), Error> {
        // Going backward enables a group's leader last.
        for opened in self.channels.iter().flat_map(|channel| channel.events.iter().rev()) {
            let waits = opened.event.attr().flags.contains(AttrFlags::ENABLE_ON_EXEC);
            if !waits && is_wanted(opened.planned) {
                opened.event.enable()?;
            }
        }
        Ok(())
    }

    fn start<W: Write>(mut self, mut writer: Writer<W>) -> Result<Session<W>, Error> {
        let (tracking, kept) = (self.plan.tracking(), self.kept.take());
        self.enable(|event| event > tracking)?;
        let mut notes = Vec::new();
        let mut keeper = kept.and_then(|(cache, kernel)| {
            let since_epoch = self.preamble.header.metadata.wall_clock.map(|it| it.unix_nanos);
            let started = since_epoch.map(|it| SystemTime::UNIX_EPOCH + Duration::from_nanos(it));
            notes.extend(kernel.save_code(&cache, started));
            let keeper = Keeper::start(&cache, started, &self.plan, kernel);
            keeper.map_err(|cause| notes.push(Note::not_kept(&cache, &cause))).ok()
        });
        // Tracking starts before `/proc` is read, so that no mapping falls between the two.
        self.enable(|event| event == tracking)?;
        let mut build_ids = BuildIds::default();
        let synthesizer = Synthesizer::new(&mut writer, &mut build_ids, keeper.as_mut());
        self.preamble.write(synthesizer, &self.plan.scope.processes()).map_err(Error::Output)?;
        writer.finish_round().map_err(Error::Output)?;
        if let Some(keeper) = &mut keeper {
            keeper.end_round();
        }
        self.enable(|event| event < tracking && self.plan.windows.is_open())?;
        let command = self.policy.start(self.command)?;
        let setup = Setup { plan: self.plan, preamble: self.preamble, hotplug: self.hotplug };
        Ok(Session::new(
            writer,
            setup,
            self.channels,
            command,
            self.policy,
            build_ids,
            keeper,
            notes,
        ))
    }
}

/// Lists the planned events, with the formats of those that are tracepoints.
fn add_events(header: &mut Header, plan: &mut Plan, sysfs: &Sysfs) {
    let tracepoints = || plan.events.iter().filter(|event| event.attr.pmu == PmuType::TRACEPOINT);
    let ids = tracepoints().map(|event| event.attr.config).collect();
    header.metadata.tracing_data = tracepoints::tracing_data(ids, sysfs);
    for event in tracepoints() {
        if header.metadata.tracepoint(&event.attr).is_none() {
            plan.notes.push(Note::NoFormat(event.name.clone()));
        }
    }
    for planned in &plan.events {
        let mut event = Event::new(planned.attr.clone());
        event.name = Some(planned.name.clone());
        header.events.push(event);
    }
}

/// Gives each listed event its ids and the attr that the kernel took, and says where each id writes.
fn add_ids(
    header: &mut Header,
    plan: &Plan,
    channels: &[Channel],
) -> Result<Vec<Descriptor>, Error> {
    let mut descriptors = Vec::new();
    for channel in channels {
        for opened in &channel.events {
            let event = &mut header.events[opened.planned];
            let (id, target) = (opened.event.id()?, opened.event.target());
            if event.ids.is_empty() {
                event.attr.clone_from(opened.event.attr());
            }
            event.ids.push(id);
            descriptors.push(Descriptor::new(id, channel.index, target.cpu(), target.thread()));
        }
    }
    if matches!(plan.scope, Scope::System) {
        for (ring, cpu) in plan.offline_rings() {
            for event in &mut header.events {
                let id = EventId(RESERVED_IDS + descriptors.len() as u64);
                event.ids.push(id);
                descriptors.push(Descriptor::new(id, ring, Some(cpu), None));
            }
        }
    }
    Ok(descriptors)
}

/// Tries again with smaller default rings, or more descriptors, where the limits ask for that.
fn open_channels(
    plan: &Plan,
    options: &Options,
    mut coresight: Option<&mut CoreSight>,
) -> Result<(Vec<Channel>, RingSizes), Error> {
    let mut shrink = 0;
    loop {
        let sizes_at = |shrink: u32| {
            let aux = (DEFAULT_SIZES.aux >> shrink).max(FEWEST_PAGES * page_size());
            let data =
                if plan.stacks.copies_stack() { aux } else { DEFAULT_SIZES.data.min(aux / 2) };
            let data = data.max(FEWEST_PAGES * page_size());
            RingSizes {
                data: options.data_size.unwrap_or(data),
                aux: options.aux_size.unwrap_or(aux),
            }
        };
        let channels = (0..).zip(plan.rings()).map(|(index, ring)| {
            Channel::open(index, plan, ring, sizes_at(shrink), coresight.as_deref_mut())
        });
        let can_shrink = DEFAULT_SIZES.aux >> shrink > FEWEST_PAGES * page_size();
        match channels.filter_map(Result::transpose).collect::<Result<_, _>>() {
            Err(Error::Event(error))
                if matches!(error.kind(), ErrorKind::LockedMemory | ErrorKind::OutOfMemory)
                    && can_shrink =>
            {
                shrink += 1
            }
            Err(Error::Event(error))
                if error.kind() == ErrorKind::TooManyOpenFiles && raise_open_file_limit()? => {}
            outcome => return outcome.map(|channels| (channels, sizes_at(shrink))),
        }
    }
}
