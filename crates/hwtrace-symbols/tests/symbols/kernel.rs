//! The kernel, from a vmlinux or from kallsyms.

use hwtrace_symbols::{Binary, ErrorKind, Find, KernelIdentity, Mapping, Request};
use hwtrace_testkit::elf::Elf;

use crate::support::*;

pub(crate) const TEXT: u64 = 0xffff_ffff_8100_0000;
pub(crate) const SLIDE: u64 = 0x1a0_0000;
pub(crate) const KALLSYMS: &str = "\
0000000000000000 A fixed_percpu_data
0000000000001000 A cpu_debug_store
ffffffff81000000 T _text
ffffffff81000000 T startup_64
ffffffff81000040 t schedule_local
ffffffff81000040 T schedule
ffffffff81000050 t $x
ffffffff81000080 T _etext
ffffffff81200000 D jiffies
ffffffff81200008 B _end
ffffffffc0002040 t xfs_write\t[xfs]
ffffffffc0002000 t xfs_read\t[xfs]
ffffffffc0001000 t snd_pcm_open\t[snd_pcm]
ffffffffc0100000 t bpf_prog_6deef7357e7b4530_filter\t[bpf]
";

fn vmlinux(id: u8) -> Elf {
    let builder = x86().base(TEXT - 0x1000).build_id(&[id; 20]);
    builder.label("_text").function("startup_64", 0x40).function("schedule", 0x40).build()
}

pub(crate) fn identity(slide: u64) -> KernelIdentity<'static> {
    KernelIdentity::new().build_id(id(1)).release(Some(RELEASE)).anchor("_text", TEXT + slide)
}

fn request(identity: KernelIdentity<'_>) -> Request<'_> {
    Request::kernel().kernel_identity(identity)
}

fn at(binary: &Binary, address: u64) -> Option<(&str, u64)> {
    resolve(binary, Mapping::new(0, 1, 0xbad), address)
}

#[test]
fn finds_a_vmlinux_and_moves_it_to_the_anchor() {
    for place in [
        "vmlinux".into(),
        "boot/vmlinux".into(),
        format!("boot/vmlinux-{RELEASE}"),
        format!("usr/lib/debug/boot/vmlinux-{RELEASE}"),
        format!("lib/modules/{RELEASE}/build/vmlinux"),
        format!("usr/lib/debug/lib/modules/{RELEASE}/vmlinux"),
        format!(".debug/{}/elf", id_path(1)),
        format!("usr/lib/debug/{}.debug", id_path(1)),
    ] {
        for finder in [Tree::as_symfs, Tree::as_host] {
            let tree = Tree::new();
            tree.put(&place, vmlinux(1).bytes());
            let binary = finder(&tree).find(&request(identity(SLIDE))).unwrap();
            assert_eq!(at(&binary, TEXT + SLIDE), Some(("startup_64", 0)));
            assert_eq!(at(&binary, TEXT + SLIDE + 0x44), Some(("schedule", 4)));

            tree.put(&place, vmlinux(2).bytes());
            let error = finder(&tree).find(&request(identity(SLIDE))).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::WrongBuildId);
        }
    }
}

#[test]
fn an_anchor_at_zero_is_unknown() {
    let binary = load(&vmlinux(1)).for_kernel(&identity(0).anchor("_text", 0)).unwrap();
    assert_eq!(at(&binary, TEXT + 0x40), Some(("schedule", 0)));
}

#[test]
fn reads_kallsyms_with_modules_and_bpf() {
    for text in [KALLSYMS.into(), KALLSYMS.replace('\n', "\r\n")] {
        let binary = Binary::from_kallsyms(text).unwrap().for_kernel(&identity(0)).unwrap();
        for (address, expected) in [
            (0x40_0000, None),
            (TEXT + 0x3f, Some(("startup_64", 0x3f))),
            (TEXT + 0x7f, Some(("schedule", 0x3f))),
            (TEXT + 0x80, None),
            (TEXT + 0x20_0007, Some(("jiffies", 7))),
            (TEXT + 0x20_0008, None),
            (0xffff_ffff_c000_1fff, Some(("snd_pcm_open", 0xfff))),
            (0xffff_ffff_c000_2044, Some(("xfs_write", 4))),
            (0xffff_ffff_c008_0000, None),
            (0xffff_ffff_c010_0010, Some(("bpf_prog_6deef7357e7b4530_filter", 0x10))),
        ] {
            assert_eq!(at(&binary, address), expected, "{address:#x}");
        }
    }
}

#[test]
fn a_kallsyms_from_another_boot_answers_for_the_kernel_alone() {
    let tree = Tree::new();
    tree.put(&format!(".debug/{}/kallsyms", id_path(1)), KALLSYMS);
    let binary = tree.as_symfs().find(&request(identity(SLIDE))).unwrap();
    assert_eq!(at(&binary, TEXT + SLIDE + 0x40), Some(("schedule", 0)));
    assert_eq!(at(&binary, 0xffff_ffff_c000_2000), None);
    assert_eq!(at(&binary, 0xffff_ffff_c000_2000 + SLIDE), None);
}

#[test]
fn never_uses_the_hosts_kernel_for_another_machine() {
    let vmlinux = vmlinux(1);
    let boot = format!("boot/vmlinux-{RELEASE}");
    for (place, contents) in [("proc/kallsyms", KALLSYMS.as_bytes()), (&boot, vmlinux.bytes())] {
        let host = Tree::running_kernel(1);
        host.put(place, contents);
        for (recorded, here, expected) in
            [(id(1), false, true), (id(2), true, false), (None, false, false), (None, true, true)]
        {
            let request = request(identity(0).build_id(recorded)).recorded_here(here);
            assert_eq!(host.as_host().find(&request).is_ok(), expected, "{place} {request:?}");
            assert!(host.as_host().symfs(host.path("symfs")).find(&request).is_err());
        }
    }
}

#[test]
fn without_an_anchor_the_hosts_kallsyms_beats_its_vmlinux() {
    let host = Tree::running_kernel(1);
    let (image, list) =
        (host.put("vmlinux", vmlinux(1).bytes()), host.put("proc/kallsyms", KALLSYMS));
    let find = |request| host.as_host().find(&request).unwrap();
    assert_eq!(find(request(identity(0))).path(), Some(&*image));
    assert_eq!(find(Request::kernel().build_id(id(1))).path(), Some(&*list));
}

#[test]
fn hidden_addresses_name_kptr_restrict() {
    for text in ["0000000000000000 T _text\n0000000000000000 t a\t[m]\n", "  (null) T _text\n"] {
        let host = Tree::running_kernel(1);
        host.put("proc/kallsyms", text);
        host.put("boot/vmlinux", vmlinux(2).bytes());
        let error = host.as_host().find(&request(identity(0))).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::HiddenAddresses);
        assert!(error.to_string().contains("kptr_restrict"), "{error}");
    }
}

#[test]
fn a_given_file_wins_and_never_falls_back() {
    let tree = Tree::new();
    tree.put("vmlinux", vmlinux(1).bytes());
    let (image, list) = (tree.put("image", vmlinux(1).bytes()), tree.put("list", KALLSYMS));
    let (other, absent) = (tree.put("other", vmlinux(2).bytes()), tree.path("absent"));
    let (finder, good) = (|| tree.as_symfs(), identity(SLIDE));
    assert_eq!(finder().vmlinux(&image).find(&request(good)).unwrap().path(), Some(&*image));
    assert_eq!(finder().kallsyms(&list).find(&request(good)).unwrap().path(), Some(&*list));

    let unknown_anchor = good.anchor("_stext", TEXT);
    for (finder, identity, path, kind) in [
        (finder().vmlinux(&absent), good, &absent, ErrorKind::NotFound),
        (finder().vmlinux(&other), good, &other, ErrorKind::WrongBuildId),
        (finder().vmlinux(&list), good, &list, ErrorKind::Malformed),
        (finder().vmlinux(&image), unknown_anchor, &image, ErrorKind::WrongBuildId),
        (finder().vmlinux(&image).kallsyms(&absent), good, &absent, ErrorKind::NotFound),
        (finder().kallsyms(&image), good, &image, ErrorKind::Malformed),
        (finder().kallsyms(&list), unknown_anchor, &list, ErrorKind::WrongBuildId),
        (finder().kallsyms(&list), identity(0x48), &list, ErrorKind::WrongBuildId),
    ] {
        let error = finder.find(&request(identity)).unwrap_err();
        assert_eq!((error.kind(), error.path()), (kind, Some(&**path)), "{error}");
    }
}
