//! Child processes that cannot outlive this one.

use std::fs;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::{sleep, timeout};

const POLL: Duration = Duration::from_millis(50);
const START_TIMEOUT: Duration = Duration::from_secs(180);
const TAIL_LINES: usize = 30;

/// Waits for the end of its input, removes a folder, and kills its whole process group. It ignores
/// SIGHUP, which the kernel sends to an orphaned group that has a stopped member.
const WATCHDOG: &str = r#"trap '' HUP INT TERM; read _; [ -z "$1" ] || rm -rf -- "$1"; kill -s KILL 0"#;

/// A process group that ends when it is dropped, or when this process dies in any way.
///
/// Its leader is a shell that reads from a pipe whose other end only we hold, so the kernel tells
/// it of our death even after SIGKILL. Unlike a parent-death signal, that works on every Unix, is
/// not tied to the spawning thread, and reaches grandchildren.
pub(super) struct Group {
    watchdog: Child,
}

impl Group {
    /// Starts an empty group. The `scratch` folder is removed when the group ends.
    pub fn new(scratch: Option<&Path>) -> Result<Self> {
        let watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG, "baton-sandbox-watchdog"])
            .args(scratch)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .context("starting /bin/sh")?;
        Ok(Self { watchdog })
    }

    /// Starts a process whose output goes wherever `command` says.
    pub fn spawn(&self, command: &mut Command) -> Result<Process> {
        let program = PathBuf::from(command.get_program());
        let child = command
            .process_group(Pid::from_child(&self.watchdog).as_raw_pid())
            .stdin(Stdio::null())
            .spawn()
            .with_context(|| format!("starting {}", program.display()))?;
        Ok(Process { child: Mutex::new(child), program, log: None })
    }

    /// Starts a process whose output is appended to `log`.
    pub fn spawn_logged(&self, command: &mut Command, log: PathBuf) -> Result<Process> {
        let file = File::options().create(true).append(true).open(&log);
        let file = file.with_context(|| format!("opening {}", log.display()))?;
        let mut process = self.spawn(command.stdout(file.try_clone()?).stderr(file))?;
        process.log = Some(log);
        Ok(process)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // `wait` closes the pipe first.
        let _ = self.watchdog.wait();
    }
}

/// A child process, killed when dropped.
pub struct Process {
    child: Mutex<Child>,
    program: PathBuf,
    log: Option<PathBuf>,
}

impl Process {
    /// The process's id.
    pub fn id(&self) -> u32 {
        self.child.lock().id()
    }

    /// Sends a signal, unless the process has ended and its id may be another's.
    pub fn signal(&self, signal: Signal) -> Result<()> {
        let mut child = self.child.lock();
        if child.try_wait()?.is_none() {
            kill_process(Pid::from_child(&child), signal)?;
        }
        Ok(())
    }

    /// Kills the process and waits until it is gone.
    pub fn kill(&self) {
        let mut child = self.child.lock();
        let _ = child.kill();
        let _ = child.wait();
    }

    /// How the process ended, if it has.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().ok().flatten()
    }

    /// Waits for the process to end.
    pub async fn exited(&self) -> ExitStatus {
        loop {
            match self.exit_status() {
                Some(status) => return status,
                None => sleep(POLL).await,
            }
        }
    }

    /// Waits for a process that should keep running to end, and describes how it did.
    pub async fn failure(&self) -> anyhow::Error {
        let status = self.exited().await;
        self.error(&format!("ended ({status})"))
    }

    /// Polls `is_ready` until it holds. Fails if the process ends first or takes too long.
    pub async fn wait_until_ready(&self, is_ready: impl AsyncFn() -> bool) -> Result<()> {
        let ready = async {
            while !is_ready().await {
                sleep(POLL).await;
            }
        };
        tokio::select! {
            error = self.failure() => Err(error),
            outcome = timeout(START_TIMEOUT, ready) => {
                outcome.map_err(|_| self.error(&format!("was not ready after {START_TIMEOUT:?}")))
            }
        }
    }

    /// The last lines of the process's log.
    pub fn log_tail(&self) -> String {
        let log = self.log.as_ref().and_then(|path| fs::read(path).ok()).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
    }

    fn error(&self, what: &str) -> anyhow::Error {
        anyhow!("{} {what}. Its log ends:\n{}", self.program.display(), self.log_tail())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
