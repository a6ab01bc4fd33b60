//! Whose rights the dashboard uses on the hub.

use baton_controller::runtime;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue, Request, StatusCode};
use kube::client::Body;
use kube::config::AuthInfo;
use kube::{Client, Config};

use super::ApiError;

#[derive(Clone)]
pub enum Credentials {
    /// Those of the person who started it.
    Own(Client),
    /// Each visitor's bearer token, on a client that has no credentials.
    Visitors(Client),
}

impl Credentials {
    pub fn of_visitors(config: Config) -> kube::Result<Self> {
        runtime::client(anonymous(config)).map(Self::Visitors)
    }

    /// What tells one visitor's rights from another's. `None` if all have the same.
    pub fn token<'a>(&self, headers: &'a HeaderMap) -> Result<Option<&'a str>, ApiError> {
        match self {
            Self::Own(_) => Ok(None),
            Self::Visitors(_) => bearer_token(headers).map(Some),
        }
    }

    pub fn client_for(&self, headers: &HeaderMap) -> Result<Client, ApiError> {
        let connections = match self {
            Self::Own(client) => return Ok(client.clone()),
            Self::Visitors(client) => client.clone(),
        };
        let mut value = HeaderValue::try_from(format!("Bearer {}", bearer_token(headers)?))
            .map_err(|_| unknown_caller())?;
        value.set_sensitive(true);
        let namespace = connections.default_namespace().to_owned();
        let send = move |mut request: Request<Body>| {
            request.headers_mut().insert(AUTHORIZATION, value.clone());
            let connections = connections.clone();
            async move { connections.send(request).await }
        };
        Ok(Client::new(tower::service_fn(send), namespace))
    }
}

/// Keeps only how to reach the hub. The hub prefers a client certificate to a token, so even that must go.
fn anonymous(mut config: Config) -> Config {
    (config.auth_info, config.headers, config.default_retry) = (AuthInfo::default(), Vec::new(), false);
    config
}

/// The hub takes an empty token as none, and would answer as it does to anyone.
pub fn bearer_token(headers: &HeaderMap) -> Result<&str, ApiError> {
    let token = headers.get(AUTHORIZATION).and_then(|it| it.to_str().ok()?.strip_prefix("Bearer "));
    token.map(str::trim).filter(|it| !it.is_empty()).ok_or_else(unknown_caller)
}

pub fn unknown_caller() -> ApiError {
    ApiError(StatusCode::UNAUTHORIZED, "give a token of the hub in Authorization: Bearer".into())
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn nothing_of_the_servers_identity_is_kept() {
        let mut config = Config::new("https://127.0.0.1".parse().unwrap());
        let user = json!({"token": "t", "tokenFile": "f", "client-certificate-data": "c", "client-key-data": "k",
            "as": "admin", "as-groups": ["system:masters"], "exec": {"command": "login"}});
        config.auth_info = from_value(user).unwrap();
        config.headers.push((AUTHORIZATION, HeaderValue::from_static("Bearer own")));
        let config = anonymous(config);
        assert_eq!((json!(config.auth_info), config.headers), (json!({}), Vec::new()));
    }
}
