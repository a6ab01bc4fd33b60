//! A member's kubeconfig. Whoever may write its Secret must not gain the controller's own files or
//! a shell in its pod.

use kube::Config;
use kube::config::Kubeconfig;

use super::Fault;
use crate::runtime::proxy::{self, LoadError};

/// No message quotes the kubeconfig: a Cluster's status has more readers than its Secret.
pub async fn parse(bytes: &[u8], allow_exec: bool) -> Result<Config, Fault> {
    let text =
        str::from_utf8(bytes).map_err(|_| Fault::bad_kubeconfig("the kubeconfig is not UTF-8 text"))?;
    let kubeconfig = Kubeconfig::from_yaml(text).map_err(|_| {
        Fault::bad_kubeconfig("the kubeconfig is not valid; check it with kubectl config view")
    })?;
    refuse_files_and_commands(&kubeconfig, allow_exec)?;
    if kubeconfig.current_context.as_deref().is_none_or(str::is_empty) {
        return Err(Fault::bad_kubeconfig("the kubeconfig has no current-context"));
    }
    proxy::load(kubeconfig, None).await.map_err(|error| match error {
        LoadError::Proxy(error) => Fault::bad_kubeconfig(error.to_string()),
        LoadError::Kubeconfig(_) => Fault::bad_kubeconfig(
            "the kubeconfig's current-context does not lead to a server and its certificate",
        ),
    })
}

fn refuse_files_and_commands(kubeconfig: &Kubeconfig, allow_exec: bool) -> Result<(), Fault> {
    let users = || kubeconfig.auth_infos.iter().filter_map(|named| named.auth_info.as_ref());
    if !allow_exec && users().any(|user| user.exec.is_some() || user.auth_provider.is_some()) {
        return Err(Fault::bad_kubeconfig(
            "the kubeconfig runs a command for its credentials, and the controller was started without \
             --allow-exec-credentials",
        ));
    }
    let of_users = users().flat_map(|user| {
        [
            (&user.token_file, "tokenFile", "token"),
            (&user.client_certificate, "client-certificate", "client-certificate-data"),
            (&user.client_key, "client-key", "client-key-data"),
        ]
    });
    let of_clusters = kubeconfig.clusters.iter().filter_map(|named| named.cluster.as_ref()).map(|cluster| {
        (&cluster.certificate_authority, "certificate-authority", "certificate-authority-data")
    });
    match of_users.chain(of_clusters).find(|(path, ..)| path.is_some()) {
        Some((_, field, inline)) => Err(Fault::bad_kubeconfig(format!(
            "the kubeconfig names a file in {field}; use {inline} instead"
        ))),
        None => Ok(()),
    }
}
