//! Acting on each image of the metadata, and then showing it to the handlers.

use std::sync::{Arc, Weak};

use ottla_coordinator::groups::Groups;
use ottla_coordinator::runtime::Runtime;
use ottla_metadata::Image;
use ottla_platform::Platform;
use tokio::sync::watch;

use super::identity::Claim;
use crate::groups;
use crate::view::{Applier, View};

pub struct Follower {
    pub platform: Platform,
    /// Weak, so that a job that is still queued does not keep a stopped node's directories locked.
    pub claim: Weak<Claim>,
    pub applier: Applier,
    pub coordinator: Arc<Runtime<Groups>>,
}

impl Follower {
    pub async fn run(
        mut self,
        mut images: watch::Receiver<Arc<Image>>,
        views: watch::Sender<Arc<View>>,
    ) {
        while images.changed().await.is_ok() {
            let image = images.borrow_and_update().clone();
            let view;
            (self, view) = self.act_on(image).await;
            views.send_replace(view);
        }
    }

    pub async fn act_on(mut self, image: Arc<Image>) -> (Self, Arc<View>) {
        let platform = self.platform.clone();
        let act = move || {
            if let Some(claim) = self.claim.upgrade() {
                claim.note_revision(&self.platform, image.revision());
            }
            let view = self.applier.apply(image);
            groups::follow(&self.coordinator, &view);
            (self, view)
        };
        platform.blocking(act).await
    }
}
