//! Shapes of TOML values, read so that a fault keeps its cause and its line.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeSeed, Error as _, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use skillpkg_format::Name;

/// Unlike `#[serde(untagged)]`, this keeps the table's own error, such as an unknown key.
#[derive(JsonSchema)]
#[schemars(untagged, rename = "StringOr{T}")]
pub enum StringOr<T> {
    String(String),
    Table(T),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for StringOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Either<T> {
            type Value = StringOr<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string in quotes, or a table")
            }

            fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<Self::Value, E> {
                Ok(StringOr::String(text.into()))
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
                T::deserialize(MapAccessDeserializer::new(map)).map(StringOr::Table)
            }
        }

        deserializer.deserialize_any(Either(PhantomData))
    }
}

/// A table keyed by names. TOML sees `a-b` and `a_b` as two keys; here the second would silently win.
pub fn by_name<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<BTreeMap<Name, T>, D::Error> {
    struct Table<T>(BTreeMap<Name, T>);

    // An error that is raised while a key is read gets that key's line.
    impl<'de, T> DeserializeSeed<'de> for &Table<T> {
        type Value = Name;

        fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Name, D::Error> {
            let name: Name = String::deserialize(deserializer)?.trim().parse().map_err(D::Error::custom)?;
            if self.0.contains_key(&name) {
                return Err(D::Error::custom(format!("`{name}` is listed twice: case is ignored, and `-` equals `_`")));
            }
            Ok(name)
        }
    }

    impl<'de, T: Deserialize<'de>> Visitor<'de> for Table<T> {
        type Value = BTreeMap<Name, T>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a table")
        }

        fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self::Value, A::Error> {
            while let Some(name) = map.next_key_seed(&self)? {
                self.0.insert(name, map.next_value()?);
            }
            Ok(self.0)
        }
    }

    deserializer.deserialize_map(Table(BTreeMap::new()))
}
