//! Static membership (KIP-345): which member holds which instance id.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Count, GroupError, Leaver};

#[derive(Debug, Default)]
pub(crate) struct Instances(BTreeMap<Arc<str>, Arc<str>>);

impl Instances {
    pub fn count(&mut self, instance: Option<&Arc<str>>, member: &Arc<str>, count: Count) {
        let Some(instance) = instance else { return };
        match count {
            Count::In => drop(self.0.insert(instance.clone(), member.clone())),
            Count::Out if self.0.get(instance) == Some(member) => drop(self.0.remove(instance)),
            Count::Out => {}
        }
    }

    pub fn holder(&self, instance: Option<&str>) -> Option<&Arc<str>> {
        self.0.get(instance?)
    }

    /// A member that names an instance id must be the one that holds it.
    pub fn admit(&self, instance: Option<&str>, member: &str) -> Result<(), GroupError> {
        match self.holder(instance) {
            None if instance.is_some() => Err(GroupError::UnknownMemberId),
            Some(holder) if **holder != *member => Err(GroupError::FencedInstanceId),
            _ => Ok(()),
        }
    }

    /// The id of the member that is to go, which may or may not be in the group.
    pub fn resolve(&self, leaver: &Leaver<'_>) -> Result<Arc<str>, GroupError> {
        if leaver.member_id.is_empty() {
            return self.holder(leaver.instance_id).cloned().ok_or(GroupError::UnknownMemberId);
        }
        self.admit(leaver.instance_id, leaver.member_id)?;
        Ok(leaver.member_id.into())
    }
}
