//! Reads a `multipart/form-data` body, in which files and skills are uploaded.

use memchr::memmem;
use serde_json::{Map, Value};

use crate::agent::service::Upload;

/// Its plain fields as an object, and its files. `None` if it is malformed.
pub(crate) fn parse(content_type: &str, body: &[u8]) -> Option<(Value, Vec<Upload>)> {
    let body = [b"\r\n", body].concat();
    let border = format!("\r\n--{}", parameter(content_type, "boundary")?);
    let borders: Vec<_> = memmem::find_iter(&body, &border).collect();
    let (mut fields, mut uploads) = (Map::new(), Vec::new());
    for pair in borders.windows(2) {
        let part = body[pair[0] + border.len()..pair[1]].strip_prefix(b"\r\n")?;
        let mut headers = [httparse::EMPTY_HEADER; 16];
        let httparse::Status::Complete((length, headers)) =
            httparse::parse_headers(part, &mut headers).ok()?
        else {
            return None;
        };
        let header = |name: &str| {
            let found = headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
            found.map(|header| String::from_utf8_lossy(header.value).into_owned())
        };
        let disposition = header("content-disposition")?;
        let content = part[length..].to_vec();
        match parameter(&disposition, "filename").map(str::to_owned) {
            Some(filename) => {
                uploads.push(Upload { filename, media_type: header("content-type"), content })
            }
            None => {
                fields.insert(
                    parameter(&disposition, "name")?.to_owned(),
                    String::from_utf8_lossy(&content).into(),
                );
            }
        }
    }
    Some((fields.into(), uploads))
}

fn parameter<'a>(header: &'a str, name: &str) -> Option<&'a str> {
    let value =
        header.split(';').find_map(|part| part.trim().strip_prefix(name)?.strip_prefix('='))?;
    Some(value.trim_matches('"'))
}
