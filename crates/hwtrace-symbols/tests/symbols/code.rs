//! Code bytes and architectures.

use hwtrace_regs::Arch;
use hwtrace_symbols::{Binary, Find, Finder, KernelIdentity, LinkAddress, Mapping, Request};
use hwtrace_testkit::elf::{Contents, ElfBuilder, Layout, Machine};

use crate::support::*;

const TEXT: u64 = 0xffff_ffff_9000_1000;

#[test]
fn code_runs_to_the_end_of_its_segment() {
    for layout in [Layout::Gnu, Layout::Joined, Layout::Lld] {
        let elf = x86().layout(layout).code("f", &[7; 16]).zeroed_variable("z", 8).build();
        let (binary, f) = (load(&elf), elf.address("f"));
        assert_eq!(binary.code(LinkAddress(f + 3)), Some(&[7; 13][..]));
        for absent in [0, f + 16, elf.address("z"), u64::MAX] {
            assert_eq!(binary.code(LinkAddress(absent)), None);
        }
    }
}

#[test]
fn all_code_is_the_executable_segments_at_their_addresses() {
    for layout in [Layout::Gnu, Layout::Lld] {
        let elf = x86().layout(layout).code("f", &[7; 16]).variable("v", 8).build();
        assert_eq!(load(&elf).all_code(), [(LinkAddress(elf.address("f")), &[7; 16][..])]);
    }
    assert_eq!(Binary::from_perf_map("10 10 f\n").all_code(), []);
}

#[test]
fn debug_files_modules_and_lists_have_no_code() {
    let builder = x86().code("f", &[7; 16]);
    for elf in [builder.clone().contents(Contents::DebugOnly), builder.relocatable()] {
        let elf = elf.build();
        assert_eq!(load(&elf).code(LinkAddress(elf.address("f"))), None);
    }
    let list = Binary::from_perf_map("10 10 f\n");
    assert_eq!((list.code(LinkAddress(0x10)), list.arch()), (None, None));
}

#[test]
fn the_architecture_is_the_files() {
    use Arch::*;
    let found = Machine::ALL.map(|machine| load(&ElfBuilder::new(machine).build()).arch());
    assert_eq!(found, [X86_64, X86, Aarch64, Arm, Riscv64, S390x, PowerPc].map(Some));
}

fn kcore_dir() -> (Tree, Finder) {
    let tree = Tree::new();
    let kcore = x86().base(TEXT - 0x1000).code("kernel", &[1; 16]).code("module", &[2; 16]);
    tree.put("kcore_dir/kcore", kcore.build().bytes());
    let kallsyms = format!("{TEXT:x} T _text\n{:x} t probe\t[snd]\n", TEXT + 16);
    tree.put("kcore_dir/kallsyms", kallsyms);
    let finder = tree.as_symfs().kcore_dir(tree.path("kcore_dir"));
    (tree, finder)
}

/// The symbol and the first byte of code at a run-time address.
fn look(binary: &Binary, address: u64) -> (Option<&str>, Option<u8>) {
    let address = binary.link_address(Mapping::new(address, 16, 0), address).unwrap();
    (name_at(binary, address.0), binary.code(address).map(|code| code[0]))
}

#[test]
fn a_kcore_directory_serves_the_kernel_and_its_modules() {
    let (_tree, finder) = kcore_dir();
    let find = |request| finder.find(&request).unwrap();
    assert_eq!(look(&find(Request::kernel()), TEXT), (Some("_text"), Some(1)));
    assert_eq!(look(&find(Request::module(b"[snd]")), TEXT + 16), (Some("probe"), Some(2)));
    assert_eq!(look(&find(Request::module(b"[unlisted]")), TEXT + 16), (None, Some(2)));
    assert_eq!(find(Request::kernel()).arch(), Some(Arch::X86_64));
}

#[test]
fn a_vmlinux_names_the_code_of_a_kcore() {
    let (tree, finder) = kcore_dir();
    let vmlinux = x86().base(0xffff_ffff_8100_0000).label("_text").code("start", &[9; 16]);
    let finder = finder.vmlinux(tree.put("vmlinux", vmlinux.build().bytes()));
    let request = Request::kernel().kernel_identity(KernelIdentity::new().anchor("_text", TEXT));
    assert_eq!(look(&finder.find(&request).unwrap(), TEXT), (Some("start"), Some(1)));
}

#[test]
fn half_a_kcore_directory_is_still_used() {
    for (damaged, left) in [("kcore", (Some("_text"), None)), ("kallsyms", (None, Some(1)))] {
        let (tree, finder) = kcore_dir();
        tree.put(&format!("kcore_dir/{damaged}"), "junk");
        assert_eq!(look(&finder.find(&Request::kernel()).unwrap(), TEXT), left);
    }
}

#[test]
fn every_segment_of_a_large_image_has_its_code() {
    const COUNT: u64 = 1000;
    let (code, address) = (64 + 56 * COUNT, |index| (COUNT - index) << 16);
    let mut image = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x02\0\x3e\0\x01\0\0\0".to_vec();
    image.extend([0u64, 64, 0].map(u64::to_le_bytes).concat());
    image.extend([0, 0, 64, 56, COUNT as u16, 64, 0, 0].map(u16::to_le_bytes).concat());
    for index in 0..COUNT {
        let header = [5 << 32 | 1, code + 8 * index, address(index), 0, 8, 8, 1];
        image.extend(header.map(u64::to_le_bytes).concat());
    }
    image.extend((0..COUNT).flat_map(u64::to_le_bytes));

    let binary = Binary::from_elf(image).unwrap();
    for index in 0..COUNT {
        assert_eq!(binary.code(LinkAddress(address(index))), Some(&index.to_le_bytes()[..]));
        assert_eq!(binary.code(LinkAddress(address(index) + 8)), None);
    }
}
