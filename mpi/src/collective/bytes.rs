//! Collectives on plain bytes, by which the library's own ranks agree on new communicators.

use super::blocks::Blocks;
use super::team::Call;
use crate::Result;
use crate::buffer::Buffer;

/// The first message has this length, and holds the length of the bytes and as many as fit.
const OPENING: usize = 32;
const LENGTH: usize = size_of::<usize>();

impl Call {
    /// Gives all members on this side the `bytes` of `root`.
    pub async fn share(&self, root: u32, bytes: Vec<u8>) -> Result<Vec<u8>> {
        let is_root = self.roster.me == root as usize;
        carry(&bytes, async |ours, theirs| {
            if is_root {
                theirs.copy_from(ours);
            }
            self.broadcast(root as usize, theirs).await
        })
        .await
    }

    /// Gives all members on this side everyone's `bytes`, which have one length, in rank order.
    pub async fn share_all(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        let size = self.begin()?.size();
        let all = Buffer::scratch(size * bytes.len());
        let blocks = Blocks::split(all.clone(), size);
        let mine = blocks.get(self.roster.me);
        mine.write(0, bytes);
        self.allgather(&mine, &blocks).await?;
        Ok(all.to_vec())
    }

    /// Gives all members on this side the `bytes` of the other side's member 0.
    ///
    /// # Panics
    /// Unless the team is one side of an intercommunicator.
    pub async fn swap(&self, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        if self.begin()?.me == 0 {
            let remote = self.remote().expect("an intercommunicator");
            let swap = async |ours: &Buffer, theirs: &Buffer| {
                remote.swap(0, ours, theirs).await;
                self.end()
            };
            bytes = carry(&bytes, swap).await?;
        }
        self.share(0, bytes).await
    }
}

/// Moves bytes of a length that the receiver does not know, by a `step` that needs to know it.
async fn carry(
    bytes: &[u8],
    step: impl AsyncFn(&Buffer, &Buffer) -> Result<()>,
) -> Result<Vec<u8>> {
    let mut message = [&bytes.len().to_ne_bytes(), bytes].concat();
    message.resize(message.len().max(OPENING), 0);
    let (ours, opening) = (Buffer::from_bytes(&message), Buffer::scratch(OPENING));
    step(&ours.slice(0, OPENING), &opening).await?;

    let mut len = [0; LENGTH];
    opening.read(0, &mut len);
    let len = usize::from_ne_bytes(len);
    let rest = Buffer::scratch((LENGTH + len).saturating_sub(OPENING));
    step(&ours.slice(OPENING, ours.len() - OPENING), &rest).await?;
    Ok(Buffer::chain([opening, rest]).slice(LENGTH, len).to_vec())
}
