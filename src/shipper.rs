//! Shipper's objects as Baton's. Each field that is carried over is taken out, and what is left is named.

use baton_api as api;
use baton_api::{SYSTEM_NAMESPACE, keys};
use serde_json::{Map, Value, json};

pub const API_VERSION: &str = "shipper.booking.com/v1alpha1";
const GLOBAL_BLOCKS: &str = "rollout-blocks-global";
const OVERRIDE: &str = "shipper.booking.com/rollout-block.override";

#[derive(Default)]
pub struct Conversion {
    /// None for what is left out, which a note explains.
    pub object: Option<Value>,
    pub notes: Vec<String>,
    pub faults: Vec<String>,
}

/// `all` are the objects that are being converted together.
pub fn convert<'a>(source: &Value, mut all: impl Iterator<Item = &'a Value>) -> Conversion {
    let left_out =
        |why: &str| Conversion { notes: vec![format!("left out, as {why}")], ..Conversion::default() };
    let (kind, mut rest, mut it) =
        (source["kind"].as_str().unwrap_or_default(), source.clone(), Conversion::default());
    if source["apiVersion"] != API_VERSION {
        return left_out("it is not Shipper's");
    }
    let application = &source["metadata"]["labels"]["shipper-app"];
    let is_its_application = |other: &Value| {
        (&other["apiVersion"], &other["kind"], &other["metadata"]["name"], &other["metadata"]["namespace"])
            == (&source["apiVersion"], &json!("Application"), application, &source["metadata"]["namespace"])
    };
    let mut metadata = it.metadata(&mut rest);
    let spec = match kind {
        "Cluster" => it.cluster(&mut rest, &metadata["name"]),
        "Application" => json!({
            "revisionHistoryLimit": take(&mut rest, "/spec/revisionHistoryLimit"),
            "template": it.environment(&mut rest, "/spec/template"),
        }),
        "Release" => {
            if all.any(is_its_application) {
                it.notes.push(
                    "its Application is converted too, and makes its own Releases: apply only one of the two"
                        .into(),
                );
            }
            it.release(&mut rest, application)
        }
        "RolloutBlock" => {
            if metadata["namespace"] == GLOBAL_BLOCKS {
                metadata["namespace"] = SYSTEM_NAMESPACE.into();
            }
            json!({"message": take(&mut rest, "/spec/message")})
        }
        "InstallationTarget" | "CapacityTarget" | "TrafficTarget" => return left_out("Baton makes its own"),
        _ => return Conversion { faults: vec!["kind: Shipper has no such kind".into()], ..it },
    };
    it.name_the_rest(&rest["spec"], "spec");
    let mut object =
        json!({"apiVersion": "baton.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec});
    drop_empty(&mut object);
    if let Err(faults) = api::validate(&object) {
        it.faults.extend(faults.into_iter().map(|fault| format!("once converted, {fault}")));
    }
    Conversion { object: Some(object), ..it }
}

fn take(object: &mut Value, pointer: &str) -> Value {
    object.pointer_mut(pointer).map(Value::take).unwrap_or_default()
}

/// Values are the chart's own, and a null there means something.
fn drop_empty(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_empty),
        Value::Object(fields) => {
            fields.iter_mut().filter(|(key, _)| *key != "values").for_each(|(_, field)| drop_empty(field));
            fields.retain(|_, field| !field.is_null() && *field != json!({}) && *field != json!([]));
        }
        _ => {}
    }
}

impl Conversion {
    fn metadata(&mut self, rest: &mut Value) -> Value {
        let mut metadata =
            json!({"name": take(rest, "/metadata/name"), "namespace": take(rest, "/metadata/namespace")});
        for field in ["labels", "annotations"] {
            let mut kept = Map::new();
            for (key, value) in rest["metadata"][field].as_object().into_iter().flatten() {
                match key.as_str() {
                    keys::LAST_APPLIED | "shipper-app" | "shipper-release" => {}
                    OVERRIDE => {
                        let blocks = value
                            .as_str()
                            .unwrap_or_default()
                            .replace(&format!("{GLOBAL_BLOCKS}/"), &format!("{SYSTEM_NAMESPACE}/"));
                        match rest["kind"] == "Release" {
                            true => _ = kept.insert(keys::OVERRIDE_BLOCK.into(), blocks.into()),
                            false => self.notes.push(format!(
                                "{OVERRIDE} is not carried over, as an override is never inherited: set baton.dev/override-block={blocks} on a Release"
                            )),
                        }
                    }
                    "enable-helm-release-workaround" => {
                        self.notes.push(format!("{key} is not needed, as Baton sets each Service's selector"))
                    }
                    own if own.starts_with("shipper") => {
                        self.notes.push(format!("{key} is Shipper's own, and is not carried over"))
                    }
                    _ => _ = kept.insert(key.clone(), value.clone()),
                }
            }
            metadata[field] = kept.into();
        }
        metadata
    }

    fn cluster(&mut self, rest: &mut Value, name: &Value) -> Value {
        let address = take(rest, "/spec/apiMaster");
        self.notes.push(format!(
            "spec.apiMaster is not carried over: put a kubeconfig for {} in the Secret {SYSTEM_NAMESPACE}/{}, under the key kubeconfig",
            address.as_str().unwrap_or("the cluster"),
            name.as_str().unwrap_or_default()
        ));
        json!({
            "region": take(rest, "/spec/region"),
            "capabilities": take(rest, "/spec/capabilities"),
            "unschedulable": take(rest, "/spec/scheduler/unschedulable"),
            "kubeconfigSecret": name,
        })
    }

    fn release(&mut self, rest: &mut Value, application: &Value) -> Value {
        if !application.is_string() {
            self.faults.push("metadata.labels.shipper-app: is required, as it names the application".into());
        }
        let mut spec = self.environment(rest, "/spec/environment");
        // The default, and in a file it would undo an advance.
        spec["targetStep"] = Some(take(rest, "/spec/targetStep")).filter(|step| *step != 0).into();
        spec["application"] = application.clone();
        spec
    }

    fn environment(&mut self, rest: &mut Value, at: &str) -> Value {
        let count = |rest: &Value, list: &str| {
            rest.pointer(&format!("{at}/{list}")).and_then(Value::as_array).map_or(0, Vec::len)
        };
        let (regions, steps) = (count(rest, "clusterRequirements/regions"), count(rest, "strategy/steps"));
        let mut field = |path: &str| take(rest, &format!("{at}/{path}"));
        let regions = (0..regions).map(|index| {
            let mut of = |name: &str| field(&format!("clusterRequirements/regions/{index}/{name}"));
            // Shipper's default is one cluster, and Baton's is all.
            json!({"name": of("name"), "count": Some(of("replicas")).filter(|it| !it.is_null()).unwrap_or(json!(1))})
        });
        let regions: Vec<_> = regions.collect();
        let steps = (0..steps).map(|index| {
            let mut of = |name: &str| field(&format!("strategy/steps/{index}/{name}"));
            let mut sides = |name: &str| {
                let mut side = |side: &str| {
                    Some(of(&format!("{name}/{side}"))).filter(|it| !it.is_null()).unwrap_or(json!(0))
                };
                json!({"incumbent": side("incumbent"), "contender": side("contender")})
            };
            let (capacity, traffic) = (sides("capacity"), sides("traffic"));
            json!({"name": of("name"), "capacity": capacity, "traffic": traffic})
        });
        let mut steps: Vec<_> = steps.collect();
        let all = json!({"incumbent": 0, "contender": 100});
        if steps.last().is_some_and(|last| last["capacity"] != all || last["traffic"]["incumbent"] != 0) {
            steps.push(json!({"name": "complete", "capacity": all, "traffic": all}));
            self.notes.push(
                "the step complete is added, as Baton's last step gives the contender everything".into(),
            );
        }
        let version = match field("chart/version") {
            Value::Number(_) => {
                self.faults.push(format!(
                    "{}.chart.version: must be a string, so put it in quotes",
                    at[1..].replace('/', ".")
                ));
                Value::Null
            }
            version => version,
        };
        json!({
            "chart": {"repository": field("chart/repoUrl"), "name": field("chart/name"), "version": version},
            "values": field("values"),
            "placement": {"regions": regions, "capabilities": field("clusterRequirements/capabilities")},
            "strategy": {"steps": steps},
        })
    }

    fn name_the_rest(&mut self, rest: &Value, path: &str) {
        match rest {
            Value::Null => {}
            Value::Array(items) => items
                .iter()
                .enumerate()
                .for_each(|(at, item)| self.name_the_rest(item, &format!("{path}[{at}]"))),
            Value::Object(fields) => {
                fields.iter().for_each(|(key, field)| self.name_the_rest(field, &format!("{path}.{key}")))
            }
            _ => self.notes.push(format!("{path} is not carried over, as Baton has nothing like it")),
        }
    }
}
