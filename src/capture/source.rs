//! Bytes as they were saved, to UTF-8 text.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// A log that repeats one short frame for ever packs about 20 lines into a byte.
const MOST_LINES_PER_BYTE: u64 = 50;
const FREE_LINES: u64 = 1_000_000;

/// Undoes gzip, a byte order mark and UTF-16. Invalid UTF-8 passes, to be reported on its line.
pub(crate) fn decode(saved: impl Read) -> io::Result<impl Read> {
    let mut saved = BufReader::new(saved);
    let unpacked = if saved.fill_buf()?.starts_with(&GZIP_MAGIC) {
        Unpacked::Gzip(Box::new(MultiGzDecoder::new(saved.take(u64::MAX))), 0)
    } else {
        Unpacked::Plain(saved)
    };
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(unpacked))
}

enum Unpacked<R> {
    Plain(R),
    /// With its lines so far, to refuse a small file that has no end of them. `Take` counts its bytes.
    Gzip(Box<MultiGzDecoder<io::Take<R>>>, u64),
}

impl<R: BufRead> Read for Unpacked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (gzip, lines) = match self {
            Self::Plain(saved) => return saved.read(buffer),
            Self::Gzip(gzip, lines) => (gzip, lines),
        };
        let length = gzip.read(buffer)?;
        *lines += memchr::memchr_iter(b'\n', &buffer[..length]).count() as u64;
        let packed = u64::MAX - gzip.get_ref().limit();
        if *lines > FREE_LINES.max(packed.saturating_mul(MOST_LINES_PER_BYTE)) {
            return Err(io::Error::other(format!(
                "it unpacks to over {MOST_LINES_PER_BYTE} lines for each of its bytes, which is the limit for gzip"
            )));
        }
        Ok(length)
    }
}
