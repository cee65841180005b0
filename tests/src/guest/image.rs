//! What a guest boots: Debian's kernel, and an initramfs with busybox, the C libraries and `mpiproxy`.

use std::fs;
use std::path::{Path, PathBuf};

use super::Arch;
use crate::{Cmd, Sandbox, install};

/// The network driver, after what it depends on. Some are built into some kernels.
const MODULES: &str = "virtio virtio_ring virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci failover net_failover virtio_net";
const LIBRARIES: [&str; 4] = ["libc.so.6", "libm.so.6", "libgcc_s.so.1", "libstdc++.so.6"];

pub struct Image {
    pub kernel: PathBuf,
    pub initramfs: PathBuf,
}

pub fn build(sandbox: &Sandbox, arch: Arch, plain_folder: Option<&Path>) -> Image {
    arch.install_tools();
    let debian = debian_parts(arch);
    let root = sandbox.path("initramfs");
    let add = |source: &Path, name: &Path| {
        let target = root.join(name);
        fs::create_dir_all(target.parent().expect("inside the root"))
            .expect("cannot make a folder");
        Cmd::new("cp")
            .words("--recursive --dereference")
            .args([source, &target])
            .succeeds();
    };
    let library = |name: &str| {
        let found = Cmd::new(arch.compiler())
            .arg(format!("-print-file-name={name}"))
            .succeeds();
        PathBuf::from(found.stdout.trim_end())
    };

    sandbox.script("initramfs/init", include_str!("init"));
    add(&debian.join("busybox"), "bin/busybox".as_ref());
    add(&debian.join("modules"), "modules".as_ref());
    add(&arch.daemon(), "bin/mpiproxy".as_ref());
    add(sandbox.key_file(), "key".as_ref());
    let loader = arch.loader().file_name().expect("a file").to_string_lossy();
    add(&library(&loader), arch.loader());
    for name in LIBRARIES {
        add(&library(name), &Path::new("lib").join(name));
    }
    if let Some(folder) = plain_folder {
        add(folder, "plain".as_ref());
    }

    let pack = "find . | cpio --quiet --create --format=newc --owner=0:0 >../initramfs.cpio";
    Cmd::new("sh")
        .args(["-c", pack])
        .current_dir(&root)
        .succeeds();
    Image {
        kernel: debian.join("kernel"),
        initramfs: sandbox.path("initramfs.cpio"),
    }
}

/// A folder with `kernel`, `busybox`, and `modules` whose names sort in the order of loading.
fn debian_parts(arch: Arch) -> PathBuf {
    const PICK: &str = r#"
        for package in *.deb; do dpkg-deb --extract "$package" unpacked; done
        mv unpacked/boot/vmlinuz-* kernel
        mv "$(find unpacked -type f -path '*/bin/busybox')" busybox
        mkdir modules
        order=10
        for module; do
            order=$((order + 1))
            find unpacked -name "$module.ko*" -exec mv {} "modules/$order-$module" \;
        done
        rm -r unpacked ./*.deb"#;
    install::cached(&format!("guest-{arch}"), |folder| {
        let archive = install::Archive::binaries(arch.debian_name());
        let needs = archive
            .tool("apt-cache")
            .arg("depends")
            .arg(format!("linux-image-cloud-{}", arch.debian_name()))
            .succeeds();
        let kernel = needs
            .stdout
            .lines()
            .find_map(|line| line.trim().strip_prefix("Depends: "));
        let kernel = kernel.unwrap_or_else(|| panic!("Debian has no cloud kernel: {needs}"));
        archive
            .tool("apt-get")
            .args(["download", kernel, "busybox-static"])
            .current_dir(folder)
            .succeeds();
        Cmd::new("sh")
            .args(["-ec", PICK, "pick"])
            .words(MODULES)
            .current_dir(folder)
            .timeout(install::SLOW)
            .succeeds();
    })
}
