//! The key file, as people make, copy and edit it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::sync::Barrier;
use std::thread;

use mpiproxy_link::{ClusterKey, KeyError};

#[test]
fn a_saved_key_is_private_loads_again_and_is_never_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new/key");
    assert!(matches!(ClusterKey::load(&path), Err(KeyError::Missing(_))));
    let key = ClusterKey::generate();
    key.save(&path).unwrap();
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(matches!(
        ClusterKey::generate().save(&path),
        Err(KeyError::Exists(_))
    ));
    assert_eq!(ClusterKey::load(&path).unwrap(), key);
}

#[test]
fn all_who_make_the_key_at_once_get_the_same_one() {
    let folder = tempfile::tempdir().unwrap();
    let (path, start) = (folder.path().join("new/key"), Barrier::new(8));
    let make = || {
        start.wait();
        ClusterKey::load_or_make(&path).unwrap()
    };

    let made = thread::scope(|scope| {
        let makers = [(); 8].map(|()| scope.spawn(make));
        makers.map(|maker| maker.join().unwrap())
    });

    let saved = ClusterKey::load(&path).unwrap();
    assert!(made.iter().all(|(key, _)| *key == saved));
    assert_eq!(made.iter().filter(|(_, is_new)| *is_new).count(), 1);
}

#[test]
fn a_key_that_others_can_read_or_change_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("key");
    ClusterKey::generate().save(&path).unwrap();
    for mode in [0o640, 0o604, 0o620] {
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        assert!(
            ClusterKey::load(&path)
                .unwrap_err()
                .to_string()
                .contains("chmod 600")
        );
    }
}

#[test]
fn what_editors_add_does_not_change_the_key() {
    let key = ClusterKey::generate();
    let text = key.to_text();
    let line = text.trim();
    for text in [
        line.into(),
        format!("\u{feff}{line}\r\n"),
        format!("# lab\n\n\t{line} # new\n\n"),
    ] {
        assert_eq!(ClusterKey::from_text(&text).as_ref(), Some(&key));
    }
    for text in [
        "",
        "secret",
        &line[..line.len() - 2],
        &format!("{line}00"),
        &text.repeat(2),
    ] {
        assert_eq!(ClusterKey::from_text(text), None);
    }
}
