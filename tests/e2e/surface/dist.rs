//! The one YAML file of `make dist`.

use std::process::Command;

use baton::sandbox::Sandbox;

use crate::harness::*;

#[test]
fn one_apply_installs_everything_in_a_cluster_that_has_nothing_of_baton() {
    let sandbox = block_on(Sandbox::start(1, None)).unwrap();
    let succeed = |command: &mut Command| {
        let output = command.output().unwrap();
        assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let kubectl = |line: &str| {
        succeed(
            sandbox.kubectl().current_dir(sandbox.scratch()).args(["--context", EARLY]).args(line.split(' ')),
        )
    };
    succeed(
        Command::new("make")
            .args(["-C", env!("CARGO_MANIFEST_DIR"), "dist-yaml", "DIST_IMAGE=example.com/baton:1"])
            .arg(format!("DIST={}", sandbox.scratch().display()))
            .arg(format!("KUBECTL={}", sandbox.tools().kubectl.display())),
    );

    // A member has none of the kinds, but joining it made the namespace.
    kubectl("delete namespace baton-system");
    kubectl("apply -f baton.yaml");
    kubectl("-n baton-system rollout status deployment/baton --timeout=60s");
    let image = kubectl("-n baton-system get deployment/baton -o jsonpath={..image}");
    assert_eq!(image, "example.com/baton:1");
    kubectl("get validatingadmissionpolicybinding/baton clusterrole/baton-deployer");
    let kinds =
        |context: &str| succeed(sandbox.kubectl().args(["--context", context, "get", "crds", "-o", "name"]));
    assert_eq!(kinds(EARLY), kinds(baton::sandbox::HUB));
}
