//! CoreSight trace as a snapshot folder, which OpenCSD's tools read.

mod buffer;
mod code;
mod files;
mod snapshot;

use std::collections::BTreeSet;

use hwtrace::Query;
use hwtrace::data::{CoreSightTrace, Form};
use hwtrace::etm::FRAME_BYTES;

use self::buffer::Buffer;
use self::files::Files;
use self::snapshot::Snapshot;
use super::error::ExportError;
use super::job::{Outcome, Settings};
use super::staging::Folder;
use crate::coresight::{Stream, split, unbroken};
use crate::{GapTally, Note, Remarks, Remedy};

/// A frame of filler. After it, as after a break, bytes belong to no source until one is named.
const FILLER: [u8; FRAME_BYTES] = 1u128.to_le_bytes();

pub(super) fn write(_: &Settings, query: &Query<'_>, folder: &Folder) -> Outcome {
    let recording = query.recording();
    let trace = recording.data().coresight_trace().ok_or_else(|| {
        let note = Note::new("`opencsd` needs CoreSight trace").with(Remedy::RecordCoreSight);
        ExportError::Unsuitable(vec![note])
    })?;
    if recording.data().form() == Form::Snapshot {
        return Err(ExportError::unsuitable("the input is an OpenCSD snapshot already"));
    }
    let mut files = Files::new(folder);
    copy_frames(&trace, &mut files);
    split(&trace, |stream, bytes| files.append(Buffer::Stream(stream), bytes));
    let sizes = files.finish()?;
    if sizes.is_empty() {
        return Err(ExportError::unsuitable(
            "the recording describes CoreSight trace, but holds none",
        ));
    }

    let tracers = recording.data().coresight_info().map(|info| &info.tracers[..]);
    let snapshot = Snapshot::new(&trace, tracers.unwrap_or_default(), &sizes);
    let mut remarks = Remarks::from(recording.known_gaps().collect::<GapTally>());
    let code = code::write(recording, folder, &mut remarks.notes)?;
    snapshot.write(folder, &code)?;

    if let [first, others @ ..] = &snapshot.buffer_names()[..]
        && !others.is_empty()
    {
        remarks.notes.push(Note::new(format!(
            "trc_pkt_lister reads {first} unless -src_name names another buffer: {}",
            others.join(", ")
        )));
    }
    let described: BTreeSet<_> = snapshot.streams().collect();
    remarks.notes.extend(sizes.into_iter().filter_map(|(buffer, bytes)| {
        let why = match buffer {
            Buffer::Stream(Stream::Unowned) => {
                "whose source is not marked, as where a sink wrapped"
            }
            Buffer::Stream(stream) if !described.contains(&stream) => {
                "from a source that the recording does not describe"
            }
            _ => return None,
        };
        Some(Note::new(format!("{} holds {bytes} bytes {why}", buffer.file_name())))
    }));
    Ok(remarks)
}

/// Joins each sink's frames, without any frame that the end of the file cut short.
fn copy_frames(trace: &CoreSightTrace<'_>, files: &mut Files<'_>) {
    for stretches in unbroken(trace).filter(|stretches| stretches[0].is_formatted) {
        let buffer = Buffer::Frames(stretches[0].sink);
        if files.has(buffer) {
            files.append(buffer, &FILLER);
        }
        let length: usize = stretches.iter().map(|stretch| stretch.bytes.len()).sum();
        let mut left = length - length % FRAME_BYTES;
        for stretch in stretches {
            let bytes = &stretch.bytes[..stretch.bytes.len().min(left)];
            files.append(buffer, bytes);
            left -= bytes.len();
        }
    }
}
