//! Does a piece of work once for each key.

use std::borrow::Borrow;
use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::Hash;
use std::rc::Rc;

use crate::diagnostic::Diagnostics;

/// Remembers an outcome, good or bad.
pub struct Cache<K, V, E = Diagnostics>(RefCell<HashMap<K, Result<Rc<V>, E>>>);

impl<K, V, E> Default for Cache<K, V, E> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: Hash + Eq, V, E: Clone> Cache<K, V, E> {
    pub fn get<Q>(&self, key: &Q, make: impl FnOnce() -> Result<V, E>) -> Result<Rc<V>, E>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        if let Some(known) = self.0.borrow().get(key) {
            return known.clone();
        }
        let made = make().map(Rc::new);
        self.0.borrow_mut().insert(key.to_owned(), made.clone());
        made
    }
}
