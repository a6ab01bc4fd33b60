//! The public items of the `baton` library. If one is gone or changed, this file does not compile.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::Result;
use baton::sandbox::{
    AuditLog, ControlPlane, Fault, HUB, Process, Request, Sandbox, Tools, find_or_install, free_port,
};
use rustix::process::Signal;

const _: fn() -> ExitCode = baton::run;
const _: &str = HUB;
const _: fn() -> Result<u16> = free_port;

const _: for<'a> fn(&'a Sandbox, &str) -> Option<&'a ControlPlane> = Sandbox::cluster;
const _: fn(&Sandbox) -> Vec<&ControlPlane> = |it| it.clusters().collect();
const _: [fn(&Sandbox) -> PathBuf; 2] = [Sandbox::kubeconfig, Sandbox::logs];
const _: fn(&Sandbox) -> &Path = Sandbox::scratch;
const _: fn(&Sandbox) -> &Tools = Sandbox::tools;
const _: fn(&Sandbox) -> Command = Sandbox::kubectl;
const _: fn(&Sandbox, &Path, &str, &[&str]) -> Result<Process> = Sandbox::spawn_controller;
const _: fn(&Sandbox, &str, &mut Command) -> Result<Process> = Sandbox::spawn;

const _: fn(&ControlPlane) -> &str = ControlPlane::name;
const _: fn(&ControlPlane) -> kube::Client = ControlPlane::client;
const _: fn(&ControlPlane) -> Result<String> = ControlPlane::kubeconfig;
const _: fn(&ControlPlane) -> Result<AuditLog> = ControlPlane::audit_log;
const _: fn(&ControlPlane) = ControlPlane::kill;
const _: fn(&ControlPlane) -> Result<()> = ControlPlane::freeze;
const _: fn(&ControlPlane) -> Result<()> = ControlPlane::thaw;

const _: fn(&Process) -> u32 = Process::id;
const _: fn(&Process, Signal) -> Result<()> = Process::signal;
const _: fn(&Process) = Process::kill;
const _: fn(&Process) -> Option<ExitStatus> = Process::exit_status;
const _: fn(&Process) -> String = Process::log_tail;

const _: fn(&mut AuditLog) -> Result<Vec<Request>> = AuditLog::take;
const _: fn(&Request) -> bool = Request::is_write;
const _: fn(Request) -> [String; 3] = |it| [it.verb, it.resource, it.namespace];
const _: fn(&Request) -> &dyn std::fmt::Debug = |it| it;
const _: fn(Tools) -> [PathBuf; 5] =
    |it| [it.etcd, it.api_server, it.controller_manager, it.kubectl, it.helm];

const _: [Fault; 9] = [
    Fault::BadCommand,
    Fault::CrashAfterStart,
    Fault::CrashAtOnce,
    Fault::EnvConfigMissing,
    Fault::ImageMissing,
    Fault::InitCrash,
    Fault::NeverReady,
    Fault::Unschedulable,
    Fault::VolumeConfigMissing,
];
const _: fn() = is_plain_data::<Fault>;

fn is_plain_data<T>()
where
    T: Copy + Eq + std::fmt::Debug + std::hash::Hash + serde::Serialize + serde::de::DeserializeOwned,
{
}

/// The type of an `async fn` has no name, so these are checked by calls that are never made.
const _: fn(&ControlPlane, &Process) = |cluster, process| {
    drop(async {
        let _: Result<Sandbox> = Sandbox::start(0_usize, None::<&Path>).await;
        let _: Result<Sandbox> = Sandbox::start_for_real_node(Ipv4Addr::LOCALHOST, None::<&Path>).await;
        let _: Result<String> = cluster.kubeconfig_as("namespace", "account").await;
        let _: Result<()> = cluster.break_pods("image", Fault::CrashAtOnce).await;
        let _: Result<()> = cluster.mend_pods("image").await;
        let _: Result<()> = cluster.restart().await;
        let _: ExitStatus = process.exited().await;
        let _: Result<()> = process.wait_until_ready(async || true).await;
        let _: Result<Tools> = Tools::find_or_install().await;
        let _: Result<[PathBuf; 1]> = find_or_install(["program"], &["package"]).await;
    });
};
