//! Someone with one of the shipped roles, who runs `baton` and `kubectl`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use baton::sandbox::HUB;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{App, Kind, baton, block_on, member, sandbox, tools, wait_until};

pub struct Person {
    pub name: String,
    pub token: String,
    kubeconfig: NamedTempFile,
    namespace: String,
}

impl Person {
    /// `role` is viewer, deployer, approver or emergency, bound in the application's namespace alone.
    pub fn with_role(app: &App, role: &str) -> Self {
        app.hub().create(Kind::ServiceAccount, json!({"metadata": {"name": role}}));
        app.hub().create(Kind::RoleBinding, json!({"metadata": {"name": role},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": format!("baton-{role}")},
            "subjects": [{"kind": "ServiceAccount", "name": role, "namespace": app.namespace}]}));
        let mut config: Value =
            serde_saphyr::from_str(&block_on(member(HUB).kubeconfig_as(&app.namespace, role)).unwrap())
                .unwrap();
        config["contexts"][0]["context"]["namespace"] = app.namespace.as_str().into();
        let person = Self {
            name: format!("system:serviceaccount:{}:{role}", app.namespace),
            token: config["users"][0]["user"]["token"].as_str().unwrap().into(),
            kubeconfig: NamedTempFile::new().unwrap(),
            namespace: app.namespace.clone(),
        };
        std::fs::write(&person.kubeconfig, config.to_string()).unwrap();
        wait_until("the role is in force", || person.try_run("list", "").0 == 0);
        person
    }

    /// The sandbox's own user, who may do anything.
    pub fn admin(app: &App) -> Self {
        let text = std::fs::read_to_string(sandbox().kubeconfig()).unwrap();
        let mut config: Value = serde_saphyr::from_str(&text).unwrap();
        for context in config["contexts"].as_array_mut().unwrap() {
            context["context"]["namespace"] = app.namespace.as_str().into();
        }
        let (kubeconfig, namespace) = (NamedTempFile::new().unwrap(), app.namespace.clone());
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        Self { name: String::new(), token: String::new(), kubeconfig, namespace }
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(baton());
        command.args(line.split(' ')).env_clear().env("KUBECONFIG", self.kubeconfig.path());
        command.env("PATH", tools().kubectl.parent().unwrap());
        command
    }

    /// Gives the exit code, and the output followed by the errors.
    pub fn try_run(&self, line: &str, input: &str) -> (i32, String) {
        let mut child = self
            .command(line)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        let output = child.wait_with_output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        let (code, text) = self.try_run(line, "");
        assert_eq!(code, 0, "baton {line}: {text}");
        text
    }

    #[track_caller]
    pub fn is_refused(&self, line: &str, why: &str) {
        let (code, text) = self.try_run(line, "");
        assert!(code != 0 && text.contains(why), "baton {line}: {code}: {text}");
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} -o json"))).unwrap()
    }

    pub fn kubectl(&self, args: &[&str]) -> Result<(), String> {
        let cache = tempfile::tempdir().unwrap();
        let mut command = Command::new(&tools().kubectl);
        command
            .args(["-n", &self.namespace])
            .args(args)
            .env_clear()
            .env("HOME", cache.path())
            .env("KUBECONFIG", self.kubeconfig.path());
        let output = command.output().unwrap();
        if output.status.success() { Ok(()) } else { Err(String::from_utf8(output.stderr).unwrap()) }
    }

    pub fn apply(&self, object: &Value) -> Result<(), String> {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, object.to_string()).unwrap();
        self.kubectl(&["apply", "-f", file.path().to_str().unwrap()])
    }

    pub fn dashboard(&self) -> Served {
        self.dashboard_with("--port 0 --context hub")
    }

    pub fn dashboard_with(&self, flags: &str) -> Served {
        let mut child = self.command(&format!("dashboard {flags}")).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Served { address: line.split('/').nth(2).unwrap().into(), child }
    }
}

/// A server, killed when dropped.
pub struct Served {
    pub address: String,
    child: Child,
}

impl Served {
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Gives the status and the body, or 0 if nothing listens. `headers` are whole lines.
pub fn http_get(address: &str, path: &str, headers: &[&str]) -> (u16, String) {
    http_call(address, &format!("GET {path}"), headers, "")
}

/// `request` is a method and a path.
pub fn http_call(address: &str, request: &str, headers: &[&str], body: &str) -> (u16, String) {
    let Ok(mut stream) = TcpStream::connect(address) else { return (0, String::new()) };
    let host = (!headers.iter().any(|it| it.starts_with("host:"))).then(|| format!("host: {address}\r\n"));
    let headers: String = host.into_iter().chain(headers.iter().map(|it| format!("{it}\r\n"))).collect();
    let head =
        format!("{request} HTTP/1.1\r\nconnection: close\r\ncontent-length: {}\r\n{headers}", body.len());
    stream.write_all(format!("{head}\r\n{body}").as_bytes()).unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.into())
}
