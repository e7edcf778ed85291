//! The kernel's code as it lay in memory, which is read only once it is asked for.

use std::sync::{Arc, OnceLock};

use crate::{
    LinkAddress,
    elf::Elf,
    placement::Placement,
    text::{self, hex_number},
};

/// What `perf record --kcore` saves, less the symbols.
pub(crate) struct Image {
    /// Its segments are at run-time addresses.
    pub(crate) elf: Elf,
    /// The text of `/proc/modules`.
    pub(crate) modules: Vec<u8>,
}

pub(crate) struct LazyImage {
    image: OnceLock<Option<Image>>,
    load: Box<dyn Fn() -> Option<Image> + Send + Sync>,
}

impl LazyImage {
    pub(crate) fn new(load: impl Fn() -> Option<Image> + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { image: OnceLock::new(), load: Box::new(load) })
    }

    pub(crate) fn loaded(image: Image) -> Arc<Self> {
        Arc::new(Self { image: Some(image).into(), load: Box::new(|| None) })
    }
}

/// Where the code of the kernel, or of one module, may be had.
pub(crate) struct Kcore {
    /// The first that can be read is used.
    pub(crate) images: Vec<Arc<LazyImage>>,
    pub(crate) module: Option<Vec<u8>>,
}

impl Kcore {
    pub(crate) fn image(&self) -> Option<&Image> {
        self.images.iter().find_map(|it| it.image.get_or_init(&it.load).as_ref())
    }

    /// The file, if it has been read.
    pub(crate) fn loaded(&self) -> Option<&Elf> {
        self.images.iter().find_map(|it| Some(&it.image.get()?.as_ref()?.elf))
    }

    pub(crate) fn code(&self, placement: &Placement, address: LinkAddress) -> Option<&[u8]> {
        let image = self.image()?;
        let bias = match *placement {
            Placement::Bias(bias) => bias,
            Placement::ListedModule { maybe_same_boot: true, .. } => 0,
            Placement::MappingStart(start) => {
                module_start(&image.modules, self.module.as_ref()?)?.wrapping_sub(start.0)
            }
            _ => return None,
        };
        image.elf.loaded_bytes(address.0.wrapping_add(bias))
    }
}

fn module_start(modules: &[u8], wanted: &[u8]) -> Option<u64> {
    text::lines(modules).find_map(|mut line| {
        let [name, _size, _users, _dependents, _state, address] = [(); 6].map(|()| line.word());
        hex_number(address.strip_prefix(b"0x")?).filter(|&start| name == wanted && start != 0)
    })
}
