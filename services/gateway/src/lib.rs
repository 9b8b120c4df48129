//! HTTP, auth and the web page.
