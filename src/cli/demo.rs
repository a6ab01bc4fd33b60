//! `baton demo`: four releases on a sandbox, driven by `kubectl` and `baton`.

use std::fs;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use baton_sandbox::{Sandbox, until_interrupted};
use tokio::process::Command;

const EXAMPLES: [(&str, &str); 4] = [
    ("shop-v1.yaml", include_str!("../../examples/shop-v1.yaml")),
    ("shop-v2.yaml", include_str!("../../examples/shop-v2.yaml")),
    ("shop-v3.yaml", include_str!("../../examples/shop-v3.yaml")),
    ("shop-v4.yaml", include_str!("../../examples/shop-v4.yaml")),
];

/// Headings, and commands that a shell runs exactly as they are printed.
const SCRIPT: &str = r#"
# The hub knows two members.
kubectl get clusters
kubectl create namespace shop

# Ship v1. It has one step, so it needs no command.
kubectl apply -f examples/shop-v1.yaml
baton -n shop wait shop

# Walk v2 through three steps. At staging it has one pod and no traffic. The cart is unchanged, and keeps its pod.
kubectl apply -f examples/shop-v2.yaml
baton -n shop status shop --watch --until-rest

# At canary the two share pods and traffic.
baton -n shop advance shop
baton -n shop status shop --watch --until-rest

# At full, v2 has everything.
baton -n shop advance shop
baton -n shop wait shop

# Break v2 in member-1: the sandbox makes its pods crash.
kubectl --context member-1 -n faults create configmap v2 --from-literal=crash-at-once=shop:v2
kubectl -n shop wait release/shop-v2 --for=jsonpath='{.status.phase}'=Degraded

# Ship the fix. Its first step needs pods from v2, so Baton holds it and says why.
kubectl apply -f examples/shop-v3.yaml
baton -n shop status shop --watch --until-rest

# Force it past the incumbent, and finish.
baton -n shop force shop --reason 'v2 is crashing' --finish --yes
baton -n shop status shop --watch --until-rest
baton -n shop history shop --limit 8

# v4 changes one line of config, which running pods get with no restart. At weight 0, only a pod that is named gets it.
kubectl annotate --local -f examples/shop-v4.yaml -o yaml baton.dev/canary-pods=$(kubectl --context member-1 -n shop get pods -l baton.dev/release=shop-v3 -o jsonpath='{.items[0].metadata.name}') | kubectl apply -f -
baton -n shop status shop --watch --until-rest
baton -n shop diff shop

# Then half of the pods.
baton -n shop advance shop
baton -n shop status shop --watch --until-rest

# Then all. They are still the pods that v3 started.
baton -n shop advance shop
baton -n shop wait shop
kubectl --context member-1 -n shop get pods -L baton.dev/config-release
"#;

#[derive(clap::Args)]
pub struct Args {
    /// Stay up afterwards, with the dashboard, until Ctrl-C.
    #[arg(long)]
    dashboard: bool,
}

pub async fn run(args: Args) -> Result<()> {
    let ended = until_interrupted(play(args.dashboard)).await?;
    ended.or(args.dashboard.then_some(())).context("interrupted")
}

async fn play(stays_up: bool) -> Result<()> {
    let start = Instant::now();
    println!("Starting a hub and two members: real control planes, whose pods run no containers.");
    let sandbox = Sandbox::start(2, None).await?;
    let controller = sandbox.start_own_controller().await?;

    let examples = sandbox.scratch().join("examples");
    fs::create_dir(&examples)?;
    for (name, content) in EXAMPLES {
        fs::write(examples.join(name), content)?;
    }

    for line in SCRIPT.lines() {
        if line.starts_with(['k', 'b']) {
            let log = || format!("the demo failed. The controller's log ends:\n{}\n", controller.log_tail());
            shell(&sandbox, line).await.with_context(log)?;
        } else {
            println!("{line}");
        }
    }
    println!("\nDone in {} s. `baton sandbox` starts a fleet to try by hand.", start.elapsed().as_secs());
    if stays_up {
        println!("\n# To try commands: export KUBECONFIG='{}'", sandbox.kubeconfig().display());
        shell(&sandbox, "baton dashboard --port 0").await?;
    }
    Ok(())
}

/// Runs a line of the script with the sandbox's `kubectl`, or with this program.
async fn shell(sandbox: &Sandbox, line: &str) -> Result<()> {
    println!("$ {line}");
    let (kubectl, (program, rest)) = (sandbox.kubectl(), line.split_once(' ').unwrap_or_default());
    let program =
        if program == "baton" { std::env::current_exe()?.into() } else { kubectl.get_program().to_owned() };
    let mut command = Command::new("/bin/sh");
    command
        .arg("-c")
        .arg(format!(r#"kubectl() {{ "$kubectl" "$@"; }}; kubectl=$1; exec "$0" {rest}"#))
        .arg(program)
        .arg(kubectl.get_program())
        .current_dir(sandbox.scratch())
        .kill_on_drop(true);
    for (name, value) in kubectl.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    let status = command.env_remove("BATON_DATABASE_URL").status().await.context("starting /bin/sh")?;
    ensure!(status.success(), "it ended with {status}");
    Ok(())
}
