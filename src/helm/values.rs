//! How a release's values reach Helm: on its standard input, where no other process sees them.
//!
//! Helm makes a float of each number that it reads there. Only `--set` gives an integer.

use std::fmt;

use serde_json::Value;

use crate::json;
use crate::stack::Release;

/// Helm's limits for the path of a `--set`.
const MOST_STEPS: usize = 30;
const LARGEST_INDEX: usize = 65536;

/// What Helm is given.
pub(super) struct Input {
    pub text: String,
    pub flags: Vec<String>,
}

impl Input {
    /// Each of `exact` is passed so that it is no float.
    pub(super) fn new<'a>(release: &Release, exact: impl Iterator<Item = &'a WholeNumber>) -> Self {
        let mut values = Value::Object(release.values.clone());
        let mut flags = vec!["--values=-".to_owned()];
        for number in exact {
            if let Some(setting) = &number.setting {
                flags.push(format!("--set={setting}"));
            } else if let Some(value) = values.pointer_mut(&number.pointer) {
                *value = number.value.to_string().into();
            }
        }
        // Helm drops a last line with no line break, if its length is a multiple of 4,096.
        let text = json::as_yaml(&values) + "\n";
        Self { text, flags }
    }
}

pub(super) struct WholeNumber {
    pub value: i128,
    /// The last key on the way to it.
    pub key: String,
    pub is_sensitive: bool,
    /// For `--set`. Without one, the nearest thing to an integer is its digits as text.
    setting: Option<String>,
    pointer: String,
    path: String,
}

impl WholeNumber {
    pub(super) fn all_of(release: &Release) -> Vec<Self> {
        let mut found = Vec::new();
        let public = release.stand_in.as_deref().unwrap_or(release);
        for (key, value) in &release.values {
            let stand_in = public.values.get(key).unwrap_or(&Value::Null);
            find(&mut vec![Step::Key(key)], value, stand_in, &mut found);
        }
        found
    }

    fn new(steps: &[Step], value: i128, is_sensitive: bool) -> Self {
        let mut key = "";
        let [mut pointer, mut path, mut escaped] = [const { String::new() }; 3];
        // Any user of the machine can read a program's arguments.
        let mut can_be_set =
            !is_sensitive && i64::try_from(value).is_ok() && steps.len() <= MOST_STEPS;
        for (depth, step) in steps.iter().enumerate() {
            match *step {
                Step::Key(name) => {
                    let dot = if depth == 0 { "" } else { "." };
                    can_be_set &= !name.is_empty() && !name.contains('\0');
                    key = name;
                    pointer += &format!("/{}", name.replace('~', "~0").replace('/', "~1"));
                    path += &format!("{dot}{name}");
                    escaped += &format!("{dot}{}", escaped_key(name));
                }
                Step::Index(index) => {
                    can_be_set &= index <= LARGEST_INDEX;
                    pointer += &format!("/{index}");
                    path += &format!("[{index}]");
                    escaped += &format!("[{index}]");
                }
            }
        }
        Self {
            value,
            key: key.to_owned(),
            is_sensitive,
            setting: can_be_set.then(|| format!("{escaped}={value}")),
            pointer,
            path,
        }
    }

    /// The release with a slightly larger float in this one's place.
    pub(super) fn changed_in(&self, release: &Release) -> Release {
        let float = self.value as f64;
        let mut values = Value::Object(release.values.clone());
        if let Some(value) = values.pointer_mut(&self.pointer) {
            *value = (float + 1.0).max(float.next_up()).into();
        }
        Release {
            values: values.as_object().cloned().unwrap_or_default(),
            ..release.clone()
        }
    }

    pub(super) fn can_be_integer(&self) -> bool {
        self.setting.is_some()
    }

    /// Whether a float has all of its digits, and prints them.
    pub(super) fn fits_float(&self) -> bool {
        let float = self.value as f64;
        float as i128 == self.value && float.to_string() == self.value.to_string()
    }
}

impl fmt::Display for WholeNumber {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "`{}`", self.path)
    }
}

enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

fn find<'a>(
    steps: &mut Vec<Step<'a>>,
    value: &'a Value,
    stand_in: &Value,
    found: &mut Vec<WholeNumber>,
) {
    let mut enter = |step, part, stand_in| {
        steps.push(step);
        find(steps, part, stand_in, found);
        steps.pop();
    };
    match value {
        Value::Object(fields) => {
            for (key, field) in fields {
                enter(Step::Key(key), field, &stand_in[key]);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                enter(Step::Index(index), item, &stand_in[index]);
            }
        }
        _ => {
            let whole = value.as_number().and_then(|number| number.as_i128());
            found.extend(whole.map(|whole| WholeNumber::new(steps, whole, value != stand_in)));
        }
    }
}

fn escaped_key(key: &str) -> String {
    let escape = |key: String, special| key.replace(special, &format!("\\{special}"));
    ['\\', '.', ',', '=', '[']
        .into_iter()
        .fold(key.to_owned(), escape)
}
