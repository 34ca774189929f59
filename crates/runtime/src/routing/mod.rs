//! Routing: which side of a route takes a call.
//!
//! A trace is hashed to a fixed place between 0 and 100, and moves to the new side once the share passes that place. So
//! it is on the same side in every process, and a rising share only moves callers forward.

mod alias;
mod halts;
mod window;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

pub(crate) use alias::alias_of;
pub(crate) use halts::Monitor;
pub use halts::{Halt, HaltFile};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};
use skillpkg_format::Name;
use skillpkg_format::call::Side;
use skillpkg_format::lock::{Route, RouteState};

use crate::failure::with_hint;
use crate::{Catalog, Host, Skill, grants};

/// A route of a catalog.
pub(crate) struct Lane {
    pub route: Route,
    /// Why the new side cannot be called, if it cannot.
    blocked: OnceLock<Option<String>>,
}

impl Lane {
    pub fn new(route: Route) -> Self {
        Self { route, blocked: OnceLock::new() }
    }

    /// Grants never follow a route, so the new side needs its own for all that it asks.
    pub fn blocked(&self, catalog: &Catalog, host: &Arc<Host>) -> Option<&str> {
        let find_obstacle = || {
            let skill = catalog.final_target(&self.route)?;
            let obstacle = match skill.manifest() {
                _ if !skill.is_function() => return None,
                Some(_) if skill.unsafe_release().is_some() => "it is yanked for security".into(),
                Some(manifest) if let Some(lacking) = grants::lacking(&skill.deployed, manifest, &catalog.env) => {
                    lacking
                }
                _ => with_hint(&skill.schemas().and_then(|_| skill.launch(host, &catalog.env)).err()?),
            };
            Some(format!("`{}` cannot be called: {obstacle}", skill.name()))
        };
        self.blocked.get_or_init(find_obstacle).as_deref()
    }
}

/// A route as it stands on this machine.
#[derive(Clone, Debug, Serialize)]
pub struct RouteStatus {
    pub from: Name,
    pub to: Name,
    /// The share of calls that `to` takes now.
    pub percent: f64,
    pub halted: bool,
    pub state: RouteState,
    pub paused: bool,
    /// Until the ramp ends, if it is running.
    pub seconds_left: Option<u64>,
    /// Why the share is 0 whatever the route says: it has halted, or `to` cannot be called.
    pub held: Option<String>,
}

impl RouteStatus {
    /// As the lock alone says.
    pub fn of(route: &Route, time: Timestamp) -> Self {
        Self {
            from: route.from.clone(),
            to: route.to.clone(),
            percent: (route.share(time) * 100.0).floor() / 100.0,
            halted: false,
            state: route.state,
            paused: route.is_paused(),
            seconds_left: route.seconds_left(time),
            held: None,
        }
    }
}

/// What the routing of calls needs beside the catalog.
pub(crate) struct Router {
    pub monitor: Monitor,
    pub host: Arc<Host>,
}

/// Where a call goes, and the active routes that it met on the way.
pub(crate) struct Routed {
    pub skill: Arc<Skill>,
    pub arguments: Value,
    pub sides: Vec<(Arc<Lane>, Side)>,
}

impl Router {
    /// Why `lane` moves no call, and whether that is because it has halted.
    fn hold(&self, lane: &Lane, catalog: &Catalog) -> Option<(String, bool)> {
        let Route { from, to, state: RouteState::Active, .. } = &lane.route else { return None };
        match self.monitor.halt_of(&lane.route, catalog) {
            Some(halt) => Some((format!("the route from `{from}` to `{to}` has halted: {}", halt.reason), true)),
            None => lane
                .blocked(catalog, &self.host)
                .map(|why| (format!("the calls of `{from}` stay there, since {why}"), false)),
        }
    }

    pub fn status(&self, lane: &Lane, catalog: &Catalog) -> RouteStatus {
        let status = RouteStatus::of(&lane.route, Timestamp::now());
        match self.hold(lane, catalog) {
            Some((why, halted)) => RouteStatus { percent: 0.0, halted, held: Some(why), ..status },
            None => status,
        }
    }

    /// Follows the routes from `skill`, which has checked `arguments`.
    pub fn route(
        &self,
        catalog: &Catalog,
        skill: &Arc<Skill>,
        arguments: Value,
        trace_id: &str,
        warnings: &mut Vec<String>,
    ) -> Routed {
        let mut routed = Routed { skill: skill.clone(), arguments, sides: Vec::new() };
        // Each step takes another route, unless a damaged record has a circle.
        for _ in 0..catalog.lanes().len() {
            let Some((lane, next)) =
                catalog.lane(routed.skill.name()).and_then(|lane| Some((lane, catalog.skill(&lane.route.to)?)))
            else {
                break;
            };
            let route = &lane.route;
            if route.state == RouteState::Finished {
                (routed.skill, routed.arguments) = (next.clone(), renamed(routed.arguments, &route.map));
                continue;
            }
            let hold = self.hold(lane, catalog);
            let moves = hold.is_none() && place_of(&route.from, trace_id) < route.share(Timestamp::now());
            warnings.extend(hold.map(|(why, _)| why));
            let mapped = moves.then(|| renamed(routed.arguments.clone(), &route.map));
            match mapped.map(|mapped| (next.check(&mapped), mapped)) {
                Some((Ok(()), mapped)) => {
                    (routed.skill, routed.arguments) = (next.clone(), mapped);
                    routed.sides.push((lane.clone(), Side::New));
                }
                refused => {
                    let why = refused.and_then(|(outcome, _)| outcome.err());
                    warnings.extend(why.map(|it| {
                        format!(
                            "`{}` would refuse these arguments, so `{}` took them: {}",
                            route.to, route.from, it.message
                        )
                    }));
                    routed.sides.push((lane.clone(), Side::Old));
                    break;
                }
            }
        }
        routed
    }
}

/// The trace's place on the route from `from`: at least 0, and below 100.
fn place_of(from: &Name, trace_id: &str) -> f64 {
    let hash = Sha256::new().chain_update(from.key()).chain_update([0]).chain_update(trace_id).finalize();
    f64::from(u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]])) / 2_f64.powi(32) * 100.0
}

/// An argument that is renamed wins over one that happens to have its new name.
fn renamed(arguments: Value, map: &BTreeMap<String, String>) -> Value {
    match arguments {
        Value::Object(arguments) if !map.is_empty() => {
            let (moving, staying): (Vec<_>, Vec<_>) =
                arguments.into_iter().partition(|(name, _)| map.contains_key(name));
            staying.into_iter().chain(moving.into_iter().map(|(name, value)| (map[&name].clone(), value))).collect()
        }
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_trace_has_a_place_that_no_release_may_change() {
        let place = place_of(&"order-query".parse().unwrap(), "trace-1");
        assert_eq!(place, place_of(&"order_query".parse().unwrap(), "trace-1"));
        assert_eq!(format!("{place:.4}"), "48.8403");
    }

    #[test]
    fn arguments_can_swap_their_names() {
        let map = BTreeMap::from([("a".into(), "b".into()), ("b".into(), "a".into())]);
        assert_eq!(renamed(json!({ "a": 1, "b": 2, "c": 3 }), &map), json!({ "b": 1, "a": 2, "c": 3 }));
    }
}
