//! What `baton ship`, `set image` and `restart` make of an Application's template. Nothing here reads or writes.

mod manifests;
pub mod pods;
mod secrets;
mod template;
pub mod values;

pub use self::manifests::{Document, Manifests, namespace_of};
pub use self::secrets::{HubSecret, SecretChange};
pub use self::template::{ChartChange, Request, Source, check, template_of};
