//! Runs `helm template`. An upgrade is rendered on top of an install of the same chart and values.
//!
//! So a chart that keeps a made-up password by `lookup` finds the one that it has just made up. The installed
//! one is put back afterwards, as for any chart: see [`baton_core::bundle::reuse_generated`].

use std::collections::BTreeSet;
use std::sync::LazyLock;

use baton_core::bundle::nesting;
use baton_core::model::ObjectId;
use regex::Regex;
use serde_json::Value;

use super::helm::{Error, KUBECONFIG, Version, Workspace};
use super::installed::overlaid;
use super::placeholders::Placeholders;
use super::stand_in::StandIn;
use super::{Capabilities, Request};

const MOST_OBJECTS: usize = 500;
/// For one render. Each further run follows from a kind or a password that the one before has shown.
const MOST_RUNS: usize = 16;
const WITH_PLACEHOLDERS: &str =
    "The chart looks for a password in a Secret that it does not make. It was shown a placeholder.";

static UNSERVED_KIND: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"no matches for kind "([^"]+)" in version "([^"]+)""#).expect("a valid pattern")
});

pub struct Template<'a> {
    workspace: &'a Workspace<'a>,
    request: &'a Request<'a>,
    /// The clusters', and the kinds that the chart has been seen to render all the same.
    capabilities: Capabilities,
    placeholders: Placeholders,
}

impl<'a> Template<'a> {
    pub async fn new(
        workspace: &'a Workspace<'a>,
        request: &'a Request<'a>,
        archive: &[u8],
    ) -> Result<Self, Error> {
        workspace.write("chart.tgz", archive).await?;
        // Helm reads its values as YAML.
        let values = request.values.map_or("{}".into(), Value::to_string);
        workspace
            .write("values.json", baton_core::model::yaml::escape(values.as_bytes()).into_owned())
            .await?;
        Ok(Self {
            workspace,
            request,
            capabilities: request.capabilities.clone(),
            placeholders: Placeholders::default(),
        })
    }

    /// For the Release's status.
    pub fn note(&self) -> Option<&'static str> {
        (!self.placeholders.is_empty()).then_some(WITH_PLACEHOLDERS)
    }

    /// Two renders, which differ where the chart makes a value up.
    pub async fn render(&mut self) -> Result<[Vec<Value>; 2], Error> {
        let mut renders = [self.install(0).await?, self.install(1).await?];
        if self.request.upgrade {
            let kept = self.request.installed.kept_from(&renders, self.request.values);
            for (render, objects) in renders.iter_mut().enumerate() {
                let mut found = overlaid(objects.clone(), &kept[render]);
                let upgrade = self.run(Some(&found), render).await?;
                // The rest are Secrets that the chart no longer has.
                found.truncate(objects.len());
                *objects = with_config_of(found, upgrade);
            }
        }
        Ok(renders)
    }

    async fn install(&mut self, render: usize) -> Result<Vec<Value>, Error> {
        match self.run(None, render).await {
            // A chart may ask for a value on an install alone.
            Err(Error::Failed(_)) if self.request.upgrade => self.run(Some(&[]), render).await,
            outcome => outcome,
        }
    }

    /// An upgrade of `installed`, or else an install.
    async fn run(&mut self, installed: Option<&[Value]>, render: usize) -> Result<Vec<Value>, Error> {
        for _ in 0..MOST_RUNS {
            let found = installed.map(|it| overlaid(it.to_vec(), &self.placeholders.secrets(render)));
            match self.run_once(found.as_deref()).await {
                Ok(output) if self.capabilities.add(defined_kinds(&output)) => {}
                Ok(output) => return self.read(&output),
                // Helm refuses a kind that the server lacks. The chart may define it, and if not, a member says so.
                Err(Error::Failed(why)) if self.capabilities.add(unserved_kinds(&why)) => {}
                Err(Error::Failed(why)) if installed.is_some() && self.placeholders.learn(&why) => {}
                Err(error) => return Err(error),
            }
        }
        Err(Error::Failed(format!("it still asks for further kinds or passwords after {MOST_RUNS} runs")))
    }

    fn read(&self, output: &[u8]) -> Result<Vec<Value>, Error> {
        let objects = nesting::yaml_objects(output)
            .map_err(|error| Error::Failed(format!("its output cannot be read: {error}")))?;
        if let Some(id) = objects.iter().filter(|it| self.placeholders.are_in(it)).find_map(ObjectId::of) {
            return Err(Error::Failed(format!(
                "it copies a password into {id} from a Secret that Baton does not have, so give that password in spec.values"
            )));
        }
        match objects.len() {
            ..=MOST_OBJECTS => Ok(objects),
            count => Err(Error::Failed(format!("it has {count} objects, and the limit is {MOST_OBJECTS}"))),
        }
    }

    async fn run_once(&self, installed: Option<&[Value]>) -> Result<Vec<u8>, Error> {
        let Request { chart, namespace, application, .. } = self.request;
        let (version, operands) = (self.workspace.version().await?, [*application, "./chart.tgz"]);
        let mut flags = vec![format!("--namespace={namespace}"), "--values=values.json".into()];
        flags.extend(capability_flags(version, &self.capabilities));
        flags.extend(installed.map(|_| "--is-upgrade".into()));
        flags.extend((!chart.skip_crds).then(|| "--include-crds".into()));
        if version == Version::Before3_13 {
            return self.workspace.run("template", &flags, &operands).await;
        }

        let stand_in = StandIn::new(&self.capabilities, namespace, installed.unwrap_or_default());
        let (kubeconfig, server) = stand_in.listen().await?;
        self.workspace.write(KUBECONFIG, kubeconfig.to_string()).await?;
        tokio::select! {
            output = self.workspace.run("template", &flags, &operands) => output,
            Err(error) = server => Err(error.into()),
        }
    }
}

fn capability_flags(version: Version, capabilities: &Capabilities) -> Vec<String> {
    let from_server = ["--dry-run=server", "--disable-openapi-validation"].into_iter().map(String::from);
    match version {
        Version::Before3_13 => {
            let apis = capabilities.apis.iter().map(|api| format!("--api-versions={api}"));
            apis.chain([format!("--kube-version={}", capabilities.version)]).collect()
        }
        // Helm 3 takes capabilities from the server only with this flag, and Helm 4 refuses it.
        Version::From3_13 => from_server.chain(["--validate".into()]).collect(),
        Version::From4 => from_server.collect(),
    }
}

fn unserved_kinds(error: &str) -> Vec<String> {
    UNSERVED_KIND.captures_iter(error).map(|it| format!("{}/{}", &it[2], &it[1])).collect()
}

/// What the `crds` folders serve, which `helm install` creates before it renders. The output has
/// them without those of a subchart that is turned off, as `helm show crds` does not.
fn defined_kinds(output: &[u8]) -> Vec<String> {
    let (output, mut apis) = (String::from_utf8_lossy(output), Vec::new());
    let files = output.split("---\n# Source: ").filter_map(|it| it.split_once('\n'));
    let is_in = |path: &str, folder| path.split('/').any(|it| it == folder);
    let files = files.filter(|(path, _)| is_in(path, "crds") && !is_in(path, "templates"));
    for object in files.flat_map(|(_, text)| nesting::yaml_objects(text.as_bytes()).unwrap_or_default()) {
        let spec = &object["spec"];
        for version in spec["versions"].as_array().into_iter().flatten().filter(|it| it["served"] == true) {
            if let [Some(group), Some(version), Some(kind)] =
                [&spec["group"], &version["name"], &spec["names"]["kind"]].map(Value::as_str)
            {
                apis.extend([format!("{group}/{version}"), format!("{group}/{version}/{kind}")]);
            }
        }
    }
    apis
}

/// A chart may render a Secret only once, and count on it staying. Baton installs only what a bundle has.
fn with_config_of(install: Vec<Value>, mut upgrade: Vec<Value>) -> Vec<Value> {
    let rendered = BTreeSet::from_iter(upgrade.iter().filter_map(ObjectId::of));
    let is_left_out = |id: ObjectId| (id.is_secret() || id.is("", "ConfigMap")) && !rendered.contains(&id);
    upgrade.extend(install.into_iter().filter(|it| ObjectId::of(it).is_some_and(is_left_out)));
    upgrade
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_helm_that_cannot_ask_a_server_is_told_the_capabilities() {
        let capabilities = Capabilities { version: "v1.33.0".into(), apis: ["apps/v1".into()].into() };
        let told = "--api-versions=apps/v1 --kube-version=v1.33.0";
        for (version, expected) in [
            ("v3.9.4+gdbc6d8e\n", told),
            ("v3.12.3", told),
            ("v3.13.0+g825e86f", "--dry-run=server --disable-openapi-validation --validate"),
            ("v4.2.0", "--dry-run=server --disable-openapi-validation"),
        ] {
            assert_eq!(capability_flags(Version::read(version), &capabilities).join(" "), expected);
        }
    }

    #[test]
    fn only_the_served_versions_in_a_crds_folder_are_defined() {
        let crd = |kind| {
            format!(
                "spec: {{group: a.io, names: {{kind: {kind}}}, versions: [{{name: v1, served: true}}, {{name: v0}}]}}\n"
            )
        };
        let output = format!(
            "---\n# Source: shop/crds/a.yaml\n{}---\n{}---\n# Source: shop/templates/crds/c.yaml\n{}",
            crd("A"),
            crd("B"),
            crd("C")
        );
        assert_eq!(defined_kinds(output.as_bytes()), ["a.io/v1", "a.io/v1/A", "a.io/v1", "a.io/v1/B"]);
    }
}
