//! Writes `mpi.h`.

use crate::calls::{Call, Parameter, sections};
use crate::{Constant, HANDLES, constants};

const TOOL_HANDLES: [&str; 6] = [
    "enum",
    "cvar_handle",
    "pvar_handle",
    "pvar_session",
    "event_registration",
    "event_instance",
];
const ENUMERATIONS: [&str; 2] = ["MPI_T_cb_safety", "MPI_T_source_order"];

const OPENING: &str = r#"/* The MPI 5.0 standard ABI, as mpiproxy implements it. Generated; do not edit. */
#ifndef MPI_H_ABI
#define MPI_H_ABI

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef intptr_t MPI_Aint;
typedef int64_t MPI_Offset;
typedef int64_t MPI_Count;

typedef struct {
    int MPI_SOURCE;
    int MPI_TAG;
    int MPI_ERROR;
    int MPI_internal[5];
} MPI_Status;

"#;

const CLOSING: &str = "
#ifdef __cplusplus
}
#endif

#endif
";

/// The text of `mpi.h`.
pub fn header() -> String {
    [
        OPENING,
        &handle_types(),
        &values(),
        &functions(),
        &older_names(),
        CLOSING,
    ]
    .concat()
}

fn handle_types() -> String {
    let handles = HANDLES.map(|kind| format!("typedef struct MPI_ABI_{kind} *MPI_{kind};\n"));
    let tools = TOOL_HANDLES.map(|kind| format!("typedef struct MPI_T_{kind}_t *MPI_T_{kind};\n"));
    handles.concat() + &tools.concat()
}

fn values() -> String {
    let mut text = String::new();
    for run in constants().chunk_by(|a, b| a.c_type == b.c_type) {
        let c_type = run[0].c_type;
        text += "\n";
        if ENUMERATIONS.contains(&c_type) {
            let member =
                |constant: &Constant| format!("    {} = {}", constant.name, constant.value);
            let members = run.iter().map(member).collect::<Vec<_>>().join(",\n");
            text += &format!("typedef enum {c_type} {{\n{members}\n}} {c_type};\n");
            continue;
        }
        for Constant { name, value, .. } in run {
            text += &match c_type {
                "int" if *value >= 0 => format!("#define {name} {value}\n"),
                "int" => format!("#define {name} ({value})\n"),
                _ => format!("#define {name} (({c_type}){value})\n"),
            };
        }
    }
    text
}

fn functions() -> String {
    let mut text = String::new();
    for section in sections() {
        text += "\n";
        if let Some(chapter) = section.missing_chapter() {
            text += &format!("/* {chapter}: these raise MPI_ERR_UNSUPPORTED_OPERATION. */\n");
        }
        for call in &section.calls {
            let (name, returns, list) = (&call.name, c_type(call.returns), parameter_list(call));
            text += &match section.is_callbacks() {
                true => format!("typedef {returns} MPI_{name}({list});\n"),
                false => format!("{returns} MPI_{name}({list});\n{returns} PMPI_{name}({list});\n"),
            };
        }
    }
    text
}

fn older_names() -> String {
    let mut text = String::from("\n/* Older names. They add no symbols to the ABI. */\n");
    text += "typedef int MPI_Fint;\ntypedef MPI_Comm_errhandler_function MPI_Handler_function;\n";
    for kind in ["Comm", "File", "Session", "Win"] {
        text += &format!("typedef MPI_{kind}_errhandler_function MPI_{kind}_errhandler_fn;\n");
    }
    for kind in HANDLES.map(|kind| kind.replace("Datatype", "Type")) {
        for prefix in ["MPI", "PMPI"] {
            text += &format!("#define {prefix}_{kind}_c2f {prefix}_{kind}_toint\n");
            text += &format!("#define {prefix}_{kind}_f2c {prefix}_{kind}_fromint\n");
        }
    }
    text
}

fn parameter_list(call: &Call) -> String {
    let mut list: Vec<_> = call.parameters.iter().map(declaration).collect();
    list.extend(call.variadic.then(|| "...".into()));
    if list.is_empty() {
        "void".into()
    } else {
        list.join(", ")
    }
}

fn declaration(parameter: &Parameter) -> String {
    let Parameter {
        name,
        kind,
        written,
        array,
        ..
    } = *parameter;
    let c_type = c_type(kind);
    match (kind, written, array) {
        ("Input", ..) => format!("const void *{name}"),
        ("Memory" | "Pointer", ..) => format!("void *{name}"),
        ("Ranges", ..) => format!("int {name}[][3]"),
        ("Weights", ..) => format!("const int *{name}"),
        ("Words", false, _) => format!("char **{name}"),
        ("Words", true, _) => format!("char ***{name}"),
        ("Text" | "Status", false, _) => format!("const {c_type} *{name}"),
        (_, false, true) => format!("const {c_type} {name}[]"),
        (_, true, true) => format!("{c_type} {name}[]"),
        _ if written || parameter.is_callback() => format!("{c_type} *{name}"),
        _ => format!("{c_type} {name}"),
    }
}

fn c_type(kind: &str) -> String {
    match kind {
        "int" | "double" | "void" => kind.into(),
        "Text" => "char".into(),
        _ => format!("MPI_{kind}"),
    }
}
