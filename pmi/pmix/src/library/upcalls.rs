//! What libpmix asks of its host, on a thread of its own. Each call is put to the daemon, and
//! its callback is made when the answer comes.
//!
//! # Safety
//! All of these rely on the PMIx standard: pointers are valid during the call, for the lengths
//! that come with them, and a callback may be made once, from any thread, with its token.

use std::ffi::{c_char, c_int};
use std::time::Duration;
use std::{ptr, thread};

use pmi::exchange::{Alert, Answer, Name, Program, Question, Spawn};
use pmi::{Bytes, Process};

use super::abi::{self, App, Info, OnData, OnDone, OnHandled, OnInfo, OnLookup, OnSpawn, Proc};
use super::abi::{Published, Status, Token, Upcalls, range, status, upcall};
use super::datum::{self, Datum, Facts, Infos};
use super::{NO_TOKEN, key};
use crate::Report;
use crate::gate::background;
use crate::service::shared;
use crate::worlds::Member;

/// How long a lost process has to show its exit status, which says more.
const EXIT_TIME: Duration = Duration::from_millis(500);

pub fn table() -> Upcalls {
    let mut table: Upcalls = [ptr::null(); _];
    table[upcall::CONNECTED] = connected as _;
    table[upcall::FINALIZED] = finalized as _;
    table[upcall::ABORT] = abort as _;
    table[upcall::FENCE] = fence as _;
    table[upcall::DIRECT_MODEX] = direct_modex as _;
    table[upcall::PUBLISH] = publish as _;
    table[upcall::LOOKUP] = lookup as _;
    table[upcall::UNPUBLISH] = unpublish as _;
    table[upcall::SPAWN] = spawn as _;
    table[upcall::CONNECT] = connect as _;
    table[upcall::DISCONNECT] = connect as _;
    table[upcall::NOTIFY] = notify as _;
    table[upcall::GROUP] = group as _;
    table
}

fn process(proc: &Proc) -> Option<Process> {
    let (process, _) = shared().worlds.locate(&datum::member(proc))?;
    Some(process)
}

fn report(report: Option<Report>) -> Status {
    report
        .iter()
        .for_each(|report| shared().daemon.report(report));
    status::DONE_ALREADY
}

/// No question means that the call names processes that the job does not have.
fn ask(question: Option<Question>, then: impl FnOnce(Answer) + Send + 'static) -> Status {
    question.map_or(status::BAD_PARAMETER, |question| {
        shared().daemon.ask(question, then);
        status::SUCCESS
    })
}

fn call_done(done: OnDone, token: Token, failure: Status) -> impl FnOnce(Answer) + Send {
    move |answer| {
        let has_failed = matches!(answer, Answer::Failed(_));
        // SAFETY: see the top of the file.
        unsafe { done(if has_failed { failure } else { status::SUCCESS }, token) };
    }
}

fn call_with_data(done: OnData, token: Token) -> impl FnOnce(Answer) + Send {
    move |answer| {
        let (status, data) = match answer {
            Answer::Fenced { data, .. } | Answer::Fetched(data) => (status::SUCCESS, data),
            _ => (status::NOT_FOUND, Vec::new()),
        };
        let (start, len) = (
            if data.is_empty() {
                ptr::null()
            } else {
                data.as_ptr()
            },
            data.len(),
        );
        // SAFETY: the data lives until libpmix releases it.
        unsafe {
            done(
                status,
                start,
                len,
                token,
                Some(datum::release::<Bytes>),
                datum::lend(data),
            )
        };
    }
}

extern "C" fn connected(proc: &Proc, _: Token, _: Option<OnDone>, _: Token) -> Status {
    report(process(proc).map(Report::Initialized))
}

extern "C" fn finalized(proc: &Proc, _: Token, _: Option<OnDone>, _: Token) -> Status {
    report(process(proc).map(Report::Finalized))
}

/// The whole job ends, whichever processes are named.
unsafe extern "C" fn abort(
    proc: &Proc,
    _: Token,
    code: c_int,
    text: *const c_char,
    _: *const Proc,
    _: usize,
    _: Option<OnDone>,
    _: Token,
) -> Status {
    // SAFETY: see the top of the file.
    let text = unsafe { datum::text(text) };
    report(process(proc).map(|process| Report::Aborted {
        process,
        code,
        text,
    }))
}

unsafe extern "C" fn fence(
    procs: *const Proc,
    count: usize,
    _: *const Info,
    _: usize,
    data: *const u8,
    len: usize,
    done: OnData,
    token: Token,
) -> Status {
    // SAFETY: see the top of the file.
    let (members, data) = unsafe {
        (
            datum::members(procs, count),
            datum::list(data, len).to_vec(),
        )
    };
    ask(
        shared().worlds.fence("fence", &members, data),
        call_with_data(done, token),
    )
}

/// Every host knows every world, so connecting and disconnecting need only to wait.
unsafe extern "C" fn connect(
    procs: *const Proc,
    count: usize,
    _: *const Info,
    _: usize,
    done: OnDone,
    token: Token,
) -> Status {
    // SAFETY: see the top of the file.
    let members = unsafe { datum::members(procs, count) };
    let question = shared().worlds.fence("connect", &members, Vec::new());
    ask(question, call_done(done, token, status::NOT_FOUND))
}

extern "C" fn direct_modex(
    proc: &Proc,
    _: *const Info,
    _: usize,
    done: OnData,
    token: Token,
) -> Status {
    match shared().worlds.locate(&datum::member(proc)) {
        Some((process, host)) => ask(
            Some(Question::Fetch { host, process }),
            call_with_data(done, token),
        ),
        None => status::NOT_FOUND,
    }
}

unsafe extern "C" fn publish(
    proc: &Proc,
    info: *const Info,
    len: usize,
    done: OnDone,
    token: Token,
) -> Status {
    // SAFETY: see the top of the file.
    let (facts, all) = unsafe { (datum::facts(info, len), datum::list(info, len)) };
    let is_name = |key: &str| !key.starts_with(key::RESERVED);
    let persistence = datum::find(&facts, key::PERSISTENCE);
    let once = matches!(persistence, Some(Datum::Plain(_, code)) if code == &[abi::PERSISTS_TO_FIRST_READ]);
    let name = |(key, datum): (String, Datum)| {
        let (value, owner) = (postcard::to_stdvec(&datum).ok()?, process(proc)?);
        is_name(&key).then(|| Name {
            key: key.into(),
            value,
            owner,
            once,
        })
    };
    let names: Vec<Name> = facts.into_iter().filter_map(name).collect();
    if names.len()
        < all
            .iter()
            .filter(|info| is_name(&datum::name(&info.key)))
            .count()
    {
        return status::NOT_SUPPORTED;
    }
    ask(
        Some(Question::Publish(names)),
        call_done(done, token, status::DUPLICATE_KEY),
    )
}

unsafe extern "C" fn unpublish(
    _: &Proc,
    keys: *const *const c_char,
    _: *const Info,
    _: usize,
    done: OnDone,
    token: Token,
) -> Status {
    // SAFETY: see the top of the file.
    let keys = unsafe { datum::texts(keys) };
    ask(
        Some(Question::Unpublish(keys)),
        call_done(done, token, status::NOT_FOUND),
    )
}

unsafe extern "C" fn lookup(
    _: &Proc,
    keys: *const *const c_char,
    info: *const Info,
    len: usize,
    done: OnLookup,
    token: Token,
) -> Status {
    // SAFETY: see the top of the file.
    let (keys, facts) = unsafe { (datum::texts(keys), datum::facts(info, len)) };
    let wait = datum::is_set(&facts, key::WAIT);
    ask(Some(Question::Lookup { keys, wait }), move |answer| {
        let Answer::Found(names) = answer else {
            unreachable!("a lookup does not fail");
        };
        let decode = |name: Name| {
            let datum: Datum = postcard::from_bytes(&name.value).ok()?;
            Some((shared().worlds.member(name.owner)?, (name.key, datum)))
        };
        let (owners, facts): (Vec<Member>, Vec<_>) = names.into_iter().filter_map(decode).unzip();
        let infos = Infos::new(facts);
        let published = |(owner, info): (&Member, &Info)| Published {
            owner: datum::proc(owner),
            key: info.key,
            value: info.value,
        };
        let found: Vec<_> = owners.iter().zip(&infos.items).map(published).collect();
        let status = if found.is_empty() {
            status::NOT_FOUND
        } else {
            status::SUCCESS
        };
        // SAFETY: the callback copies the results before it returns.
        unsafe { done(status, found.as_ptr(), found.len(), token) };
    })
}

unsafe extern "C" fn spawn(
    proc: &Proc,
    info: *const Info,
    len: usize,
    apps: *const App,
    count: usize,
    done: OnSpawn,
    token: Token,
) -> Status {
    // SAFETY: see the top of the file.
    let programs = unsafe {
        let shared_facts = datum::facts(info, len);
        (datum::list(apps, count)
            .iter()
            .map(|app| program(app, &shared_facts)))
        .collect()
    };
    let request = |parent| Spawn {
        parent,
        programs,
        preset: Vec::new(),
    };
    ask(
        process(proc).map(request).map(Question::Spawn),
        move |answer| {
            let (status, world) = match answer {
                Answer::Spawned(world) => (status::SUCCESS, world),
                _ => (status::LAUNCH_FAILED, String::new()),
            };
            // SAFETY: the callback copies the name before it returns.
            unsafe {
                done(
                    status,
                    datum::padded::<256>(world.as_bytes()).as_ptr(),
                    token,
                )
            };
        },
    )
}

/// # Safety
/// `app` is as libpmix passed it.
unsafe fn program(app: &App, shared_facts: &Facts) -> Program {
    // SAFETY: by the caller's contract.
    let (command, argv, env, directory, facts) = unsafe {
        let (argv, env) = (datum::texts(app.argv), datum::texts(app.env));
        let facts = datum::facts(app.info, app.info_len);
        (
            datum::text(app.command),
            argv,
            env,
            datum::text(app.directory),
            facts,
        )
    };
    let text = |key| match datum::find(&facts, key).or_else(|| datum::find(shared_facts, key)) {
        Some(Datum::Text(text)) => Some(text.clone()),
        _ => None,
    };
    let variable = |entry: &Bytes| {
        let equals = entry.iter().position(|&byte| byte == b'=')?;
        Some((entry[..equals].to_vec(), entry[equals + 1..].to_vec()))
    };
    Program {
        command: command.unwrap_or_default(),
        args: argv.into_iter().skip(1).collect(),
        count: app.count.try_into().unwrap_or(0),
        env: env.iter().filter_map(variable).collect(),
        directory: text(key::SPAWN_DIRECTORY).or(directory),
        search_path: None,
        hosts: text(key::SPAWN_HOSTS),
    }
}

/// libpmix has told this host's processes already.
unsafe extern "C" fn notify(
    code: Status,
    source: &Proc,
    reach: u8,
    info: *const Info,
    len: usize,
    _: Option<OnDone>,
    _: Token,
) -> Status {
    if [range::LAUNCHER, range::HOST, range::PROCESS].contains(&reach)
        || code == status::LOST_CONNECTION
    {
        return status::DONE_ALREADY;
    }
    // SAFETY: see the top of the file.
    let details = postcard::to_stdvec(&unsafe { datum::facts(info, len) }).unwrap_or_default();
    report(process(source).map(|source| {
        Report::Alert(Alert {
            code,
            source,
            details,
        })
    }))
}

/// Answers as PRRTE does: with the members, a context id if one is wanted, and the hosts' data.
unsafe extern "C" fn group(
    operation: c_int,
    name: *const c_char,
    procs: *const Proc,
    count: usize,
    info: *const Info,
    len: usize,
    done: OnInfo,
    token: Token,
) -> Status {
    // SAFETY: see the top of the file.
    let (name, members, facts) = unsafe {
        (
            datum::text(name),
            datum::members(procs, count),
            datum::facts(info, len),
        )
    };
    if datum::find(&facts, key::GROUP_NEW_MEMBERS).is_some() {
        return status::NOT_SUPPORTED;
    }
    // Promised a callback here, libpmix 5.0 asks twice, and the second answer finds freed memory.
    if operation != abi::GROUP_CONSTRUCT && datum::is_set(&facts, key::GROUP_IS_LOCAL) {
        return status::DONE_ALREADY;
    }
    let data = match datum::find(&facts, key::GROUP_DATA) {
        Some(Datum::Blob(data)) => data.clone(),
        _ => Vec::new(),
    };
    let purpose = format!(
        "group {operation} {}",
        name.unwrap_or_default().escape_ascii()
    );
    ask(
        shared().worlds.fence(&purpose, &members, data),
        move |answer| {
            let mut results = Vec::new();
            if let (abi::GROUP_CONSTRUCT, Answer::Fenced { data, serial }) = (operation, answer) {
                results.push((key::GROUP_MEMBERS, Datum::Members(members)));
                if datum::is_set(&facts, key::GROUP_WANTS_CONTEXT) {
                    results.push((key::GROUP_CONTEXT, Datum::size(context_id(serial))));
                }
                results.extend((!data.is_empty()).then_some((key::GROUP_DATA, Datum::Blob(data))));
            }
            let mut infos = Infos::new(results);
            let len = infos.items.len();
            let start = if len == 0 {
                ptr::null_mut()
            } else {
                infos.items.as_mut_ptr()
            };
            // SAFETY: the results live until libpmix releases them.
            unsafe {
                done(
                    status::SUCCESS,
                    start,
                    len,
                    token,
                    Some(datum::release::<Infos>),
                    datum::lend(infos),
                )
            };
        },
    )
}

/// Open MPI keeps 0 for its built-in communicators, and a serial is never 0.
fn context_id(serial: u64) -> usize {
    usize::try_from(serial).unwrap_or(usize::MAX)
}

/// Handles the event of a connection that ended without a finalize.
pub unsafe extern "C" fn lost(
    _: usize,
    _: Status,
    source: *const Proc,
    _: *const Info,
    _: usize,
    _: *const Info,
    _: usize,
    done: Option<OnHandled>,
    token: Token,
) {
    // SAFETY: see the top of the file.
    if let Some(process) = unsafe { source.as_ref() }.and_then(process) {
        let later = background(move || {
            thread::sleep(EXIT_TIME);
            report(Some(Report::Lost(process)));
        });
        report(later.err().map(|_| Report::Lost(process)));
    }
    if let Some(done) = done {
        // SAFETY: see the top of the file.
        unsafe { done(status::EVENT_HANDLED, ptr::null(), 0, None, NO_TOKEN, token) };
    }
}
