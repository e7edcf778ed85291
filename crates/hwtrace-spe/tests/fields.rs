//! What addresses, operations, events and data sources mean.

use hwtrace_spe::*;

#[test]
fn code_addresses_regain_their_top_byte() {
    for (bits, address, el, non_secure) in [
        (0x8000_aaaa_0000_1000, 0x0000_aaaa_0000_1000, 0, true),
        (0xa0ff_8000_0000_1000, 0xffff_8000_0000_1000, 1, true),
        (0xc0ff_8000_0000_1000, 0xffff_8000_0000_1000, 2, true),
        // EL2 without VHE has low addresses, and a secure kernel has high ones.
        (0xc000_8000_0000_1000, 0x0000_8000_0000_1000, 2, true),
        (0x20ff_8000_0000_1000, 0xffff_8000_0000_1000, 1, false),
        (0x6000_0000_0400_0000, 0x0000_0000_0400_0000, 3, false),
    ] {
        let code = CodeAddress::from_bits(bits);
        assert_eq!((code.address(), code.el(), code.non_secure()), (address, el, non_secure));
        assert_eq!(CodeAddress::new(address, el).with_non_secure(non_secure), code);
    }
}

#[test]
fn data_addresses_lose_their_tag() {
    let user = DataAddress::new(0xffff_0000_0040).with_tag(0x2a);
    assert_eq!((user.bits(), user.tag()), (0x2a00_ffff_0000_0040, 0x2a));
    assert_eq!(user.address(), 0xffff_0000_0040);
    assert_eq!(DataAddress::new(0x00ff_0000_0000_0040).address(), 0xffff_0000_0000_0040);

    let physical = PhysicalAddress::new(0x1000).with_checked(true).with_tag(0xf9);
    assert_eq!((physical.bits(), physical.address()), (0xc900_0000_0000_1000, 0x1000));
    assert_eq!(physical.with_non_secure(false).bits(), 0x4900_0000_0000_1000);
}

#[test]
fn operations_name_their_details() {
    let raw = |class, payload| Operation::new(class, payload).unwrap();
    for (operation, kind, details) in [
        (Operation::OTHER, "other", ""),
        (Operation::LOAD, "load", "general-register"),
        (Operation::STORE, "store", "general-register"),
        (Operation::ATOMIC_LOAD, "load", "atomic"),
        (Operation::BRANCH, "branch", ""),
        (Operation::CONDITIONAL_BRANCH, "branch", "conditional"),
        (Operation::INDIRECT_BRANCH, "branch", "indirect"),
        (Operation::CALL, "branch", "call"),
        (Operation::RETURN, "branch", "indirect return"),
        (raw(0, 0x07), "other", "conditional simd floating-point"),
        (raw(0, 0x3e), "other", "sve floating-point predicated"),
        (raw(0, 0x8c), "other", "sme"),
        (raw(1, 0x05), "store", "simd-fp"),
        (raw(1, 0x1b), "store", "exclusive acquire-release"),
        (raw(1, 0xbc), "load", "sve predicated gather-scatter"),
    ] {
        assert_eq!(kind.parse(), Ok(operation.kind()));
        assert_eq!(operation.details().map(|it| it.name()).collect::<Vec<_>>().join(" "), details);
    }
    assert_eq!((raw(1, 0xbc).vector_length(), raw(1, 0xbc).tile_size()), (Some(256), None));
    assert_eq!((raw(0, 0x8c).vector_length(), raw(0, 0x8c).tile_size()), (None, Some(256)));
    assert_eq!(Operation::new(3, 0), None);
    assert!("Load".parse::<OperationKind>().is_err());
}

#[test]
fn every_event_has_a_name_that_finds_it() {
    for (constant, flag) in Events::all().iter_names() {
        let name = constant.to_lowercase().replace('_', "-");
        assert!(flag.names().eq([&*name]));
        assert_eq!(Events::named(&name), Some(flag));
    }
    assert_eq!(Events::named("RETIRED"), None);

    let events = Events::from_bits_retain(1 << 48 | 0x10c2);
    assert!(events.names().eq(["retired", "not-taken", "mispredicted"]));
    assert_eq!(events.names_for(Some(Midr::NEOVERSE_N1)).last(), Some("late-prefetch"));
}

fn sources(midr: Midr) -> String {
    let codes = (0..0x200).chain([1 << 16, 1 << 32]);
    let known = codes.filter_map(|code| Some(format!("{code}={}", DataSource(code).decode(midr)?)));
    known.collect::<Vec<_>>().join(" ")
}

#[test]
fn data_sources_depend_on_the_core() {
    let common = "0=l1 8=l2 9=peer-core 10=local-cluster 11=system-cache 12=peer-cluster \
                  13=remote 14=dram";
    for midr in [Midr(0x413f_d0c1), Midr::NEOVERSE_V2, Midr::new(0x41, 0xd85), Midr(0x4e0f_0100)] {
        assert_eq!(sources(midr), common);
    }
    assert_eq!(sources(Midr::AMPERE_ONE), "0=peer-core 3=system-cache 5=remote 7=dram 8=l1 9=l2");
    assert_eq!(
        sources(Midr::HIP12),
        "0=peer-core 1=peer-core 2=system-cache 3=system-cache 4=peer-cluster 5=peer-cluster \
         6=remote 7=remote 8=dram 9=remote 13=io 16=l2 17=l2 18=l1"
    );
}

#[test]
fn other_cores_have_no_sources() {
    let wrong_architecture = Midr(0x4130_d0c1);
    for midr in [Midr(0), Midr::new(0xc0, 0xac3), Midr::new(0x48, 0xd0c), wrong_architecture] {
        assert_eq!(sources(midr), "");
    }
    assert_eq!(wrong_architecture.name(), None);
    assert_eq!(Midr(0x413f_d0c1).name(), Some("Neoverse N1"));
}
