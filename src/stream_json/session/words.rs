//! A prompt's text, in a form small enough to keep for every prompt and still find inside another.

/// A shorter text, such as "yes", turns up inside others by chance.
const SHORTEST: usize = 12;
const BASE: u64 = 0x9e37_79b9_7f4a_7c15;

/// Its length and a rolling hash, so that a search takes linear time.
#[derive(Clone, Copy)]
pub(crate) struct Words {
    length: usize,
    hash: u64,
}

fn roll(hash: u64, byte: &u8) -> u64 {
    hash.wrapping_mul(BASE).wrapping_add((*byte).into())
}

impl Words {
    pub(super) fn of(text: &str) -> Option<Self> {
        let text = text.trim().as_bytes();
        (text.len() >= SHORTEST)
            .then(|| Self { length: text.len(), hash: text.iter().fold(0, roll) })
    }

    pub(crate) fn are_in(self, text: &str) -> bool {
        let Some((head, rest)) = text.as_bytes().split_at_checked(self.length) else {
            return false;
        };
        let mut hash = head.iter().fold(0, roll);
        let weight = BASE.wrapping_pow(self.length as u32);
        hash == self.hash
            || rest.iter().zip(text.bytes()).any(|(entering, leaving)| {
                hash = roll(hash, entering).wrapping_sub(weight.wrapping_mul(leaving.into()));
                hash == self.hash
            })
    }
}

#[test]
fn words_are_found_anywhere_in_a_longer_text() {
    let words = Words::of(" List the files.\n").unwrap();
    assert!(
        ["List the files.", "Så: List the files. Now.", "\nList the files."]
            .iter()
            .all(|text| words.are_in(text))
    );
    assert!(
        !words.are_in("List the filez. Now.")
            && !words.are_in("List")
            && Words::of("yes").is_none()
    );
}
