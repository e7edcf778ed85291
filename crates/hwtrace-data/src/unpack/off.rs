//! Takes the decoders' place without the feature `unpack`. None gives a byte.

use std::io::{self, Read};
use std::marker::PhantomData;

use crate::ErrorKind;
use crate::fault::Fault;

pub(crate) use self::{Decompressor as Gzip, Decompressor as Xz};

pub(crate) struct Decompressor<R> {
    input: PhantomData<R>,
    pub(crate) fault: Option<Fault>,
    pub(crate) is_unfinished: bool,
}

impl<R> Decompressor<R> {
    pub(crate) fn new(_: R) -> Self {
        let fault = Some(Fault::Damaged(ErrorKind::UnpackIsOff.to_string()));
        Self { input: PhantomData, fault, is_unfinished: false }
    }
}

impl<R> Read for Decompressor<R> {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Ok(0)
    }
}

/// It never has input, since a pipe refuses its first compressed record.
#[derive(Default)]
pub(crate) struct Unpacker {
    pub(crate) input: Vec<u8>,
}

impl Unpacker {
    pub(crate) fn unpack(&mut self, _: &mut Vec<u8>) -> Result<(), String> {
        Ok(())
    }
}
