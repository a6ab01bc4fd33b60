//! The arguments of `baton advance`, `approve`, `back`, `abort` and `retry`.

#[derive(clap::Args)]
pub struct Named {
    /// A Release, or an application for its newest.
    pub name: String,
}

#[derive(clap::Args)]
pub struct Abort {
    /// A Release, or an application for its newest.
    pub name: String,
    /// Do not ask, even if the incumbent is unhealthy, or was when it was last seen.
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(clap::Args)]
pub struct Approve {
    /// A Release, or an application for its newest.
    pub name: String,
    /// Refuse if it waits at any other step.
    #[arg(long, value_name = "STEP")]
    pub step: Option<String>,
}

#[derive(clap::Args)]
pub struct ToStep {
    /// A Release, or an application for its newest.
    pub name: String,
    /// A step's name, or its index from 0 [default: one step from where it is]
    #[arg(long, value_name = "STEP")]
    pub to: Option<String>,
}
