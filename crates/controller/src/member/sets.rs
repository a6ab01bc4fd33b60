//! The watches of StatefulSets and DaemonSets.
//!
//! The role that an earlier Baton came with does not allow them. Such a member still takes every Release that needs neither.

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use baton_api::{WorkloadKind, keys};
use baton_core::model::{AppKey, Workload, fit_label, label};
use futures::Stream;
use k8s_openapi::api::apps::v1::{DaemonSet, StatefulSet};
use kube::api::{DynamicObject, ObjectMeta};
use kube::{Api, Client};
use tokio::sync::watch::Receiver;

use super::cached::read_workload;
use super::{Fault, Reason};
use crate::runtime::{Cache, Cacheable, Gap, Update, UrgentNamespaces};

pub const ON_DELETE: &str = "OnDelete";

#[derive(Default)]
pub struct Sets {
    stateful: Cache<Set<StatefulSet>>,
    daemon: Cache<Set<DaemonSet>>,
    /// In the order of [`Self::gaps`]. Each lasts until its watch works, whatever else fails meanwhile.
    forbidden: [AtomicBool; 2],
}

struct Set<K>(Arc<Workload>, PhantomData<K>);

impl<K> Set<K> {
    /// `workload` has the set's own labels. What counts is the template that it has now.
    fn new(
        workload: Workload,
        metadata: &ObjectMeta,
        template: &ObjectMeta,
        strategy: Option<&str>,
        observed_generation: Option<i64>,
    ) -> Option<(AppKey, Self)> {
        let workload = Workload {
            release: label(template, keys::RELEASE).map_or(workload.release, Into::into),
            edited: workload.edited || strategy != Some(ON_DELETE),
            is_unobserved: observed_generation < metadata.generation,
            ..workload
        };
        // A copy that someone made carries the labels too, and is theirs.
        let is_batons = fit_label(metadata.name.as_ref()?) == workload.name;
        is_batons.then_some((AppKey::labelled_on(metadata)?, Self(workload.into(), PhantomData)))
    }
}

impl Cacheable for Set<StatefulSet> {
    type Object = StatefulSet;
    type Group = AppKey;

    fn read(
        StatefulSet { metadata, spec, status }: &StatefulSet,
        _: Option<&Self>,
    ) -> Option<(AppKey, Self)> {
        let spec = spec.as_ref()?;
        let template = spec.template.metadata.as_ref()?;
        let workload = read_workload(
            WorkloadKind::StatefulSet,
            metadata,
            template,
            spec.replicas,
            spec.min_ready_seconds,
        )?;
        let strategy = spec.update_strategy.as_ref().and_then(|it| it.type_.as_deref());
        Self::new(
            workload,
            metadata,
            template,
            strategy,
            status.as_ref().and_then(|it| it.observed_generation),
        )
    }
}

impl Cacheable for Set<DaemonSet> {
    type Object = DaemonSet;
    type Group = AppKey;

    fn read(DaemonSet { metadata, spec, status }: &DaemonSet, _: Option<&Self>) -> Option<(AppKey, Self)> {
        let (spec, status) = (spec.as_ref()?, status.as_ref());
        let (template, nodes) =
            (spec.template.metadata.as_ref()?, status.map(|it| it.desired_number_scheduled));
        let workload =
            read_workload(WorkloadKind::DaemonSet, metadata, template, nodes, spec.min_ready_seconds)?;
        let strategy = spec.update_strategy.as_ref().and_then(|it| it.type_.as_deref());
        Self::new(workload, metadata, template, strategy, status.and_then(|it| it.observed_generation))
    }
}

impl Sets {
    pub fn watch(
        &self,
        client: &Client,
        selector: &str,
        urgent: &UrgentNamespaces,
    ) -> impl Stream<Item = Update<AppKey>> + Send + use<'_> {
        futures::stream::select(
            self.stateful.watch(Api::all(client.clone()), urgent.first_of(selector)),
            self.daemon.watch(Api::all(client.clone()), urgent.first_of(selector)),
        )
    }

    /// Of the watches that the member allows.
    pub fn gaps(&self) -> impl Iterator<Item = (&'static str, Receiver<Option<Gap>>)> {
        let all = [("StatefulSets", self.stateful.gap()), ("DaemonSets", self.daemon.gap())];
        all.into_iter().zip(&self.forbidden).filter_map(|((what, gap), was_forbidden)| {
            let is_forbidden = gap.borrow().as_ref().is_some_and(|gap| {
                was_forbidden.load(Ordering::Relaxed)
                    || gap.error.as_deref().is_some_and(|it| Fault::of_call(it).reason == Reason::Forbidden)
            });
            was_forbidden.store(is_forbidden, Ordering::Relaxed);
            (!is_forbidden).then_some((what, gap))
        })
    }

    pub fn may_watch(&self, kind: WorkloadKind) -> bool {
        self.gaps().any(|(what, _)| what == format!("{kind}s"))
    }

    pub fn values(&self, application: &AppKey) -> Vec<Arc<Workload>> {
        let stateful = self.stateful.values(application).into_iter().map(|it| it.0.clone());
        stateful.chain(self.daemon.values(application).into_iter().map(|it| it.0.clone())).collect()
    }

    /// The name and the UID of a workload's object.
    pub fn find(&self, application: &AppKey, kind: WorkloadKind, workload: &str) -> Option<(String, String)> {
        fn find<K>(cache: &Cache<Set<K>>, application: &AppKey, workload: &str) -> Option<(String, String)>
        where
            Set<K>: Cacheable<Group = AppKey>,
        {
            let item = cache.group(application).into_iter().find(|it| it.value.0.name == workload)?;
            Some((item.name.clone(), item.uid.clone()))
        }
        match kind {
            WorkloadKind::DaemonSet => find(&self.daemon, application, workload),
            _ => find(&self.stateful, application, workload),
        }
    }

    pub fn update(&self, kind: WorkloadKind, object: &DynamicObject) {
        match kind {
            WorkloadKind::DaemonSet => {
                object.clone().try_parse().iter().for_each(|it| self.daemon.update(it))
            }
            _ => object.clone().try_parse().iter().for_each(|it| self.stateful.update(it)),
        }
    }

    pub fn evict(&self, kind: WorkloadKind, namespace: &str, name: &str) {
        match kind {
            WorkloadKind::DaemonSet => self.daemon.evict_named(namespace, name),
            _ => self.stateful.evict_named(namespace, name),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU16;

    use futures::StreamExt;
    use http::{StatusCode, Uri};
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn a_watch_that_the_role_forbids_is_no_gap_even_through_other_failures() {
        let code = Arc::new(AtomicU16::new(500));
        let answer = code.clone();
        let server = axum::Router::new().fallback(async move |uri: Uri| {
            let code = if uri.path().ends_with("statefulsets") { answer.load(Ordering::SeqCst) } else { 500 };
            (StatusCode::from_u16(code).unwrap(), json!({"status": "Failure", "code": code}).to_string())
        });
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config = kube::Config::new(format!("http://{}", listener.local_addr().unwrap()).parse().unwrap());
        tokio::spawn(axum::serve(listener, server).into_future());
        let (sets, client) = (Sets::default(), crate::runtime::client(config).unwrap());
        let mut updates = sets.watch(&client, "any", &UrgentNamespaces::default()).boxed();

        for (answer, is_gap) in [(500, true), (403, false), (500, false)] {
            code.store(answer, Ordering::SeqCst);
            while let Some(update) = updates.next().await {
                if matches!(update.err().and_then(|it| it.error).as_deref(), Some(kube::Error::Api(it)) if it.code == answer)
                {
                    break;
                }
            }
            assert_eq!(sets.may_watch(WorkloadKind::StatefulSet), is_gap, "{answer}");
            assert!(sets.may_watch(WorkloadKind::DaemonSet));
        }
    }
}
