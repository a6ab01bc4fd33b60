//! `baton ship`, `diff -f`, `set image` and `restart`.

use std::fs;

use tempfile::TempDir;

use crate::harness::*;

/// A folder of files.
struct Folder(TempDir);

impl Folder {
    fn of(files: &[(&str, String)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    fn write(&self, name: &str, text: impl ToString) {
        fs::write(self.0.path().join(name), text.to_string()).unwrap();
    }

    fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }
}

fn yaml(object: &Value) -> String {
    serde_saphyr::to_string(object).unwrap()
}

fn template(app: &App) -> Value {
    app.hub().get(Kind::Application, "shop")["spec"]["template"].take()
}

/// An Application of one step that settles at once, so that each further command is quick.
fn quick(app: &App, draft: Draft) {
    let spec = draft.steps([]).incremental().into_application();
    app.hub().create(Kind::Application, json!({"metadata": {"name": "shop"}, "spec": spec}));
    app.stamped("shop-1").wait_phase("Complete");
}

#[test]
fn what_kubectl_started_from_untidy_files_is_adopted_and_canaried_with_two_commands() {
    let app = App::new();
    let deployer = Person::with_role(&app, "deployer");
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [service("shop", "web"), config_map("notes", "a")]});
    let mut cart = deployment("cart", "cart:v1", 2);
    cart["metadata"]["namespace"] = app.namespace.as_str().into();
    let folder = Folder::of(&[
        (
            "web.yaml",
            format!("\u{feff}---\n# none\n---\n{}---\n", yaml(&deployment("web", &app.image("v1"), 4)))
                .replace('\n', "\r\n"),
        ),
        ("cart.yml", yaml(&cart)),
        ("list.json", list.to_string()),
        ("README.md", "# Shop: a: b".into()),
    ]);
    for name in BOTH {
        app.prepare(name);
        kubectl(&["--context", name, "-n", &app.namespace, "apply", "-f", folder.path()]);
    }
    app.wait_and_require_endpoints(&BOTH, 4);
    let before = BOTH.map(|it| app.member(it).names(Kind::Pod));

    let shipped = deployer.run(&format!("ship shop -f {} --adopt", folder.path()));
    assert_mentions(
        &shipped,
        &[
            "Application shop is created",
            "Its Release is shop-1",
            "goes to step canary",
            "wait release/shop-1",
        ],
    );
    let set = format!("set image shop main={}", app.image("v2"));
    let (code, text) = deployer.try_run(&format!("{set} --wait"), "");
    assert_eq!(code, 3, "{text}");
    for (name, before) in BOTH.into_iter().zip(before) {
        let (kept, new): (Vec<_>, Vec<_>) =
            app.member(name).names(Kind::Pod).into_iter().partition(|it| before.contains(it));
        assert_eq!((kept, new.len()), (before, 1));
        assert!(new[0].starts_with("shop-2-web") && app.serving_pods(name).contains(&new[0]), "{new:?}");
    }

    let images = format!("Adopted {} shop-2 {} both cart:v1", app.image("v1"), app.image("v2"));
    assert_mentions(&squeezed(&deployer.run("status shop")), &[&images]);
    assert_mentions(&deployer.run("list"), &[&format!("{} → {}", app.image("v1"), app.image("v2"))]);
    let history = squeezed(&deployer.run("history shop"));
    assert_mentions(
        &history,
        &[
            &format!("shop-1 Shipped {}", deployer.name),
            &format!("shop-2 Shipped {}", deployer.name),
            "set image main=",
        ],
    );
    assert_mentions(&deployer.run(&set), &["nothing was changed", "advance shop-2"]);
    for (line, why) in [
        ("status shpo", "Did you mean shop?"),
        ("restart shpo", "Did you mean shop?"),
        ("set image shop mian=a", "Did you mean main?"),
        ("advance shop --to ful", "Did you mean full?"),
        ("ship shop --to ful", "Did you mean full?"),
        ("restart shop", "ships the whole template"),
    ] {
        deployer.is_refused(line, why);
    }
    assert_eq!(app.hub().names(Kind::Release), ["shop-1", "shop-2"]);
}

#[test]
fn a_secret_goes_to_the_hub_only_with_the_right_to_write_it_and_no_viewer_sees_it() {
    let app = App::new();
    let (admin, deployer) = (Person::admin(&app), Person::with_role(&app, "deployer"));
    quick(&app, app.release("v1").replicas(1).only_late());
    let mut web = deployment("web", &app.image("v1"), 1);
    web["spec"]["template"]["spec"]["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "login"}}]);
    let folder = Folder::of(&[("web.yaml", yaml(&web)), ("shop.yaml", yaml(&service("shop", "web")))]);
    // These are `hunter2` and `hunter3`.
    let values = ["aHVudGVyMg==", "aHVudGVyMw=="];
    folder.write("login.yaml", secret("login", values[0]));
    let (ship, diff) = (format!("ship shop -f {}", folder.path()), format!("diff shop -f {}", folder.path()));
    let before = template(&app);

    deployer.is_refused(&ship, "lack the right to get secrets");
    let rules = json!([{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}]);
    app.hub().create(Kind::Role, json!({"metadata": {"name": "reader"}, "rules": rules}));
    admin.kubectl(&["create", "rolebinding", "reader", "--role=reader", "--user", &deployer.name]).unwrap();
    wait_until("it may read Secrets", || deployer.try_run(&diff, "").0 == 1);
    deployer.is_refused(&ship, "lack the right to create secrets");
    app.hub().create(Kind::Secret, secret("login", "b3RoZXI="));
    admin.is_refused(&ship, "not this application's");
    app.hub().delete(Kind::Secret, "login");
    assert_eq!(template(&app), before);

    let mut said = deployer.run(&format!("{ship} --dry-run -o yaml"));
    assert_mentions(&said, &["kind: Application", "name: login", "is not printed"]);
    for (value, release) in values.into_iter().zip(["shop-2", "shop-3"]) {
        folder.write("login.yaml", secret("login", value));
        let (code, shown) = admin.try_run(&diff, "");
        assert!(code == 1 && shown.contains("data.key"), "{shown}");
        let shipped = admin.run(&format!("{ship} --wait"));
        assert_mentions(&shipped, &[&format!("{release} is Complete")]);
        assert_eq!(app.config_of(LATE, &format!("{release}-web")).1, value);
        said += &(shown + &shipped);
    }
    assert_eq!(admin.try_run(&diff, ""), (0, String::new()));
    assert_mentions(&deployer.run(&ship), &["nothing was changed"]);
    assert_eq!(admin.try_run("diff shop -f absent", "").0, 2);
    let after = template(&app);
    assert_eq!((&after["placement"], &after["strategy"]), (&before["placement"], &before["strategy"]));
    said += &json!([app.hub().list(Kind::Application), app.hub().list(Kind::Release)]).to_string();
    assert!(!said.contains("aHVudGVy") && !said.contains("hunter"), "{said}");
}

#[test]
fn a_restart_outlasts_the_same_files_and_an_application_takes_after_its_releases() {
    let app = App::new();
    let deployer = Person::with_role(&app, "deployer");
    app.release("v1").replicas(1).only_late().incremental().ship();
    deployer.is_refused("set image shop main=a", "has Releases, and no Application");
    assert_mentions(&deployer.run("ship shop --wait"), &["from v1", "shop-1 is Complete"]);
    assert_eq!(app.member(EARLY).names(Kind::Pod), [""; 0]);

    let by_flux = json!({"labels": {"kustomize.toolkit.fluxcd.io/name": "apps"}});
    app.hub().patch(Kind::Application, "shop", json!({"metadata": by_flux, "spec": {"settle": "500ms"}}));
    let before = app.serving_pods(LATE);
    assert_mentions(
        &deployer.run("restart shop --wait"),
        &["Flux manages shop, and will undo this", "shop-2 is Complete"],
    );
    assert!(app.serving_pods(LATE).is_disjoint(&before));
    let objects =
        [service("shop", "web"), deployment("web", &app.image("v1"), 1)].map(|it| yaml(&it)).join("---\n");
    let (code, text) = deployer.try_run("ship shop -f - --wait", &objects);
    assert!(code == 0 && text.contains("nothing was changed"), "{text}");
    deployer.is_refused("ship shop -f -", "standard input has no Kubernetes object");

    let images = json!([{"name": app.namespace, "newTag": "v2"}]);
    let kustomization = json!({"resources": ["all.yaml"], "images": images}).to_string();
    let folder = Folder::of(&[("all.yaml", objects), ("kustomization.yaml", kustomization)]);
    deployer.is_refused(&format!("ship shop -f {}", folder.path()), "use -k");
    let admin = Person::admin(&app);
    admin.is_refused("ship shop --strategy cannary", "Did you mean canary?");
    let (code, text) =
        admin.try_run(&format!("ship shop -k {} --strategy canary --to half --wait", folder.path()), "");
    assert!(code == 3 && text.contains("At step half"), "{text}");
    assert_eq!(deployer.json("status shop")["images"], json!([app.image("v2")]));

    deployer.run("abort shop");
    wait_until("it is aborted", || app.hub().get(Kind::Application, "shop")["status"]["phase"] == "Aborted");
    deployer.is_refused("ship shop --to full", "ships the whole template, and not what serves");
    deployer.run("scale shop 300%");
    assert_mentions(
        &deployer.run("set image shop main=fix"),
        &["is scaled to 300%", "Its Release is shop-4"],
    );
    assert_eq!(app.stamped("shop-4").object()["metadata"]["annotations"]["baton.dev/scale"], "300%");
}

#[test]
fn a_chart_takes_values_an_image_and_a_restart_and_stays_at_its_version() {
    let app = App::new();
    let (deployer, chart) = (Person::with_role(&app, "deployer"), Chart::create());
    let repository = Repository::of(&chart, &["1.0.0"]);
    quick(&app, app.release("v1").chart(&repository.url, "1.x", json!({})).only_late());
    let folder =
        Folder::of(&[("values.yaml", "\u{feff}replicaCount: 2\r\nimage: {repository: web}\r\n".into())]);
    let ship = format!(
        "ship shop --chart {}/shop --values {}/values.yaml --set-string image.tag=2",
        repository.url,
        folder.path()
    );
    let images = |line: &str| {
        deployer.run(&format!("{line} --wait"));
        deployer.json("status shop")["images"].take()
    };
    assert_eq!(images(&ship), json!(["web:2"]));

    repository.publish(&chart, "1.1.0");
    assert_eq!(images("set image shop shop=web:hotfix"), json!(["web:hotfix"]));
    let before = app.serving_pods(LATE);
    assert_eq!(images("restart shop"), json!(["web:hotfix"]));
    assert!(app.serving_pods(LATE).is_disjoint(&before));
    assert_eq!(images("ship shop --set image.tag=v3"), json!(["web:v3"]));
    assert_eq!(
        (app.serving_pods(LATE).len(), &deployer.json("status shop")["chart"]["version"]),
        (2, &json!("1.0.0"))
    );
    deployer.is_refused("ship shop --set image=null", "Invalid");
}
