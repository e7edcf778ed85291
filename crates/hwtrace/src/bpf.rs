//! The code of BPF programs, from the BPF_PROG_INFO section that perf writes.
//!
//! Each entry is a `struct bpf_prog_info`, whose pointers have become offsets in the data after it.

use hwtrace_abi::Reader;
use hwtrace_data::{Feature, PerfData};
use rustc_hash::FxHashMap;

/// Offsets in `struct bpf_prog_info`.
const TAG: usize = 8;
const JITED_PROG_LEN: usize = 16;
const JITED_PROG_INSNS: usize = 24;
const NR_JITED_KSYMS: usize = 104;
const JITED_KSYMS: usize = 112;
const JITED_FUNC_LENS: usize = 120;
const PROG_TAGS: usize = 184;
/// The bits that say which arrays an entry has: the code, addresses and lengths; and the tags.
const NEEDED_ARRAYS: u64 = 1 << 0 | 1 << 3 | 1 << 4;
const TAGS_ARRAY: u64 = 1 << 8;

/// Each function's code, by its address and its tag, which is a hash of its program's source.
#[derive(Debug, Default)]
pub(crate) struct BpfCode(FxHashMap<(u64, u64), Box<[u8]>>);

impl BpfCode {
    /// Damage costs the programs from there on, which then have no code.
    pub(crate) fn read(data: &PerfData<'_>) -> Self {
        let mut code = Self::default();
        if let Some(mut section) = data.feature(Feature::BPF_PROG_INFO) {
            let count = section.u32("count").unwrap_or(0);
            (0..count).try_for_each(|_| code.read_program(&mut section));
        }
        code
    }

    fn read_program(&mut self, section: &mut Reader<'_>) -> Option<()> {
        let (info, data) = (section.u32("info_len").ok()?, section.u32("data_len").ok()?);
        let (arrays, endian) = (section.u64("arrays").ok()?, section.endian());
        let info = section.bytes(info.into(), "info").ok()?;
        let data = section.bytes(data.into(), "data").ok()?;
        if arrays & NEEDED_ARRAYS != NEEDED_ARRAYS {
            return Some(());
        }
        let field = |offset: usize| Some(Reader::new(info.get(offset..)?, endian));
        let array = |pointer| {
            let offset = usize::try_from(field(pointer)?.u64("offset").ok()?).ok()?;
            Some(Reader::new(data.get(offset..)?, endian))
        };
        let length = field(JITED_PROG_LEN)?.u32("length").ok()?;
        let code = array(JITED_PROG_INSNS)?.bytes(length.into(), "code").ok()?;
        let (mut code, mut lengths) = (Reader::new(code, endian), array(JITED_FUNC_LENS)?);
        let mut tags = if arrays & TAGS_ARRAY != 0 { array(PROG_TAGS)? } else { field(TAG)? };
        let mut addresses = array(JITED_KSYMS)?;
        for _ in 0..field(NR_JITED_KSYMS)?.u32("count").ok()? {
            let tag = u64::from_be_bytes(tags.bytes(8, "tag").ok()?.try_into().ok()?);
            let bytes = code.bytes(lengths.u32("length").ok()?.into(), "code").ok()?;
            self.0.insert((addresses.u64("address").ok()?, tag), bytes.into());
        }
        Some(())
    }

    /// The code of a function that the kernel calls `bpf_prog_TAG`, perhaps with a name after that.
    pub(crate) fn function(&self, address: u64, name: &str) -> Option<&[u8]> {
        let tag = u64::from_str_radix(name.strip_prefix("bpf_prog_")?.get(..16)?, 16).ok()?;
        self.0.get(&(address, tag)).map(|code| &**code)
    }
}
