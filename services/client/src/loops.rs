//! The routes of loops.

use goalpost_schemas::{Loop, LoopPage, Loops, NewLoop, ResumeLoop};
use reqwest::Method;
use serde::Serialize;
use serde_json::Map;

use crate::session::segment;
use crate::{Client, Result, Session};

impl Client {
    /// The tenant's active, paused and blocked loops.
    pub async fn list_loops(&self, cursor: Option<&str>) -> Result<LoopPage> {
        self.json(self.get("/v1/loops").query(&[("cursor", cursor)])).await
    }
}

impl Session {
    /// Makes a loop, in place of any of the same name.
    pub async fn set_loop(&self, new: &NewLoop) -> Result<Loop> {
        self.client().json(self.write(Method::POST, "/loops", new)).await
    }

    /// The session's loops, recently ended ones included.
    pub async fn loops(&self) -> Result<Vec<Loop>> {
        Ok(self.client().json::<Loops>(self.get("/loops")).await?.loops)
    }

    pub async fn get_loop(&self, name: &str) -> Result<Loop> {
        self.client().json(self.get(&format!("/loops/{}", segment(name)))).await
    }

    pub async fn pause_loop(&self, name: &str) -> Result<Loop> {
        self.change_loop(Method::POST, name, "/pause", &Map::new()).await
    }

    pub async fn resume_loop(&self, name: &str, resume: &ResumeLoop) -> Result<Loop> {
        self.change_loop(Method::POST, name, "/resume", resume).await
    }

    /// Makes the loop due.
    pub async fn loop_now(&self, name: &str) -> Result<Loop> {
        self.change_loop(Method::POST, name, "/now", &Map::new()).await
    }

    pub async fn stop_loop(&self, name: &str) -> Result<Loop> {
        self.change_loop(Method::DELETE, name, "", &Map::new()).await
    }

    async fn change_loop(&self, method: Method, name: &str, verb: &str, body: &impl Serialize) -> Result<Loop> {
        self.client().json(self.write(method, &format!("/loops/{}{verb}", segment(name)), body)).await
    }
}
