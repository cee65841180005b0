//! Whole jobs on simulated hosts: servers, exchanges and clients together.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use pmi::client::Call;
use pmi::exchange::{self, Message, Program};
use pmi::server::{Event, Waiter};
use pmi::{Client, Dialect, Exchange, Host, Malformed, Place, Process, Server, World};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const INIT: &str = "cmd=init pmi_version=1 pmi_subversion=1\n";
const INIT_2: &str = "cmd=init pmi_version=2 pmi_subversion=0\n";

#[derive(Default)]
struct Job {
    hosts: Vec<(Server, Exchange<Waiter>)>,
    homes: Vec<Host>,
    replies: HashMap<Process, Vec<u8>>,
    notices: Vec<Event>,
    spawned: Vec<Program>,
    bytes_sent: usize,
}

impl Job {
    fn new(homes: &[Host]) -> Self {
        let places = homes.iter().map(|&host| Place { host, program: 0 });
        let world = Arc::new(World::first("job", places.collect()));
        let names: Vec<_> = world.hosts().iter().map(|h| format!("host{h}")).collect();
        let host = |host| {
            let mut server = Server::new(host);
            server.add_world(Arc::clone(&world));
            (server, Exchange::new(host, names.clone(), "job", &world))
        };
        Self {
            hosts: world.hosts().into_iter().map(host).collect(),
            homes: homes.to_vec(),
            ..Self::default()
        }
    }

    fn greeted(homes: &[Host], init: &str) -> Self {
        let mut job = Self::new(homes);
        for process in (0..).take(homes.len()) {
            job.say(process, init);
        }
        job
    }

    fn feed(&mut self, process: Process, bytes: &[u8]) -> Result<(), Malformed> {
        let home = self.homes[process as usize] as usize;
        let outcome = self.hosts[home].0.receive(process, bytes);
        let mut flying = VecDeque::from([(home, None)]);
        while let Some((host, message)) = flying.pop_front() {
            message
                .into_iter()
                .for_each(|m| self.hosts[host].1.handle(m));
            while self.step(host, &mut flying) {}
        }
        outcome
    }

    fn step(&mut self, host: usize, flying: &mut VecDeque<(usize, Option<Message>)>) -> bool {
        let (server, exchange) = &mut self.hosts[host];
        if let Some(event) = server.poll_event() {
            match event {
                Event::Reply(to, bytes) => self.replies.entry(to).or_default().extend(bytes),
                Event::Ask(waiter, question) => exchange.ask(waiter, question),
                Event::Heard(..) => {}
                notice => self.notices.push(notice),
            }
            return true;
        }
        match exchange.poll_event() {
            Some(exchange::Event::Send(hosts, message)) => {
                self.bytes_sent += postcard::to_stdvec(&message).unwrap().len();
                flying.extend(hosts.iter().map(|&to| (to as usize, Some(message.clone()))));
            }
            Some(exchange::Event::Answered(waiter, answer)) => server.answer(waiter, answer),
            Some(exchange::Event::Born(world, programs)) => {
                if world.hosts().iter().any(|&home| home as usize == host) {
                    exchange.started(world.first, None);
                }
                self.homes.truncate(world.first as usize);
                self.homes
                    .extend(world.places.iter().map(|place| place.host));
                self.spawned = programs;
                server.add_world(world);
            }
            Some(event) => unreachable!("only PMIx leads to {event:?}"),
            None => return false,
        }
        true
    }

    fn heard(&mut self, process: Process) -> String {
        String::from_utf8(self.replies.remove(&process).unwrap_or_default()).unwrap()
    }

    fn say(&mut self, process: Process, text: &str) -> String {
        self.feed(process, text.as_bytes()).unwrap();
        self.heard(process)
    }

    /// Speaks PMI-2, and leaves the lengths out.
    fn say_2(&mut self, process: Process, text: &str) -> String {
        let reply = self.say(process, &format!("{:>6}{text}", text.len()));
        reply.get(6..).unwrap_or_default().to_owned()
    }

    fn call(&mut self, process: Process, client: &mut Client, call: Call<'_>) -> Option<String> {
        self.feed(process, &client.call(call)).unwrap();
        let reply = client.receive(call, self.heard(process).as_bytes());
        reply
            .unwrap()
            .map(|bytes| String::from_utf8(bytes).unwrap())
    }

    /// Each process puts `count` values, and all meet. Returns the bytes that hosts sent.
    fn round(&mut self, round: u32, count: u32) -> usize {
        let before = self.bytes_sent;
        for process in (0..).take(self.homes.len()) {
            for index in 0..count {
                let key = format!("{round}-{process}-{index}");
                self.say(
                    process,
                    &format!("cmd=put kvsname=job@1 key={key} value={key:x<900}\n"),
                );
            }
            self.say(process, "cmd=barrier_in\n");
        }
        self.replies.clear();
        self.bytes_sent - before
    }
}

#[test]
fn pmi_1_is_answered_in_the_words_of_its_specification() {
    let mut job = Job::new(&[0]);
    for (request, reply) in [
        (
            INIT.trim(),
            "response_to_init rc=0 pmi_version=1 pmi_subversion=1",
        ),
        (
            "cmd=get_maxes",
            "maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024",
        ),
        ("cmd=get_appnum", "appnum rc=0 appnum=0"),
        ("cmd=get_universe_size", "universe_size rc=0 size=1"),
        ("cmd=get_my_kvsname", "my_kvsname rc=0 kvsname=job@1"),
        ("cmd=put kvsname=job@1 key=k value=a b=c", "put_result rc=0"),
        (
            "cmd=put kvsname=other key=k value=v",
            "put_result rc=-1 msg=not_this_process's_kvsname",
        ),
        ("cmd=barrier_in", "barrier_out rc=0"),
        ("cmd=get kvsname=job@1 key=k", "get_result rc=0 value=a b=c"),
        (
            "cmd=get kvsname=job@1 key=x",
            "get_result rc=-1 msg=key_not_found",
        ),
        (
            "cmd=get kvsname=job@1 key=PMI_process_mapping",
            "get_result rc=0 value=(vector,(0,1,1))",
        ),
        ("cmd=finalize", "finalize_ack rc=0"),
    ] {
        assert_eq!(
            job.say(0, &format!("{request}\n")),
            format!("cmd={reply}\n")
        );
    }
}

#[test]
fn clients_of_both_dialects_swap_values_across_hosts_round_after_round() {
    let mut job = Job::new(&[0, 1, 2, 1]);
    let dialects = [Dialect::One, Dialect::Two, Dialect::Two, Dialect::One];
    let mut clients = dialects.map(|dialect| Client::new(dialect, None));
    for (rank, client) in (0..).zip(&mut clients) {
        job.call(rank, client, Call::Init);
        assert_eq!(job.call(rank, client, Call::Introduce(rank)).unwrap(), "0");
        assert_eq!(job.call(rank, client, Call::WorldName).unwrap(), "job@1");
    }
    for round in 0..5 {
        for (rank, client) in (0..).zip(&mut clients) {
            job.call(
                rank,
                client,
                Call::Put(&format!("k{rank}"), &format!("{round};{rank}")),
            );
            assert_eq!(job.call(rank, client, Call::Barrier).is_some(), rank == 3);
        }
        for (rank, client) in (0..).zip(&mut clients) {
            assert_eq!(job.heard(rank).is_empty(), rank == 3);
            for peer in 0..4 {
                let value = job.call(rank, client, Call::Get(&format!("k{peer}")));
                assert_eq!(value.unwrap(), format!("{round};{peer}"));
            }
        }
    }
}

#[test]
fn a_round_sends_only_what_is_new() {
    let mut job = Job::greeted(&[0, 1], INIT);
    assert!(job.round(0, 100) > 200_000);
    assert!(job.round(1, 1) < 3_000);
    assert!(job.round(2, 0) < 50);
}

#[test]
fn a_job_on_one_host_sends_nothing() {
    let mut job = Job::greeted(&[0, 0, 0], INIT);
    job.round(0, 10);
    job.say(1, "cmd=publish_name service=s port=p\n");
    assert_eq!(job.bytes_sent, 0);
}

#[test]
fn a_name_is_seen_on_all_hosts_while_it_is_published() {
    let mut job = Job::greeted(&[0, 1, 2], INIT);
    let (publish, lookup) = (
        "cmd=publish_name service=my svc port=p\n",
        "cmd=lookup_name service=my svc\n",
    );
    let unpublish = "cmd=unpublish_name service=my svc\n";

    assert_eq!(job.say(1, publish), "cmd=publish_result rc=0\n");
    assert!(job.say(0, publish).contains("rc=-1"));
    assert_eq!(job.say(2, lookup), "cmd=lookup_result rc=0 port=p\n");
    assert_eq!(job.say(1, unpublish), "cmd=unpublish_result rc=0\n");
    assert!(job.say(2, lookup).contains("rc=-1"));
    assert!(job.say(1, unpublish).contains("rc=-1"));
}

fn spawn_block(part: u32, count: u32, rest: &str) -> String {
    let head = format!("mcmd=spawn\nnprocs={count}\nexecname=./part {part}\n");
    format!("{head}totspawns=2\nspawnssofar={part}\n{rest}endcmd\n")
}

#[test]
fn a_spawn_makes_a_world_that_knows_what_its_parent_preset() {
    let mut job = Job::greeted(&[0, 1], INIT);
    let first = "arg1=a b\nargcnt=1\npreput_num=1\npreput_key_0=PORT\npreput_val_0=p\n";
    let second = "info_num=1\ninfo_key_0=host\ninfo_val_0=host0,host1\n";

    assert_eq!(job.say(1, &spawn_block(1, 1, first)), "");
    assert_eq!(
        job.say(1, &spawn_block(2, 3, second)),
        "cmd=spawn_result rc=0\n"
    );

    assert_eq!(job.homes, [0, 1, 1, 0, 1, 0]);
    assert_eq!(job.spawned[0].command, b"./part 1");
    assert_eq!(job.spawned[0].args, [b"a b"]);
    job.say(3, INIT);
    assert_eq!(job.say(3, "cmd=get_appnum\n"), "cmd=appnum rc=0 appnum=1\n");
    let preset = job.say(3, "cmd=get kvsname=job@2 key=PORT\n");
    assert_eq!(preset, "cmd=get_result rc=0 value=p\n");
}

#[test]
fn a_spawn_that_cannot_be_placed_fails_and_starts_nothing() {
    let mut job = Job::greeted(&[0], INIT);
    let elsewhere = spawn_block(2, 1, "info_key_0=host\ninfo_val_0=moon\n");
    assert!(
        job.say(0, &elsewhere)
            .contains("rc=-1 msg=\"moon\"_runs_no_rank")
    );
    assert!(job.say(0, &spawn_block(2, u32::MAX, "")).contains("rc=-1"));
    assert_eq!(job.homes, [0]);
}

#[test]
fn a_node_attribute_is_waited_for_and_stays_on_its_host() {
    let mut job = Job::greeted(&[0, 0, 1], INIT_2);

    assert_eq!(
        job.say_2(1, "cmd=info-getnodeattr;thrid=7;key=k;wait=TRUE;"),
        ""
    );
    job.say_2(0, "cmd=info-putnodeattr;key=k;value=v;");

    assert!(
        job.heard(1)
            .ends_with("-response;thrid=7;rc=0;found=TRUE;value=v;")
    );
    let elsewhere = job.say_2(2, "cmd=info-getnodeattr;key=k;wait=FALSE;");
    assert_eq!(elsewhere, "cmd=info-getnodeattr-response;rc=0;found=FALSE;");
}

#[test]
fn a_process_may_start_over_in_either_dialect() {
    let mut job = Job::greeted(&[0], INIT_2);
    assert_eq!(job.say_2(0, "cmd=finalize;"), "cmd=finalize-response;rc=0;");
    job.say(0, INIT);
    job.say(0, INIT);
    job.say(0, "cmd=abort exitcode=7\n");

    let abort = Event::Aborted {
        process: 0,
        code: 7,
        text: None,
    };
    let (init, finalize) = (Event::Initialized(0), Event::Finalized(0));
    assert_eq!(
        job.notices,
        [init.clone(), finalize, init.clone(), init, abort]
    );
}

#[test]
fn what_breaks_the_protocol_is_named() {
    for (text, error) in [
        ("hello\x1b\n", r#""hello\x1b" is not a PMI message"#),
        ("cmd=dance\n", r#""dance" is not a PMI command"#),
        ("cmd=put key=k\n", r#""put" lacks a valid "value""#),
        (
            "cmd=barrier_in\ncmd=barrier_in\n",
            r#""barrier_in" came out of turn"#,
        ),
        ("5     cmd=x", r#""5     cmd=x" is not a PMI message"#),
    ] {
        let outcome = Job::greeted(&[0, 0], INIT).feed(0, text.as_bytes());
        assert_eq!(outcome.unwrap_err().to_string(), error);
    }
    assert!(Job::new(&[0]).feed(0, b"cmd=get_maxes\n").is_err());
}

/// Mostly well-formed requests with the wrong fields, and now and then any bytes.
fn junk() -> impl Strategy<Value = Vec<u8>> {
    let command = "init|fullinit|finalize|abort|put|kvs-put|get|kvs-get|barrier_in|kvs-fence|ring|spawn\
        |info-(put|get)nodeattr|info-getjobattr|(un)?publish_name|lookup_name|name-lookup|job-connect";
    let key = "key|value|wait|port|service|name|jobid|nprocs|execname|totspawns|spawnssofar|subcmd\
        |maxprocs|arg1|infokey0|infoval0|ring-left|ring-right|pmi_version|thrid";
    let fields = prop::collection::vec((key, "[0-3]|TRUE|host|4294967295|[ -~]{0,4}"), 0..24);
    let request = (command, fields, 0..3).prop_map(|(command, fields, form)| {
        let joined = |gap| {
            fields
                .iter()
                .map(|(k, v)| format!("{gap}{k}={v}"))
                .collect::<String>()
        };
        let frame = format!("cmd={command}{};", joined(";"));
        match form {
            0 => format!("cmd={command}{}\n", joined(" ")),
            1 => format!("mcmd={command}{}\nendcmd\n", joined("\n")),
            _ => format!("{:<6}{frame}", frame.len()),
        }
    });
    prop_oneof![20 => request.prop_map(String::into_bytes), 1 => any::<Vec<u8>>()]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

    #[test]
    fn junk_from_some_processes_leaves_another_served(
        messages in prop::collection::vec((0..2u32, junk()), 0..40),
    ) {
        let mut job = Job::greeted(&[0, 1, 1], INIT);
        for (process, bytes) in messages {
            if job.feed(process, &bytes).is_err() {
                job.hosts[process as usize].0.forget(process);
                job.feed(process, INIT.as_bytes()).unwrap();
            }
            let _ = Client::new(Dialect::Two, None).receive(Call::Get("k"), &bytes);
        }
        prop_assert_eq!(job.say(2, "cmd=get_appnum\n"), "cmd=appnum rc=0 appnum=0\n");
    }
}
