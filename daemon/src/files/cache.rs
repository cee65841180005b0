//! Shipped programs and libraries, kept by the hash of their content.
//!
//! A job runs from hard links in a folder of its own, so nothing here needs a lock: daemons may
//! share a cache, and a file may be evicted while it runs.

use std::collections::HashMap;
use std::fs::{self, File, FileTimes, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use wire::control::Shipment;

use crate::folders;

/// The bound on the cache unless the user sets one.
pub const DEFAULT_CACHE_SIZE: u64 = 2 << 30;

/// File systems keep coarse times, so a file this fresh could change again and look the same.
const SETTLING_TIME: Duration = Duration::from_secs(2);
const MAX_REMEMBERED: usize = 4096;
const WORTH_REMEMBERING: u64 = 256 << 10;

/// What changes whenever a file's content does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Stamp {
    inode: (u64, u64),
    len: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            inode: (metadata.dev(), metadata.ino()),
            len: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    /// For our own read-only files, whose change time moves with every link.
    fn of_object(metadata: &Metadata) -> Self {
        Self {
            changed: (0, 0),
            ..Self::of(metadata)
        }
    }

    fn has_settled(&self) -> bool {
        let changed = Duration::from_secs(self.changed.0.max(0).cast_unsigned() + 1);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        changed + SETTLING_TIME < now
    }
}

/// A file's length and hash, for a client. Those of large files are remembered under `cache`,
/// because a program's libraries can take longer to hash than its job takes to run.
pub fn fingerprint(cache: &Path, path: &Path) -> io::Result<(u64, [u8; 32])> {
    let stamp = Stamp::of(&fs::metadata(path)?);
    if stamp.len < WORTH_REMEMBERING || !stamp.has_settled() {
        return super::inspect::hash(path);
    }
    // A fixed number of slots bounds the folder.
    let slot = cache.join(format!("hashes/{}", stamp.inode.1 % MAX_REMEMBERED as u64));
    let known = fs::read(&slot)
        .ok()
        .and_then(|bytes| postcard::from_bytes::<(Stamp, _)>(&bytes).ok());
    if let Some((_, hash)) = known.filter(|(known, _)| *known == stamp) {
        return Ok((stamp.len, hash));
    }
    let (len, hash) = super::inspect::hash(path)?;
    let bytes = postcard::to_stdvec(&(stamp, hash)).expect("numbers can be serialised");
    // Without it the next job is only slower.
    let _ = folders::write_atomically(&slot, &bytes, 0o600);
    Ok((len, hash))
}

pub struct Cache {
    root: PathBuf,
    limit: u64,
    hashes: Mutex<HashMap<Stamp, [u8; 32]>>,
}

impl Cache {
    /// A cache under `root` that holds at most `limit` bytes.
    pub fn new(root: PathBuf, limit: u64) -> Self {
        Self {
            root,
            limit,
            hashes: Mutex::default(),
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Whether this host has the same content as the client, at the same path.
    pub(super) fn is_in_place(&self, shipment: &Shipment) -> bool {
        self.matches(Path::new(&shipment.path), shipment, Stamp::of)
    }

    /// Links the cached copy to `destination`, if there is a sound one.
    pub(super) fn fetch(&self, shipment: &Shipment, destination: &Path) -> bool {
        let object = self.object(shipment);
        if fs::hard_link(&object, destination).is_err() {
            return false;
        }
        if !self.matches(destination, shipment, Stamp::of_object) {
            let _ = fs::remove_file(destination);
            let _ = fs::remove_file(object);
            return false;
        }
        // Only the order of eviction depends on this.
        let used = FileTimes::new().set_accessed(SystemTime::now());
        let _ = File::open(destination).and_then(|file| file.set_times(used));
        true
    }

    /// Keeps a file whose content has been checked.
    pub(super) fn keep(&self, shipment: &Shipment, file: &Path) -> io::Result<()> {
        if shipment.len > self.limit {
            return Ok(());
        }
        self.shrink_to(self.limit - shipment.len);
        folders::create_private(&self.objects())?;
        let stamp = Stamp::of_object(&fs::metadata(file)?);
        self.remember(stamp, shipment.hash);
        match fs::hard_link(file, self.object(shipment)) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
            _ => Ok(()),
        }
    }

    /// Evicts the files that were used longest ago.
    pub(super) fn shrink_to(&self, limit: u64) {
        let entries = fs::read_dir(self.objects()).into_iter().flatten();
        let mut objects: Vec<_> = entries
            .filter_map(|entry| {
                let entry = entry.ok()?;
                let metadata = entry.metadata().ok()?;
                Some((metadata.accessed().ok()?, metadata.len(), entry.path()))
            })
            .collect();
        objects.sort_unstable();
        let mut total = 0;
        for (_, len, path) in objects.into_iter().rev() {
            total += len;
            if total > limit {
                let _ = fs::remove_file(path);
            }
        }
    }

    fn objects(&self) -> PathBuf {
        self.root.join("shipped")
    }

    fn object(&self, shipment: &Shipment) -> PathBuf {
        let name = blake3::Hash::from_bytes(shipment.hash).to_hex();
        self.objects().join(name.as_str())
    }

    fn matches(&self, path: &Path, shipment: &Shipment, stamp: fn(&Metadata) -> Stamp) -> bool {
        let stamp = match fs::metadata(path) {
            Ok(found) if found.is_file() && found.len() == shipment.len => stamp(&found),
            _ => return false,
        };
        if let Some(&hash) = self.hashes().get(&stamp) {
            return hash == shipment.hash;
        }
        let settled = stamp.has_settled();
        let Ok((_, hash)) = super::inspect::hash(path) else {
            return false;
        };
        if settled {
            self.remember(stamp, hash);
        }
        hash == shipment.hash
    }

    fn remember(&self, stamp: Stamp, hash: [u8; 32]) {
        let mut hashes = self.hashes();
        if hashes.len() >= MAX_REMEMBERED {
            hashes.clear();
        }
        hashes.insert(stamp, hash);
    }

    fn hashes(&self) -> MutexGuard<'_, HashMap<Stamp, [u8; 32]>> {
        self.hashes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;
    use wire::control::Needs;

    use super::*;

    fn kept(cache: &Cache, name: &str, content: &[u8]) -> Shipment {
        let path = cache.root().join(name);
        fs::write(&path, content).unwrap();
        let (len, hash) = super::super::inspect::hash(&path).unwrap();
        let shipment = Shipment {
            path: path.clone().into(),
            len,
            hash,
            needs: Needs::default(),
        };
        cache.keep(&shipment, &path).unwrap();
        shipment
    }

    #[test]
    fn eviction_takes_the_longest_unused_and_spares_running_jobs() {
        let root = TempDir::new().unwrap();
        let cache = Cache::new(root.path().into(), 10);
        let (a, b) = (kept(&cache, "a", b"aaaa"), kept(&cache, "b", b"bbbb"));
        assert!(cache.fetch(&a, &root.path().join("a again")));

        kept(&cache, "c", b"cccc");

        assert!(cache.fetch(&a, &root.path().join("a once more")));
        assert!(!cache.fetch(&b, &root.path().join("b again")));
        assert_eq!(fs::read(&b.path).unwrap(), b"bbbb");
    }

    #[test]
    fn a_damaged_copy_is_not_used_after_a_restart() {
        let root = TempDir::new().unwrap();
        let a = kept(&Cache::new(root.path().into(), 10), "a", b"aaaa");
        fs::write(&a.path, b"\0\0\0\0").unwrap();

        let restarted = Cache::new(root.path().into(), 10);

        assert!(!restarted.fetch(&a, &root.path().join("copy")));
    }

    #[test]
    fn a_rebuild_within_one_clock_tick_is_noticed() {
        let root = TempDir::new().unwrap();
        let cache = Cache::new(root.path().into(), 0);
        let a = kept(&cache, "a", b"aaaa");
        assert!(cache.is_in_place(&a));

        fs::write(&a.path, b"bbbb").unwrap();

        assert!(!cache.is_in_place(&a));
    }
}
