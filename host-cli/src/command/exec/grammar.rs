//! Reads `mpiexec`'s command line, which clap cannot take as it is: long flags have one dash, a
//! lone `:` separates programs, and flags for the whole job may stand before any of them.
//!
//! The words are sorted into programs and respelled here; clap then checks each program's share.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use clap::error::ErrorKind;
use clap::{Arg, Command, FromArgMatches};
use mpihost::text;

use super::Arguments;
use crate::command::Usage;

/// The flags that belong to the program that follows them.
const PER_PROGRAM: [&str; 6] = ["np", "hosts", "env", "export", "wdir", "path"];

/// Returns one [`Arguments`] for each program. The first also has the flags of the whole job.
pub fn parse(mut definition: Command, words: &[OsString]) -> Result<Vec<Arguments>> {
    definition.build();
    let mut sorter = Sorter {
        definition: &definition,
        job_flags: Vec::new(),
        programs: Vec::new(),
        open: Vec::new(),
        configfile: None,
    };
    sorter.sort(words)?;
    if let Some(file) = sorter.configfile.take() {
        sorter.sort_file(file.as_ref())?;
    }
    let Sorter {
        job_flags,
        mut programs,
        open,
        ..
    } = sorter;
    if programs.is_empty() || !open.is_empty() {
        programs.push(open);
    }
    programs[0].splice(0..0, job_flags);

    let mut parsed = Vec::new();
    for words in programs {
        let matches = definition.try_get_matches_from_mut(words);
        let arguments = Arguments::from_arg_matches_mut(&mut matches.map_err(shorten)?)?;
        if arguments.command.is_empty() {
            return Err(Usage("name a program to run, as in `-n 4 ./program`".into()).into());
        }
        parsed.push(arguments);
    }
    Ok(parsed)
}

/// A bad value needs one line, not the usage text.
fn shorten(error: clap::Error) -> anyhow::Error {
    if !matches!(
        error.kind(),
        ErrorKind::ValueValidation | ErrorKind::InvalidValue
    ) {
        return error.into();
    }
    let text = error.to_string();
    let line = text.lines().next().unwrap_or_default();
    Usage(line.trim_start_matches("error: ").to_owned()).into()
}

struct Sorter<'a> {
    definition: &'a Command,
    job_flags: Vec<OsString>,
    /// Each is flags, `--`, the program and its arguments.
    programs: Vec<Vec<OsString>>,
    /// The flags of a program that is still to come.
    open: Vec<OsString>,
    configfile: Option<OsString>,
}

impl Sorter<'_> {
    fn sort(&mut self, mut words: &[OsString]) -> Result<(), Usage> {
        while let [word, rest @ ..] = words {
            words = match word.as_bytes() {
                b"--" => self.close_program(rest, rest.len())?,
                [b'-', _, ..] => self.take_flag(word.as_bytes(), rest)?,
                _ => {
                    let colon = words.iter().position(|word| word == ":");
                    self.close_program(words, colon.unwrap_or(words.len()))?
                }
            };
        }
        Ok(())
    }

    /// Takes the first `length` words as a program, and returns what follows its `:`.
    fn close_program<'w>(
        &mut self,
        words: &'w [OsString],
        length: usize,
    ) -> Result<&'w [OsString], Usage> {
        if length == 0 || words.len() == length + 1 {
            return Err(Usage(
                "a program is missing beside `:` or after `--`; \
                 to pass `:` as an argument, put `--` before the program"
                    .into(),
            ));
        }
        let mut program = std::mem::take(&mut self.open);
        program.push("--".into());
        program.extend_from_slice(&words[..length]);
        self.programs.push(program);
        Ok(words.get(length + 1..).unwrap_or_default())
    }

    /// Takes a flag and its values, and returns the words after them.
    fn take_flag<'w>(
        &mut self,
        word: &[u8],
        mut rest: &'w [OsString],
    ) -> Result<&'w [OsString], Usage> {
        let shown = OsStr::from_bytes(word).display();
        let (flag, attached) = self.recognise(word).ok_or_else(|| {
            Usage(format!(
                "unknown flag {shown}; --help lists those there are"
            ))
        })?;
        let wanted = flag.get_num_args().map_or(0, |range| range.min_values());
        let mut values: Vec<&[u8]> = attached.into_iter().collect();
        while values.len() < wanted {
            // Hydra also takes `-genv NAME=VALUE`.
            if let Some((name, value)) = values.first().and_then(|first| split_pair(first)) {
                values = vec![name, value];
            } else if let Some(next) = rest.split_off_first() {
                values.push(next.as_bytes());
            } else {
                let missing = if wanted == 1 { "a" } else { "a name and a" };
                return Err(Usage(format!("{shown} needs {missing} value")));
            }
        }

        let long = format!("--{}", flag.get_long().unwrap_or_default());
        let spelled = match values[..] {
            // Joined, so that the value may start with a dash.
            [value] => vec![[long.as_bytes(), b"=", value].concat()],
            _ => [long.as_bytes()]
                .iter()
                .chain(&values)
                .map(|word| word.to_vec())
                .collect(),
        };
        let spelled = spelled.iter().map(|word| OsStr::from_bytes(word).into());
        match flag.get_id().as_str() {
            "configfile" => self.configfile = Some(OsStr::from_bytes(values[0]).into()),
            id if PER_PROGRAM.contains(&id) => self.open.extend(spelled),
            _ => self.job_flags.extend(spelled),
        }
        Ok(rest)
    }
}

impl<'a> Sorter<'a> {
    /// Finds the flag in `-np`, `--np=4` or `-n4`, and the value that is part of the word.
    fn recognise<'w>(&self, word: &'w [u8]) -> Option<(&'a Arg, Option<&'w [u8]>)> {
        let bare = word.strip_prefix(b"--").unwrap_or(&word[1..]);
        if let Some(flag) = self.named(bare) {
            return Some((flag, None));
        }
        let with_sign = split_pair(bare).and_then(|(name, value)| Some((self.named(name)?, value)));
        let (flag, value) = with_sign.or_else(|| {
            let (letter, value) = bare.split_at_checked(1)?;
            // Not any value: `-nolocal` is an unknown flag rather than a bad count.
            let is_value = letter == b"H" || value.iter().all(u8::is_ascii_digit);
            Some((self.named(letter).filter(|_| is_value)?, value))
        })?;
        Some((flag, Some(value)))
    }

    fn named(&self, name: &[u8]) -> Option<&'a Arg> {
        self.definition.get_arguments().find(|flag| match name {
            &[letter] => {
                let aliases = flag.get_all_short_aliases().unwrap_or_default();
                flag.get_short() == Some(letter.into()) || aliases.contains(&letter.into())
            }
            _ => {
                let aliases = flag.get_all_aliases().unwrap_or_default();
                let mut names = flag.get_long().into_iter().chain(aliases);
                names.any(|known| known.as_bytes() == name)
            }
        })
    }

    /// Takes in a file whose lines are split as a shell would, with `\` to continue one.
    fn sort_file(&mut self, file: &Path) -> Result<()> {
        let text = text::read(file)?;
        let mut joined = String::new();
        for (index, line) in text::lines(&text).chain([""]).enumerate() {
            let at = |cause: &str| Usage(format!("{}:{}: {cause}", file.display(), index + 1));
            if line.trim_start().starts_with('#') {
                continue;
            }
            if let Some(start) = line.trim_end().strip_suffix('\\') {
                joined.extend([start, " "]);
                continue;
            }
            let line = std::mem::take(&mut joined) + line;
            let words = shlex::split(&line).ok_or_else(|| at("a quote is not closed"))?;
            let words: Vec<OsString> = words.into_iter().map(Into::into).collect();
            self.sort(&words).map_err(|Usage(cause)| at(&cause))?;
            if self.configfile.is_some() {
                return Err(at("one configuration file cannot name another").into());
            }
        }
        Ok(())
    }
}

/// Splits `NAME=VALUE`.
pub fn split_pair(word: &[u8]) -> Option<(&[u8], &[u8])> {
    let sign = word.iter().position(|&byte| byte == b'=')?;
    Some((&word[..sign], &word[sign + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::exec::Name;

    fn parse_line(line: &str) -> Result<Vec<Arguments>> {
        let words: Vec<OsString> = line.split(' ').map(Into::into).collect();
        parse(Name::Mpiexec.definition(), &words)
    }

    #[test]
    fn a_flag_has_many_spellings() {
        for flag in [
            "-n 4",
            "-np 4",
            "--np 4",
            "--n 4",
            "-c 4",
            "-n4",
            "-np=4",
            "-n 2 -n 4",
        ] {
            let parsed = parse_line(&format!("{flag} a")).unwrap();
            assert_eq!(parsed[0].program.np, Some(4), "{flag}");
        }
    }

    #[test]
    fn flags_after_the_program_are_its_own() {
        let parsed = parse_line("-l a -n 2 --  --mca").unwrap();
        assert_eq!(parsed[0].command, ["a", "-n", "2", "--", "", "--mca"]);
        assert_eq!(parsed[0].program.np, None);
    }

    #[test]
    fn a_colon_starts_a_program_whose_job_flags_count_for_all() {
        let parsed = parse_line("-n 1 a x : -n 2 -l -genv K -1 -env L=m=n b").unwrap();
        assert_eq!(parsed[0].command, ["a", "x"]);
        assert!(parsed[0].job.tag_output);
        assert_eq!(parsed[0].job.genv, ["K", "-1"]);
        assert_eq!(parsed[1].program.np, Some(2));
        assert_eq!(parsed[1].program.env, ["L", "m=n"]);
    }

    #[test]
    fn two_dashes_make_a_colon_an_argument() {
        assert_eq!(parse_line("-- a : b").unwrap()[0].command, ["a", ":", "b"]);
    }

    #[test]
    fn mistakes_take_one_line() {
        for line in [
            "-n 0 a",
            "-n -1 a",
            "-n",
            "-n 2",
            "-nolocal a",
            "a :",
            ": a",
            "-genv K",
        ] {
            let error = parse_line(line).unwrap_err();
            assert_eq!(error.to_string().lines().count(), 1, "{line}: {error}");
        }
    }

    #[test]
    fn a_flag_that_would_do_nothing_is_refused() {
        for mode in ["--master", "--detach", "--plain"] {
            assert!(parse_line(&format!("{mode} a")).is_ok(), "{mode}");
        }
        for flags in [
            "--master --stdin 1",
            "--detach --stdin 0",
            "--plain --stdin all",
            "--master -l",
            "--detach -l",
            "--plain --mca X Y",
            "--plain --trace-pmi",
            "--plain --fan-out 2",
            "--plain --dead-after 2",
        ] {
            let error = parse_line(&format!("{flags} a")).unwrap_err();
            let kind = error.downcast_ref().map(clap::Error::kind);
            assert_eq!(kind, Some(ErrorKind::ArgumentConflict), "{flags}");
        }
    }

    #[test]
    fn a_configfile_has_a_program_on_each_line() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = "\u{feff}# two\r\n-l\r\n-n 1 a 'x y' # note\r\n\r\n-n 2 \\\r\n b";
        std::fs::write(&file, text).unwrap();
        let parsed = parse_line(&format!("-configfile {}", file.path().display())).unwrap();
        assert!(parsed[0].job.tag_output);
        assert_eq!(parsed[0].command, ["a", "x y"]);
        assert_eq!(parsed[1].program.np, Some(2));
        assert_eq!(parsed.len(), 2);
    }
}
