//! A program's trace of parts of its own code.

use hwtrace_event::current_thread;

use crate::{Error, Recorder, Session, Summary};

/// Records the thread that made it, from each [`start`](Self::start) to the next [`stop`](Self::stop).
///
/// The regions' bytes make one stream in the pipe form. Push them all to one `hwtrace::Live`, which
/// then decodes each piece of code only once, however many regions run it.
///
/// Nothing reads the rings during a region, so its trace must fit in
/// [`aux_size`](Recorder::aux_size). What does not is a gap. A region also has the few branches
/// that lead out of `start` and into `stop`.
///
/// ```no_run
/// use hwtrace_record::{Recorder, Regions};
///
/// let mut regions = Regions::open(Recorder::new().events("intel_pt//u"))?;
/// for input in ["12", "twelve"] {
///     regions.start()?;
///     let number = input.parse::<u32>();
///     let bytes = regions.stop()?;
///     println!("{number:?} took {} bytes", bytes.len());
/// }
/// # Ok::<(), hwtrace_record::Error>(())
/// ```
#[derive(Debug)]
pub struct Regions {
    session: Session<Vec<u8>>,
}

impl Regions {
    /// Opens the recorder's events on the calling thread, switched off.
    pub fn open(recorder: Recorder) -> Result<Self, Error> {
        if recorder.options.command.is_some() || recorder.options.snapshots {
            let why = "regions are of the calling thread, and take no command and no snapshots";
            return Err(Error::Options(why.to_owned()));
        }
        let ready = recorder.threads([current_thread()]).per_thread(true).open()?;
        Ok(Self { session: ready.switched_off().start_pipe(Vec::new())? })
    }

    /// Switches the events on.
    pub fn start(&mut self) -> Result<(), Error> {
        self.session.switch_on()
    }

    /// Switches them off, and gives all that has been recorded since the last call.
    pub fn stop(&mut self) -> Result<Vec<u8>, Error> {
        self.session.switch_off().map(std::mem::take)
    }

    /// What all regions so far hold, and what they lost.
    pub fn summary(&self) -> &Summary {
        self.session.summary()
    }
}
