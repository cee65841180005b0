//! `mpihost --plain` against FreeNOS's proxy.

use std::net::SocketAddr;

use harness::{Cmd, Sandbox, Signal, wait_until};

use crate::board::Board;
use crate::datagram::{Datagram, EXEC, INT, RECV, SEND, TERMINATE, pack};

/// A script that plays rank 0 with `--plain`.
pub struct Script {
    pub sandbox: Sandbox,
    pub job: String,
}

impl Script {
    /// Writes the hosts file as FreeNOS's users do.
    pub fn new(sandbox: Sandbox, proxy: SocketAddr, cores: &[u16]) -> Self {
        let lines: String = cores
            .iter()
            .map(|core| format!("{proxy}:{core}\r\n"))
            .collect();
        sandbox.write("hosts", format!("# the board\n{lines}"));
        Self {
            sandbox,
            job: String::new(),
        }
    }

    pub fn exec(&self, rest: &str) -> Cmd {
        self.sandbox
            .mpihost()
            .words("exec --plain -f hosts")
            .words(rest)
    }

    pub fn start(mut self, command: &str) -> Self {
        self.job = self.exec(command).succeeds().stdout.trim().to_owned();
        self
    }

    pub fn run(&self, command: &str, rest: &str) -> Cmd {
        self.sandbox
            .mpihost()
            .args([command, "--plain", "-f", "hosts", &self.job])
            .words(rest)
    }

    pub fn recv(&self, rest: &str) -> Vec<i64> {
        let output = self.run("recv", rest).succeeds();
        output
            .stdout
            .lines()
            .map(|line| line.parse().unwrap())
            .collect()
    }
}

fn board(cores: &[u16]) -> (Board, Script) {
    let board = Board::start();
    let script = Script::new(Sandbox::new(), board.address, cores);
    (board, script)
}

fn echoing_board() -> (Board, Script) {
    let (board, script) = board(&[1]);
    (board, script.start("echo"))
}

fn produce(board: &Board, cells: std::ops::Range<u32>) {
    board.state().cells.get_mut(&1).unwrap().extend(cells);
}

#[test]
fn a_small_exchange_is_byte_for_byte_that_of_freenos_s_host() {
    let (board, script) = board(&[0, 1]);
    let script = script.start("./build/echo i 4");
    script.run("send", "2 0xaabbccdd").succeeds();
    assert_eq!(script.recv("2"), [-1_430_532_899]);
    script.run("terminate", "").succeeds();

    let heard: Vec<_> = board
        .state()
        .heard
        .iter()
        .map(|(_, request)| request.clone())
        .collect();
    let expected = [
        Datagram::new(EXEC, 1, 0).with(3, 0, b"echo i 4"),
        Datagram::new(EXEC, 2, 1).with(3, 0, b"echo i 4"),
        Datagram::new(SEND, 2, 1).with(INT, 1, &[0xdd, 0xcc, 0xbb, 0xaa]),
        Datagram::new(RECV, 2, 1).with(INT, 1, &[]),
        Datagram::new(TERMINATE, 1, 0),
        Datagram::new(TERMINATE, 2, 1),
    ];
    assert_eq!(heard, expected);
}

#[test]
fn p1_padding_is_not_taken_for_data() {
    let (_board, script) = echoing_board();
    script.run("send", "1 --type byte 1 2 3 4").succeeds();
    assert_eq!(script.recv("1 --type byte --count 3"), [1, 2, 3]);
    assert_eq!(script.recv("1 --type byte"), [4]);
}

#[test]
fn p2_replies_of_1452_bytes_are_read_whole() {
    let (board, script) = echoing_board();
    produce(&board, 0..359);
    assert_eq!(script.recv("1 --count 359"), (0..359).collect::<Vec<_>>());
}

#[test]
fn p3_no_recv_asks_for_more_than_a_socket_holds() {
    let (board, script) = echoing_board();
    produce(&board, 0..100_000);
    assert_eq!(
        script.recv("1 --count 100000"),
        (0..100_000).collect::<Vec<_>>()
    );
    assert!(board.state().longest_burst <= 64);
}

#[test]
fn p4_sends_of_successive_commands_never_queue_up() {
    let (_board, script) = echoing_board();
    (0..16).for_each(|value| drop(script.run("send", &format!("1 {value}")).succeeds()));
    assert_eq!(script.recv("1 --count 16"), (0..16).collect::<Vec<_>>());
}

#[test]
fn p5_a_long_send_is_not_a_burst() {
    let (_board, script) = echoing_board();
    let data = pack(&(0..359 * 70).collect::<Vec<_>>());
    script
        .run("send", "1 --type int")
        .stdin(data.clone())
        .succeeds();
    let back = script
        .run("recv", "1 --type int --raw --count 25130")
        .succeeds();
    assert!(back.stdout_bytes == data);
}

#[test]
fn p6_sends_and_recvs_may_be_split_differently() {
    let (_board, script) = echoing_board();
    script.run("send", "1 1 2").succeeds();
    script.run("send", "1 3 4 5 0x106").succeeds();
    assert_eq!(script.recv("1 --count 5"), [1, 2, 3, 4, 5]);
    assert_eq!(script.recv("1 --type byte"), [6]);
}

#[test]
fn p7_what_would_meet_silence_is_not_asked() {
    let (board, script) = echoing_board();
    script.run("recv", "2").fails_with("not a worker");
    script
        .run("recv", "1 --type double")
        .fails_with("only the types int and byte");
    script.run("send", "1 --tag 5 1").fails_with("no tags");
    assert_eq!(script.recv("1 --count 0"), []);

    assert!(
        board
            .state()
            .heard
            .iter()
            .all(|(_, request)| request.count == 0)
    );
}

#[test]
fn p8_a_recv_that_times_out_names_the_cause_and_loses_nothing() {
    let (board, script) = echoing_board();
    script
        .run("recv", "1 --count 3 --timeout 0.2")
        .fails_with("has not sent that much");

    // The reply goes out while no command is listening.
    produce(&board, 0..3);
    wait_until("the board has replied", || {
        board.state().cells[&1].is_empty()
    });
    assert_eq!(script.recv("1 --count 2"), [0, 1]);
    assert_eq!(script.recv("1"), [2]);
    assert_eq!(board.operations(), [EXEC, RECV]);
}

#[test]
fn p8_an_interrupted_recv_loses_nothing() {
    let (board, script) = echoing_board();
    let mut waiting = script.run("recv", "1 --count 3 --timeout 60").spawn();
    wait_until("the board is asked", || board.operations().contains(&RECV));
    waiting.signal(Signal::INT);
    assert_eq!(waiting.wait().code, 130);

    produce(&board, 0..3);
    assert_eq!(script.recv("1 --count 3"), [0, 1, 2]);
    assert_eq!(board.operations(), [EXEC, RECV]);
}

#[test]
fn p8_a_repeated_core_is_refused_before_anything_starts_but_core_0_may_repeat() {
    let (shared, script) = board(&[1, 1]);
    script.exec("echo").fails_with("listed twice");
    assert!(!shared.operations().contains(&EXEC));

    let (_board, script) = board(&[0, 0]);
    script.start("echo");
}

#[test]
fn p8_a_missing_core_and_a_blocked_terminate_time_out_with_their_causes() {
    let (_board, script) = board(&[9]);
    script
        .exec("--timeout 0.2 echo")
        .fails_with("the core exists and is free");

    let (_board, script) = board(&[0, 1]);
    script
        .start("mute")
        .run("terminate", "--timeout 0.2")
        .fails_with("core-0 worker");
}

#[test]
fn p9_terminate_may_be_repeated() {
    let (board, script) = echoing_board();
    script.run("terminate", "").succeeds();
    script.run("terminate", "").succeeds();
    assert_eq!(board.operations(), [EXEC, TERMINATE, TERMINATE]);
}

#[test]
fn p10_a_missing_program_fails_and_yields_no_job() {
    let (board, script) = board(&[1, 2]);
    let output = script.exec("nosuch").fails_with("result 35");
    assert_eq!(
        (output.stdout.as_str(), board.operations()),
        ("", vec![EXEC])
    );
}

#[test]
fn p11_exec_prints_only_the_id_and_does_not_wait_for_workers() {
    let (board, script) = board(&[0]);
    let output = script.exec("mute").succeeds();
    assert!(board.state().core_0_runs);
    assert_eq!(
        (output.stdout.lines().count(), output.stderr.as_str()),
        (1, "")
    );
}

#[test]
fn p12_every_command_of_a_job_comes_from_one_port_which_terminate_frees() {
    let (board, script) = echoing_board();
    script.run("send", "1 5").succeeds();
    script.recv("1");
    script.run("terminate", "").succeeds();

    let port = board.state().heard[0].0;
    assert!(board.state().heard.iter().all(|(from, _)| *from == port));
    wait_until("the port is free", || {
        std::net::UdpSocket::bind(port).is_ok()
    });
}

#[test]
fn p13_stray_and_short_datagrams_are_not_taken_for_replies() {
    let (board, script) = echoing_board();
    let (stranger, port) = (
        std::net::UdpSocket::bind("127.0.0.1:0").unwrap(),
        board.state().heard[0].0,
    );
    stranger.send_to(&[1], port).unwrap();
    stranger
        .send_to(
            &Datagram::new(RECV, 1, 1).with(INT, 1, &[9; 4]).bytes(),
            port,
        )
        .unwrap();

    produce(&board, 7..8);
    assert_eq!(script.recv("1"), [7]);
}

#[test]
fn a_command_that_cannot_be_carried_whole_is_refused() {
    let (board, script) = board(&[0]);
    script
        .exec("echo")
        .arg("x".repeat(60))
        .fails_with("65 bytes");
    script
        .exec("echo")
        .arg("two words")
        .fails_with("no quoting");
    assert_eq!(board.operations(), []);

    script.exec("echo").arg("x".repeat(59)).succeeds();
}
