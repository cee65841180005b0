//! Times a peer's own program from start to end: under mpihost, and under the peer's launcher.

use harness::Sandbox;

use crate::arena::Arena;
use crate::contestant::{Contestant, OURS};
use crate::race::{Figure, median, time_whole};
use crate::suites::Suite;

/// One figure for each peer. The two launchers take turns, and give the library the same settings.
pub fn run(suite: &Suite, peers: &[Contestant], rounds: usize, sandbox: &Sandbox) -> Vec<Figure> {
    let arena = Arena::new(suite.place, sandbox);
    let figure = |peer: &Contestant| {
        let program = suite.program.words(peer, sandbox, 0);
        let under_ours = || peer.tune(&arena, OURS.launch(&arena, suite.ranks, None, &program));
        let (mut ours, mut own) = (Vec::new(), Vec::new());
        for _ in 0..rounds {
            match time_whole(
                suite,
                sandbox,
                &peer.launch(&arena, suite.ranks, None, &program),
            ) {
                Ok(time) => own.push(time),
                Err(output) => {
                    let (peer, suite) = (peer.name, suite.name);
                    println!("{peer} is left out of {suite}, since it failed: {output}");
                    return None;
                }
            }
            let time = time_whole(suite, sandbox, &under_ours());
            ours.push(time.unwrap_or_else(|output| panic!("{} failed: {output}", peer.name)));
        }
        Some(Figure {
            work: peer.name,
            size: String::new(),
            target: suite.rows[0].target,
            ours: median(ours),
            spell: None,
            best_peer: Some(("its own launcher", median(own))),
        })
    };
    peers.iter().filter_map(figure).collect()
}
