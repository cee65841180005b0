//! Hints to the processor's caches.
#![allow(unsafe_code)]

/// Starts to fetch the line at `address`, for writing or only for reading.
#[inline(always)]
pub fn prefetch<const WRITE: bool>(address: *const u8) {
    macro_rules! hint {
        ($for_writing:literal, $for_reading:literal) => {
            // SAFETY: a hint changes no memory and never faults. Processors that lack one skip it.
            unsafe {
                match WRITE {
                    true => std::arch::asm!($for_writing, in(reg) address, options(nostack, readonly, preserves_flags)),
                    false => std::arch::asm!($for_reading, in(reg) address, options(nostack, readonly, preserves_flags)),
                }
            }
        };
    }
    #[cfg(target_arch = "x86_64")]
    hint!("prefetchw [{}]", "prefetcht0 [{}]");
    #[cfg(target_arch = "aarch64")]
    hint!("prfm pstl1keep, [{}]", "prfm pldl1keep, [{}]");
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}
