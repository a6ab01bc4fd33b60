//! Many Applications whose one Secret changes, and then a restart and a rest at that size.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use kube::Client;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::meters::report;
use crate::mirror::{Mirror, Objects};
use crate::objects::{self, APPLICATION, BUDGET, NAMESPACE, Progress, RELEASE, SECRET};
use crate::restart::{self, URGENT};
use crate::rig::{QUIET, Rig};
use crate::viewing;

const MAX_CONCURRENT: usize = 20;

/// The namespaces in each state. The urgent one is left out.
#[derive(Default)]
struct Tally {
    rolling: HashSet<String>,
    most_rolling: usize,
    /// With a second Release.
    changed: HashSet<String>,
    /// With their first, and their second, Release complete.
    complete: [HashSet<String>; 2],
}

impl Tally {
    fn note(&mut self, namespace: &str, releases: &Objects<Progress>) {
        match releases.values().any(|it| it.is_rolling) {
            true => self.rolling.insert(namespace.into()),
            false => self.rolling.remove(namespace),
        };
        self.most_rolling = self.most_rolling.max(self.rolling.len());
        self.changed.extend(releases.contains_key("shop-2").then(|| namespace.into()));
        for (complete, name) in self.complete.iter_mut().zip(["shop-1", "shop-2"]) {
            complete.extend(releases.get(name).filter(|it| it.is_complete).map(|_| namespace.into()));
        }
    }
}

pub async fn run(size: usize) -> Result<()> {
    let mut rig = Rig::start(1).await?;
    let (hub, tally) = (rig.hub.clone(), Arc::new(watch::Sender::new(Tally::default())));
    let noted = tally.clone();
    let releases = Mirror::start(RELEASE.api(&hub, ""), objects::progress, move |namespace, releases| {
        if namespace != URGENT {
            noted.send_modify(|tally| tally.note(namespace, releases));
        }
    })
    .await?;
    let until = async |holds: &dyn Fn(&Tally) -> bool| tally.subscribe().wait_for(holds).await.map(drop);

    let began = Instant::now();
    let namespaces = set_up(&hub, size).await?;
    until(&|tally| tally.complete[0].len() == size).await?;
    report("first Releases, s", format!("{:.0}", began.elapsed().as_secs_f64()));
    report("memory with one Release each, MiB", rig.memory()?);

    let urgent = async |rig: &Rig, version| {
        let began = Timestamp::now();
        anyhow::Ok(restart::seconds_since(began, restart::force(rig, version).await?.await?))
    };
    urgent(&rig, 1).await?;

    rig.requests()?;
    let (profile, began) = (rig.profile()?, Instant::now());
    SECRET.patch(&hub, "platform", "shared", json!({"stringData": {"TOKEN": "second"}})).await?;
    until(&|tally| tally.changed.len() >= size / 10).await?;
    report("forced while Releases are made: starts, s", urgent(&rig, 2).await?);
    until(&|tally| tally.complete[1].len() >= size / 2).await?;
    report("forced half way through: starts, s", urgent(&rig, 3).await?);
    until(&|tally| tally.complete[1].len() == size).await?;
    report("the change, s", format!("{:.0}", began.elapsed().as_secs_f64()));
    // The targets of finished rollouts are written last.
    report("requests", rig.requests_until_quiet().await?);
    report("until the last write, s", format!("{:.0}", (began.elapsed() - QUIET).as_secs_f64()));
    report("CPU seconds", rig.profile()?.since(&profile));
    report(&format!("most rolling at once, of {MAX_CONCURRENT}"), tally.borrow().most_rolling);
    for namespace in &namespaces {
        let count = releases.until(namespace, |all| Some(all.len())).await?;
        ensure!(count == 2, "{namespace} has {count} Releases after one change");
    }
    report("controller memory, MiB", rig.memory()?);

    rig.stop_controller().await?;
    restart::run(&mut rig, 4).await?;
    viewing::run(&rig).await
}

async fn set_up(hub: &Client, size: usize) -> Result<Vec<String>> {
    let namespaces: Vec<_> = (0..size).map(|index| format!("team-{index}")).collect();
    let all = namespaces.iter().map(String::as_str).chain(["platform", URGENT]);
    objects::for_each(all, |name| NAMESPACE.create(hub, "", name, json!({}))).await?;
    let secret =
        json!({"metadata": {"annotations": {"baton.dev/share-with": "*"}}, "stringData": {"TOKEN": "first"}});
    SECRET.create(hub, "platform", "shared", secret).await?;
    let others = json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["platform"]});
    let budget =
        json!({"maxConcurrent": MAX_CONCURRENT, "namespaceSelector": {"matchExpressions": [others]}});
    BUDGET.create(hub, "", "all", json!({"spec": budget})).await?;
    objects::for_each(&namespaces, |namespace| APPLICATION.create(hub, namespace, "shop", application()))
        .await?;
    Ok(namespaces)
}

fn application() -> Value {
    let mut template = objects::template(1, 0, 1);
    template["config"] = json!([{"kind": "Secret", "name": "shared", "namespace": "platform"}]);
    template["manifests"][0]["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"secretRef": {"name": "shared"}}]);
    json!({"spec": {"template": template}})
}
