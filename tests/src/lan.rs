//! Test hosts: network namespaces joined to each other and to nothing else. Needs root.
//!
//! The namespaces have no names. Each lasts as long as one process that waits on a pipe from the
//! test, so none can clash with another test's or outlive a test that is killed.

use std::ffi::OsStr;
use std::fmt::Write;
use std::net::Ipv4Addr;
use std::ops::Index;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::{Cmd, Daemon, Process, Sandbox};

/// Hosts `host0`, `host1`, ... at 10.77.0.1, 10.77.0.2, ..., each with an `eth0` and each able to
/// resolve the others' names. `lan[0]` is the first.
pub struct Lan {
    hosts: Vec<Host>,
    switch: Option<Host>,
    files: TempDir,
}

impl Lan {
    /// Two hosts share one cable, a veth pair; any other number are plugged into a bridge.
    pub fn new(count: u8) -> Self {
        let files = TempDir::with_prefix("mpiproxy-lan-").expect("cannot make a folder");
        let places: Vec<_> = (0..count)
            .map(|n| (format!("host{n}"), Ipv4Addr::new(10, 77, 0, n + 1)))
            .collect();
        let mut names = String::from("127.0.0.1 localhost\n::1 localhost\n");
        for (name, address) in &places {
            writeln!(names, "{address} {name}").expect("a string has room");
        }
        let names_file = files.path().join("hosts");
        std::fs::write(&names_file, names).expect("cannot write the hosts file");

        let hosts: Vec<_> = places
            .into_iter()
            .map(|(name, address)| Host::start(name, address, &names_file))
            .collect();
        let switch = if let [first, second] = &hosts[..] {
            first.ip(&format!(
                "link add eth0 type veth peer eth0 netns {}",
                second.holder.id()
            ));
            None
        } else {
            let switch = Host::start("switch".into(), Ipv4Addr::UNSPECIFIED, &names_file);
            switch.ip("link add bridge0 up type bridge");
            for Host { name, holder, .. } in &hosts {
                switch.ip(&format!(
                    "link add {name} up master bridge0 type veth peer eth0 netns {}",
                    holder.id()
                ));
            }
            Some(switch)
        };
        for host in &hosts {
            host.ip(&format!(
                "address add {}/24 dev eth0\nlink set eth0 up",
                host.address
            ));
        }
        for host in &hosts {
            crate::wait_until("the cable is up", || {
                host.ip("link show eth0").contains("state UP")
            });
        }
        Self {
            hosts,
            switch,
            files,
        }
    }

    pub fn hosts(&self) -> &[Host] {
        &self.hosts
    }

    /// A daemon on the default port of every host.
    pub fn daemons(&self, sandbox: &Sandbox) -> Vec<Daemon> {
        self.hosts
            .iter()
            .map(|host| sandbox.on(host).daemon())
            .collect()
    }

    /// Makes datagrams cross one by one, as on a wire. Otherwise a veth pair passes a whole
    /// segmented burst as one packet.
    pub fn split_bursts(&self) {
        for host in &self.hosts {
            host.ip("link set eth0 gso_max_segs 1");
        }
    }

    /// Drops this share of single packets, at random, in every direction.
    pub fn lose(&self, percent: u32) {
        self.split_bursts();
        for host in &self.hosts {
            host.filter(&format!("numgen random mod 100 < {percent} counter drop"));
        }
    }

    /// A firewall on every host that passes only UDP to or from `port`.
    pub fn open_only(&self, port: u16) {
        for host in &self.hosts {
            host.filter(&format!(
                "udp dport {port} accept\nudp sport {port} accept\ncounter drop"
            ));
        }
    }

    /// Limits what each host sends, to a rate such as `1gbit`.
    pub fn limit_rate(&self, rate: &str) {
        for host in &self.hosts {
            host.throttle("eth0", rate);
        }
    }

    /// Limits what the switch passes to `host`.
    pub fn limit_rate_towards(&self, host: &Host, rate: &str) {
        let switch = self.switch.as_ref().expect("two hosts have no switch");
        switch.throttle(&host.name, rate);
    }

    /// Writes a stand-in for ssh, `SCRIPT [-OPTION...] HOST COMMAND...`, that takes a host's name
    /// or address.
    pub fn remote_shell(&self) -> PathBuf {
        let mut script = String::from(
            "#!/bin/sh\nwhile case $1 in -*) true ;; *) false ;; esac; do shift; done\nhost=$1\nshift\ncase $host in\n",
        );
        for host in &self.hosts {
            let (name, address, entrance) = (&host.name, host.address, host.entrance().join(" "));
            writeln!(script, "{name}|{address}) exec {entrance} sh -c \"$*\" ;;")
                .expect("a string has room");
        }
        script.push_str("esac\necho \"no test host is called $host\" >&2\nexit 255\n");
        let path = self.files.path().join("rsh");
        Cmd::new("install")
            .arg("/dev/stdin")
            .arg(&path)
            .stdin(script)
            .succeeds();
        path
    }
}

impl Index<usize> for Lan {
    type Output = Host;

    fn index(&self, index: usize) -> &Host {
        &self.hosts[index]
    }
}

/// One test host, with its own network, host name and mounts.
pub struct Host {
    name: String,
    address: Ipv4Addr,
    holder: Process,
}

impl Host {
    fn start(name: String, address: Ipv4Addr, names_file: &Path) -> Self {
        const BOOT: &str = r#"
            hostname "$1"
            mount --bind "$2" /etc/hosts
            mount -t sysfs sysfs /sys
            ip link set lo up
            echo ready
            exec cat"#;
        let holder = Cmd::new("unshare")
            .words("--net --uts --mount sh -ec")
            .args([BOOT, "boot", &name])
            .arg(names_file)
            .spawn();
        holder.wait_for_stdout("ready");
        Self {
            name,
            address,
            holder,
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn address(&self) -> Ipv4Addr {
        self.address
    }

    /// The words that run the rest of a command line on this host.
    pub fn entrance(&self) -> Vec<String> {
        let target = format!("--target={}", self.holder.id());
        ["nsenter", &target, "--net", "--uts", "--mount"]
            .map(String::from)
            .into()
    }

    /// A program on this host, as root and outside any sandbox.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Cmd {
        Cmd::new(program).under(self.entrance())
    }

    /// Runs `ip` commands, one a line, and returns what they print.
    #[track_caller]
    pub fn ip(&self, commands: &str) -> String {
        self.command("ip")
            .words("-batch -")
            .stdin(format!("{commands}\n"))
            .succeeds()
            .stdout
    }

    fn throttle(&self, interface: &str, rate: &str) {
        let limit = format!("root tbf rate {rate} burst 256kb latency 10ms");
        let tc = self.command("tc").words("qdisc replace dev").arg(interface);
        tc.words(limit).succeeds();
    }

    /// Moves one of this host's interfaces to another host.
    pub fn give_interface(&self, name: &str, to: &Host) {
        self.ip(&format!("link set {name} netns {}", to.holder.id()));
    }

    /// Appends nftables rules, one a line, for the packets that arrive from other hosts.
    #[track_caller]
    pub fn filter(&self, rules: &str) {
        self.edit_filter("add", rules);
    }

    /// Puts one rule before all others.
    #[track_caller]
    pub fn filter_first(&self, rule: &str) {
        self.edit_filter("insert", rule);
    }

    #[track_caller]
    fn edit_filter(&self, verb: &str, rules: &str) {
        let mut script = String::from(
            "add table inet test\nadd chain inet test input { type filter hook input priority 0; }\n",
        );
        for rule in rules.lines() {
            writeln!(script, "{verb} rule inet test input iifname != lo {rule}")
                .expect("a string has room");
        }
        self.command("nft").words("-f -").stdin(script).succeeds();
    }

    /// Removes every rule.
    pub fn clear_filter(&self) {
        self.command("nft").words("flush ruleset").succeeds();
    }

    /// How many packets each rule with a `counter` has matched, in the order of the rules.
    pub fn counters(&self) -> Vec<u64> {
        let rules = self.command("nft").words("list ruleset").succeeds().stdout;
        let counts = rules.split("counter packets ").skip(1);
        counts
            .map(|rest| {
                rest.split(' ')
                    .next()
                    .and_then(|n| n.parse().ok())
                    .expect("a count")
            })
            .collect()
    }

    /// Makes `folder` look empty on this host, as on a machine that shares no files.
    pub fn hide(&self, folder: impl AsRef<Path>) {
        self.command("mount")
            .words("-t tmpfs tmpfs")
            .arg(folder.as_ref())
            .succeeds();
    }
}
