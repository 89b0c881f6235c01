//! Editing JSON objects, whether or not the program has serde_json keep their order.

use serde_json::{Map, Value};

pub(crate) trait TakeMember {
    /// Unlike `remove`, it never reorders the other members.
    fn take_member(&mut self, name: &str) -> Option<Value>;
}

impl TakeMember for Map<String, Value> {
    fn take_member(&mut self, name: &str) -> Option<Value> {
        let value = self.get_mut(name)?.take();
        self.retain(|own, _| own != name);
        Some(value)
    }
}
