//! Bundles a Release with files in place of the hub.

use anyhow::{Context, Result};
use baton_api::{Chart, ReleaseSpec};
use baton_controller::chart::{Capabilities, Credentials, Rendered, Request};
use baton_core::bundle::{Bundle, BundleError, Key, SourceId, Variant, reuse_generated, unknown_fields};
use baton_core::model::ObjectId;
use serde_json::Value;

use super::Inputs;

pub struct Bundler<'a> {
    spec: &'a ReleaseSpec,
    namespace: &'a str,
    inputs: &'a Inputs,
    apis: &'a [String],
    /// Each with its values.
    renders: Vec<(Option<Value>, Rendered)>,
}

impl<'a> Bundler<'a> {
    pub fn new(spec: &'a ReleaseSpec, namespace: &'a str, inputs: &'a Inputs, apis: &'a [String]) -> Self {
        Self { spec, namespace, inputs, apis, renders: Vec::new() }
    }

    /// `first` is another variant's bundle, whose made-up values this one has too.
    pub async fn bundle(&mut self, variant: &Variant, first: Option<&Bundle>) -> Result<Bundle> {
        let Some(chart) = &self.spec.chart else {
            let manifests = variant.patch(self.namespace, &self.spec.manifests)?;
            return Ok(self.bundle_manifests(variant, &manifests)?);
        };
        let values = variant.values();
        let known = self.renders.iter().position(|(own, _)| *own == values);
        if known.is_none() {
            let rendered = self.render(chart, values.as_ref()).await;
            let place = variant.clusters.first().filter(|_| variant.has_overrides());
            let rendered = match place {
                Some(cluster) => rendered.with_context(|| format!("in cluster {cluster}"))?,
                None => rendered?,
            };
            self.renders.push((values, rendered));
        }
        let (_, rendered) = &self.renders[known.unwrap_or(self.renders.len() - 1)];
        let patch = |manifests| variant.patch(self.namespace, manifests).map_err(|why| rendered.scrub(why));
        let (mut manifests, again) = (patch(&rendered.manifests)?, patch(&rendered.again)?);
        let notes =
            reuse_generated(&manifests, &again, |_, _| Vec::new(), &[]).map(|it| Vec::from_iter(it.notes()));
        let shared = first.map(|first| {
            reuse_generated(&manifests, &again, |id, _| Vec::from_iter(first.original(id)), &[])
        });
        if let Some(Ok(shared)) = shared {
            manifests = shared.manifests;
        }
        let mut bundle = self.bundle_manifests(variant, &manifests).map_err(|why| rendered.scrub(why))?;
        bundle.notes.extend(notes.unwrap_or_default());
        Ok(Bundle { chart: Some(rendered.chart.clone()), ..bundle })
    }

    fn bundle_manifests(&self, variant: &Variant, manifests: &[Value]) -> Result<Bundle, BundleError> {
        let mut parsed = variant.parse(self.namespace, &self.spec.application, manifests)?;
        let absent = parsed.without_absent(&self.inputs.sources);
        let mut bundle =
            parsed.bundle(&self.inputs.sources, &Key(Vec::new())).map_err(|why| variant.blame(why))?;
        bundle.compress()?;
        bundle.notes.extend(manifests.iter().flat_map(unknown_fields));
        bundle
            .notes
            .extend(absent.iter().map(|it| format!("{it} is read from the hub, and is not checked here.")));
        Ok(bundle)
    }

    async fn render(&self, chart: &Chart, values: Option<&Value>) -> Result<Rendered> {
        let credentials = chart.credentials_secret.as_ref().map(|name| {
            let id = SourceId { namespace: self.namespace.into(), id: ObjectId::core("Secret", name) };
            self.inputs.sources.get(&id).and_then(|it| Credentials::read(&it.content)).with_context(|| {
                format!("give Secret {name}, with the keys username and password, as a further FILE")
            })
        });
        let request = Request {
            chart,
            values,
            credentials: credentials.transpose()?,
            namespace: self.namespace,
            application: &self.spec.application,
            upgrade: false,
            installed: &Default::default(),
            capabilities: Capabilities::assumed(self.apis),
        };
        Ok(self.inputs.charts.render(&request).await?)
    }
}
