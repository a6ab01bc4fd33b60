use baton_api::{Cluster, ClusterSpec, Labels, keys};

/// What admins have said of a Cluster.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterInfo {
    pub name: String,
    /// As selectors see them.
    pub labels: Labels,
    pub spec: ClusterSpec,
    pub suspended: Option<String>,
}

impl ClusterInfo {
    /// Adds the labels for its name and its region, unless the Cluster sets them itself.
    pub fn new(name: &str, mut labels: Labels, spec: ClusterSpec) -> Self {
        labels.entry(keys::CLUSTER.into()).or_insert_with(|| name.into());
        if let Some(region) = &spec.region {
            labels.entry(keys::REGION.into()).or_insert_with(|| region.clone());
        }
        Self { name: name.into(), labels, spec, suspended: None }
    }

    pub fn of(Cluster { metadata, spec, .. }: &Cluster) -> Self {
        let (name, labels) = (metadata.name.as_deref(), metadata.labels.clone());
        Self::new(name.unwrap_or_default(), labels.unwrap_or_default(), spec.clone())
    }

    pub fn is_draining(&self) -> bool {
        self.spec.draining().is_some()
    }
}
