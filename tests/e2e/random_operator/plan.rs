//! What the operator does to one application, and what must come of it. It all follows from the seed.
//!
//! An action does not wait for the one before it to take effect. The operator avoids only those
//! sequences whose outcome depends on who is faster, such as overtaking a Release that may just have completed.

use fastrand::Rng;

use crate::harness::{BOTH, EARLY, Fault, LATE};

/// The steps that the operator stops at.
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
    BreakContender(&'static str),
    FixIncumbent(&'static str),
    /// Waits until the application is at rest, and checks it.
    Rest,
}

#[derive(Clone, Debug, Default)]
pub struct Contender {
    pub name: String,
    /// An index into [`STEPS`].
    pub target: usize,
    pub broken: Option<(&'static str, Fault)>,
    pub aborts_on_failure: bool,
    /// It must soak in [`EARLY`] before `staging`, and has not been seen with traffic since.
    pub has_wave: bool,
    aborted: bool,
    deleted: bool,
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
#[derive(Default)]
pub struct Model {
    pub incumbent: String,
    /// The member in which the incumbent's pods crash.
    pub outage: Option<&'static str>,
    pub contender: Option<Contender>,
    pub superseded: Vec<String>,
    /// The contender's pods that served where the outage is, when last at rest. Nothing can relieve them.
    stranded: usize,
    /// What the last action led to is certain only once Baton has seen it.
    pub must_rest: bool,
    is_busy: bool,
    shipped: u32,
}

/// The incumbent's figure, then the contender's.
type Sides = [usize; 2];

impl Model {
    pub fn new() -> Self {
        Self { incumbent: "v01".into(), shipped: 1, ..Self::default() }
    }

    /// The newest Release, and the phase in which it must come to rest.
    pub fn phase(&self) -> (&str, &'static str) {
        let Some(contender) = &self.contender else {
            return (&self.incumbent, if self.outage.is_some() { "Degraded" } else { "Complete" });
        };
        let phase = match contender {
            it if it.is_aborted() && self.stranded > 0 => "IncumbentUnhealthy",
            it if it.is_aborted() => "Aborted",
            it if it.broken.is_some() => "ContenderUnhealthy",
            it if self.outage.is_some() && !it.forced => "IncumbentUnhealthy",
            it if it.target == FULL => "Complete",
            _ => "WaitingForCommand",
        };
        (&contender.name, phase)
    }

    /// The member that the phase must blame.
    pub fn culprit(&self) -> Option<&'static str> {
        match self.phase().1 {
            "ContenderUnhealthy" => Some(self.contender.as_ref()?.broken?.0),
            "IncumbentUnhealthy" | "Degraded" => self.outage,
            _ => None,
        }
    }

    fn rolling(&self) -> Option<&Contender> {
        self.contender.as_ref().filter(|it| !it.is_aborted())
    }

    /// The step at which the contender comes to rest, unless it is aborted.
    fn step(&self) -> Option<usize> {
        self.rolling().map(|it| match self.culprit() {
            None => it.target,
            Some(_) if it.has_traffic => CANARY,
            Some(_) => 0,
        })
    }

    fn is_held_in_wave(&self) -> bool {
        self.rolling().is_some_and(|it| it.has_wave) && self.culprit() == Some(EARLY)
    }

    /// Such an abort accepts an incumbent with one ready pod.
    pub fn is_in_forced_abort(&self) -> bool {
        self.stranded > 0 && self.contender.as_ref().is_some_and(|it| it.aborted && it.forced)
    }

    /// At rest, the replicas and the ready endpoints in a member.
    pub fn counts(&self, member: &str) -> [Sides; 2] {
        let (is_out, contender) = (self.outage == Some(member), self.contender.as_ref());
        let (mut sizes, mut serving) = match self.step() {
            None => ([4, 0], [4, 0]),
            Some(FULL) => ([0, 4], [0, 4]),
            // The contender makes up for the pods that the incumbent cannot give.
            Some(CANARY) if is_out && contender.is_some_and(|it| it.forced) => ([2, 4], [0, 4]),
            Some(CANARY) => ([2, 2], [2, 2]),
            Some(_) if member == LATE && self.is_held_in_wave() => ([4, 0], [4, 0]),
            Some(_) => ([4, 1], [4, 0]),
        };
        if is_out {
            (sizes[1], serving) = (sizes[1].max(self.stranded), [0, serving[1].max(self.stranded)]);
        }
        if contender.and_then(|it| it.broken).is_some_and(|(at, _)| at == member) {
            serving[1] = 0;
        }
        [sizes, serving]
    }

    /// [`Self::counts`] with names, as in `v01=2 v02=2`.
    pub fn runs(&self, member: &str) -> [String; 2] {
        self.counts(member).map(|counts| {
            let names = [Some(&self.incumbent), self.contender.as_ref().map(|it| &it.name)];
            let sides = names.into_iter().flatten().zip(counts).filter(|(_, count)| *count > 0);
            sides.map(|(name, count)| format!("{name}={count}")).collect::<Vec<_>>().join(" ")
        })
    }

    pub fn apply(&mut self, action: &Action) {
        self.is_busy = !matches!(action, Action::Rest);
        self.must_rest = match action {
            Action::BreakIncumbent(_) | Action::BreakContender(_) | Action::FixIncumbent(_) => true,
            Action::Retreat => self.outage.is_some() || self.culprit().is_some(),
            Action::Abort | Action::DeleteContender => self.outage.is_some(),
            _ => false,
        };
        let step = self.step();
        match (action, &mut self.contender) {
            (Action::Ship(new), _) => {
                self.shipped += 1;
                self.superseded.extend(self.contender.replace(new.clone()).map(|it| it.name));
            }
            (Action::Advance(step), Some(it)) => it.target = *step,
            (Action::Retreat, Some(it)) => (it.target, it.has_traffic) = (0, false),
            (Action::Abort, Some(it)) => (it.aborted, it.has_traffic) = (true, false),
            (Action::Force, Some(it)) => it.forced = true,
            (Action::DeleteContender, Some(it)) => (it.aborted, it.deleted) = (true, true),
            (Action::DeleteSuperseded(name), _) => self.superseded.retain(|it| it != name),
            (Action::BreakIncumbent(member), _) => self.outage = Some(member),
            (Action::BreakContender(member), Some(it)) => it.broken = Some((member, Fault::CrashAtOnce)),
            (Action::FixIncumbent(_), _) => (self.outage, self.stranded) = (None, 0),
            (Action::Rest, Some(it)) if step == Some(FULL) => {
                self.superseded.push(std::mem::replace(&mut self.incumbent, it.name.clone()));
                (self.contender, self.outage, self.stranded) = (None, None, 0);
            }
            (Action::Rest, Some(it)) => {
                it.has_traffic = step == Some(CANARY);
                it.has_wave &= !it.has_traffic;
                self.stranded = self.outage.map_or(0, |member| self.counts(member)[1][1]);
            }
            _ => {}
        }
        self.contender.take_if(|it| it.deleted && self.stranded == 0);
    }

    /// Any action whose outcome is certain.
    fn choose(&self, rng: &mut Rng) -> Action {
        if self.must_rest {
            return Action::Rest;
        }
        let (is_at_rest, is_calm, member) = (!self.is_busy, self.outage.is_none(), rng.choice(BOTH).unwrap());
        let (rolling, is_completing) = (self.rolling(), self.step() == Some(FULL));
        let fault = rng.choice([Fault::CrashAtOnce, Fault::ImageMissing, Fault::EnvConfigMissing]).unwrap();
        let new = Contender {
            name: format!("v{:02}", self.shipped + 1),
            target: rng.choice([0, CANARY, CANARY, FULL]).unwrap(),
            broken: (is_calm && rng.u32(..3) == 0).then_some((member, fault)),
            aborts_on_failure: rng.bool(),
            // Its phase says nothing of what an overtaken Release still runs in the later wave.
            has_wave: is_at_rest && rolling.is_none() && rng.bool(),
            ..Contender::default()
        };
        let target = rolling.map_or(FULL, |it| it.target);
        let old = rng.choice(&self.superseded).cloned();
        let is_alone = is_at_rest && self.contender.is_none();
        let is_split =
            is_at_rest && is_calm && rolling.is_some_and(|it| it.has_traffic && it.broken.is_none());
        // In an outage, the operator must know how many pods will be stranded.
        let may_go_back = is_calm || is_at_rest;
        let may_delete =
            may_go_back && !is_completing && self.contender.as_ref().is_some_and(|it| !it.deleted);
        let options = [
            (!is_at_rest, if target == CANARY { 16 } else { 5 }, Action::Rest),
            (is_calm && !is_completing || is_alone, 3, Action::Ship(new)),
            (target < FULL, 3, Action::Advance(rng.usize(FULL.min(target + 1)..=FULL))),
            (may_go_back && target == CANARY, 3, Action::Retreat),
            (may_go_back && rolling.is_some(), 3, Action::Abort),
            (rolling.is_some_and(|it| !it.forced), if is_calm { 1 } else { 6 }, Action::Force),
            (may_delete, if is_calm { 1 } else { 3 }, Action::DeleteContender),
            (old.is_some(), 1, Action::DeleteSuperseded(old.unwrap_or_default())),
            (is_split || is_calm && is_alone, 2, Action::BreakIncumbent(member)),
            (is_split, 2, Action::BreakContender(member)),
            (!is_calm && is_at_rest, 1, Action::FixIncumbent(self.outage.unwrap_or_default())),
        ];
        let weighted = options.iter().filter(|it| it.0).flat_map(|(_, weight, it)| vec![it; *weight]);
        rng.choice(weighted.collect::<Vec<_>>()).unwrap().clone()
    }

    /// What kind of action it is, if taken now.
    fn kind_of(&self, action: &Action) -> &'static str {
        let is_split = self.outage.is_none() && self.rolling().is_some_and(|it| it.has_traffic);
        let is_stranded = self.stranded > 0 && self.rolling().is_some();
        match (action, &self.contender) {
            (Action::Ship(_), _) if is_split => "overtake a split",
            (Action::Retreat, _) if is_split => "retreat from a split",
            (Action::Abort, _) if is_split => "abort a split",
            (Action::BreakIncumbent(_), _) if is_split => "break the incumbent in a split",
            (Action::BreakContender(_), _) => "break the contender in a split",
            (Action::Retreat, _) if is_stranded => "retreat to a broken incumbent",
            (Action::Abort, _) if is_stranded => "abort to a broken incumbent",
            (Action::DeleteContender, _) if is_stranded => "delete the contender of a broken incumbent",
            (Action::FixIncumbent(_), _) if self.is_in_forced_abort() => {
                "fix the incumbent in a forced abort"
            }
            (Action::Ship(_), Some(it)) if !it.is_aborted() => "overtake",
            (Action::Ship(_), _) => "ship",
            (Action::Advance(_), _) => "advance",
            (Action::Retreat, _) => "retreat",
            (Action::Abort, _) => "abort",
            (Action::Force, _) => "force",
            (Action::DeleteContender, _) => "delete the contender",
            (Action::DeleteSuperseded(_), _) => "delete a superseded Release",
            (Action::BreakIncumbent(_), _) => "break the incumbent",
            (Action::FixIncumbent(_), _) => "fix the incumbent",
            (Action::Rest, _) if self.is_held_in_wave() => "held in the first wave",
            (Action::Rest, Some(it)) => match self.phase().1 {
                "Aborted" if !it.aborted => "Aborted by Baton",
                "WaitingForCommand" if it.has_wave => "WaitingForCommand after a wave",
                "Complete" if self.outage.is_some() => "Complete by force",
                "Complete" if it.aborts_on_failure => "Complete under onFailure: Abort",
                phase => phase,
            },
            (Action::Rest, None) => self.phase().1,
        }
    }
}

/// The actions that each run must take, and the states in which it must come to rest.
const KINDS: [&str; 26] = [
    "ship",
    "advance",
    "overtake a split",
    "retreat from a split",
    "abort a split",
    "force",
    "delete the contender",
    "delete a superseded Release",
    "break the incumbent",
    "break the incumbent in a split",
    "break the contender in a split",
    "retreat to a broken incumbent",
    "abort to a broken incumbent",
    "delete the contender of a broken incumbent",
    "fix the incumbent in a forced abort",
    "held in the first wave",
    "WaitingForCommand",
    "WaitingForCommand after a wave",
    "ContenderUnhealthy",
    "IncumbentUnhealthy",
    "Degraded",
    "Aborted",
    "Aborted by Baton",
    "Complete",
    "Complete by force",
    "Complete under onFailure: Abort",
];

/// Each action, with its kind.
pub type Plan = Vec<(&'static str, Action)>;

/// The plan for each application. Together they have all [`KINDS`], and each ends at rest.
pub fn plans(rng: &mut Rng, applications: usize, actions: usize) -> Vec<Plan> {
    let missing = |plans: &[Plan]| {
        KINDS.iter().filter(|kind| !plans.iter().flatten().any(|(it, _)| it == *kind)).count()
    };
    let mut best = Vec::from_iter((0..applications).map(|_| continued(&[], rng, actions)));
    // Chance alone would take too long, so one plan at a time gets a new end, which stays unless it is worse.
    for at in (0..applications).cycle().take(1_000_000) {
        if missing(&best) == 0 {
            return best;
        }
        let mut next = best.clone();
        next[at] = continued(&best[at][..rng.usize(..actions)], rng, actions);
        best = std::cmp::min_by_key(next, best, |plans| missing(plans));
    }
    panic!("the plans are too short for every kind of action")
}

fn continued(start: &[(&str, Action)], rng: &mut Rng, actions: usize) -> Plan {
    let mut model = Model::new();
    Vec::from_iter((0..actions).map(|at| {
        let action = match start.get(at) {
            Some((_, action)) => action.clone(),
            None if at + 1 == actions => Action::Rest,
            None => model.choose(rng),
        };
        let kind = model.kind_of(&action);
        model.apply(&action);
        (kind, action)
    }))
}
