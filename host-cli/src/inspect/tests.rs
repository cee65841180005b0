//! Diagnoses of made-up looks, for the cases that real jobs show only by chance.

use std::time::Duration;

use wire::Rank;
use wire::control::{MpiState, Status};
use wire::inspect::{
    Action, Communicator, Context, JobView, Life, Operation, RankView, Sent, Unexpected, Wait,
};

use super::diagnosis::{Look, diagnose};
use super::{Diagnosis, Verdict};

const COLLECTIVE: Context = Context(1);

fn outside(rank: Rank) -> RankView {
    RankView {
        rank,
        host: "a".into(),
        pid: Some(1),
        life: Life::Running,
        mpi: MpiState::Active,
        core: None,
        cpu_time: Duration::ZERO,
        memory: 0,
        sent: Sent::default(),
        question: 1,
        wait: None,
        collectives: Vec::new(),
    }
}

fn waiting(rank: Rank, call: &str, context: Context, peer: Option<Rank>) -> RankView {
    let wait = Wait {
        call: call.into(),
        waited: Some(Duration::from_secs(12)),
        operations: vec![Operation {
            action: Action::Receive,
            context,
            peer,
            tag: Some(5),
            awaited: true,
        }],
        ..Wait::default()
    };
    RankView {
        wait: Some(wait),
        ..outside(rank)
    }
}

fn receiving(rank: Rank, peer: impl Into<Option<Rank>>) -> RankView {
    waiting(rank, "MPI_Recv", Context::WORLD, peer.into())
}

fn with(mut view: RankView, change: impl FnOnce(&mut Wait)) -> RankView {
    change(view.wait.as_mut().unwrap());
    view
}

fn among(view: RankView, members: std::ops::Range<Rank>) -> RankView {
    with(view, |wait| {
        wait.communicators.push(Communicator {
            context: wait.operations[0].context.communicator(),
            name: String::new(),
            members: members.collect(),
        });
    })
}

fn between(size: u32, first: &[RankView], second: &[RankView]) -> Diagnosis {
    let look = |views: &[RankView]| -> Look {
        views.iter().map(|view| (view.rank, view.clone())).collect()
    };
    let job = JobView {
        size,
        ..JobView::default()
    };
    diagnose(&job, &look(first), &look(second))
}

fn steady(views: &[RankView]) -> Diagnosis {
    between(views.len().try_into().unwrap(), views, views)
}

#[test]
fn a_cycle_is_no_deadlock_unless_both_looks_prove_it() {
    let cycle = [receiving(0, 1), receiving(1, 0)];
    assert_eq!(steady(&cycle).verdict, Verdict::Deadlock);

    let changed = |change: fn(&mut Wait)| [receiving(0, 1), with(receiving(1, 0), change)];
    let in_flight = changed(|wait| wait.in_flight = true);
    let doubtful = [
        between(2, &in_flight, &cycle),
        between(2, &cycle, &in_flight),
        between(2, &cycle, &changed(|wait| wait.frames += 1)),
        between(2, &[receiving(0, 1), outside(1)], &cycle),
        between(2, &cycle[..1], &cycle[..1]),
        steady(&changed(|wait| wait.waited = None)),
        steady(&changed(|wait| wait.has_more = true)),
        steady(&changed(|wait| wait.operations.clear())),
    ];
    for (case, diagnosis) in doubtful.iter().enumerate() {
        assert_eq!(diagnosis.verdict, Verdict::Waiting, "case {case}");
        assert!(!diagnosis.to_string().contains("deadlock"));
    }
}

#[test]
fn a_wildcard_waits_for_the_members_of_its_communicator_only() {
    let any = |members| among(waiting(0, "MPI_Recv", Context(8), None), members);

    let narrow = steady(&[any(0..2), receiving(1, 0), outside(2)]);
    let wide = steady(&[any(0..3), receiving(1, 0), outside(2)]);

    assert_eq!(
        (narrow.verdict, narrow.cycles),
        (Verdict::Deadlock, vec![vec![0, 1]])
    );
    assert_eq!(wide.verdict, Verdict::Waiting);
}

#[test]
fn a_rank_that_has_exited_leaves_its_receiver_stuck() {
    let exited = RankView {
        life: Life::Exited(Status::Code(0)),
        ..outside(1)
    };

    let text = steady(&[receiving(0, 1), exited]).to_string();

    assert!(text.starts_with("stuck: nothing more can reach rank 0, after the exit of rank 1\n"));
}

#[test]
fn a_ring_of_10_000_ranks_takes_one_row() {
    let ring: Vec<_> = (0..10_000)
        .map(|rank| receiving(rank, (rank + 1) % 10_000))
        .collect();

    let expected = "\
deadlock: rank 0 waits for rank 1, which waits for rank 2, which waits for rank 3, and so on round 10000 ranks

RANKS   HOSTS   FOR  DOING
0-9999  a      12 s  MPI_Recv waits for a message from its own rank +1, tag 5, on MPI_COMM_WORLD";
    assert_eq!(steady(&ring).to_string(), expected);
}

#[test]
fn ranks_that_disagree_on_a_collective_are_named() {
    let inside = |rank, call, peer| among(waiting(rank, call, COLLECTIVE, Some(peer)), 0..3);
    let views = [
        inside(0, "MPI_Bcast", 2),
        inside(1, "MPI_Bcast", 2),
        inside(2, "MPI_Reduce", 0),
    ];

    let text = steady(&views).to_string();

    let clue = "mismatch: the next collective on MPI_COMM_WORLD is MPI_Bcast for ranks 0-1, \
                but MPI_Reduce for rank 2";
    assert!(text.ends_with(clue), "{text}");
}

#[test]
fn each_kind_of_near_miss_is_told_and_a_far_one_is_not() {
    let message = |context, from, tag| Unexpected {
        context: Context(context),
        from,
        tag,
        bytes: 4,
    };
    let here = vec![
        message(0, 2, 5),
        message(1 << 60, 1, 5),
        message(0, 2, 6),
        message(1, 1, 5),
    ];
    let views = [
        with(receiving(0, 1), |wait| wait.unexpected = here),
        outside(1),
        with(receiving(2, 0), |wait| {
            wait.unexpected = vec![message(0, 1, 5)]
        }),
    ];

    let text = steady(&views).to_string();

    let misses: Vec<_> = text
        .lines()
        .filter_map(|line| line.strip_prefix("near miss: rank 0 wants tag 5 from rank 1"))
        .collect();
    let expected = [
        " on MPI_COMM_WORLD, but a message of 4 B with tag 5 has come on communicator 100000",
        ", but a message of 4 B with tag 5 has come from rank 2",
        ", which sent a message of 4 B with tag 5 to rank 2",
    ];
    assert_eq!(misses, expected);
}
