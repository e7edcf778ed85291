//! Writes packets, and describes the tracks that they are drawn on.

use std::io;

use hwtrace::{Cpu, Recording, Thread, Tid};
use prost::Message;

use super::schema::*;
use crate::export::job::Sink;

/// The sequence of tracks and their events. Each has interned data of its own.
pub(super) const MAIN_SEQUENCE: u32 = 1;
/// The track of the gaps that belong to no thread. Threads' tracks follow, and processes' far on.
pub(super) const GAP_TRACK: u64 = 1;
const PROCESS_TRACKS: u64 = 1 << 32;

pub(super) struct Packets<'r, 'w> {
    recording: &'r Recording<'r>,
    has_gap_track: bool,
    bytes: Vec<u8>,
    out: Sink<'w>,
}

impl<'r, 'w> Packets<'r, 'w> {
    pub(super) fn new(recording: &'r Recording<'r>, out: Sink<'w>) -> io::Result<Self> {
        let mut packets = Self { recording, has_gap_track: false, bytes: Vec::new(), out };
        packets
            .write(TracePacket { sequence_flags: INCREMENTAL_STATE_CLEARED, ..main_packet() })?;
        Ok(packets)
    }

    pub(super) fn write(&mut self, packet: TracePacket) -> io::Result<()> {
        self.bytes.clear();
        Trace { packet }.encode(&mut self.bytes)?;
        self.out.write_all(&self.bytes)
    }

    fn track(&mut self, track: TrackDescriptor) -> io::Result<()> {
        self.write(TracePacket { track_descriptor: Some(Box::new(track)), ..main_packet() })
    }

    /// Names a thread, and its process if that is the main one. An idle or unknown one goes by its CPU.
    pub(super) fn describe(
        &mut self,
        uuid: u64,
        thread: Option<Thread>,
        cpu: Option<Cpu>,
    ) -> io::Result<()> {
        let name = self.recording.thread_name(thread).map(str::to_owned);
        let Some(tid) = thread.map(Thread::tid).filter(|&tid| tid != Tid(0)) else {
            let cpu = cpu.map(|cpu| format!(" on CPU {cpu}")).unwrap_or_default();
            let name = Some(name.unwrap_or("unknown thread".to_owned()) + &cpu);
            return self.track(TrackDescriptor { uuid, name, ..Default::default() });
        };
        let pid = thread.and_then(Thread::pid).map_or(tid.0, |pid| pid.0);
        if pid == tid.0 {
            let process =
                Some(ProcessDescriptor { pid: pid.cast_signed(), process_name: name.clone() });
            let uuid = PROCESS_TRACKS + u64::from(pid);
            self.track(TrackDescriptor { uuid, process, ..Default::default() })?;
        }
        let thread =
            Some(ThreadDescriptor { pid: pid.cast_signed(), tid: tid.0.into(), thread_name: name });
        self.track(TrackDescriptor { uuid, thread, ..Default::default() })
    }

    pub(super) fn gap_track(&mut self) -> io::Result<u64> {
        if !std::mem::replace(&mut self.has_gap_track, true) {
            let name = Some("gaps".to_owned());
            self.track(TrackDescriptor { uuid: GAP_TRACK, name, ..Default::default() })?;
        }
        Ok(GAP_TRACK)
    }
}

#[inline]
pub(super) fn main_packet() -> TracePacket {
    TracePacket { trusted_packet_sequence_id: MAIN_SEQUENCE, ..Default::default() }
}
