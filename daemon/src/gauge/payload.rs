//! Fills messages with words that differ by message and position, and checks them on arrival.

use anyhow::{Result, bail};

pub const WORD: usize = size_of::<u64>();

/// Says what one message holds.
#[derive(Clone, Copy)]
pub struct Stamp {
    pub serial: u64,
    /// Otherwise only both ends are written and checked, which takes no time worth measuring.
    pub whole: bool,
}

impl Stamp {
    /// Another message of the same operation.
    pub fn part(self, number: u64) -> Self {
        Self {
            serial: self.serial ^ number.rotate_right(24),
            ..self
        }
    }

    fn word(self, index: usize) -> u64 {
        // The golden ratio, as in Fibonacci hashing, makes every byte vary.
        let spread = |number: u64| number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        spread(spread(self.serial).rotate_left(32) ^ index as u64)
    }

    fn indices(self, len: usize) -> impl Iterator<Item = usize> {
        let step = if self.whole { 1 } else { len.max(2) - 1 };
        std::iter::successors(Some(0), move |index| Some(index + step))
            .take_while(move |&index| index < len)
    }

    #[inline]
    pub fn write(self, message: &mut [u64]) {
        self.indices(message.len())
            .for_each(|index| message[index] = self.word(index));
    }

    #[inline]
    pub fn check(self, message: &[u64]) -> Result<()> {
        self.check_sum(message, 1)
    }

    /// Checks the sum of `terms` such messages.
    #[inline]
    pub fn check_sum(self, message: &[u64], terms: u64) -> Result<()> {
        let is_wrong = |&index: &usize| message[index] != self.word(index).wrapping_mul(terms);
        if let Some(index) = self.indices(message.len()).find(is_wrong) {
            bail!(
                "a message of {} bytes arrived wrong at byte {}; test the hosts' memory",
                size_of_val(message),
                index * WORD
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stamp(serial: u64, whole: bool) -> Stamp {
        Stamp { serial, whole }
    }

    #[test]
    fn one_wrong_bit_is_found_and_placed() {
        let mut message = [0; 100];
        stamp(7, true).write(&mut message);
        stamp(7, true).check(&message).unwrap();

        message[50] ^= 1 << 40;

        let error = stamp(7, true).check(&message).unwrap_err().to_string();
        assert!(error.contains("800 bytes arrived wrong at byte 400"));
    }

    #[test]
    fn a_stale_or_cut_message_is_found_by_its_ends() {
        let mut message = [0; 100];
        stamp(7, false).write(&mut message);
        stamp(7, false).check(&message).unwrap();

        assert!(stamp(8, false).check(&message).is_err());
        assert!(stamp(7, false).part(1).check(&message).is_err());
        message[99] = 0;
        assert!(stamp(7, false).check(&message).is_err());
    }
}
