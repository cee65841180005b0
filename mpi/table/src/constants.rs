//! Reads `constants.txt`.

use crate::Class;

/// A named value of the standard ABI.
#[derive(Clone, Debug)]
pub struct Constant {
    /// As in C, with its prefix.
    pub name: String,
    pub c_type: &'static str,
    pub value: i64,
}

/// Every constant of `mpi.h`.
pub fn constants() -> Vec<Constant> {
    let mut constants: Vec<_> = Class::ALL
        .iter()
        .map(|&class| Constant {
            name: class.name().into(),
            c_type: "int",
            value: class as i64,
        })
        .collect();
    let (mut c_type, mut value) = ("int", 0);
    for line in include_str!("../constants.txt").lines() {
        if let Some(heading) = line.strip_prefix('[') {
            c_type = heading.trim_end_matches(']');
        } else if !line.starts_with('#') {
            for word in line.split_whitespace() {
                let name;
                (name, value) = match word.split_once('=') {
                    Some((name, value)) => (name, number(value)),
                    None => (word, value + 1),
                };
                let name = format!("MPI_{name}");
                constants.push(Constant {
                    name,
                    c_type,
                    value,
                });
            }
        }
    }
    constants
}

fn number(text: &str) -> i64 {
    text.strip_prefix("0x")
        .map_or_else(|| text.parse(), |digits| i64::from_str_radix(digits, 16))
        .expect("the table holds numbers")
}
