//! The standard's attribute names, as far as they are used here.

pub const AFFECTED: &str = "pmix.evproc";
pub const FOLDER: &str = "pmix.tmpdir";
pub const GROUP_CONTEXT: &str = "pmix.grp.ctxid";
pub const GROUP_DATA: &str = "pmix.grp.endpt";
pub const GROUP_IS_LOCAL: &str = "pmix.grp.lcl";
pub const GROUP_MEMBERS: &str = "pmix.grp.mbrs";
pub const GROUP_NEW_MEMBERS: &str = "pmix.grp.add";
pub const GROUP_WANTS_CONTEXT: &str = "pmix.grp.actxid";
pub const HOST_ID: &str = "pmix.nodeid";
pub const HOST_MAP: &str = "pmix.nmap";
pub const HOST_NAME: &str = "pmix.hname";
pub const HOST_RANK: &str = "pmix.nrank";
pub const JOB_ID: &str = "pmix.jobid";
pub const JOB_SIZE: &str = "pmix.job.size";
pub const LAUNCHER_CLEANS_UP: &str = "pmix.tdir.rmclean";
pub const LOCAL_RANK: &str = "pmix.lrank";
pub const MAX_PROCESSES: &str = "pmix.max.size";
pub const PARENT: &str = "pmix.parent";
pub const PERSISTENCE: &str = "pmix.persist";
pub const PROCESS_FACTS: &str = "pmix.pdata";
pub const PROGRAM: &str = "pmix.appnum";
pub const PROGRAM_COUNT: &str = "pmix.job.napps";
pub const RANK: &str = "pmix.rank";
pub const RANK_MAP: &str = "pmix.pmap";
pub const SERVER_FOLDER: &str = "pmix.srvr.tmpdir";
pub const SERVER_RANK: &str = "pmix.srv.rank";
pub const SERVER_WORLD: &str = "pmix.srv.nspace";
pub const SHARES_TOPOLOGY: &str = "pmix.srvr.share";
pub const SPAWNED: &str = "pmix.spawned";
pub const SPAWN_DIRECTORY: &str = "pmix.wdir";
pub const SPAWN_HOSTS: &str = "pmix.host";
pub const SYSTEM_FOLDER: &str = "pmix.sys.tmpdir";
pub const UNIVERSE_SIZE: &str = "pmix.univ.size";
pub const WAIT: &str = "pmix.wait";
pub const WORLD_FOLDER: &str = "pmix.nsdir";

/// What the standard's own names begin with.
pub const RESERVED: &str = "pmix.";
