//! The static data at an address.

use std::hash::{Hash, Hasher};

use hwtrace::symbols::{Binary, LinkAddress};
use hwtrace::{Address, FileKind, MappedFile, Recording, Symbol};

use crate::cache::Cache;

const CODE_PAGE: u64 = 4096;
const RECENT_BITS: u32 = 10;

/// A global or `static` variable, as a key. With no name, it is all other data of one mapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Variable<'r> {
    /// Its demangled name.
    pub name: Option<&'r str>,
    /// The path of its binary, or the name of a mapping such as `[heap]`, if that was recorded.
    pub dso: Option<&'r str>,
    /// Where it starts, which tells it from another of its name.
    pub link_address: Option<LinkAddress>,
}

/// What lies at a data address. Unlike a [`Variable`], it compares with no look at a name.
#[derive(Clone, Copy, Default)]
pub(crate) struct DataSymbol<'r> {
    pub(crate) file: Option<&'r MappedFile>,
    pub(crate) symbol: Option<Symbol<'r>>,
    /// The distance from the symbol's start, which takes no part in comparisons.
    pub(crate) offset: u64,
}

impl<'r> DataSymbol<'r> {
    /// It is sought in the mapping that holds it, and then in `image`.
    pub(crate) fn at(
        recording: &'r Recording<'_>,
        address: Address,
        image: Option<Image<'r>>,
    ) -> Self {
        let place = recording.locate(address);
        let mapped = Self {
            file: place.map(|it| it.file()),
            symbol: place.and_then(|it| it.symbol()),
            offset: place.and_then(|it| it.offset()).unwrap_or(0),
        };
        if mapped.symbol.is_some() {
            return mapped;
        }
        image.and_then(|it| it.data(address)).unwrap_or(mapped)
    }
}

impl PartialEq for DataSymbol<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.symbol == other.symbol
            && self.file.map(MappedFile::id) == other.file.map(MappedFile::id)
    }
}

impl Eq for DataSymbol<'_> {}

impl Hash for DataSymbol<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.symbol, self.file.map(MappedFile::id)).hash(state);
    }
}

impl<'r> From<DataSymbol<'r>> for Variable<'r> {
    fn from(DataSymbol { file, symbol, .. }: DataSymbol<'r>) -> Self {
        Self {
            name: symbol.map(|it| it.name()),
            dso: file.map(MappedFile::name),
            link_address: symbol.map(|it| it.address()),
        }
    }
}

/// A binary as it was loaded.
///
/// Mappings of data are seldom recorded, and most of `.bss` is anonymous memory. But a binary's data
/// lies as far from its link addresses as its code does, so an instruction places the variables too.
#[derive(Clone, Copy)]
pub(crate) struct Image<'r> {
    pub(crate) file: &'r MappedFile,
    binary: &'r Binary,
    bias: u64,
}

impl<'r> Image<'r> {
    /// The program or library that holds an instruction.
    pub(crate) fn of(recording: &'r Recording<'_>, ip: Address) -> Option<Self> {
        let code = recording.locate(ip).filter(|code| code.file().kind() == FileKind::User)?;
        let bias = ip.value().wrapping_sub(code.link_address()?.0);
        Some(Self { file: code.file(), binary: code.binary()?, bias })
    }

    pub(crate) fn data(self, address: Address) -> Option<DataSymbol<'r>> {
        let address = address.value().wrapping_sub(self.bias);
        let symbol = self.binary.symbol(LinkAddress(address))?;
        let offset = address.wrapping_sub(symbol.address().0);
        Some(DataSymbol { file: Some(self.file), symbol: Some(symbol), offset })
    }
}

/// A data address, and the page of the code that touched it.
type Lookup = (Address, Option<Address>);

/// One thread's cache of look-ups.
pub(super) struct Variables<'r> {
    recording: &'r Recording<'r>,
    /// By page of code.
    images: Cache<Address, Option<Image<'r>>>,
    /// By the lookup's hash. Static data is touched again and again.
    recent: Vec<(Option<Lookup>, DataSymbol<'r>)>,
}

impl<'r> Variables<'r> {
    pub(super) fn new(recording: &'r Recording<'r>) -> Self {
        Self { recording, images: Cache::new(), recent: vec![Default::default(); 1 << RECENT_BITS] }
    }

    #[inline]
    pub(super) fn at(&mut self, address: Address, ip: Option<Address>) -> DataSymbol<'r> {
        let page = ip.map(|ip| ip.with_value(ip.value() & !(CODE_PAGE - 1)));
        let hash =
            (address.value() ^ page.map_or(0, Address::value)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let (key, data) = &mut self.recent[(hash >> (u64::BITS - RECENT_BITS)) as usize];
        if *key != Some((address, page)) {
            let find = |(ip, page)| self.images.memo(page, |_| Image::of(self.recording, ip));
            let image = ip.zip(page).and_then(find);
            (*key, *data) = (Some((address, page)), DataSymbol::at(self.recording, address, image));
        }
        *data
    }
}
