//! However a job ends, it has the right status and leaves no files.

use harness::{Sandbox, Signal, install};

use super::{Cluster, Library, for_libraries};

for_libraries!(a_ranks_failure_ends_the_job_with_its_code);
fn a_ranks_failure_ends_the_job_with_its_code(library: Library) {
    let cluster = Cluster::with(library);
    for (mishap, code) in [("abort", 7), ("crash", 137), ("leave", 1)] {
        let output = cluster.exec("./world").arg(mishap).run();

        assert_eq!(output.code, code, "{output}");
        assert!(output.stderr.contains("rank 2"), "{output}");
        cluster.wait_until_tidy(mishap);
    }
}

for_libraries!(no_file_outlives_a_killed_client_or_daemon);
fn no_file_outlives_a_killed_client_or_daemon(library: Library) {
    let cluster = Cluster::with(library);
    let start = |command: harness::Cmd| {
        let job = command.spawn();
        job.wait_for_stdout("waiting");
        job
    };

    let alone = cluster.mpihost().env("TMPDIR", "/var/tmp");
    start(alone.words("exec --local -n 2 ./world wait")).signal(Signal::KILL);
    cluster.wait_until_tidy("the client was killed");

    let _job = start(cluster.exec("./world wait"));
    if library != Library::Mpich4 {
        assert_ne!(cluster.litter(), "", "the library makes no files");
    }
    for daemon in &cluster.daemons {
        daemon.signal(Signal::KILL);
    }
    cluster.wait_until_tidy("the daemons were killed");
}

#[test]
fn a_script_cannot_hide_that_open_mpi_has_crashed() {
    let cluster = Cluster::with(Library::OpenMpi4);
    (cluster.sandbox).script("wrapper", "#!/bin/sh\n./world crash\nsleep 100\n");

    (cluster.exec("./wrapper")).fails_with("rank 2 ended without calling MPI_Finalize");
}

#[test]
fn survivors_on_every_host_get_an_event_for_a_death() {
    install::apt(&["libpmix-dev", "pkg-config"]);
    let cluster = Cluster::new(Sandbox::ordinary_user());
    cluster.sandbox.copy("tests/programs/stock/events.c");
    let build = "cc -o events events.c $(pkg-config --cflags --libs pmix)";
    cluster.sandbox.command("sh").args(["-c", build]).succeeds();

    let output = cluster.exec("--keep-going --map-by node ./events").run();

    let expected = ["rank 0 hears of rank 2", "rank 1 hears of rank 2"];
    assert_eq!(output.sorted_lines(), expected, "{output}");
}
