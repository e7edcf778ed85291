//! Puts the functions of a recording's jitdumps into its timeline.
//!
//! The dumps come through the finder, which a caller sets after the side band has been read. So
//! that is kept, and the timeline is built again with the functions when it is first needed.

mod clock;

use std::sync::OnceLock;

use hwtrace_abi::Pid;
use hwtrace_symbols::{Error, ErrorKind, JitDump};
use hwtrace_time::Time;
use rustc_hash::FxHashMap;

use self::clock::Clock;
pub(crate) use self::clock::Clocks;
use crate::binaries::Binaries;
use crate::timeline::{Marker, Ranges, Timeline, TimelineBuilder};

/// Any number of processes may announce one dump.
const MAX_LOADS: usize = 1 << 22;
/// What was logged this many nanoseconds after the last record did not run in the recording.
const AFTERMATH: u64 = 1_000_000_000;
/// A dump that begins this long after it is another run's, which may follow at once.
const NEXT_RUN: u64 = 10_000_000;

#[derive(Debug)]
pub(crate) struct Jit {
    side_band: TimelineBuilder,
    /// There are none if the side band has no times.
    clocks: Option<Clocks>,
    /// Whether rows are of a trace of flow, whose clock lags.
    has_flow: bool,
    /// That of the last record, if the dumps' times can be compared with it.
    last: Time,
    loaded: OnceLock<(Timeline, Vec<Error>)>,
}

impl Jit {
    /// `last` is the time of the last record.
    pub(crate) fn new(
        side_band: TimelineBuilder,
        clocks: Option<Clocks>,
        has_flow: bool,
        last: Option<Time>,
    ) -> Self {
        let last = last.filter(|_| clocks.is_some()).unwrap_or(Time::MAX);
        Self { side_band, clocks, has_flow, last, loaded: OnceLock::new() }
    }

    /// The finder or the files have changed.
    pub(crate) fn forget(&mut self) {
        self.loaded.take();
    }

    /// The timeline with the functions, and why any were left out.
    pub(crate) fn loaded(
        &self,
        recorded: &Timeline,
        binaries: &Binaries,
    ) -> &(Timeline, Vec<Error>) {
        self.loaded.get_or_init(|| {
            let (mut builder, mut errors) = (self.side_band.clone(), Vec::new());
            let (mut room, mut newest) = (MAX_LOADS, FxHashMap::<_, &Marker>::default());
            for marker in recorded.markers() {
                let known = newest.entry(marker.file).or_insert(marker);
                *known = std::cmp::max_by_key(*known, marker, |it| it.time);
            }
            for marker in recorded.markers() {
                let file = &recorded.files()[marker.file.index()];
                let Ok(binary) = binaries.get(recorded, file) else { continue };
                let Some(dump) = binary.jitdump() else { continue };
                let path = binary.path().unwrap_or(file.name().as_ref());
                let Some(left) = room.checked_sub(dump.loads().len()) else {
                    let message = format!(
                        "passes the limit of {MAX_LOADS} functions in a recording's jitdumps; it \
                         and any later ones are left out"
                    );
                    errors.push(Error::new(ErrorKind::Malformed, message).in_file(path));
                    break;
                };
                room = left;
                let next = newest[&marker.file];
                let next = (next.pid != marker.pid && next.time > marker.time).then_some(next.time);
                let error = self.load(dump, marker, next, recorded, &mut builder).err();
                errors.extend(error.or(dump.damage()).map(|error| error.in_file(path)));
            }
            (builder.build().with_files_of(recorded), errors)
        })
    }

    /// `next` is when a later process announced the same file, as a container's next run does.
    fn load(
        &self,
        dump: &JitDump,
        marker: &Marker,
        next: Option<Time>,
        recorded: &Timeline,
        builder: &mut TimelineBuilder,
    ) -> Result<(), Error> {
        let mapped = Some(marker.time).filter(|&time| time != Time::MIN);
        let clock = self.clocks.map_or(Clock::Unrelated, |clocks| clocks.for_dump(dump, mapped));
        // New code runs within microseconds, while the old has been dead for as long as that took to
        // compile. A sample or two cannot tell, but flow is lost unless any error is to the early side.
        let time = if self.has_flow { Clock::earliest_time } else { Clock::time };
        let mut loads =
            Vec::from_iter(dump.loads().iter().map(|it| (time(clock, it.timestamp), it)));
        loads.sort_by_key(|&(time, _)| time);
        let lateness = |time: Time| time.0.saturating_sub(self.last.0);
        if clock.is_stated() && loads.first().is_some_and(|&(time, _)| lateness(time) > NEXT_RUN) {
            let message = "was written after the recording ended, as by a later run; supply a \
                           symfs directory that holds the right one";
            return Err(Error::new(ErrorKind::Unverified, message));
        }
        if let Some((next, &(first, _))) = next.zip(loads.first())
            && (!clock.is_stated() || first.0.saturating_add(NEXT_RUN) >= next.0)
        {
            let message = format!("a later process wrote over the functions of {}", marker.pid);
            return Err(Error::new(ErrorKind::Unverified, message));
        }

        let mut taken = FxHashMap::<_, Ranges>::default();
        for (time, load) in loads {
            // A child may go on writing to its parent's file. Its id is of use only in our namespace.
            let pid = if dump.pid() == marker.pid.0 { Pid(load.pid) } else { marker.pid };
            let addresses = load.address..load.address + load.size;
            let is_first = taken.entry(pid).or_default().insert(addresses.clone()) == [addresses];
            let mut time = time.max(marker.time);
            // Where the time is in doubt, the first code at an address counts from its mapping on.
            if is_first && pid == marker.pid && (self.has_flow || !clock.is_exact()) {
                time = recorded.mapped_since(pid, load.address, [marker.time, time]);
            }
            if lateness(time) <= AFTERMATH {
                builder.load(time, pid, marker.file, load);
            }
        }
        Ok(())
    }
}
