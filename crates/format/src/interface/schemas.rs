//! Walking two schemas side by side, shallowest place first.

use std::collections::{BTreeSet, HashSet, VecDeque};

use serde_json::Value;

use super::fit::renamed;
use super::shape::{Class, Document, Shape, canonical};
use super::{Aspect, Change, Renaming, Verdict, bounds, opaque};

const MAX_PLACE_BYTES: usize = 1024;
const MAX_VALUES_SHOWN: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Role {
    Root,
    Property,
    Undeclared,
    Items,
}

/// One place, and the schemas that apply there before and after.
struct Step<'a> {
    place: String,
    role: Role,
    old: Vec<&'a Value>,
    new: Vec<&'a Value>,
}

struct Walk<'a> {
    aspect: Aspect,
    documents: [Document<'a>; 2],
    map: &'a Renaming,
    waiting: VecDeque<Step<'a>>,
    /// The combinations of schemas already compared, which is what ends a recursive one.
    seen: HashSet<(Class, [Vec<usize>; 2])>,
    changes: Vec<Change>,
}

pub(super) fn compare(aspect: Aspect, old: &Value, new: &Value, map: &Renaming) -> Vec<Change> {
    if map.is_empty() && old == new {
        return Vec::new();
    }
    let waiting = VecDeque::from([Step { place: String::new(), role: Role::Root, old: vec![old], new: vec![new] }]);
    let documents = [old, new].map(Document::new);
    let mut walk = Walk { aspect, documents, map, waiting, seen: HashSet::new(), changes: Vec::new() };
    while let Some(step) = walk.waiting.pop_front() {
        let sound = walk.changes.len();
        walk.visit(&step);
        if step.place.len() > MAX_PLACE_BYTES || !walk.documents.iter().all(|document| document.spend(1)) {
            walk.changes.truncate(sound);
            walk.report("", Verdict::Warning, "is too large to compare in full");
            break;
        }
    }
    let mut reported = HashSet::new();
    walk.changes.retain(|change| reported.insert(change.clone()));
    walk.changes
}

impl<'a> Walk<'a> {
    fn report(&mut self, place: &str, verdict: Verdict, predicate: impl std::fmt::Display) {
        let subject = match (self.aspect, place) {
            (Aspect::Parameters, "") => "the parameter schema".to_owned(),
            (Aspect::Parameters, "*") => "an undeclared parameter".to_owned(),
            (Aspect::Parameters, _) => format!("parameter `{place}`"),
            (_, "") => "the result".to_owned(),
            (_, "*") => "an undeclared result field".to_owned(),
            _ => format!("result field `{place}`"),
        };
        let what = format!("{subject} {predicate}");
        self.changes.push(Change { aspect: self.aspect, place: place.into(), what, verdict });
    }

    /// The verdict on a change that refuses what was allowed, allows what was refused, or both.
    fn verdict(&self, narrows: bool, widens: bool) -> Verdict {
        let breaks = if self.aspect == Aspect::Parameters { narrows } else { widens };
        if breaks { Verdict::Breaking } else { Verdict::Addition }
    }

    fn descend(&mut self, place: String, role: Role, old: Vec<&'a Value>, new: Vec<&'a Value>) {
        if !(old.is_empty() && new.is_empty()) {
            self.waiting.push_back(Step { place, role, old, new });
        }
    }

    fn visit(&mut self, step: &Step<'a>) {
        // Arguments are an object, whether or not the schema says so.
        let is_arguments = step.role == Role::Root && self.aspect == Aspect::Parameters;
        let classes = if is_arguments { &[Class::Object][..] } else { &Class::ALL };
        let shapes = |document: &Document<'a>, schemas| -> Vec<_> {
            classes.iter().filter_map(|&class| document.shape(schemas, class)).collect()
        };
        let (olds, news) = (shapes(&self.documents[0], &step.old), shapes(&self.documents[1], &step.new));
        self.types(step, &olds, &news);
        for (old, new) in olds.iter().filter_map(|old| Some((old, news.iter().find(|it| it.class == old.class)?))) {
            let is_renamed = is_arguments && !self.map.is_empty();
            let addresses = [old, new].map(|shape| {
                let parts = shape.parts.iter().filter(|part| part.keys().any(|key| key != "$ref"));
                let parts = parts.map(|&part| std::ptr::from_ref(part).addr());
                let undecided = shape.undecided.iter().map(|it| std::ptr::from_ref(it.1).addr());
                Vec::from_iter(parts.chain(undecided).collect::<BTreeSet<_>>())
            });
            if !is_renamed && !self.seen.insert((old.class, addresses)) {
                continue;
            }
            self.values(&step.place, old, new);
            match old.class {
                Class::Object => self.properties(&step.place, old, new, is_renamed),
                Class::Array => {
                    let [old, new] = [old, new].map(|it| it.stated("items").filter(|it| !it.is_array()).collect());
                    self.descend(format!("{}[]", step.place), Role::Items, old, new);
                }
                _ => {}
            }
            self.unjudged(&step.place, old, new);
        }
    }

    fn types(&mut self, step: &Step, olds: &[Shape], news: &[Shape]) {
        let exceeds = |these: &[Shape], those: &[Shape]| {
            these.iter().any(|this| !those.iter().any(|that| that.class == this.class && (this.whole || !that.whole)))
        };
        let (narrows, widens) = (exceeds(olds, news), exceeds(news, olds));
        let names = |shapes: &[Shape]| match shapes.iter().map(Shape::type_name).collect::<Vec<_>>() {
            names if names.len() == Class::ALL.len() && names.contains(&"number") => "any".to_owned(),
            names => names.join(" or "),
        };
        let (place, verdict) = (&step.place, self.verdict(narrows, widens));
        match (olds.is_empty(), news.is_empty(), step.role) {
            _ if !narrows && !widens => {}
            (true, _, Role::Property | Role::Undeclared) => self.report(place, Verdict::Addition, "is now allowed"),
            (true, ..) => self.report(place, verdict, "is now allowed"),
            (_, true, Role::Property) => self.report(place, Verdict::Breaking, "is removed"),
            (_, true, _) => self.report(place, verdict, "is no longer allowed"),
            _ => self.report(place, verdict, format!("changes type from {} to {}", names(olds), names(news))),
        }
    }

    fn values(&mut self, place: &str, old: &Shape, new: &Shape) {
        if old.values.is_none() && new.values.is_none() {
            let ends = bounds::keywords(old.class).into_iter().zip(old.bounds.0.into_iter().zip(new.bounds.0));
            for (keyword, (old, new)) in ends.filter(|(_, (old, new))| old != new) {
                let verdict = self.verdict(new > old, new < old);
                self.report(place, verdict, format!("changes its `{keyword}` from {old} to {new}"));
            }
            return;
        }
        for (from, to, narrows) in [(old, new, true), (new, old, false)] {
            let verdict = self.verdict(narrows, !narrows);
            if let Some(values) = &from.values {
                let outside: Vec<_> = values.iter().filter(|(text, it)| !to.admits(text, it)).map(|it| it.0).collect();
                let can = if narrows { "can no longer be" } else { "can now be" };
                if !outside.is_empty() {
                    self.report(place, verdict, format!("{can} {}", some_of(&outside)));
                }
            } else if let Some(values) = &to.values {
                let kept = values.iter().filter(|(text, value)| from.admits(text, value)).count();
                let is = if narrows { "is now" } else { "is no longer" };
                if !from.whole || (kept as f64) < from.bounds.span() {
                    self.report(place, verdict, format!("{is} limited to {}", some_of(&Vec::from_iter(values.keys()))));
                }
            }
        }
    }

    fn properties(&mut self, place: &str, old: &Shape<'a>, new: &Shape<'a>, is_renamed: bool) {
        let at = |name: &str| if place.is_empty() { name.to_owned() } else { format!("{place}.{name}") };
        let (was_declared, is_declared) = (old.declared(), new.declared());
        let (was_required, is_required) = (old.required(), new.required());
        let (before, mut added) = (&was_declared | &was_required, &is_declared | &is_required);
        if !self.documents[0].spend((before.len() + added.len()) * (old.parts.len() + new.parts.len())) {
            return;
        }
        for name in before {
            let target = if is_renamed { renamed(self.map, name) } else { name };
            added.remove(target);
            let is_possible = |class| self.documents[0].shape(&old.property(name), class).is_some();
            if was_declared.contains(name) && !is_declared.contains(target) && Class::ALL.into_iter().any(is_possible) {
                self.report(&at(name), Verdict::Breaking, "is removed");
                continue;
            }
            match (was_required.contains(name), is_required.contains(target)) {
                (false, true) => self.report(&at(name), self.verdict(true, false), "is now required"),
                (true, false) => self.report(&at(name), self.verdict(false, true), "is no longer required"),
                _ => {}
            }
            self.descend(at(name), Role::Property, old.property(name), new.property(target));
        }
        for name in added {
            match is_required.contains(name) {
                true => self.report(&at(name), self.verdict(true, false), "is new and required"),
                false => self.report(&at(name), Verdict::Addition, "is new"),
            }
        }
        let [old, new] = [old, new].map(|shape| shape.stated("additionalProperties").collect());
        self.descend(at("*"), Role::Undeclared, old, new);
    }

    fn unjudged(&mut self, place: &str, old: &Shape<'a>, new: &Shape<'a>) {
        let (old, new) = (opaque::of(old), opaque::of(new));
        for &keyword in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            let same = |(old, new): (&&'a Value, &&'a Value)| opaque::same(&self.documents, keyword, old, new);
            let (predicate, verdict) = match (old.get(keyword), new.get(keyword)) {
                (Some(old), Some(new)) if old.len() == new.len() && old.iter().zip(new).all(same) => continue,
                (Some(old), Some(new)) if keyword == "default" => {
                    let [old, new] = [old, new].map(|values| some_of(&[&canonical(values[0])]));
                    (format!("changes its `default` from {old} to {new}"), Verdict::Warning)
                }
                (Some(_), Some(_)) => (format!("changes its `{keyword}`"), Verdict::Warning),
                (Some(_), None) => (format!("loses its `{keyword}`"), self.verdict(false, true)),
                (None, _) => (format!("gains `{keyword}`"), self.verdict(true, false)),
            };
            let is_safe = verdict == Verdict::Addition && opaque::only_restricts(keyword);
            self.report(place, if is_safe { verdict } else { Verdict::Warning }, predicate);
        }
    }
}

fn some_of(values: &[&String]) -> String {
    let mut shown: Vec<_> = values.iter().take(MAX_VALUES_SHOWN).map(|text| format!("`{text:.80}`")).collect();
    shown.extend((values.len() > MAX_VALUES_SHOWN).then(|| format!("or {} more", values.len() - MAX_VALUES_SHOWN)));
    shown.join(", ")
}
