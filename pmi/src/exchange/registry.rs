//! What one host keeps for the whole job: published names, and the numbering of spawned worlds.

use std::collections::HashMap;

use super::{Answer, Name, Program, Spawn, Ticket};
use crate::message::excerpt;
use crate::{Bytes, Host, Place, Process, World};

/// The most bytes in a job's published names.
pub const MAX_NAMES: usize = 64 << 20;
/// The most processes in one spawn.
pub const MAX_SPAWNED: u32 = 4096;
const MAX_PROCESSES: Process = 1 << 22;

/// A world whose processes are being started.
struct Birth {
    ticket: Ticket,
    hosts_left: usize,
    answer: Answer,
}

pub struct Registry {
    job: String,
    host_names: Vec<String>,
    names: HashMap<Bytes, Name>,
    names_size: usize,
    lookups: Vec<(Ticket, Vec<Bytes>)>,
    worlds: usize,
    processes: Process,
    births: HashMap<Process, Birth>,
}

impl Registry {
    pub fn new(job: &str, host_names: Vec<String>, processes: Process) -> Self {
        Self {
            job: job.to_owned(),
            host_names,
            names: HashMap::new(),
            names_size: 0,
            lookups: Vec::new(),
            worlds: 1,
            processes,
            births: HashMap::new(),
        }
    }

    pub fn publish(&mut self, names: Vec<Name>) -> Answer {
        if names.iter().any(|name| self.names.contains_key(&name.key)) {
            return Answer::Failed("the name is published already".into());
        }
        let size: usize = names.iter().map(cost).sum();
        if self.names_size + size > MAX_NAMES {
            return Answer::Failed("too many names are published".into());
        }
        self.names_size += size;
        let entries = names.into_iter().map(|name| (name.key.clone(), name));
        self.names.extend(entries);
        Answer::Done
    }

    pub fn unpublish(&mut self, keys: &[Bytes]) -> Answer {
        match keys.iter().filter_map(|key| self.remove(key)).count() {
            0 => Answer::Failed("the name is not published".into()),
            _ => Answer::Done,
        }
    }

    /// `None` if the answer has to wait for [`Self::due_lookups`].
    pub fn lookup(&mut self, ticket: Ticket, keys: Vec<Bytes>, wait: bool) -> Option<Answer> {
        if wait && !keys.iter().all(|key| self.names.contains_key(key)) {
            self.lookups.push((ticket, keys));
            return None;
        }
        let found = keys.iter().filter_map(|key| match self.names.get(key)? {
            name if name.once => self.remove(key),
            name => Some(name.clone()),
        });
        Some(Answer::Found(found.collect()))
    }

    pub fn due_lookups(&mut self) -> Vec<(Ticket, Answer)> {
        let lookups = std::mem::take(&mut self.lookups).into_iter();
        let retry = |(ticket, keys)| Some((ticket, self.lookup(ticket, keys, true)?));
        lookups.filter_map(retry).collect()
    }

    fn remove(&mut self, key: &Bytes) -> Option<Name> {
        let name = self.names.remove(key)?;
        self.names_size -= cost(&name);
        Some(name)
    }

    /// Places and numbers a new world. Its asker is answered through [`Self::started`].
    pub fn spawn(&mut self, ticket: Ticket, spawn: &Spawn) -> Result<World, String> {
        let counts = spawn.programs.iter().map(|program| program.count);
        let size = counts.fold(0, u32::saturating_add);
        if !(1..=MAX_SPAWNED).contains(&size) {
            return Err(format!(
                "one spawn starts from 1 to {MAX_SPAWNED} processes"
            ));
        }
        if self.processes.saturating_add(size) > MAX_PROCESSES {
            return Err(format!("a job may start {MAX_PROCESSES} processes in all"));
        }
        let mut places = Vec::new();
        for (index, program) in (0..).zip(&spawn.programs) {
            let hosts = self.hosts_for(program, ticket.host)?;
            let hosts = hosts.into_iter().cycle().take(program.count as usize);
            places.extend(hosts.map(|host| Place {
                host,
                program: index,
            }));
        }
        let world = World {
            name: World::name_of(&self.job, self.worlds),
            first: self.processes,
            places,
            parent: Some(spawn.parent),
            preset: spawn.preset.clone(),
        };
        self.processes += size;
        self.worlds += 1;
        let birth = Birth {
            ticket,
            hosts_left: world.hosts().len(),
            answer: Answer::Spawned(world.name.clone()),
        };
        self.births.insert(world.first, birth);
        Ok(world)
    }

    fn hosts_for(&self, program: &Program, parents: Host) -> Result<Vec<Host>, String> {
        let Some(names) = &program.hosts else {
            return Ok(vec![parents]);
        };
        let find = |name: &[u8]| {
            let name = name.trim_ascii();
            let mut hosts = (0..).zip(&self.host_names);
            match hosts.find(|(_, known)| known.as_bytes().eq_ignore_ascii_case(name)) {
                Some((host, _)) => Ok(host),
                None if name == b"localhost" => Ok(parents),
                None => Err(format!(
                    "\"{}\" runs no rank of this job; name one of {}",
                    excerpt(name),
                    self.host_names.join(", ")
                )),
            }
        };
        names.split(|&byte| byte == b',').map(find).collect()
    }

    /// Returns the answer to the spawn once its last host has spoken.
    pub fn started(&mut self, world: Process, failure: Option<String>) -> Option<(Ticket, Answer)> {
        let birth = self.births.get_mut(&world)?;
        birth.hosts_left -= 1;
        if let Some(why) = failure {
            birth.answer = Answer::NotSpawned(why);
        }
        if birth.hosts_left > 0 {
            return None;
        }
        let birth = self.births.remove(&world)?;
        Some((birth.ticket, birth.answer))
    }
}

fn cost(name: &Name) -> usize {
    size_of::<Name>() + 2 * name.key.len() + name.value.len()
}
