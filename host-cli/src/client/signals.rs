//! Catches the signals that are meant for the job, and says what each asks for.

use std::io;

use mio::{Interest, Registry, Token};
use signal_hook::consts::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2};

pub enum Wish {
    End(u8),
    Suspend,
    Forward(i32),
}

pub struct Signals(signal_hook_mio::v1_0::Signals);

impl Signals {
    /// A signal then ends the wait on `registry`.
    pub fn catch(registry: &Registry) -> io::Result<Self> {
        let always = [SIGINT, SIGTERM, SIGQUIT, SIGTSTP, SIGUSR1, SIGUSR2, SIGALRM];
        let hangup = (!ignores_hangup()).then_some(SIGHUP);
        let mut signals = signal_hook_mio::v1_0::Signals::new(always.into_iter().chain(hangup))?;
        registry.register(&mut signals, Self::TOKEN, Interest::READABLE)?;
        Ok(Self(signals))
    }

    pub const TOKEN: Token = Token(1);

    pub fn pending(&mut self) -> Vec<Wish> {
        let wish = |signal| match (signal, u8::try_from(signal)) {
            (SIGINT | SIGTERM | SIGQUIT | SIGHUP, Ok(number)) => Wish::End(number),
            (SIGTSTP, _) => Wish::Suspend,
            _ => Wish::Forward(signal),
        };
        self.0.pending().map(wish).collect()
    }
}

/// Whether we run under `nohup`.
#[allow(unsafe_code)]
fn ignores_hangup() -> bool {
    let mut action = std::mem::MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with a null action the call only reads the current one, and zeroes are a valid one.
    let action = unsafe {
        libc::sigaction(SIGHUP, std::ptr::null(), action.as_mut_ptr());
        action.assume_init()
    };
    action.sa_sigaction == libc::SIG_IGN
}
