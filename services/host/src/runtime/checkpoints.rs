//! Checkpoints around rounds and runs. They are taken beside the next step, so they add nothing to the gap before it.

use super::{Runtime, Update};

impl Runtime {
    pub(super) fn checkpoint(&mut self, label: String) {
        let (workspace, observer) = (self.options.workspace.clone(), self.options.observer.clone());
        let earlier = self.checkpointing.take();
        self.checkpointing = Some(self.chores.spawn(async move {
            if let Some(earlier) = earlier {
                earlier.await.ok();
            }
            if let Err(error) = workspace.checkpoint_if_changed(&label).await {
                observer(Update::Trouble(format!("there is no checkpoint {label}: {error:#}")));
            }
        }));
    }
}
