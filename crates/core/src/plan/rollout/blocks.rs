//! When a RolloutBlock holds.

use std::fmt;

use baton_api::{RolloutBlockSpec, Schedule};
use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

/// Freezes that overlap are one. After this many in a row, it is taken to have no end.
const MOST_IN_A_ROW: usize = 400;

/// A RolloutBlock that holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    /// As `<namespace>/<name>`.
    pub id: String,
    pub message: String,
    pub end: Option<Timestamp>,
}

impl Block {
    /// The block if it holds now, and the next time at which that may change.
    ///
    /// One whose schedule cannot be read holds all the time, so that a mistake never lifts a freeze.
    pub fn at(id: String, spec: &RolloutBlockSpec, now: Timestamp) -> (Option<Self>, Option<Timestamp>) {
        let [start, end] = [&spec.start, &spec.end].map(|time| time.as_ref().map(|it| it.0));
        if end.is_some_and(|end| end <= now) {
            return (None, None);
        } else if start.is_some_and(|start| now < start) {
            return (None, start);
        }
        let mut block = Self { id, message: crate::model::one_line(&spec.message), end };
        match spec.schedule.as_ref().map(Freezes::read) {
            None => {}
            Some(Err(why)) => block.message = format!("{} It holds all the time, as {why}", block.sentence()),
            Some(Ok(freezes)) if freezes.end_of_latest(now).is_none() => {
                return (None, freezes.next_start(now));
            }
            Some(Ok(freezes)) => block.end = end.into_iter().chain(freezes.next_gap(now)).min(),
        }
        let next_change = block
            .end
            .or_else(|| spec.schedule.as_ref().and(now.checked_add(SignedDuration::from_hours(1)).ok()));
        (Some(block), next_change)
    }

    fn sentence(&self) -> String {
        format!("{}.", self.message.trim_end_matches(['.', ' ']))
    }
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let until = self.end.map(|end| format!(" until {end}")).unwrap_or_default();
        write!(f, "{}{until}: {}", self.id, self.message.trim_end_matches(['.', ' ']))
    }
}

pub fn check_schedule(schedule: &Schedule) -> Result<(), String> {
    Freezes::read(schedule).map(drop)
}

struct Freezes {
    cron: Cron,
    zone: TimeZone,
    duration: SignedDuration,
}

impl Freezes {
    fn read(Schedule { cron, duration, time_zone }: &Schedule) -> Result<Self, String> {
        let name = time_zone.as_deref().unwrap_or("UTC");
        let zone = TimeZone::get(name).ok().filter(|it| !it.is_unknown());
        let zone = zone.ok_or_else(|| format!("schedule.timeZone {name:?} is not an IANA time zone"))?;
        // As in Vixie cron: a time that the clocks skip comes straight after, and one that they repeat comes once.
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed);
        let parser = parser.build();
        let cron = parser.parse(cron).map_err(|why| format!("schedule.cron cannot be read ({why})"))?;
        let freezes = Self { cron, zone, duration: duration.0 };
        freezes.next_start(Timestamp::UNIX_EPOCH).ok_or("schedule.cron names a day that never comes")?;
        Ok(freezes)
    }

    fn next_start(&self, after: Timestamp) -> Option<Timestamp> {
        Some(self.cron.find_next_occurrence(&self.in_zone(after)?, false).ok()?.timestamp())
    }

    /// The end of the freeze that has begun last, if that is still ahead.
    fn end_of_latest(&self, time: Timestamp) -> Option<Timestamp> {
        let start = self.cron.find_previous_occurrence(&self.in_zone(time)?, true).ok()?.timestamp();
        start.checked_add(self.duration).ok().filter(|end| *end > time)
    }

    /// The first time from now on at which no freeze holds.
    fn next_gap(&self, now: Timestamp) -> Option<Timestamp> {
        let mut ends = std::iter::successors(Some(now), |time| self.end_of_latest(*time));
        let last = ends.by_ref().take(MOST_IN_A_ROW).last();
        last.filter(|_| ends.next().is_none())
    }

    fn in_zone(&self, time: Timestamp) -> Option<jiff::Zoned> {
        Some(Timestamp::from_second(time.as_second()).ok()?.to_zoned(self.zone.clone()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn spec(cron: &str, duration: &str, mut spec: Value) -> RolloutBlockSpec {
        spec["message"] = "No".into();
        spec["schedule"] = json!({"cron": cron, "duration": duration, "timeZone": spec["zone"].as_str().unwrap_or("Europe/Berlin")});
        serde_json::from_value(spec).unwrap()
    }

    /// In 2030, Berlin's clocks go from 02:00 to 03:00 on 31 March, and from 03:00 to 02:00 on 27 October.
    #[test]
    fn a_freeze_begins_by_the_local_clock_and_lasts_its_duration() {
        let time = |text: &str| format!("2030-{text}").parse::<Timestamp>().unwrap();
        for (cron, duration, now, holds, next_change) in [
            ("0 16 * * FRI", "64h", "03-22T15:59:59.9+01", false, "03-22T16:00+01"),
            ("0 16 * * FRI", "64h", "03-22T16:00+01", true, "03-25T08:00+01"),
            ("0 16 * * 5", "64h", "03-25T08:00+01", false, "03-29T16:00+01"),
            ("0 16 * * FRI", "64h", "03-31T12:00+02", true, "04-01T09:00+02"),
            ("0 16 * * FRI", "64h", "04-01T09:00+02", false, "04-05T16:00+02"),
            ("0 16 * * FRI", "64h", "10-27T12:00+01", true, "10-28T07:00+01"),
            ("0 16 * * FRI", "64h", "10-28T07:00+01", false, "11-01T16:00+01"),
            // A time that is skipped.
            ("30 2 * * *", "20m", "03-31T01:00+01", false, "03-31T03:00+02"),
            ("30 2 * * *", "20m", "03-31T03:00+02", true, "03-31T03:20+02"),
            ("30 2 * * *", "20m", "03-31T03:10+02", true, "03-31T03:20+02"),
            // A time that comes twice.
            ("30 2 * * *", "20m", "10-27T02:40+02", true, "10-27T02:50+02"),
            ("30 2 * * *", "20m", "10-27T02:40+01", false, "10-28T02:30+01"),
            ("30 2 * * *", "1h", "10-27T02:10+01", true, "10-27T02:30+01"),
            // Freezes that touch are one.
            ("0 0 * * SAT,SUN", "24h", "06-01T12:00+02", true, "06-03T00:00+02"),
            ("@daily", "1h", "06-01T00:30+02", true, "06-01T01:00+02"),
        ] {
            let (block, next) = Block::at("a/b".into(), &spec(cron, duration, json!({})), time(now));
            let expected = (holds.then_some(Some(time(next_change))), Some(time(next_change)));
            assert_eq!((block.map(|it| it.end), next), expected, "{cron} at {now}");
        }
    }

    #[test]
    fn what_it_says_of_the_next_change_comes_true() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut pick = |all: &[&'static str]| all[random.usize(..all.len())];
            let cron = format!(
                "{} {} * * {}",
                pick(&["0", "30", "*/20"]),
                pick(&["0", "2", "1-3", "*/6"]),
                pick(&["*", "SUN"])
            );
            let zone = pick(&["Europe/Berlin", "America/Santiago", "Australia/Lord_Howe"]);
            let spec = spec(&cron, pick(&["10m", "1h", "150m"]), json!({"zone": zone}));
            let changes = TimeZone::get(zone)
                .unwrap()
                .following("2030-01-01T00:00Z".parse().unwrap())
                .nth(random.usize(..2))
                .unwrap()
                .timestamp();
            let at = |minute| Block::at(String::new(), &spec, changes + SignedDuration::from_mins(minute));
            for minute in (-180..180).step_by(10) {
                let ((before, next), (after, _)) = (at(minute), at(minute + 10));
                let is_announced = next == Some(changes + SignedDuration::from_mins(minute + 10));
                assert_eq!(
                    before.is_some() != after.is_some(),
                    is_announced,
                    "{spec:?} at {minute} from {changes}"
                );
            }
        }
    }

    #[test]
    fn start_and_end_bound_a_schedule_and_a_mistake_lifts_no_freeze() {
        let now = "2030-06-01T12:00Z".parse().unwrap();
        for (cron, more, expected) in [
            ("0 * * * *", json!({"start": "2031-01-01T00:00:00Z"}), ""),
            ("0 * * * *", json!({"end": "2030-06-01T12:00:00Z"}), ""),
            ("0 * * * *", json!({"end": "2030-06-01T12:10:00Z"}), "a/b until 2030-06-01T12:10:00Z: No"),
            ("* * * * *", json!({}), "a/b: No"),
            (
                "0 0 * * *",
                json!({"zone": "Berlin"}),
                "a/b: No. It holds all the time, as schedule.timeZone \"Berlin\" is not",
            ),
            ("0 25 * * *", json!({}), "a/b: No. It holds all the time, as schedule.cron cannot be read"),
            (
                "0 0 30 2 *",
                json!({}),
                "a/b: No. It holds all the time, as schedule.cron names a day that never comes",
            ),
        ] {
            let shown = Block::at("a/b".into(), &spec(cron, "30m", more), now)
                .0
                .map(|it| it.to_string())
                .unwrap_or_default();
            assert!(
                shown.starts_with(expected) && shown.is_empty() == expected.is_empty(),
                "{cron}: {shown}"
            );
        }
    }
}
