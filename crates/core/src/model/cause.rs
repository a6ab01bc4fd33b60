use std::fmt;

const FORBIDDEN: &str = "Forbidden";

/// Why a pod or a release is unhealthy.
#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    pub reason: String,
    pub detail: String,
    /// It may be gone in seconds, so it is reported, and aborts nothing yet.
    pub may_clear: bool,
}

impl Cause {
    /// The most characters of outside text that a cause passes on.
    const LONGEST: usize = 400;

    pub fn new(reason: &str, detail: &str) -> Self {
        let cut = |text: &str| text.trim().chars().take(Self::LONGEST).collect();
        Self { reason: cut(reason), detail: cut(detail), may_clear: false }
    }

    pub fn that_may_clear(self) -> Self {
        Self { may_clear: true, ..self }
    }

    /// Whether a controller's failure to create pods is a refusal, and not an error or a race.
    pub fn is_refusal(&self) -> bool {
        let signs = ["exceeded quota", "failed quota", "violates PodSecurity", "denied", "is invalid"];
        let is_named = signs.iter().any(|sign| self.detail.contains(sign));
        (is_named || self.reason == FORBIDDEN) && !self.detail.contains("failed calling webhook")
    }

    /// Where an old pod has gone already, what could be a race counts as a refusal too, such as a missing ServiceAccount.
    pub fn with_no_pod_to_spare(self) -> Self {
        match self.detail.contains("is forbidden") && !self.is_refusal() {
            true => Self { reason: FORBIDDEN.into(), ..self },
            false => self,
        }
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
