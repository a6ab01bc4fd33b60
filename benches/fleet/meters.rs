//! What is measured of a program and of its requests, and how that is printed.

use std::collections::BTreeMap;
use std::time::Duration;
use std::{fmt, fs};

use anyhow::{Context, Result};
use baton::sandbox::{Process, Request, Sandbox};

/// The unit of `/proc/*/stat`.
const TICK: Duration = Duration::from_millis(10);

/// A word in a command line, and the part that it stands for. The first that matches counts.
const PARTS: [(&str, &str); 5] = [
    ("--etcd-prefix=/hub", "the hub's API server"),
    ("--etcd-prefix", "the members' API servers"),
    ("--data-dir", "etcd"),
    ("--controllers", "Kubernetes' controllers"),
    ("--helm", "Baton"),
];

/// CPU time so far.
pub struct Profile(BTreeMap<&'static str, Duration>);

impl Profile {
    /// Of every program in the sandbox, by its part there.
    pub fn of(sandbox: &Sandbox) -> Result<Profile> {
        let mut profile = Profile([("the benchmark", cpu_of(std::process::id())?)].into());
        let scratch = sandbox.scratch().canonicalize()?;
        for id in fs::read_dir("/proc")?.filter_map(|it| it.ok()?.file_name().to_str()?.parse::<u32>().ok()) {
            if fs::read_link(format!("/proc/{id}/cwd")).is_ok_and(|it| it == scratch) {
                let command = fs::read_to_string(format!("/proc/{id}/cmdline"))?;
                let part = PARTS.iter().find(|(word, _)| command.contains(word));
                if let Some((_, part)) = part {
                    *profile.0.entry(part).or_default() += cpu_of(id)?;
                }
            }
        }
        Ok(profile)
    }

    pub fn total(&self) -> Duration {
        self.0.values().sum()
    }

    pub fn since(&self, earlier: &Self) -> String {
        let seconds = |(part, time): (&&str, &Duration)| {
            format!(
                "{part} {:.1}",
                time.saturating_sub(earlier.0.get(part).copied().unwrap_or_default()).as_secs_f64()
            )
        };
        Vec::from_iter(self.0.iter().map(seconds)).join(", ")
    }
}

/// User and system time so far.
pub fn cpu_of(process: u32) -> Result<Duration> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat"))?;
    let times = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(2);
    Ok(TICK * times.map(str::parse::<u32>).sum::<Result<u32, _>>()?)
}

/// In MiB.
pub struct Memory {
    /// The resident set without the program's own file, which the kernel can drop and read again.
    pub anonymous: f64,
    peak: f64,
    file: f64,
}

impl Memory {
    pub fn of(process: &Process) -> Result<Self> {
        let status = fs::read_to_string(format!("/proc/{}/status", process.id()))?;
        let field = |name: &str| {
            let line =
                status.lines().find_map(|line| line.strip_prefix(name)).context("the program ended")?;
            anyhow::Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
        };
        Ok(Self { anonymous: field("RssAnon:")?, peak: field("VmHWM:")?, file: field("RssFile:")? })
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { anonymous, peak, file } = self;
        write!(f, "{anonymous:.1} anonymous; at the peak {:.1} anonymous and {peak:.1} resident", peak - file)
    }
}

pub struct Requests {
    pub all: Vec<Request>,
    pub hub_writes: usize,
}

impl Requests {
    pub fn writes(&self) -> usize {
        self.all.iter().filter(|it| it.is_write()).count()
    }

    pub fn reads(&self) -> usize {
        self.all.len() - self.writes()
    }

    /// The reads that only make sure that a member answers.
    pub fn probes(&self) -> usize {
        self.all.iter().filter(|it| it.resource == "namespaces" && it.namespace == "kube-system").count()
    }

    pub fn writes_but_the_lease(&self) -> usize {
        self.all.iter().filter(|it| it.is_write() && it.resource != "leases").count()
    }
}

impl fmt::Display for Requests {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut counts = BTreeMap::<_, usize>::new();
        self.all.iter().for_each(|it| *counts.entry((&it.verb, &it.resource)).or_default() += 1);
        let words: Vec<_> =
            counts.iter().map(|((verb, what), count)| format!("{count} {verb} {what}")).collect();
        f.write_str(&words.join(", "))
    }
}

pub fn report(what: &str, figure: impl fmt::Display) {
    println!("  {what:<44}{figure}");
}

/// The median, then the range.
pub fn spread(samples: impl IntoIterator<Item = f64>, decimals: usize) -> String {
    let mut samples: Vec<_> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    let [least, median, most] = [0, samples.len() / 2, samples.len() - 1].map(|index| samples[index]);
    format!("{median:.decimals$} ({least:.decimals$} to {most:.decimals$})")
}
