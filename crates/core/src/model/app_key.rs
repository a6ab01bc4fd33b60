use std::fmt;

use baton_api::keys;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::label;

/// An application: the unit of work, in the hub and in each member.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AppKey {
    pub namespace: String,
    pub name: String,
}

impl AppKey {
    /// It sorts just before the applications of a namespace.
    pub fn first_in(namespace: &str) -> Self {
        Self { namespace: namespace.into(), name: String::new() }
    }

    /// The application that an object is labelled as part of.
    pub fn labelled_on(metadata: &ObjectMeta) -> Option<Self> {
        Some(Self {
            namespace: metadata.namespace.clone()?,
            name: label(metadata, keys::APPLICATION)?.to_owned(),
        })
    }
}

impl fmt::Display for AppKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.namespace, self.name)
    }
}
