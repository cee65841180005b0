//! Collectives that combine the ranks' data.

use std::ffi::c_void;
use std::rc::Rc;

use mpi::buffer::Buffer;
use mpi::collective::Blocks;
use mpi::datatype::Datatype;
use mpi::op::Reduction;
use mpi::{Result, ensure};

use super::side::{Even, Memory};
use super::{Form, Rooted, SAME_BUFFERS};
use crate::argument::Counts;
use crate::comm::Comm;
use crate::datatype;
use crate::handle::{CommHandle, DatatypeHandle, OpHandle};
use crate::library::Library;

exports!("reductions");

/// The arguments that all reductions have.
struct Operands {
    send: Memory,
    receive: Memory,
    datatype: Datatype,
    op: Reduction,
}

impl Operands {
    #[inline(always)]
    fn new(
        library: &'static Library,
        sendbuf: *mut c_void,
        recvbuf: *mut c_void,
        handle: DatatypeHandle,
        op: OpHandle,
    ) -> Result<Self> {
        let datatype = datatype::committed(library, handle)?;
        let op = crate::op::reduction(library, op, handle, &datatype)?;
        Ok(Self {
            send: Memory(sendbuf),
            receive: Memory(recvbuf),
            datatype,
            op,
        })
    }

    /// The operand of a rank that also gets a result, and so may work in place.
    #[inline(always)]
    fn mine(&self, comm: &Comm, count: usize) -> Result<Buffer> {
        ensure!(
            !self.send.is_same(self.receive) || count == 0,
            Buffer,
            "{SAME_BUFFERS}"
        );
        let in_place = self.send.is_in_place() && !comm.is_inter();
        if in_place { self.receive } else { self.send }.elements(count, &self.datatype)
    }

    #[inline(always)]
    fn out(&self, count: usize) -> Result<Buffer> {
        self.receive.elements(count, &self.datatype)
    }
}

/// Operand, result and operation of a blocking call on plain numbers. Solvers make one in every
/// step, and the general way spends most of such a call on moving its arguments.
#[inline(always)]
fn plain(
    comm: &Comm,
    sendbuf: *mut c_void,
    out: Even,
    op: OpHandle,
    form: Form,
) -> Option<(Buffer, Buffer, Reduction)> {
    let Even(recvbuf, count, datatype) = out;
    if !matches!(form, Form::Blocking) || comm.is_inter() || sendbuf == recvbuf {
        return None;
    }
    let source = if Memory(sendbuf).is_in_place() {
        recvbuf
    } else {
        sendbuf
    };
    let op = crate::op::plain_reduction(op, datatype)?;
    Some((Even(source, count, datatype).plain()?, out.plain()?, op))
}

fn reduce(
    library: &'static Library,
    sendbuf: *mut c_void,
    recvbuf: *mut c_void,
    count: i64,
    datatype: DatatypeHandle,
    op: OpHandle,
    root: i32,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let comm = library.comm(comm)?;
    let rooted = Rooted::new(comm.team(), root)?;
    if !rooted.is_here() && !rooted.takes_part() {
        return form.launch(library, comm, async |call| call.across().map(drop));
    }
    let (count, operands) = (
        datatype::count(count)?,
        Operands::new(library, sendbuf, recvbuf, datatype, op)?,
    );
    let (mine, out) = match (rooted.takes_part(), rooted.is_here()) {
        (true, true) => (operands.mine(&comm, count)?, operands.out(count)?),
        (true, false) => (
            operands.send.elements(count, &operands.datatype)?,
            Buffer::empty(),
        ),
        (false, _) => (Buffer::empty(), operands.out(count)?),
    };
    let op = operands.op;
    match rooted {
        Rooted::Within { root, .. } => form.launch(library, comm, async move |call| {
            call.reduce(root, &mine, &out, &op).await
        }),
        Rooted::Across(root) => form.launch(library, comm, async move |call| {
            call.across()?.reduce(root, &mine, &out, &op).await
        }),
    }
}

fn allreduce(
    library: &'static Library,
    sendbuf: *mut c_void,
    recvbuf: *mut c_void,
    count: i64,
    datatype: DatatypeHandle,
    op: OpHandle,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let comm = library.comm(comm)?;
    if let Some((mine, out, op)) = &plain(&comm, sendbuf, Even(recvbuf, count, datatype), op, form)
    {
        let call = comm.team().blocking_call();
        return library.runtime.block_on(call.allreduce(mine, out, op));
    }
    let (count, operands) = (
        datatype::count(count)?,
        Operands::new(library, sendbuf, recvbuf, datatype, op)?,
    );
    let (mine, out, op) = (
        operands.mine(&comm, count)?,
        operands.out(count)?,
        operands.op,
    );
    if comm.is_inter() {
        return form.launch(library, comm, async move |call| {
            call.across()?.allreduce(&mine, &out, &op).await
        });
    }
    form.launch(library, comm, async move |call| {
        call.allreduce(&mine, &out, &op).await
    })
}

fn reduce_scatter_block(
    library: &'static Library,
    sendbuf: *mut c_void,
    recvbuf: *mut c_void,
    count: i64,
    datatype: DatatypeHandle,
    op: OpHandle,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let comm = library.comm(comm)?;
    let (count, operands) = (
        datatype::count(count)?,
        Operands::new(library, sendbuf, recvbuf, datatype, op)?,
    );
    let ranks = comm.team().size();
    let mine = Blocks::split(operands.mine(&comm, count.saturating_mul(ranks))?, ranks);
    scatter_result(library, comm, operands, mine, count, form)
}

fn reduce_scatter(
    library: &'static Library,
    sendbuf: *mut c_void,
    recvbuf: *mut c_void,
    counts: Counts,
    datatype: DatatypeHandle,
    op: OpHandle,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let comm = library.comm(comm)?;
    let counts: Vec<usize> = counts
        .iter(comm.team().size())?
        .map(datatype::count)
        .collect::<Result<_>>()?;
    let operands = Operands::new(library, sendbuf, recvbuf, datatype, op)?;
    let whole = operands.mine(&comm, counts.iter().copied().fold(0, usize::saturating_add))?;
    let mine = Blocks::cut(
        &whole,
        counts.iter().map(|count| count * operands.datatype.size()),
    );
    let count = counts[comm.team().me()];
    scatter_result(library, comm, operands, mine, count, form)
}

fn scatter_result(
    library: &'static Library,
    comm: Rc<Comm>,
    operands: Operands,
    mine: Blocks,
    count: usize,
    form: Form,
) -> Result<()> {
    let (out, in_place, op) = (
        operands.out(count)?,
        operands.send.is_in_place(),
        operands.op,
    );
    if comm.is_inter() {
        return form.launch(library, comm, async move |call| {
            call.across()?.reduce_scatter(&mine, &out, &op).await
        });
    }
    form.launch(library, comm, async move |call| {
        call.reduce_scatter(&mine, &out, in_place, &op).await
    })
}

fn scan(
    library: &'static Library,
    sendbuf: *mut c_void,
    recvbuf: *mut c_void,
    count: i64,
    datatype: DatatypeHandle,
    op: OpHandle,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let comm = ordered(library, comm)?;
    if let Some((mine, out, op)) = &plain(&comm, sendbuf, Even(recvbuf, count, datatype), op, form)
    {
        return library
            .runtime
            .block_on(comm.team().call().scan(mine, out, op));
    }
    let (count, operands) = (
        datatype::count(count)?,
        Operands::new(library, sendbuf, recvbuf, datatype, op)?,
    );
    let (mine, out, op) = (
        operands.mine(&comm, count)?,
        operands.out(count)?,
        operands.op,
    );
    form.launch(library, comm, async move |call| {
        call.scan(&mine, &out, &op).await
    })
}

fn exscan(
    library: &'static Library,
    sendbuf: *mut c_void,
    recvbuf: *mut c_void,
    count: i64,
    datatype: DatatypeHandle,
    op: OpHandle,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let comm = ordered(library, comm)?;
    let (count, operands) = (
        datatype::count(count)?,
        Operands::new(library, sendbuf, recvbuf, datatype, op)?,
    );
    let out = if comm.team().me() == 0 {
        Buffer::empty()
    } else {
        operands.out(count)?
    };
    let (mine, op) = (operands.mine(&comm, count)?, operands.op);
    form.launch(library, comm, async move |call| {
        call.exclusive_scan(&mine, &out, &op).await
    })
}

/// A communicator whose ranks come one before another.
fn ordered(library: &'static Library, comm: CommHandle) -> Result<Rc<Comm>> {
    let comm = library.comm(comm)?;
    ensure!(!comm.is_inter(), Comm, "a scan needs an intracommunicator");
    Ok(comm)
}
