//! A session as its row holds it: CBOR, with numbers for field names.
//!
//! The row is rewritten on every input, so its size sets much of what a round costs Postgres.

use minicbor::encode::Write;
use minicbor::{Decoder, Encoder, decode, encode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Session;

impl Session {
    /// Leaves out the goal's [terms](Self::terms), which can be large and seldom change.
    pub fn to_stored(&self) -> Vec<u8> {
        let mut stored = Vec::with_capacity(1024);
        minicbor::encode(self, &mut stored).expect("a session is plain data");
        stored
    }

    pub fn from_stored(stored: &[u8]) -> Result<Self, decode::Error> {
        minicbor::decode(stored)
    }
}

/// For parts that are rare or small, and so keep the field names that they have in JSON.
pub(crate) mod named {
    use super::*;

    pub fn encode<C, W: Write>(
        value: &impl Serialize,
        encoder: &mut Encoder<W>,
        _: &mut C,
    ) -> Result<(), encode::Error<W::Error>> {
        let mut serializer = minicbor_serde::Serializer::new(Sink(encoder.writer_mut()));
        value.serialize(&mut serializer).map_err(encode::Error::message)
    }

    pub fn decode<C, T: DeserializeOwned>(decoder: &mut Decoder, _: &mut C) -> Result<T, decode::Error> {
        let mut deserializer = minicbor_serde::Deserializer::from(decoder.clone());
        let value = T::deserialize(&mut deserializer).map_err(decode::Error::message)?;
        *decoder = deserializer.into_decoder();
        Ok(value)
    }
}

/// Gives any writer the kind of error that serde asks for.
struct Sink<W>(W);

impl<W: Write> Write for Sink<W> {
    type Error = std::fmt::Error;

    fn write_all(&mut self, bytes: &[u8]) -> Result<(), Self::Error> {
        self.0.write_all(bytes).map_err(|_| std::fmt::Error)
    }
}
