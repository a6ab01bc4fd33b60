//! Finds the control-plane programs, or installs them once into the user's cache.

use std::fs::{File, TryLockError};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};
use baton_core::model::digest;

use crate::process::Group;

const INSTALLERS: [&str; 3] = ["micromamba", "mamba", "conda"];
/// The version in the controller's image.
const HELM: &str = "kubernetes-helm=4.2.0";

/// The programs that a sandbox runs.
pub struct Tools {
    /// The path of `etcd`.
    pub etcd: PathBuf,
    /// The path of `kube-apiserver`.
    pub api_server: PathBuf,
    /// The path of `kube-controller-manager`.
    pub controller_manager: PathBuf,
    /// The path of `kubectl`.
    pub kubectl: PathBuf,
    /// The path of `helm`.
    pub helm: PathBuf,
}

impl Tools {
    /// Finds them all, installing them if need be.
    pub async fn find_or_install() -> Result<Self> {
        let programs = ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "helm"];
        let packages = ["kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd=3.4.16", HELM];
        let [etcd, api_server, controller_manager, kubectl, helm] =
            find_or_install(programs, &packages).await?;
        Ok(Self { etcd, api_server, controller_manager, kubectl, helm })
    }
}

/// Takes all the programs from `PATH`, or else all from these conda-forge packages, so that their versions go together.
pub async fn find_or_install<const N: usize>(programs: [&str; N], packages: &[&str]) -> Result<[PathBuf; N]> {
    let locate = |find: &dyn Fn(&str) -> Option<PathBuf>| -> Option<[PathBuf; N]> {
        programs.into_iter().map(find).collect::<Option<Vec<_>>>()?.try_into().ok()
    };
    if let Some(found) = locate(&on_path) {
        return Ok(found);
    }
    let prefix = cache()?.join(&digest(packages.join(" "))[..12]);
    let installed = || {
        locate(&|name| executable(prefix.join("bin").join(name)))
            .filter(|_| completion_mark(&prefix).exists())
    };
    if let Some(found) = installed() {
        return Ok(found);
    }
    let installer = INSTALLERS.into_iter().find_map(on_path).with_context(|| {
        format!(
            "put all of {} on PATH, or install micromamba, mamba or conda, and the sandbox will fetch them into {}",
            programs.join(", "),
            prefix.display()
        )
    })?;
    let _lock = lock(&cache()?).await?;
    if installed().is_none() {
        install(&installer, &prefix, packages).await.context("installing the sandbox's programs")?;
    }
    installed().with_context(|| format!("{} lacks a program", prefix.display()))
}

async fn install(installer: &Path, prefix: &Path, packages: &[&str]) -> Result<()> {
    if prefix.exists() {
        fs::remove_dir_all(prefix).context("removing an interrupted installation")?;
    }
    eprintln!("Installing {}, once, into {}", packages.join(", "), prefix.display());
    let mut command = Command::new(installer);
    command.args(["create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"]);
    command.arg(prefix).args(packages).stdout(io::stderr());
    let group = Group::new(None)?;
    let status = group.spawn(&mut command)?.exited().await;
    ensure!(status.success(), "{} failed ({status})", installer.display());
    Ok(File::create(completion_mark(prefix)).map(drop)?)
}

/// Written last. A conda prefix cannot be moved, so it cannot be renamed into place instead.
fn completion_mark(prefix: &Path) -> PathBuf {
    prefix.join(".complete")
}

/// Polls for the lock, so that Ctrl-C still works while another process installs.
async fn lock(cache: &Path) -> Result<File> {
    fs::create_dir_all(cache).with_context(|| format!("creating {}", cache.display()))?;
    let file = File::create(cache.join("install.lock"))?;
    if file.try_lock().is_err() {
        eprintln!("Waiting for another sandbox to finish installing");
    }
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(200)).await,
            Err(TryLockError::Error(error)) => return Err(error).context("locking the cache"),
        }
    }
}

fn cache() -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
    let base = base.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(base.context("found no cache folder: set XDG_CACHE_HOME or HOME")?.join("baton"))
}

fn on_path(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).find_map(|dir| executable(dir.join(name)))
}

fn executable(path: PathBuf) -> Option<PathBuf> {
    let metadata = path.metadata().ok()?;
    let runs = metadata.is_file() && metadata.permissions().mode() & 0o111 != 0;
    std::path::absolute(path).ok().filter(|_| runs)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_image_has_the_helm_that_is_tested() {
        let (_, version) = super::HELM.split_once('=').unwrap();
        let stage = include_str!("../../../Dockerfile").lines().find(|line| line.ends_with(" AS helm"));
        assert_eq!(stage, Some(format!("FROM alpine/helm:{version} AS helm").as_str()));
    }
}
