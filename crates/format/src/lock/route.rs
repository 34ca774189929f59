//! Routes: how the calls of one skill move to another.
//!
//! A route's share is a function of the clock alone, so it moves with no command and is the same on every machine.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{LockedSkill, SkillSet, Source};
use crate::{Kind, Name, Range, Result, bail};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Route {
    /// The name that callers use.
    pub from: Name,
    /// Another skill, or `NAME@VERSION` for a canary of the same one.
    #[serde(deserialize_with = "Name::deserialize_with_canary")]
    pub to: Name,
    /// The versions of `to` that will do.
    pub range: Range,
    /// The key in `[registries]` that `to` comes from.
    pub registry: Name,
    pub state: RouteState,
    /// The share of calls, or during a ramp its first share.
    pub percent: f64,
    /// How long the share takes to rise evenly to 100%.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ramp_seconds: Option<u64>,
    /// When the ramp starts; absent while it is paused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub start: Option<Timestamp>,
    /// It was made from a deprecation flag, and goes when the flag does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub flagged: bool,
    /// It stays in this environment.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub local: bool,
    /// Old argument names to new ones.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub map: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RouteState {
    Active,
    /// Every call moves, and `from` is only an alias.
    Finished,
    /// No call moves. The record keeps `update` from making the route again.
    Aborted,
}

/// The present, to the millisecond that a lock keeps.
pub fn now() -> Timestamp {
    Timestamp::from_millisecond(Timestamp::now().as_millisecond()).expect("the present is a valid time")
}

impl Route {
    /// The percentage of calls that `to` takes at `time`.
    pub fn share(&self, time: Timestamp) -> f64 {
        match (self.state, self.ramp_seconds, self.start) {
            (RouteState::Aborted, ..) => 0.0,
            (RouteState::Finished, ..) => 100.0,
            (_, Some(ramp), Some(start)) if time >= start => {
                let elapsed = (time.as_millisecond() - start.as_millisecond()) as f64 / 1000.0;
                if elapsed >= ramp as f64 {
                    100.0
                } else {
                    self.percent + (100.0 - self.percent) * elapsed / ramp as f64
                }
            }
            _ => self.percent,
        }
    }

    /// The share at `time`, rounded up so that a ramp that starts from it moves no caller back.
    pub fn share_to_keep(&self, time: Timestamp) -> f64 {
        (self.share(time) * 100.0).ceil() / 100.0
    }

    /// How long until the ramp ends, if it is running.
    pub fn seconds_left(&self, time: Timestamp) -> Option<u64> {
        let (ramp, start) = self.ramp_seconds.zip(self.start).filter(|_| self.state == RouteState::Active)?;
        Some(ramp.saturating_add_signed(start.as_second() - time.as_second()))
    }

    /// A stand-in takes every call of the skill that it stands in for.
    pub fn applies_to(&self, installed: &LockedSkill) -> bool {
        self.local || !(installed.local && matches!(installed.source, Source::Path { .. }))
    }

    /// Whether agents stop seeing the folder of `from`, a skill of this `kind`. Instructions have no calls to split.
    pub fn swaps_folder(&self, kind: Kind) -> bool {
        self.state == RouteState::Finished
            || (kind == Kind::Instructions && self.target().is_some() && self.percent > 0.0)
    }

    pub fn is_paused(&self) -> bool {
        self.state == RouteState::Active && self.ramp_seconds.is_some() && self.start.is_none()
    }

    /// The skill that must be installed for this route.
    pub fn target(&self) -> Option<&Name> {
        (self.state != RouteState::Aborted).then_some(&self.to)
    }

    pub(super) fn check(&self) -> Result<()> {
        let Self { from, to, .. } = self;
        if !(0.0..=100.0).contains(&self.percent) {
            bail!(Invalid, "the route of `{from}` has a share outside 0 to 100");
        }
        if from == to || (to.is_canary() && to.base() != *from) {
            bail!(Invalid, "the route of `{from}` cannot lead to `{to}`");
        }
        Ok(())
    }
}

/// `from → to` and how it is set, whatever the time.
impl std::fmt::Display for Route {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "→ {}, ", self.to)?;
        match (self.state, self.ramp_seconds) {
            (RouteState::Finished, _) => f.write_str("finished"),
            (RouteState::Aborted, _) => f.write_str("aborted"),
            (_, None) => write!(f, "{}%", self.percent),
            (_, Some(ramp)) => {
                let paused = if self.is_paused() { ", paused" } else { "" };
                write!(f, "{}% to 100% over {}{paused}", self.percent, crate::period::describe(ramp))
            }
        }
    }
}

pub fn route_of<'a>(routes: &'a [Route], from: &Name) -> Option<&'a Route> {
    routes.iter().find(|route| route.from == *from)
}

/// The names in `roots`, and all that they depend on or are routed to.
pub fn routed_closure<'a>(
    skills: &'a SkillSet,
    routes: &'a [Route],
    roots: impl IntoIterator<Item = &'a Name>,
) -> BTreeSet<&'a Name> {
    super::reach(roots, |name| {
        let dependencies = skills.get(name).into_iter().flat_map(|skill| skill.dependencies.keys());
        dependencies.chain(route_of(routes, name).and_then(Route::target))
    })
}

/// Fails if calls could go round in a circle.
pub fn check_no_circle(routes: &[Route]) -> Result<()> {
    for route in routes {
        let onwards = super::reach(route.target(), |name| route_of(routes, name).and_then(Route::target));
        if onwards.contains(&route.from) {
            bail!(Invalid, "the routes lead from `{}` back to itself", route.from);
        }
    }
    Ok(())
}

/// A route added, removed or set differently.
#[derive(Clone, Debug, Serialize)]
pub struct RouteChange {
    pub name: Name,
    pub from: Option<Route>,
    pub to: Option<Route>,
}

/// When a ramp started is no difference: each environment has its own clock.
pub fn route_changes(old: &[Route], new: &[Route]) -> Vec<RouteChange> {
    let setting = |route: &Route| (route.to_string(), route.map.clone());
    let names: BTreeSet<_> = old.iter().chain(new).map(|route| &route.from).collect();
    let change = |name: &Name| {
        let (from, to) = (route_of(old, name), route_of(new, name));
        (from.map(setting) != to.map(setting)).then(|| RouteChange {
            name: name.clone(),
            from: from.cloned(),
            to: to.cloned(),
        })
    };
    names.into_iter().filter_map(change).collect()
}
