//! The datagrams that open a link or refuse it.
//!
//! The handshake is Noise's NNpsk0. A hello also bears a MAC, so that a stranger's costs one hash.
//! No answer is longer than what drew it.

use snow::{Builder, HandshakeState};

use crate::{Cipher, ClusterKey, Direction, Kind, Label, Session, VERSION};

const PATTERN: &str = "Noise_NNpsk0_25519_ChaChaPoly_BLAKE2s";

/// Label and version. Every version keeps these, and the refusal, as they are.
const HELLO_PREFIX: usize = 8 + 1;
/// An ephemeral key, and one sealed byte that tells whether the sender has fast AES.
const NOISE_LEN: usize = 32 + 1 + 16;
const HELLO_LEN: usize = HELLO_PREFIX + NOISE_LEN + blake3::OUT_LEN;
const REFUSAL_LEN: usize = 8 + 2;

/// The keys that handshakes draw from the cluster key.
pub struct Credentials {
    psk: [u8; 32],
    mac: [u8; 32],
}

impl Credentials {
    pub fn new(key: &ClusterKey) -> Self {
        Self {
            psk: key.derive("mpiproxy link: Noise pre-shared key"),
            mac: key.derive("mpiproxy link: hello MAC"),
        }
    }

    fn noise<'a>(&'a self, prologue: &'a [u8]) -> Result<Builder<'a>, snow::Error> {
        Builder::new(PATTERN.parse()?)
            .psk(0, &self.psk)?
            .prologue(prologue)
    }

    /// Tells cheaply whether a holder of the key once sent this hello.
    /// `Err(None)` is a datagram that deserves no answer.
    pub fn screen(&self, hello: &[u8]) -> Result<(), Option<Refusal>> {
        if hello.len() < REFUSAL_LEN {
            return Err(None);
        }
        if hello[HELLO_PREFIX - 1] != VERSION {
            return Err(Some(Refusal::Version(VERSION)));
        }
        match hello.split_last_chunk() {
            Some((body, mac)) if hello.len() == HELLO_LEN => {
                // Comparing a `Hash` takes constant time.
                let authentic = blake3::keyed_hash(&self.mac, body) == *mac;
                authentic.then_some(()).ok_or(Some(Refusal::Key))
            }
            _ => Err(None),
        }
    }

    /// Answers a hello that has passed [`Self::screen`]. It may still be a replay.
    pub fn welcome(&self, hello: &[u8]) -> Option<(Vec<u8>, Session)> {
        let label = Label::of(hello)?;
        let (prologue, rest) = hello.split_at(HELLO_PREFIX);
        let mut noise = self.noise(prologue).ok()?.build_responder().ok()?;
        let cipher = read(&mut noise, &rest[..NOISE_LEN])?;
        let welcome = [
            &label.with(Kind::Welcome).to_bytes()[..],
            &write(&mut noise).ok()?,
        ]
        .concat();
        Some((welcome, session(&mut noise, label, cipher)))
    }
}

/// A handshake that we have begun.
pub struct Initiator {
    noise: HandshakeState,
    pub hello: Vec<u8>,
}

impl Initiator {
    pub fn new(credentials: &Credentials, label: Label) -> Self {
        let mut hello = label.with(Kind::Hello).to_bytes().to_vec();
        hello.push(VERSION);
        let built = credentials.noise(&hello).and_then(Builder::build_initiator);
        let mut noise = built.expect("the pattern's primitives are compiled in");
        hello.extend(write(&mut noise).expect("the first message depends on no input"));
        hello.extend(blake3::keyed_hash(&credentials.mac, &hello).as_bytes());
        Self { noise, hello }
    }

    /// Completes the handshake. A false welcome leaves it as it was.
    pub fn finish(&mut self, welcome: &[u8]) -> Option<Session> {
        let cipher = read(&mut self.noise, welcome.get(8..)?)?;
        Some(session(&mut self.noise, Label::of(welcome)?, cipher))
    }
}

fn write(noise: &mut HandshakeState) -> Result<[u8; NOISE_LEN], snow::Error> {
    let mut message = [0; NOISE_LEN];
    noise.write_message(&[Cipher::has_fast_aes().into()], &mut message)?;
    Ok(message)
}

fn read(noise: &mut HandshakeState, message: &[u8]) -> Option<Cipher> {
    let message: &[u8; NOISE_LEN] = message.try_into().ok()?;
    let mut payload = [0; NOISE_LEN];
    noise.read_message(message, &mut payload).ok()?;
    Some(Cipher::agree(payload[0] != 0))
}

fn session(noise: &mut HandshakeState, label: Label, cipher: Cipher) -> Session {
    let (forth, back) = noise.dangerously_get_raw_split();
    let mut directions =
        [(Kind::ToResponder, forth), (Kind::ToInitiator, back)].map(|(kind, secret)| Direction {
            label: label.with(kind),
            secret,
        });
    if !noise.is_initiator() {
        directions.reverse();
    }
    let [outgoing, incoming] = directions;
    Session {
        cipher,
        outgoing,
        incoming,
    }
}

/// Why a datagram was turned away. Anybody who saw the label could say so; it is only a hint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Key,
    /// The refuser speaks this version.
    Version(u8),
    /// A record of this kind named a link that the refuser does not have.
    UnknownLink(Kind),
}

impl Refusal {
    pub fn encode(self, label: Label) -> Vec<u8> {
        let cause = match self {
            Self::Key => [0, 0],
            Self::Version(version) => [1, version],
            Self::UnknownLink(kind) => [2, kind as u8],
        };
        [&label.with(Kind::Refusal).to_bytes()[..], &cause].concat()
    }

    pub fn parse(datagram: &[u8]) -> Option<Self> {
        match *datagram.get(8..)? {
            [0, _] => Some(Self::Key),
            [1, version] => Some(Self::Version(version)),
            [2, kind] => Label::of(&[kind; 8])?.kind().map(Self::UnknownLink),
            _ => None,
        }
    }
}
