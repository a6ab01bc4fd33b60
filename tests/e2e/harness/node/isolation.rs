//! The namespaces that a real node runs in, and the check that nothing of it gets out or stays behind.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, thread};

use super::{ADDRESS, FILES, output_of};
use crate::harness::eventually;

const INSIDE: &str = "BATON_E2E_PRIVATE_NODE";
/// Where a kubelet, containerd, their plugins or a sandbox would keep something.
const STATE: &str = "/etc/cni /opt/cni /opt/containerd /run/cni-config /run/containerd /run/netns \
    /usr/libexec/kubernetes /var/lib/cni /var/lib/containerd /var/lib/kubelet /var/log/containers /var/log/pods";
/// What a kubelet, kube-proxy or the network plugin sets.
const SETTINGS: &str = "kernel/keys/root_maxbytes kernel/keys/root_maxkeys kernel/panic kernel/panic_on_oops \
    net/ipv4/ip_forward vm/overcommit_memory vm/panic_on_oom";

pub fn is_inside() -> bool {
    env::var_os(INSIDE).is_some()
}

/// Runs the present test again, in user, network, mount and PID namespaces of its own.
pub fn run_this_test_inside() {
    assert!(rustix::process::geteuid().is_root(), "the tests on a real node need root");
    let test = thread::current().name().unwrap().to_owned();
    let scratch = tempfile::tempdir().unwrap();
    let before = footprint(scratch.path());

    let mut command = Command::new("unshare");
    // The shell waits for its ids. When this process ends in any way, so does everything in there.
    command.args(["--user", "sh", "-c", r#"read _ && exec "$@""#, "sh", "setpriv", "--pdeathsig=KILL"]);
    command.args(["unshare", "--net", "--mount", "--pid", "--ipc", "--uts", "--mount-proc", "--kill-child"]);
    command.arg("sh").arg(Path::new(FILES).join("set-up.sh")).arg(env::current_exe().unwrap());
    command.args(["--ignored", "--nocapture", "--exact", &test]);
    command.env(INSIDE, "1").env("NODE_ADDRESS", ADDRESS.to_string()).env("TMPDIR", scratch.path());
    command.env("PATH", super::search_path());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().expect("unshare, from util-linux, is on PATH");

    let process = PathBuf::from(format!("/proc/{}", child.id()));
    let ours = user_namespace(Path::new("/proc/self"));
    let namespace = eventually("there is a user namespace", || {
        assert!(child.try_wait().unwrap().is_none(), "this machine allows no user namespace");
        user_namespace(&process).filter(|it| Some(it) != ours.as_ref())
    });
    // Held open, so that no other namespace is given its number.
    let _namespace = fs::File::open(process.join("ns/user")).unwrap();
    for map in ["uid_map", "gid_map"] {
        fs::write(process.join(map), "0 0 65536").unwrap();
    }
    child.stdin.take().unwrap().write_all(b"\n").unwrap();
    let output = child.wait_with_output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    println!("{text}");

    let mut survivors = entries(Path::new("/proc"));
    survivors.retain(|process| user_namespace(process).as_ref() == Some(&namespace));
    assert!(survivors.is_empty(), "processes are left: {survivors:?}");
    let after = footprint(scratch.path());
    let changes = Vec::from_iter(before.symmetric_difference(&after));
    assert!(changes.is_empty(), "the machine is not as it was: {changes:#?}");
    assert!(output.status.success() && text.contains(" 1 passed"), "the test failed on the node");
}

fn user_namespace(process: &Path) -> Option<PathBuf> {
    fs::read_link(process.join("ns/user")).ok()
}

/// All that a node could change on this machine, one fact a line.
fn footprint(scratch: &Path) -> BTreeSet<String> {
    let mut facts = BTreeSet::new();
    facts.extend(fs::read_to_string("/proc/self/mounts").unwrap().lines().map(String::from));
    for (program, args) in
        [("ip", ["-brief", "address"]), ("ip", ["route", "list"]), ("nft", ["list", "tables"])]
    {
        let listing = output_of(Command::new(program).args(args).env("PATH", super::search_path()));
        facts.extend(listing.lines().map(String::from));
    }
    facts.extend(
        SETTINGS
            .split(' ')
            .map(|name| format!("{name} = {:?}", fs::read_to_string(Path::new("/proc/sys").join(name)).ok())),
    );
    let folders = STATE.split(' ').map(Path::new).chain([scratch]).filter(|folder| folder.exists());
    let files = folders.flat_map(|folder| entries(folder).into_iter().chain([folder.to_owned()]));
    facts.extend(
        files.chain(container_cgroups(Path::new("/sys/fs/cgroup"))).map(|it| it.display().to_string()),
    );
    facts
}

/// Those named by a container's id or for the kubelet. Others come and go on any machine.
fn container_cgroups(folder: &Path) -> Vec<PathBuf> {
    let is_container = |name: &str| name.len() == 64 || name.contains("kube") || name.contains("k8s");
    let children = entries(folder).into_iter().filter(|child| child.is_dir() && !child.is_symlink());
    children
        .flat_map(|child| match is_container(&child.file_name().unwrap().to_string_lossy()) {
            true => vec![child],
            false => container_cgroups(&child),
        })
        .collect()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}
