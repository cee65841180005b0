//! The mocks' own codec, so that a mistake in the product's cannot cancel itself out.

pub const SEND: u8 = 0;
pub const RECV: u8 = 1;
pub const EXEC: u8 = 2;
pub const TERMINATE: u8 = 3;
pub const INT: u16 = 3;
pub const BYTE: u16 = 4;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Datagram {
    pub operation: u8,
    pub result: u8,
    pub rank: u16,
    pub core: u16,
    pub kind: u16,
    pub count: u32,
    pub payload: Vec<u8>,
}

impl Datagram {
    pub fn new(operation: u8, rank: u16, core: u16) -> Self {
        Self {
            operation,
            rank,
            core,
            ..Self::default()
        }
    }

    pub fn with(self, kind: u16, count: usize, payload: &[u8]) -> Self {
        Self {
            kind,
            count: count.try_into().unwrap(),
            payload: payload.to_vec(),
            ..self
        }
    }

    pub fn parse(bytes: &[u8]) -> Self {
        let half = |at: usize| u16::from_le_bytes([bytes[at], bytes[at + 1]]);
        Self {
            operation: bytes[0],
            result: bytes[1],
            rank: half(2),
            core: half(4),
            kind: half(6),
            count: u32::from(half(8)) | u32::from(half(10)) << 16,
            payload: bytes[12..].to_vec(),
        }
    }

    pub fn bytes(&self) -> Vec<u8> {
        let halves = [self.rank, self.core, self.kind]
            .map(u16::to_le_bytes)
            .concat();
        [
            &[self.operation, self.result],
            &halves[..],
            &self.count.to_le_bytes(),
            &self.payload,
        ]
        .concat()
    }
}

pub fn pack(ints: &[i32]) -> Vec<u8> {
    ints.iter().flat_map(|int| int.to_le_bytes()).collect()
}
