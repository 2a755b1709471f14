//! `source = "helm"`: a chart and its values. Helm renders it when a plan is made.

use super::rendered::check_written;
use super::{Rendered, Request, Source};
use crate::diagnostic::Diagnostics;
use crate::object::Object;
use crate::stack::model::Release;
use crate::stack::values::{self, Layer};

pub(super) const SOURCE: Source = Source {
    has_chart: true,
    has_values: true,
    ..Source::new(render)
};

fn render(request: &Request, _: &mut Diagnostics) -> Rendered {
    Rendered {
        release: release(request, &[]),
        ..Rendered::default()
    }
}

/// With the user's values over `defaults`.
pub(super) fn release(request: &Request, defaults: &[Layer]) -> Option<Release> {
    let chart = request.chart.filter(|_| request.is_whole)?;
    Some(Release {
        name: chart.release_name.clone(),
        chart: chart.chart.clone(),
        values: values::merged(defaults.iter().chain(request.values?)),
        hooks: chart.hooks,
        crds: chart.crds,
        patches: Default::default(),
        stand_in: None,
    })
}

impl Release {
    /// What can be checked only once Helm has rendered all of the chart, and that is patched.
    pub fn check_rendered<'a>(
        &self,
        objects: impl IntoIterator<Item = &'a Object>,
    ) -> Result<(), Diagnostics> {
        for object in objects {
            check_written(object).map_err(|error| error.about(&object.id))?;
        }
        self.patches.check_all_matched()
    }
}
