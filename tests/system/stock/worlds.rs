//! Ranks find each other, however they are laid out and started.

use super::{Cluster, Library, THREE_RANKS, for_libraries};

for_libraries!(a_world_spans_two_hosts_also_behind_a_script);
fn a_world_spans_two_hosts_also_behind_a_script(library: Library) {
    let cluster = Cluster::with(library);
    (cluster.sandbox).script("wrapper", "#!/bin/sh\n./world\necho done >&2\n");

    let output = cluster.exec("-n 3 ./world").succeeds();
    assert_eq!(output.sorted_lines(), THREE_RANKS, "{output}");
    assert_eq!(output.stderr, "");

    let cyclic = "--map-by node -n 2 ./wrapper : -n 1 ./wrapper";
    let expected = [
        "rank 0 of 3, 2 here, program 0, sum 6",
        "rank 1 of 3, 1 here, program 0, sum 6",
        "rank 2 of 3, 2 here, program 1, sum 6",
    ];
    assert_eq!(cluster.exec(cyclic).succeeds().sorted_lines(), expected);
    cluster.wait_until_tidy("two good jobs");
}

for_libraries!(a_world_needs_no_daemon_on_one_host);
fn a_world_needs_no_daemon_on_one_host(library: Library) {
    let cluster = Cluster::with(library);

    let mpihost = cluster.mpihost();
    let output = mpihost.words("exec --local -n 2 ./world").succeeds();

    let expected = [0, 1].map(|rank| format!("rank {rank} of 2, 2 here, program 0, sum 3"));
    assert_eq!(output.sorted_lines(), expected);
}

for_libraries!(a_name_is_found_on_another_host_while_it_is_published);
fn a_name_is_found_on_another_host_while_it_is_published(library: Library) {
    let output = Cluster::with(library).exec("./world publish").succeeds();
    assert_eq!(output.stdout, "found a-port, then nothing\n");
}

for_libraries!(sessions_come_in_three_rounds: mpich_5 = Mpich5, open_mpi_5 = OpenMpi5);
fn sessions_come_in_three_rounds(library: Library) {
    let cluster = Cluster::with(library);
    // Open MPI 5's UCX part crashes in the second round, under its own launcher too.
    let exec = (cluster.mpihost().env("OMPI_MCA_pml", "ob1")).arg("exec");

    for (hosts, size) in [
        ("-H host0:2,host1:1", "3 ranks, sum 6"),
        ("--local -n 2", "2 ranks, sum 3"),
    ] {
        let output = exec
            .clone()
            .words(hosts)
            .words("./world sessions 3")
            .succeeds();

        let expected = [0, 1, 2].map(|round| format!("round {round} of {size}"));
        assert_eq!(output.sorted_lines(), expected);
        assert_eq!(output.stderr, "");
    }
}

for_libraries!(spawned_ranks_join_their_parents: mpich_5 = Mpich5, open_mpi_4 = OpenMpi4, open_mpi_5 = OpenMpi5);
fn spawned_ranks_join_their_parents(library: Library) {
    let cluster = Cluster::with(library);

    let line = "--map-by node -n 2 ./world spawn ./world host1";
    let output = cluster.exec(line).succeeds();

    let expected = [
        "an argument 0 of 3 on host1, sum 15",
        "an argument 1 of 3 on host1, sum 15",
        "an argument 2 of 3 on host1, sum 15",
        "parent 0 of 2 on host0, sum 15",
        "parent 1 of 2 on host1, sum 15",
    ];
    assert_eq!(output.sorted_lines(), expected);
    cluster.wait_until_tidy("a spawn");
}

for_libraries!(the_library_is_shipped_to_a_host_that_lacks_it: mpich_5 = Mpich5, open_mpi_5 = OpenMpi5);
fn the_library_is_shipped_to_a_host_that_lacks_it(library: Library) {
    let cluster = Cluster::with(library);
    cluster.lan[1].hide(library.install().unwrap());
    cluster.lan[1].hide(cluster.sandbox.path(""));

    let output = cluster.exec("./world").succeeds();

    assert_eq!(output.sorted_lines(), THREE_RANKS, "{output}");
}

#[test]
fn open_mpi_fetches_what_no_fence_has_carried() {
    let output = (Cluster::with(Library::OpenMpi4).exec("--trace-pmi ./world"))
        .env("OMPI_MCA_pmix_base_async_modex", "1")
        .env("OMPI_MCA_pmix_base_collect_data", "0")
        .succeeds();

    assert_eq!(output.sorted_lines(), THREE_RANKS);
    for line in ["PMIx: rank 2 connects", "PMIx: fetch the data of rank 2"] {
        assert!(output.stderr.contains(line), "{output}");
    }
}
