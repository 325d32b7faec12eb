//! What an agent's error means: a passing throttle, a used-up subscription, or the end.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan, ZonedDateTime};
use regex::{Captures, Regex};

use crate::model::backend::Fault;
use crate::model::phrases::{
    AGENT_LOCKED_OUT, AGENT_OUT_OF_MONEY, OUT_OF_CREDIT, PASSING_THROTTLE, SUBSCRIPTION_USED_UP,
};

/// A reset that is due, or was due a moment ago, is waited for this long.
const SHORTEST_WAIT: Duration = Duration::from_secs(60);
/// A time of day that passed longer ago than this means the next such time.
const LATE_MINUTES: i32 = 10;
const DAYS_TO_SEARCH: usize = 370;

/// `resets 3am (Europe/London)`, `resets Mon 12:00am`, `try again at Jan 7th, 2027 2:57 AM`
static RESET: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?ix) (?:resets|try\ again) (?:\ at)? \s+
        (?: (?<day>[a-z]{3}\ \d{1,2}) (?:st|nd|rd|th)? (?:,\ \d{4})? | (?<weekday>[a-z]{3}) )?
        ,? \s* (?:at\ )? \b
        (?<hour>\d{1,2}) (?: :(?<minute>\d\d) )? \s? (?<half>[ap])m
        (?:\ \((?<zone>[^)]+)\))?";
    Regex::new(pattern).expect("a valid pattern")
});

/// `status` is the HTTP status, if the agent names one.
pub fn fault_of(status: Option<u16>, message: &str) -> Fault {
    // The order matters: all of the first four can speak of a "usage limit".
    match status {
        _ if PASSING_THROTTLE.are_in(message) => Fault::RateLimited(None),
        _ if AGENT_OUT_OF_MONEY.are_in(message) => Fault::Fatal,
        _ if SUBSCRIPTION_USED_UP.are_in(message) => {
            Fault::UsedUp(wait_named_in(message, &ZonedDateTime::now()))
        }
        _ if OUT_OF_CREDIT.are_in(message) => Fault::Fatal,
        Some(401..=404) => Fault::Fatal,
        Some(429) => Fault::RateLimited(None),
        _ if AGENT_LOCKED_OUT.are_in(message) => Fault::Fatal,
        Some(400..=499) => Fault::Rejected,
        _ => Fault::Unavailable(None),
    }
}

pub fn wait_until(reset: Timestamp, now: Timestamp) -> Duration {
    let wait = Duration::try_from(reset.duration_since(now)).unwrap_or_default();
    wait.max(SHORTEST_WAIT)
}

/// A time with no zone is in that of `now`, since the agent runs on this machine.
fn wait_named_in(message: &str, now: &ZonedDateTime) -> Option<Duration> {
    let named = RESET.captures(message)?;
    let zone = match named.name("zone") {
        Some(name) => TimeZone::get(name.as_str()).ok()?,
        None => now.time_zone().clone(),
    };
    let time = time_of_day(&named)?;
    let earliest = now.timestamp() - LATE_MINUTES.minutes();
    let first_day = zone.to_datetime(earliest).date();
    let days = first_day.series(1.day()).take(DAYS_TO_SEARCH);
    let reset = days
        .filter(|&day| is_the_named_day(day, &named))
        .filter_map(|day| zone.to_timestamp(day.to_datetime(time)).ok())
        .find(|&moment| moment >= earliest)?;
    // The message leaves the seconds out.
    Some(wait_until(reset + 1.minute(), now.timestamp()))
}

fn time_of_day(named: &Captures) -> Option<Time> {
    let minute = named.name("minute").map_or("00", |it| it.as_str());
    let text = format!("{}:{minute} {}m", &named["hour"], &named["half"]);
    Time::strptime("%I:%M %p", text).ok()
}

fn is_the_named_day(day: Date, named: &Captures) -> bool {
    let fits = |part, format: &str| {
        let written = day.strftime(format).to_string();
        let stated = named.name(part);
        stated.is_none_or(|stated| stated.as_str().eq_ignore_ascii_case(&written))
    };
    fits("day", "%b %-d") && fits("weekday", "%a")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_throttle_passes_a_subscription_is_renewed_and_money_is_not() {
        let throttle = "API Error: Server is temporarily limiting requests (not your usage limit)";
        assert_eq!(fault_of(None, throttle), Fault::RateLimited(None));
        let per_minute = "Quota exceeded for online_prediction_requests_per_base_model";
        assert_eq!(fault_of(Some(429), per_minute), Fault::RateLimited(None));
        for used_up in [
            "You've hit your session limit",
            "You've hit your weekly limit",
            "You’ve hit your usage limit. To get more access now, send a request to your admin",
        ] {
            assert_eq!(fault_of(Some(429), used_up), Fault::UsedUp(None));
        }
        for spent in [
            "Your workspace is out of credits. Add credits to continue.",
            "You hit your spend cap set in your workspace. Increase your spend cap to continue.",
            "You've hit your monthly spend limit",
            "You have reached your specified API usage limits.",
        ] {
            assert_eq!(fault_of(Some(429), spent), Fault::Fatal, "{spent}");
        }
    }

    #[test]
    fn the_wait_ends_a_minute_after_the_time_that_a_message_names() {
        let monday_evening: ZonedDateTime = "2027-01-04T19:00[UTC]".parse().unwrap();
        let minutes = |text| wait_named_in(text, &monday_evening).map(|wait| wait.as_secs() / 60);
        assert_eq!(minutes("limit · resets 8:22pm (UTC)"), Some(83));
        assert_eq!(minutes("limit · resets 3am"), Some(8 * 60 + 1));
        assert_eq!(minutes("resets 3pm (America/New_York)"), Some(61));
        assert_eq!(minutes("resets Wed 12:00am"), Some(29 * 60 + 1));
        assert_eq!(minutes("resets Jan 5 at 7pm (UTC)"), Some(24 * 60 + 1));
        assert_eq!(minutes("resets Jan 5, 7pm (UTC)"), Some(24 * 60 + 1));
        assert_eq!(minutes("or try again at 8:24 PM."), Some(85));
        assert_eq!(minutes("Try again at Jan 7th, 2027 2:57 AM."), Some(3358));
        assert_eq!(minutes("resets 6:58pm"), Some(1));
        assert_eq!(minutes("or try again later."), None);
        assert_eq!(minutes("resets 13pm"), None);
    }
}
