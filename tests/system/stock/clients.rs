//! Other languages, and programs that others have built.

use std::fs;

use harness::{Sandbox, install};

use super::{Cluster, Library, for_libraries};

const SUMS: [&str; 3] = [
    "rank 0 of 3, sum 6",
    "rank 1 of 3, sum 6",
    "rank 2 of 3, sum 6",
];

for_libraries!(fortran_runs: mpich_4 = Mpich4, open_mpi_4 = OpenMpi4);
fn fortran_runs(library: Library) {
    install::apt(&["gfortran"]);
    let cluster = Cluster::new(Sandbox::ordinary_user());
    library.compile(&cluster.sandbox, "mpif90", "stock/sum.f90");

    assert_eq!(cluster.exec("./sum").succeeds().sorted_lines(), SUMS);
}

for_libraries!(mpi4pys_wheel_runs: mpich_5 = Mpich5, open_mpi_4 = OpenMpi4);
fn mpi4pys_wheel_runs(library: Library) {
    const PROGRAM: &str = "from mpi4py import MPI\n\
        world = MPI.COMM_WORLD\n\
        print(f'rank {world.rank} of {world.size}, sum {world.allreduce(world.rank + 1)}')\n\
        print(MPI.get_vendor()[0], file=__import__('sys').stderr)";
    install::apt(&["python3-venv"]);
    let python = install::pip(&["--only-binary=:all:", "mpi4py==4.1.*"]).join("bin/python");
    let (file, vendor) = match library.install() {
        Some(prefix) => (prefix.join("lib/libmpi.so.12"), "MPICH\n"),
        None => ("libmpi.so.40".into(), "Open MPI\n"),
    };
    let cluster = Cluster::new(Sandbox::new());

    let command = cluster.exec("-n 3").arg(python).args(["-c", PROGRAM]);
    let output = command.env("MPI4PY_LIBMPI", file).succeeds();

    assert_eq!(output.sorted_lines(), SUMS);
    assert_eq!(output.stderr, vendor.repeat(3));
}

#[test]
fn slurms_pmi2_client_swaps_values() {
    install::apt(&["libpmi2-0-dev"]);
    let cluster = Cluster::new(Sandbox::ordinary_user());
    cluster.sandbox.copy("tests/programs/stock/pmi2.c");
    let compiler = cluster.sandbox.command("cc");
    compiler.words("-o pmi2 pmi2.c -lpmi2").succeeds();

    let output = cluster.exec("./pmi2").succeeds();

    let expected = [(0, 0), (1, 0), (2, 2)].map(|(rank, first)| {
        format!("rank {rank} of 3, sum 12, with {first}, in (vector,(0,1,2),(1,1,1))")
    });
    assert_eq!(output.sorted_lines(), expected);
}

#[test]
fn debians_hpc_challenge_passes_its_own_checks() {
    install::apt(&["hpcc"]);
    let cluster = Cluster::new(Sandbox::ordinary_user());
    // A small matrix on a grid of one row. Each line opens with its value; the first two are titles.
    let input = "\n\nHPL.out\n8\n1\n256\n1\n32\n0\n1\n1\n2\n16.0\n1\n2\n1\n4\n1\n2\n1\n1\n1\n1\n1\n1\n\
        2\n64\n0\n0\n1\n8\n#\n0\n0\n0\n0\n";
    cluster.sandbox.write("hpccinf.txt", input);

    cluster.exec("--map-by node -n 2 hpcc").succeeds();

    let results = fs::read_to_string(cluster.sandbox.path("hpccoutf.txt")).unwrap();
    for line in [
        "Success=1",
        "CommWorldProcs=2",
        "HPL_N=256",
        "MPIRandomAccess_Errors=0",
    ] {
        assert!(results.lines().any(|own| own == line), "{results}");
    }
    assert!(
        results.contains("PASSED") && !results.contains("FAILED"),
        "{results}"
    );
}
