//! The requests that Baton's accounts make of a cluster, as its API server logs them.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;

use anyhow::Result;
use serde_json::Value;

pub const POLICY: &str = "\
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: None, verbs: [watch]}
  - {level: Metadata, userGroups: ['system:serviceaccounts:baton-system']}
";

/// One request that was not a watch.
#[derive(Debug)]
pub struct Request {
    /// As in RBAC: `get`, `list`, `create`, `patch` and so on.
    pub verb: String,
    /// `releases` or `releases/status`, say, or else the path.
    pub resource: String,
    /// Empty for what has none.
    pub namespace: String,
}

impl Request {
    /// Whether it asked for a change, made or not.
    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list")
    }
}

/// A place in a cluster's audit log.
pub struct AuditLog {
    file: BufReader<File>,
    /// The start of a line whose end has yet to be written.
    line: Vec<u8>,
}

impl AuditLog {
    pub(super) fn at_end(path: &Path) -> Result<Self> {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::End(0))?;
        Ok(Self { file: BufReader::new(file), line: Vec::new() })
    }

    /// The requests that were answered since the last call.
    pub fn take(&mut self) -> Result<Vec<Request>> {
        let mut requests = Vec::new();
        while self.file.read_until(b'\n', &mut self.line)? > 0 && self.line.ends_with(b"\n") {
            let event: Value = serde_json::from_slice(&std::mem::take(&mut self.line))?;
            let text = |pointer| event.pointer(pointer).and_then(Value::as_str);
            let resource = match (text("/objectRef/resource"), text("/objectRef/subresource")) {
                (Some(resource), Some(part)) => format!("{resource}/{part}"),
                (resource, _) => resource.or(text("/requestURI")).unwrap_or_default().to_owned(),
            };
            let [verb, namespace] =
                ["/verb", "/objectRef/namespace"].map(|pointer| text(pointer).unwrap_or_default().to_owned());
            requests.push(Request { verb, resource, namespace });
        }
        Ok(requests)
    }
}
