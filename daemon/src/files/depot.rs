//! One job's files on this host. The job lends its depot to a worker for each step, and passes on
//! the reports that the step leaves in it.

use std::collections::{BTreeMap, BTreeSet, btree_map};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use wire::control::{Block, Fault, HostIndex, InputKind, Needs, Plan, Report};

use super::command::{Setting, is_runnable};
use super::stage::{Stage, inside};
use super::{Cache, block};
use crate::folders::{self, CannotWrite};
use crate::keeper::Command;
use crate::plain::program as plain;

/// The loader searches these by itself.
const SYSTEM_FOLDERS: [&str; 4] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64"];

/// A file that has been asked for.
struct Wanted {
    path: PathBuf,
    /// Where other programs of the job expect the same file.
    aliases: Vec<PathBuf>,
    left: u64,
    mode: u32,
}

pub struct Depot {
    plan: Arc<Plan>,
    host: HostIndex,
    cache: Arc<Cache>,
    wanted: BTreeMap<u32, Wanted>,
    /// The first of `wanted`, once it has begun to arrive.
    arriving: Option<(File, Box<blake3::Hasher>)>,
    stage: Option<Stage>,
    has_scratch_content: bool,
    /// Keeps a plain worker's program open.
    plain_program: Option<plain::Program>,
    /// By program, for those that run here.
    pub commands: BTreeMap<u32, Command>,
    pub reports: Vec<Report>,
}

impl Depot {
    pub fn new(plan: Arc<Plan>, host: HostIndex, cache: Arc<Cache>) -> Self {
        Self {
            plan,
            host,
            cache,
            wanted: BTreeMap::new(),
            arriving: None,
            stage: None,
            has_scratch_content: false,
            plain_program: None,
            commands: BTreeMap::new(),
            reports: Vec::new(),
        }
    }

    /// The folder that shipped programs run from, for a job that may have any.
    pub fn scratch(&self) -> Option<PathBuf> {
        (!self.plan.shipments.is_empty()).then(|| self.folder("running"))
    }

    fn folder(&self, kind: &str) -> PathBuf {
        let name = format!("{}-{}", self.plan.id, self.host);
        self.cache.root().join(kind).join(name)
    }

    /// Checks that the programs can run here, and asks for the files that are missing.
    pub fn survey(&mut self) -> Result<(), Fault> {
        let plan = Arc::clone(&self.plan);
        let library = crate::library::unpack(self.cache.root()).map_err(Fault::new)?;
        if plan.staged {
            self.lay_out_stage().map_err(Fault::new)?;
        }
        let here = plan.ranks_on(self.host).map(|(_, place)| place.program);
        for program in here.collect::<BTreeSet<_>>() {
            let command = self.survey_program(&plan, program, &library)?;
            self.commands.insert(program, command);
        }
        self.reports
            .push(Report::Wants(self.wanted.keys().copied().collect()));
        self.announce_if_ready();
        Ok(())
    }

    /// In place of [`Self::survey`] for a plain worker, whose program must be in `folder`.
    pub fn survey_plain(&mut self, folder: &plain::Folder) -> Result<(), Fault> {
        let library = crate::library::unpack(self.cache.root()).map_err(Fault::new)?;
        let name = &self.plan.programs[0].command;
        let program = folder.open(name).map_err(Fault::new)?;
        let needs = super::inspect::inspect(&program.path)
            .unwrap_or_default()
            .needs;
        let setting = Setting::new(&self.plan, &self.plan.programs[0], None)?;
        setting.check("it".as_ref(), &needs)?;
        // No needs are passed on, so that nothing is ever handed to a shell.
        let mut command =
            setting.into_command(program.path.clone(), &Needs::default(), None, vec![library]);
        command.args[0] = folder.path().join(name).into();
        self.commands.insert(0, command);
        self.plain_program = Some(program);
        self.announce_if_ready();
        Ok(())
    }

    fn lay_out_stage(&mut self) -> Result<(), CannotWrite> {
        let directory = self.folder("staged");
        self.stage = Some(Stage::create(directory.clone()).map_err(CannotWrite::at(&directory))?);
        let numbers = (0..).skip(self.plan.shipments.len());
        for (number, input) in numbers.zip(&self.plan.inputs) {
            let refused = CannotWrite::at(input.path.as_ref());
            let path = inside(&directory, &input.path).map_err(refused)?;
            match input.kind {
                InputKind::Folder => fs::create_dir_all(&path).map_err(CannotWrite::at(&path))?,
                InputKind::File { len, executable } => {
                    let wanted = Wanted {
                        path,
                        aliases: Vec::new(),
                        left: len,
                        mode: if executable { 0o777 } else { 0o666 },
                    };
                    self.wanted.insert(number, wanted);
                }
            }
        }
        Ok(())
    }

    fn survey_program(
        &mut self,
        plan: &Plan,
        index: u32,
        library: &Path,
    ) -> Result<Command, Fault> {
        let program = &plan.programs[index as usize];
        let stage = self.stage.as_ref().map(Stage::directory);
        let mut setting = Setting::new(plan, program, stage)?;
        self.reports.extend(setting.note.take().map(Report::Note));
        let mut fallback = vec![library.to_owned()];
        let Some((&main, libraries)) = program.files.split_first() else {
            let (path, needs) = setting.find()?;
            setting.check(&program.command, &needs)?;
            return Ok(setting.into_command(path, &needs, None, fallback));
        };

        let folder = self.folder("running").join(index.to_string());
        let shipment = &plan.shipments[main as usize];
        setting.check(&program.command, &shipment.needs)?;
        let original = Path::new(&shipment.path);
        let path = if is_runnable(original) && self.cache.is_in_place(shipment) {
            original.to_owned()
        } else {
            self.obtain(main, &folder.join("bin")).map_err(Fault::new)?
        };

        let mut shipped = None;
        let mut homes = Vec::new();
        for &file in libraries {
            let library = &plan.shipments[file as usize];
            if !self.cache.is_in_place(library) {
                setting.check(&library.path, &library.needs)?;
                let folder = shipped.insert(folder.join("lib"));
                self.obtain(file, folder).map_err(Fault::new)?;
            } else if let Some(home) = Path::new(&library.path).parent()
                && !SYSTEM_FOLDERS.iter().any(|system| home.starts_with(system))
                && !homes.iter().any(|known| known == home)
            {
                homes.push(home.to_owned());
            }
        }
        // What has moved no longer finds its libraries through $ORIGIN.
        if shipped.is_some() || path != original {
            fallback.extend(homes);
        }
        Ok(setting.into_command(path, &shipment.needs, shipped, fallback))
    }

    /// Takes a shipment from the cache or asks for it, and returns its path in `folder`.
    fn obtain(&mut self, file: u32, folder: &Path) -> Result<PathBuf, CannotWrite> {
        self.has_scratch_content = true;
        let shipment = &self.plan.shipments[file as usize];
        let name = Path::new(&shipment.path).file_name().unwrap_or_default();
        let path = folders::create_private(folder)
            .and_then(|()| inside(folder, name))
            .map_err(CannotWrite::at(folder))?;
        match self.wanted.entry(file) {
            btree_map::Entry::Occupied(wanted) => wanted.into_mut().aliases.push(path.clone()),
            btree_map::Entry::Vacant(_) if self.cache.fetch(shipment, &path) => {}
            btree_map::Entry::Vacant(entry) => {
                entry.insert(Wanted {
                    path: path.clone(),
                    aliases: Vec::new(),
                    left: shipment.len,
                    mode: 0o500,
                });
            }
        }
        Ok(path)
    }

    /// Writes blocks of the wanted files, which come in order.
    pub fn store(&mut self, blocks: Vec<(u32, Block)>) -> Result<(), Fault> {
        let mut stored = 0;
        for (file, block) in blocks {
            let first = self
                .wanted
                .first_entry()
                .filter(|first| *first.key() == file);
            let mut wanted = first.ok_or(Fault::new("a file came out of turn"))?.remove();
            if let Err(cause) = self.write(file, &mut wanted, &block) {
                if cause.kind() == io::ErrorKind::StorageFull {
                    // So that the next try has all the room that we can give it.
                    self.cache.shrink_to(0);
                }
                return Err(Fault::new(CannotWrite::at(&wanted.path)(cause)));
            }
            if wanted.left > 0 {
                self.wanted.insert(file, wanted);
            }
            stored += wire::control::credit_cost(block.len as usize);
        }
        self.reports.push(Report::Stored(stored));
        self.announce_if_ready();
        Ok(())
    }

    fn write(&mut self, number: u32, wanted: &mut Wanted, block: &Block) -> io::Result<()> {
        let (mut file, mut hasher) = match self.arriving.take() {
            Some(arriving) => arriving,
            None => {
                let mut options = File::options();
                options.write(true).create_new(true).mode(wanted.mode);
                wanted.path.parent().map_or(Ok(()), fs::create_dir_all)?;
                (options.open(&wanted.path)?, Box::default())
            }
        };
        let changed = || io::Error::other("it changed while it was being sent; try again");
        let bytes = block::expand(block)?;
        wanted.left = wanted
            .left
            .checked_sub(bytes.len() as u64)
            .ok_or_else(changed)?;
        file.write_all(&bytes)?;
        let shipment = self.plan.shipments.get(number as usize);
        if shipment.is_some() {
            hasher.update(&bytes);
        }
        match (shipment, &mut self.stage) {
            _ if wanted.left > 0 => self.arriving = Some((file, hasher)),
            (Some(shipment), _) if hasher.finalize() != shipment.hash => return Err(changed()),
            (Some(shipment), _) => {
                drop(file);
                for alias in &wanted.aliases {
                    fs::copy(&wanted.path, alias)?;
                }
                if let Err(cause) = self.cache.keep(shipment, &wanted.path) {
                    log::warn!("cannot cache {}: {cause}", wanted.path.display());
                }
            }
            (None, Some(stage)) => stage.input_arrived(wanted.path.clone(), &file)?,
            (None, None) => {}
        }
        Ok(())
    }

    fn announce_if_ready(&mut self) {
        if self.wanted.is_empty() {
            let directory = self.stage.as_ref().map(|stage| stage.directory().into());
            self.reports.push(Report::Ready { directory });
        }
    }

    pub fn is_staged(&self) -> bool {
        self.stage.is_some()
    }

    /// Whether anything was put in [`Self::scratch`]. The keeper removes it, unless it has left
    /// before the last of it came.
    pub fn has_scratch_content(&self) -> bool {
        self.has_scratch_content
    }

    /// Reports about `budget` bytes of results, and [`Report::Drained`] after the last.
    pub fn collect(&mut self, budget: u64) {
        if let Some(stage) = &mut self.stage
            && stage.collect(budget, &mut self.reports)
        {
            self.reports.push(Report::Drained { kept: stage.kept });
        }
    }

    /// Removes the job's folders, but for a job directory that may hold the only copy of results.
    pub fn tidy(&mut self, keep_results: bool) {
        let mut folders = Vec::from_iter(self.scratch());
        match self.stage.take() {
            Some(stage) if keep_results => {
                let directory = stage.directory().display();
                log::warn!("the results of job {} stay in {directory}", self.plan.id);
            }
            stage => folders.extend(stage.map(|stage| stage.directory().to_owned())),
        }
        for folder in folders {
            match fs::remove_dir_all(&folder) {
                Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                    log::warn!("cannot remove {}: {cause}", folder.display());
                }
                _ => {}
            }
        }
    }
}
