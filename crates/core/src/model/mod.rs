//! The values that pass between the hub, the members and the planners. Nothing here decides anything.

mod alteration;
mod app_key;
mod bounds;
mod cause;
mod check;
mod clock;
mod digest;
mod intent;
mod ledger;
mod metadata;
mod object_id;
mod observed;
mod pod_state;
mod provides;
mod report;
mod routing;
mod service_names;
pub mod stored;
pub mod yaml;

pub use alteration::*;
pub use app_key::*;
pub use bounds::*;
pub use cause::*;
pub use check::*;
pub use clock::*;
pub use digest::*;
pub use intent::*;
pub use ledger::*;
pub use metadata::*;
pub use object_id::*;
pub use observed::*;
pub use pod_state::*;
pub use provides::*;
pub use report::*;
pub use routing::*;
pub use service_names::*;
