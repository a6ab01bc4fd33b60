//! Chart archives, downloaded once for each version and kept in memory.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};

use baton_api::{Chart, ResolvedChart};
use baton_core::model::yaml;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::helm::{Error, Workspace};
use super::repository::{Credentials, Reference};

const MOST_KEPT_BYTES: usize = 64 << 20;
const LARGEST_ARCHIVE: u64 = 16 << 20;
const FOLDER: &str = "pulled";

pub struct Archive {
    pub bytes: Vec<u8>,
    pub resolved: ResolvedChart,
}

/// The credentials are a part of it, or one namespace could get another's private chart.
#[derive(PartialEq)]
struct Origin {
    repository: String,
    name: String,
    credentials: Option<Credentials>,
}

#[derive(Default)]
pub struct Archives {
    /// The newest first.
    kept: Mutex<VecDeque<(Origin, Arc<Archive>)>>,
    /// One download at a time from each repository, so that a dead one cannot take every slot.
    download_locks: Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>,
}

impl Archives {
    pub async fn fetch(
        &self,
        workspace: &Workspace<'_>,
        chart: &Chart,
        credentials: Option<&Credentials>,
    ) -> Result<Arc<Archive>, Error> {
        let origin = Origin {
            repository: chart.repository.clone(),
            name: chart.name.clone(),
            credentials: credentials.cloned(),
        };
        let asked = chart.version.as_deref().unwrap_or_default();
        if let Some(archive) = self.find(&origin, asked) {
            return Ok(archive);
        }
        let download_lock = self.download_lock(&chart.repository);
        let _guard = download_lock.lock().await;
        let reference = Reference::open(workspace, chart, credentials).await?;
        let version = reference.resolve(workspace, asked).await.unwrap_or_else(|| asked.into());
        if let Some(archive) = self.find(&origin, &version) {
            return Ok(archive);
        }
        let archive = Arc::new(download(workspace, &reference, &version).await?);
        let mut kept = self.kept.lock();
        kept.retain(|(other, it)| *other != origin || it.resolved.version != archive.resolved.version);
        kept.push_front((origin, archive.clone()));
        while kept.iter().map(|(_, archive)| archive.bytes.len()).sum::<usize>() > MOST_KEPT_BYTES {
            kept.pop_back();
        }
        Ok(archive)
    }

    fn find(&self, origin: &Origin, version: &str) -> Option<Arc<Archive>> {
        self.kept
            .lock()
            .iter()
            .find(|(other, it)| other == origin && it.resolved.version == version)
            .map(|it| it.1.clone())
    }

    fn download_lock(&self, repository: &str) -> Arc<tokio::sync::Mutex<()>> {
        let mut download_locks = self.download_locks.lock();
        download_locks.retain(|_, download_lock| download_lock.strong_count() > 0);
        let download_lock = download_locks.get(repository).and_then(Weak::upgrade).unwrap_or_default();
        download_locks.insert(repository.into(), Arc::downgrade(&download_lock));
        download_lock
    }
}

async fn download(workspace: &Workspace<'_>, reference: &Reference, version: &str) -> Result<Archive, Error> {
    let folder = workspace.path().join(FOLDER);
    tokio::fs::create_dir(&folder).await?;
    reference.pull(workspace, version, FOLDER).await?;
    let file = tokio::fs::read_dir(&folder).await?.next_entry().await?;
    let file = file.ok_or_else(|| Error::Failed("Helm pulled nothing".into()))?;
    if file.metadata().await?.len() > LARGEST_ARCHIVE {
        return Err(Error::Failed(format!("its archive is larger than {} MiB", LARGEST_ARCHIVE >> 20)));
    }
    let bytes = tokio::fs::read(file.path()).await?;
    let shown = workspace.run("show chart", &[], &[&file.path().to_string_lossy()]).await?;
    let version =
        yaml::objects(&shown).ok().and_then(|shown| Some(shown.first()?["version"].as_str()?.to_owned()));
    let version =
        version.filter(|it| it.len() <= 253).ok_or_else(|| Error::Failed("it has no version".into()))?;
    let digest: String = Sha256::digest(&bytes).iter().map(|byte| format!("{byte:02x}")).collect();
    Ok(Archive { bytes, resolved: ResolvedChart { version, digest: format!("sha256:{digest}") } })
}
