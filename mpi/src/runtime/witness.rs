//! Tells the daemon what this rank waits for, when a user asks.
//!
//! Only a call that has nothing to do looks for a question, so the fast path never comes here.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::{Rc, Weak};
use std::time::Instant;

use channel::{Desk, MAX_ANSWER};
use wire::Rank;
use wire::inspect::{Communicator, Context, RankSet, Wait};

use super::{Home, Runtime};
use crate::engine::Engine;

/// What answers say of a communicator, for as long as it holds this.
pub struct Nameplate {
    context: Context,
    groups: [Option<Rc<[Rank]>>; 2],
    pub name: RefCell<String>,
}

pub struct Witness {
    desk: Desk,
    answered: Cell<u32>,
    nameplates: RefCell<Vec<Weak<Nameplate>>>,
}

impl Witness {
    pub fn new(desk: Desk) -> Self {
        desk.clear();
        Self {
            desk,
            answered: Cell::new(0),
            nameplates: RefCell::default(),
        }
    }

    #[inline]
    pub fn is_asked(&self) -> bool {
        self.desk.question() != self.answered.get()
    }

    /// Whether the communicator that has `context` holds the world rank `rank`.
    pub fn is_member(&self, context: u64, rank: Rank) -> bool {
        let plates = self.nameplates.borrow();
        let mut live = plates.iter().filter_map(Weak::upgrade);
        live.find(|plate| plate.context == Context(context).communicator())
            .is_some_and(|plate| {
                plate
                    .groups
                    .iter()
                    .flatten()
                    .any(|group| group.contains(&rank))
            })
    }

    fn communicators(&self, wait: &Wait) -> Vec<Communicator> {
        let contexts = (wait.operations.iter().map(|operation| operation.context))
            .chain(wait.unexpected.iter().map(|message| message.context));
        let mut wanted: BTreeSet<_> = contexts.map(Context::communicator).collect();
        let describe = |plate: Rc<Nameplate>| Communicator {
            context: plate.context,
            name: plate.name.borrow().clone(),
            members: (plate.groups.iter().flatten())
                .flat_map(|group| group.iter().copied())
                .collect(),
        };
        let plates = self.nameplates.borrow();
        let live = plates.iter().filter_map(Weak::upgrade);
        let used = live.filter(|plate| wanted.remove(&plate.context));
        used.map(describe).collect()
    }

    /// Leaves out what is known of communicators, step by step, until the answer fits.
    fn write(&self, mut wait: Wait) {
        let encode = |wait: &Wait| postcard::to_stdvec(wait).expect("plain data always encodes");
        if encode(&wait).len() > MAX_ANSWER {
            for communicator in &mut wait.communicators {
                communicator.members = RankSet::default();
            }
        }
        if encode(&wait).len() > MAX_ANSWER {
            wait.communicators.clear();
        }
        self.desk.answer(&encode(&wait));
    }
}

impl Runtime {
    /// Names the call that the program is making.
    #[inline(always)]
    pub fn enter(&self, call: &'static str) {
        self.threads.call.set(call);
    }

    /// Makes a communicator known by one of its contexts, its group and its remote group.
    pub fn nameplate(
        &self,
        context: u64,
        local: &Rc<[Rank]>,
        remote: Option<&Rc<[Rank]>>,
    ) -> Rc<Nameplate> {
        let plate = Rc::new(Nameplate {
            context: Context(context).communicator(),
            groups: [Some(local.clone()), remote.cloned()],
            name: RefCell::default(),
        });
        let mut plates = self.witness.nameplates.borrow_mut();
        if plates.len() == plates.capacity() {
            plates.retain(|plate| plate.strong_count() > 0);
            // So that the next sweep is as far off as this one was long.
            let live = plates.len();
            plates.reserve(live);
        }
        plates.push(Rc::downgrade(&plate));
        plate
    }

    /// Notes that this rank has begun a collective. That shows even once it has left MPI, and tells
    /// a rank that is missing from one that has done its part.
    #[inline]
    pub fn note_collective(&self, context: u64, tag: i32) {
        let series = Context(context).series(tag);
        (self.witness.desk).bookmark(series.0, tag.cast_unsigned().into());
    }

    /// Answers the question for a call that has waited `since` then, unless a last look finds that
    /// something has moved or `is_ready`.
    #[cold]
    pub(super) fn testify(&self, since: Option<Instant>, is_ready: &mut dyn FnMut() -> bool) {
        let question = self.witness.desk.question();
        if since.is_some() {
            self.with_engine(Engine::watch_looks);
            if self.advance() | is_ready() {
                return;
            }
        }
        let mut wait = self.with_engine(Engine::account);
        // A call that only looks has no last look: its next answer shows its looks from now on.
        self.with_engine(Engine::watch_looks);
        wait.question = question;
        wait.call = self.threads.call.get().to_owned();
        wait.waited = since.map(|since| since.elapsed());
        wait.has_threads = self.threads.are_allowed() && self.has_other_threads();
        wait.communicators = self.witness.communicators(&wait);
        self.witness.write(wait);
        self.witness.answered.set(question);
    }

    fn has_other_threads(&self) -> bool {
        let own = 1 + usize::from(matches!(self.home, Home::Shared(_)));
        !std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() <= own)
    }
}
