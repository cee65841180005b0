//! Hints: keys and values, kept in the order in which the keys were first set.

use crate::{Result, ensure};

/// The longest key and value, which with a final zero fill `MPI_MAX_INFO_KEY` and exceed
/// `MPI_MAX_INFO_VAL` by that zero, as the standard allows.
const MAX_KEY: usize = 255;
const MAX_VALUE: usize = 1024;

/// Keys and values are bytes, since C strings need not be UTF-8.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Info(Vec<(Vec<u8>, Vec<u8>)>);

impl Info {
    /// The pairs that fit the limits on length.
    pub fn of<'a, V: AsRef<[u8]>>(pairs: impl IntoIterator<Item = (&'a str, V)>) -> Self {
        let fitting = pairs
            .into_iter()
            .filter(|(_, value)| value.as_ref().len() <= MAX_VALUE);
        Self(
            fitting
                .map(|(key, value)| (key.into(), value.as_ref().into()))
                .collect(),
        )
    }

    pub fn check_key(key: &[u8]) -> Result<()> {
        let len = key.len();
        ensure!(
            (1..=MAX_KEY).contains(&len),
            InfoKey,
            "a key has 1 to {MAX_KEY} bytes, not {len}"
        );
        Ok(())
    }

    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<&[u8]> {
        self.position(key.as_ref())
            .map(|index| &self.0[index].1[..])
    }

    pub fn set(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        Self::check_key(key)?;
        let len = value.len();
        ensure!(
            len <= MAX_VALUE,
            InfoValue,
            "a value has at most {MAX_VALUE} bytes, not {len}"
        );
        match self.position(key) {
            Some(index) => self.0[index].1 = value.into(),
            None => self.0.push((key.into(), value.into())),
        }
        Ok(())
    }

    pub fn delete(&mut self, key: &[u8]) -> Result<()> {
        Self::check_key(key)?;
        let missing = || crate::error!(InfoNokey, "there is no key \"{}\"", key.escape_ascii());
        self.0.remove(self.position(key).ok_or_else(missing)?);
        Ok(())
    }

    pub fn keys(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.0.iter().map(|(key, _)| &key[..])
    }

    fn position(&self, key: &[u8]) -> Option<usize> {
        self.keys().position(|other| other == key)
    }
}
