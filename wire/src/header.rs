//! The 12-byte header of FreeNOS's MPI proxy protocol, which heads Send, Recv, Exec and Terminate
//! both in plain datagrams and inside the link. docs/protocol.md describes it.

use std::fmt;

use bytemuck::{Pod, Zeroable};

/// The length of an encoded [`Header`].
pub const HEADER_LEN: usize = size_of::<Layout>();
/// The longest plain datagram that we send.
pub const MAX_DATAGRAM: usize = 1448;
/// The most bytes that follow the header in a plain datagram.
pub const MAX_PAYLOAD: usize = MAX_DATAGRAM - HEADER_LEN;
/// The result of a request that succeeded.
pub const SUCCESS: u8 = 0;
/// The result of a request that failed: FreeNOS's "I/O error", the only failure that it sends.
pub const FAILURE: u8 = 35;

/// What a request asks for. A reply repeats its request's operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Send = 0,
    Recv = 1,
    Exec = 2,
    Terminate = 3,
}

impl TryFrom<u8> for Operation {
    type Error = Malformed;

    fn try_from(code: u8) -> Result<Self, Malformed> {
        [Self::Send, Self::Recv, Self::Exec, Self::Terminate]
            .get(usize::from(code))
            .copied()
            .ok_or(Malformed::Operation(code))
    }
}

/// The type of the elements in a Send or a Recv. FreeNOS names all but [`Self::Float`] and
/// [`Self::Double`], and carries only [`Self::Int`] and [`Self::Byte`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Datatype {
    Char = 0,
    Short = 1,
    Long = 2,
    Int = 3,
    Byte = 4,
    UnsignedShort = 5,
    Unsigned = 6,
    UnsignedLong = 7,
    Float = 8,
    Double = 9,
}

impl Datatype {
    /// Every datatype, in the order of their codes.
    pub const ALL: [Self; 10] = [
        Self::Char,
        Self::Short,
        Self::Long,
        Self::Int,
        Self::Byte,
        Self::UnsignedShort,
        Self::Unsigned,
        Self::UnsignedLong,
        Self::Float,
        Self::Double,
    ];

    /// The bytes in one element.
    pub const fn size(self) -> usize {
        match self {
            Self::Char | Self::Byte => 1,
            Self::Short | Self::UnsignedShort => 2,
            Self::Int | Self::Unsigned | Self::Float => 4,
            Self::Long | Self::UnsignedLong | Self::Double => 8,
        }
    }
}

impl TryFrom<u16> for Datatype {
    type Error = Malformed;

    fn try_from(code: u16) -> Result<Self, Malformed> {
        Self::ALL
            .get(usize::from(code))
            .copied()
            .ok_or(Malformed::Datatype(code))
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// Why bytes are not a request or a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("its {0} bytes are too few for the {HEADER_LEN}-byte header")]
    Short(usize),
    #[error("its operation {0} is none of Send, Recv, Exec and Terminate (0 to 3)")]
    Operation(u8),
    #[error("its datatype {0} is unknown")]
    Datatype(u16),
    #[error("it announces {count} elements but carries only {bytes} bytes")]
    Count { count: u32, bytes: usize },
}

/// The head of a request or a reply. Fields that an operation does not use may hold junk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub operation: Operation,
    /// [`SUCCESS`] or [`FAILURE`] in a reply.
    pub result: u8,
    /// The worker that is meant, from 1.
    pub rank: u16,
    pub core: u16,
    /// The world's size in an Exec, and the code of the [`Datatype`] in a Send or a Recv.
    pub size_or_type: u16,
    /// How many elements a Send carries or a Recv wants.
    pub count: u32,
}

/// The header as it travels, little-endian.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Layout {
    operation: u8,
    result: u8,
    rank: u16,
    core: u16,
    size_or_type: u16,
    count: u32,
}

impl Header {
    /// A header whose other fields are zero.
    pub const fn new(operation: Operation, rank: u16, core: u16) -> Self {
        Self {
            operation,
            result: SUCCESS,
            rank,
            core,
            size_or_type: 0,
            count: 0,
        }
    }

    /// This header, announcing or asking for `count` elements.
    pub const fn with_elements(self, datatype: Datatype, count: u32) -> Self {
        Self {
            size_or_type: datatype as u16,
            count,
            ..self
        }
    }

    /// The reply to this request: operation, rank and core echoed, and none of its junk.
    pub const fn reply(self, result: u8) -> Self {
        Self {
            result,
            ..Self::new(self.operation, self.rank, self.core)
        }
    }

    /// Splits a message into its header and what follows.
    pub fn parse(message: &[u8]) -> Result<(Self, &[u8]), Malformed> {
        let (head, payload) = message
            .split_at_checked(HEADER_LEN)
            .ok_or(Malformed::Short(message.len()))?;
        let layout: Layout = bytemuck::pod_read_unaligned(head);
        let header = Self {
            operation: layout.operation.try_into()?,
            result: layout.result,
            rank: u16::from_le(layout.rank),
            core: u16::from_le(layout.core),
            size_or_type: u16::from_le(layout.size_or_type),
            count: u32::from_le(layout.count),
        };
        Ok((header, payload))
    }

    pub fn to_bytes(self) -> [u8; HEADER_LEN] {
        bytemuck::cast(Layout {
            operation: self.operation as u8,
            result: self.result,
            rank: self.rank.to_le(),
            core: self.core.to_le(),
            size_or_type: self.size_or_type.to_le(),
            count: self.count.to_le(),
        })
    }

    /// A whole message: this header, then `payload`.
    pub fn encode(self, payload: &[u8]) -> Vec<u8> {
        [&self.to_bytes(), payload].concat()
    }

    /// The datatype of a Send or a Recv.
    pub fn datatype(self) -> Result<Datatype, Malformed> {
        self.size_or_type.try_into()
    }

    /// The announced elements at the start of `payload`, without the padding that may follow.
    pub fn elements(self, payload: &[u8]) -> Result<&[u8], Malformed> {
        (self.count as usize)
            .checked_mul(self.datatype()?.size())
            .and_then(|len| payload.get(..len))
            .ok_or(Malformed::Count {
                count: self.count,
                bytes: payload.len(),
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(hex: &str) -> Vec<u8> {
        let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
        (0..hex.len()).step_by(2).map(byte).collect()
    }

    /// The examples were captured between FreeNOS 1.0.4's host programs and its proxy.
    #[test]
    fn the_codec_agrees_with_freenos() {
        use Operation::{Exec, Recv, Send, Terminate};
        let exec = Header {
            size_or_type: 5,
            ..Header::new(Exec, 4, 3)
        };
        let examples: [(&str, Header, &[u8]); 7] = [
            ("0200040003000500000000006d706970696e67", exec, b"mpiping"),
            ("020004000300000000000000", exec.reply(SUCCESS), b""),
            (
                "022301000100000000000000",
                Header::new(Exec, 1, 1).reply(FAILURE),
                b"",
            ),
            (
                "000002000100030001000000ddccbbaa",
                Header::new(Send, 2, 1).with_elements(Datatype::Int, 1),
                &0xaabb_ccdd_u32.to_le_bytes(),
            ),
            (
                "010001000100040024060000",
                Header::new(Recv, 1, 1).with_elements(Datatype::Byte, 1572),
                b"",
            ),
            (
                "010001000100030067010000",
                Header::new(Recv, 1, 1).with_elements(Datatype::Int, 359),
                b"",
            ),
            (
                "030003000200000000000000",
                Header::new(Terminate, 3, 2),
                b"",
            ),
        ];
        for (hex, header, payload) in examples {
            assert_eq!(Header::parse(&bytes(hex)), Ok((header, payload)));
            assert_eq!(header.encode(payload), bytes(hex));
        }
    }

    #[test]
    fn the_count_and_not_the_length_says_where_elements_end() {
        let padded = bytes("010001000100030001000000a6000000a2");
        let (header, payload) = Header::parse(&padded).unwrap();

        assert_eq!(header.elements(payload), Ok(&[0xa6, 0, 0, 0][..]));
        let overstated = Header {
            count: u32::MAX,
            ..header
        };
        assert_eq!(
            overstated.elements(payload),
            Err(Malformed::Count {
                count: u32::MAX,
                bytes: 5
            })
        );
    }

    #[test]
    fn a_reply_repeats_no_junk() {
        let (request, _) = Header::parse(&bytes("035501000100aaaaefbeadde")).unwrap();
        assert_eq!(
            request.reply(SUCCESS).encode(&[]),
            bytes("030001000100000000000000")
        );
    }

    #[test]
    fn short_datagrams_and_unknown_operations_are_malformed() {
        assert_eq!(Header::parse(&[3]), Err(Malformed::Short(1)));
        assert_eq!(
            Header::parse(&bytes("090001000000000000000000")),
            Err(Malformed::Operation(9))
        );
    }
}
