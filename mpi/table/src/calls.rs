//! Reads the files in `calls/`, and expands each row into all of its forms.
//!
//! | Line | Meaning |
//! |---|---|
//! | `[send]` | The rows below are exported by the module that says `exports!("send")`. |
//! | `[missing File I/O]` | The rows below are unsupported. |
//! | `$data = count:Size datatype` | From here on, `$data` stands for these parameters. |
//! | `FLAGS Name PARAMETERS` | `MPI_Name`, which the Rust function `name` implements. |
//!
//! `Name=other` names another Rust function, and `Name=other()` one that takes no arguments. A row
//! ends in `-> Type` unless it returns an `int`.
//!
//! | Flag | The Rust function |
//! |---|---|
//! | none | takes the `&Library` first, and returns `Result<()>` |
//! | `fast` | the same, inlined into the exported symbol |
//! | `anytime` | takes no library, so it serves before `MPI_Init` and from any thread |
//! | `bare` | takes no library and returns the C result, past all error handlers |
//! | `collective` | takes a `Form` last, and also serves `MPI_Iname` and `MPI_Name_init` |
//! | `removed` | serves a call that MPI 3.0 removed, which has no `_c` form |
//!
//! A parameter is `name:Type`, after a `*` if the call writes it, with `[]` after the name of an
//! array. Without a type it is the handle or status that its name spells, or else an `int`.
//! `large` is no C parameter: it tells the Rust function whether the `_c` form was called.
//!
//! | Type | In C | In the `_c` form, which a row has if it uses one of these |
//! |---|---|---|
//! | `Size` | `int` | `MPI_Count` |
//! | `Disp` | `int` | `MPI_Aint` |
//! | `Extent` | `MPI_Aint` | `MPI_Count` |
//!
//! `Input` is `const void *`, `Memory` is `void *`, `*name:Pointer` is a `void *` that receives a
//! pointer, `Text` is a string, `Words` is `char **`, `Ranges` is `int [][3]` and `Weights` is
//! `const int *`. Any other `Type` is `MPI_Type`.

use std::collections::HashMap;

use crate::HANDLES;

const FILES: [&str; 8] = [
    include_str!("../calls/callbacks.txt"),
    include_str!("../calls/environment.txt"),
    include_str!("../calls/point.txt"),
    include_str!("../calls/datatypes.txt"),
    include_str!("../calls/collectives.txt"),
    include_str!("../calls/communicators.txt"),
    include_str!("../calls/tools.txt"),
    include_str!("../calls/missing.txt"),
];

/// The rows under one heading.
#[derive(Debug)]
pub struct Section {
    pub name: &'static str,
    pub calls: Vec<Call>,
}

impl Section {
    /// The chapter of the standard that the section covers, if the library lacks it.
    pub fn missing_chapter(&self) -> Option<&'static str> {
        self.name.strip_prefix("missing ")
    }

    /// Whether the rows are types of functions, not functions.
    pub fn is_callbacks(&self) -> bool {
        self.name == "callbacks"
    }
}

/// One C function.
#[derive(Clone, Debug)]
pub struct Call {
    /// Without its `MPI_` or `PMPI_`.
    pub name: String,
    pub(crate) function: String,
    pub(crate) flags: Vec<&'static str>,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) variadic: bool,
    pub(crate) returns: &'static str,
    /// The value of the `large` argument, if the Rust function takes one.
    pub(crate) large: Option<bool>,
    pub(crate) form: Option<Form>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Blocking,
    Nonblocking,
    Persistent,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Parameter {
    pub name: &'static str,
    pub kind: &'static str,
    pub written: bool,
    pub array: bool,
    /// Whether its width differs between the `int` and `_c` forms.
    pub varies: bool,
}

/// The whole table.
pub fn sections() -> Vec<Section> {
    let mut sections: Vec<Section> = Vec::new();
    let mut abbreviations: HashMap<&str, Vec<&str>> = HashMap::new();
    for line in FILES.iter().flat_map(|file| file.lines()) {
        if let Some(heading) = line.strip_prefix('[') {
            let name = heading.trim_end_matches(']');
            sections.push(Section {
                name,
                calls: Vec::new(),
            });
        } else if let Some((name, words)) = line.split_once(" = ") {
            abbreviations.insert(name, words.split(' ').collect());
        } else if !line.is_empty() && !line.starts_with('#') {
            let words = line
                .split(' ')
                .flat_map(|word| match word.starts_with('$') {
                    true => abbreviations[word].clone(),
                    false => vec![word],
                });
            let forms = Call::parse(words).forms();
            let section = sections.last_mut().expect("a heading comes first");
            section.calls.extend(forms.iter().flat_map(Call::widths));
        }
    }
    sections
}

impl Call {
    fn parse(words: impl Iterator<Item = &'static str>) -> Self {
        let mut words = words.peekable();
        let is_flag = |word: &&str| word.starts_with(char::is_lowercase);
        let flags = std::iter::from_fn(|| words.next_if(is_flag)).collect();
        let name = words.next().expect("a row has a name");
        let (name, function) = name.split_once('=').unwrap_or((name, name));
        let mut call = Self {
            name: name.into(),
            function: function.to_lowercase(),
            flags,
            parameters: Vec::new(),
            variadic: false,
            returns: "int",
            large: None,
            form: None,
        };
        while let Some(word) = words.next() {
            match word {
                "->" => call.returns = words.next().expect("a type follows the arrow"),
                "..." => call.variadic = true,
                "large" => call.large = Some(false),
                _ => call.parameters.push(Parameter::parse(word)),
            }
        }
        call
    }

    /// The call itself, or a collective's three forms.
    fn forms(self) -> Vec<Self> {
        if !self.flags.contains(&"collective") {
            return vec![self];
        }
        let form = |form, name, extra: &[&'static str]| {
            let mut call = Self {
                name,
                form: Some(form),
                ..self.clone()
            };
            call.parameters
                .extend(extra.iter().map(|word| Parameter::parse(word)));
            call.flags
                .retain(|&flag| flag != "fast" || form == Form::Blocking);
            call
        };
        let name = &self.name;
        vec![
            form(Form::Blocking, name.clone(), &[]),
            form(
                Form::Nonblocking,
                format!("I{}", name.to_lowercase()),
                &["*request"],
            ),
            form(
                Form::Persistent,
                format!("{name}_init"),
                &["info", "*request"],
            ),
        ]
    }

    /// The call with `int` counts and, if it has any, with large ones.
    fn widths(&self) -> Vec<Self> {
        let width = |large: bool| {
            let mut call = self.clone();
            call.name += if large { "_c" } else { "" };
            call.large = call.large.and(Some(large));
            for parameter in &mut call.parameters {
                parameter.kind = match (parameter.kind, large) {
                    ("Size" | "Disp", false) => "int",
                    ("Size" | "Extent", true) => "Count",
                    ("Disp", true) | ("Extent", false) => "Aint",
                    (kind, _) => kind,
                };
            }
            call
        };
        let varies = self.parameters.iter().any(|parameter| parameter.varies);
        let has_large = varies && !self.flags.contains(&"removed");
        [Some(width(false)), has_large.then(|| width(true))]
            .into_iter()
            .flatten()
            .collect()
    }
}

impl Parameter {
    fn parse(word: &'static str) -> Self {
        let (declarator, kind) = word.split_once(':').unzip();
        let declarator = declarator.unwrap_or(word);
        let name = declarator.trim_matches(['*', '[', ']']);
        let spelled = || {
            let mut kinds = HANDLES.into_iter().chain(["Status"]);
            kinds.find(|kind| kind.eq_ignore_ascii_case(name))
        };
        let kind = kind.or_else(spelled).unwrap_or("int");
        Self {
            name,
            kind,
            written: declarator.starts_with('*'),
            array: declarator.ends_with("[]"),
            varies: matches!(kind, "Size" | "Disp" | "Extent"),
        }
    }

    pub fn is_callback(&self) -> bool {
        self.kind.contains("_function")
    }
}
