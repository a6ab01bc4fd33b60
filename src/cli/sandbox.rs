//! `baton sandbox`: a local fleet that runs until it is interrupted.

use std::path::PathBuf;

use anyhow::Result;
use baton_sandbox::{ControlPlane, Sandbox, until_interrupted};

use crate::view::shell_word;

#[derive(clap::Args)]
pub struct Args {
    /// How many members to start beside the hub. Each takes about 350 MiB.
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u8).range(..=32))]
    members: u8,
    /// Where to write the kubeconfig and the logs [default: a temporary folder]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Start no controller, so that you can run your own.
    #[arg(long)]
    no_controller: bool,
}

pub async fn run(args: Args) -> Result<()> {
    until_interrupted(serve(args)).await.map(drop)
}

async fn serve(args: Args) -> Result<()> {
    eprintln!("Starting the control planes");
    let sandbox = Sandbox::start(args.members.into(), args.dir.as_deref()).await?;
    if args.no_controller {
        announce(&sandbox);
        return Err(sandbox.failure().await);
    }
    let controller = sandbox.start_own_controller().await?;
    announce(&sandbox);
    tokio::select! {
        error = sandbox.failure() => Err(error),
        error = controller.failure() => Err(error),
    }
}

fn announce(sandbox: &Sandbox) {
    let contexts: Vec<_> = sandbox.clusters().map(ControlPlane::name).collect();
    println!("The sandbox is ready. Its pods run no containers. Ctrl-C stops it.\n");
    println!("  export KUBECONFIG='{}'", sandbox.kubeconfig().display());
    let programs = std::env::current_exe().into_iter().chain([sandbox.tools().kubectl.clone()]);
    let folders = programs.filter_map(|it| Some(format!(":{}", shell_word(it.parent()?.to_str()?))));
    println!("  export PATH=\"$PATH\"{}\n", String::from_iter(folders));
    println!("Contexts: {}", contexts.join(", "));
    println!("kubectl:  {}", sandbox.tools().kubectl.display());
    println!("Logs:     {}", sandbox.logs().display());
}
