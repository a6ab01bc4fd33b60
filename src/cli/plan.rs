//! `baton plan`

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use baton_api as api;
use baton_api::{ReleaseSpec, Template};
use baton_controller::chart::{Capabilities, Charts, Credentials, Request};
use baton_controller::{chart, install};
use baton_core::bundle::{
    Bundle, Content, Key, ParsedRelease, Source, SourceId, Sources, reuse_generated, unknown_fields,
};
use baton_core::model::ObjectId;
use baton_core::plan::rights::{self, Account, Resources};
use baton_core::plan::rollout::UserAnnotations;
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde::Deserialize;
use serde_json::{Value, json};

use super::files;
use super::output::print;
use super::preview::{Planned, Preview};

#[derive(clap::Args)]
pub struct Args {
    /// YAML or JSON, or - for standard input. ConfigMaps and Secrets beside a Release stand in for the hub's.
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The full size of DaemonSets and of what is autoscaled. Default: the least that a Deployment's bounds allow, or else 10.
    #[arg(long, value_name = "PODS")]
    size: Option<u32>,
    /// Further APIs that a chart is to find, as in monitoring.coreos.com/v1.
    #[arg(long, value_name = "API,...", value_delimiter = ',')]
    api_versions: Vec<String>,
    /// Print only a ClusterRole for the members, with the rights that Baton's account lacks by default.
    #[arg(long)]
    role: bool,
    #[command(flatten)]
    charts: chart::Options,
}

/// By namespace and application: the Release that came last in the files.
type Incumbents = BTreeMap<(String, String), Planned>;

pub async fn run(args: Args, namespace: &str) -> Result<()> {
    let mut objects = Vec::new();
    for file in &args.files {
        objects.extend(files::read(file)?.into_iter().map(|object| (file, object)));
    }
    let namespace_of =
        |object: &Value| object["metadata"]["namespace"].as_str().unwrap_or(namespace).to_owned();
    let sources = objects.iter().filter_map(|(_, object)| {
        let id = ObjectId::of(object)?;
        Some((
            SourceId { namespace: namespace_of(object), id: id.clone() },
            Source::read(&id, object)?.into(),
        ))
    });
    let (sources, charts): (Sources, _) = (sources.collect(), Charts::new(args.charts.clone()));

    let (mut planned, mut failed, mut incumbents) = (0, 0, Incumbents::new());
    for (file, object) in &objects {
        let (kind, group) =
            (object["kind"].as_str().unwrap_or_default(), object["apiVersion"].as_str().unwrap_or_default());
        let is_planned =
            matches!(kind, "Release" | "Application") && (group.contains("baton") || !group.contains('.'));
        if !is_planned && !group.starts_with("baton.dev/") {
            if !(group == "v1" && matches!(kind, "ConfigMap" | "Secret" | "Namespace")) {
                super::print_error(format!("{}: passed over a {kind:.63} of {group:.100}", file.display()));
            }
            continue;
        }
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        let outcome = match api::validate(object) {
            Ok(()) if !is_planned => continue,
            Ok(()) => plan(object, &namespace_of(object), &sources, &charts, &args, &mut incumbents)
                .await
                .map_err(|it| vec![format!("{it:#}")]),
            Err(faults) => Err(faults),
        };
        match outcome {
            Ok(text) => {
                let gap = if planned > 0 { "\n" } else { "" };
                let heading = if args.role {
                    "---".into()
                } else {
                    format!("{gap}{kind} {}/{name}", namespace_of(object))
                };
                print(&format!("{heading}\n{text}"))?;
                planned += 1;
            }
            Err(faults) => {
                failed += 1;
                for fault in faults.iter().take(20) {
                    super::print_error(format!("{}: {kind:.63} {name:.253}: {fault}", file.display()));
                }
            }
        }
    }
    ensure!(failed == 0, "{failed} of the objects cannot be applied");
    let is_shippers = objects.iter().any(|(_, it)| it["apiVersion"] == crate::shipper::API_VERSION);
    let hint = if is_shippers { "; baton convert turns Shipper's into them" } else { "" };
    let files = Vec::from_iter(args.files.iter().map(|file| file.display().to_string())).join(", ");
    ensure!(planned > 0, "{files}: there is no Release or Application of baton.dev/v1alpha1{hint}");
    Ok(())
}

async fn plan(
    object: &Value,
    namespace: &str,
    sources: &Sources,
    charts: &Charts,
    args: &Args,
    incumbents: &mut Incumbents,
) -> Result<String> {
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    let mut spec = object["spec"].clone();
    let (release, spec, field) = match object["kind"] == "Application" {
        true => (
            format!("{name}-1"),
            read::<Template>(&mut spec["template"])?.into_release(name),
            "spec.template",
        ),
        false => (name.to_owned(), read::<ReleaseSpec>(&mut spec)?, "spec"),
    };
    ensure!(
        spec.bundle_of.is_none(),
        "spec.bundleOf: that bundle is on the hub, so there is nothing to plan from here"
    );
    let source = if spec.chart.is_some() { "chart" } else { "manifests" };
    let mut bundle = bundle(&spec, namespace, sources, charts, &args.api_versions)
        .await
        .with_context(|| format!("{field}.{source}"))?;
    let annotations = UserAnnotations::read(
        &Deserialize::deserialize(&object["metadata"]["annotations"]).unwrap_or_default(),
    );
    bundle.notes.extend(annotations.mistakes);
    bundle.check_against(&spec.strategy).context(field)?;
    let application = (namespace.to_owned(), spec.application.clone());
    let incumbent = incumbents.get(&application).map(|it| &it.bundle);
    incumbent.map_or(Ok(()), |it| bundle.check_change_from(it, &spec.strategy)).context(field)?;
    bundle.advise(&spec.strategy, incumbent);
    let account = Account { cluster_wide: install::member_rules(), ..Account::default() };
    let lacking = rights::lacking(&bundle, &account, &Resources::new());
    if args.role {
        return role(&bundle, &lacking);
    }
    let preview = Preview {
        name: &release,
        spec: &spec,
        bundle: &bundle,
        canary_pods: &annotations.canary_pods,
        incumbent: incumbents.get(&application),
        size: args.size,
    };
    let text = preview.describe();
    incumbents.insert(application, preview.planned());
    Ok(text + &list_rights(&lacking))
}

fn list_rights(lacking: &[PolicyRule]) -> String {
    let heading = "\nRights that Baton's account lacks by default; --role prints them as a ClusterRole\n";
    let lines: String = lacking.iter().map(|rule| format!("  {}\n", rights::describe(rule))).collect();
    if lines.is_empty() { lines } else { format!("{heading}{lines}") }
}

fn role(bundle: &Bundle, rules: &[PolicyRule]) -> Result<String> {
    let name = format!("baton-member:{}:{}", bundle.namespace, bundle.application);
    Ok(serde_saphyr::to_string(&json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": name, "labels": {"baton.dev/aggregate-to-member": "true"}},
        "rules": rules,
    }))?)
}

/// A field that is null is one that was left out, except within manifests and values.
fn read<T: serde::de::DeserializeOwned>(spec: &mut Value) -> Result<T> {
    fn drop_nulls(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(drop_nulls),
            Value::Object(fields) => {
                fields.retain(|_, field| !field.is_null());
                fields
                    .iter_mut()
                    .filter(|(key, _)| *key != "manifests" && *key != "values")
                    .for_each(|it| drop_nulls(it.1));
            }
            _ => {}
        }
    }
    drop_nulls(spec);
    T::deserialize(&*spec).context("spec")
}

async fn bundle(
    spec: &ReleaseSpec,
    namespace: &str,
    sources: &Sources,
    charts: &Charts,
    apis: &[String],
) -> Result<Bundle> {
    let (known, unknown): (Vec<_>, Vec<_>) =
        spec.config.iter().cloned().partition(|it| sources.contains_key(&SourceId::of(it, namespace)));
    let bundle = |manifests: &[Value]| {
        // The first finds what is wrong with the entries themselves.
        ParsedRelease::read(namespace, &spec.application, manifests, &spec.config)?;
        let mut bundle = ParsedRelease::read(namespace, &spec.application, manifests, &known)?
            .bundle(sources, &Key(Vec::new()))?;
        bundle.compress()?;
        bundle.notes.extend(manifests.iter().flat_map(unknown_fields));
        bundle.notes.extend(unknown.iter().map(|it| {
            format!("{} is read from the hub, and is not checked here.", SourceId::of(it, namespace))
        }));
        anyhow::Ok(bundle)
    };
    let Some(chart) = &spec.chart else { return bundle(&spec.manifests) };
    let credentials = chart.credentials_secret.as_ref().map(|name| {
        let secret: Option<&Content> = sources
            .get(&SourceId { namespace: namespace.into(), id: ObjectId::core("Secret", name) })
            .map(|it| &it.content);
        secret.and_then(Credentials::read).with_context(|| {
            format!("give Secret {name}, with the keys username and password, as a further FILE")
        })
    });
    let (values, application, credentials) =
        (spec.values.as_ref(), spec.application.as_str(), credentials.transpose()?);
    let rendered = charts
        .render(&Request {
            chart,
            values,
            credentials,
            namespace,
            application,
            upgrade: false,
            installed: &Default::default(),
            capabilities: Capabilities::assumed(apis),
        })
        .await?;
    let mut bundle =
        bundle(&rendered.manifests).map_err(|why| anyhow!(rendered.redactor.scrub(&why.to_string())))?;
    let reused = reuse_generated(&rendered.manifests, &rendered.again, |_, _| Vec::new(), &[]);
    bundle.notes.extend(reused.iter().flat_map(|reused| reused.notes()));
    Ok(Bundle { chart: Some(rendered.chart), ..bundle })
}
