//! `baton list`

use anyhow::Result;
use baton_api::Phase;
use serde_json::json;

use super::connection::Connection;
use super::output::{Output, Style, age, plain, table};
use crate::hub::split_kind;
use crate::text::did_you_mean;
use crate::view::{Overview, read};

#[derive(clap::Args)]
pub struct Args {
    /// Only this application's Releases, the superseded ones too.
    application: Option<String>,
    /// In every namespace.
    #[arg(long, short = 'A')]
    all_namespaces: bool,
    #[command(flatten)]
    output: Output,
}

fn is_replaced(release: &Overview) -> bool {
    release.past && matches!(release.phase, Phase::Superseded | Phase::Invalid)
}

pub async fn run(args: Args, hub: &Connection) -> Result<()> {
    let hub = hub.open().await?;
    let mut all = Vec::new();
    if args.all_namespaces && args.application.is_none() {
        // A hub that still has an earlier Baton's CRDs refuses this.
        all = read::unsuperseded_overviews(&hub.client).await.or_else(|error| match error {
            kube::Error::Api(status) if status.code == 400 => Ok(Vec::new()),
            other => Err(other),
        })?;
    }
    if all.is_empty() {
        all = read::overviews(&hub.client, Some(hub.namespace.as_str()).filter(|_| !args.all_namespaces))
            .await?;
    }
    let has_any = !all.is_empty();
    let typed = args.application.as_deref().map(|it| split_kind(it).1);
    let suggestion =
        typed.map(|name| did_you_mean(name, all.iter().map(|it| &it.application))).unwrap_or_default();
    all.retain(|it| {
        args.application.as_ref().map_or(!is_replaced(it), |name| it.application == split_kind(name).1)
    });
    args.output.print(&json!({"items": all}), || {
        let heads = ["NAMESPACE", "NAME", "APPLICATION", "PHASE", "STEP", "INCUMBENT", "AGE", "IMAGES"]
            .map(String::from);
        let optional = |text: &Option<String>| plain(text.as_deref().unwrap_or("-"));
        let rows = all.iter().map(|it| {
            let phase = if it.past { Style::Dim } else { Style::of(it.phase) }.paint(it.phase);
            [
                it.namespace.clone(),
                it.name.clone(),
                it.application.clone(),
                phase,
                optional(&it.step),
                optional(&it.incumbent),
                age(it.created),
                plain(&it.images_in_short()),
            ]
        });
        let rows: Vec<_> = [heads]
            .into_iter()
            .chain(rows)
            .map(|row| row[usize::from(!args.all_namespaces)..].to_vec())
            .collect();
        let scope = if args.all_namespaces { "any namespace" } else { &hub.namespace };
        match &args.application {
            _ if !all.is_empty() => table("", &rows),
            Some(name) => format!("No Releases of {} in {scope}.{suggestion}\n", plain(name)),
            None if has_any => {
                format!("Each Release in {scope} is superseded. To see them: baton list APPLICATION\n")
            }
            None => format!("No Releases in {scope}.\n"),
        }
    })
}
