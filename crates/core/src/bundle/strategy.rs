//! Whether a strategy can be carried out with a bundle.

use baton_api::{Check, Strategy, TrafficProvider};
use k8s_openapi::api::batch::v1::JobSpec;
use serde_json::Value;

use super::decode::typed;
use super::references::walk;
use super::{Bundle, Invalid, nesting};
use crate::model::{Names, ObjectId, fill, preview_name};

impl Bundle {
    pub fn check_against(&self, strategy: &Strategy) -> Result<(), Invalid> {
        let has_route =
            self.shared.iter().any(|route| route.backends(&self.namespace).any(|name| self.is_routed(name)));
        if strategy.traffic_provider == TrafficProvider::GatewayApi && !has_route {
            return Err(Invalid::Strategy(
                "trafficProvider is GatewayAPI, and no HTTPRoute or GRPCRoute has a Service of the Release's Deployments as a backend".into(),
            ));
        }
        let services =
            self.workloads.iter().flat_map(|workload| &workload.services).filter(|_| strategy.preview);
        if let Some(taken) =
            services.map(|it| ObjectId::service(&preview_name(it))).find(|id| self.object(id).is_some())
        {
            return Err(Invalid::Reserved(taken));
        }
        for (index, step) in strategy.steps.iter().enumerate() {
            if !step.checks.is_empty() && step.capacity.contender == 0 {
                return Err(Invalid::Strategy(format!(
                    "strategy.steps[{index}] has checks, and gives the contender no pod to check"
                )));
            }
            for (at, check) in step.checks.iter().enumerate() {
                examine(check).map_err(|why| {
                    Invalid::Strategy(format!("strategy.steps[{index}].checks[{at}].{why}"))
                })?;
            }
        }
        self.check_handovers(self.is_incremental(strategy))?;
        self.check_mode(strategy)
    }

    fn is_routed(&self, service: &str) -> bool {
        self.service(service).is_some_and(|it| it.provides.is_routed())
    }

    /// Points a manifest that is not of the bundle at the bundle's pinned config.
    pub fn pin_references(&self, manifest: &mut Value) {
        walk(manifest, &mut |reference, name| {
            if let Some(copy) =
                self.pinned.iter().find(|it| it.id.kind == reference.id.kind && it.name == reference.id.name)
            {
                *name = copy.id.name.as_str().into();
            }
        });
    }
}

fn examine(check: &Check) -> Result<(), String> {
    if let Some(prometheus) = &check.prometheus {
        fill(&prometheus.query, &Names::default()).map_err(|why| format!("prometheus.query: {why}"))?;
    }
    if let Some(job) = &check.job {
        nesting::check(job, "job").map_err(|why| why.to_string())?;
        typed::<JobSpec>(job).map_err(|why| format!("job: {why}"))?;
        if !job["template"]["spec"]["containers"].is_array() {
            return Err("job: it is a Job's spec, and needs template.spec.containers".into());
        }
    }
    Ok(())
}
