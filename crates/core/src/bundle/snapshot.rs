//! What runs in a member before Baton, as the bundle of a release, so that it can be an incumbent.

use baton_api::keys;
use serde_json::Value;

use super::authorship::{authored, hand_over_steps, main_author};
use super::decode::decode;
use super::{Bundle, Key, Needs, ParsedRelease, classify, covers, references, scaled_deployment};
use crate::model::{Bounds, ObjectId};

impl ParsedRelease {
    /// `found` are the objects with this source's names, and `neighbours` are the namespace's
    /// autoscalers and disruption budgets. An error says what a person has to do first.
    pub fn snapshot(
        &self,
        mut found: Vec<Value>,
        neighbours: &[Value],
        key: &Key,
    ) -> Result<Option<Bundle>, String> {
        found.retain(|object| {
            let is_taken =
                object["metadata"]["labels"][keys::APPLICATION].is_string() || controller(object).is_some();
            let is_definition = object["kind"] == "CustomResourceDefinition";
            !is_taken && !is_definition && ObjectId::of(object).is_some_and(|id| self.replaces(&id, object))
        });
        let manifests = found.iter().map(|object| self.as_manifest(object)).enumerate().collect();
        let objects = decode(&self.namespace, manifests).map_err(|why| format!("{why}."))?;
        let deployments: Vec<_> = objects.iter().filter(|it| classify::is_per_release(it)).collect();
        if deployments.is_empty() {
            return Ok(None);
        }
        if let Some(steps) = hand_over_steps(&self.namespace, &found) {
            return Err(steps);
        }
        classify::check(&objects).map_err(|why| format!("{why}."))?;
        for deployment in deployments {
            if deployment.id.name.len() > 63 {
                return Err(format!("{} has a name of more than 63 characters.", deployment.id));
            }
            let replicas = |manifest: &Value| manifest["spec"]["replicas"].as_u64().unwrap_or(1);
            let is_autoscaled = self.objects.iter().any(|it| {
                scaled_deployment(&it.manifest) == Some(&deployment.id.name) && Bounds::of(it).is_some()
            });
            let asked = self
                .objects
                .iter()
                .find(|own| own.id == deployment.id && !is_autoscaled)
                .map(|own| replicas(&own.manifest));
            let too_few = asked.filter(|asked| *asked < replicas(&deployment.manifest));
            let is_adopted = |id: &ObjectId| objects.iter().any(|it| it.id == *id);
            let has_budget = self.objects.iter().any(|it| it.id.is("policy", "PodDisruptionBudget"));
            let rival = neighbours.iter().find_map(|other| {
                let interferes = scaled_deployment(other) == Some(&deployment.id.name)
                    || (has_budget && covers(other, &deployment.manifest));
                let id = controller(other).or(ObjectId::of(other)).filter(|id| !is_adopted(id));
                id.filter(|_| interferes && other["metadata"]["labels"][keys::APPLICATION].is_null())
            });
            if let Some(rival) = rival {
                return Err(format!(
                    "{rival} acts on {}, and the Release does not have it. Apply one that has it under that name, or delete it.",
                    deployment.id
                ));
            } else if let Some(asked) = too_few {
                let (id, running) = (&deployment.id, replicas(&deployment.manifest));
                return Err(format!(
                    "{id} runs {running} replicas, and the Release has {asked}. Apply one with as many, or scale it down first."
                ));
            }
        }

        let with_needs =
            objects.into_iter().map(|object| (Needs::of(references(object.manifest.clone())), object));
        let (workloads, shared) =
            classify::classify(with_needs.map(|(needs, object)| (object, needs)).collect(), key);
        let (namespace, application) = (self.namespace.clone(), self.application.clone());
        Ok(Some(Bundle { namespace, application, workloads, shared, ..Bundle::default() }))
    }

    fn as_manifest(&self, object: &Value) -> Value {
        let own = self.objects.iter().find(|own| Some(&own.id) == ObjectId::of(object).as_ref());
        // A Deployment is whole, as any difference in its template would restart its pods.
        let mut manifest =
            if own.is_some_and(classify::is_per_release) { object.clone() } else { authored(object) };
        manifest["metadata"]["annotations"][keys::ADOPTED_FROM] = main_author(object).into();
        if own.is_some_and(|own| own.is_marked_shared()) {
            manifest["metadata"]["annotations"][keys::SHARED] = "true".into();
        }
        manifest
    }
}

fn controller(object: &Value) -> Option<ObjectId> {
    let owner =
        object["metadata"]["ownerReferences"].as_array()?.iter().find(|owner| owner["controller"] == true)?;
    ObjectId::of(
        &serde_json::json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "metadata": {"name": owner["name"]}}),
    )
}
