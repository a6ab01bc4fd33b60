//! The template that `baton ship` asks for. What it was not asked to change stays.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use baton_api::{Chart, ConfigEntry, ConfigKind, ReleaseSpec, Strategy, StrategyRef, Template};
use baton_controller::install;
use baton_core::bundle::{ParsedRelease, cleaned, merge_values};
use baton_core::model::{ObjectId, yaml};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, json};

use super::manifests::Manifests;
use super::pods;
use super::values::{self, Typing};
use crate::text::did_you_mean;

#[derive(Default)]
pub struct Request {
    pub source: Source,
    pub strategy: Option<String>,
    pub to: Option<String>,
    pub adopt: bool,
}

#[derive(Default)]
pub enum Source {
    /// The template keeps its own.
    #[default]
    Unchanged,
    Manifests(Manifests),
    Chart(ChartChange),
}

#[derive(Default, PartialEq)]
pub struct ChartChange {
    /// The repository and the name.
    pub chart: Option<(String, String)>,
    pub version: Option<String>,
    pub credentials_secret: Option<String>,
    pub plain_http: bool,
    /// Together they take the place of the template's values.
    pub files: Vec<Value>,
    pub assignments: Vec<(String, Typing)>,
}

/// A copy of the shipped Strategy `canary`, which a hub need not have.
fn canary() -> Strategy {
    let shipped = yaml::objects(install::CANARY.as_bytes()).ok().and_then(|mut it| it.pop());
    shipped
        .and_then(|mut it| serde_json::from_value(it["spec"].take()).ok())
        .expect("deploy/ has a Strategy canary")
}

/// The template that would make this Release again, for an application that has had no Application.
pub fn template_of(spec: ReleaseSpec) -> Template {
    let ReleaseSpec {
        placement,
        manifests,
        chart,
        values,
        adopt,
        config,
        overrides,
        strategy,
        strategy_ref,
        ..
    } = spec;
    // A Release's target step says how far someone has advanced it, and not how far the next may go.
    let target_step = None;
    Template {
        target_step,
        placement,
        manifests,
        chart,
        values,
        adopt,
        config,
        overrides,
        strategy,
        strategy_ref,
    }
}

impl Request {
    /// The new template, and what the person is to be told of it.
    pub fn apply(&self, before: &Template) -> Result<(Template, Vec<String>)> {
        let (mut after, mut notes) = (before.clone(), Vec::new());
        match &self.source {
            Source::Unchanged => {}
            Source::Manifests(manifests) => {
                (after.manifests, after.chart, after.values) = (manifests.objects.clone(), None, None);
                manifests.secrets.iter().try_for_each(|it| name_in_config(&mut after, &it.id))?;
                notes.clone_from(&manifests.notes);
            }
            Source::Chart(change) => change.apply(&mut after)?,
        }
        if !matches!(self.source, Source::Unchanged) {
            notes.extend(pods::carry_over(before, &mut after));
        }
        if by_id(&after.manifests) == by_id(&before.manifests) {
            after.manifests.clone_from(&before.manifests);
        }
        ensure!(
            after.chart.is_some() || !after.manifests.is_empty(),
            "say what to ship, with -f, -k or --chart"
        );
        if let Some(name) = self.strategy.clone() {
            (after.strategy, after.strategy_ref) = (None, Some(StrategyRef { name }));
        } else if after.strategy.is_none() && after.strategy_ref.is_none() {
            after.strategy = Some(canary());
        }
        if let Some(step) = &self.to {
            let is_name = after.strategy.iter().flat_map(|it| &it.steps).any(|it| it.name == *step);
            let index = step.parse().ok().filter(|_| !is_name);
            after.target_step =
                Some(index.map_or_else(|| IntOrString::String(step.clone()), IntOrString::Int));
        }
        after.adopt |= self.adopt;
        Ok((after, notes))
    }
}

/// Neither the order of the objects nor what a server has added makes them other content.
fn by_id(manifests: &[Value]) -> BTreeMap<Option<ObjectId>, Value> {
    let clean = |manifest: &Value| match ObjectId::of(manifest) {
        Some(id) => (Some(id.clone()), cleaned(&id, manifest.clone())),
        None => (None, manifest.clone()),
    };
    manifests.iter().map(clean).collect()
}

fn name_in_config(template: &mut Template, secret: &ObjectId) -> Result<()> {
    let (kind, name) = (ConfigKind::Secret, secret.name.clone());
    match template.config.iter().find(|it| it.kind == kind && it.name == name) {
        Some(ConfigEntry { namespace: Some(other), .. }) => {
            bail!(
                "{secret} is in the files, and the Application's config takes it from the namespace {other}"
            )
        }
        Some(_) => {}
        None => template.config.push(ConfigEntry { kind, name, namespace: None, mode: None, restart: false }),
    }
    Ok(())
}

impl ChartChange {
    fn apply(&self, template: &mut Template) -> Result<()> {
        let mut chart = match (template.chart.take(), self.chart.clone()) {
            (Some(present), None) => present,
            (Some(present), Some((repository, name)))
                if (present.repository.trim_end_matches('/'), &present.name) == (&repository, &name) =>
            {
                present
            }
            (_, Some((repository, name))) => Chart {
                repository,
                name,
                version: None,
                credentials_secret: None,
                plain_http: false,
                skip_crds: false,
            },
            (None, None) => bail!("the application has no chart, so name one with --chart"),
        };
        chart.version = self.version.clone().or(chart.version);
        chart.credentials_secret = self.credentials_secret.clone().or(chart.credentials_secret);
        chart.plain_http |= self.plain_http;
        let mut values = template.values.clone().filter(|_| self.files.is_empty()).unwrap_or(json!({}));
        self.files.iter().for_each(|file| merge_values(&mut values, file));
        for (text, typing) in &self.assignments {
            values::set(&mut values, text, *typing).context("--set")?;
        }
        if template.values.as_ref().unwrap_or(&json!({})) != &values {
            template.values = Some(values);
        }
        (template.chart, template.manifests) = (Some(chart), Vec::new());
        Ok(())
    }
}

/// What the hub or the controller would refuse. `named` is the Strategy of `strategyRef`, if it could be read.
pub fn check(application: &Value, template: &Template, named: Option<&Strategy>) -> Result<()> {
    if let Some(strategy) = template.strategy.as_ref().or(named)
        && strategy.index_of(template.target_step.as_ref()).is_none()
    {
        let step = json!(template.target_step).to_string().replace('"', "");
        let names = Vec::from_iter(strategy.steps.iter().map(|it| it.name.as_str()));
        bail!(
            "the strategy has no step {step}, so give --to one of {}.{}",
            names.join(", "),
            did_you_mean(&step, &names)
        );
    }
    baton_api::validate(application).map_err(|faults| anyhow::anyhow!(faults.join("; ")))?;
    // An override may supply what the rest lacks.
    if template.chart.is_none() && template.overrides.is_empty() {
        let [namespace, name] =
            ["namespace", "name"].map(|it| application["metadata"][it].as_str().unwrap_or_default());
        ParsedRelease::read(namespace, name, &template.manifests, &template.config)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use baton_api::StrategyMode;
    use jiff::Timestamp;
    use serde_json::from_value;

    use super::super::manifests::tests::{deployment, web};
    use super::*;

    fn files(objects: Vec<Value>) -> Request {
        Request {
            source: Source::Manifests(Manifests { objects, ..Manifests::default() }),
            ..Request::default()
        }
    }

    #[test]
    fn a_new_application_gets_an_incremental_canary_and_stops_at_its_first_step() {
        let (template, _) = files(vec![web("a")]).apply(&from_value(json!({})).unwrap()).unwrap();
        let strategy = template.strategy.unwrap();
        assert_eq!((strategy.mode, &*strategy.steps[0].name), (Some(StrategyMode::Incremental), "canary"));
        assert_eq!(template.target_step, None);
    }

    #[test]
    fn only_what_is_asked_for_changes() {
        let before = json!({"manifests": [web("a")], "strategyRef": {"name": "waves"}, "targetStep": "early", "adopt": true,
            "placement": {"capabilities": ["gpu"]}, "overrides": [{"config": [{"kind": "Secret", "name": "a", "from": "b"}]}],
            "config": [{"kind": "Secret", "name": "a", "restart": true}]});
        let strategy = Some("canary".to_owned());
        for (request, field, expected) in [
            (files(vec![web("b")]), "manifests", json!([web("b")])),
            (Request { strategy, ..Request::default() }, "strategyRef", json!({"name": "canary"})),
            (Request { to: Some("-1".into()), ..Request::default() }, "targetStep", json!(-1)),
            (Request { to: Some("full".into()), ..Request::default() }, "targetStep", json!("full")),
        ] {
            let mut wanted = before.clone();
            wanted[field] = expected;
            assert_eq!(json!(request.apply(&from_value(before.clone()).unwrap()).unwrap().0), wanted);
        }
    }

    #[test]
    fn the_same_objects_in_any_order_are_no_change_even_after_a_restart() {
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut objects =
                Vec::from_iter(["a", "b", "c", "d"].map(|it| deployment(it, json!([{"name": it}]))));
            let mut before = files(objects.clone()).apply(&from_value(json!({})).unwrap()).unwrap().0;
            before.manifests[random.usize(..4)]["metadata"]["namespace"] = "shop".into();
            let restarted =
                Vec::from_iter(["a", "c"].map(String::from).into_iter().filter(|_| random.bool()));
            let edits = pods::restart(&objects, &restarted, Timestamp::UNIX_EPOCH).unwrap();
            pods::apply(&mut before, edits);
            random.shuffle(&mut objects);
            assert_eq!(files(objects).apply(&before).unwrap().0, before, "seed {seed}");
        }
    }

    #[test]
    fn files_of_values_replace_the_templates_and_an_assignment_goes_on_top() {
        let chart = json!({"repository": "https://charts.example/", "name": "shop", "version": "1.0.0"});
        let before: Template = from_value(json!({"chart": chart, "values": {"a": 1, "b": 1}})).unwrap();
        let named = |name: &str| Some(("https://charts.example".to_owned(), name.to_owned()));
        let assignments = || vec![("b=2".to_owned(), Typing::Guessed)];
        for (change, version, values) in [
            (
                ChartChange { assignments: assignments(), ..Default::default() },
                Some("1.0.0"),
                json!({"a": 1, "b": 2}),
            ),
            (
                ChartChange {
                    files: vec![json!({"c": 1})],
                    assignments: assignments(),
                    ..Default::default()
                },
                Some("1.0.0"),
                json!({"b": 2, "c": 1}),
            ),
            (
                ChartChange { chart: named("shop"), ..Default::default() },
                Some("1.0.0"),
                json!({"a": 1, "b": 1}),
            ),
            (ChartChange { chart: named("other"), ..Default::default() }, None, json!({"a": 1, "b": 1})),
        ] {
            let (after, _) =
                Request { source: Source::Chart(change), ..Request::default() }.apply(&before).unwrap();
            assert_eq!((after.chart.unwrap().version.as_deref(), after.values), (version, Some(values)));
        }
    }
}
