//! Messages as lists of fields, and their bytes in both dialects.
//!
//! PMI-1 is lines of `key=value` words, except that a spawn request has a line for each field.
//! PMI-2 is `key=value;` fields behind a six-character length, with `;;` for a semicolon.

use std::str::FromStr;

use crate::Bytes;

/// The most bytes in a message. It is what six decimal digits can say.
pub const MAX_MESSAGE: usize = 999_999;

const LENGTH_DIGITS: usize = 6;
const BLOCK_START: &[u8] = b"mcmd=";
const BLOCK_END: &[u8] = b"\nendcmd\n";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    #[default]
    One,
    Two,
}

/// Why bytes are no message, or not one that may come now.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("a message is longer than {MAX_MESSAGE} bytes")]
    TooLong,
    #[error("\"{0}\" is not a PMI message")]
    Syntax(String),
    #[error("\"{0}\" is not a PMI command")]
    Command(String),
    #[error("\"{command}\" lacks a valid \"{field}\"")]
    Field {
        command: String,
        field: &'static str,
    },
    #[error("\"{0}\" came out of turn")]
    OutOfTurn(String),
}

/// The start of `bytes`, safe to print.
pub fn excerpt(bytes: &[u8]) -> String {
    const SHOWN: usize = 60;
    match bytes.split_at_checked(SHOWN) {
        Some((start, [_, ..])) => format!("{}...", start.escape_ascii()),
        _ => bytes.escape_ascii().to_string(),
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub dialect: Dialect,
    pub command: String,
    pub fields: Vec<(Bytes, Bytes)>,
}

impl Message {
    pub fn new(dialect: Dialect, command: impl Into<String>) -> Self {
        Self {
            dialect,
            command: command.into(),
            fields: Vec::new(),
        }
    }

    pub fn with(mut self, key: &str, value: impl AsRef<[u8]>) -> Self {
        self.fields.push((key.into(), value.as_ref().into()));
        self
    }

    pub fn with_number(self, key: &str, value: impl Into<i64>) -> Self {
        self.with(key, value.into().to_string())
    }

    pub fn get(&self, key: &str) -> Option<&[u8]> {
        let mut fields = self.fields.iter();
        let (_, value) = fields.find(|(name, _)| name == key.as_bytes())?;
        Some(value)
    }

    pub fn bytes(&self, field: &'static str) -> Result<Bytes, Malformed> {
        let value = self.get(field).ok_or_else(|| self.lacks(field))?;
        Ok(value.to_vec())
    }

    pub fn number<T: FromStr>(&self, field: &'static str) -> Result<T, Malformed> {
        (self.get(field).and_then(number)).ok_or_else(|| self.lacks(field))
    }

    pub fn is_true(&self, field: &str) -> bool {
        (self.get(field)).is_some_and(|value| value.eq_ignore_ascii_case(b"true"))
    }

    pub fn lacks(&self, field: &'static str) -> Malformed {
        let command = excerpt(self.command.as_bytes());
        Malformed::Field { command, field }
    }

    pub fn out_of_turn(&self) -> Malformed {
        Malformed::OutOfTurn(excerpt(self.command.as_bytes()))
    }

    pub fn encode(&self) -> Bytes {
        let mut bytes = format!("cmd={}", self.command).into_bytes();
        for (key, value) in &self.fields {
            bytes.push(if self.dialect == Dialect::One {
                b' '
            } else {
                b';'
            });
            bytes.extend(key);
            bytes.push(b'=');
            for &byte in value {
                match (self.dialect, byte) {
                    // Only a PMI-2 client can have stored one, and it would end the line.
                    (Dialect::One, b'\n') => bytes.push(b' '),
                    (Dialect::Two, b';') => bytes.extend(b";;"),
                    _ => bytes.push(byte),
                }
            }
        }
        match self.dialect {
            Dialect::One => [&bytes[..], b"\n"].concat(),
            Dialect::Two => [format!("{:<6}", bytes.len() + 1).as_bytes(), &bytes, b";"].concat(),
        }
    }

    /// Takes one whole message, as [`Splitter::next`] cuts it.
    pub fn parse(bytes: &[u8]) -> Result<Self, Malformed> {
        let (dialect, fields) = if is_frame(bytes) {
            (
                Dialect::Two,
                bytes.get(LENGTH_DIGITS..).and_then(frame_fields),
            )
        } else if let Some(block) = bytes.strip_suffix(BLOCK_END) {
            let lines = block.split(|&byte| byte == b'\n');
            (Dialect::One, lines.map(field).collect())
        } else {
            (
                Dialect::One,
                bytes.strip_suffix(b"\n").and_then(line_fields),
            )
        };
        let syntax = || Malformed::Syntax(excerpt(bytes.trim_ascii_end()));
        let mut fields = fields.ok_or_else(syntax)?;
        let is_command = |(key, _): &(Bytes, Bytes)| key == b"cmd" || key == b"mcmd";
        let position = fields.iter().position(is_command).ok_or_else(syntax)?;
        let command = String::from_utf8(fields.remove(position).1).map_err(|_| syntax())?;
        Ok(Self {
            dialect,
            command,
            fields,
        })
    }
}

pub fn number<T: FromStr>(digits: &[u8]) -> Option<T> {
    str::from_utf8(digits.trim_ascii()).ok()?.parse().ok()
}

/// A connection may change dialect at each `init`, so each message says which it is in.
fn is_frame(bytes: &[u8]) -> bool {
    let start = &bytes[..bytes.len().min(LENGTH_DIGITS)];
    (start.iter()).all(|byte| byte.is_ascii_digit() || *byte == b' ')
}

fn field(text: &[u8]) -> Option<(Bytes, Bytes)> {
    let equals = text.iter().position(|&byte| byte == b'=')?;
    Some((text[..equals].to_vec(), text[equals + 1..].to_vec()))
}

/// Nothing escapes a blank, so a word without `=` belongs to the value before it, and a `value`
/// that follows its `key` is the rest of the line.
fn line_fields(line: &[u8]) -> Option<Vec<(Bytes, Bytes)>> {
    let mut fields: Vec<(Bytes, Bytes)> = Vec::new();
    let (mut rest, mut has_key) = (line, false);
    while !rest.trim_ascii_start().is_empty() {
        let (blanks, text) = rest.split_at(rest.len() - rest.trim_ascii_start().len());
        let end = match has_key && text.starts_with(b"value=") {
            true => None,
            false => text.iter().position(u8::is_ascii_whitespace),
        };
        let word;
        (word, rest) = text.split_at(end.unwrap_or(text.len()));
        has_key |= word.starts_with(b"key=");
        match field(word) {
            Some(field) => fields.push(field),
            None => fields.last_mut()?.1.extend([blanks, word].concat()),
        }
    }
    Some(fields)
}

fn frame_fields(mut body: &[u8]) -> Option<Vec<(Bytes, Bytes)>> {
    let (mut fields, mut text) = (Vec::new(), Vec::new());
    loop {
        body = match body {
            [] => return text.is_empty().then_some(fields),
            [b';', b';', rest @ ..] => {
                text.push(b';');
                rest
            }
            [b';', rest @ ..] => {
                fields.push(field(&std::mem::take(&mut text))?);
                rest
            }
            [byte, rest @ ..] => {
                text.push(*byte);
                rest
            }
        };
    }
}

/// Cuts a stream into messages.
#[derive(Debug, Default)]
pub struct Splitter {
    buffer: Bytes,
    start: usize,
    /// How much of the next message is known not to hold its end.
    searched: usize,
}

impl Splitter {
    pub fn feed(&mut self, bytes: &[u8]) {
        self.buffer.drain(..std::mem::take(&mut self.start));
        self.buffer.extend(bytes);
    }

    pub fn next(&mut self) -> Result<Option<&[u8]>, Malformed> {
        let waiting = &self.buffer[self.start..];
        let len = if is_frame(waiting) {
            let Some(digits) = waiting.get(..LENGTH_DIGITS) else {
                return Ok(None);
            };
            let len: usize = number(digits).ok_or_else(|| Malformed::Syntax(excerpt(waiting)))?;
            Some(LENGTH_DIGITS + len).filter(|&len| len <= waiting.len())
        } else {
            let end = if waiting.starts_with(BLOCK_START) {
                BLOCK_END
            } else {
                b"\n"
            };
            let from = self.searched.saturating_sub(end.len());
            let found = waiting[from..].windows(end.len()).position(|w| w == end);
            let len = found.map(|position| from + position + end.len());
            if len.unwrap_or(waiting.len()) > MAX_MESSAGE {
                return Err(Malformed::TooLong);
            }
            len
        };
        self.searched = if len.is_some() { 0 } else { waiting.len() };
        self.start += len.unwrap_or(0);
        Ok(len.map(|len| &waiting[..len]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value_in(bytes: &str, key: &str) -> String {
        let message = Message::parse(bytes.as_bytes()).unwrap();
        String::from_utf8(message.get(key).unwrap().to_vec()).unwrap()
    }

    #[test]
    fn fields_come_in_any_order_with_any_spacing() {
        let line = "  value=v \t extra=1 cmd=put key=k \n";
        assert_eq!(Message::parse(line.as_bytes()).unwrap().command, "put");
        assert_eq!([value_in(line, "key"), value_in(line, "value")], ["k", "v"]);
    }

    #[test]
    fn values_keep_their_blanks_and_equals_signs() {
        assert_eq!(value_in("cmd=put key=k value=a b=c\n", "value"), "a b=c");
        let publish = "cmd=publish_name service=my  svc port=p\n";
        assert_eq!(value_in(publish, "service"), "my  svc");
    }

    #[test]
    fn a_frame_has_its_length_first_and_doubles_semicolons() {
        let message = Message::new(Dialect::Two, "kvs-put").with("value", "a;");
        assert_eq!(message.encode(), b"22    cmd=kvs-put;value=a;;;");
        assert_eq!(Message::parse(b"    22cmd=kvs-put;value=a;;;"), Ok(message));
    }

    #[test]
    fn messages_are_found_wherever_the_stream_is_cut() {
        let messages = [
            "cmd=init\n",
            "14    cmd=kvs-fence;",
            "mcmd=spawn\narg1=endcmd\nendcmd\n",
            "cmd=finalize\n",
        ];
        for piece in 1..80 {
            let (mut splitter, mut found) = (Splitter::default(), Vec::new());
            for bytes in messages.concat().as_bytes().chunks(piece) {
                splitter.feed(bytes);
                while let Some(message) = splitter.next().unwrap() {
                    found.push(String::from_utf8(message.to_vec()).unwrap());
                }
            }
            assert_eq!(found, messages);
        }
    }

    #[test]
    fn an_endless_line_is_refused() {
        let mut splitter = Splitter::default();
        splitter.feed(&vec![b'x'; MAX_MESSAGE + 1]);
        assert_eq!(splitter.next(), Err(Malformed::TooLong));
    }
}
