//! Files travel in blocks, each compressed by itself, so that no side holds more than a few.

use std::borrow::Cow;
use std::io::{self, Read};

use wire::control::Block;

/// The most bytes of a file in one block.
pub const BLOCK_LEN: u32 = 120 << 10;

/// Reads the next block, which is short only at the end.
pub fn read(source: impl Read) -> io::Result<Block> {
    let mut plain = Vec::with_capacity(BLOCK_LEN as usize);
    source.take(BLOCK_LEN.into()).read_to_end(&mut plain)?;
    let len = u32::try_from(plain.len()).expect("no more than a block was read");
    let packed = lz4_flex::block::compress(&plain);
    let bytes = if packed.len() < plain.len() {
        packed
    } else {
        plain
    };
    Ok(Block { len, bytes })
}

/// The bytes that a block stands for.
pub fn expand(block: &Block) -> io::Result<Cow<'_, [u8]>> {
    let len = block.len.min(BLOCK_LEN) as usize;
    if block.bytes.len() == len {
        return Ok(Cow::Borrowed(&block.bytes));
    }
    let mut plain = vec![0; len];
    match lz4_flex::block::decompress_into(&block.bytes, &mut plain) {
        Ok(expanded) if expanded == block.len as usize => Ok(Cow::Owned(plain)),
        _ => Err(io::Error::other("a block of it arrived damaged")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_shrinks_is_compressed() {
        let (dull, short) = (vec![7; 5000], b"abc".to_vec());
        for (plain, shrinks) in [(dull, true), (short, false), (Vec::new(), false)] {
            let block = read(&plain[..]).unwrap();
            assert_eq!(block.bytes.len() < plain.len(), shrinks);
            assert_eq!(expand(&block).unwrap(), plain);
        }
    }

    #[test]
    fn a_block_cannot_claim_more_than_it_holds() {
        let mut block = read(&[7; 5000][..]).unwrap();
        block.len = u32::MAX;
        assert!(expand(&block).is_err());
    }
}
