//! The live page: files built into the binary, which call the same API as any other client.

mod tickets;

use axum::Router;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use goalpost_schemas::Hash;
pub use tickets::routes;

/// Nothing but our own files may load, and no string can become markup or code.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

struct Asset {
    path: &'static str,
    media_type: &'static str,
    body: &'static str,
}

macro_rules! assets {
    ($($media_type:literal: $($name:literal)*;)*) => {
        &[
            Asset { path: "/", media_type: "text/html; charset=utf-8", body: include_str!("assets/index.html") },
            $($(Asset {
                path: concat!("/page/", $name),
                media_type: concat!($media_type, "; charset=utf-8"),
                body: include_str!(concat!("assets/", $name)),
            },)*)*
        ]
    };
}

const ASSETS: &[Asset] = assets! {
    "image/svg+xml": "icon.svg";
    "text/css": "base.css" "controls.css" "goal.css" "views.css";
    "text/javascript":
        "api.js" "diff.js" "dom.js" "edit.js" "format.js" "goal.js" "goals.js" "items.js" "live.js" "loops.js"
        "main.js" "plot.js" "system.js" "tenants.js" "timeline.js" "usage.js" "widgets.js";
};

/// The files hold no tenant's data, so they need no token.
pub fn router() -> Router {
    ASSETS.iter().fold(Router::new(), |router, asset| {
        let version = format!("\"{}\"", Hash::of([asset.body]));
        router.route(asset.path, get(move |request: HeaderMap| std::future::ready(asset.answer(&version, &request))))
    })
}

impl Asset {
    fn answer(&self, version: &str, request: &HeaderMap) -> Response {
        let headers = [
            (header::CONTENT_TYPE, self.media_type),
            (header::ETAG, version),
            // Asking each time keeps a browser from mixing the files of two releases.
            (header::CACHE_CONTROL, "no-cache"),
            (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "no-referrer"),
        ];
        if request.get(header::IF_NONE_MATCH).is_some_and(|known| known == version) {
            return (StatusCode::NOT_MODIFIED, headers).into_response();
        }
        (headers, self.body).into_response()
    }
}
