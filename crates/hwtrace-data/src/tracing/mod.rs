//! perf's tracing data: copies of the files in tracefs that describe the recorded tracepoints.

mod field;
mod tracepoint;

use hwtrace_abi::{Encoder, Endian, Error, Reader};

pub use field::{Field, FieldArray, FieldValue};
pub use tracepoint::Tracepoint;

use crate::encoding::check_length;

const MAGIC: &[u8] = b"\x17\x08Dtracing";
/// Version 0.6 only adds a list of task names at the end.
const VERSION: &[u8] = b"0.5\0";
/// Its formats are listed apart from those of the other systems.
const FTRACE: &str = "ftrace";
/// `NAME_MAX`, as a system is a directory in tracefs.
const LONGEST_NAME: usize = 255;

/// The formats of a recording's tracepoints, with the rest that perf needs to print them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TracingData {
    endian: Endian,
    long_size: u8,
    page_size: u32,
    header_page: Vec<u8>,
    header_event: Vec<u8>,
    printk_formats: Vec<u8>,
    /// In the order of their ids.
    tracepoints: Vec<Tracepoint>,
}

impl TracingData {
    /// Starts with the text of tracefs's `events/header_page` and `events/header_event`.
    pub fn new(endian: Endian, page_size: u32, header_page: &[u8], header_event: &[u8]) -> Self {
        Self {
            endian,
            long_size: kernel_long_size(header_page).unwrap_or(size_of::<usize>() as u8),
            page_size,
            header_page: header_page.to_vec(),
            header_event: header_event.to_vec(),
            printk_formats: Vec::new(),
            tracepoints: Vec::new(),
        }
    }

    /// Adds a tracepoint, from the text of `events/SYSTEM/NAME/format`, unless it is there already.
    ///
    /// # Errors
    ///
    /// If the text has no name or no id, or a malformed field.
    pub fn add(&mut self, system: &str, format: &[u8]) -> Result<(), Error> {
        let tracepoint = Tracepoint::parse(system, format, self.endian, self.long_size)?;
        if let Err(place) = self.tracepoints.binary_search_by_key(&tracepoint.id(), Tracepoint::id)
        {
            self.tracepoints.insert(place, tracepoint);
        }
        Ok(())
    }

    /// Sets the text of tracefs's `printk_formats`, where perf finds the strings that fields point to.
    pub fn set_printk_formats(&mut self, text: &[u8]) {
        self.printk_formats = text.to_vec();
    }

    /// The tracepoints, in the order of their ids.
    pub fn tracepoints(&self) -> &[Tracepoint] {
        &self.tracepoints
    }

    /// The tracepoint with this id, which is the `config` of its events.
    pub fn tracepoint(&self, id: u64) -> Option<&Tracepoint> {
        let place = self.tracepoints.binary_search_by_key(&id, Tracepoint::id).ok()?;
        Some(&self.tracepoints[place])
    }

    /// Reads the section into `slot`. The formats that damage has spared stay there.
    pub(crate) fn read(bytes: &[u8], slot: &mut Option<Self>) -> Result<(), Error> {
        let mut r = Reader::new(bytes, Endian::NATIVE);
        expect(&mut r, MAGIC, "magic")?;
        name(&mut r, "version")?;
        let endian = if r.u8("byte order")? == 0 { Endian::Little } else { Endian::Big };
        let r = &mut Reader::new(r.rest(), endian);
        let (tool_long_size, page_size) = (r.u8("size of long")?, r.u32("page size")?);
        expect(r, b"header_page\0", "header_page")?;
        let header_page = file(r, "header_page")?;
        expect(r, b"header_event\0", "header_event")?;
        let header_event = file(r, "header_event")?;

        let data = slot.insert(Self::new(endian, page_size, header_page, header_event));
        data.long_size = kernel_long_size(header_page).unwrap_or(tool_long_size);
        let outcome = data.read_lists(r);
        data.tracepoints.sort_by_key(Tracepoint::id);
        data.tracepoints.dedup_by_key(|tracepoint| tracepoint.id());
        outcome
    }

    fn read_lists(&mut self, r: &mut Reader<'_>) -> Result<(), Error> {
        // Each format has its length before it, so a malformed one does not hide the next.
        let mut malformed = Ok(());
        let mut read_system = |system: &str, r: &mut Reader<'_>| {
            for _ in 0..r.u32("format count")? {
                check_length(self.tracepoints.len() + 1)?;
                match Tracepoint::parse(system, file(r, "format")?, self.endian, self.long_size) {
                    Ok(tracepoint) => self.tracepoints.push(tracepoint),
                    Err(cause) => malformed = Err(cause),
                }
            }
            Ok::<(), Error>(())
        };
        read_system(FTRACE, r)?;
        for _ in 0..r.u32("system count")? {
            read_system(&String::from_utf8_lossy(name(r, "system")?), r)?;
        }
        let length = r.u32("kallsyms")?;
        r.bytes(length.into(), "kallsyms")?;
        let length = r.u32("printk_formats")?;
        self.printk_formats = r.bytes(length.into(), "printk_formats")?.to_vec();
        malformed
    }

    /// The section. It has its own byte order, whatever the recording's is.
    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let out = &mut Encoder::new(&mut bytes, self.endian);
        out.bytes(MAGIC).bytes(VERSION).u8((self.endian == Endian::Big).into());
        out.u8(self.long_size).u32(self.page_size);
        write_file(&self.header_page, out.bytes(b"header_page\0"));
        write_file(&self.header_event, out.bytes(b"header_event\0"));

        let (ftrace, others): (Vec<_>, Vec<_>) =
            self.tracepoints.iter().partition(|tracepoint| tracepoint.system() == FTRACE);
        write_formats(&ftrace, out);
        let systems: Vec<_> = others.chunk_by(|a, b| a.system() == b.system()).collect();
        out.u32(systems.len() as u32);
        for tracepoints in systems {
            write_formats(tracepoints, out.bytes(tracepoints[0].system().as_bytes()).u8(0));
        }
        let no_kallsyms = 0;
        out.u32(no_kallsyms).u32(self.printk_formats.len() as u32).bytes(&self.printk_formats);
        bytes
    }
}

/// A 32-bit tool may record a 64-bit kernel, whose pages start with a `long` named `commit`.
fn kernel_long_size(header_page: &[u8]) -> Option<u8> {
    let text = String::from_utf8_lossy(header_page);
    let (_, after) = text.split_once(" commit;")?;
    field::property(after.lines().next()?, "size")
}

fn expect(r: &mut Reader<'_>, tag: &[u8], field: &'static str) -> Result<(), Error> {
    let found = r.bytes(tag.len() as u64, field)?;
    match found.iter().zip(tag).find(|(found, wanted)| found != wanted) {
        Some((&byte, _)) => Err(Error::Invalid { field, value: byte.into() }),
        None => Ok(()),
    }
}

fn name<'a>(r: &mut Reader<'a>, field: &'static str) -> Result<&'a [u8], Error> {
    let name = { *r }.string();
    if name.len() > LONGEST_NAME {
        return Err(Error::TooMany { items: "bytes of a name", limit: LONGEST_NAME });
    }
    r.bytes(name.len() as u64 + 1, field)?;
    Ok(name)
}

fn file<'a>(r: &mut Reader<'a>, field: &'static str) -> Result<&'a [u8], Error> {
    let length = r.u64(field)?;
    r.bytes(length, field)
}

fn write_file(text: &[u8], out: &mut Encoder<'_>) {
    out.u64(text.len() as u64).bytes(text);
}

fn write_formats(tracepoints: &[&Tracepoint], out: &mut Encoder<'_>) {
    out.u32(tracepoints.len() as u32);
    for tracepoint in tracepoints {
        write_file(tracepoint.format(), out);
    }
}
