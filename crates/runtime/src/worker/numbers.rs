//! Integers that would lose digits on their way to or from a skill. A rounded id names something else, so they are refused.

use serde_json::Value;
use skillpkg_format::call::code;

use crate::Failure;

const LARGEST_IN_JAVASCRIPT: u64 = 1 << 53;

pub(super) fn check_for_javascript(arguments: &Value) -> Result<(), Failure> {
    let size = |number: &Value| number.as_u64().or(number.as_i64().map(i64::unsigned_abs));
    match find(arguments, &|number| size(number).is_some_and(|size| size > LARGEST_IN_JAVASCRIPT)) {
        Some(number) => Err(Failure::new(code::INVALID_PARAMS, format!("JavaScript would round the integer {number}"))
            .hint("pass it as a string, if the skill takes one")),
        None => Ok(()),
    }
}

/// `data` was read from `json`, and an integer of over 64 bits is read as a float.
pub(super) fn check_result(data: &Value, json: &[u8]) -> Result<(), Failure> {
    if find(data, &|number| number.is_f64() && number.as_f64().is_some_and(|it| it.abs() >= i64::MAX as f64)).is_none()
    {
        return Ok(());
    }
    let unescaped = String::from_utf8_lossy(json).replace(r"\\", "").replace(r#"\""#, "");
    let outside_strings = unescaped.split('"').step_by(2);
    let mut words = outside_strings.flat_map(|it| it.split(|sign: char| ",:[]{}".contains(sign))).map(str::trim);
    let is_rounded = |word: &str| {
        word.trim_start_matches('-').bytes().all(|it| it.is_ascii_digit())
            && word.parse::<i64>().is_err()
            && word.parse::<u64>().is_err()
            && word.parse::<f64>().is_ok_and(|float| float.to_string() != word)
    };
    if words.any(is_rounded) {
        let message = "the result holds an integer of over 64 bits, which would be rounded; it must be a string";
        return Err(Failure::new(code::INVALID_RESULT, message));
    }
    Ok(())
}

fn find<'a>(value: &'a Value, is_wanted: &dyn Fn(&Value) -> bool) -> Option<&'a Value> {
    match value {
        Value::Array(items) => items.iter().find_map(|item| find(item, is_wanted)),
        Value::Object(fields) => fields.values().find_map(|field| find(field, is_wanted)),
        scalar => is_wanted(scalar).then_some(scalar),
    }
}
