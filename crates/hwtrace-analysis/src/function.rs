//! A function in its binary, wherever processes have loaded that.

use std::borrow::Borrow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::AddAssign;

use hwtrace::symbols::{Binary, Frame, LinkAddress};
use hwtrace::{Address, Location, Recording};

use crate::site::Ignored;

/// A function, as a key.
///
/// Functions are equal if they have the same binary, name and link address, in any process. So two
/// `static` functions of one name differ. They sort by binary and name.
///
/// Where there is no symbol, each instruction is a function of its own, until
/// [`whole_binary`](Self::whole_binary) joins them. The default stands for unmapped code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Function<'r> {
    dso: Option<&'r str>,
    symbol: Option<&'r str>,
    /// The symbol's link address, or else the offset in the binary. Generated code moves, and has none.
    address: Option<u64>,
    /// One of the binaries that were mapped under that name.
    binary: Ignored<Option<BinaryRef<'r>>>,
}

/// A binary's caches take no part in a key. As a trait object, it hides them from clippy's
/// `mutable_key_type`, which would warn at every user's map of functions.
#[derive(Clone, Copy)]
struct BinaryRef<'r>(&'r (dyn Borrow<Binary> + Sync));

impl fmt::Debug for BinaryRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Binary::fmt(self.0.borrow(), f)
    }
}

impl<'r> Function<'r> {
    /// The function that holds an instruction. Calls that were inlined into it are part of it.
    pub fn at(recording: &'r Recording<'r>, ip: Option<Address>) -> Self {
        Self::located(recording, ip, recording.locate(ip))
    }

    /// The same, for a caller that has already asked [`Recording::locate`].
    pub fn located(
        recording: &Recording<'_>,
        ip: Option<Address>,
        location: Option<Location<'r>>,
    ) -> Self {
        let Some(location) = location else { return Self::default() };
        let (file, symbol) = (location.file(), location.symbol());
        let address = match symbol {
            _ if file.kind().is_generated() => None,
            Some(symbol) => Some(symbol.address().0),
            None => recording.dso_offset(ip),
        };
        Self {
            dso: Some(file.name()),
            symbol: symbol.map(|it| it.name()),
            address,
            binary: Ignored(location.binary().map(|binary| BinaryRef(binary))),
        }
    }

    /// The path of its binary, as recorded.
    pub fn dso(&self) -> Option<&'r str> {
        self.dso
    }

    /// Its demangled name.
    pub fn symbol(&self) -> Option<&'r str> {
        self.symbol
    }

    /// Where its symbol starts. Generated code moves, and has no such address.
    pub fn link_address(&self) -> Option<LinkAddress> {
        self.symbol.and(self.address).map(LinkAddress)
    }

    /// Where in its binary it lies, if it has no symbol.
    pub fn dso_offset(&self) -> Option<u64> {
        self.address.filter(|_| self.symbol.is_none())
    }

    /// Its binary, if that was found.
    pub fn binary(&self) -> Option<&'r Binary> {
        Some(self.binary.0?.0.borrow())
    }

    /// The source line of its first instruction. It reads the binary's DWARF.
    pub fn source(&self) -> Option<Frame> {
        self.binary()?.frames(self.link_address()?).pop()
    }

    /// Itself if it has a symbol, and otherwise one key for all its binary's unnamed code.
    #[must_use]
    pub fn whole_binary(self) -> Self {
        Self { address: self.symbol.and(self.address), ..self }
    }
}

/// Makes one row of each binary's unnamed code in each group, at the offset that weighs most.
///
/// A row for each instruction would hide how much of the profile a stripped binary has.
pub(crate) fn join_unnamed<'r, G: Ord + Copy, T: Default + AddAssign>(
    counts: impl IntoIterator<Item = ((G, Function<'r>), T)>,
    weight: impl Fn(&T) -> u64,
) -> Vec<((G, Function<'r>), T)> {
    let (mut rows, mut binaries) = (Vec::new(), BTreeMap::new());
    for (key @ (group, function), totals) in counts {
        if function.symbol.is_some() {
            rows.push((key, totals));
            continue;
        }
        let order = (Reverse(weight(&totals)), function.address);
        let (least, row) =
            binaries.entry((group, function.dso)).or_insert((order, (key, T::default())));
        if order < *least {
            (*least, row.0) = (order, key);
        }
        row.1 += totals;
    }
    rows.extend(binaries.into_values().map(|(_, row)| row));
    rows
}
