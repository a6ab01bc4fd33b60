//! A member that refuses, delays or changes what Baton writes.

use crate::harness::*;

/// A policy for one test's namespace in `LATE`. It lasts until it is dropped.
struct Policy(String);

impl Policy {
    /// Refuses a Deployment of `v2`, as a webhook does whose cache lags.
    fn refusing(app: &App) -> Self {
        let validation = json!({"expression": "object.metadata.name != 'v2-web'", "message": "not just now"});
        let policy = Self::apply(app, "Validating", json!({"validations": [validation]}));
        wait_until("the policy refuses", || dry_run(app).is_err());
        policy
    }

    fn apply(app: &App, kind: &str, mut spec: Value) -> Self {
        let name = &app.namespace;
        let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["CREATE", "UPDATE"]});
        spec["matchConstraints"] = json!({"resourceRules": [rule], "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}});
        let (version, binding) = match kind {
            "Validating" => ("v1", json!({"policyName": name, "validationActions": ["Deny"]})),
            _ => ("v1beta1", json!({"policyName": name})),
        };
        let objects = [("", spec), ("Binding", binding)].map(|(suffix, spec)| {
            json!({"apiVersion": format!("admissionregistration.k8s.io/{version}"),
                "kind": format!("{kind}AdmissionPolicy{suffix}"), "metadata": {"name": name}, "spec": spec})
        });
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string())
            .unwrap();
        kubectl(&["--context", LATE, "apply", "-f", file.path().to_str().unwrap()]);
        Self(format!("{kind}AdmissionPolicyBinding/{name}"))
    }
}

impl Drop for Policy {
    fn drop(&mut self) {
        _ = try_kubectl(&["--context", LATE, "delete", &self.0]);
    }
}

/// The replicas that `LATE` would store for a Deployment `v2-web` of one.
fn dry_run(app: &App) -> Result<String, String> {
    let create = "create deployment v2-web --image=shop --dry-run=server -o jsonpath={.spec.replicas}";
    try_kubectl(&Vec::from_iter(
        ["--context", LATE, "-n", &app.namespace].into_iter().chain(create.split(' ')),
    ))
}

#[test]
fn raised_replicas_are_named_and_not_written_again_and_a_sidecar_holds_nothing() {
    let app = App::new();
    app.ship_v1(4);
    let mutation =
        |expression: &str| json!({"patchType": "JSONPatch", "jsonPatch": {"expression": expression}});
    let raise =
        "object.spec.replicas == 1 ? [JSONPatch{op: 'replace', path: '/spec/replicas', value: 2}] : []";
    let sidecar = "object.spec.template.spec.containers.size() == 1 && object.metadata.name == 'v2-web' ? [\
        JSONPatch{op: 'replace', path: '/spec/template/spec/containers/0/image', value: 'mirror/shop'}, \
        JSONPatch{op: 'add', path: '/spec/template/spec/containers/-', value: {'name': 'proxy', 'image': 'proxy'}}] : []";
    let spec = json!({"reinvocationPolicy": "Never", "mutations": [mutation(raise), mutation(sidecar)]});
    let policy = Policy::apply(&app, "Mutating", spec);
    wait_until("the policy raises", || dry_run(&app) == Ok("2".into()));

    let v2 = app.release("v2").strategy("onFailure", "Abort").apply();
    v2.wait_report("Blocked", &[LATE, "spec.replicas of Deployment v2-web from 1 to 2"]);
    let stored = || app.member(LATE).get(Kind::Deployment, "v2-web");
    assert_eq!(stored()["spec"]["template"]["spec"]["containers"][1]["name"], "proxy");
    remains("it is written once", || stored()["metadata"]["generation"] == 1);

    drop(policy);
    v2.wait_phase("WaitingForCommand");
    app.assert_runs(&BOTH, "v1=4 v2=1", "v1=4");
}

#[test]
fn a_refusal_that_clears_aborts_nothing_and_a_role_goes_in_before_its_binding() {
    let app = App::new();
    app.ship_v1(2);
    let policy = Policy::refusing(&app);
    let mut v2 = app.release("v2").replicas(2).steps([]).strategy("onFailure", "Abort");
    // Each pair is a race, which applying them at once loses now and then.
    for name in (0..8).map(|index| format!("reader-{index}")) {
        let (version, metadata) = ("rbac.authorization.k8s.io/v1", json!({"name": name}));
        let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}]);
        v2 = v2
            .with(json!({"apiVersion": version, "kind": "Role", "metadata": metadata, "rules": rules}))
            .with(json!({
                "apiVersion": version, "kind": "RoleBinding", "metadata": metadata,
                "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name},
                "subjects": [{"kind": "ServiceAccount", "name": "default"}],
            }));
    }
    let v2 = v2.apply();
    v2.wait_report("ContenderUnhealthy", &[LATE, "not just now"]);
    drop(policy);
    v2.wait_phase("Complete");
    let is_about_a_binding =
        |line: &&str| line.contains(&app.namespace) && line.contains("cannot apply RoleBinding");
    assert_eq!(controller_log().lines().find(is_about_a_binding), None);
}
