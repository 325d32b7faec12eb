//! A three-way merge of texts.

use anyhow::Result;
use git2::MergeFileInput;

/// `ours` with the changes from `base` to `theirs`, or `None` if they conflict. The line ends are
/// those of `ours`.
pub fn three_way(base: &str, ours: &str, theirs: &str) -> Result<Option<String>> {
    let only_crlf = |text: &str| text.matches("\r\n").count() == text.matches('\n').count();
    let like_ours = |text: &str| match (only_crlf(base), only_crlf(ours)) {
        (false, true) => text.replace("\r\n", "\n").replace('\n', "\r\n"),
        (true, false) => text.replace("\r\n", "\n"),
        _ => text.to_owned(),
    };
    let texts = [like_ours(base), ours.to_owned(), like_ours(theirs)];
    let [base, ours, theirs] = texts.each_ref().map(|text| {
        let mut input = MergeFileInput::new();
        input.content(text.as_bytes());
        input
    });
    let merged = git2::merge_file(&base, &ours, &theirs, None)?;
    Ok(merged
        .is_automergeable()
        .then(|| String::from_utf8(merged.content().to_vec()))
        .transpose()?)
}
