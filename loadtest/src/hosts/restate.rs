//! The same rounds, sent to Restate's ingress. A session is a virtual object, and needs no request to open it.

use bytes::Bytes;
use http::{HeaderValue, Request, header};

use super::{Fault, FaultKind, Hosts, Resends, Told};
use crate::http::Pool;
use crate::mark::{Cue, Mark};
use crate::work::{Turn, Work};

const BYTES: HeaderValue = HeaderValue::from_static("application/octet-stream");

pub struct Restate {
    pub ingress: Pool,
    pub work: Work,
    pub resends: Resends,
}

impl Hosts for Restate {
    type Session = http::Uri;

    async fn open(&self, session: u64, _goal: u64) -> Result<Self::Session, Fault> {
        Ok(format!("/Session/s{session}/round").parse().expect("a plain path"))
    }

    async fn carry_out(&self, session: &mut Self::Session, turn: Turn) -> Result<Told, Fault> {
        let mut body = Vec::new();
        self.work.write_diff(&mut body, turn.mark);
        let body = Bytes::from(body);
        let request = || {
            Request::post(&*session)
                .header(header::CONTENT_TYPE, BYTES)
                .body(body.clone().into())
                .expect("a plain request")
        };
        let reply = self.resends.send(&self.ingress, request).await?;
        match Mark::find(&reply).filter(|mark| *mark == turn.mark) {
            Some(Mark { cue: Cue::Unmet, .. }) => Ok(Told::NextRound { quotes_turn: true }),
            Some(_) => Ok(Told::Completed),
            None => Err(FaultKind::Wrong.because(format!("not this turn's verdict: {reply:?}"))),
        }
    }

    fn resends(&self) -> &Resends {
        &self.resends
    }
}
