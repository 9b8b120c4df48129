//! A round as a Restate virtual object: read the last reply, call the LLM durably, store the reply and return it.
//!
//! It does as little as the work allows. It parses no JSON, and applies none of goalpost's rules.

use std::error::Error;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Request, Uri};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use restate_sdk::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const LAST_REPLY: &str = "reply";

struct Session {
    client: Client<HttpConnector, Full<Bytes>>,
    llm: Uri,
}

#[object]
impl Session {
    /// `evidence` is a JSON string.
    #[handler]
    async fn round(&self, context: ObjectContext<'_>, evidence: Bytes) -> Result<Bytes, HandlerError> {
        context.get::<Bytes>(LAST_REPLY).await?;
        let reply = context.run(|| self.judge(evidence)).await?;
        context.set(LAST_REPLY, reply.clone());
        Ok(reply)
    }
}

impl Session {
    async fn judge(&self, evidence: Bytes) -> Result<Bytes, HandlerError> {
        let body = [br#"{"model":"scripted","messages":[{"role":"user","content":"#, &evidence[..], b"}]}"].concat();
        let response = self.client.request(Request::post(&self.llm).body(body.into())?).await?;
        if !response.status().is_success() {
            return Err(format!("the LLM answered {}", response.status()).into());
        }
        Ok(response.into_body().collect().await?.to_bytes())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let [_, listen, llm] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: restate-worker ADDRESS LLM_URL".into());
    };
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    let session = Session { client: Client::builder(TokioExecutor::new()).build(connector), llm: llm.parse()? };

    // Accepted connections inherit TCP_NODELAY. Without it, each invocation waits for a delayed acknowledgement.
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.set_nodelay(true)?;
    socket.set_reuseaddr(true)?;
    socket.bind(listen.parse()?)?;
    HttpServer::new(Endpoint::builder().bind(session).build()).serve(socket.listen(1024)?).await;
    Ok(())
}
