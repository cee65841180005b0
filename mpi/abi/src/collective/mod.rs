//! Collective communication. Here: the three forms of every call, and its common arguments.

mod movement;
mod neighbors;
mod reductions;
mod side;

use std::rc::Rc;

use mpi::collective::{Call, Root, Team};
use mpi::request::Request;
use mpi::{Result, error};

use crate::argument::Out;
use crate::comm::Comm;
use crate::constants::{MPI_PROC_NULL, MPI_ROOT};
use crate::handle::{InfoHandle, RequestHandle};
use crate::info;
use crate::library::Library;

const SAME_BUFFERS: &str =
    "the send and receive buffers are the same; pass MPI_IN_PLACE for one of them";

/// Which of `MPI_Name`, `MPI_Iname` and `MPI_Name_init` was called, with its last arguments.
#[derive(Clone, Copy)]
enum Form {
    Blocking,
    Nonblocking(Out<RequestHandle>),
    Persistent(InfoHandle, Out<RequestHandle>),
}

impl Form {
    /// Runs, starts or prepares an operation whose arguments have been checked.
    #[inline(always)]
    fn launch(
        self,
        library: &'static Library,
        comm: Rc<Comm>,
        operation: impl AsyncFn(&Call) -> Result<()> + 'static,
    ) -> Result<()> {
        match self {
            Self::Blocking => library
                .runtime
                .block_on(operation(&comm.team().blocking_call())),
            Self::Nonblocking(request) => start(library, comm, operation, request),
            Self::Persistent(info, request) => prepare(library, comm, operation, info, request),
        }
    }
}

#[inline(never)]
fn start(
    library: &Library,
    comm: Rc<Comm>,
    operation: impl AsyncFn(&Call) -> Result<()> + 'static,
    request: Out<RequestHandle>,
) -> Result<()> {
    request.set_with(|| {
        let call = comm.team().background_call();
        library.started(
            Some(comm),
            Request::spawn(library.runtime, async move { operation(&call).await }),
        )
    })
}

#[inline(never)]
fn prepare(
    library: &'static Library,
    comm: Rc<Comm>,
    operation: impl AsyncFn(&Call) -> Result<()> + 'static,
    info: InfoHandle,
    request: Out<RequestHandle>,
) -> Result<()> {
    info::read(info)?;
    request.set_with(|| {
        let (call, operation) = (comm.team().persistent_call(), Rc::new(operation));
        library.persistent(comm, move || {
            let (call, operation) = (call.clone(), operation.clone());
            Ok(Request::spawn(library.runtime, async move {
                operation(&call).await
            }))
        })
    })
}

/// A call's `root`, and so this rank's part in it.
#[derive(Clone, Copy)]
enum Rooted {
    Within { root: usize, is_here: bool },
    Across(Root),
}

impl Rooted {
    #[inline]
    fn new(team: &Team, root: i32) -> Result<Self> {
        let among = |size: usize| {
            let index = usize::try_from(root).ok().filter(|root| *root < size);
            index.ok_or_else(|| {
                error!(
                    Root,
                    "root {root} is not a rank of the group, which has {size}"
                )
            })
        };
        Ok(match (team.remote_size(), root) {
            (None, _) => among(team.size()).map(|root| Self::Within {
                root,
                is_here: root == team.me(),
            })?,
            (Some(_), MPI_ROOT) => Self::Across(Root::Here),
            (Some(_), MPI_PROC_NULL) => Self::Across(Root::Beside),
            (Some(size), _) => Self::Across(Root::Remote(among(size)?)),
        })
    }

    /// Whether the arguments that matter only at the root matter here.
    fn is_here(self) -> bool {
        matches!(
            self,
            Self::Within { is_here: true, .. } | Self::Across(Root::Here)
        )
    }

    /// Whether this rank has a block or an operand of its own.
    fn takes_part(self) -> bool {
        matches!(self, Self::Within { .. } | Self::Across(Root::Remote(_)))
    }
}

/// How many ranks this one exchanges blocks with.
#[inline]
fn peers(team: &Team) -> usize {
    team.remote_size().unwrap_or(team.size())
}
