//! The rights that Baton's account needs in a member to install a bundle, by the rules of RBAC.
//!
//! Besides writing each kind, an account must hold every right that a role grants, unless it may
//! `escalate` that role, and every right that a binding grants, unless it may `bind` that role.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::rbac::v1::PolicyRule;
use serde::Deserialize;

use super::moves::is_never_deleted;
use crate::bundle::{Bundle, Shared};
use crate::model::ObjectId;

const RBAC: &str = "rbac.authorization.k8s.io";
/// Of one role. Its lists multiply, so a short rule can stand for any number.
const MOST_RIGHTS: usize = 5000;

/// Baton's account in one member.
#[derive(Default)]
pub struct Account {
    pub cluster_wide: Vec<PolicyRule>,
    /// What it holds in the bundle's namespace alone.
    pub in_namespace: Vec<PolicyRule>,
}

/// A kind, as RBAC knows it.
pub struct Resource {
    pub plural: String,
    pub is_cluster_scoped: bool,
}

/// By group and kind, as far as a member's discovery has told.
pub type Resources = BTreeMap<(String, String), Resource>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Target {
    Objects { group: String, resource: String, name: Option<String> },
    Url(String),
}

struct Right {
    verb: String,
    target: Target,
}

/// What the account lacks to install the bundle's shared objects, and to remove them.
pub fn lacking(bundle: &Bundle, account: &Account, served: &Resources) -> Vec<PolicyRule> {
    let mut lacking = BTreeMap::<_, BTreeSet<_>>::new();
    for object in &bundle.shared {
        let id = &object.id;
        let unserved = Resource::assumed(id, bundle);
        let resource = served.get(&(id.group.clone(), id.kind.clone())).unwrap_or(&unserved);
        let held = || {
            let in_namespace = account.in_namespace.iter().filter(|_| !resource.is_cluster_scoped);
            account.cluster_wide.iter().chain(in_namespace)
        };
        let is_held = |right: &Right| held().any(|rule| right.is_covered_by(rule));
        // A rule can limit any of these to one name, as an apply has the name in its path.
        let verbs = ["get", "create", "patch"].into_iter().chain((!is_never_deleted(id)).then_some("delete"));
        let to_write = verbs
            .filter(|verb| !is_held(&Right::on(verb, &id.group, &resource.plural, Some(&id.name))))
            .map(|verb| Right::on(verb, &id.group, &resource.plural, None));
        let to_grant = to_grant(object, bundle, is_held).into_iter().filter(|right| !is_held(right));
        for Right { verb, target } in to_write.chain(to_grant) {
            lacking.entry(target).or_default().insert(verb);
        }
    }
    rules_of(lacking)
}

/// As in `get, list on nodes, pods` and `bind on clusterroles.rbac.authorization.k8s.io named view`.
pub fn describe(rule: &PolicyRule) -> String {
    let group =
        items(&rule.api_groups).find(|it| !it.is_empty()).map(|it| format!(".{it}")).unwrap_or_default();
    let resources = items(&rule.resources).map(|resource| match resource.split_once('/') {
        Some((resource, subresource)) => format!("{resource}{group}/{subresource}"),
        None => format!("{resource}{group}"),
    });
    let targets = Vec::from_iter(resources.chain(items(&rule.non_resource_urls).cloned())).join(", ");
    let name = items(&rule.resource_names).map(|name| format!(" named {name}")).collect::<String>();
    crate::model::one_line(&format!("{} on {targets}{name}", rule.verbs.join(", ")))
}

/// What writing a role or a binding takes, beyond the right to write its kind.
fn to_grant(object: &Shared, bundle: &Bundle, is_held: impl Fn(&Right) -> bool) -> Vec<Right> {
    let reference = |field: &str| object.manifest["roleRef"][field].as_str().unwrap_or_default().to_owned();
    let (verb, role) = match (object.id.group.as_str(), object.id.kind.as_str()) {
        (RBAC, "Role" | "ClusterRole") => ("escalate", object.id.clone()),
        (RBAC, "RoleBinding" | "ClusterRoleBinding") => {
            ("bind", ObjectId { group: RBAC.into(), kind: reference("kind"), name: reference("name") })
        }
        _ => return Vec::new(),
    };
    let waiver = Right::on(verb, RBAC, &plural(&role.kind), Some(&role.name));
    // The rules of an aggregated role, or of one that the member has, are not in the bundle.
    let role = bundle.object(&role).filter(|role| role.manifest["aggregationRule"].is_null());
    match role.filter(|_| !is_held(&waiver)) {
        Some(role) => {
            let rules = Vec::<PolicyRule>::deserialize(&role.manifest["rules"]).unwrap_or_default();
            rules.iter().flat_map(rights_of).take(MOST_RIGHTS).collect()
        }
        None => vec![waiver],
    }
}

fn rights_of(rule: &PolicyRule) -> impl Iterator<Item = Right> {
    let names = || {
        let any = items(&rule.resource_names).next().is_none().then_some(None);
        items(&rule.resource_names).map(|name| Some(name.as_str())).chain(any)
    };
    rule.verbs.iter().flat_map(move |verb| {
        let on_objects = items(&rule.api_groups).flat_map(move |group| {
            items(&rule.resources)
                .flat_map(move |resource| names().map(move |name| Right::on(verb, group, resource, name)))
        });
        let on_url = |url: &String| Right { verb: verb.clone(), target: Target::Url(url.clone()) };
        on_objects.chain(items(&rule.non_resource_urls).map(on_url))
    })
}

/// One rule for the resources of a group that have the same verbs.
fn rules_of(verbs: BTreeMap<Target, BTreeSet<String>>) -> Vec<PolicyRule> {
    let mut rules = BTreeMap::<_, Vec<_>>::new();
    for (target, verbs) in verbs {
        let (group, name, item) = match target {
            Target::Objects { group, resource, name } => (Some(group), name, resource),
            Target::Url(url) => (None, None, url),
        };
        rules.entry((group, name, verbs)).or_default().push(item);
    }
    let rules = rules.into_iter().map(|((group, name, verbs), items)| {
        let (resources, non_resource_urls) =
            if group.is_some() { (Some(items), None) } else { (None, Some(items)) };
        let (api_groups, resource_names) = (group.map(|it| vec![it]), name.map(|it| vec![it]));
        PolicyRule { verbs: Vec::from_iter(verbs), api_groups, resources, resource_names, non_resource_urls }
    });
    rules.collect()
}

fn items(list: &Option<Vec<String>>) -> impl Iterator<Item = &String> {
    list.iter().flatten()
}

fn plural(kind: &str) -> String {
    let kind = kind.to_lowercase();
    match kind.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'o', 'u'])) {
        Some(stem) => format!("{stem}ies"),
        None if kind == "endpoints" => kind,
        None if ["s", "x", "ch", "sh"].iter().any(|end| kind.ends_with(end)) => kind + "es",
        None => kind + "s",
    }
}

impl Resource {
    /// By the bundle's own definition of the kind, or else by convention.
    fn assumed(id: &ObjectId, bundle: &Bundle) -> Self {
        let definitions = bundle.shared.iter().filter(|it| it.id.is_definition());
        let mut specs = definitions.map(|it| &it.manifest["spec"]);
        let spec = specs.find(|spec| spec["group"] == id.group && spec["names"]["kind"] == id.kind);
        let defined = spec.and_then(|spec| spec["names"]["plural"].as_str());
        Self {
            plural: defined.map_or_else(|| plural(&id.kind), Into::into),
            is_cluster_scoped: id.is_cluster_scoped() || spec.is_some_and(|spec| spec["scope"] == "Cluster"),
        }
    }
}

impl Right {
    fn on(verb: &str, group: &str, resource: &str, name: Option<&str>) -> Self {
        let target =
            Target::Objects { group: group.into(), resource: resource.into(), name: name.map(Into::into) };
        Self { verb: verb.into(), target }
    }

    fn is_covered_by(&self, rule: &PolicyRule) -> bool {
        let matches = |listed: &String, own: &str| listed == "*" || listed == own;
        let is_of_target = match &self.target {
            Target::Objects { group, resource, name } => {
                let subresource = resource.split_once('/').map(|(_, subresource)| subresource);
                let is_resource = |it: &String| {
                    matches(it, resource) || subresource.is_some_and(|own| it.strip_prefix("*/") == Some(own))
                };
                let names = rule.resource_names.as_deref().unwrap_or_default();
                items(&rule.api_groups).any(|it| matches(it, group))
                    && items(&rule.resources).any(is_resource)
                    && (names.is_empty() || name.as_ref().is_some_and(|name| names.contains(name)))
            }
            Target::Url(url) => items(&rule.non_resource_urls)
                .any(|it| it == url || it.strip_suffix('*').is_some_and(|prefix| url.starts_with(prefix))),
        };
        is_of_target && rule.verbs.iter().any(|it| matches(it, &self.verb))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// As in `get,list apps deployments web`, with `-` for the core group.
    fn rule(text: &str) -> Value {
        let lists = Vec::from_iter(text.split(' ').map(|it| Vec::from_iter(it.trim_matches('-').split(','))));
        match lists.len() {
            2 => json!({"verbs": lists[0], "nonResourceURLs": lists[1]}),
            _ => {
                json!({"verbs": lists[0], "apiGroups": lists[1], "resources": lists[2], "resourceNames": lists.get(3)})
            }
        }
    }

    fn rules(texts: &[&str]) -> Vec<PolicyRule> {
        texts.iter().map(|it| serde_json::from_value(rule(it)).unwrap()).collect()
    }

    fn object(api_version: &str, kind: &str, mut fields: Value) -> Value {
        (fields["apiVersion"], fields["kind"]) = (api_version.into(), kind.into());
        fields["metadata"] = json!({"name": "own"});
        fields
    }

    fn role(kind: &str, texts: &[&str]) -> Value {
        object(
            &format!("{RBAC}/v1"),
            kind,
            json!({"rules": Value::from_iter(texts.iter().map(|it| rule(it)))}),
        )
    }

    fn binding(kind: &str, name: &str) -> Value {
        let reference = json!({"apiGroup": RBAC, "kind": kind, "name": name});
        object(&format!("{RBAC}/v1"), "RoleBinding", json!({"roleRef": reference}))
    }

    fn bundle(manifests: &[Value]) -> Bundle {
        let shared = manifests.iter().map(|manifest| Shared {
            id: ObjectId::of(manifest).unwrap(),
            digest: String::new(),
            provides: Default::default(),
            selects_nothing: false,
            scales: None,
            is_pods_budget: false,
            needs: None,
            form: Default::default(),
            manifest: manifest.clone(),
        });
        Bundle { shared: shared.collect(), ..Bundle::default() }
    }

    fn described(manifests: &[Value], account: &Account, served: &Resources) -> String {
        Vec::from_iter(lacking(&bundle(manifests), account, served).iter().map(describe)).join("; ")
    }

    fn writer(cluster_wide: &[&str], in_namespace: &[&str]) -> Account {
        let writes = format!("get,create,patch,delete {RBAC} *");
        Account {
            cluster_wide: rules(&[cluster_wide, &[&writes]].concat()),
            in_namespace: rules(in_namespace),
        }
    }

    #[test]
    fn a_role_needs_each_right_that_it_grants() {
        for (granted, held, expected) in [
            ("get,list - pods,nodes", "list - pods", "get on pods; get, list on nodes"),
            (
                "get apps deployments,deployments/scale",
                "get - *",
                "get on deployments.apps, deployments.apps/scale",
            ),
            ("get apps deployments/scale", "get * */scale", ""),
            ("get apps deployments", "get * */scale", "get on deployments.apps"),
            ("* - pods", "get,list,watch - pods", "* on pods"),
            ("get - secrets a,b", "* - secrets a", "get on secrets named b"),
            ("get - secrets", "* - secrets a", "get on secrets"),
            ("get /metrics,/healthz/etcd", "get /healthz/*", "get on /metrics"),
            ("* * *", "escalate * clusterroles own", ""),
        ] {
            let found =
                described(&[role("ClusterRole", &[granted])], &writer(&[held], &[]), &Resources::new());
            assert_eq!(found, expected, "{granted}");
        }
    }

    #[test]
    fn a_binding_needs_its_roles_rights_and_a_namespaces_rights_count_only_there() {
        let own = |kind| role(kind, &["get - pods"]);
        let mut aggregated = own("ClusterRole");
        aggregated["aggregationRule"] = json!({});
        let on_role = |verb, name| format!("{verb} on clusterroles.{RBAC} named {name}");
        for (manifests, account, expected) in [
            (vec![own("Role"), binding("Role", "own")], writer(&[], &["get - pods"]), String::new()),
            (vec![own("ClusterRole")], writer(&[], &["get - pods"]), "get on pods".into()),
            (vec![own("Role"), binding("Role", "own")], writer(&["escalate * *"], &[]), "get on pods".into()),
            (vec![own("Role"), binding("Role", "own")], writer(&["escalate,bind * *"], &[]), String::new()),
            (vec![binding("ClusterRole", "view")], writer(&[], &[]), on_role("bind", "view")),
            (vec![aggregated], writer(&["get - pods"], &[]), on_role("escalate", "own")),
        ] {
            assert_eq!(described(&manifests, &account, &Resources::new()), expected, "{manifests:?}");
        }
    }

    #[test]
    fn a_kind_goes_by_discovery_or_its_definition_or_convention() {
        let names = json!({"spec": {"group": "a.io", "names": {"kind": "Mouse", "plural": "mice"}}});
        let mut manifests = vec![object("apiextensions.k8s.io/v1", "CustomResourceDefinition", names)];
        manifests.extend(
            ["Mouse", "Goose", "Policy", "Gateway", "Class"].map(|it| object("a.io/v1", it, json!({}))),
        );
        let geese = Resource { plural: "geese".into(), is_cluster_scoped: false };
        assert_eq!(
            described(
                &manifests,
                &writer(&["get,create * *"], &[]),
                &[(("a.io".into(), "Goose".into()), geese)].into()
            ),
            "delete, patch on classes.a.io, gateways.a.io, geese.a.io, mice.a.io, policies.a.io; \
             patch on customresourcedefinitions.apiextensions.k8s.io"
        );
    }

    #[test]
    fn what_is_lacking_is_enough_and_none_of_it_was_held() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut some_rules = || {
                let lists = [
                    ["get", "list", "*"],
                    ["-", "apps", "*"],
                    ["pods", "pods/log", "*/log"],
                    ["a", "b", "a,b"],
                ];
                Vec::from_iter((0..3).map(|_| {
                    let length = random.usize(3..=4);
                    Vec::from_iter(lists[..length].iter().map(|list| list[random.usize(..3)])).join(" ")
                }))
            };
            let (granted, held) = (some_rules(), some_rules());
            let bundle = bundle(&[role("Role", &Vec::from_iter(granted.iter().map(String::as_str)))]);
            let mut account = writer(&Vec::from_iter(held.iter().map(String::as_str)), &[]);
            let more = lacking(&bundle, &account, &Resources::new());
            let was_held = |right: Right| account.cluster_wide.iter().any(|rule| right.is_covered_by(rule));
            assert!(!more.iter().flat_map(rights_of).any(was_held), "seed {seed}");
            account.cluster_wide.extend(more);
            assert_eq!(lacking(&bundle, &account, &Resources::new()), [], "seed {seed}");
        }
    }
}
