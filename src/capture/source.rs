//! Bytes as they were saved, to UTF-8 text.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// A log that repeats one short frame for ever packs about 20 lines into a byte.
const MOST_LINES_PER_BYTE: u64 = 50;
const FREE_LINES: u64 = 1_000_000;

/// Undoes gzip, a byte order mark and UTF-16. Invalid UTF-8 passes, to be reported on its line.
pub(crate) fn decode<'a>(saved: impl Read + 'a) -> io::Result<impl Read + 'a> {
    let mut saved = BufReader::new(saved);
    let unpacked: Box<dyn Read + 'a> = match saved.fill_buf()?.starts_with(&GZIP_MAGIC) {
        true => Box::new(Unpacked { gzip: MultiGzDecoder::new(saved.take(u64::MAX)), lines: 0 }),
        false => Box::new(saved),
    };
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(unpacked))
}

/// Refuses a small file that unpacks to lines without end.
struct Unpacked<R> {
    /// `Take` counts the packed bytes.
    gzip: MultiGzDecoder<io::Take<R>>,
    lines: u64,
}

impl<R: BufRead> Read for Unpacked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.gzip.read(buffer)?;
        self.lines += memchr::memchr_iter(b'\n', &buffer[..length]).count() as u64;
        let packed = u64::MAX - self.gzip.get_ref().limit();
        if self.lines > FREE_LINES.max(packed.saturating_mul(MOST_LINES_PER_BYTE)) {
            return Err(io::Error::other(format!(
                "it unpacks to over {MOST_LINES_PER_BYTE} lines for each of its bytes, which is the limit for gzip"
            )));
        }
        Ok(length)
    }
}
