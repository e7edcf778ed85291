//! Our numbers and offsets against bindings generated from the kernel's header.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::mem::offset_of;

use hwtrace_abi::*;
use perf_event_open_sys::bindings::*;

#[test]
fn record_types() {
    macro_rules! check {
        ($($name:ident)*) => {$(
            assert_eq!(format!("PERF_RECORD_{}", RecordType($name)), stringify!($name));
        )*};
    }
    check!(PERF_RECORD_MMAP PERF_RECORD_LOST PERF_RECORD_COMM PERF_RECORD_EXIT PERF_RECORD_THROTTLE
        PERF_RECORD_UNTHROTTLE PERF_RECORD_FORK PERF_RECORD_READ PERF_RECORD_SAMPLE
        PERF_RECORD_MMAP2 PERF_RECORD_AUX PERF_RECORD_ITRACE_START PERF_RECORD_LOST_SAMPLES
        PERF_RECORD_SWITCH PERF_RECORD_SWITCH_CPU_WIDE PERF_RECORD_NAMESPACES PERF_RECORD_KSYMBOL
        PERF_RECORD_BPF_EVENT PERF_RECORD_CGROUP PERF_RECORD_TEXT_POKE
        PERF_RECORD_AUX_OUTPUT_HW_ID PERF_RECORD_CALLCHAIN_DEFERRED);
}

#[test]
fn flag_sets() {
    macro_rules! check {
        ($type:ty, $prefix:literal; $($name:ident)*) => {$(
            let ours = <$type>::from_name(&stringify!($name)[$prefix.len()..]);
            assert_eq!(ours.map(|flag| flag.bits()), Some($name.into()), stringify!($name));
        )*};
    }
    check!(SampleType, "PERF_SAMPLE_"; PERF_SAMPLE_IP PERF_SAMPLE_TID PERF_SAMPLE_TIME
        PERF_SAMPLE_ADDR PERF_SAMPLE_READ PERF_SAMPLE_CALLCHAIN PERF_SAMPLE_ID PERF_SAMPLE_CPU
        PERF_SAMPLE_PERIOD PERF_SAMPLE_STREAM_ID PERF_SAMPLE_RAW PERF_SAMPLE_BRANCH_STACK
        PERF_SAMPLE_REGS_USER PERF_SAMPLE_STACK_USER PERF_SAMPLE_WEIGHT PERF_SAMPLE_DATA_SRC
        PERF_SAMPLE_IDENTIFIER PERF_SAMPLE_TRANSACTION PERF_SAMPLE_REGS_INTR PERF_SAMPLE_PHYS_ADDR
        PERF_SAMPLE_AUX PERF_SAMPLE_CGROUP PERF_SAMPLE_DATA_PAGE_SIZE PERF_SAMPLE_CODE_PAGE_SIZE
        PERF_SAMPLE_WEIGHT_STRUCT);
    check!(ReadFormat, "PERF_FORMAT_"; PERF_FORMAT_TOTAL_TIME_ENABLED
        PERF_FORMAT_TOTAL_TIME_RUNNING PERF_FORMAT_ID PERF_FORMAT_GROUP PERF_FORMAT_LOST);
    check!(BranchSampleType, "PERF_SAMPLE_BRANCH_"; PERF_SAMPLE_BRANCH_USER
        PERF_SAMPLE_BRANCH_KERNEL PERF_SAMPLE_BRANCH_HV PERF_SAMPLE_BRANCH_ANY
        PERF_SAMPLE_BRANCH_ANY_CALL PERF_SAMPLE_BRANCH_ANY_RETURN PERF_SAMPLE_BRANCH_IND_CALL
        PERF_SAMPLE_BRANCH_ABORT_TX PERF_SAMPLE_BRANCH_IN_TX PERF_SAMPLE_BRANCH_NO_TX
        PERF_SAMPLE_BRANCH_COND PERF_SAMPLE_BRANCH_CALL_STACK PERF_SAMPLE_BRANCH_IND_JUMP
        PERF_SAMPLE_BRANCH_CALL PERF_SAMPLE_BRANCH_NO_FLAGS PERF_SAMPLE_BRANCH_NO_CYCLES
        PERF_SAMPLE_BRANCH_TYPE_SAVE PERF_SAMPLE_BRANCH_HW_INDEX PERF_SAMPLE_BRANCH_PRIV_SAVE
        PERF_SAMPLE_BRANCH_COUNTERS);
    check!(AuxFlags, "PERF_AUX_FLAG_"; PERF_AUX_FLAG_TRUNCATED PERF_AUX_FLAG_OVERWRITE
        PERF_AUX_FLAG_PARTIAL PERF_AUX_FLAG_COLLISION);
}

#[test]
fn attr_flags() {
    macro_rules! check {
        ($($setter:ident)*) => {$(
            let mut attr = perf_event_attr::default();
            attr.$setter(1);
            let ours = AttrFlags::from_name(&stringify!($setter)["set_".len()..].to_uppercase());
            assert_eq!(ours.map(|flag| flag.bits()), Some(attr._bitfield_1.get(0, 64)));
        )*};
    }
    check!(set_disabled set_inherit set_pinned set_exclusive set_exclude_user set_exclude_kernel
        set_exclude_hv set_exclude_idle set_mmap set_comm set_freq set_inherit_stat
        set_enable_on_exec set_task set_watermark set_mmap_data set_sample_id_all set_exclude_host
        set_exclude_guest set_exclude_callchain_kernel set_exclude_callchain_user set_mmap2
        set_comm_exec set_use_clockid set_context_switch set_write_backward set_namespaces
        set_ksymbol set_bpf_event set_aux_output set_cgroup set_text_poke set_build_id
        set_inherit_thread set_remove_on_exec set_sigtrap set_defer_callchain set_defer_output);
}

#[test]
fn attr_offsets() {
    macro_rules! check {
        ($($ours:ident $theirs:ident,)*) => {$(
            let (mut attr, mut bytes) = (Attr::default(), Vec::new());
            attr.$ours = 1;
            attr.encode(0, &mut Encoder::new(&mut bytes, Endian::Little));
            let offset = bytes.iter().position(|&byte| byte == 1);
            assert_eq!(offset, Some(offset_of!(perf_event_attr, $theirs)), stringify!($ours));
        )*};
    }
    check!(config config, sample_period __bindgen_anon_1, wakeup __bindgen_anon_2, bp_type bp_type,
        config1 __bindgen_anon_3, config2 __bindgen_anon_4, sample_regs_user sample_regs_user,
        sample_stack_user sample_stack_user, clockid clockid, sample_regs_intr sample_regs_intr,
        aux_watermark aux_watermark, sample_max_stack sample_max_stack,
        aux_sample_size aux_sample_size, aux_action __bindgen_anon_5, sig_data sig_data,
        config3 config3, config4 config4,);
}
