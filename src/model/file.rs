//! A file that a model is given, or that it wrote.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct File {
    pub name: String,
    #[serde(rename = "base64", with = "as_base64")]
    pub bytes: Vec<u8>,
}

impl File {
    pub fn text(&self) -> Option<&str> {
        str::from_utf8(&self.bytes)
            .ok()
            .filter(|text| !text.contains('\0'))
    }

    /// The media type, if it is a picture that models can see.
    pub fn image_type(&self) -> Option<&'static str> {
        if self.bytes.starts_with(b"\x89PNG") {
            Some("image/png")
        } else if self.bytes.starts_with(b"\xff\xd8\xff") {
            Some("image/jpeg")
        } else {
            None
        }
    }

    pub fn data_url(&self) -> Option<String> {
        Some(format!(
            "data:{};base64,{}",
            self.image_type()?,
            BASE64_STANDARD.encode(&self.bytes)
        ))
    }
}

mod as_base64 {
    use super::*;

    pub fn serialize<S: serde::Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD
            .decode(String::deserialize(deserializer)?)
            .map_err(serde::de::Error::custom)
    }
}
