mod cases;
mod digest;
mod mutations;
mod request;
mod support;
