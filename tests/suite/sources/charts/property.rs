//! Generated values give the objects that `helm template --values` gives.

use fastrand::Rng;
use serde_json::{Map, Value, json};
use stackctl::yaml;

use crate::sources::fixtures::*;
use crate::support::property;

/// Components in one run of stackctl.
const BATCH: usize = 50;
/// The size of the buffer through which Helm reads values.
const BUFFER: usize = 4096;
/// How far from a multiple of it the values' length is, in turn.
const OFFSETS: [isize; 17] = [0, -1, 1, -2, 2, -3, 3, -4, 4, -5, 5, -6, 6, -7, 7, -8, 8];

const DEFAULTS: &str = "any: { a: 1, b: { a: default, c: [1] }, c: ~ }\n";
const TEMPLATE: &str = r#"
apiVersion: example.com/v1
kind: Sample
metadata: { name: {{ .Release.Name }} }
spec:
  json: {{ toJson .Values | b64enc }}
  yaml: {{ toYaml .Values.any | b64enc }}
  {{- range $key, $it := .Values.texts }}
  text-{{ $key }}: {{ quote $it }}
  {{- end }}
  {{- range $key, $it := .Values.floats }}
  float-{{ $key }}: "{{ printf "%.0f" $it }} {{ gt $it 0.0 }} {{ kindOf $it }} {{ int64 $it }}"
  {{- end }}
  {{- range $key, $it := .Values.bare }}
  bare-{{ $key }}: "{{ $it }}"
  {{- end }}
  {{- with .Values.formatted }}
  formatted: "{{ printf "%d" . }}"
  {{- end }}
  {{- with .Values.compared }}
  compared: {{ gt $.Values.compared 1 }}
  {{- end }}
"#;

const PIECES: &str = "a|b|c|007|no|~|null|1e5|1e+06|0x1F|1000000|${x}|{{ y }}|%d|\"|'|\\|\n|\r\n|\t| |: | #|- |*a|&a|,|=|.|[0]|{|é|😀|\u{85}|\u{a0}|\u{2028}|\u{feff}|\u{7f}|\u{1b}|<&>|\n---\n";
/// The characters among them that YAML takes only as `\u0085` and the like.
const ESCAPED: [char; 4] = ['\u{85}', '\u{2028}', '\u{feff}', '\u{7f}'];

fn text(random: &mut Rng) -> String {
    let pieces: Vec<_> = PIECES.split('|').collect();
    (0..random.usize(..4))
        .map(|_| pieces[random.usize(..pieces.len())])
        .collect()
}

/// One that a float holds exactly.
fn whole(random: &mut Rng) -> i64 {
    let power = 10_i64.pow(random.u32(..16));
    let size = match random.u8(..4) {
        0 => power + random.i64(-1..=1),
        1 => 1 << random.u32(..53),
        2 => [0, 1, 999_999, 1_000_000, 10_485_760][random.usize(..5)],
        _ => random.i64(0..power),
    };
    if random.u8(..4) == 0 { -size } else { size }
}

fn any(random: &mut Rng, depth: usize) -> Value {
    match random.u8(..if depth < 3 { 8 } else { 6 }) {
        0 => Value::Null,
        1 => random.bool().into(),
        2 => whole(random).into(),
        3 => [0.5, -1.25, 1e-7, 1234567.5, 1.5e300][random.usize(..5)].into(),
        4 | 5 => text(random).into(),
        6 => (0..random.usize(..4))
            .map(|_| any(random, depth + 1))
            .collect(),
        _ => fields(random, depth + 1),
    }
}

fn fields(random: &mut Rng, depth: usize) -> Value {
    let field = |_| {
        let key = match random.bool() {
            true => ["a", "b", "c"][random.usize(..3)].to_owned(),
            false => text(random),
        };
        (key, any(random, depth))
    };
    (0..4).map(field).collect::<Map<_, _>>().into()
}

fn some(random: &mut Rng, one: impl Fn(&mut Rng) -> Value) -> Value {
    (0..random.usize(..4))
        .map(|index| (format!("k{index}"), one(random)))
        .collect()
}

/// As stackctl writes them for Helm, so that their length can be chosen.
fn as_sent(values: &Value) -> String {
    let escape = |json: String, it: char| json.replace(it, &format!("\\u{:04x}", u32::from(it)));
    ESCAPED.into_iter().fold(values.to_string(), escape)
}

/// The values, and the flags that the rule on whole numbers adds for Helm.
fn case(seed: u64, number: usize) -> (Value, String) {
    let random = &mut Rng::with_seed(seed.wrapping_mul(1 << 32).wrapping_add(number as u64));
    let mut values = json!({
        "any": fields(random, 0),
        "texts": some(random, |random| text(random).into()),
        "floats": some(random, |random| whole(random).into()),
        "padding": "",
    });
    let mut flags = String::new();
    if random.u8(..3) == 0 {
        values["bare"] = some(random, |random| whole(random).into());
        for (key, it) in values["bare"].as_object().unwrap() {
            if it.as_i64().unwrap().abs() >= 1_000_000 {
                flags += &format!(" --set bare.{key}={it}");
            }
        }
    }
    for key in ["formatted", "compared"] {
        if random.u8(..10) == 0 {
            values[key] = whole(random).into();
            flags += &format!(" --set {key}={}", values[key]);
        }
    }
    if random.u8(..10) == 0 {
        values["long"] = ((random.i64(1 << 53..) | 1) * [1, -1][random.usize(..2)]).into();
        flags += &format!(" --set long={}", values["long"]);
    }
    let length = as_sent(&values).len();
    let multiple = (length + OFFSETS.len()).next_multiple_of(BUFFER) + BUFFER * random.usize(..4);
    let wanted = multiple.strict_add_signed(OFFSETS[number % OFFSETS.len()]);
    values["padding"] = "x".repeat(wanted - length).into();
    (values, flags)
}

#[test]
fn generated_values_give_the_objects_that_helm_gives() {
    let (seed, team) = (property::seed(), Team::new(""));
    write_chart(&team, "app", "1.0.0", "", "");
    team.write("app/templates/all.yaml", TEMPLATE)
        .write("app/values.yaml", DEFAULTS);
    let numbers: Vec<_> = (0..property::cases(2 * OFFSETS.len())).collect();
    for batch in numbers.chunks(BATCH) {
        let (mut components, mut expected) = (String::new(), Vec::new());
        for number in batch {
            let ((values, flags), name) = (case(seed, *number), format!("case-{number}"));
            team.write(&format!("{name}.yaml"), as_sent(&values) + "\n");
            let settings = format!("chart = \"./app\"\n values_files = [\"{name}.yaml\"]");
            components += &component(&name, "helm", &settings);
            let arguments = format!("template {name} ./app --values {name}.yaml{flags}");
            expected.extend(yaml::documents(&team.tool("helm", &arguments)).unwrap());
        }
        team.configure(&components);
        let found = team.objects("");
        assert_eq!((found.len(), expected.len()), (batch.len(), batch.len()));
        for expected in expected {
            let name = expected["metadata"]["name"].as_str().unwrap();
            let found = found.iter().find(|it| it["metadata"]["name"] == name);
            let spec = &found.unwrap()["spec"];
            let keys = [spec, &expected["spec"]].map(|it| it.as_object().unwrap().keys());
            let mut keys = keys.into_iter().flatten();
            if let Some(key) = keys.find(|key| spec[key] != expected["spec"][key]) {
                panic!(
                    "seed {seed}, {name}: `{key}` is {:.200}, and with Helm {:.200}. The values:\n{:.2000}",
                    spec[key].to_string(),
                    expected["spec"][key].to_string(),
                    team.read(&format!("{name}.yaml"))
                );
            }
        }
    }
}
