//! Reading a simulator's input file.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use crate::placement::Bytes;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read {}", .0.display())]
    Io(PathBuf, #[source] io::Error),
    #[error("{}: {}", .0.display(), .1)]
    File(PathBuf, String),
    #[error("{}:{}: {}", .0.display(), .1, .2)]
    Line(PathBuf, usize, String),
}

pub fn text_of(path: &Path, most: Bytes) -> Result<String, ReadError> {
    let text = File::open(path).and_then(|file| io::read_to_string(file.take(most.0 + 1)));
    match text.map_err(|error| ReadError::Io(path.into(), error))? {
        text if text.len() as u64 <= most.0 => Ok(text),
        _ => Err(ReadError::File(path.into(), format!("the limit is {} MiB", most.0 >> 20))),
    }
}
