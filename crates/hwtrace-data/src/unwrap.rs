//! Gets a recording's plain bytes out of a stream or a wrapper.

use std::io::Read;

use crate::entries::Source;
use crate::fault::Fault;
use crate::storage::Bytes;
use crate::wrapper::Wrapper;
use crate::{Error, ErrorKind, Position, Warning, layout, limits};

/// Enough of a wrapper to hold its first block.
const WRAPPED_HEAD: u64 = 256 << 10;

/// Copies a stream. One of something else may never end, so this looks first.
pub(crate) fn spool(mut input: impl Read) -> Result<Bytes<'static>, Error> {
    let mut head = Vec::new();
    input.by_ref().take(layout::PIPE_HEADER_SIZE as u64).read_to_end(&mut head)?;
    if let Some(wrapper) = Wrapper::of(&head) {
        input.by_ref().take(WRAPPED_HEAD).read_to_end(&mut head)?;
        look_inside(wrapper, &head)?;
    } else {
        layout::byte_order(&head)?;
    }
    Bytes::spool(head.chain(input))
}

/// Refuses a wrapper that plainly holds something else.
fn look_inside(wrapper: Wrapper, wrapped: &[u8]) -> Result<(), Error> {
    let mut head = Vec::new();
    wrapper.contents(wrapped).take(layout::TAR_HEADER_SIZE as u64).read_to_end(&mut head)?;
    match layout::byte_order(&head) {
        Err(ErrorKind::NotPerfData(what)) => Err(ErrorKind::WrapsOther { wrapper, what }.into()),
        _ => Ok(()),
    }
}

/// What taking off a wrapper has shown.
pub(crate) struct Unwrapped {
    wrapper: Wrapper,
    fault: Option<Fault>,
    end: Position,
    /// How many more bytes the recording may decompress to.
    pub(crate) room: u64,
}

/// Replaces the bytes with their contents, if they are wrapped.
pub(crate) fn unwrap(bytes: &mut Bytes<'_>) -> Result<Option<Unwrapped>, Error> {
    let Some(wrapper) = Wrapper::of(bytes) else { return Ok(None) };
    look_inside(wrapper, bytes)?;
    let room = limits::UNPACKED_BYTES.saturating_add(limits::room_for(bytes.len()));
    let mut contents = wrapper.contents(&bytes[..]);
    let plain = Bytes::spool(contents.by_ref().take(room))?;
    let fault = if contents.read(&mut [0])? > 0 {
        let ratio = limits::RATIO;
        Some(Fault::Damaged(format!("it passes the limit of {ratio} times its packed size")))
    } else {
        contents.fault()
    };
    bytes.check()?;
    *bytes = plain;
    let end = Position { part: 0, offset: bytes.len(), source: Source::MainFile };
    Ok(Some(Unwrapped { wrapper, fault, end, room: room - bytes.len() as u64 }))
}

impl Unwrapped {
    /// Why the contents cannot be read, if the wrapper is to blame.
    pub(crate) fn error(&self) -> Option<ErrorKind> {
        let cause = match self.fault.as_ref()? {
            Fault::Cut => "it is cut off".to_owned(),
            Fault::Damaged(cause) => cause.clone(),
        };
        Some(ErrorKind::Wrapper { wrapper: self.wrapper, cause })
    }

    pub(crate) fn warning(&self) -> Option<Warning> {
        let Self { wrapper, end: position, .. } = *self;
        Some(match self.fault.as_ref()? {
            Fault::Cut => Warning::CutWrapper(wrapper),
            Fault::Damaged(cause) => {
                Warning::BadWrapper { wrapper, position, cause: cause.clone() }
            }
        })
    }

    pub(crate) fn is_cut(&self) -> bool {
        matches!(self.fault, Some(Fault::Cut))
    }
}
