//! Keeps an API server from dialling the addresses of Services, pods and nodes.
//!
//! A webhook or an APIService that names a Service is called at that Service's cluster IP. That is
//! not on loopback, so the call would go to whatever has the address on the machine's network.

/// Where a cluster's API server sends those calls. The sandbox does not listen there, so each fails at once.
///
/// A socket's path holds about 100 bytes. This one is relative to the sandbox's private folder,
/// where the API server runs, so the length of `TMPDIR` does not matter.
pub fn socket(cluster: &str) -> String {
    format!("{cluster}/sandbox-blocks-cluster-egress.sock")
}

pub fn config(cluster: &str) -> String {
    format!(
        "\
apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
  - name: cluster
    connection:
      proxyProtocol: HTTPConnect
      transport:
        uds: {{udsName: {}}}
",
        socket(cluster)
    )
}
