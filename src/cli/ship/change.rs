//! A change of one Application and its Secrets: read from the hub, shown, and written.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, bail};
use baton_api::{Application, ConfigKind, SharedStrategy, Template, keys};
use baton_controller::runtime::{deadline, explain, explain_redacted, is_missing, is_outdated, patch_params};
use baton_core::bundle::{ParsedRelease, restore_nulls};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::api::{ListParams, Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, from_value, json};

use crate::forecast::Announcement;
use crate::hub::HubClient;
use crate::ship::{self, HubSecret, SecretChange};
use crate::text::did_you_mean;

/// Not the controller's name, which owns what it installs where the hub is a member too.
const SECRETS_MANAGER: &str = "baton-ship";

pub struct Change<'a> {
    pub namespace: String,
    pub name: String,
    pub before: Option<Application>,
    pub template: Template,
    /// Those that differ from the hub's, once they have been compared.
    pub secrets: Vec<(&'a HubSecret, SecretChange)>,
    pub notes: Vec<String>,
    /// Whether the namespace is to be created, if the hub lacks it.
    pub creates_namespace: bool,
}

pub async fn read_application(hub: &HubClient, name: &str) -> Result<Option<Application>> {
    let mut application = match deadline(hub.applications().get(name)).await {
        Err(error) if is_missing(&error) && !explain(&error).starts_with("404 page") => return Ok(None),
        found => found?,
    };
    restore_nulls(
        &mut application.spec.template.overrides,
        &application.metadata,
        "/spec/template/overrides",
    );
    Ok(Some(application))
}

impl<'a> Change<'a> {
    pub fn template_before(&self) -> Option<&Template> {
        self.before.as_ref().map(|it| &it.spec.template)
    }

    pub fn changes_template(&self) -> bool {
        self.template_before() != Some(&self.template)
    }

    pub fn is_empty(&self) -> bool {
        !self.changes_template() && self.secrets.is_empty()
    }

    /// False if it changes only Live Secrets, which reach the clusters with no Release.
    pub fn makes_release(&self) -> bool {
        let Template { manifests, config, .. } = &self.template;
        let parsed = ParsedRelease::read(&self.namespace, &self.name, manifests, config);
        self.changes_template()
            || self
                .secrets
                .iter()
                .any(|(it, _)| parsed.as_ref().is_ok_and(|parsed| parsed.ships(&it.id, &it.source)))
    }

    /// The Application as someone would keep it in Git.
    pub fn manifest(&self) -> Value {
        let mut spec = self.before.as_ref().map_or(json!({}), |it| json!(it.spec));
        spec["template"] = json!(self.template);
        let metadata = json!({"name": self.name, "namespace": self.namespace});
        json!({"apiVersion": "baton.dev/v1alpha1", "kind": "Application", "metadata": metadata, "spec": spec})
    }

    /// Fails for what the hub or the controller would refuse, as far as the person may read that.
    pub async fn check(&self, hub: Option<&HubClient>) -> Result<()> {
        let mut named = None;
        if let Some((hub, name)) = hub.zip(self.template.strategy_ref.as_ref().map(|it| &it.name))
            && let Ok(all) =
                deadline(Api::<SharedStrategy>::all(hub.client.clone()).list(&ListParams::default())).await
        {
            let names = Vec::from_iter(all.iter().map(ResourceExt::name_any));
            let found = all.into_iter().find(|it| it.name_any() == *name);
            let found = found
                .with_context(|| format!("there is no Strategy {name}.{}", did_you_mean(name, names)))?;
            named = Some(found.spec.strategy);
        }
        ship::check(&self.manifest(), &self.template, named.as_ref())
    }

    /// Finds which of the files' Secrets differ from the hub's.
    pub async fn compare(&mut self, hub: &HubClient, secrets: &'a [HubSecret]) -> Result<()> {
        for secret in secrets {
            let live = deadline(self.secrets_api(hub).get_opt(&secret.id.name)).await;
            let live = live.map_err(|error| self.about_secret(secret, "get", &error))?.map(|it| json!(it));
            let Some(change) = secret.change_from(live.as_ref()) else { continue };
            let config = self.template_before().into_iter().flat_map(|it| &it.config);
            let is_own =
                config.into_iter().any(|it| it.kind == ConfigKind::Secret && it.name == secret.id.name);
            if change.patch.is_some() && !is_own {
                bail!(
                    "the hub already has a {} with other content, which is not this application's. \
                     If it is to have the files' content, give it that with kubectl replace first.",
                    secret.id
                );
            }
            self.secrets.push((secret, change));
        }
        Ok(())
    }

    fn secrets_api(&self, hub: &HubClient) -> Api<Secret> {
        Api::namespaced(hub.client.clone(), &self.namespace)
    }

    fn about_secret(&self, secret: &HubSecret, verb: &str, error: &kube::Error) -> anyhow::Error {
        let (id, namespace) = (&secret.id, &self.namespace);
        match error {
            kube::Error::Api(status) if status.code == 403 && status.message.contains(" cannot ") => anyhow!(
                "{id} is kept on the hub, and you lack the right to {verb} secrets in its namespace {namespace}"
            ),
            _ => anyhow!("{id}: {}", explain_redacted(error)),
        }
    }

    /// Has the hub judge every write, and makes none. In a namespace that is yet to be created, it cannot.
    pub async fn try_writes(&self, hub: &HubClient) -> Result<()> {
        if self.needs_namespace(hub).await {
            return Ok(());
        }
        self.write_application(hub, true).await?;
        self.write_secrets(hub, true).await
    }

    async fn needs_namespace(&self, hub: &HubClient) -> bool {
        let api = Api::<Namespace>::all(hub.client.clone());
        self.creates_namespace && matches!(deadline(api.get_metadata_opt(&self.namespace)).await, Ok(None))
    }

    /// The Secrets come first, so that no Release has new code and an old Secret.
    pub async fn write(&self, hub: &HubClient) -> Result<()> {
        if self.needs_namespace(hub).await {
            let namespace: Namespace = from_value(json!({"metadata": {"name": self.namespace}}))?;
            deadline(Api::all(hub.client.clone()).create(&post_params(false), &namespace)).await?;
            hub.tell(&Announcement::new(format!("The namespace {} is created on the hub.", self.namespace)))?;
        }
        self.try_writes(hub).await.map_err(|error| anyhow!("{error:#}\nNothing was changed."))?;
        let written = async {
            self.write_secrets(hub, false).await?;
            self.write_application(hub, false).await
        };
        written
            .await
            .map_err(|error| anyhow!("{error:#}\nA part may have been written. Give the same command again."))
    }

    async fn write_secrets(&self, hub: &HubClient, dry_run: bool) -> Result<()> {
        let (api, field_manager) = (self.secrets_api(hub), || Some(SECRETS_MANAGER.to_owned()));
        for (secret, change) in &self.secrets {
            let (verb, written) = match &change.patch {
                Some(patch) => {
                    let params =
                        PatchParams { dry_run, field_manager: field_manager(), ..PatchParams::default() };
                    ("patch", deadline(api.patch(&secret.id.name, &params, &Patch::Merge(patch))).await)
                }
                None => {
                    let params = PostParams { dry_run, field_manager: field_manager() };
                    ("create", deadline(api.create(&params, &from_value(secret.manifest.clone())?)).await)
                }
            };
            written.map_err(|error| self.about_secret(secret, verb, &error))?;
        }
        Ok(())
    }

    async fn write_application(&self, hub: &HubClient, dry_run: bool) -> Result<()> {
        let (api, name) = (hub.applications(), &self.name);
        let written = match &self.before {
            _ if !self.changes_template() => return Ok(()),
            None => deadline(api.create(&post_params(dry_run), &from_value(self.manifest())?)).await,
            Some(before) => {
                let patch = Patch::<()>::Json(from_value(self.operations(before))?);
                deadline(api.patch(name, &PatchParams { dry_run, ..patch_params() }, &patch)).await
            }
        };
        let Err(error) = written else { return Ok(()) };
        let now = read_application(hub, name).await;
        let version = |it: &Option<Application>| it.as_ref().map(|it| (it.uid(), it.metadata.generation));
        if is_outdated(&error) || now.is_ok_and(|now| version(&now) != version(&self.before)) {
            bail!("Application {name} has changed since it was read.");
        } else if is_missing(&error) {
            bail!("the hub has no namespace {}. --create-namespace creates it.", self.namespace);
        }
        bail!("{}", crate::hub::explain(&error))
    }

    /// Only the fields that differ, so that those of a later Baton stay. Baton's own writes are no conflict.
    fn operations(&self, before: &Application) -> Value {
        let (old, new) = (json!(before.spec.template), json!(self.template));
        let fields = BTreeSet::from_iter(
            [&old, &new].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys()),
        );
        let changes = fields.into_iter().filter(|it| old[it] != new[it]).map(|field| {
            let path = format!("/spec/template/{field}");
            match &new[field] {
                Value::Null => json!({"op": "remove", "path": path}),
                value => json!({"op": "add", "path": path, "value": value}),
            }
        });
        let tests = [("uid", json!(before.uid())), ("generation", json!(before.metadata.generation))].map(
            |(field, value)| json!({"op": "test", "path": format!("/metadata/{field}"), "value": value}),
        );
        tests.into_iter().chain(changes).collect()
    }
}

fn post_params(dry_run: bool) -> PostParams {
    PostParams { dry_run, field_manager: Some(keys::FIELD_MANAGER.into()) }
}
