//! The `gc` table of the user's own file.

use schemars::JsonSchema;
use serde::Deserialize;

use super::resource_table::Size;

/// When build output is removed unasked.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct GcTable {
    /// When a build finds less disk free than this, such as "50GiB", old build output is removed in the background.
    #[schemars(extend("x-mistaken-as" = ["free", "min-free", "min-free-disk"]))]
    keep_free: Option<Size>,
}

impl GcTable {
    pub(crate) fn keep_free_bytes(&self) -> Option<u64> {
        self.keep_free.map(|size| size.0)
    }
}
