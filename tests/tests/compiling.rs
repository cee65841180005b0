//! `mpihost cc`, `c++` and `prefix`, and source files as programs.

use std::fs;
use std::path::PathBuf;

use harness::{Cmd, Sandbox};

const TWO_RANKS: [&str; 2] = ["0 of 2", "1 of 2"];

fn prefix(sandbox: &Sandbox) -> PathBuf {
    let printed = sandbox.mpihost().arg("prefix").succeeds().stdout;
    printed.trim_end().into()
}

#[test]
fn compiling_and_linking_can_be_separate_steps() {
    let sandbox = Sandbox::ordinary_user();
    sandbox.copy("tests/programs/hello.c");

    let compiled = sandbox.mpihost().words("cc -Werror -c hello.c").succeeds();
    sandbox.mpihost().words("cc hello.o -o hello").succeeds();

    assert_eq!(compiled.stderr, "");
    let job = sandbox.mpihost().words("exec -n 2 ./hello").succeeds();
    assert_eq!(job.sorted_lines(), TWO_RANKS);
    assert_eq!(sandbox.command("./hello").succeeds().stdout, "0 of 1\n");
}

#[test]
fn a_source_file_runs_for_a_user_without_a_home() {
    let sandbox = Sandbox::ordinary_user();
    sandbox.copy("tests/programs/hello.c");

    let job = sandbox.mpihost().words("exec -n 2 hello.c");
    let job = job
        .env("HOME", "/proc/none")
        .env("TMPDIR", sandbox.path(""));

    assert_eq!(job.succeeds().sorted_lines(), TWO_RANKS);
}

/// A sandbox with a program that prints a word from its header, and a compiler that counts.
struct Project(Sandbox);

impl Project {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        let compiler = "#!/bin/sh\n[ \"$1\" = -dumpmachine ] || echo >>runs\nexec cc \"$@\"\n";
        sandbox.script("counting-cc", compiler);
        sandbox.write("my dir/word.h", "#define WORD \"one\"\n");
        sandbox.write(
            "my dir/say.c",
            "#include <stdio.h>\n#include \"word.h\"\nint main(void) { puts(WORD); }\n",
        );
        Self(sandbox)
    }

    fn exec(&self) -> Cmd {
        let command = self.0.mpihost().words("exec -n 1").arg("my dir/say.c");
        command.env("MPIPROXY_CC", "./counting-cc")
    }

    fn compilations(&self) -> usize {
        fs::read(self.0.path("runs")).unwrap().len()
    }
}

#[test]
fn jobs_that_start_together_compile_once() {
    let project = Project::new();

    let jobs: Vec<_> = (0..4).map(|_| project.exec().spawn()).collect();

    for mut job in jobs {
        assert_eq!(job.wait().stdout, "one\n");
    }
    assert_eq!(project.compilations(), 1);
}

#[test]
fn a_changed_header_is_noticed_even_with_its_old_size_and_date() {
    let project = Project::new();
    project.exec().succeeds();
    let header = project.0.path("my dir/word.h");
    let date = fs::metadata(&header).unwrap().modified().unwrap();

    fs::write(&header, "#define WORD \"two\"\n").unwrap();
    fs::File::open(&header).unwrap().set_modified(date).unwrap();

    assert_eq!(project.exec().succeeds().stdout, "two\n");
}

#[test]
fn a_changed_library_is_noticed() {
    let project = Project::new();
    project.exec().succeeds();
    project.exec().succeeds();
    assert_eq!(project.compilations(), 1);

    let library = prefix(&project.0).join("lib/libmpi_abi.so.1");
    fs::write(&library, [fs::read(&library).unwrap(), vec![0]].concat()).unwrap();

    project.exec().succeeds();
    assert_eq!(project.compilations(), 2);
}

#[test]
fn a_compile_error_never_runs_the_older_program() {
    let project = Project::new();
    project.exec().succeeds();

    project.0.write("my dir/word.h", "#error broken\n");

    for _ in 0..2 {
        let job = project.exec().fails_with("my dir/say.c did not compile");
        assert!(
            job.stderr.contains("#error broken") && job.stdout.is_empty(),
            "{job}"
        );
    }
}

#[test]
fn a_missing_compiler_or_source_is_named() {
    let project = Project::new();
    let no_compiler = project.exec().env("MPIPROXY_CC", "no-such-cc");
    no_compiler.fails_with("cannot run the compiler \"no-such-cc\"");
    project
        .0
        .mpihost()
        .words("exec lost.c")
        .fails_with("cannot read lost.c");
}

#[test]
fn the_shown_command_works_in_a_shell_whatever_the_folder_is_called() {
    let sandbox = Sandbox::new();
    sandbox.copy("tests/programs/hello.c");
    let show = sandbox.mpihost().words("cc -show hello.c -o hello");
    let shown = show
        .env("XDG_CACHE_HOME", sandbox.path("a b,'c"))
        .succeeds();

    sandbox.command("sh").args(["-c", &shown.stdout]).succeeds();

    assert_eq!(sandbox.command("./hello").succeeds().stdout, "0 of 1\n");
}

#[test]
fn the_wrapper_fails_on_probes_that_it_does_not_know() {
    let sandbox = Sandbox::new();
    let mpicc = || sandbox.command(prefix(&sandbox).join("bin/mpicc"));
    mpicc().arg("-v").succeeds();
    mpicc().arg("-showme:colour").fails_with("unrecognized");
}

#[test]
fn a_prefix_that_lost_its_files_is_restored_at_the_same_path() {
    let sandbox = Sandbox::new();
    let before = prefix(&sandbox);

    fs::remove_dir_all(before.join("lib")).unwrap();

    assert_eq!(prefix(&sandbox), before);
    assert!(before.join("lib/libmpi_abi.so").exists());
}

#[test]
fn keygen_makes_a_private_key_and_never_replaces_one() {
    use std::os::unix::fs::PermissionsExt;
    let sandbox = Sandbox::ordinary_user();
    let file = sandbox.here().home().join(".config/mpiproxy/key");

    sandbox.mpihost().arg("keygen").succeeds();
    let key = fs::read(&file).unwrap();
    sandbox.mpihost().arg("keygen").fails_with("exists already");

    assert_eq!(fs::read(&file).unwrap(), key);
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}
