//! Writes the Rust source of the C library's symbols, for its build script.
//!
//! Each symbol wraps its raw arguments and hands them to a plain function, so the compiler checks
//! those functions against the same table that makes the header.

use std::collections::BTreeMap;

use crate::calls::{Call, Form, Parameter, sections};
use crate::{Constant, HANDLES, constants};

/// The constants as Rust items: integers, handles, and other pointers as their addresses.
pub fn rust_constants() -> String {
    let item = |Constant {
                    name,
                    c_type,
                    value,
                }| match c_type.trim_start_matches("MPI_") {
        kind if HANDLES.contains(&kind) => {
            format!("pub const {name}: {kind}Handle = {kind}Handle({value});\n")
        }
        "int" | "Offset" => format!("pub const {name}: i32 = {value};\n"),
        _ => format!("pub const {name}: usize = {value};\n"),
    };
    constants().into_iter().map(item).collect()
}

/// The source of each section's symbols, by section. All missing calls are under `missing`.
pub fn rust_exports() -> BTreeMap<&'static str, String> {
    let mut sources = BTreeMap::<_, String>::new();
    for section in sections().iter().filter(|section| !section.is_callbacks()) {
        let chapter = section.missing_chapter();
        let source = sources
            .entry(chapter.map_or(section.name, |_| "missing"))
            .or_default();
        for call in &section.calls {
            *source += &symbols(call, &body(call, chapter));
        }
    }
    sources
}

/// `MPI_X` and `PMPI_X` both jump to one private function, so a tool can replace either alone.
fn symbols(call: &Call, body: &str) -> String {
    let name = &call.name;
    let declare = |parameter: &Parameter| format!("{}_: {}", parameter.name, raw_type(parameter));
    let parameters = list(call.parameters.iter().map(declare));
    let names = list(
        call.parameters
            .iter()
            .map(|parameter| format!("{}_", parameter.name)),
    );
    let signature = format!("({parameters}) -> {}", value_type(call.returns));
    let export = |prefix| {
        format!(
            "#[unsafe(no_mangle)]\n\
             unsafe extern \"C\" fn {prefix}_{name}{signature} {{ unsafe {{ {name}({names}) }} }}\n"
        )
    };
    let private =
        format!("#[inline(never)]\nunsafe extern \"C\" fn {name}{signature} {{ {body} }}\n");
    [private, export("MPI"), export("PMPI")].concat()
}

fn body(call: &Call, missing_chapter: Option<&str>) -> String {
    let context = format!("\"MPI_{}\", {}", call.name, subject(call));
    if let Some(chapter) = missing_chapter {
        return format!("refuse({context}, {chapter:?})");
    }
    let (function, arguments) = (&call.function, list(arguments(call)));
    let has = |flag| call.flags.contains(&flag);
    let with_library = format!("move |library| {function}(library, {arguments})");
    if function.ends_with("()") {
        function.clone()
    } else if has("bare") {
        let narrowing = if call.returns == "Aint" {
            " as isize"
        } else {
            ""
        };
        format!("{function}({arguments}){narrowing}")
    } else if has("anytime") {
        format!("entry::anytime({context}, &|| {function}({arguments}))")
    } else if has("fast") {
        format!("entry::fast({context}, #[inline(always)] {with_library})")
    } else {
        format!("entry::call({context}, &{with_library})")
    }
}

/// The object whose error handler hears of the call's failure.
fn subject(call: &Call) -> String {
    if call.name.starts_with("File_") && call.name != "File_create_errhandler" {
        return "Subject::File".into();
    }
    let passed = |parameter: &&Parameter| !parameter.written;
    let subject = |parameter: &Parameter| match parameter.kind {
        "Errhandler" if call.name.starts_with("Win_") => None,
        "Comm" | "Session" | "Errhandler" => {
            Some(format!("Subject::{}({}_)", parameter.kind, parameter.name))
        }
        _ => None,
    };
    let first = call.parameters.iter().filter(passed).find_map(subject);
    first.unwrap_or("Subject::None".into())
}

fn arguments(call: &Call) -> Vec<String> {
    let mut arguments: Vec<_> = call.parameters.iter().map(argument).collect();
    let mut last = |count| list(arguments.split_off(arguments.len() - count));
    let form = call.form.map(|form| match form {
        Form::Blocking => "Form::Blocking".into(),
        Form::Nonblocking => format!("Form::Nonblocking({})", last(1)),
        Form::Persistent => format!("Form::Persistent({})", last(2)),
    });
    arguments.extend(call.large.map(|large| large.to_string()));
    arguments.extend(form);
    arguments
}

/// The expression that wraps a raw argument.
fn argument(parameter: &Parameter) -> String {
    let Parameter {
        name,
        kind,
        written,
        array,
        varies,
    } = *parameter;
    let count = varies || matches!(kind, "Count" | "Aint" | "Offset");
    let wrapper = match (kind, written, array) {
        ("Text", false, _) => "Text",
        ("Text", true, _) => "TextOut",
        (_, false, false) if count => return format!("{name}_ as i64"),
        (_, false, true) if count => "Counts",
        (_, true, false) if count => "CountOut",
        (_, true, _) => "Out",
        _ if is_input_pointer(parameter) => "Array",
        _ => return format!("{name}_"),
    };
    format!("unsafe {{ argument::{wrapper}::new({name}_, {name:?}) }}")
}

fn is_input_pointer(parameter: &Parameter) -> bool {
    parameter.array
        || matches!(
            parameter.kind,
            "Text" | "Status" | "Words" | "Ranges" | "Weights"
        )
}

fn raw_type(parameter: &Parameter) -> String {
    let value = value_type(parameter.kind);
    match (parameter.kind, parameter.written) {
        ("Words", true) => format!("*mut *const {value}"),
        (_, true) => format!("*mut {value}"),
        _ if is_input_pointer(parameter) => format!("*const {value}"),
        _ if parameter.is_callback() => "*mut c_void".into(),
        _ => value,
    }
}

fn value_type(kind: &str) -> String {
    match kind {
        "int" | "Weights" | "T_cb_safety" | "T_source_order" => "i32",
        "double" => "f64",
        "Count" | "Offset" => "i64",
        "Aint" => "isize",
        "Text" => "c_char",
        "Words" => "*const c_char",
        "Ranges" => "[i32; 3]",
        "Status" => "crate::status::CStatus",
        "Input" | "Memory" | "Pointer" => "*mut c_void",
        _ if HANDLES.contains(&kind) => return format!("handle::{kind}Handle"),
        _ => "usize",
    }
    .into()
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}
