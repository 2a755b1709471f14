//! Gives a check's problem its component and its place in the stack. No I/O.

use super::checks::Problem;
use super::model::Forecast;
use crate::applier::plan::request::Request;
use crate::applier::store::inventory::Inventory;
use crate::object::{ObjectId, mask};
use crate::plan::{Check, Finding};
use crate::secrets::Secrets;

pub(super) struct Report<'a> {
    pub request: &'a Request<'a>,
    pub inventory: &'a Inventory,
}

impl Report<'_> {
    /// `None` if a component that it concerns ignores the check.
    pub(super) fn finding(&self, forecast: &Forecast, problem: Problem) -> Option<Finding> {
        let Problem {
            check,
            object,
            cause,
            mut diagnostic,
            ..
        } = problem;
        let [own, other] =
            [Some(&object), cause.as_ref()].map(|id| self.component_of(forecast, id?));
        let blocks = [own, other].map(|name| self.request.cluster.component(name?));
        if [&object]
            .into_iter()
            .chain(&cause)
            .any(|it| self.ignores(forecast, it, check))
        {
            return None;
        }
        // Somebody else's object is the concern of the component whose change it suffers from.
        let name = own.or(other)?;
        diagnostic = diagnostic
            .about(format!("component `{name}`"))
            .at(blocks[0].map(|it| &it.span));
        if let Some((block, cause)) = blocks[1].zip(cause).filter(|_| own != other) {
            diagnostic = diagnostic.label(&block.span, format!("this changes {cause}"));
        }
        // A short piece of a secret is known only by its place.
        let course = forecast.get(&object)?;
        if let Some((planned, body)) = course.planned.as_ref().zip(course.after()) {
            let secrets = Secrets::default();
            (mask::sensitive_texts(body, &planned.sensitive).iter()).for_each(|it| secrets.add(it));
            (diagnostic.texts_mut()).for_each(|it| *it = secrets.mask(it).into_owned());
        }
        Some(
            check
                .finds(diagnostic)
                .in_component(name)
                .of_object(&object),
        )
    }

    pub(super) fn ignores(&self, forecast: &Forecast, id: &ObjectId, check: Check) -> bool {
        let block = self
            .component_of(forecast, id)
            .and_then(|it| self.request.cluster.component(it));
        block.is_some_and(|it| check.is_ignored_by(it))
    }

    fn component_of<'a>(&'a self, forecast: &'a Forecast, id: &ObjectId) -> Option<&'a str> {
        let course = forecast.get(id)?;
        match &course.planned {
            Some(planned) => Some(&planned.component),
            None => Some(&self.inventory.record_of(id, course.before()?)?.component),
        }
    }
}
