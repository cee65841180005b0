//! Parses one entry of a host list: `[USER@]HOST[:SLOTS | :PORT:CORE] [KEY=VALUE]...`.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use super::{Entry, Host, MAX_ENTRIES, Slots, range};

/// From here up, the number in `host:N` is more likely a port than a count.
const FIRST_LIKELY_PORT: u32 = 1024;

/// Why an entry cannot be understood. Users' words are quoted and escaped.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadEntry {
    #[error("no host is named")]
    NoHost,
    #[error("{0:?} is not a host name or an address")]
    Name(String),
    #[error("{0:?} is not a user name")]
    User(String),
    #[error("{0:?} is not a number of slots; write a whole number from 1")]
    Slots(String),
    #[error("{0:?} is not a port; write a number from 1 to 65535")]
    Port(String),
    #[error("{0:?} is not a core; write a whole number from 0")]
    Core(String),
    #[error(
        "{host}:{number} would mean {number} slots, but that looks like a port; \
         write `{host} port={number}`, or pass --port {number}"
    )]
    PortForSlots { host: String, number: u32 },
    #[error(
        "{0:?} has too many colons; write HOST:SLOTS or HOST:PORT:CORE, \
         with an IPv6 address in brackets"
    )]
    Colons(String),
    #[error("unexpected {0:?} after the host; write one host a line, and a count as slots=N")]
    Stray(String),
    #[error("unknown setting {0:?}; there are slots, max_slots, port, address and user")]
    Setting(String),
    #[error("the {0} is given twice, differently")]
    Twice(&'static str),
    #[error("HOST:PORT:CORE is one pinned rank and takes no slots; write a line for each rank")]
    SlotsWithCore,
    #[error("slots={slots} is more than max_slots={most}")]
    OverMaximum { slots: u32, most: u32 },
    #[error("{0:?} has a bad range; write it as node[01-04,07]")]
    Range(String),
    #[error("the list has more than {MAX_ENTRIES} entries")]
    TooMany,
}

/// What an entry says beside the name.
#[derive(Default)]
struct Settings {
    slots: Option<u32>,
    max_slots: Option<u32>,
    core: Option<u32>,
    port: Option<u16>,
    address: Option<String>,
    user: Option<String>,
}

/// Appends what `text` stands for: nothing if it is blank, several entries if it has a range.
pub(super) fn parse(text: &str, entries: &mut Vec<Entry>) -> Result<(), BadEntry> {
    let text = close_gaps(text);
    let mut words = text.split_whitespace();
    let Some(first) = words.next() else {
        return Ok(());
    };
    let mut settings = Settings::default();
    let pattern = settings.read_host(first)?;
    words.try_for_each(|word| settings.read_pair(word))?;
    let slots = settings.slots()?;

    for name in range::expand(pattern, MAX_ENTRIES - entries.len())? {
        let host = Host {
            name: host_name(name)?,
            address: settings.address.clone(),
            port: settings.port,
            user: settings.user.clone(),
        };
        entries.push(Entry {
            host,
            slots,
            max_slots: settings.max_slots,
        });
    }
    Ok(())
}

impl Settings {
    /// Takes in the first word, and returns the name or the range in it.
    fn read_host<'a>(&mut self, word: &'a str) -> Result<&'a str, BadEntry> {
        let mut rest = word;
        if let Some((user, host)) = word.rsplit_once('@') {
            self.user = Some(user_name(user)?);
            rest = host;
        }
        if is_ipv6(rest) {
            return Ok(rest);
        }
        let (name, numbers) = match rest.strip_prefix('[').and_then(|r| r.split_once(']')) {
            Some((address, after)) if is_ipv6(address) => (address, after),
            Some((address, _)) if address.contains(':') => {
                return Err(BadEntry::Name(address.to_owned()));
            }
            _ => rest.split_at(rest.find(':').unwrap_or(rest.len())),
        };
        match numbers.split(':').collect::<Vec<_>>()[..] {
            [""] => {}
            ["", count] => {
                let number = slot_count(count)?;
                if number >= FIRST_LIKELY_PORT {
                    let host = rest[..rest.len() - numbers.len()].escape_debug();
                    let host = host.to_string();
                    return Err(BadEntry::PortForSlots { host, number });
                }
                self.slots = Some(number);
            }
            ["", port_text, core] => {
                self.port = Some(port(port_text)?);
                self.core = Some(number(core, 0, BadEntry::Core)?);
            }
            ["", ..] => return Err(BadEntry::Colons(word.to_owned())),
            _ => return Err(BadEntry::Name(word.to_owned())),
        }
        Ok(name)
    }

    fn read_pair(&mut self, word: &str) -> Result<(), BadEntry> {
        let (key, value) = word
            .split_once('=')
            .ok_or_else(|| BadEntry::Stray(word.to_owned()))?;
        match key.to_ascii_lowercase().as_str() {
            "slots" | "cpu" | "count" => set(&mut self.slots, slot_count(value)?, "slot count"),
            "max_slots" | "max-slots" => set(&mut self.max_slots, slot_count(value)?, "maximum"),
            "port" => set(&mut self.port, port(value)?, "port"),
            "address" => set(&mut self.address, host_name(value.to_owned())?, "address"),
            "user" | "username" => set(&mut self.user, user_name(value)?, "user"),
            _ => Err(BadEntry::Setting(key.to_owned())),
        }
    }

    fn slots(&self) -> Result<Slots, BadEntry> {
        match (self.core, self.slots, self.max_slots) {
            (Some(_), Some(_), _) => Err(BadEntry::SlotsWithCore),
            (Some(core), None, _) => Ok(Slots::Core(core)),
            (None, Some(slots), Some(most)) if slots > most => {
                Err(BadEntry::OverMaximum { slots, most })
            }
            // As in Open MPI, a maximum alone is also the count.
            (None, slots, most) => Ok(slots.or(most).map_or(Slots::Unstated, Slots::Count)),
        }
    }
}

/// Drops the spaces around `=` and `:`, and inside brackets.
fn close_gaps(text: &str) -> String {
    let mut closed = String::new();
    let mut in_brackets = false;
    for word in text.split_whitespace() {
        // An IPv6 address may end in two colons.
        let after_sign = closed.ends_with(['=', ':']) && !closed.ends_with("::");
        if !(in_brackets || after_sign || word.starts_with(['=', ':'])) {
            closed.push(' ');
        }
        closed.push_str(word);
        if let Some(last) = word.rfind(['[', ']']) {
            in_brackets = word[last..].starts_with('[');
        }
    }
    closed
}

fn set<T: PartialEq>(place: &mut Option<T>, value: T, what: &'static str) -> Result<(), BadEntry> {
    if place.as_ref().is_some_and(|earlier| *earlier != value) {
        return Err(BadEntry::Twice(what));
    }
    *place = Some(value);
    Ok(())
}

fn number<T: FromStr + PartialOrd>(
    text: &str,
    least: T,
    bad: fn(String) -> BadEntry,
) -> Result<T, BadEntry> {
    let parsed = text.parse().ok().filter(|value| *value >= least);
    parsed.ok_or_else(|| bad(text.to_owned()))
}

fn slot_count(text: &str) -> Result<u32, BadEntry> {
    number(text, 1, BadEntry::Slots)
}

fn port(text: &str) -> Result<u16, BadEntry> {
    number(text, 1, BadEntry::Port)
}

fn user_name(text: &str) -> Result<String, BadEntry> {
    // Directory services put `@` in user names.
    if text.split('@').all(is_plain_word) {
        return Ok(text.to_owned());
    }
    Err(BadEntry::User(text.to_owned()))
}

fn host_name(text: String) -> Result<String, BadEntry> {
    // The resolver would take `2` for 0.0.0.2, and read `10.0.0.010` as octal.
    let is_valid = if text.chars().all(|c| c.is_ascii_digit() || c == '.') {
        text.parse::<Ipv4Addr>().is_ok()
    } else {
        is_ipv6(&text) || (text.len() <= 253 && is_plain_word(&text))
    };
    if is_valid {
        Ok(text)
    } else {
        Err(BadEntry::Name(text))
    }
}

fn is_ipv6(text: &str) -> bool {
    let (address, zone) = text.split_once('%').unwrap_or((text, "0"));
    address.parse::<Ipv6Addr>().is_ok() && is_plain_word(zone)
}

/// Names go to ssh and into file names, so none may look like an option or a path.
fn is_plain_word(text: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    !text.is_empty() && !text.starts_with(['-', '.']) && text.chars().all(allowed)
}
