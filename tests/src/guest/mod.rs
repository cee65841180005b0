//! Real Linux guests under QEMU's software emulation, each running `mpiproxy`.

mod arch;
mod image;
mod switch;

use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

pub use arch::Arch;
use switch::Switch;

use crate::{Cmd, Daemon, Sandbox};

/// Emulation is slow, and slower on a busy machine.
pub const GUEST_PATIENCE: Duration = Duration::from_secs(240);

/// Guests on one virtual network that leads nowhere else. Each daemon has the sandbox's key and is
/// reached through a UDP port on loopback.
pub struct Guests {
    consoles: Vec<Daemon>,
    switch: Switch,
}

impl Guests {
    /// Boots `count` guests. The programs in `plain_folder`, if any, can be run by plain requests.
    pub fn boot(sandbox: &Sandbox, arch: Arch, count: u8, plain_folder: Option<&Path>) -> Self {
        let image = image::build(sandbox, arch, plain_folder);
        let mut switch = Switch::new(&sandbox.path("switch"));
        let start = |index| {
            let (address, mac) = (
                switch::guest_address(index),
                switch::colons(switch::guest_mac(index)),
            );
            let (gateway, gateway_mac) = (switch::GATEWAY, switch::colons(switch::GATEWAY_MAC));
            // The kernel hands the settings that it does not know to init, as variables.
            let settings = format!(
                "console={} quiet panic=-1 mitigations=off NAME=guest{index} ADDRESS={address} GATEWAY={gateway} GATEWAY_MAC={gateway_mac}",
                arch.console()
            );
            let guest = Cmd::new(format!("qemu-system-{arch}"))
                .words(arch.machine())
                .words(
                    "-accel tcg -smp 2 -m 1024 -nodefaults -no-reboot -display none -serial stdio",
                )
                .words(format!(
                    "-device virtio-net-pci,netdev=lan,mac={mac},romfile="
                ))
                .words("-netdev stream,id=lan,server=off,addr.type=unix,addr.path=switch")
                .arg("-kernel")
                .arg(&image.kernel)
                .arg("-initrd")
                .arg(&image.initramfs)
                .args(["-append", &settings])
                .under(["sh", "-c", r#"exec "$@" >&2"#, "console"])
                .current_dir(sandbox.path(""))
                .timeout(GUEST_PATIENCE)
                .spawn();
            switch.plug_in();
            guest
        };
        let booting: Vec<_> = (0..count).map(start).collect();
        switch.run();
        Self {
            consoles: booting.into_iter().map(Daemon::wait_for).collect(),
            switch,
        }
    }

    /// The loopback port that leads to a guest's daemon.
    pub fn address(&self, index: usize) -> SocketAddr {
        self.switch.forwarded(index)
    }

    /// All guests as the value of `-H`, with `slots` slots each.
    pub fn hosts(&self, slots: u32) -> String {
        let entry = |index| crate::daemon::host_entry(self.address(index), slots);
        (0..self.consoles.len())
            .map(entry)
            .collect::<Vec<_>>()
            .join(",")
    }

    /// How many frames have passed from one guest to another.
    pub fn frames_between_guests(&self) -> u64 {
        self.switch.frames_between_guests()
    }

    /// What a guest's kernel and daemon have printed.
    pub fn console(&self, index: usize) -> String {
        self.consoles[index].stderr()
    }
}
