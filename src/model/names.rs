//! Names: matching what a user typed against a list of them, and showing them.

use std::fmt::Display;

use itertools::Itertools;

/// Lists longer than this are left to `fabscope list`.
const LONGEST_LIST: usize = 24;
const NAMED: usize = 8;

/// Finds `typed` among `choices`, whatever its letter case and with `_` the same as `-`.
pub fn choose<T: Display + Copy>(what: &str, typed: &str, choices: &[T]) -> Result<T, String> {
    let wanted = fold(typed);
    choices
        .iter()
        .copied()
        .find(|choice| fold(&choice.to_string()) == wanted)
        .ok_or_else(|| unknown(what, typed, choices))
}

/// The error for a name that is not among `choices`, with the nearest one.
pub fn unknown<T: Display>(what: &str, typed: &str, choices: &[T]) -> String {
    let wanted = fold(typed);
    let nearest = choices
        .iter()
        .map(|choice| (strsim::jaro_winkler(&wanted, &fold(&choice.to_string())), choice))
        .filter(|(likeness, _)| *likeness > 0.7)
        .max_by(|a, b| a.0.total_cmp(&b.0));
    let mut message = format!("unknown {what} `{}`.", typed.trim());
    if let Some((_, name)) = nearest {
        message += &format!(" Did you mean `{name}`?");
    }
    if choices.len() <= LONGEST_LIST {
        message + " Known: " + &choices.iter().join(", ")
    } else {
        message + " `fabscope list` shows them all"
    }
}

pub fn fold(name: &str) -> String {
    name.trim().to_lowercase().replace('_', "-")
}

/// The first few with commas between, and how many more there are.
pub fn some_of(names: impl IntoIterator<Item = impl Display>) -> String {
    first_of(names, NAMED, ", ")
}

pub fn first_of(
    items: impl IntoIterator<Item = impl Display>,
    most: usize,
    between: &str,
) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(most).join(between);
    match items.count() {
        0 => shown,
        more => format!("{shown}{}and {more} more", between.trim_start_matches(',')),
    }
}

/// Declares an enum whose variants are typed, shown and saved in lower case with hyphens.
macro_rules! named_enum {
    ($(#[$meta:meta])* $vis:vis enum $name:ident: $what:literal { $($body:tt)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[derive(strum::Display, strum::VariantArray)]
        #[serde(rename_all = "kebab-case")]
        #[strum(serialize_all = "kebab-case")]
        $vis enum $name { $($body)* }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(typed: &str) -> Result<Self, String> {
                $crate::model::names::choose($what, typed, <Self as strum::VariantArray>::VARIANTS)
            }
        }
    };
}
pub(crate) use named_enum;

/// Saves a type as the text that users type for it.
macro_rules! saved_as_text {
    ($name:ty) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                String::json_schema(generator)
            }
        }
    };
}
pub(crate) use saved_as_text;

/// Replaces control characters, so that text from a worker or a file cannot drive the terminal.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| match c {
            '\n' => c,
            '\t' => ' ',
            _ if c.is_control() => '?',
            _ => c,
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_and_underscores_do_not_matter() {
        assert_eq!(choose("x", " Cuda_Managed ", &["host", "cuda-managed"]), Ok("cuda-managed"));
    }

    #[test]
    fn a_typo_gets_the_nearest_name_and_nonsense_gets_none() {
        let choices = ["bandwidth", "pingpong"];
        assert!(unknown("x", "bandwith", &choices).contains("Did you mean `bandwidth`?"));
        assert_eq!(unknown("x", "zzz", &choices), "unknown x `zzz`. Known: bandwidth, pingpong");
    }

    #[test]
    fn escape_codes_are_defused() {
        assert_eq!(printable("a\x1b[2J\u{9b}\nb"), "a?[2J?\nb");
    }
}
