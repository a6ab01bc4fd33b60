//! Runs the checks that need no member.

mod credentials;
pub mod prometheus;

pub use credentials::{Credentials, SecretData};
