//! Keeps an application's live config current for its members.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use baton_core::bundle::{Bundle, Pinned};
use baton_core::model::{AppKey, Side, Stage};
use baton_core::plan::moves::{LiveSource, LiveSources};
use baton_core::plan::rollout::{Application, Goal, list};
use parking_lot::Mutex;

use super::store::{BundleStore, ConfigSources, DigestKey, Fleet, Freshness, Stores};

pub struct LiveConfig {
    bundles: Arc<BundleStore>,
    sources: Arc<ConfigSources>,
    digest_key: Arc<DigestKey>,
    fleet: Arc<Fleet>,
    current: Mutex<HashMap<AppKey, LiveSources>>,
}

impl LiveConfig {
    pub fn new(stores: &Stores) -> Self {
        Self {
            bundles: stores.bundles.clone(),
            sources: stores.sources.clone(),
            digest_key: stores.digest_key.clone(),
            fleet: stores.fleet.clone(),
            current: Mutex::default(),
        }
    }

    pub fn get(&self, key: &AppKey) -> LiveSources {
        self.current.lock().get(key).cloned().unwrap_or_default()
    }

    /// Gives the notes for the status. After an error the members keep what they had.
    pub async fn refresh(
        &self,
        key: &AppKey,
        application: &Application,
        goal: Option<&Goal>,
    ) -> Result<Vec<String>, String> {
        let Some(goal) = goal else {
            self.current.lock().remove(key);
            return Ok(Vec::new());
        };
        let bundles = |names: BTreeSet<&String>| -> Vec<Arc<Bundle>> {
            names.into_iter().filter_map(|name| self.bundles.get(key, name)).collect()
        };
        fn name(side: &Side) -> &String {
            &side.release.bundle
        }
        let intents = || goal.intents.values();
        let wanted = || intents().flat_map(|intent| intent.sides()).filter(|side| side.install).map(name);
        let installed = application.installed_bundles();
        let live = |bundles: Vec<Arc<Bundle>>| -> BTreeSet<_> {
            bundles.iter().flat_map(|bundle| &bundle.live).filter_map(|live| live.source().cloned()).collect()
        };

        let ids = live(bundles(wanted().chain(installed).collect()));
        let current = application.releases.iter().find(|release| release.name == goal.release);
        let is_blocked = current.is_some_and(|current| !application.blocks_on(current).is_empty());
        let mut live_sources = LiveSources::new();
        for (id, source) in self.sources.read(key, ids.into_iter().collect(), Freshness::AsWatched).await? {
            // A credential that is not rotated expires, freeze or not.
            let frozen = is_blocked && !id.id.is_secret();
            live_sources.insert(
                id,
                LiveSource { digest: self.digest_key.get().await?.digest(&source.content), source, frozen },
            );
        }
        let absent =
            live(bundles(wanted().collect())).into_iter().filter(|id| !live_sources.contains_key(id));
        let absent = list(absent.map(|id| id.absence_for(&key.namespace)), "; ");
        if self.current.lock().insert(key.clone(), live_sources.clone()).unwrap_or_default() != live_sources {
            self.fleet.wake(key);
        }

        let returning =
            intents().filter(|intent| intent.stage == Stage::Aborting).flat_map(|it| &it.incumbent);
        let outdated = self.outdated_secrets(key, &bundles(returning.map(name).collect())).await?;
        let notes = [
            (!absent.is_empty())
                .then(|| format!("Members keep the live config that they have, as {absent}.")),
            (!outdated.is_empty()).then(|| {
                format!("Warning: the incumbent runs with a pinned value that differs from {outdated}.")
            }),
        ];
        Ok(notes.into_iter().flatten().collect())
    }

    /// An abort can bring back a credential that has since been revoked.
    async fn outdated_secrets(&self, key: &AppKey, bundles: &[Arc<Bundle>]) -> Result<String, String> {
        let secrets = bundles.iter().flat_map(|bundle| &bundle.pinned).filter(|copy| copy.id.is_secret());
        let secrets: Vec<&Pinned> = secrets.collect();
        let ids = secrets.iter().filter_map(|copy| copy.source.clone()).collect();
        let sources = self.sources.read(key, ids, Freshness::AsWatched).await?;
        let outdated = secrets.iter().filter_map(|copy| {
            copy.source
                .as_ref()
                .filter(|id| sources.get(id).is_none_or(|source| source.content != copy.content))
        });
        Ok(list(outdated.collect::<BTreeSet<_>>(), ", "))
    }
}
