//! What assets/node/systems.hcl says of each operating system.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct System {
    ids: Vec<String>,
    pub refresh: String,
    pub install: String,
    pub packages: BTreeMap<String, String>,
    pub has_runtime: bool,
}

#[derive(Deserialize)]
struct Table {
    system: BTreeMap<String, System>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    hcl::from_str(include_str!("../../assets/node/systems.hcl")).expect("the table is compiled in")
});

pub(super) fn find(id: &str) -> Option<&'static System> {
    (TABLE.system.values()).find(|it| it.ids.iter().any(|known| known == id))
}

pub(super) fn ids() -> Vec<&'static str> {
    let all = TABLE.system.values().flat_map(|it| &it.ids);
    all.map(String::as_str).collect()
}
