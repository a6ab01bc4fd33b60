//! API servers behind proxies, and a real Prometheus behind TLS and a password. All are on loopback.

use std::fs;
use std::process::Command;

use baton::sandbox::{HUB, Process, free_port};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tempfile::{NamedTempFile, TempDir};

use crate::harness::*;

/// Gives one cluster an address that leads to loopback too, but is not exempt from `HTTPS_PROXY`.
fn behind(kubeconfig: &str, cluster: usize, proxy_url: &str) -> String {
    let mut kubeconfig: Value = serde_saphyr::from_str(kubeconfig).unwrap();
    let cluster = &mut kubeconfig["clusters"][cluster]["cluster"];
    cluster["server"] = cluster["server"].as_str().unwrap().replace("127.0.0.1", "0.0.0.0").into();
    (cluster["tls-server-name"], cluster["proxy-url"]) = ("127.0.0.1".into(), proxy_url.into());
    kubeconfig.to_string()
}

/// Gives the error message if the command fails.
fn run(kubeconfig: &str, line: &str, environment: &[(&str, &str)]) -> Result<(), String> {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, kubeconfig).unwrap();
    let mut command = Command::new(baton());
    command
        .args(line.split(' '))
        .env_clear()
        .env("KUBECONFIG", file.path())
        .envs(environment.iter().copied());
    let output = command.output().unwrap();
    if output.status.success() { Ok(()) } else { Err(String::from_utf8(output.stderr).unwrap()) }
}

#[test]
fn a_command_takes_the_proxy_that_kubectl_would() {
    let _app = App::new();
    let (tunnel, direct) = (Tunnel::to(HUB), member(HUB).kubeconfig().unwrap());
    let (http, socks) = (tunnel.http_url(), format!("socks5://{}", tunnel.address));
    let (http, socks) = (http.as_str(), socks.as_str());
    let own = |proxy_url| behind(&direct, 0, proxy_url);
    for (kubeconfig, environment, is_proxied) in [
        (own(http), &[][..], true),
        (own(socks), &[("NO_PROXY", "*")], true),
        (own(""), &[("HTTPS_PROXY", http), ("NO_PROXY", "10.0.0.0/8,.example.com")], true),
        (own(""), &[("https_proxy", socks)], true),
        (own(""), &[("HTTPS_PROXY", http), ("no_proxy", "example.com,0.0.0.0/8")], false),
        (direct.clone(), &[("HTTPS_PROXY", http)], false),
        (direct.clone(), &[("HTTPS_PROXY", http), ("NO_PROXY", "example.com,")], false),
        (own(socks), &[("HTTPS_PROXY", "not a URL"), ("NO_PROXY", "<local>")], true),
        (own(""), &[("HTTPS_PROXY", http), ("NO_PROXY", "<local>,a,,b")], true),
        (own(""), &[("HTTPS_PROXY", http), ("NO_PROXY", "<local>,0.0.0.0/8,")], false),
    ] {
        let before = tunnel.connections();
        run(&kubeconfig, "list", environment).unwrap();
        assert_eq!(tunnel.connections() > before, is_proxied, "{environment:?}");
    }
    for (proxy, no_proxy, cause) in [
        (format!("http://me:hunter2@{}", tunnel.address), "", "proxy authorization required"),
        (format!("ftp://me:hunter2@{}", tunnel.address), "", "HTTPS_PROXY is not a URL"),
    ] {
        let error = run(&own(""), "list", &[("HTTPS_PROXY", &proxy), ("NO_PROXY", no_proxy)]).unwrap_err();
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
}

/// It has a private authority, and asks for a client certificate and a password.
struct Prometheus {
    address: String,
    /// What a Secret needs, to be let in.
    secret: Value,
    _process: Process,
    _folder: TempDir,
}

impl Prometheus {
    fn start() -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(rcgen::DnType::CommonName, "authority");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let [(cert, key), client] = ["127.0.0.1", "baton"].map(|name| {
            let key = KeyPair::generate().unwrap();
            let certificate =
                CertificateParams::new([name.into()]).unwrap().signed_by(&key, &authority).unwrap();
            (certificate.pem(), key.serialize_pem())
        });
        let (folder, address) = (tempfile::tempdir().unwrap(), format!("127.0.0.1:{}", free_port().unwrap()));
        let file = |name: &str, content: String| {
            fs::write(folder.path().join(name), content).unwrap();
            folder.path().join(name)
        };
        let web = json!({
            "tls_server_config": {"cert_file": file("tls.crt", cert), "key_file": file("tls.key", key),
                "client_ca_file": file("ca.crt", authority.pem()), "client_auth_type": "RequireAndVerifyClientCert"},
            "basic_auth_users": {"baton": bcrypt::hash("hunter2", 4).unwrap()},
        });
        let [_, program, _] = network::programs();
        let mut command = Command::new(program);
        command.env_clear().arg(format!("--web.listen-address={address}"));
        command.arg(format!("--storage.tsdb.path={}/data", folder.path().display()));
        command.arg("--config.file").arg(file("prometheus.yml", "{}".into()));
        command.arg("--web.config.file").arg(file("web.yml", web.to_string()));
        Self {
            address: format!("https://{address}"),
            secret: json!({"ca.crt": authority.pem(), "tls.crt": client.0, "tls.key": client.1, "username": "baton", "password": "hunter2"}),
            _process: sandbox().spawn("prometheus-networks", &mut command).unwrap(),
            _folder: folder,
        }
    }
}

#[test]
fn a_rollout_goes_through_proxies_and_is_checked_by_a_prometheus_that_asks_for_credentials() {
    let prometheus = Prometheus::start();
    let fleet = Exclusive::take();
    let [early, late] = BOTH.map(Tunnel::to);
    fleet.stop_controller();
    fleet.set_kubeconfig(EARLY, &behind(joined_kubeconfig(EARLY), 0, ""));
    let mut command = Command::new(baton());
    command.args(["controller", "--listen", "127.0.0.1:0"]).env_clear();
    command.env("KUBECONFIG", sandbox().kubeconfig()).env("HTTPS_PROXY", early.http_url());
    let _controller = sandbox().spawn("controller", &mut command).unwrap();

    let everyone = fs::read_to_string(sandbox().kubeconfig()).unwrap();
    let join = |proxy_url: &str| {
        run(&behind(&everyone, 2, proxy_url), &format!("cluster join --context {LATE} --overwrite"), &[])
    };
    assert_mentions(&join(&late.http_url()).unwrap_err(), &["your credentials", "--proxy-url"]);
    join(&format!("socks5://{}", late.address)).unwrap();

    let app = fleet.app();
    app.ship_v1(4);
    let server = json!({"address": prometheus.address, "secret": "networks"});
    BOTH.iter().for_each(|name| hub().patch(Kind::Cluster, name, json!({"spec": {"prometheus": server}})));
    let mut canary = step("canary", [50, 50], [50, 50]);
    canary["checks"] =
        json!([{"name": "up", "interval": "1s", "prometheus": {"query": "vector(1)", "min": 1}}]);
    let v2 = app.release("v2").steps([canary]).target("full").apply();
    let wait_error = |cause: &str| {
        let status = v2.wait_for(&format!("has a check that says {cause}"), |it| {
            it.0["checks"].to_string().contains(cause)
        });
        assert!(status.phase() != "Complete" && !status.0.to_string().contains("hunter2"));
    };
    let give = |keys: &[&str]| {
        let data = Value::from_iter(keys.iter().map(|key| (*key, prometheus.secret[key].clone())));
        hub().patch(Kind::Secret, "networks", json!({"stringData": data}));
    };
    hub().create(
        Kind::Secret,
        json!({"metadata": {"name": "networks"}, "stringData": {"header.X-Scope-OrgID": "shop"}}),
    );
    wait_error("invalid peer certificate");
    give(&["ca.crt", "tls.crt", "tls.key"]);
    wait_error("401 Unauthorized");
    give(&["username", "password"]);
    v2.wait_phase("Complete");

    // The members would answer directly too, so this shows which way the controller went.
    drop((early, late));
    BOTH.iter().for_each(|name| _ = fleet.wait_reachable(name, false));
}
