//! The labels, annotations and finalizer that Baton reads and writes.

// Annotations that people set.
pub const FORCE: &str = "baton.dev/force-continue";
pub const SKIP_GATES: &str = "baton.dev/skip-gates";
pub const APPROVE: &str = "baton.dev/approve";
pub const OVERRIDE_BLOCK: &str = "baton.dev/override-block";
pub const SKIP_CLUSTERS: &str = "baton.dev/skip-clusters";
pub const SCALE: &str = "baton.dev/scale";
pub const CANARY_PODS: &str = "baton.dev/canary-pods";
pub const SUSPEND: &str = "baton.dev/suspend";
pub const UNINSTALL: &str = "baton.dev/uninstall";
pub const SHARED: &str = "baton.dev/shared";
pub const APPLY_FIRST: &str = "baton.dev/apply-first";
pub const CONFIG_MODE: &str = "baton.dev/config-mode";
pub const HAND_TO: &str = "baton.dev/hand-to";
pub const SHARE_WITH: &str = "baton.dev/share-with";

/// What a command changed, and who gave it. The admission policy lets nobody write another's name.
pub const SIGNED: &str = "baton.dev/signed";
pub const SIGNED_BY: &str = "baton.dev/signed-by";

/// Set by `baton rollback` once its Release exists, since only a change can be signed.
pub const ROLLED_BACK_TO: &str = "baton.dev/rolled-back-to";

/// Set by `baton ship`, `set image` and `restart` on the Release that came of them: what was asked for.
pub const SHIPPED: &str = "baton.dev/shipped";

/// On an Application and its Releases: what each was made from.
pub const STAMP: &str = "baton.dev/stamp";

// What Baton puts on a Release.
pub const RECORD: &str = "baton.dev/record";
/// The Strategy that `strategyRef` names, as it was when the Release was bundled.
pub const STRATEGY: &str = "baton.dev/strategy";
/// Why it was refused, and by which build of Baton, so that an upgrade does not start it.
pub const INVALID: &str = "baton.dev/invalid";
pub const FINALIZER: &str = "baton.dev/release";

/// What a client-side `kubectl apply` keeps of a file.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// What `kubectl rollout restart` and `baton restart` put on a pod template.
pub const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

// Labels that selectors see on every Cluster.
pub const CLUSTER: &str = "baton.dev/cluster";
pub const REGION: &str = "baton.dev/region";

// Labels on what Baton installs.
pub const APPLICATION: &str = "baton.dev/application";
pub const RELEASE: &str = "baton.dev/release";
/// The Deployment's name in the manifests.
pub const WORKLOAD: &str = "baton.dev/workload";
/// `on` in every pod template; `off` on the pods that a split leaves out.
pub const TRAFFIC: &str = "baton.dev/traffic";
/// `true` in every pod template; `false` on the pods that are draining from their release's own Service.
pub const IN_RELEASE_SERVICE: &str = "baton.dev/kept";
/// On a Service that reaches one release only: the Service that it is a copy of. Likewise on its policies.
pub const COPY_OF: &str = "baton.dev/lane-of";
/// Followed by a Service's name, on the pods that belong behind it.
pub const SERVICE_PREFIX: &str = "service.baton.dev/";
/// Followed by a PodDisruptionBudget's name, on the pods that it covers.
pub const BUDGET_PREFIX: &str = "budget.baton.dev/";
/// Followed by a release's label, on its pods where a Service has to select those that several releases created.
pub const RELEASE_PREFIX: &str = "release.baton.dev/";
/// On a pod with Reload config: the release that brought the config that it has.
pub const CONFIG_RELEASE: &str = "baton.dev/config-release";
/// On a hook Job.
pub const HOOK: &str = "baton.dev/hook";
/// `pinned` or `live`, on config in a member.
pub const CONFIG: &str = "baton.dev/config";
/// Followed by an application's name, on live config. The value is the sequence number that last wrote it.
pub const USER_PREFIX: &str = "application.baton.dev/";
/// On the history of a deleted Release, until the database has it.
pub const UNARCHIVED: &str = "baton.dev/unarchived";
/// On the ConfigMap that has what a Webhook has yet to be sent.
pub const BACKLOG: &str = "baton.dev/backlog";
/// On a ledger, which tells it from the application's own ConfigMaps.
pub const LEDGER: &str = "baton.dev/ledger";
/// On a bundle or a cluster-scoped object: the namespace of its application.
pub const NAMESPACE: &str = "baton.dev/namespace";

// Annotations on installed Deployments, so that a member can be read without the hub.
pub const FULL_SIZE: &str = "baton.dev/full-size";
/// The least and the most replicas that its autoscaler allows, as in `2-10`.
pub const BOUNDS: &str = "baton.dev/bounds";
pub const SCALED_AT: &str = "baton.dev/scaled-at";
/// The generation that Baton's last write made. Any other means an edit by someone else.
pub const GENERATION: &str = "baton.dev/generation";

/// On a Deployment that Baton has paused, to change its template with no restart.
pub const UPDATING: &str = "baton.dev/updating-template";

// Annotations on pods.
/// Starts the name of each annotation that holds one file of Reload config.
pub const CONFIG_PREFIX: &str = "config.baton.dev/";
/// When a running pod was last given other config.
pub const CONFIG_CHANGED_AT: &str = "baton.dev/config-changed-at";
/// `true` if it was not healthy then.
pub const WAS_UNHEALTHY: &str = "baton.dev/unhealthy-before-config-change";
/// On a pod whose deletion cost Baton has lowered. The cost alone may be the manifest's.
pub const TURNING_OFF: &str = "baton.dev/turning-off";

// Annotations on other objects.
/// On a Service: what Baton last made it select, so that an edited selector can be put back.
pub const SELECTS: &str = "baton.dev/selects";

/// On a shared or live object: the digest of its version, so that a repeated write can be left out.
pub const DIGEST: &str = "baton.dev/digest";

/// On a route: the generation at which Baton had its parents answer again. An answer with no generation is of that one.
pub const ASKED_AT: &str = "baton.dev/asked-at-generation";

/// On a release Service: the copies of policies that it may have, as JSON.
pub const POLICIES: &str = "baton.dev/policies";

/// On a check's Job: when Baton started it.
pub const STARTED_AT: &str = "baton.dev/started-at";

/// On an adopted object: the operation and the field manager that it goes back to, as in `Update/helm`.
pub const ADOPTED_FROM: &str = "baton.dev/adopted-from";

/// On live config: where it comes from.
pub const SOURCE: &str = "baton.dev/source";

/// Followed by an application's name: the ConfigMap that lists what Baton installed in a member.
pub const LEDGER_PREFIX: &str = "baton-ledger-";

/// The name under which Baton owns fields.
pub const FIELD_MANAGER: &str = "baton";
