//! `baton cluster`, whose verbs have the habits of kubectl's for nodes.

mod cordon;
mod drain;
mod installed;
mod join;
mod list;
mod remove;
mod selection;

use anyhow::Result;

use super::connection::Connection;

#[derive(clap::Subcommand)]
pub enum Verb {
    /// Make an account for Baton in the cluster of --context, and register that as a member.
    Join(join::Args),
    /// List the members, with how many applications each one runs.
    List(list::Args),
    /// Keep new applications out of members. Those that run there stay, and get their Releases.
    Cordon(cordon::Args),
    /// Let members take new applications again, and end a drain.
    Uncordon(cordon::Args),
    /// Move the applications out of members, each once it serves in its other clusters.
    Drain(drain::Args),
    /// Make the hub forget empty members.
    Remove(remove::Args),
}

pub async fn run(verb: Verb, hub: &Connection) -> Result<()> {
    match verb {
        Verb::Join(args) => join::run(args, hub).await,
        Verb::List(args) => list::run(args, &hub.open().await?).await,
        Verb::Cordon(args) => cordon::cordon(args, &hub.open().await?).await,
        Verb::Uncordon(args) => cordon::uncordon(args, &hub.open().await?).await,
        Verb::Drain(args) => drain::run(args, &hub.open().await?).await,
        Verb::Remove(args) => remove::run(args, &hub.open().await?).await,
    }
}
