//! One tab of real Chromium, driven over the DevTools protocol on a pipe. It reaches only loopback.

use std::cell::Cell;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use k8s_openapi::ByteString;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::wait::{PATIENCE, POLL};
use super::{Served, eventually};

const FLAGS: [&str; 12] = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--no-first-run",
    "--no-proxy-server",
    "--hide-scrollbars",
    "--lang=en-US",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP other.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];
const MOST_TABS: usize = 60;

pub struct Browser {
    child: Child,
    replies: Receiver<Value>,
    last_id: Cell<u64>,
    session: Option<String>,
    base: String,
    _profile: TempDir,
}

impl Browser {
    pub fn on(served: &Served) -> Self {
        let profile = tempfile::tempdir().unwrap();
        // Chromium takes its pipe on descriptors 3 and 4, and its sandbox refuses root.
        let mut child = Command::new("sh")
            .args(["-c", r#"exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "chromium"])
            .args(FLAGS)
            .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let ((sender, replies), output) = (channel(), BufReader::new(child.stdout.take().unwrap()));
        std::thread::spawn(move || {
            output
                .split(0)
                .map_while(Result::ok)
                .try_for_each(|it| sender.send(serde_json::from_slice(&it).unwrap()))
        });
        let base = format!("http://{}/", served.address);
        let mut browser =
            Self { child, replies, last_id: Cell::new(0), session: None, base, _profile: profile };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let attached = browser.call("Target.attachToTarget", json!({"targetId": tab, "flatten": true}));
        let clipboard = ["clipboardReadWrite", "clipboardSanitizedWrite"];
        browser.call("Browser.grantPermissions", json!({"permissions": clipboard}));
        browser.session = attached["sessionId"].as_str().map(Into::into);
        browser.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        browser.resize(1360, 1100);
        browser
    }

    fn try_call(&self, method: &str, params: Value) -> Result<Value, String> {
        self.last_id.update(|id| id + 1);
        let mut request = json!({"id": self.last_id.get(), "method": method, "params": params});
        if let Some(session) = &self.session {
            request["sessionId"] = session.as_str().into();
        }
        let failed = |why: &dyn std::fmt::Display| format!("{method}: {why}; is chromium on PATH?");
        self.child
            .stdin
            .as_ref()
            .unwrap()
            .write_all(format!("{request}\0").as_bytes())
            .map_err(|it| failed(&it))?;
        loop {
            let mut reply = self.replies.recv_timeout(PATIENCE).map_err(|it| failed(&it))?;
            if reply["id"] == self.last_id.get() {
                return reply.get_mut("result").map(Value::take).ok_or_else(|| format!("{method}: {reply}"));
            }
        }
    }

    #[track_caller]
    pub fn call(&self, method: &str, params: Value) -> Value {
        self.try_call(method, params).unwrap()
    }

    fn try_eval(&self, script: &str) -> Result<Value, String> {
        let params = json!({"expression": script, "returnByValue": true, "awaitPromise": true});
        let mut reply = self.try_call("Runtime.evaluate", params)?;
        match reply.get("exceptionDetails") {
            Some(exception) => Err(format!("{script}: {exception}")),
            None => Ok(reply["result"]["value"].take()),
        }
    }

    #[track_caller]
    pub fn eval(&self, script: &str) -> Value {
        self.try_eval(script).unwrap()
    }

    #[track_caller]
    pub fn wait_until(&self, script: &str) {
        eventually(script, || self.try_eval(script).ok().filter(|it| *it == true));
    }

    pub fn go_to(&self, url: &str) {
        self.call("Page.navigate", json!({"url": url}));
    }

    /// Loads the dashboard afresh at an address such as `#/namespace/name`, and waits until it is drawn.
    #[track_caller]
    pub fn open(&self, fragment: &str) {
        self.go_to("about:blank");
        self.go_to(&format!("{}{fragment}", self.base));
        self.wait_for("#link", &["Live"]);
    }

    /// What a person reads in all the elements that match, with single spaces.
    pub fn text(&self, selector: &str) -> String {
        let script = format!(
            "[...document.querySelectorAll({})].map((it) => it.innerText).join(' ')",
            json!(selector)
        );
        let text = self.try_eval(&script).unwrap_or_default();
        Vec::from_iter(text.as_str().unwrap_or_default().split_whitespace()).join(" ")
    }

    #[track_caller]
    pub fn wait_for(&self, selector: &str, phrases: &[&str]) -> String {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let text = self.text(selector);
            let Some(missing) = phrases.iter().find(|it| !text.contains(**it)) else { return text };
            assert!(
                Instant::now() < deadline,
                "{selector} lacks {missing:?}: {text}\nThe page: {}",
                self.text("body")
            );
            std::thread::sleep(POLL);
        }
    }

    /// `Tab`, `Enter` or `Escape`.
    pub fn press(&self, key: &str) {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            _ => (27, ""),
        };
        for (kind, text) in [("keyDown", text), ("keyUp", "")] {
            let event =
                json!({"type": kind, "key": key, "code": key, "windowsVirtualKeyCode": code, "text": text});
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    pub fn type_text(&self, text: &str) {
        self.call("Input.insertText", json!({"text": text}));
    }

    /// The label of the control that has the focus.
    pub fn focused(&self) -> String {
        let script = "((it) => it.ariaLabel ?? (it.labels?.[0] ?? it).innerText)(document.activeElement)";
        Vec::from_iter(self.eval(script).as_str().unwrap().split_whitespace()).join(" ")
    }

    #[track_caller]
    pub fn tab_to(&self, label: &str) {
        let is_there = (0..MOST_TABS).any(|_| {
            self.focused() == label || {
                self.press("Tab");
                false
            }
        });
        assert!(is_there, "Tab does not reach {label:?}: {}", self.text("body"));
    }

    /// Uses a link or a button, by the keyboard alone.
    #[track_caller]
    pub fn choose(&self, label: &str) {
        self.tab_to(label);
        self.press("Enter");
    }

    pub fn resize(&self, width: u32, height: u32) {
        let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", metrics);
    }

    /// Kept only with `BATON_E2E_DIR` set.
    pub fn screenshot(&self, name: &str) {
        if let Ok(folder) = std::env::var("BATON_E2E_DIR") {
            let picture = self.call("Page.captureScreenshot", json!({}))["data"].take();
            let bytes: ByteString = serde_json::from_value(picture).unwrap();
            std::fs::write(format!("{folder}/{name}.png"), bytes.0).unwrap();
        }
    }

    /// Checks the page as it is, in both colour schemes and on a phone. See `legibility.js`.
    #[track_caller]
    pub fn assert_legible(&self, name: &str) {
        for (width, height, scheme) in
            [(390, 1400, "dark"), (390, 1400, "light"), (1360, 1100, "dark"), (1360, 1100, "light")]
        {
            self.resize(width, height);
            let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
            self.call("Emulation.setEmulatedMedia", json!({"features": features}));
            self.screenshot(&format!("{name}-{width}-{scheme}"));
            assert_eq!(self.eval(include_str!("legibility.js")), json!([]), "{name} at {width} px, {scheme}");
        }
    }
}

impl Drop for Browser {
    /// It ends with all its processes when its pipe closes.
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        while self.replies.recv_timeout(Duration::from_secs(5)).is_ok() {}
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
