//! Real build tools and scripts, with nothing but the `bin` of `mpihost prefix` added to `PATH`.

use harness::{Cmd, Lan, Sandbox, install};

const TWO_RANKS: [&str; 2] = ["0 of 2", "1 of 2"];

/// A user's folder with one program in C and in C++.
struct Project {
    sandbox: Sandbox,
    prefix: String,
}

impl Project {
    fn new() -> Self {
        Self::of(Sandbox::ordinary_user())
    }

    fn of(sandbox: Sandbox) -> Self {
        let source = sandbox.copy("tests/programs/hello.c");
        sandbox.write("hello.cpp", std::fs::read(source).unwrap());
        let prefix = sandbox.mpihost().arg("prefix").succeeds().stdout;
        let prefix = prefix.trim_end().to_owned();
        Self { sandbox, prefix }
    }

    fn path(&self) -> String {
        format!("{}/bin:/usr/bin:/bin", self.prefix)
    }

    fn shell(&self, line: &str) -> Cmd {
        self.sandbox
            .command("bash")
            .args(["-ec", line])
            .env("PATH", self.path())
    }

    /// A program that is linked to another MPI would also run, so ask which one it loads.
    fn assert_runs_on_our_library(&self, program: &str) {
        let libraries = self.shell(&format!("ldd {program}")).succeeds();
        assert!(libraries.stdout.contains(&self.prefix), "{libraries}");
        let job = self.shell(&format!("mpirun -np 2 {program}")).succeeds();
        assert_eq!(job.sorted_lines(), TWO_RANKS);
    }
}

#[test]
fn cmake_finds_us_and_ctest_runs_a_job() {
    install::apt(&["cmake"]);
    let project = Project::new();
    let lists = r#"
        cmake_minimum_required(VERSION 3.18)
        project(hello C CXX)
        find_package(MPI 5.0 REQUIRED)
        add_executable(hello hello.c)
        target_link_libraries(hello MPI::MPI_C)
        add_executable(hello++ hello.cpp)
        target_link_libraries(hello++ MPI::MPI_CXX)
        enable_testing()
        add_test(NAME two COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 2
                 --oversubscribe $<TARGET_FILE:hello>)
        set_tests_properties(two PROPERTIES PASS_REGULAR_EXPRESSION "1 of 2")"#;
    project.sandbox.write("CMakeLists.txt", lists);

    project
        .shell("cmake -B build && cmake --build build")
        .succeeds();

    project
        .shell("cd build && ctest --no-tests=error --output-on-failure")
        .succeeds();
    project.assert_runs_on_our_library("build/hello");
    project.assert_runs_on_our_library("build/hello++");
}

fn build_with_meson(project: &Project, setup: &str) {
    let build = "
        project('hello', 'c', 'cpp')
        executable('hello', 'hello.c', dependencies: dependency('mpi', language: 'c'))
        executable('hello++', 'hello.cpp', dependencies: dependency('mpi', language: 'cpp'))\n";
    project.sandbox.write("meson.build", build);

    project
        .shell(&format!("{setup} setup build && ninja -C build"))
        .succeeds();

    project.assert_runs_on_our_library("build/hello");
    project.assert_runs_on_our_library("build/hello++");
}

#[test]
fn meson_finds_us() {
    install::apt(&["ninja-build"]);
    let meson = install::pip(&["meson"]).join("bin/meson");
    build_with_meson(&Project::of(Sandbox::new()), &meson.to_string_lossy());
}

/// Debian 12's Meson asks pkg-config for Open MPI before it tries the wrappers.
#[test]
fn an_old_meson_finds_us_without_open_mpi_or_through_pkg_config() {
    install::apt(&["meson", "pkg-config"]);
    build_with_meson(&Project::new(), "PKG_CONFIG_LIBDIR=/none meson");

    let project = Project::new();
    let setup = format!("PKG_CONFIG_PATH={}/lib/pkgconfig meson", project.prefix);
    build_with_meson(&project, &setup);
}

#[test]
fn pkg_config_gives_working_flags() {
    install::apt(&["pkg-config"]);
    let project = Project::new();

    let build = project.shell("cc hello.c -o hello $(pkg-config --cflags --libs mpiproxy)");
    build
        .env(
            "PKG_CONFIG_PATH",
            format!("{}/lib/pkgconfig", project.prefix),
        )
        .succeeds();

    project.assert_runs_on_our_library("./hello");
}

#[test]
fn man_and_bash_know_the_flags() {
    install::apt(&["man-db"]);
    let project = Project::new();

    for (page, word) in [
        ("mpiexec", "--map-by"),
        ("mpihost-up", "--ssh"),
        ("mpiproxy", "--listen"),
    ] {
        let line = format!("man -M {}/share/man {page}", project.prefix);
        let manual = project.shell(&line).env("LC_ALL", "C").succeeds();
        assert!(manual.stdout.contains(word), "{manual}");
    }

    let complete = format!(
        "source {}/share/bash-completion/completions/mpihost
         COMP_WORDS=(mpihost exec --dry) COMP_CWORD=2
         _mpihost mpihost --dry exec
         echo $COMPREPLY",
        project.prefix
    );
    assert_eq!(project.shell(&complete).succeeds().stdout, "--dry-run\n");
}

#[test]
fn mpiexec_needs_no_daemon_for_localhost_and_no_resolvable_name() {
    let (project, lan) = (Project::new(), Lan::new(1));
    lan[0].command("hostname").arg("laptop").succeeds();

    for hosts in ["-n 2", "-host localhost:2", "-host laptop,laptop"] {
        let mpiexec = project.sandbox.on(&lan[0]).command("mpiexec");
        let job = mpiexec
            .env("PATH", project.path())
            .words(hosts)
            .arg("hostname");
        assert_eq!(job.succeeds().stdout, "laptop\nlaptop\n", "{hosts}");
    }
}
