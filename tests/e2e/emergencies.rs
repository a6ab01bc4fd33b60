//! `baton skip`, `override`, `scale`, `suspend` and `resume`.

use crate::harness::*;

#[test]
fn each_verb_does_what_its_annotation_does_and_the_history_names_who_gave_it() {
    let app = App::new();
    let (deployer, on_call) = (Person::with_role(&app, "deployer"), Person::with_role(&app, "emergency"));
    app.release("v1").replicas(2).ship();
    app.hub()
        .create(Kind::RolloutBlock, json!({"metadata": {"name": "freeze"}, "spec": {"message": "Not now"}}));
    let mut soaked = step("canary", [100, 50], [50, 50]);
    soaked["soak"] = "1h".into();
    let v2 = app.release("v2").replicas(2).steps([soaked]).apply();
    v2.wait_phase("Blocked");

    let offered = format!("baton -n {0} override release/v2 {0}/freeze", app.namespace);
    assert_mentions(&on_call.run("status shop"), &[&offered]);
    deployer.is_refused("override shop freeze", "you need the verb force");
    on_call.is_refused(&format!("override shop {}/freze", app.namespace), "/freeze?");
    on_call.run("override shop freeze");
    v2.wait_phase("Soaking");

    deployer.is_refused("scale shop 2", "give a percent");
    deployer.is_refused("scale shop membr-2=200%", "Did you mean member-2?");
    deployer.run(&format!("scale shop {LATE}=200%"));
    deployer.run(&format!("scale shop {EARLY}=300%"));
    wait_until("both sides have grown", || BOTH.map(|it| app.sizes(it)) == ["v1=6 v2=3", "v1=4 v2=2"]);

    assert_mentions(&deployer.run("suspend shop --reason debugging"), &["v2 is suspended", "resume v2"]);
    deployer.run("scale shop --undo");
    remains("nothing is written", || app.sizes(LATE) == "v1=4 v2=2");
    deployer.run("resume shop");
    wait_until("both sides have shrunk", || BOTH.map(|it| app.sizes(it)) == ["v1=2 v2=1"; 2]);

    on_call.is_refused("skip shop membr-2", "Did you mean member-2?");
    on_call.run(&format!("skip shop {LATE}"));
    assert_mentions(&on_call.run(&format!("skip shop {EARLY}")), &["does not wait for member-1, member-2"]);
    assert_mentions(&on_call.run("skip shop --undo"), &["skips no cluster"]);
    on_call.is_refused("skip shop --gates", "no reason, no skip");
    on_call.run("skip shop --gates --reason urgent");
    v2.wait_phase("WaitingForCommand");

    let history = deployer.json("history shop")["items"].take();
    let commands =
        history.as_array().unwrap().iter().filter(|it| it["release"] == "v2" && it["commanded"] == true);
    let named = commands.filter_map(|it| {
        Some(format!("{} {}", it["event"].as_str()?, it["user"].as_str()?.rsplit(':').next()?))
    });
    assert_eq!(
        Vec::from_iter(named).join(", "),
        "OverrodeBlock emergency, Scaled deployer, Scaled deployer, Suspended deployer, Withdrew deployer, \
         Withdrew deployer, SkippedClusters emergency, SkippedClusters emergency, Withdrew emergency, SkippedGates emergency"
    );
}
