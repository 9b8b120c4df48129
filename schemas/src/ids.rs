//! Names of tenants and sessions, checked once at the edge, and the hashes made from them.

use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest, Sha256};

/// The longest session name, event id, call id or other name that a host chooses, in bytes.
pub const MAX_NAME_BYTES: usize = 200;

/// A customer of the deployment.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(extend("pattern" = "^[a-z0-9][a-z0-9-]{0,62}$"))]
pub struct TenantId(Arc<str>);

impl TryFrom<String> for TenantId {
    type Error = &'static str;

    fn try_from(id: String) -> Result<Self, Self::Error> {
        let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
        if (1..=63).contains(&id.len()) && !id.starts_with('-') && id.bytes().all(allowed) {
            return Ok(Self(id.into()));
        }
        Err("a tenant id is 1 to 63 lower-case letters, digits and hyphens, and does not start with a hyphen")
    }
}

/// One conversation with an agent, named by its host: 1 to 200 bytes of UTF-8 without control characters.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(extend("minLength" = 1, "maxLength" = MAX_NAME_BYTES))]
pub struct SessionId(Arc<str>);

impl TryFrom<String> for SessionId {
    type Error = &'static str;

    fn try_from(id: String) -> Result<Self, Self::Error> {
        if (1..=MAX_NAME_BYTES).contains(&id.len()) && !id.chars().any(char::is_control) {
            return Ok(Self(id.into()));
        }
        Err("a session id is 1 to 200 bytes of UTF-8 without control characters")
    }
}

macro_rules! checked_name {
    ($($name:ident),*) => {$(
        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl std::str::FromStr for $name {
            type Err = &'static str;

            fn from_str(id: &str) -> Result<Self, Self::Err> {
                id.to_owned().try_into()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    )*};
}
checked_name!(TenantId, SessionId);

/// 128 bits of a cryptographic hash, written as 32 hex digits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, minicbor::Encode, minicbor::Decode)]
#[cbor(transparent)]
pub struct Hash(#[cbor(n(0), with = "minicbor::bytes")] pub [u8; 16]);

impl Hash {
    /// Hashes the parts with their lengths, so that no two lists collide.
    pub fn of<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> Self {
        let mut hasher = blake3::Hasher::new();
        for part in parts {
            hasher.update(&(part.as_ref().len() as u64).to_le_bytes()).update(part.as_ref());
        }
        Self::prefix(hasher.finalize().as_bytes())
    }

    fn prefix(hash: &[u8; 32]) -> Self {
        Self(std::array::from_fn(|index| hash[index]))
    }

    fn with_hex<T>(&self, use_hex: impl FnOnce(&str) -> T) -> T {
        let mut digits = [0; 32];
        hex::encode_to_slice(self.0, &mut digits).expect("two digits a byte");
        use_hex(str::from_utf8(&digits).expect("hex is ASCII"))
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.with_hex(|digits| f.write_str(digits))
    }
}

impl std::str::FromStr for Hash {
    type Err = hex::FromHexError;

    fn from_str(digits: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(digits).map(Self)
    }
}

impl Serialize for Hash {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.with_hex(|digits| serializer.serialize_str(digits))
    }
}

impl<'de> Deserialize<'de> for Hash {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

/// How many shards there are. It never changes, so a sender needs no knowledge of the partitions.
pub const SHARDS: usize = 256;

/// The first 16 bytes of SHA-256 over `<tenant>/<session>`. Rows and subjects use it in place of the names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SessionKey(pub Hash);

impl SessionKey {
    pub fn of(tenant: &TenantId, session: &SessionId) -> Self {
        let digest =
            Sha256::new().chain_update(tenant.as_str()).chain_update("/").chain_update(session.as_str()).finalize();
        Self(Hash::prefix(&digest.into()))
    }

    /// A partition is a range of shards.
    pub fn shard(self) -> u8 {
        self.0.0[0]
    }
}

impl fmt::Display for SessionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
