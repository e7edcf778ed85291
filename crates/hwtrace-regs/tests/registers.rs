//! The tables against the kernel's headers and the processors' ABIs.

use hwtrace_regs::{Arch, Class, InvalidMask, Mask, Registers, Width};
use proptest::prelude::*;

#[test]
fn masks_and_key_registers_are_the_kernels() {
    let cases = [
        (Arch::X86, 0xffff, [8, 7], Some(6), None),
        (Arch::X86_64, 0xff_0fff, [8, 7], Some(6), None),
        (Arch::Arm, 0xffff, [15, 13], Some(11), Some(14)),
        (Arch::Aarch64, 0x1_ffff_ffff, [32, 31], Some(29), Some(30)),
        (Arch::Riscv32, 0xffff_ffff, [0, 2], Some(8), Some(1)),
        (Arch::Riscv64, 0xffff_ffff, [0, 2], Some(8), Some(1)),
        (Arch::PowerPc64, 0x1fff_ffff_ffff, [32, 1], None, Some(36)),
        (Arch::S390x, 0x3_ffff_ffff, [33, 15], None, Some(14)),
        (Arch::LoongArch64, 0xffff_ffff, [0, 3], Some(22), Some(1)),
        // Sampling 26 and 27 makes the kernel warn.
        (Arch::Mips64, 0xf3ff_ffff, [0, 29], Some(30), Some(31)),
    ];
    for (arch, mask, pc_and_sp, fp, link) in cases {
        assert_eq!(arch.unwind_mask().validate(arch), Ok(Mask(mask)), "{arch}");
        assert_eq!([arch.pc().index(), arch.sp().index()], pc_and_sp, "{arch}");
        assert_eq!(
            [arch.fp(), arch.return_address()].map(|it| it.map(|it| it.index())),
            [fp, link]
        );
    }
}

#[test]
fn names_have_their_indices_and_dwarf_numbers() {
    let cases = [
        (Arch::X86_64, "CX", 2, Some(2)),
        (Arch::X86, "cx", 2, Some(1)),
        (Arch::X86, "sp", 7, Some(4)),
        (Arch::X86_64, "R15", 23, Some(15)),
        (Arch::X86_64, "XMM15", 62, Some(32)),
        (Arch::X86, "xmm8", 48, None),
        (Arch::Arm, "ip", 12, Some(12)),
        (Arch::Aarch64, "vg", 46, Some(46)),
        (Arch::Riscv64, "pc", 0, None),
        (Arch::Riscv64, "s2", 18, Some(18)),
        (Arch::PowerPc64, "link", 36, Some(65)),
        (Arch::PowerPc64, "siar", 58, None),
        (Arch::S390x, "FP1", 17, Some(20)),
        (Arch::LoongArch64, "%r22", 22, Some(22)),
        (Arch::Mips, "$28", 28, Some(28)),
    ];
    for (arch, name, index, dwarf) in cases {
        let register = arch.register_named(name).unwrap();
        assert_eq!((register.index(), register.dwarf()), (index, dwarf), "{arch} {name}");
    }
    assert_eq!(Arch::Riscv64.register_by_dwarf(0), None);
}

#[test]
fn every_way_to_find_a_register_finds_the_same_one() {
    for &arch in Arch::ALL {
        assert!(arch.registers().map(|it| it.index()).is_sorted_by(|a, b| a < b));
        for register in arch.registers() {
            assert_eq!(arch.register_at(register.index()), Some(register));
            assert_eq!(arch.register_named(register.name()), Some(register));
            assert!(register.dwarf().is_none_or(|it| arch.register_by_dwarf(it) == Some(register)));
        }
    }
}

#[test]
fn architectures_parse_from_all_their_spellings() {
    let cases = [
        ("AMD64", Arch::X86_64),
        ("i686", Arch::X86),
        ("arm64", Arch::Aarch64),
        ("aarch64_be", Arch::Aarch64),
        ("armv7l", Arch::Arm),
        ("riscv64gc", Arch::Riscv64),
        ("ppc64le", Arch::PowerPc64),
        ("loong64", Arch::LoongArch64),
        ("mips64el", Arch::Mips64),
    ];
    for (name, arch) in cases.into_iter().chain(Arch::ALL.iter().map(|&it| (it.name(), it))) {
        assert_eq!(name.parse(), Ok(arch));
    }
    assert!("vax".parse::<Arch>().unwrap_err().to_string().contains("`vax`"));
    assert_eq!(Arch::from_elf(243, Width::Bits32), Some(Arch::Riscv32));
}

#[test]
fn a_mask_is_refused_with_its_bits_named() {
    assert_eq!(Mask::parse(Arch::Arm, " ,"), Err(InvalidMask::Empty));
    let said = |error: InvalidMask| error.to_string();
    assert_eq!(
        said(Mask::parse(Arch::X86_64, "ax,ds,gs").unwrap_err()),
        "x86_64 kernels do not sample ds,gs (mask 0x9000)"
    );
    assert!(said(Mask(1 << 40 | 1).validate(Arch::Riscv64).unwrap_err()).contains("bit40"));
    assert!(
        said(Mask::parse(Arch::Riscv64, "pc,x0").unwrap_err())
            .contains("`x0`; the known ones are: pc ra sp")
    );
}

#[test]
fn a_32_bit_sample_loses_its_upper_halves_but_not_in_vectors() {
    let mask = Mask::parse(Arch::X86_64, "sp,xmm1").unwrap();
    let registers = Registers::new(Arch::X86_64, mask, Width::Bits32, [!0xf, u64::MAX, 2]);
    let xmm1 = Arch::X86_64.register_named("xmm1").unwrap();
    assert_eq!(
        (registers.sp(), registers.pc(), registers.task_arch()),
        (Some(0xffff_fff0), None, Arch::X86)
    );
    assert_eq!((registers.get_wide(xmm1), xmm1.class()), (Some((3 << 64) - 1), Class::Vector));
}

proptest! {
    #[test]
    fn lists_print_and_parse_back(arch in prop::sample::select(Arch::ALL), bits: u64) {
        let mask: Mask = (Mask(bits) & arch.accepted_mask()).registers(arch).collect();
        prop_assert_eq!(Mask::parse(arch, &mask.display(arch).to_string()), mask.validate(arch));
    }

    #[test]
    fn a_value_lies_after_one_word_for_each_lower_bit(bits: u64, words in 0..70u64) {
        let registers = Registers::new(Arch::PowerPc64, Mask(bits), Width::Bits64, 0..words);
        for register in Arch::PowerPc64.registers() {
            let below = u64::from((bits & (register.mask().0 - 1)).count_ones());
            let is_there = Mask(bits).contains(register) && below < words;
            prop_assert_eq!(registers.get(register), is_there.then_some(below));
        }
    }
}
