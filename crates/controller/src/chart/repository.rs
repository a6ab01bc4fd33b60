//! Which repositories may be used, and how Helm is told of one.

use baton_api::Chart;
use baton_core::bundle::Content;
use k8s_openapi::ByteString;
use serde_json::json;

use super::helm::{Error, REGISTRIES, REPOSITORIES, Workspace, failed_update};

const ALIAS: &str = "repository";

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Credentials {
    pub(super) username: String,
    pub(super) password: String,
}

impl Credentials {
    pub fn read(secret: &Content) -> Option<Self> {
        let Content::Secret { data, .. } = secret else { return None };
        // `echo` and editors end a value with a newline.
        let text =
            |key| Some(str::from_utf8(&data.get(key)?.0).ok()?.trim_end_matches(['\r', '\n']).to_owned());
        Some(Self { username: text("username")?, password: text("password")? })
    }
}

pub fn check(repository: &str, allowed: Option<&[String]>) -> Result<(), String> {
    let Some(allowed) = allowed else { return Ok(()) };
    let is_below = |root: &String| {
        let rest = repository.strip_prefix(root.trim_end_matches('/')).filter(|_| root.contains("://"));
        // Any of these could lead back out of it.
        rest.is_some_and(|rest| {
            (rest.is_empty() || rest.starts_with('/')) && !rest.contains("..") && !rest.contains(['%', '\\'])
        })
    };
    match allowed.iter().any(is_below) {
        true => Ok(()),
        false => Err(format!("{repository} is not among the controller's --chart-repositories")),
    }
}

/// Where Helm looks for a registry's credentials: see `ServerAddressFromHostname` in oras-go.
fn credentials_key(path: &str) -> &str {
    match path.split('/').next().unwrap_or(path) {
        "docker.io" | "registry-1.docker.io" => "https://index.docker.io/v1/",
        host => host,
    }
}

/// A chart as Helm can pull it. Credentials go in files, as anyone can read a command line.
pub struct Reference {
    name: String,
    flags: Vec<String>,
    has_index: bool,
}

impl Reference {
    pub async fn open(
        workspace: &Workspace<'_>,
        chart: &Chart,
        credentials: Option<&Credentials>,
    ) -> Result<Self, Error> {
        let url = chart.repository.trim_end_matches('/');
        if let Some(path) = url.strip_prefix("oci://") {
            let auth = credentials.map(|it| ByteString(format!("{}:{}", it.username, it.password).into()));
            let auths = auth.map_or(json!({}), |auth| json!({credentials_key(path): {"auth": auth}}));
            workspace.write(REGISTRIES, json!({"auths": auths}).to_string()).await?;
            let flags = Vec::from_iter(chart.plain_http.then(|| "--plain-http".into()));
            return Ok(Self { name: format!("{url}/{}", chart.name), flags, has_index: false });
        }
        let (username, password) = credentials.map(|it| (&it.username, &it.password)).unzip();
        let entry = json!({"name": ALIAS, "url": url, "username": username, "password": password});
        workspace.write(REPOSITORIES, json!({"repositories": [entry]}).to_string()).await?;
        let output = workspace.run("repo update", &[], &[ALIAS]).await?;
        if let Some(why) = failed_update(&String::from_utf8_lossy(&output)) {
            return Err(Error::Failed(why));
        }
        Ok(Self { name: format!("{ALIAS}/{}", chart.name), flags: Vec::new(), has_index: true })
    }

    /// The version that a range stands for, where that can be told without a download.
    pub async fn resolve(&self, workspace: &Workspace<'_>, range: &str) -> Option<String> {
        let flags = ["--output=json".into(), format!("--version={range}")];
        let search =
            self.has_index.then_some(async { workspace.run("search repo", &flags, &[&self.name]).await });
        let found: Vec<serde_json::Value> = serde_json::from_slice(&search?.await.ok()?).ok()?;
        found.iter().find(|it| it["name"] == self.name)?["version"].as_str().map(Into::into)
    }

    pub async fn pull(&self, workspace: &Workspace<'_>, version: &str, folder: &str) -> Result<(), Error> {
        let flags =
            [&self.flags[..], &[format!("--version={version}"), format!("--destination={folder}")]].concat();
        workspace.run("pull", &flags, &[&self.name]).await.map(drop).map_err(|error| match error {
            // Helm's advice is about a repository list that the user does not have.
            Error::Failed(why) if why.contains("helm repo update") => Error::Failed(format!(
                "the repository has no such chart{}",
                if version.is_empty() { String::new() } else { format!(" in version {version:?}") }
            )),
            other => other,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::helm::Helm;
    use super::*;

    fn chart(repository: &str) -> Chart {
        serde_json::from_value(json!({"repository": repository, "name": "shop"})).unwrap()
    }

    #[tokio::test]
    async fn credentials_are_under_the_host_except_for_docker_hub() {
        let helm = Helm::new("false".into());
        let credentials = Credentials { username: "a".into(), password: "b".into() };
        for (repository, key) in [
            ("oci://docker.io/team", "https://index.docker.io/v1/"),
            ("oci://registry-1.docker.io/team", "https://index.docker.io/v1/"),
            ("oci://docker.io.example.com/team", "docker.io.example.com"),
            ("oci://example.com:5000", "example.com:5000"),
        ] {
            let workspace = helm.workspace().unwrap();
            Reference::open(&workspace, &chart(repository), Some(&credentials)).await.unwrap();
            let written = std::fs::read_to_string(workspace.path().join(REGISTRIES)).unwrap();
            assert_eq!(written, json!({"auths": {key: {"auth": "YTpi"}}}).to_string());
        }
    }

    #[tokio::test]
    async fn a_failed_update_gives_its_cause_whatever_helm_exits_with() {
        let helm = Helm::new("sh".into());
        for status in [0, 1] {
            // `sh repo update` runs this file.
            let script = format!("printf '...Unable to get an update from it:\\n\\t503\\n'; exit {status}");
            let workspace = helm.workspace().unwrap();
            workspace.write("repo", script).await.unwrap();
            let outcome = Reference::open(&workspace, &chart("https://example.com"), None).await;
            assert_eq!(outcome.err().unwrap().to_string(), "503");
        }
    }

    #[test]
    fn only_a_listed_repository_or_one_below_it_is_allowed() {
        let allowed =
            ["https://charts.example.com".to_owned(), "oci://example.com/team/".to_owned(), String::new()];
        for (repository, expected) in [
            ("https://charts.example.com", true),
            ("https://charts.example.com/stable/", true),
            ("oci://example.com/team", true),
            ("https://charts.example.com.example.org", false),
            ("https://charts.example.com:8443", false),
            ("http://charts.example.com", false),
            ("oci://example.com/teammate", false),
            ("oci://example.com/team/../other", false),
            ("oci://example.com/team/%2e%2e/other", false),
        ] {
            assert_eq!(check(repository, Some(&allowed)).is_ok(), expected, "{repository}");
        }
    }
}
