//! Reads a response's body, up to a limit.

use reqwest::Response;

use crate::file_io::MEGABYTE;

/// Room for the largest answer, with its reasoning and JSON's escapes.
const MAX_BODY_MB: u64 = 32;
const MAX_ERROR_BYTES: u64 = 64 * 1024;

#[derive(Debug, thiserror::Error)]
#[error("the response is over the limit of {MAX_BODY_MB} MB")]
pub struct TooLarge;

/// The whole body. Reading stops as soon as it is too large.
pub async fn whole(response: Response) -> reqwest::Result<Result<Vec<u8>, TooLarge>> {
    let limit = MAX_BODY_MB * MEGABYTE;
    if response.content_length() > Some(limit) {
        return Ok(Err(TooLarge));
    }
    let bytes = read_past(response, limit).await?;
    if bytes.len() as u64 > limit {
        return Ok(Err(TooLarge));
    }
    Ok(Ok(bytes))
}

/// As much of an error's body as is needed to tell its cause.
pub async fn start_of(response: Response) -> String {
    let bytes = read_past(response, MAX_ERROR_BYTES).await;
    String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
}

/// Reads to the end, or until there are more than `limit` bytes.
async fn read_past(mut response: Response, limit: u64) -> reqwest::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while bytes.len() as u64 <= limit {
        match response.chunk().await? {
            Some(chunk) => bytes.extend_from_slice(&chunk),
            None => break,
        }
    }
    Ok(bytes)
}
