use std::fmt;

/// Why a pod or a release is unhealthy.
#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    pub reason: String,
    pub detail: String,
}

impl Cause {
    /// The most characters of outside text that a cause passes on.
    const LONGEST: usize = 400;

    pub fn new(reason: &str, detail: &str) -> Self {
        let cut = |text: &str| text.trim().chars().take(Self::LONGEST).collect();
        Self { reason: cut(reason), detail: cut(detail) }
    }

    /// Whether a ReplicaSet's failure to create pods will last until someone acts.
    pub fn is_definite_refusal(&self) -> bool {
        ["exceeded quota", "failed quota", "violates PodSecurity", "denied", "is invalid"]
            .iter()
            .any(|sign| self.detail.contains(sign))
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.detail.as_str() {
            "" => f.write_str(&self.reason),
            detail => write!(f, "{} ({detail})", self.reason),
        }
    }
}
