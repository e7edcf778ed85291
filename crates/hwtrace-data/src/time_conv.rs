//! The TIME_CONV record, which has had two lengths.

use hwtrace_abi::{Encoder, Error, Reader};
use hwtrace_time::{Conversion, Counter, InvalidConversion};

/// Gives `None` if the record says that the kernel offered no conversion.
pub(crate) fn parse(
    mut r: Reader<'_>,
) -> Result<Option<Result<Conversion, InvalidConversion>>, Error> {
    let plain = Conversion::new(r.u64("time_shift")?, r.u64("time_mult")?, r.u64("time_zero")?);
    if r.rest().is_empty() {
        return Ok(Some(plain));
    }
    let (cycles, mask) = (Counter(r.u64("time_cycles")?), r.u64("time_mask")?);
    Ok(match (r.u8("cap_user_time_zero")?, r.u8("cap_user_time_short")?) {
        (0, _) => None,
        (_, 0) => Some(plain),
        _ => Some(plain.and_then(|plain| plain.with_short_counter(cycles, mask))),
    })
}

pub(crate) fn encode(conversion: &Conversion, out: &mut Encoder<'_>) {
    let short = conversion.short_counter();
    let (Counter(cycles), mask) = short.unwrap_or((Counter(0), 0));
    out.words([
        conversion.shift().into(),
        conversion.mult().into(),
        conversion.zero(),
        cycles,
        mask,
    ]);
    out.padded(&[1, short.is_some().into()], 8);
}
