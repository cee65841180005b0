//! Other people's software, installed when a system test first needs it and kept for the next run.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;

use crate::{Cmd, target_folder};

/// The limit for one download or build.
pub const SLOW: Duration = Duration::from_secs(20 * 60);

/// The folder `name` in the cache, which `fill` fills the first time. The cache is `target/cache`,
/// or the folder that `MPIPROXY_TEST_CACHE` names.
pub fn cached(name: &str, fill: impl FnOnce(&Path)) -> PathBuf {
    let _turn = lock(name);
    let folder = cache().join(name);
    let done = cache().join(format!("{name}.done"));
    if !(done.exists() && folder.exists()) {
        if folder.exists() {
            fs::remove_dir_all(&folder).expect("cannot remove a half-filled folder");
        }
        fs::create_dir(&folder).expect("cannot make a cache folder");
        fill(&folder);
        File::create(done).expect("cannot mark the folder as filled");
    }
    folder
}

fn cache() -> PathBuf {
    std::env::var_os("MPIPROXY_TEST_CACHE")
        .map_or_else(|| target_folder().join("cache"), PathBuf::from)
}

/// Keeps other tests, in any process, from working on `name`.
fn lock(name: &str) -> File {
    fs::create_dir_all(cache()).expect("cannot make the cache");
    let file = File::create(cache().join(format!("{name}.lock"))).expect("cannot make a lock");
    file.lock().expect("cannot lock the cache");
    file
}

/// Installs those of these Debian packages that are missing.
pub fn apt(packages: &[&str]) {
    let _turn = lock("apt");
    Cmd::new(crate::repository().join("tests/system/apt-install"))
        .args(packages)
        .timeout(SLOW)
        .succeeds();
}

/// The prefix of a conda-forge environment that holds `specs`, such as `["mpich=5"]`.
pub fn conda(specs: &[&str]) -> PathBuf {
    let folder = cached(&folder_name("conda", specs), |folder| {
        let _turn = lock("conda");
        Cmd::new("micromamba")
            .words("create --yes --quiet --override-channels -c conda-forge -p")
            .arg(folder.join("env"))
            .args(specs)
            .timeout(SLOW)
            .succeeds();
    });
    folder.join("env")
}

/// The prefix of a Python virtual environment that holds `requirements`.
pub fn pip(requirements: &[&str]) -> PathBuf {
    cached(&folder_name("pip", requirements), |folder| {
        Cmd::new("python3")
            .words("-m venv")
            .arg(folder)
            .timeout(SLOW)
            .succeeds();
        Cmd::new(folder.join("bin/pip"))
            .words("install --quiet")
            .args(requirements)
            .timeout(SLOW)
            .succeeds();
    })
}

/// The unpacked upstream source of a Debian package. Tests copy from it and leave it unchanged.
pub fn debian_source(package: &str) -> PathBuf {
    let folder = cached(&format!("source-{package}"), |folder| {
        let archive = Archive::sources();
        let fetch = archive
            .tool("apt-get")
            .words("source --download-only --tar-only");
        fetch.arg(package).current_dir(folder).succeeds();
        let unpack = "mkdir source && tar -xf ./*.orig.tar.?z* --no-same-owner --strip-components=1 -C source";
        Cmd::new("sh")
            .args(["-c", unpack])
            .current_dir(folder)
            .succeeds();
    });
    folder.join("source")
}

/// Fresh package lists for a part of this machine's Debian release. Its own lists are left alone.
pub(crate) struct Archive {
    folder: TempDir,
    architecture: Option<&'static str>,
}

impl Archive {
    fn sources() -> Self {
        Self::open("deb-src", None)
    }

    pub(crate) fn binaries(architecture: &'static str) -> Self {
        Self::open("deb", Some(architecture))
    }

    fn open(kind: &str, architecture: Option<&'static str>) -> Self {
        const LIST: &str = r#"
            . /etc/os-release
            mirror=$(grep -rhv '^[[:space:]]*#' /etc/apt/sources.list* | grep -Eom 1 '[a-z+]+://[^ ]+/debian/?( |$)')
            echo "$1 ${mirror:-http://deb.debian.org/debian} $VERSION_CODENAME main" >sources.list
            mkdir lists"#;
        let folder = TempDir::new().expect("cannot make a folder");
        Cmd::new("sh")
            .args(["-c", LIST, "list", kind])
            .current_dir(&folder)
            .succeeds();
        let archive = Self {
            folder,
            architecture,
        };
        archive.tool("apt-get").arg("update").succeeds();
        archive
    }

    /// `apt-get` or `apt-cache` on these lists.
    pub(crate) fn tool(&self, name: &str) -> Cmd {
        let folder = self.folder.path().display();
        let mut options = vec![
            format!("Dir::Etc::SourceList={folder}/sources.list"),
            "Dir::Etc::SourceParts=-".to_owned(),
            format!("Dir::State::Lists={folder}/lists"),
            "Dir::State::status=/dev/null".to_owned(),
            format!("Dir::Cache={folder}"),
            "Acquire::Retries=3".to_owned(),
        ];
        if let Some(architecture) = self.architecture {
            options.push(format!("APT::Architecture={architecture}"));
            options.push(format!("APT::Architectures={architecture}"));
        }
        Cmd::new(name)
            .args(options.iter().flat_map(|option| ["-o", option]))
            .timeout(SLOW)
    }
}

fn folder_name(kind: &str, packages: &[&str]) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || c == '.';
    format!("{kind}-{}", packages.join("-")).replace(|c| !plain(c), "-")
}
