//! Finds out why a job hangs when its time is up, before the client ends it.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use link::ClusterKey;
use mio::Waker;
use wire::control::Plan;
use wire::inspect::JobView;

use super::Observer;
use crate::terminal::printable;

/// A host that does not reply must not put the job's end off for long.
const PATIENCE: Duration = Duration::from_secs(1);

/// An inquiry on a thread of its own, so that the client goes on serving the job.
pub struct Inquest(Receiver<String>);

impl Inquest {
    /// Without a key, the job's daemon is embedded. `waker` is woken when there is a report.
    pub fn begin(plan: Arc<Plan>, key: Option<ClusterKey>, waker: Arc<Waker>) -> Self {
        let (finish, finished) = channel();
        let failed = |cause| format!("cannot see why the job hangs: {cause}");
        let (theirs, their_waker) = (finish.clone(), Arc::clone(&waker));
        let thread = std::thread::Builder::new().spawn(move || {
            let _ = theirs.send(inquire(&plan, key.as_ref()).unwrap_or_else(failed));
            let _ = their_waker.wake();
        });
        if let Err(cause) = thread {
            let _ = finish.send(failed(cause));
            let _ = waker.wake();
        }
        Self(finished)
    }

    /// `None` until the inquiry is over.
    pub fn report(&self) -> Option<String> {
        self.0.try_recv().ok()
    }
}

fn inquire(plan: &Plan, key: Option<&ClusterKey>) -> io::Result<String> {
    let mut observer = match key {
        Some(key) => Observer::keyed(key)?,
        None => Observer::embedded(plan.hosts.iter().map(|host| host.instance)),
    };
    observer.patience = PATIENCE;
    for host in &plan.hosts {
        if let Some(&address) = host.addresses.first() {
            observer.add(&host.name, address);
        }
    }
    let diagnosis = observer.why(&JobView {
        id: plan.id,
        size: plan.size(),
        has_master: plan.master.is_some(),
        ..JobView::default()
    })?;
    let complaints = observer
        .complaints
        .iter()
        .map(|text| format!("\n{}", printable(text)));
    Ok(format!("{diagnosis}{}", complaints.collect::<String>()))
}
