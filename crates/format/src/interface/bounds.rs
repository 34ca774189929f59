//! Limits on a number, or on the size of a string, array or object.

use std::fmt;

use serde_json::Value;

use super::shape::{Class, Keywords};

/// One end of a range. Of two, the greater is the tighter.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct Bound {
    /// Negated for an upper bound.
    limit: f64,
    exclusive: bool,
    sign: f64,
}

#[derive(Clone, Copy)]
pub(super) struct Bounds(pub [Bound; 2]);

/// The keywords of the lower and the upper bound.
pub(super) fn keywords(class: Class) -> [&'static str; 2] {
    match class {
        Class::String => ["minLength", "maxLength"],
        Class::Array => ["minItems", "maxItems"],
        Class::Object => ["minProperties", "maxProperties"],
        _ => ["minimum", "maximum"],
    }
}

impl Bounds {
    /// The tightest that `parts` state. Between whole numbers they are made inclusive, so that `> 0` equals `>= 1`.
    pub fn of(parts: &[&Keywords], class: Class, whole: bool) -> Self {
        let end = |keyword: &str, strict: &str, sign: f64| {
            let limit = if class != Class::Number && sign > 0.0 { 0.0 } else { f64::NEG_INFINITY };
            let mut tightest = Bound { limit, exclusive: false, sign };
            for part in parts.iter().filter(|_| !matches!(class, Class::Null | Class::Boolean)) {
                let strict = part.get(strict).filter(|_| class == Class::Number);
                // Draft 4 says `exclusiveMinimum: true` beside `minimum`.
                for (stated, exclusive) in [(part.get(keyword), strict == Some(&Value::Bool(true))), (strict, true)] {
                    let bound = stated.and_then(Value::as_f64).map(|it| Bound { limit: it * sign, exclusive, sign });
                    tightest = bound.filter(|bound| *bound > tightest).unwrap_or(tightest);
                }
            }
            match (whole, tightest.exclusive) {
                (false, _) => tightest,
                (true, false) => Bound { limit: tightest.limit.ceil(), ..tightest },
                (true, true) => Bound { limit: tightest.limit.floor() + 1.0, exclusive: false, sign },
            }
        };
        let [lower, upper] = keywords(class);
        Self([end(lower, "exclusiveMinimum", 1.0), end(upper, "exclusiveMaximum", -1.0)])
    }

    pub fn admit(&self, value: &Value) -> bool {
        let measure = match value {
            Value::String(text) => text.chars().count() as f64,
            Value::Array(items) => items.len() as f64,
            Value::Object(fields) => fields.len() as f64,
            other => other.as_f64().unwrap_or_default(),
        };
        self.0.iter().all(|end| measure * end.sign > end.limit || (measure * end.sign == end.limit && !end.exclusive))
    }

    /// How many whole numbers lie within inclusive bounds.
    pub fn span(&self) -> f64 {
        1.0 - self.0[0].limit - self.0[1].limit
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.limit.is_infinite() {
            return f.write_str("none");
        }
        // Adding zero turns -0 into 0.
        write!(f, "{}{}", self.limit * self.sign + 0.0, if self.exclusive { " (exclusive)" } else { "" })
    }
}
