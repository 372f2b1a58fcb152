//! Validation rules that several bodies share.

use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::limits::{METADATA_KEY_CHARS, METADATA_VALUE_CHARS};

const PROBLEMS_REPORTED: usize = 20;

/// Paths, each with what is wrong there.
pub type Problems = Vec<(String, String)>;

/// A `T`, or the path of what is wrong.
pub fn parsed<'de, T: Deserialize<'de>>(json: impl Deserializer<'de>) -> Result<T, Problems> {
    serde_path_to_error::deserialize(json).map_err(|error| {
        let path = error.path().to_string();
        let problem = error.inner().to_string();
        let missing = problem
            .strip_prefix("missing field `")
            .and_then(|rest| rest.split('`').next());
        vec![match missing {
            Some(field) if path == "." => (field.to_owned(), "is required".to_owned()),
            Some(field) => (format!("{path}.{field}"), "is required".to_owned()),
            None => (path, problem),
        }]
    })
}

/// The fields as a `T` that has passed its rules.
pub fn validated<T: DeserializeOwned + garde::Validate<Context = ()>>(
    fields: Map<String, Value>,
) -> Result<T, Problems> {
    let value: T = parsed(Value::Object(fields))?;
    value.validate().map_err(|report| {
        let problems = report.iter().take(PROBLEMS_REPORTED);
        problems
            .map(|(path, problem)| (path.to_string(), problem.to_string()))
            .collect::<Problems>()
    })?;
    Ok(value)
}

pub fn check(holds: bool, problem: impl FnOnce() -> String) -> garde::Result {
    if holds {
        Ok(())
    } else {
        Err(garde::Error::new(problem()))
    }
}

/// From 1 to `max` characters, once the white space around them is gone.
pub fn text<T: AsRef<str>>(max: usize) -> impl Fn(&T, &()) -> garde::Result {
    move |text, ()| {
        let count = text.as_ref().trim().chars().count();
        check((1..=max).contains(&count), || {
            format!("must be 1 to {max} characters, not counting white space around them")
        })
    }
}

pub fn distinct<T: AsRef<[String]>>(max: usize) -> impl Fn(&T, &()) -> garde::Result {
    move |items, ()| {
        let items = items.as_ref();
        check(items.len() <= max, || {
            format!("must have at most {max} items")
        })?;
        check(items.iter().all(|item| item.len() <= 256), || {
            "has an item of more than 256 bytes".into()
        })?;
        let repeated = items
            .iter()
            .enumerate()
            .find(|(position, item)| items[..*position].contains(item));
        repeated.map_or(Ok(()), |(_, item)| {
            check(false, || format!("names {item} twice"))
        })
    }
}

pub fn metadata<'a>(
    pairs: impl ExactSizeIterator<Item = (&'a String, Option<&'a String>)>,
    max: usize,
) -> garde::Result {
    check(pairs.len() <= max, || {
        format!("must have at most {max} keys")
    })?;
    for (key, value) in pairs {
        let key_fits = (1..=METADATA_KEY_CHARS).contains(&key.chars().count());
        check(key_fits, || {
            format!("each key must be 1 to {METADATA_KEY_CHARS} characters")
        })?;
        let value_fits = value.is_none_or(|value| value.chars().count() <= METADATA_VALUE_CHARS);
        check(value_fits, || {
            format!("the value of {key:?} must be at most {METADATA_VALUE_CHARS} characters")
        })?;
    }
    Ok(())
}

/// With `#[serde(default)]`, tells an absent field (`None`) from one that is given. Null is then valid only if `T` is
/// itself an `Option`.
pub fn given<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}
