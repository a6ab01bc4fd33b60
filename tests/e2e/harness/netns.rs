//! A network namespace for one test, in which every Service's address is local and no packet can leave.

use std::process::Command;
use std::{env, fs, thread};

use baton::sandbox::Tools;

use super::block_on;

/// Holds the namespace that the test was started in.
const OUTER: &str = "BATON_E2E_OUTER_NETNS";
const SET_UP: &str = "ip link set lo up && ip route add local 10.96.0.0/16 dev lo && exec \"$@\"";

/// Runs the present test again in a new network namespace, and calls `test` only there.
pub fn run_isolated(test: impl FnOnce()) {
    let own = fs::read_link("/proc/self/ns/net").unwrap();
    if let Some(outer) = env::var_os(OUTER) {
        assert_ne!(own.as_os_str(), outer, "the test has no network namespace of its own");
        return test();
    }
    // Nothing can be installed in there.
    block_on(Tools::find_or_install()).unwrap();
    let output = Command::new("unshare")
        .args(["--map-root-user", "--net", "sh", "-c", SET_UP, "sh"])
        .arg(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap()])
        .env(OUTER, own)
        .env("PATH", super::search_path())
        .output()
        .expect("unshare, from util-linux, is on PATH");
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains(" 1 passed"), "in the network namespace:\n{text}");
}
