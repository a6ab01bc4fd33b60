//! Which version of each of the hub's objects a bundle was made from.
//!
//! With overrides, which objects a Release reads depends on its clusters. So one fingerprint cannot tell a change
//! of config from a change of clusters, and each object is noted by itself.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Bundle, Key, Source, SourceId};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SourceVersion {
    pub source: SourceId,
    /// The text of its `baton.dev/config-mode`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    mode: Option<String>,
    /// A keyed digest. None where a change of the content calls for no Release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    content: Option<String>,
}

impl SourceVersion {
    pub(super) fn new(id: &SourceId, source: &Source, is_content_shipped: bool, key: &Key) -> Self {
        let content = is_content_shipped.then(|| key.digest(&source.content)[..16].to_owned());
        Self { source: id.clone(), mode: source.mode.as_ref().map(|it| format!("{it:.16}")), content }
    }

    /// As it would be if it were bundled now.
    pub fn refreshed(&self, source: &Source, key: &Key) -> Self {
        Self::new(&self.source, source, self.content.is_some(), key)
    }
}

impl Bundle {
    /// The hub's objects as it has pinned them, for another variant of the same Release.
    pub fn pinned_sources(&self) -> impl Iterator<Item = (SourceId, Arc<Source>)> {
        let pinned = self.pinned.iter().filter_map(|it| Some((it.source.as_ref()?, it.content.clone())));
        let reloaded = self.reloaded.iter().filter_map(|it| Some((it.source.as_ref()?, it.content())));
        pinned.chain(reloaded).map(|(id, content)| {
            let mode = self.source_versions.iter().find(|it| it.source == *id).and_then(|it| it.mode.clone());
            (id.clone(), Arc::new(Source { content, mode, share_with: String::new() }))
        })
    }
}
