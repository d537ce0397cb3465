//! Bytes as they were saved, to UTF-8 text.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Undoes gzip, a byte order mark and UTF-16. Invalid UTF-8 passes, to be reported on its line.
pub(crate) fn decode<'a>(saved: impl Read + 'a) -> io::Result<impl Read + 'a> {
    let mut saved = BufReader::new(saved);
    let unpacked: Box<dyn Read + 'a> = match saved.fill_buf()?.starts_with(&GZIP_MAGIC) {
        true => Box::new(MultiGzDecoder::new(saved)),
        false => Box::new(saved),
    };
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(unpacked))
}
