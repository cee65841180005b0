//! How long a rank that has just sent keeps its eyes off the line where the answer will come.
//!
//! A look before the answer takes that line from its writer, who must fetch it back: two trips between
//! cores where one would do. So the first look is timed to come just after most answers.

/// The hush is counted in parts of a pause of the CPU, so that it changes gently.
const PARTS: u32 = 16;
/// What an answer that is there already can be delayed by, at worst: a few trips.
const MAX_PAUSES: u32 = 8;
/// Lengthening by this much and shortening by one leaves one look in six early.
const STEP: u32 = 5;
/// An answer that takes more looks than this is too slow or too irregular to time.
const NEAR_MISS: u32 = 8;

#[derive(Default)]
pub struct Hush(u32);

impl Hush {
    #[inline(always)]
    pub fn pauses(&self) -> u32 {
        self.0 / PARTS
    }

    /// Learns from an answer that came after this many looks in vain.
    #[inline(always)]
    pub fn note(&mut self, misses: u32) {
        self.0 = match misses {
            1..=NEAR_MISS => (self.0 + STEP).min(MAX_PAUSES * PARTS),
            _ => self.0.saturating_sub(1),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_grows_to_cover_quick_answers_and_fades_for_slow_or_waiting_ones() {
        let mut hush = Hush::default();
        let mut settle = |delay: u32| {
            (0..500).for_each(|_| hush.note(delay.saturating_sub(hush.pauses())));
            hush.pauses()
        };
        assert!((3..=4).contains(&settle(4)));
        assert_eq!(settle(100), 0);
        assert!((4..=5).contains(&settle(5)));
        assert_eq!(settle(0), 0);
    }
}
