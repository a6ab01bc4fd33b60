//! `deploy/`, joining a member and uninstalling, on a fleet that is this test's alone.

use std::collections::BTreeSet;
use std::process::Command;

use baton::sandbox::{HUB, Sandbox, find_or_install};

use crate::harness::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn outcome(command: &mut Command) -> Result<String, String> {
    let output = command.current_dir(ROOT).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    if output.status.success() { Ok(text) } else { Err(text) }
}

#[test]
fn baton_is_installed_joined_to_a_member_and_removed_with_the_workloads_left_serving() {
    let fleet = block_on(Sandbox::start(1, None)).unwrap();
    let kubectl = |line: &str| outcome(fleet.kubectl().args(line.split(' ')));
    let baton_with = |line: &str| {
        outcome(Command::new(baton()).args(line.split(' ')).env_clear().env("KUBECONFIG", fleet.kubeconfig()))
    };
    kubectl("label namespace baton-system pod-security.kubernetes.io/warn=restricted").unwrap();
    for folder in ["deploy/overlays/ha", "deploy/overlays/single-cluster", "deploy"] {
        assert!(!kubectl(&format!("apply --dry-run=server -k {folder}")).unwrap().contains("PodSecurity"));
    }
    assert_mentions(&kubectl("kustomize deploy/overlays/ha").unwrap(), &["replicas: 2", "baton-database"]);
    kubectl("apply -k deploy").unwrap();
    assert_eq!(
        kubectl("apply --dry-run=server -f crds").unwrap().matches("unchanged").count(),
        baton_api::crds().len()
    );

    kubectl("delete clusters.baton.dev member-1").unwrap();
    kubectl("--context member-1 delete clusterrolebinding baton-member").unwrap();
    let controller = fleet.spawn_controller(baton(), "controller", &[]).unwrap();
    assert_mentions(
        &baton_with("cluster join --context member-1 --name eu-1 --region eu -l wave=early --var db=a=b")
            .unwrap(),
        &["eu-1 has joined"],
    );
    assert_mentions(
        &baton_with("cluster join --context hub --name eu-1").unwrap_err(),
        &["is for another server"],
    );
    assert_mentions(
        &baton_with("cluster join --context member-1").unwrap_err(),
        &["already joined, as the Cluster eu-1"],
    );
    baton_with("cluster join --context member-1 --name eu-1").unwrap();
    assert_eq!(
        kubectl(
            "get clusters.baton.dev eu-1 -o jsonpath={.spec.region},{.metadata.labels.wave},{.spec.vars.db}"
        )
        .unwrap(),
        "eu,early,a=b"
    );
    assert_mentions(&baton_with("uninstall --context member-1 --yes").unwrap_err(), &["is it the hub?"]);
    for (context, account, action) in [
        ("member-1", "baton-member", "create clusterrolebindings"),
        ("member-1", "baton-member", "create pods --subresource=exec"),
        ("member-1", "baton-member", "create pods"),
        ("member-1", "baton-member", "delete persistentvolumeclaims"),
        ("member-1", "baton-member", "delete namespaces"),
        ("hub", "baton", "create deployments"),
        ("hub", "baton", "create secrets -n default"),
        ("hub", "baton", "force releases.baton.dev"),
    ] {
        let answer = kubectl(&format!(
            "--context {context} auth can-i {action} --as=system:serviceaccount:baton-system:{account}"
        ));
        assert!(answer.is_err_and(|it| it.starts_with("no")), "{account} may {action}");
    }

    for (line, ending) in [
        ("create namespace shop", ""),
        ("apply -f examples/shop-v1.yaml", "is Complete"),
        ("apply -f examples/shop-v2.yaml", "is WaitingForCommand"),
    ] {
        kubectl(line).unwrap();
        assert_mentions(&baton_with("-n shop wait shop").unwrap_or_else(|it| it), &[ending]);
    }
    let workloads = || {
        kubectl("--context member-1 -n shop get pods,deployments,services -o jsonpath={..uid}{..replicas}{..selector}").unwrap()
    };
    let before = workloads();
    assert_mentions(
        &baton_with("uninstall").unwrap_err(),
        &["halfway", "shop/shop-v2", "nothing was changed"],
    );
    // The sandbox's Deployment runs no container, so this stands in for its pod's end.
    drop(controller);
    baton_with("uninstall --yes").unwrap();
    wait_until("the kinds are gone", || {
        !kubectl("get crds,clusterroles,validatingadmissionpolicies -o name").unwrap().contains("baton")
    });
    assert_eq!(workloads(), before);
    install_and_upgrade(&fleet, kubectl, baton_with);
}

/// On a hub that has lost Baton's kinds, roles and policy.
fn install_and_upgrade(
    fleet: &Sandbox,
    kubectl: impl Fn(&str) -> Result<String, String>,
    baton_with: impl Fn(&str) -> Result<String, String>,
) {
    let ids = |text: String| {
        let objects = baton_core::model::yaml::objects(text.as_bytes()).unwrap();
        BTreeSet::from_iter(objects.iter().map(|it| format!("{} {}", it["kind"], it["metadata"]["name"])))
    };
    let rendered = ["deploy", "deploy/strategies"].map(|it| kubectl(&format!("kustomize {it}")).unwrap());
    assert_eq!(ids(baton_with("install --dry-run").unwrap()), ids(rendered.join("---\n")));

    let image = || kubectl("-n baton-system get deployment baton -o jsonpath={..image}").unwrap();
    let hub = fleet.clusters().find(|it| it.name() == HUB).unwrap();
    block_on(hub.break_pods("absent:1", Fault::ImageMissing)).unwrap();
    assert_mentions(
        &baton_with("install --image absent:1 --timeout 1s").unwrap_err(),
        &["the controller is not ready"],
    );
    assert_mentions(
        &baton_with("install --image baton:2 --single-cluster").unwrap(),
        &["Upgrading", "Baton is ready"],
    );
    // Its account is a new one, for which the sandbox has no token.
    let kubeconfig = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&kubeconfig, block_on(hub.kubeconfig_as(SYSTEM, "baton")).unwrap()).unwrap();
    let mut controller = Command::new(baton());
    controller
        .args(["controller", "--listen=127.0.0.1:0", "--leader-elect=false", "--helm"])
        .arg(&tools().helm);
    let controller =
        fleet.spawn("again", controller.env_clear().env("KUBECONFIG", kubeconfig.path())).unwrap();
    let shipped = outcome(
        Command::new("/bin/sh")
            .args(["-c", "echo \"$1\" | \"$0\" -n new ship web -f - --create-namespace --strategy canary --to full --wait --timeout 1m"])
            .args([baton().as_os_str(), deployment("web", "web:1", 1).to_string().as_ref()])
            .env_clear()
            .env("KUBECONFIG", fleet.kubeconfig()),
    );
    assert_mentions(&shipped.unwrap(), &["The namespace new is created", "web-1 is Complete"]);
    assert_mentions(&kubectl("-n new get deployments").unwrap(), &["web-1-web"]);
    drop(controller);

    kubectl(r#"patch strategies.baton.dev canary --type=merge -p {"spec":{"mode":"Full"}}"#).unwrap();
    kubectl("-n baton-system set env deployment/baton BATON_DATABASE_URL=sqlite::memory:").unwrap();
    assert_mentions(
        &baton_with("install --image baton:3").unwrap_err(),
        &["someone has changed Deployment baton"],
    );
    assert_mentions(
        &baton_with("install --force-conflicts").unwrap(),
        &["Strategy canary has been edited", "is ready"],
    );
    assert_eq!(
        (image(), kubectl("get strategies.baton.dev canary -o jsonpath={..mode}").unwrap()),
        ("baton:2".into(), "Full".into())
    );
}

#[test]
fn the_argo_cd_script_tells_waiting_from_moving_and_from_trouble() {
    let [lua] = block_on(find_or_install(["lua"], &["lua=5.4"])).unwrap();
    for (status, expected) in [
        ("nil", "Progressing"),
        ("{observedGeneration = 1, phase = 'Complete'}", "Progressing"),
        ("{observedGeneration = 2, phase = 'Complete'}", "Healthy"),
        ("{observedGeneration = 2, phase = 'Superseded'}", "Healthy"),
        ("{observedGeneration = 2, phase = 'Superseded'}, kind = 'Application'", "Degraded"),
        ("{observedGeneration = 2, phase = 'Soaking'}", "Progressing"),
        ("{observedGeneration = 2, phase = 'WaitingForCommand'}", "Suspended"),
        ("{observedGeneration = 2, phase = 'IncumbentUnhealthy'}", "Degraded"),
    ] {
        let script = format!(
            "obj = {{metadata = {{generation = 2}}, status = {status}}}; io.write(dofile('deploy/argocd-health.lua').status)"
        );
        assert_eq!(outcome(Command::new(&lua).args(["-e", &script])).as_deref(), Ok(expected), "{status}");
    }
}
