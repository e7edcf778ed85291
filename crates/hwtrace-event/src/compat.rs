//! Asks an older or a stricter kernel for less.

use hwtrace_abi::{Attr, AttrFlags, PmuType, ReadFormat, SampleType};
use nix::errno::Errno;

use crate::builder::exclude_kernel_chains;
use crate::{Sysfs, Target};

/// What can go without changing what is counted or traced, with the release that brought it.
///
/// The newest goes first, since a kernel that lacks one of these lacks all that are newer.
const CONCESSIONS: [fn(&mut Attr); 9] = [
    |attr| attr.flags -= AttrFlags::DEFER_CALLCHAIN | AttrFlags::DEFER_OUTPUT,
    |attr| attr.read_format -= ReadFormat::LOST, // 6.0
    keep_one_weight,                             // 5.12
    |attr| attr.flags -= AttrFlags::BUILD_ID,    // 5.12
    |attr| attr.flags -= AttrFlags::TEXT_POKE,   // 5.9
    |attr| attr.flags -= AttrFlags::CGROUP,      // 5.7
    |attr| attr.flags -= AttrFlags::KSYMBOL | AttrFlags::BPF_EVENT, // 5.1
    |attr| attr.sample_max_stack = 0,            // 4.8
    |attr| attr.aux_watermark = 0,               // 4.1
];

fn keep_one_weight(attr: &mut Attr) {
    if attr.sample_type.contains(SampleType::WEIGHT_STRUCT) {
        attr.sample_type ^= SampleType::WEIGHT_STRUCT | SampleType::WEIGHT;
    }
}

/// A generic event without the type of its core's PMU, if the target's CPU implies that.
///
/// Arm's PMUs take the type only from Linux 6.6 on.
pub(crate) fn without_core(attr: &Attr, target: Target, sysfs: &Sysfs) -> Option<Attr> {
    let is_generic = matches!(attr.pmu, PmuType::HARDWARE | PmuType::HW_CACHE);
    let (kind, cpu) = (PmuType((attr.config >> 32) as u32), target.cpu().filter(|_| is_generic)?);
    let core = sysfs.core_pmus().into_iter().find(|pmu| pmu.kind() == kind)?;
    let mut plain = attr.clone();
    plain.config &= u64::from(u32::MAX);
    core.cpus()?.contains(&cpu).then_some(plain)
}

/// Tries `open` with ever smaller attrs, and returns the one that the kernel took.
pub(crate) fn negotiate<T>(
    wanted: &Attr,
    mut open: impl FnMut(&Attr) -> nix::Result<T>,
) -> nix::Result<(T, Attr)> {
    let (mut attr, mut concessions) = (wanted.clone(), CONCESSIONS.iter());
    loop {
        let refusal = match open(&attr) {
            Err(errno @ (Errno::EINVAL | Errno::E2BIG)) => errno,
            Err(Errno::EACCES | Errno::EPERM) if exclude_kernel_chains(&mut attr) => continue,
            outcome => return Ok((outcome?, attr)),
        };
        let refused = attr.clone();
        while attr == refused {
            concessions.next().ok_or(refusal)?(&mut attr);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A kernel from before 5.12, whose attr ends before `sig_data`.
    fn old_kernel(attr: &Attr) -> nix::Result<()> {
        match attr {
            _ if attr.size() > 120 => Err(Errno::E2BIG),
            _ if attr.read_format.contains(ReadFormat::LOST) => Err(Errno::EINVAL),
            _ if attr.flags.contains(AttrFlags::BUILD_ID) => Err(Errno::EINVAL),
            _ => Ok(()),
        }
    }

    fn modern_attr() -> Attr {
        let mut attr = Attr::default();
        attr.flags = AttrFlags::BUILD_ID | AttrFlags::KSYMBOL;
        attr.read_format = ReadFormat::LOST | ReadFormat::ID;
        attr.aux_watermark = 4096;
        attr
    }

    #[test]
    fn only_what_the_kernel_lacks_is_given_up() {
        let ((), used) = negotiate(&modern_attr(), old_kernel).unwrap();
        assert_eq!((used.flags, used.read_format), (AttrFlags::KSYMBOL, ReadFormat::ID));
        assert_eq!(used.aux_watermark, 4096);
    }

    #[test]
    fn the_attr_shrinks() {
        let open = |attr: &Attr| if attr.size() > 104 { Err(Errno::E2BIG) } else { Ok(()) };
        assert_eq!(negotiate(&modern_attr(), open).unwrap().1.size(), Attr::MIN_SIZE);
    }

    #[test]
    fn a_filter_is_never_given_up() {
        let mut attr = modern_attr();
        attr.config3 = 1;
        assert_eq!(negotiate(&attr, old_kernel), Err(Errno::E2BIG));
    }

    #[test]
    fn a_user_only_event_gives_up_the_kernels_frames_if_it_must() {
        let strict = |attr: &Attr| {
            let both = AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_CALLCHAIN_KERNEL;
            if attr.flags.contains(both) { Ok(()) } else { Err(Errno::EACCES) }
        };
        let mut attr = modern_attr();
        attr.sample_type |= hwtrace_abi::SampleType::CALLCHAIN;
        assert_eq!(negotiate(&attr, strict), Err(Errno::EACCES));
        attr.flags |= AttrFlags::EXCLUDE_KERNEL;
        let ((), used) = negotiate(&attr, strict).unwrap();
        assert_eq!(used, crate::AttrBuilder::from(attr).build());
    }

    #[test]
    fn other_errors_are_not_retried() {
        let mut tries = 0;
        let outcome = negotiate(&modern_attr(), |_| {
            tries += 1;
            Err::<(), _>(Errno::EACCES)
        });
        assert_eq!((outcome, tries), (Err(Errno::EACCES), 1));
    }
}
