//! What loading a stack gives: everything that planning and applying need to know.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::capabilities::Capabilities;
use super::patches::Patches;
pub use super::values::GivenValues;
use crate::diagnostic::{Diagnostic, Span};
pub use crate::fetch::Chart;
use crate::object::{Object, ObjectId};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5 * 60);

#[derive(Clone, Debug)]
pub struct Cluster {
    pub name: String,
    pub stack_name: String,
    pub span: Span,
    /// Absolute.
    pub asset_dir: PathBuf,
    pub shared: bool,
    pub protect: bool,
    /// For how long the clusters that it comes after must have been ready.
    pub soak_time: Duration,
    pub platform: Platform,
    /// The failures of checks that count only when the cluster is made, or destroyed.
    pub when_creating: Vec<Diagnostic>,
    pub when_destroying: Vec<Diagnostic>,
    /// `None` when the stack has no `backend` block.
    pub backend: Option<Backend>,
    /// Each comes after all that it depends on.
    pub components: Vec<Component>,
    /// The units whose outputs its own settings use.
    pub references: BTreeSet<UnitId>,
    /// One of those outputs is not known yet, so `platform` lacks the settings that use it.
    pub awaits_outputs: bool,
}

impl Cluster {
    pub fn component(&self, name: &str) -> Option<&Component> {
        self.components.iter().find(|it| it.name == name)
    }

    /// Whether one component is the other, or depends on it, directly or not.
    pub fn needs(&self, dependant: &str, needed: &str) -> bool {
        let direct = |name: &str| self.component(name).map_or(&[][..], |it| &it.depends_on);
        super::order::reaches(dependant, needed, direct)
    }

    /// Its platform, or one of its components.
    pub fn unit<'a>(&self, component: impl Into<Option<&'a String>>) -> UnitId {
        UnitId {
            cluster: self.name.clone(),
            component: component.into().cloned(),
        }
    }

    pub fn units(&self) -> impl Iterator<Item = UnitId> {
        let components = self.components.iter().map(|it| self.unit(&it.name));
        [self.unit(None)].into_iter().chain(components)
    }

    /// Those of its own settings, and of all its components.
    pub fn all_references(&self) -> impl Iterator<Item = &UnitId> {
        let of_components = self.components.iter().flat_map(|it| &it.references);
        self.references.iter().chain(of_components)
    }
}

/// What is planned and applied as one, and has outputs: a cluster's platform, or a component.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UnitId {
    pub cluster: String,
    pub component: Option<String>,
}

impl fmt::Display for UnitId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(component) = &self.component {
            write!(formatter, "component `{component}` of ")?;
        }
        write!(formatter, "cluster `{}`", self.cluster)
    }
}

#[derive(Clone, Debug)]
pub struct Platform {
    pub name: String,
    /// A user's own folder may have the name of a built-in one.
    pub is_built_in: bool,
    pub provides: Provides,
    /// Checked, with defaults filled in and paths made absolute. Labelled blocks are maps by label.
    pub settings: Map<String, Value>,
    /// Those of them that are stored with the cluster.
    pub recorded: Map<String, Value>,
    pub capabilities: Capabilities,
    pub terraform: Option<TerraformModule>,
}

/// How a platform leads to an API server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Provides {
    /// Terraform makes certificates, and stackctl runs a control plane with them.
    LocalControlPlane,
    /// The user's own kubeconfig, with no Terraform.
    ExistingCluster,
    /// Terraform outputs a kubeconfig.
    Kubeconfig,
    /// Terraform outputs hosts, or the settings list them, and kubeadm makes them a cluster.
    Hosts,
}

#[derive(Clone, Debug, Default)]
pub struct TerraformModule {
    /// By path within the module.
    pub files: BTreeMap<String, String>,
    /// Those of the paths that came from `terraform_files`.
    pub own_paths: Vec<String>,
    /// The text of its templates, which may declare more with other settings.
    pub templates: String,
    /// What goes into the tfvars file.
    pub variables: Map<String, Value>,
}

impl TerraformModule {
    pub fn own_files(&self) -> BTreeMap<String, String> {
        let own = (self.files.iter()).filter(|(path, _)| self.own_paths.contains(path));
        own.map(|(path, text)| (path.clone(), text.clone()))
            .collect()
    }
}

#[derive(Clone, Debug)]
pub struct Backend {
    /// `local`, `s3`, `azurerm` or `gcs`.
    pub kind: String,
    /// As the user wrote them: the same for every cluster of the stack.
    pub settings: Map<String, Value>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Component {
    pub name: String,
    pub span: Span,
    /// A catalog name, `helm`, `manifests`, `kustomize`, `terraform`, `app`, `secret`, `group`, `external`, or a folder's path or git address.
    pub source: String,
    pub namespace: String,
    /// As written, or else the version that its folder pins.
    pub version: Option<String>,
    /// Whether the config states `version`, which a downgrade needs.
    pub version_is_explicit: bool,
    /// It cannot skip a minor version.
    pub upgrades_by_minor: bool,
    /// Those of its settings that are stored with it.
    pub recorded: Map<String, Value>,
    /// All that must be ready first, for whatever reason. Sorted.
    pub depends_on: Vec<String>,
    pub requires: Vec<Requirement>,
    pub wait: bool,
    pub timeout: Duration,
    pub wait_for: Vec<WaitFor>,
    pub ignore_fields: Vec<IgnoredField>,
    pub protect: bool,
    pub rollback_on_failure: bool,
    pub restart_policy: RestartPolicy,
    /// Some of [`IGNORABLE_CHECKS`].
    pub ignore_checks: Vec<String>,
    pub given_values: GivenValues,
    /// What stackctl applies itself. Namespaces are as written, not yet defaulted.
    pub objects: Vec<Object>,
    pub release: Option<Release>,
    pub external: Option<External>,
    /// The cloud permissions that it asks the platform for.
    pub identity: Option<crate::config::Value>,
    pub module: Option<Module>,
    /// The fields of live objects that are its outputs.
    pub outputs: BTreeMap<String, ObjectOutput>,
    /// The units whose outputs it uses.
    pub references: BTreeSet<UnitId>,
    /// It is a module that its cluster's settings need, so it comes before the cluster and goes after it.
    pub precedes_cluster: bool,
    /// It uses an output that is not known yet. Unless it `has_stand_ins`, `objects` and `release` are empty.
    pub awaits_outputs: bool,
    /// It is rendered with made-up values for those outputs, so it can be shown and must not be applied.
    pub has_stand_ins: bool,
    /// A hash of what it is made from, if its objects do not show all of that.
    pub inputs_hash: Option<String>,
}

impl Component {
    /// One that installs nothing, and has every setting at its default.
    pub fn new(name: &str, source: &str, namespace: &str, span: &Span) -> Self {
        Self {
            name: name.to_owned(),
            span: span.clone(),
            source: source.to_owned(),
            namespace: namespace.to_owned(),
            version: None,
            version_is_explicit: false,
            upgrades_by_minor: false,
            recorded: Map::new(),
            depends_on: Vec::new(),
            requires: Vec::new(),
            wait: true,
            timeout: DEFAULT_TIMEOUT,
            wait_for: Vec::new(),
            ignore_fields: Vec::new(),
            protect: false,
            rollback_on_failure: false,
            restart_policy: RestartPolicy::default(),
            ignore_checks: Vec::new(),
            given_values: GivenValues::default(),
            objects: Vec::new(),
            release: None,
            external: None,
            identity: None,
            module: None,
            outputs: BTreeMap::new(),
            references: BTreeSet::new(),
            precedes_cluster: false,
            awaits_outputs: false,
            has_stand_ins: false,
            inputs_hash: None,
        }
    }

    /// Of a component as it is first loaded, with no output known.
    pub fn uses_outputs(&self) -> bool {
        self.awaits_outputs || !self.references.is_empty()
    }

    /// Whether nothing is known yet of what it installs.
    pub fn is_deferred(&self) -> bool {
        self.awaits_outputs && !self.has_stand_ins && self.module.is_none()
    }
}

/// Which changes to a ConfigMap or a Secret restart the workloads that use it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum RestartPolicy {
    /// Those that running containers cannot see.
    #[default]
    IfNeeded,
    Always,
    /// Any change to the component's own, and the others' if needed. No stack can write it.
    AlwaysForOwn,
    Never,
}

/// The source whose keys get their values when a plan is made.
pub const SECRET_SOURCE: &str = "secret";

pub const IGNORABLE_CHECKS: [&str; 8] = [
    "PodRefused",
    "QuotaExceeded",
    "MissingReference",
    "StillInUse",
    "Unschedulable",
    "ImageNotFound",
    "UnreadValue",
    "NoEndpoints",
];

#[derive(Clone, Debug)]
pub struct ObjectOutput {
    pub kind: String,
    pub name: String,
    pub namespace: String,
    /// As in [`IgnoredField`].
    pub path: Vec<String>,
    /// The output is the text that the field encodes.
    pub is_base64: bool,
}

/// A Terraform root module that is a component.
#[derive(Clone, Debug)]
pub struct Module {
    /// Absolute.
    pub folder: PathBuf,
    /// Its Terraform files and those of the local modules that it calls, by path from its folder.
    pub code: BTreeMap<String, String>,
    /// A hash of the files that the code reads, if a secret or an unknown value may hide them from a plan.
    pub read_files: Option<String>,
    /// They may be unknown.
    pub variables: BTreeMap<String, crate::config::Value>,
    pub output_names: BTreeSet<String>,
    pub backend: Option<OwnBackend>,
    /// The state that plain Terraform has left in its folder, if it has no backend.
    pub earlier_state: Option<PathBuf>,
}

/// A module's `backend` or `cloud` block.
#[derive(Clone, Debug)]
pub struct OwnBackend {
    pub kind: String,
    /// What `init` is given on top of the block.
    pub config: Map<String, Value>,
    /// Tells this state from others. It holds no credential, and no clone's path.
    pub place: String,
}

#[derive(Clone, Debug)]
pub struct Requirement {
    pub component: String,
    /// A range that `version::satisfies` accepts.
    pub version: Option<String>,
    pub span: Span,
}

/// Picks some of a component's objects. A part that is `None` matches all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Selector {
    pub kind: Option<String>,
    pub name: Option<String>,
}

impl Selector {
    pub fn matches(&self, id: &ObjectId) -> bool {
        self.kind.as_ref().is_none_or(|kind| *kind == id.kind)
            && self.name.as_ref().is_none_or(|name| *name == id.name)
    }
}

/// What must hold before the objects count as ready.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WaitFor {
    pub objects: Selector,
    pub until: Until,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Until {
    /// The condition of this type is `True`.
    Condition(String),
    /// The field at this path, which is as in [`IgnoredField`], has one of these values.
    Field(Vec<String>, Vec<String>),
}

/// A field that is set when an object is created, and left to others after that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IgnoredField {
    pub objects: Selector,
    /// Keys from the object's root. In a list, a part is an index, an item's `name`, or `*`.
    pub path: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Release {
    pub name: String,
    pub chart: Chart,
    /// Fully merged.
    pub values: Map<String, Value>,
    pub hooks: Hooks,
    pub crds: Crds,
    /// For what the chart renders. They are in the component's own objects already.
    pub patches: Patches,
    /// The same release with a stand-in for each secret, if it has one.
    pub stand_in: Option<Box<Release>>,
}

/// When a chart's post-install and post-upgrade hooks run.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Hooks {
    #[default]
    AfterReady,
    AtOnce,
    /// No hook runs, of any event.
    Skip,
}

/// What becomes of a chart's `crds/`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Crds {
    #[default]
    Apply,
    Skip,
}

/// Something that others install, and that stackctl only checks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum External {
    /// A Helm release of this name in the component's namespace.
    Release(String),
    /// An API group, or a group and version such as `cert-manager.io/v1`.
    Api(String),
    /// Its namespace, if its kind has one, is the component's.
    Object {
        api_version: String,
        kind: String,
        name: String,
    },
}

/// A unit's outputs, by name.
pub type Outputs = BTreeMap<String, Output>;

pub type KnownOutputs = BTreeMap<UnitId, Outputs>;

#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    /// `None` until the unit is applied.
    pub value: Option<Value>,
    pub sensitive: bool,
    /// While it has no value: the type of its last one, if that was a string, a number or a bool.
    pub expected: Option<crate::config::Type>,
}

impl Output {
    pub const NULL: Self = Self {
        value: Some(Value::Null),
        sensitive: false,
        expected: None,
    };
}
