//! Runs `helm` within bounds, in a folder of its own, with nothing of the controller's.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use baton_core::model::yaml::MOST_BYTES;
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};
use tokio::sync::{OnceCell, Semaphore};

const AT_ONCE: usize = 4;
const DEADLINE: Duration = Duration::from_secs(60);
/// What it takes to find the program, and to reach and trust a repository.
const INHERITED: [&str; 9] = [
    "PATH",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
];

pub const KUBECONFIG: &str = "kubeconfig.json";
pub const REPOSITORIES: &str = "repositories.yaml";
pub const REGISTRIES: &str = "registries.json";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("Helm cannot be run: {0}")]
    Io(#[from] io::Error),
    #[error("Helm did not finish in {} s", .0.as_secs())]
    Late(Duration),
    #[error("Helm's output is larger than {} MiB", MOST_BYTES >> 20)]
    TooMuchOutput,
    #[error("{0}")]
    Failed(String),
}

impl Error {
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Io(_) | Self::Late(_))
    }
}

/// `helm template` can ask a server from 3.13 on.
#[derive(Clone, Copy, PartialEq)]
pub enum Version {
    Before3_13,
    From3_13,
    From4,
}

impl Version {
    /// From the output of `helm version --short`.
    pub fn read(text: &str) -> Self {
        match text.strip_prefix("v3.").and_then(|it| it.split(['.', '+', '\n']).next()?.parse::<u32>().ok()) {
            Some(..13) => Self::Before3_13,
            Some(_) => Self::From3_13,
            None => Self::From4,
        }
    }
}

pub struct Helm {
    program: PathBuf,
    slots: Semaphore,
    deadline: Duration,
    version: OnceCell<Version>,
}

pub struct Workspace<'a> {
    helm: &'a Helm,
    folder: TempDir,
}

impl Helm {
    pub fn new(program: PathBuf) -> Self {
        // It runs in another folder. A bare name is looked for on PATH.
        let absolute = std::path::absolute(&program).ok().filter(|_| program.components().count() > 1);
        Self {
            program: absolute.unwrap_or(program),
            slots: Semaphore::new(AT_ONCE),
            deadline: DEADLINE,
            version: OnceCell::new(),
        }
    }

    pub fn workspace(&self) -> Result<Workspace<'_>, Error> {
        use std::os::unix::fs::PermissionsExt;
        let private = std::fs::Permissions::from_mode(0o700);
        Ok(Workspace {
            helm: self,
            folder: tempfile::Builder::new().prefix("baton-helm-").permissions(private).tempdir()?,
        })
    }
}

impl Workspace<'_> {
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub async fn write(&self, name: &str, content: impl AsRef<[u8]>) -> io::Result<()> {
        tokio::fs::write(self.path().join(name), content).await
    }

    pub async fn version(&self) -> Result<Version, Error> {
        let ask = async || {
            Ok(Version::read(&String::from_utf8_lossy(&self.run("version --short", &[], &[]).await?)))
        };
        self.helm.version.get_or_try_init(ask).await.copied()
    }

    /// Each flag is one `--name=value`, and the operands follow `--`, so that no text is taken for a flag.
    pub async fn run(&self, verb: &str, flags: &[String], operands: &[&str]) -> Result<Vec<u8>, Error> {
        let _slot = self.helm.slots.acquire().await;
        let inherited = INHERITED.iter().filter_map(|name| Some((*name, std::env::var_os(name)?)));
        let own = [
            ("HOME", ""),
            ("TMPDIR", ""),
            ("KUBECONFIG", KUBECONFIG),
            ("HELM_REPOSITORY_CONFIG", REPOSITORIES),
            ("HELM_REGISTRY_CONFIG", REGISTRIES),
        ];
        let mut child = Command::new(&self.helm.program)
            .args(verb.split(' '))
            .args(flags)
            .arg("--")
            .args(operands)
            .current_dir(self.path())
            .env_clear()
            .envs(inherited.chain(own.map(|(name, file)| (name, OsString::from(self.path().join(file))))))
            // Or it would make five requests a second, and it makes one for each API that the clusters serve.
            .env("HELM_BURST_LIMIT", "100000")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| io::Error::other(format!("{}: {error}", self.helm.program.display())))?;
        limit_memory(&child);
        let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
        let ended = async { tokio::try_join!(read(stdout), read(stderr), async { Ok(child.wait().await?) }) };
        let ended = tokio::time::timeout(self.helm.deadline, ended).await;
        let (output, errors, status) = ended.map_err(|_| Error::Late(self.helm.deadline))??;
        if status.success() {
            return Ok(output);
        }
        let cause = cause(&String::from_utf8_lossy(&[output, errors].concat()));
        Err(Error::Failed(cause.unwrap_or_else(|| format!("Helm ended with {status}"))))
    }
}

/// A template can ask for any amount, and would take the controller down with it.
fn limit_memory(child: &Child) {
    #[cfg(target_os = "linux")]
    if let Some(pid) = child.id().and_then(|id| rustix::process::Pid::from_raw(id as i32)) {
        const MOST: Option<u64> = Some(2 << 30);
        let limit = rustix::process::Rlimit { current: MOST, maximum: MOST };
        let _ = rustix::process::prlimit(Some(pid), rustix::process::Resource::Data, limit);
    }
}

async fn read(pipe: Option<impl AsyncRead + Unpin>) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    pipe.expect("both outputs are piped").take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes).await?;
    if bytes.len() > MOST_BYTES { Err(Error::TooMuchOutput) } else { Ok(bytes) }
}

/// The cause of a failed `repo update`. Helm 4 then exits with an error that lacks it, and Helm 3 with none.
pub fn failed_update(output: &str) -> Option<String> {
    Some(output.split_once("Unable to get an update from")?.1.lines().nth(1)?.trim().into())
}

/// Helm's error, without the warnings before it and the advice after it.
fn cause(output: &str) -> Option<String> {
    if let Some(cause) = failed_update(output) {
        return Some(cause);
    }
    // The whole object follows these words, and it may be a Secret.
    if output.contains("Object 'Kind' is missing in") {
        return Some("one of its objects has no kind".into());
    }
    if output.contains("runtime: out of memory") || output.contains("cannot allocate memory") {
        return Some("Helm needs more than 2 GiB of memory".into());
    }
    let error = output.split_once("Error: ")?.1;
    Some(error.split("Use --debug flag").next()?.trim().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `sh -c SCRIPT -- OPERANDS` has the shape of a call to Helm.
    async fn run(helm: &Helm, script: &str) -> Result<String, Error> {
        Ok(String::from_utf8(helm.workspace()?.run("-c", &[script.into()], &[]).await?).unwrap())
    }

    #[tokio::test]
    async fn helm_gets_a_clean_environment_an_output_limit_and_a_deadline() {
        let helm = Helm::new("sh".into());
        assert!(std::env::var_os("CARGO_MANIFEST_DIR").is_some());
        assert!(!run(&helm, "env").await.unwrap().contains("CARGO_MANIFEST_DIR"));
        assert!(matches!(run(&helm, "exec yes").await, Err(Error::TooMuchOutput)));
        let hasty = Helm { deadline: Duration::from_millis(10), ..helm };
        assert!(matches!(run(&hasty, "exec sleep 600").await, Err(Error::Late(_))));
    }

    #[tokio::test]
    async fn only_so_many_run_at_once() {
        let (helm, folder) = (Helm::new("sh".into()), tempfile::tempdir().unwrap());
        let script = format!("cd {:?}; touch $$; sleep 0.1; ls | wc -l; rm $$", folder.path());
        let counts =
            futures::future::try_join_all((0..3 * AT_ONCE).map(|_| run(&helm, &script))).await.unwrap();
        assert!(counts.iter().all(|count| count.trim().parse::<usize>().unwrap() <= AT_ONCE), "{counts:?}");
    }
}
