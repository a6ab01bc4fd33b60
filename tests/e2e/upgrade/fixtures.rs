//! Makes the fixtures, by running a released program. Their README has the command.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use baton::sandbox::HUB;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{PASSWORD, SECRETS, SOAK, gate_of, soaked};
use crate::harness::gateway::Parents;
use crate::harness::released::{Common, Fixture, INCUMBENT_FAULT, NAMESPACES, new_app, path_of, url_of};
use crate::harness::*;

const HUB_KINDS: &str =
    "secrets,applications,releases,releasecontents,installationtargets,capacitytargets,traffictargets";
const MEMBER_KINDS: &str =
    "serviceaccounts,configmaps,secrets,deployments,replicasets,pods,services,endpointslices,httproutes";

#[test]
#[ignore = "rewrites the fixtures, with the program that BATON_RELEASED names"]
fn record() {
    let program = env::var_os("BATON_RELEASED").expect("BATON_RELEASED is the path of a released program");
    let fleet = Exclusive::take();
    fleet.stop_controller();
    BOTH.iter().for_each(|member| gateway::install_kinds(member));
    let database = sandbox().scratch().join("released.db");
    let flags = ["--database-url", &url_of(&database)];
    let controller = sandbox().spawn_controller(Path::new(&program), "controller", &flags).unwrap();

    let apps = BTreeMap::from(NAMESPACES.map(|namespace| (namespace, new_app(&fleet, namespace))));
    settled(&apps["settled"]);
    forced(&apps["forced"]);
    pinned(&apps["pinned"]);
    chart(&apps["chart"]);
    adopted(&apps["adopted"]);
    routed(&apps["routed"]);
    invalid(&apps["invalid"]);
    soaking(&apps["soaking"]);
    drop(controller);

    let key = get(HUB, &["-n", SYSTEM, "secret", "baton-key"]).remove(0);
    write("fleet", &Common { stopped_at: jiff::Timestamp::now(), key });
    for namespace in NAMESPACES {
        let mut history = Command::new(&program);
        history.args(["-n", namespace, "history", "shop", "-o", "json"]).args(flags);
        let mut history: Value = serde_json::from_slice(&history.output().unwrap().stdout).unwrap();
        let history = serde_json::from_value(history["items"].take()).unwrap();
        let mut fixture = Fixture { objects: objects_of(namespace), history };
        write(namespace, &fixture);
        if namespace == "invalid" {
            let release = fixture.objects.get_mut(HUB).unwrap().iter_mut().find(|it| it["kind"] == "Release");
            release.unwrap()["spec"]["manifests"] = json!([deployment("web", "invalid:v1", 2)]);
            write("invalid-now-accepted", &fixture);
        }
    }
    fs::copy(database, path_of("history.db")).unwrap();
}

fn draft(app: &App, name: &str) -> Draft {
    app.release(name).replicas(2).placement(json!({"regions": [{"name": "eu"}]}))
}

/// The history of `v1` is in the database alone.
fn settled(app: &App) {
    let [v1, ..] = ["v1", "v2", "v3"].map(|name| draft(app, name).ship());
    v1.delete();
    v1.wait_gone();
}

fn forced(app: &App) {
    let v1 = app.release("v1").replicas(2).ship();
    app.break_pods(&[LATE], "v1", INCUMBENT_FAULT);
    v1.wait_phase("Degraded");
    let v2 = app.release("v2").replicas(2).target("canary").apply();
    v2.wait_phase("IncumbentUnhealthy");
    v2.force();
    v2.wait_achieved("canary");
}

fn pinned(app: &App) {
    app.hub().create(Kind::Secret, secret("login", SECRETS[0]));
    let template = draft(app, "v1").with_config(Kind::Secret, "login", json!({"mode": "Pinned"}));
    start_application(app, template);
    app.hub().patch(Kind::Secret, "login", json!({"data": {"key": SECRETS[1]}}));
    app.stamped("shop-2").wait_achieved("canary");
}

fn chart(app: &App) {
    let repository = Repository::of(&Chart::create().with("templates/login.yaml", PASSWORD), &["1.0.0"]);
    start_application(app, draft(app, "v1").chart(&repository.url, "1.0.0", json!({"replicaCount": 2})));
    let change = json!({"spec": {"template": {"values": {"image": {"tag": "v2"}}}}});
    app.hub().patch(Kind::Application, "shop", change);
    app.stamped("shop-2").wait_achieved("canary");
}

fn start_application(app: &App, template: Draft) {
    let spec = template.target("canary").into_application();
    app.hub().create(Kind::Application, json!({"metadata": {"name": "shop"}, "spec": spec}));
    app.stamped("shop-1").finish();
}

fn adopted(app: &App) {
    let member = app.prepare(EARLY);
    member.create(Kind::Deployment, deployment("web", "adopted:web", 2));
    member.create(Kind::Service, service("shop", "web"));
    app.wait_runs(&[EARLY], "web=2", "web=2");
    draft(app, "v1").set("spec/adopt", true).reach("canary");
}

fn routed(app: &App) {
    let _parents = Parents::of(app, EARLY);
    draft(app, "v1").through_gateway().ship();
    draft(app, "v2").through_gateway().steps([step("canary", [100, 50], [95, 5])]).reach("canary");
}

fn invalid(app: &App) {
    let mut set = deployment("db", "invalid:v1", 2);
    set["kind"] = "StatefulSet".into();
    draft(app, "v1").set("spec/manifests", json!([set])).target("full").apply().wait_phase("Invalid");
}

fn soaking(app: &App) {
    draft(app, "v1").ship();
    let mut canary = step("canary", [50, 50], [50, 50]);
    canary["soak"] = format!("{}s", SOAK.as_secs()).into();
    let v2 = draft(app, "v2").steps([canary]).apply();
    v2.wait_phase("Soaking");
    wait_until("the soak is half done", || soaked(&gate_of(&v2.object())) >= SOAK / 2);
}

fn objects_of(namespace: &str) -> BTreeMap<String, Vec<Value>> {
    let of_cluster = |cluster: &str| {
        let mut objects =
            get(cluster, &["namespaces", &format!("--field-selector=metadata.name={namespace}")]);
        objects
            .extend(get(cluster, &["-n", namespace, if cluster == HUB { HUB_KINDS } else { MEMBER_KINDS }]));
        objects.extend(get(
            cluster,
            &["-n", SYSTEM, "secrets", "-l", &format!("baton.dev/namespace={namespace}")],
        ));
        objects.retain(|it| !["default", "kube-root-ca.crt"].contains(&name_of(it)));
        (!objects.is_empty()).then(|| (cluster.to_owned(), objects))
    };
    [HUB, EARLY, LATE].into_iter().filter_map(of_cluster).collect()
}

fn get(cluster: &str, args: &[&str]) -> Vec<Value> {
    let args = [&["--context", cluster, "get", "-o", "json", "--show-managed-fields"], args].concat();
    let found: Value = serde_json::from_str(&kubectl(&args)).unwrap();
    let mut objects = found["items"].as_array().cloned().unwrap_or_else(|| vec![found]);
    for object in &mut objects {
        // Kubernetes' controllers make these, so nothing is ever applied to them.
        let is_derived = ["Pod", "ReplicaSet", "EndpointSlice"].iter().any(|kind| object["kind"] == *kind);
        let metadata = object["metadata"].as_object_mut().unwrap();
        metadata.retain(|field, _| field != "resourceVersion" && !(is_derived && field == "managedFields"));
    }
    objects
}

fn write<T: Serialize + DeserializeOwned + PartialEq>(file: &str, content: &T) {
    let text = serde_saphyr::to_string(content).unwrap();
    assert!(serde_saphyr::from_str::<T>(&text).unwrap() == *content, "{file} does not read back the same");
    fs::write(path_of(&format!("{file}.yaml")), text).unwrap();
}
