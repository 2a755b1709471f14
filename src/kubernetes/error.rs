use kube::core::Status;

/// What the API server answered, when that was not a success.
#[derive(Debug)]
pub struct ApiError {
    pub code: u16,
    pub reason: Reason,
    pub message: String,
    /// One message for each field at fault.
    pub causes: Vec<String>,
    /// The path of each of those fields.
    pub fields: Vec<String>,
}

/// What an error means for the request. The server says much of this only in words.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    /// A webhook, an aggregated API or a new quota's controller has not answered. A denial is an answer.
    Unanswered,
    /// The object exists, or is not the one that the request expected.
    Conflict,
    /// The live object's fields are noted under an API version that its CRD has dropped.
    RetiredVersion,
    /// The live object has a field of a type that its CRD no longer gives it.
    RetiredType,
    UnknownField,
    Immutable,
    /// Another Service has this port or address.
    Allocated,
    /// The object itself is wrong, whatever else the cluster holds.
    Invalid,
    OverQuota,
    /// The user lacks the right, whatever the object is.
    Forbidden,
    /// The object, or something that it refers to, does not exist.
    Missing,
    Other,
}

const IMMUTABLE: &[&str] = &[
    "immutable",
    "may not change",
    "may not be changed",
    "cannot change roleRef",
    "updates to statefulset spec",
    "are forbidden",
];
const MALFORMED: &[&str] = &[
    "typed patch object",
    "cannot be handled as",
    "strict decoding",
    "error decoding",
];
const RETIRED_VERSION: &str = "invalid group/version: ";

impl Reason {
    fn of(code: u16, message: &str, causes: &[String]) -> Self {
        let says = |words: &[&str]| words.iter().any(|word| message.contains(word));
        let is_immutable = |cause: &String| IMMUTABLE.iter().any(|words| cause.contains(words));
        let is_allocated = |cause: &String| cause.contains("already allocated");
        match code {
            503 => Self::Unanswered,
            500 if says(&["failed calling webhook", "conversion webhook"]) => Self::Unanswered,
            403 if says(&["status unknown for quota"]) => Self::Unanswered,
            403 if says(&["\" cannot ", "attempting to grant RBAC"])
                && says(&["User \"", "user \""]) =>
            {
                Self::Forbidden
            }
            409 => Self::Conflict,
            422 if causes.iter().any(is_immutable) => Self::Immutable,
            422 if !causes.is_empty() && causes.iter().all(is_allocated) => Self::Allocated,
            422 if !says(&["denied"]) => Self::Invalid,
            _ if says(&[RETIRED_VERSION]) => Self::RetiredVersion,
            _ if says(&["typed live object", "manager for existing fields"]) => Self::RetiredType,
            _ if says(&["not declared in schema"]) => Self::UnknownField,
            _ if says(MALFORMED) => Self::Invalid,
            _ if says(&["exceeded quota"]) => Self::OverQuota,
            _ if code == 404 || says(&["not found"]) => Self::Missing,
            _ => Self::Other,
        }
    }

    /// No change to the rest of the cluster would make the server accept the object.
    pub fn is_the_objects_fault(self) -> bool {
        matches!(
            self,
            Self::UnknownField | Self::Immutable | Self::Allocated | Self::Invalid
        )
    }
}

impl ApiError {
    pub fn new(code: u16, body: &[u8]) -> Self {
        let (message, details) = match serde_json::from_slice::<Status>(body) {
            Ok(status) => (status.message, status.details),
            // A proxy in front of the server answers in plain text.
            Err(_) => {
                let text = String::from_utf8_lossy(body);
                (format!("HTTP status {code}: {:.300}", text.trim()), None)
            }
        };
        let causes = details.into_iter().flat_map(|details| details.causes);
        let (causes, fields): (Vec<_>, _) =
            causes.map(|cause| (cause.message, cause.field)).unzip();
        Self {
            code,
            reason: Reason::of(code, &message, &causes),
            message,
            causes,
            fields,
        }
    }

    pub fn of(error: &anyhow::Error) -> Option<&Self> {
        error.downcast_ref()
    }

    pub fn has_code(error: &anyhow::Error, code: u16) -> bool {
        Self::of(error).is_some_and(|answer| answer.code == code)
    }

    /// `None` if the server gave no answer.
    pub fn reason_of(error: &anyhow::Error) -> Option<Reason> {
        Self::of(error).map(|answer| answer.reason)
    }

    /// The version that [`Reason::RetiredVersion`] is about.
    pub fn retired_version(&self) -> Option<&str> {
        let (_, rest) = self.message.split_once(RETIRED_VERSION)?;
        rest.split_whitespace().next()
    }
}

impl std::fmt::Display for ApiError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for ApiError {}

/// No answer came at all.
#[derive(Debug)]
pub struct Unreachable {
    pub server: String,
    pub cause: String,
}

impl std::fmt::Display for Unreachable {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            formatter,
            "cannot reach the API server at {}: {}",
            self.server, self.cause
        )
    }
}

impl std::error::Error for Unreachable {}
