//! Takes one patch out of a series, where the later ones do not build on it.

use std::collections::HashSet;

use super::patch::{Change, ChangeKind, Patch, Texts};

/// The other patches, changed so that they apply to `first` in turn. `None` if a later one touches
/// what the one at `place` wrote, or may need a file that it made.
pub fn without(first: &Texts, patches: &[Patch], place: usize) -> Option<Vec<Patch>> {
    let mut others = patches.to_vec();
    let unwanted = others.remove(place);
    // Each of its changes is moved past all later ones, where it can be left off.
    for mut change in unwanted.changes.into_iter().rev() {
        for later in others[place..]
            .iter_mut()
            .flat_map(|patch| &mut patch.changes)
        {
            swap(&mut change, later)?;
        }
    }
    has_only_known_lines(first, patches, &others).then_some(others)
}

/// Changes the two so that they do the same in the other order.
fn swap(earlier: &mut Change, later: &mut Change) -> Option<()> {
    if earlier.kind != ChangeKind::Edit {
        return None;
    }
    if earlier.file != later.file {
        return Some(());
    }
    if later.kind != ChangeKind::Edit {
        return None;
    }
    if later.at >= earlier.at + earlier.added.len() {
        later.at = later.at - earlier.added.len() + earlier.removed.len();
    } else if later.at + later.removed.len() <= earlier.at {
        earlier.at = earlier.at - later.removed.len() + later.added.len();
    } else {
        return None;
    }
    Some(())
}

/// Two edits of one line would leave a line that nobody wrote, and that no guard has seen.
fn has_only_known_lines(first: &Texts, patches: &[Patch], others: &[Patch]) -> bool {
    let lines_of = |texts: &Texts| -> Vec<String> {
        texts
            .values()
            .flatten()
            .flat_map(|text| text.lines())
            .map(str::to_owned)
            .collect()
    };
    let mut known: HashSet<String> = lines_of(first).into_iter().collect();
    let mut texts = first.clone();
    for patch in patches {
        patch.apply_to(&mut texts);
        known.extend(lines_of(&texts));
    }
    let mut texts = first.clone();
    for patch in others {
        patch.apply_to(&mut texts);
    }
    lines_of(&texts).iter().all(|line| known.contains(line))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(text: &str) -> Texts {
        Texts::from([("SKILL.md".into(), Some(text.into()))])
    }

    /// What is left of a series of texts without the step to the second.
    fn without_first_step(series: &[&str]) -> Option<String> {
        let step = |pair: &[&str]| Patch::between(&texts(pair[0]), &texts(pair[1]));
        let patches: Vec<Patch> = series.windows(2).map(step).collect();
        let mut result = texts(series[0]);
        for patch in without(&result, &patches, 0)? {
            patch.apply_to(&mut result);
        }
        result.remove("SKILL.md")?
    }

    #[test]
    fn later_edits_before_and_after_it_keep_their_places() {
        let series = [
            "a\nb\nc\nd\n",
            "a\nlonger\nc\nd\né\n",
            "0\na\nlonger\nd\né\n",
            "0\na\nlonger\nd\né\nf\n",
        ];
        assert_eq!(without_first_step(&series).unwrap(), "0\na\nb\nd\nf\n");
    }

    #[test]
    fn an_edit_that_a_later_one_rewrote_or_shares_a_line_with_stays() {
        assert_eq!(without_first_step(&["a\n", "a\nb\n", "a\nc\n"]), None);
        let word = |text, at, added: &str| Patch {
            changes: vec![Change::edit("SKILL.md", text, at..at + 1, added.into())],
        };
        let patches = [word("a b\n", 0, "x"), word("x b\n", 2, "y")];
        assert_eq!(without(&texts("a b\n"), &patches, 0), None);
    }
}
