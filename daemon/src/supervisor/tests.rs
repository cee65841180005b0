use wire::control::{Contact, Exit};

use super::*;

const HOSTS: u32 = 1024;

fn supervisor() -> Supervisor {
    let contact = |host| Contact {
        name: format!("n{host}"),
        ..Contact::default()
    };
    let plan = Plan {
        hosts: (0..HOSTS).map(contact).collect(),
        ..Plan::default()
    };
    Supervisor::new(Arc::new(plan), Instant::now())
}

/// Has each of `hosts` make `reports`, and returns the orders that follow.
fn hear(supervisor: &mut Supervisor, hosts: Range<u32>, reports: &[Report]) -> Vec<Order> {
    for host in hosts {
        reports
            .iter()
            .for_each(|report| supervisor.on_report(Instant::now(), host, report));
    }
    let orders = supervisor
        .actions
        .drain(..)
        .filter_map(|action| match action {
            Action::Order(_, order) => Some(order),
            _ => None,
        });
    orders.collect()
}

fn running() -> Supervisor {
    let mut supervisor = supervisor();
    hear(&mut supervisor, 0..HOSTS, &[READY, Report::Started]);
    supervisor
}

fn killed(rank: u32, signal: u8) -> Report {
    let exit = Exit {
        status: Status::Signal(signal),
        mpi: MpiState::Active,
        was_ended: signal == 15,
    };
    Report::Exited { rank, exit }
}

const READY: Report = Report::Ready { directory: None };
const FINISHED: [Report; 2] = [Report::Drained { kept: false }, Report::Done];
const END: Order = Order::End {
    signal: SIGTERM,
    grace: FAILURE_GRACE,
};

#[test]
fn an_abort_yields_to_a_death_that_it_cannot_have_caused() {
    for (death, status) in [
        (killed(2, 9), 137),
        (killed(2, 15), 14),
        (killed(2, 6), 14),
        (killed(1, 9), 14),
    ] {
        let mut supervisor = running();

        hear(
            &mut supervisor,
            0..1,
            &[Report::Aborted { rank: 1, code: 14 }],
        );
        hear(&mut supervisor, 1..2, &[death]);

        assert_eq!(supervisor.failure().unwrap().status, status);
    }
}

#[test]
fn nothing_starts_until_the_last_host_is_ready() {
    let mut supervisor = supervisor();

    assert_eq!(hear(&mut supervisor, 1..HOSTS, &[READY, READY]), []);
    assert_eq!(hear(&mut supervisor, 0..1, &[READY]), [Order::Start]);
}

#[test]
fn one_host_that_cannot_run_the_job_keeps_all_from_starting() {
    let mut supervisor = supervisor();
    hear(
        &mut supervisor,
        5..6,
        &[Report::Failed(Fault::missing("no program"))],
    );

    assert_eq!(hear(&mut supervisor, 0..HOSTS, &[READY]), []);
    assert!(supervisor.is_over());
    assert_eq!(
        supervisor.failure(),
        Some(&Fault::missing("n5: no program"))
    );
}

#[test]
fn the_ranks_that_we_end_are_not_blamed() {
    let mut supervisor = running();

    assert_eq!(hear(&mut supervisor, 700..701, &[killed(700, 11)]), [END]);
    assert_eq!(hear(&mut supervisor, 0..700, &[killed(0, 15)]), []);

    let failure = supervisor.failure().unwrap();
    assert_eq!(
        (failure.status, &*failure.text),
        (139, "rank 700 on n700: killed by SIGSEGV")
    );
}

#[test]
fn hosts_behind_a_lost_one_are_not_waited_for() {
    let mut supervisor = running();
    let lost = Report::Lost {
        span: 64..128,
        why: "gone".into(),
    };

    assert_eq!(hear(&mut supervisor, 0..1, &[lost]), [END]);
    hear(&mut supervisor, 0..64, &FINISHED);
    assert!(!supervisor.is_over());
    hear(&mut supervisor, 128..HOSTS, &FINISHED);

    assert!(supervisor.is_over());
    assert_eq!(supervisor.failure().unwrap().text, "lost host n64: gone");
}

#[test]
fn a_second_ctrl_c_kills_and_the_wait_for_hosts_is_bounded() {
    let (mut supervisor, now) = (running(), Instant::now());

    supervisor.interrupt(now, 2);
    supervisor.interrupt(now, 2);
    supervisor.on_timeout(now + INTERRUPT_PATIENCE);

    let polite = Order::End {
        signal: SIGTERM,
        grace: INTERRUPT_GRACE,
    };
    let kill = Order::End {
        signal: SIGKILL,
        grace: Duration::ZERO,
    };
    assert_eq!(hear(&mut supervisor, 0..0, &[]), [polite, kill]);
    assert!(supervisor.is_over());
}
