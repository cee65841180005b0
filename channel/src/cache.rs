//! Hints to the processor's caches.
#![allow(unsafe_code)]

macro_rules! hint {
    ($address:expr, $x86_64:literal, $aarch64:literal) => {
        // SAFETY: a hint changes no memory and never faults. Processors that lack it skip it.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!($x86_64, in(reg) $address, options(nostack, readonly, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!($aarch64, in(reg) $address, options(nostack, readonly, preserves_flags));
        }
    };
}

/// Starts to take the line at `address` from other cores, in order to write it.
#[inline(always)]
pub fn claim(address: *const u8) {
    hint!(address, "prefetchw [{}]", "prfm pstl1keep, [{}]");
}

/// Starts to fetch the line at `address`, in order to read it.
#[inline(always)]
pub fn fetch(address: *const u8) {
    hint!(address, "prefetcht0 [{}]", "prfm pldl1keep, [{}]");
}

/// Keeps the processor from starting later loads ahead of their time.
#[inline(always)]
pub fn hold_back_loads() {
    // SAFETY: it only delays.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("lfence", options(nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("isb", options(nostack, preserves_flags));
    }
}
