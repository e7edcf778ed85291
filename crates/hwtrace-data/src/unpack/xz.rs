//! The streams of an xz file.

use std::io::{self, BufRead, Read};

// Its `XzReader` would lose all of a chunk that is cut, which can be 2 MiB.
use lzma_rust2::{Action, Status, XzStream};

use crate::fault::Fault;
use crate::limits;

/// What the decoder needs beside its window.
const OVERHEAD_KIB: u32 = 1024;

pub(crate) struct Xz<R> {
    input: R,
    stream: XzStream,
    has_ended: bool,
    pub(crate) fault: Option<Fault>,
}

impl<R> Xz<R> {
    pub(crate) fn new(input: R) -> Self {
        let stream = XzStream::new_mem_limit(true, (limits::WINDOW_BYTES >> 10) + OVERHEAD_KIB);
        Self { input, stream, has_ended: false, fault: None }
    }
}

impl<R: BufRead> Read for Xz<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let before = self.stream.total_out();
        while !self.has_ended && !buffer.is_empty() && self.stream.total_out() == before {
            let input = self.input.fill_buf()?;
            let is_last = input.is_empty();
            let action = if is_last { Action::Finish } else { Action::Run };
            self.fault = match self.stream.process(input, buffer, action) {
                Ok(step) if step.status == Status::StreamEnd => {
                    self.has_ended = true;
                    None
                }
                Ok(step) if step.bytes_consumed + step.bytes_produced > 0 => {
                    self.input.consume(step.bytes_consumed);
                    None
                }
                Err(_) if self.stream.memory_usage() > Some(self.stream.mem_limit()) => {
                    Some(Fault::Damaged(limits::window_refusal()))
                }
                Err(error) if !is_last => Some(Fault::Damaged(error.to_string())),
                _ => Some(Fault::Cut),
            };
            self.has_ended |= self.fault.is_some();
        }
        // A step that failed may have made some bytes first.
        Ok((self.stream.total_out() - before) as usize)
    }
}
