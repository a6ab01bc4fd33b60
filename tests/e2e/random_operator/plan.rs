//! What the operator does to one application, and what must come of it. It all follows from the seed.
//!
//! An action does not wait for the one before it to take effect. The operator avoids only those
//! sequences whose outcome depends on who is faster, such as overtaking a Release that may just have completed.

use fastrand::Rng;

use crate::harness::{BOTH, Fault};

pub const STEPS: [&str; 3] = ["staging", "canary", "full"];
const CANARY: usize = 1;
const FULL: usize = 2;
pub const REPLICAS: usize = 4;

#[derive(Clone, Debug)]
pub enum Action {
    /// It overtakes the contender, if there is one.
    Ship(Contender),
    Advance(usize),
    Retreat,
    Abort,
    Force,
    DeleteContender,
    DeleteSuperseded(String),
    BreakIncumbent(&'static str),
    KillController,
    /// Waits until the application is at rest, and checks it.
    Rest,
}

#[derive(Clone, Debug)]
pub struct Contender {
    pub name: String,
    /// An index into [`STEPS`].
    pub target: usize,
    pub broken: Option<(&'static str, Fault)>,
    pub aborts_on_failure: bool,
    aborted: bool,
    forced: bool,
    /// It was last seen with half of the traffic, and has not been sent back.
    has_traffic: bool,
}

impl Contender {
    /// Whether the operator has aborted it, or Baton must.
    pub fn is_aborted(&self) -> bool {
        self.aborted || self.broken.is_some() && self.aborts_on_failure
    }
}

/// What the operator knows of an application.
#[derive(Clone, Debug)]
pub struct Model {
    pub incumbent: String,
    /// The member in which the incumbent's pods crash.
    pub outage: Option<&'static str>,
    pub contender: Option<Contender>,
    pub superseded: Vec<String>,
    shipped: u32,
}

impl Model {
    pub fn new() -> Self {
        Self { incumbent: "v01".into(), outage: None, contender: None, superseded: Vec::new(), shipped: 1 }
    }

    /// The newest Release, and the phase in which it must come to rest.
    pub fn phase(&self) -> (&str, &'static str) {
        let Some(contender) = &self.contender else {
            return (&self.incumbent, if self.outage.is_some() { "Degraded" } else { "Complete" });
        };
        let phase = match contender {
            it if it.is_aborted() => "Aborted",
            it if it.broken.is_some() => "ContenderUnhealthy",
            it if self.outage.is_some() && !it.forced => "IncumbentUnhealthy",
            it if it.target == FULL => "Complete",
            _ => "WaitingForCommand",
        };
        (&contender.name, phase)
    }

    /// At rest, the replicas and the ready endpoints in a member, as in `v01=2 v02=2`.
    pub fn runs(&self, member: &str) -> [String; 2] {
        let is_out = self.outage == Some(member);
        let (sizes, serving) = match (self.phase().1, &self.contender) {
            (_, None) | ("Aborted", _) => ([4, 0], [4, 0]),
            ("Complete", _) => ([0, 4], [0, 4]),
            // The contender makes up for the pods that the incumbent cannot give.
            ("WaitingForCommand", Some(it)) if it.target == CANARY && is_out => ([2, 4], [0, 4]),
            ("WaitingForCommand", Some(it)) if it.target == CANARY => ([2, 2], [2, 2]),
            _ => ([4, 1], [4, 0]),
        };
        [sizes, [if is_out { 0 } else { serving[0] }, serving[1]]].map(|counts| {
            let names = [Some(&self.incumbent), self.contender.as_ref().map(|it| &it.name)];
            let sides = names.into_iter().flatten().zip(counts).filter(|(_, count)| *count > 0);
            sides.map(|(name, count)| format!("{name}={count}")).collect::<Vec<_>>().join(" ")
        })
    }

    pub fn apply(&mut self, action: &Action) {
        match (action, &mut self.contender) {
            (Action::Ship(new), _) => {
                self.shipped += 1;
                self.superseded.extend(self.contender.replace(new.clone()).map(|it| it.name));
            }
            (Action::Advance(step), Some(it)) => it.target = *step,
            (Action::Retreat, Some(it)) => (it.target, it.has_traffic) = (0, false),
            (Action::Abort, Some(it)) => (it.aborted, it.has_traffic) = (true, false),
            (Action::Force, Some(it)) => it.forced = true,
            (Action::DeleteContender, _) => self.contender = None,
            (Action::DeleteSuperseded(name), _) => self.superseded.retain(|it| it != name),
            (Action::BreakIncumbent(member), _) => self.outage = Some(member),
            (Action::Rest, Some(it)) => {
                let name = it.name.clone();
                it.has_traffic = it.target == CANARY && it.broken.is_none() && !it.aborted;
                if self.phase().1 == "Complete" {
                    self.superseded.push(std::mem::replace(&mut self.incumbent, name));
                    (self.contender, self.outage) = (None, None);
                }
            }
            _ => {}
        }
    }

    /// Any action whose outcome is certain. During an outage the only way is forwards.
    fn choose(&self, rng: &mut Rng, is_at_rest: bool) -> Action {
        let (is_calm, member) = (self.outage.is_none(), rng.choice(BOTH).unwrap());
        let is_completing = self.contender.is_some() && self.phase().1 == "Complete";
        let rolling = self.contender.as_ref().filter(|it| !it.is_aborted());
        let fault = rng.choice([Fault::CrashAtOnce, Fault::ImageMissing, Fault::EnvConfigMissing]).unwrap();
        let new = Contender {
            name: format!("v{:02}", self.shipped + 1),
            target: rng.choice([0, CANARY, CANARY, FULL]).unwrap(),
            broken: (is_calm && rng.u32(..3) == 0).then_some((member, fault)),
            aborts_on_failure: rng.bool(),
            aborted: false,
            forced: false,
            has_traffic: false,
        };
        let target = rolling.map_or(FULL, |it| it.target);
        let old = rng.choice(&self.superseded).cloned();
        let is_new_outage = !is_calm && self.contender.is_none();
        let options = [
            (!is_at_rest, if target == CANARY { 16 } else { 5 }, Action::Rest),
            (true, 1, Action::KillController),
            (is_calm && !is_completing || is_new_outage && is_at_rest, 3, Action::Ship(new)),
            (target < FULL, 3, Action::Advance(rng.usize(FULL.min(target + 1)..=FULL))),
            (is_calm && target == CANARY, 3, Action::Retreat),
            (is_calm && rolling.is_some(), 3, Action::Abort),
            (rolling.is_some_and(|it| !it.forced), if is_calm { 1 } else { 6 }, Action::Force),
            (is_calm && self.contender.is_some() && !is_completing, 1, Action::DeleteContender),
            (old.is_some(), 1, Action::DeleteSuperseded(old.unwrap_or_default())),
            (is_calm && is_at_rest && self.contender.is_none(), 1, Action::BreakIncumbent(member)),
        ];
        let weighted = options.iter().filter(|it| it.0).flat_map(|(_, weight, it)| vec![it; *weight]);
        rng.choice(weighted.collect::<Vec<_>>()).unwrap().clone()
    }

    /// What kind of action it is, if taken now.
    pub fn kind_of(&self, action: &Action) -> &'static str {
        let is_split = self.outage.is_none() && self.contender.as_ref().is_some_and(|it| it.has_traffic);
        match (action, &self.contender) {
            (Action::Ship(_), _) if is_split => "overtake a split",
            (Action::Retreat, _) if is_split => "retreat from a split",
            (Action::Abort, _) if is_split => "abort a split",
            (Action::Ship(_), Some(it)) if !it.is_aborted() => "overtake",
            (Action::Ship(_), _) => "ship",
            (Action::Advance(_), _) => "advance",
            (Action::Retreat, _) => "retreat",
            (Action::Abort, _) => "abort",
            (Action::Force, _) => "force",
            (Action::DeleteContender, _) => "delete the contender",
            (Action::DeleteSuperseded(_), _) => "delete a superseded Release",
            (Action::BreakIncumbent(_), _) => "break the incumbent",
            (Action::KillController, _) => "kill the controller",
            (Action::Rest, Some(it)) => match self.phase().1 {
                "Aborted" if !it.aborted => "Aborted by Baton",
                "Complete" if self.outage.is_some() => "Complete by force",
                "Complete" if it.aborts_on_failure => "Complete under onFailure: Abort",
                phase => phase,
            },
            (Action::Rest, None) => self.phase().1,
        }
    }
}

/// The actions that each run must take, and the states in which it must come to rest.
pub const KINDS: [&str; 19] = [
    "ship",
    "advance",
    "overtake a split",
    "retreat from a split",
    "abort a split",
    "force",
    "delete the contender",
    "delete a superseded Release",
    "break the incumbent",
    "kill the controller",
    "WaitingForCommand",
    "ContenderUnhealthy",
    "IncumbentUnhealthy",
    "Degraded",
    "Aborted",
    "Aborted by Baton",
    "Complete",
    "Complete by force",
    "Complete under onFailure: Abort",
];

/// The actions for each application. Together they have all [`KINDS`], and each ends at rest.
pub fn plans(rng: &mut Rng, applications: usize, actions: usize) -> Vec<Vec<Action>> {
    let mut attempts = (0..1_000_000).map(|_| {
        let mut missing = KINDS.to_vec();
        let plans = Vec::from_iter((0..applications).map(|_| {
            let (mut model, mut is_at_rest) = (Model::new(), true);
            Vec::from_iter((1..=actions).map(|at| {
                let action = if at == actions { Action::Rest } else { model.choose(rng, is_at_rest) };
                missing.retain(|kind| *kind != model.kind_of(&action));
                is_at_rest = matches!(action, Action::Rest);
                model.apply(&action);
                action
            }))
        }));
        missing.is_empty().then_some(plans)
    });
    attempts.find_map(|plans| plans).expect("plans that are long enough for every kind of action")
}
