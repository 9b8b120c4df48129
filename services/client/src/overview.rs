//! The routes that span many sessions.

use goalpost_schemas::{
    GoalPage, ListedGoal, PageTicket, Phase, ReasonCode, ResumeAll, Resumed, SessionId, Status, UsageReport,
};
use reqwest::Method;
use serde::Serialize;
use url::form_urlencoded;

use crate::{Client, Result};

/// Which goals to list.
#[derive(Clone, Debug, Default, Serialize)]
pub struct GoalQuery {
    pub phase: Option<Phase>,
    pub code: Option<ReasonCode>,
    /// Text in the name, the objective or the session.
    #[serde(rename = "q")]
    pub search: Option<String>,
    pub limit: Option<usize>,
    pub cursor: Option<String>,
}

impl Client {
    pub async fn goals(&self, query: &GoalQuery) -> Result<GoalPage<ListedGoal>> {
        self.json(self.get("/v1/goals").query(query)).await
    }

    /// Resumes every goal that stopped with this code.
    pub async fn resume_all(&self, code: ReasonCode) -> Result<Resumed> {
        self.json(self.write(Method::POST, "/v1/goals/resume", &ResumeAll { code })).await
    }

    /// Days are written `2027-01-31`, in UTC, and both are included.
    pub async fn usage(&self, from: Option<&str>, to: Option<&str>) -> Result<UsageReport> {
        self.json(self.get("/v1/usage").query(&[("from", from), ("to", to)])).await
    }

    /// Partitions and the verifier queue, for the admin.
    pub async fn status(&self) -> Result<Status> {
        self.json(self.get("/v1/status")).await
    }

    /// An address that signs a browser in to the live page, once, and shows this session's goal or the list.
    pub async fn page_address(&self, session: Option<&SessionId>) -> Result<String> {
        let PageTicket { ticket } = self.json(self.write(Method::POST, "/v1/tickets", &serde_json::Map::new())).await?;
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(session.map(|session| ("session", session.as_str())));
        query.extend_pairs(self.tenant_read().map(|tenant| ("tenant", tenant.as_str())));
        let view = if session.is_some() { "goal" } else { "goals" };
        Ok(format!("{}/#{view}?{}", self.url(), query.append_pair("ticket", &ticket).finish()))
    }
}
