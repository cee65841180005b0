//! The C library, as programs see it: the programs in `tests/programs/library`, and fatal errors.

use harness::Sandbox;

/// Runs the program alone, on one host, and split between two daemons.
fn passes(name: &str) {
    let sandbox = Sandbox::new();
    sandbox.copy("tests/programs/library/check.h");
    let program = sandbox.compile(format!("tests/programs/library/{name}.c"));
    assert_eq!(sandbox.command(&program).succeeds().stdout, "passed\n");
    let daemons = [sandbox.daemon(), sandbox.daemon()];
    let hosts = format!("{},{}", daemons[0].host(2), daemons[1].host(3));
    for placement in [["-n", "2"], ["-n", "3"], ["-H", &hosts]] {
        let job = sandbox.mpihost().arg("exec").args(placement).arg(&program);
        assert_eq!(job.succeeds().stdout, "passed\n", "{placement:?}");
    }
}

#[test]
fn messages_arrive_whole_and_in_order_in_every_mode() {
    passes("point");
}

#[test]
fn requests_of_every_kind_complete() {
    passes("requests");
}

#[test]
fn communicators_have_the_right_members_and_their_own_traffic() {
    passes("communicators");
}

#[test]
fn sessions_come_and_go_any_number_of_times() {
    passes("sessions");
}

#[test]
fn threads_may_call_at_once() {
    passes("threads");
}

#[test]
fn profiling_tools_can_replace_calls() {
    passes("profiling");
}

#[test]
fn mistakes_give_the_standard_class_and_a_cause() {
    passes("errors");
}

#[test]
fn calls_that_mpi_3_removed_still_work() {
    passes("removed");
}

#[test]
fn lines_printed_before_a_crash_are_not_lost() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile_text(
        "crash",
        r#"#include <mpi.h>
           #include <signal.h>
           #include <stdio.h>
           int main(void) {
               puts("before");
               MPI_Init(0, 0);
               puts("after");
               return raise(SIGKILL);
           }"#,
    );
    let output = sandbox.mpihost().words("exec -n 1").arg(program).run();
    assert_eq!(output.stdout, "before\nafter\n");
}

#[test]
fn what_the_standard_leaves_open_is_as_the_manual_says() {
    passes("choices");
}

fn ends_with(statements: &str, status: i32, message: &str) {
    let sandbox = Sandbox::new();
    let source =
        format!("#include <mpi.h>\nint main(void) {{ int n = 0; {statements} return n; }}");
    let program = sandbox.compile_text("mistake", &source);
    let output = sandbox
        .mpihost()
        .words("exec -n 2")
        .arg(program)
        .fails_with(message);
    assert_eq!(output.code, status, "{output}");
}

#[test]
fn an_error_ends_the_job_by_default_even_while_others_wait() {
    ends_with(
        "MPI_Init(0, 0); MPI_Comm_rank(MPI_COMM_WORLD, &n);
         MPI_Recv(&n, 1, MPI_INT, n ? 7 : 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);",
        6,
        "rank 1: MPI_Recv: there is no rank 7: ranks run from 0 to 1 (MPI_ERR_RANK)",
    );
}

#[test]
fn a_fatal_error_in_waitall_does_not_wait_for_the_other_requests() {
    ends_with(
        "MPI_Request requests[2]; long wide = 0; MPI_Init(0, 0);
         MPI_Irecv(&n, 1, MPI_CHAR, 0, 0, MPI_COMM_SELF, &requests[0]);
         MPI_Irecv(&n, 1, MPI_CHAR, 0, 1, MPI_COMM_SELF, &requests[1]);
         MPI_Send(&wide, 1, MPI_LONG, 0, 0, MPI_COMM_SELF);
         MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);",
        15,
        "MPI_ERR_TRUNCATE",
    );
}

#[test]
fn a_call_outside_init_and_finalize_says_so() {
    let call = "MPI_Comm_size(MPI_COMM_WORLD, &n);";
    ends_with(call, 16, "MPI_Comm_size: called before MPI_Init");
    let late = format!("MPI_Init(0, 0); MPI_Finalize(); {call}");
    ends_with(&late, 16, "MPI_Comm_size: called after MPI_Finalize");
}

#[test]
fn a_missing_call_ends_the_job_with_the_remedy() {
    ends_with(
        "MPI_Win win; MPI_Init(0, 0); MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);",
        55,
        "runs under `mpihost exec` when linked to MPICH or Open MPI",
    );
}
