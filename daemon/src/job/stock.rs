//! Carries out what the job's service for stock MPI libraries asks for.

use wire::control::{Binding, Body, Packet, To};

use super::Job;
use crate::host::Host;
use crate::ranks::Start;
use crate::stock::Action;

impl Job {
    pub(super) fn serve_stock(&mut self, host: &mut Host) {
        self.ranks.stock.pump(&mut host.buffer);
        while let Some(action) = self.ranks.stock.actions.pop_front() {
            match action {
                Action::Send(hosts, exchange) => {
                    let (to, body) = (To::Hosts(hosts), Body::Exchange(exchange));
                    self.send(host, Packet { to, body });
                }
                Action::Discard(path) => self.ranks.discard(path),
                Action::Start(commands) => {
                    for (command, processes) in commands {
                        let binding =
                            Some(self.plan.binding).filter(|&binding| binding != Binding::None);
                        let start = |process| Start {
                            seat: self.ranks.add_spawned(process),
                            core: binding
                                .map(|binding| (host.cores.least_used(), binding == Binding::Core)),
                            stdin: false,
                        };
                        let starts = processes.into_iter().map(start).collect();
                        self.ranks.start(command, starts);
                    }
                }
            }
        }
        self.ranks.reports.append(&mut self.ranks.stock.reports);
    }
}
