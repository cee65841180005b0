//! The standard's error classes.

macro_rules! classes {
    ($($variant:ident $name:ident $code:literal $meaning:literal,)+) => {
        /// The kind of an error. Its value is the one that the standard ABI gives it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(i32)]
        pub enum Class {
            $(#[doc = $meaning] $variant = $code,)+
        }

        impl Class {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The constant that names it in C.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => concat!("MPI_ERR_", stringify!($name)),)+
                }
            }

            pub fn meaning(self) -> &'static str {
                match self {
                    $(Self::$variant => $meaning,)+
                }
            }
        }
    };
}

classes! {
    Buffer BUFFER 1 "invalid buffer",
    Count COUNT 2 "invalid count",
    Type TYPE 3 "invalid datatype",
    Tag TAG 4 "invalid tag",
    Comm COMM 5 "invalid communicator",
    Rank RANK 6 "invalid rank",
    Request REQUEST 7 "invalid request",
    Root ROOT 8 "invalid root",
    Group GROUP 9 "invalid group",
    Op OP 10 "invalid operation",
    Topology TOPOLOGY 11 "invalid topology",
    Dims DIMS 12 "invalid dimensions",
    Arg ARG 13 "invalid argument",
    Unknown UNKNOWN 14 "unknown error",
    Truncate TRUNCATE 15 "message truncated",
    Other OTHER 16 "other error",
    Intern INTERN 17 "internal error",
    Pending PENDING 18 "request still pending",
    InStatus IN_STATUS 19 "the error is in a status",
    Access ACCESS 20 "permission denied",
    Amode AMODE 21 "invalid access mode",
    Assert ASSERT 22 "invalid assertion",
    BadFile BAD_FILE 23 "invalid file name",
    Base BASE 24 "invalid base address",
    Conversion CONVERSION 25 "a data conversion function failed",
    Disp DISP 26 "invalid displacement",
    DupDatarep DUP_DATAREP 27 "data representation already defined",
    FileExists FILE_EXISTS 28 "file exists",
    FileInUse FILE_IN_USE 29 "file in use",
    File FILE 30 "invalid file",
    InfoKey INFO_KEY 31 "invalid info key",
    InfoNokey INFO_NOKEY 32 "no such info key",
    InfoValue INFO_VALUE 33 "invalid info value",
    Info INFO 34 "invalid info object",
    Io IO 35 "input or output error",
    Keyval KEYVAL 36 "invalid attribute key",
    Locktype LOCKTYPE 37 "invalid lock type",
    Name NAME 38 "no such service name",
    NoMem NO_MEM 39 "out of memory",
    NotSame NOT_SAME 40 "arguments differ between processes",
    NoSpace NO_SPACE 41 "out of space",
    NoSuchFile NO_SUCH_FILE 42 "no such file",
    Port PORT 43 "invalid port name",
    Quota QUOTA 44 "quota exceeded",
    ReadOnly READ_ONLY 45 "file is read-only",
    RmaAttach RMA_ATTACH 46 "memory cannot be attached",
    RmaConflict RMA_CONFLICT 47 "conflicting accesses to a window",
    RmaRange RMA_RANGE 48 "access outside the window",
    RmaShared RMA_SHARED 49 "memory cannot be shared",
    RmaSync RMA_SYNC 50 "wrong synchronisation of one-sided calls",
    Service SERVICE 51 "invalid service name",
    Size SIZE 52 "invalid size",
    Spawn SPAWN 53 "processes could not be spawned",
    UnsupportedDatarep UNSUPPORTED_DATAREP 54 "unsupported data representation",
    UnsupportedOperation UNSUPPORTED_OPERATION 55 "unsupported operation",
    Win WIN 56 "invalid window",
    RmaFlavor RMA_FLAVOR 57 "wrong window flavour",
    ProcAborted PROC_ABORTED 58 "a peer process has ended",
    ValueTooLarge VALUE_TOO_LARGE 59 "value too large for its argument",
    Session SESSION 60 "invalid session",
    Errhandler ERRHANDLER 61 "invalid error handler",
    Abi ABI 62 "invalid ABI setting",
}

impl Class {
    pub fn from_code(code: i32) -> Option<Self> {
        Self::ALL
            .iter()
            .copied()
            .find(|&class| class as i32 == code)
    }
}
