//! Which jobs get a PMIx port, and what the user is told when Open MPI goes without. That library
//! takes a server that it cannot reach as leave to run each rank as a world of its own.

use pmi::Process;
use wire::control::{PmixUse, Report};

use super::Stock;
use crate::keeper::Command;
use crate::watch::Watcher;

impl Stock {
    /// Opens the port if `command`, which is about to start, may call there.
    pub fn offer_pmix(&mut self, watcher: Watcher<'_>, command: &Command) {
        let is_needed = command.pmix == PmixUse::Surely;
        if self.plan.master.is_some() && is_needed {
            self.fail("a job with a master needs programs built by mpihost cc, not with Open MPI");
        } else if self.plan.master.is_none()
            && command.pmix != PmixUse::Never
            && let Err(cause) = self.helper.listen(watcher)
        {
            let why = format!(
                "cannot serve PMIx on 127.0.0.1 ({cause}), so ranks that use Open MPI cannot find \
                 each other; if the interface is down, run `ip link set lo up`"
            );
            match is_needed {
                true => self.fail(why),
                false => self.warn(why),
            }
        }
    }

    /// Takes note that a process has exited without having called.
    pub(super) fn note_absence(&mut self, process: Process) {
        let program = self
            .plan
            .places
            .get(process as usize)
            .map(|place| place.program);
        let is_open_mpi = (self.commands.iter())
            .any(|(own, command)| Some(*own) == program && command.pmix == PmixUse::Surely);
        // A job that is being ended has given it no time.
        if is_open_mpi && self.may_spawn && self.helper.address.is_some() {
            self.warn(format!(
                "rank {process} is linked to Open MPI, but never asked PMIx for its job; if it \
                 called MPI_Init, install Open MPI on this host with the package libpmix2 (Debian, \
                 Ubuntu) or pmix (Fedora, Red Hat, SUSE)"
            ));
        }
    }

    fn warn(&mut self, text: String) {
        if !std::mem::replace(&mut self.has_warned, true) {
            self.reports.push(Report::Note(text));
        }
    }
}
