//! The language: HCL files, values, expressions, variables and locals.

mod convert;
mod definitions;
mod encrypted;
mod evaluate;
mod failure;
mod file;
mod functions;
mod json;
mod limits;
mod mentions;
mod number;
mod order;
mod public_form;
mod references;
mod scope;
mod secret_stores;
mod syntax;
mod types;
mod value;
mod variable;
mod variable_sources;
mod vault;

pub use encrypted::{
    Encrypted, Format as EncryptedFormat, drop_identity, find_ciphertext,
    marked as marked_where_different,
};
pub use file::{
    File, check_not_lfs_pointer, folder_of, is_stack_file, read_bytes, read_text, stack_files,
    stack_paths,
};
pub use functions::signatures as function_signatures;
pub use mentions::Mention;
pub use public_form::public_part;
pub use scope::Scope;
pub use secret_stores::{StoreRequest, read_secret};
pub use syntax::{parse_expression, span_of};
pub use types::Type;
pub use value::{Data, Value};
pub use variable_sources::{VARS_FILES, VariableSources};
pub use vault::{Sealed, Vault};
