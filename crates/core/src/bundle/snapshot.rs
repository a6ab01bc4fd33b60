//! What runs in a member before Baton, as the bundle of a release, so that it can be an incumbent.

use baton_api::{Strategy, keys};
use serde_json::Value;

use super::authorship::{authored, hand_over_steps, main_author};
use super::decode::{Object, decode};
use super::mode::is_incremental;
use super::targeting::scales;
use super::{Bundle, Key, Needs, ParsedRelease, classify, covers, references};
use crate::model::{Bounds, ObjectId};

impl ParsedRelease {
    pub fn is_incremental(&self, strategy: &Strategy) -> bool {
        is_incremental(strategy, self.objects.iter().any(classify::is_per_release))
    }

    /// `found` are the objects with this source's names, and `neighbours` are the namespace's
    /// autoscalers and disruption budgets. An error says what a person has to do first.
    pub fn snapshot(
        &self,
        mut found: Vec<Value>,
        neighbours: &[Value],
        strategy: &Strategy,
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
        let has_sets = self.is_incremental(strategy);
        let takes_steps =
            |it: &&Object| it.workload_kind().is_some_and(|kind| has_sets || kind.is_deployment());
        let workloads = Vec::from_iter(objects.iter().filter(takes_steps));
        if workloads.is_empty() {
            return Ok(None);
        }
        if let Some(steps) = hand_over_steps(&self.namespace, &found) {
            return Err(steps);
        }
        classify::check(&objects).map_err(|why| format!("{why}."))?;
        workloads
            .into_iter()
            .try_for_each(|workload| self.check_adoptable(workload, &objects, neighbours))?;

        let with_needs =
            objects.into_iter().map(|object| (Needs::of(references(object.manifest.clone())), object));
        let (workloads, shared) =
            classify::classify(with_needs.map(|(needs, object)| (object, needs)).collect(), key);
        let (namespace, application) = (self.namespace.clone(), self.application.clone());
        Ok(Some(Bundle { namespace, application, workloads, shared, ..Bundle::default() }))
    }

    fn check_adoptable(
        &self,
        workload: &Object,
        adopted: &[Object],
        neighbours: &[Value],
    ) -> Result<(), String> {
        if workload.id.name.len() > 63 {
            return Err(format!("{} has a name of more than 63 characters.", workload.id));
        }
        let replicas = |manifest: &Value| manifest["spec"]["replicas"].as_u64().unwrap_or(1);
        let is_autoscaled = self
            .objects
            .iter()
            .any(|it| scales(&it.manifest, &workload.id) && Bounds::of(&it.id, &it.manifest).is_some());
        let asked = self
            .objects
            .iter()
            .find(|own| own.id == workload.id && !is_autoscaled)
            .map(|own| replicas(&own.manifest));
        let too_few = asked.filter(|asked| *asked < replicas(&workload.manifest));
        let is_adopted = |id: &ObjectId| adopted.iter().any(|it| it.id == *id);
        let has_budget = self.objects.iter().any(|it| it.id.is("policy", "PodDisruptionBudget"));
        let rival = neighbours.iter().find_map(|other| {
            let interferes = scales(other, &workload.id) || (has_budget && covers(other, &workload.manifest));
            let id = controller(other).or(ObjectId::of(other)).filter(|id| !is_adopted(id));
            id.filter(|_| interferes && other["metadata"]["labels"][keys::APPLICATION].is_null())
        });
        if let Some(rival) = rival {
            return Err(format!(
                "{rival} acts on {}, and the Release does not have it. Apply one that has it under that name, or delete it.",
                workload.id
            ));
        } else if let Some(asked) = too_few {
            let (id, running) = (&workload.id, replicas(&workload.manifest));
            return Err(format!(
                "{id} runs {running} replicas, and the Release has {asked}. Apply one with as many, or scale it down first."
            ));
        }
        Ok(())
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
