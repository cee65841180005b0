//! The queries behind `mpihost attach`, `signal` and `terminate`.

use std::time::{Duration, Instant};
use std::{io, thread};

use wire::Rank;
use wire::control::JobId;
use wire::inspect::{Page, Query, Reply};

use super::{Observer, Running};

/// Ranks that ignore SIGTERM are killed long before this.
const ENDING_PATIENCE: Duration = Duration::from_secs(5);

impl Observer {
    /// A page of a detached job's journal. From then on only the daemon that has it is asked.
    pub(crate) fn journal(&mut self, job: JobId, offset: u64) -> io::Result<Option<Page>> {
        for (source, reply) in self.query(Query::Journal { job, offset })? {
            if let Reply::Journal(Some(page)) = reply {
                self.retain(|other| other == source);
                return Ok(Some(page));
            }
        }
        Ok(None)
    }

    /// Signals one rank or all. Returns whether a daemon has taken the order.
    pub fn signal(&mut self, job: &Running, rank: Option<Rank>, signal: i32) -> io::Result<bool> {
        // One passes it to the others, and a second would make two signals of it.
        self.retain(|source| job.sources.first() == Some(&source));
        let job = job.id();
        Ok(!self.query(Query::Signal { job, rank, signal })?.is_empty())
    }

    /// Ends a job. Returns whether its ranks were seen to go.
    pub fn terminate(&mut self, job: JobId) -> io::Result<bool> {
        self.query(Query::Terminate(job))?;
        let due = Instant::now() + ENDING_PATIENCE;
        while Instant::now() < due {
            let parts = self.jobs()?.into_iter().flat_map(|job| job.parts);
            if parts
                .filter(|part| part.id == job)
                .all(|part| part.running == 0)
            {
                return Ok(true);
            }
            thread::sleep(Duration::from_millis(5));
        }
        Ok(false)
    }
}
