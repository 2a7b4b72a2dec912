//! Seeded mutations of valid inputs, for the tests of parsers. `FUZZ_ROUNDS` says how many.

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_pcg::Pcg64;

const ROUNDS: usize = 2000;
const PIECES: &str = "0|-1|1e308|1e-400|0.5|4294967295|18446744073709551615|340282366920938463463374607431768211456|\
    null|true|[]|{}|[[1]]|\"\"|\"|\\|\\u0000|\\ud800|,|;|:|@|=|/|.| |\t|\n|\r|\n\n|é|𝄞|\u{feff}|[|]|{|}";

/// Each is one of the samples with a few edits.
pub fn bytes<S: AsRef<[u8]>>(samples: &[S]) -> impl Iterator<Item = Vec<u8>> {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(ROUNDS, |rounds| rounds.parse().unwrap());
    let (mut rng, pieces) = (Pcg64::seed_from_u64(0), Vec::from_iter(PIECES.split('|')));
    (0..rounds).map(move |_| {
        let mut input = samples.choose(&mut rng).unwrap().as_ref().to_vec();
        for _ in 0..rng.random_range(1..4) {
            let (start, other) = (rng.random_range(0..=input.len()), samples.choose(&mut rng).unwrap().as_ref());
            let length = match rng.random_range(0..8) {
                0 => input.len() - start,
                1..3 => rng.random_range(0..12).min(input.len() - start),
                // A whole number or word, which most often leaves the syntax intact.
                _ => input[start..].iter().take_while(|byte| byte.is_ascii_alphanumeric()).count(),
            };
            let new = match rng.random_range(0..6) {
                0 => Vec::new(),
                1 => vec![rng.random()],
                2 => {
                    other.iter().skip(rng.random_range(0..other.len())).take(rng.random_range(0..60)).copied().collect()
                }
                _ => pieces.choose(&mut rng).unwrap().as_bytes().into(),
            };
            input.splice(start..start + length, new);
        }
        input
    })
}

pub fn texts<S: AsRef<[u8]>>(samples: &[S]) -> impl Iterator<Item = String> {
    bytes(samples).map(|input| String::from_utf8_lossy(&input).into_owned())
}

/// Shows `read` each as a file, and returns how many of them it takes.
pub fn files<S: AsRef<[u8]>, T, E: ToString>(samples: &[S], read: impl Fn(&std::path::Path) -> Result<T, E>) -> usize {
    let file = tempfile::NamedTempFile::new().unwrap();
    let is_taken = |input: &Vec<u8>| {
        std::fs::write(&file, input).unwrap();
        read(file.path()).inspect_err(|error| assert!(!error.to_string().is_empty())).is_ok()
    };
    bytes(samples).filter(is_taken).count()
}
