//! What a plain Exec runs, and what it refuses.

use std::fs;
use std::io::{self, Read, Write};
use std::os::unix::fs::symlink;

use lz4_flex::frame::{BlockSize, FrameEncoder, FrameInfo};

use crate::serving_a_host::with_host;

/// A frame with the options that FreeNOS's build uses.
fn freenos_frame(content: &[u8]) -> Vec<u8> {
    let info = FrameInfo::new()
        .block_size(BlockSize::Max256KB)
        .content_size(Some(content.len() as u64))
        .content_checksum(true);
    let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn an_lz4_program_runs_from_sealed_memory_on_any_core() {
    with_host(|host, _, sandbox| {
        let frame = freenos_frame(&fs::read(sandbox.path("worker")).unwrap());
        assert_eq!(frame[..6], [0x04, 0x22, 0x4d, 0x18, 0x6c, 0x50]);
        sandbox.write("bin/packed", frame);

        for core in [0, 1] {
            host.core = core;
            host.start(1, "packed stay");
            let program = format!("/proc/{}/exe", host.recv(1, 5).unwrap()[2]);
            assert!(
                fs::read_link(&program)
                    .unwrap()
                    .to_string_lossy()
                    .starts_with("/memfd:")
            );
            let seals = rustix::fs::fcntl_get_seals(fs::File::open(program).unwrap()).unwrap();
            assert!(seals.contains(rustix::fs::SealFlags::WRITE));
        }
    });
}

#[test]
fn a_damaged_frame_gives_35_and_a_log_line() {
    with_host(|host, daemon, sandbox| {
        let frame = freenos_frame(&fs::read(sandbox.path("worker")).unwrap());
        let mut flipped = frame.clone();
        flipped[frame.len() / 2] ^= 1;
        let (cut, no_end_mark) = (&frame[..frame.len() / 2], &frame[..frame.len() - 8]);

        for (name, damaged) in [
            ("flipped", &flipped[..]),
            ("cut", cut),
            ("unended", no_end_mark),
        ] {
            sandbox.write(format!("bin/{name}"), damaged);
            assert_eq!(host.exec(1, name), 35);
            daemon.wait_for_stderr(&format!("\"{name}\": its LZ4 frame is damaged"));
        }
    });
}

#[test]
fn a_frame_that_expands_past_the_limit_gives_35_and_a_log_line() {
    with_host(|host, daemon, sandbox| {
        let mut encoder = FrameEncoder::new(Vec::new());
        io::copy(&mut io::repeat(0).take(257 << 20), &mut encoder).unwrap();
        sandbox.write("bin/huge", encoder.finish().unwrap());

        assert_eq!(host.exec(1, "huge"), 35);
        daemon.wait_for_stderr("expands to over 256 MiB");
    });
}

#[test]
fn no_path_or_link_leads_out_of_the_folder() {
    with_host(|host, _, sandbox| {
        let outside = sandbox.path("worker");
        symlink(&outside, sandbox.path("bin/link")).unwrap();
        symlink("..", sandbox.path("bin/up")).unwrap();
        symlink("worker", sandbox.path("bin/alias")).unwrap();
        sandbox.script("bin-next-door/worker", fs::read(&outside).unwrap());
        sandbox
            .command("mkfifo")
            .words("-m 755 bin/pipe")
            .succeeds();

        for name in [
            "../worker",
            outside.to_str().unwrap(),
            "link",
            "up/worker",
            "../bin-next-door/worker",
            "true",
            ".",
            "pipe",
        ] {
            assert_eq!(host.exec(1, name), 35, "{name}");
        }
        for name in ["alias", "../bin/worker"] {
            host.start(1, name);
            host.ping(1);
        }
    });
}

#[test]
fn no_shell_sees_the_command() {
    with_host(|host, _, sandbox| {
        host.start(1, "worker  repeat \"a b\"   $HOME;x *");
        let words = b"\"a\0b\"\0$HOME;x\0*\0";
        assert_eq!(host.recv_bytes(1, words.len()), words);

        // A shell, and execvp, would run this as a script.
        sandbox.script("bin/text", "exit 0\n");
        assert_eq!(host.exec(1, "text"), 35);
    });
}
