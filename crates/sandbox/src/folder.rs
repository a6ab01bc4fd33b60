//! Where a sandbox keeps its files.

use std::fs;
use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use tempfile::{NamedTempFile, TempDir};

/// Marks a kubeconfig as ours to replace.
const HEADER: &str = "# Written by baton sandbox.\n";

pub(super) struct Folder {
    /// Keys, sockets and etcd's data, which no later run can use.
    scratch: TempDir,
    /// The kubeconfig and the logs.
    output: PathBuf,
    _lock: File,
}

impl Folder {
    pub fn create(dir: Option<&Path>) -> Result<Self> {
        let scratch = tempfile::Builder::new()
            .prefix("baton-sandbox-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()
            .context("creating a temporary folder")?;
        let output = std::path::absolute(dir.unwrap_or(scratch.path()))?;
        let logs = output.join("logs");
        fs::create_dir_all(&logs).with_context(|| format!("creating {}", logs.display()))?;

        let lock = File::open(&logs)?;
        if lock.try_lock().is_err() {
            bail!("another sandbox is running in {}", output.display());
        }
        let folder = Self { scratch, output, _lock: lock };
        let kubeconfig = folder.kubeconfig();
        if kubeconfig.exists() {
            if !fs::read(&kubeconfig)?.starts_with(HEADER.as_bytes()) {
                bail!("{} was not written by a sandbox: choose another --dir", kubeconfig.display());
            }
            fs::remove_file(kubeconfig)?;
        }
        Ok(folder)
    }

    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.output.join("kubeconfig")
    }

    pub fn logs(&self) -> PathBuf {
        self.output.join("logs")
    }

    pub fn log(&self, name: &str) -> PathBuf {
        self.logs().join(format!("{name}.log"))
    }

    /// Writes the kubeconfig whole, readable by its owner only.
    pub fn write_kubeconfig(&self, yaml: &str) -> Result<()> {
        let mut file = NamedTempFile::new_in(&self.output)?;
        write!(file, "{HEADER}{yaml}")?;
        file.persist(self.kubeconfig()).context("writing the kubeconfig")?;
        Ok(())
    }
}
