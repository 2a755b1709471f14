//! The folders that are compiled into the binary.

use include_dir::{Dir, include_dir};

pub static ASSETS: Dir<'static> = include_dir!("$CARGO_MANIFEST_DIR/assets");
pub static COMPONENTS: Dir<'static> = include_dir!("$CARGO_MANIFEST_DIR/components");
pub static PLATFORMS: Dir<'static> = include_dir!("$CARGO_MANIFEST_DIR/platforms");
