//! The members of a gzip file (RFC 1952), one after another.

use std::io::{self, BufRead, Read};

use flate2::bufread::GzDecoder;

use crate::fault::Fault;

const MAGIC: &[u8] = b"\x1f\x8b\x08";
/// The decoder keeps to itself what it made in the call that met damage, so calls are small.
const STEP: usize = 4096;

pub(crate) struct Gzip<R> {
    member: Option<GzDecoder<R>>,
    pub(crate) fault: Option<Fault>,
}

impl<R: BufRead> Gzip<R> {
    pub(crate) fn new(input: R) -> Self {
        Self { member: Some(GzDecoder::new(input)), fault: None }
    }
}

impl<R: BufRead> Read for Gzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let step = buffer.len().min(STEP);
        while let Some(member) = self.member.as_mut().filter(|_| step > 0) {
            let error = match member.read(&mut buffer[..step]) {
                Ok(0) => None,
                Ok(length) => return Ok(length),
                Err(error) => Some(error),
            };
            let Some(mut input) = self.member.take().map(GzDecoder::into_inner) else { break };
            let has_more = match error {
                None => skip_padding(&mut input)?,
                Some(error) => {
                    self.fault.get_or_insert(match error.kind() {
                        io::ErrorKind::UnexpectedEof => Fault::Cut,
                        _ => Fault::Damaged(error.to_string()),
                    });
                    // After a wrong checksum we are still in step.
                    input.fill_buf()?.starts_with(MAGIC)
                }
            };
            self.member = has_more.then(|| GzDecoder::new(input));
        }
        Ok(0)
    }
}

/// Passes over the zeros that fill a last block, as gzip does. Returns whether more follows.
fn skip_padding(input: &mut impl BufRead) -> io::Result<bool> {
    loop {
        match input.fill_buf()?.first() {
            Some(0) => input.consume(1),
            next => return Ok(next.is_some()),
        }
    }
}
