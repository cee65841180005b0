//! The lines of `--trace-pmi`.

use pmi::Process;
use pmi::exchange::Question;
use pmix::Report;

pub fn pmi(process: Process, verb: &str, message: &[u8]) -> String {
    format!("PMI: rank {process} {verb} {}", printable(message))
}

pub fn pmix(report: &Report) -> String {
    let what = match report {
        Report::Serving(library) => format!("served by {library}"),
        Report::Initialized(process) => format!("rank {process} connects"),
        Report::Finalized(process) => format!("rank {process} finalizes"),
        Report::Aborted { process, code, .. } => format!("rank {process} aborts with code {code}"),
        Report::Lost(process) => format!("rank {process} has gone without finalizing"),
        Report::Ask(_, question) => describe(question),
        Report::Fetched(..) => "data given to another host".into(),
        Report::Alert(alert) => format!("rank {} raises event {}", alert.source, alert.code),
        Report::Failed(why) => why.clone(),
    };
    format!("PMIx: {what}")
}

fn describe(question: &Question) -> String {
    let list = |keys: &[Vec<u8>]| printable(&keys.join(&b", "[..]));
    match question {
        Question::Fence { hosts, data, .. } => format!(
            "fence of {} hosts, {} bytes from this one",
            hosts.len(),
            data.len()
        ),
        Question::Publish(names) => format!(
            "publish {}",
            list(&Vec::from_iter(names.iter().map(|name| name.key.clone())))
        ),
        Question::Unpublish(keys) => format!("unpublish {}", list(keys)),
        Question::Lookup { keys, .. } => format!("look up {}", list(keys)),
        Question::Fetch { process, .. } => format!("fetch the data of rank {process}"),
        Question::Spawn(spawn) => format!(
            "rank {} spawns {} programs",
            spawn.parent,
            spawn.programs.len()
        ),
    }
}

/// A rank's words on one line, with nothing that a terminal would act on.
pub fn printable(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes.trim_ascii());
    text.replace(['\n', '\t'], " ")
        .replace(char::is_control, "\u{fffd}")
}
