//! Finds the name that a misspelt one stands for.

/// Comparing takes time in the square of the length.
const LONGEST_COMPARED: usize = 128;

/// The name in `known` that is nearest to `written`, if any is near. Letter case does not count.
pub fn closest<'k>(written: &str, known: impl IntoIterator<Item = &'k str>) -> Option<&'k str> {
    let (written, length) = (written.to_lowercase(), written.chars().count());
    let most_edits = (length / 3).clamp(usize::from(length > 1), 3);
    let may_be_near =
        |name: &&str| name.len() <= LONGEST_COMPARED && name.chars().count().abs_diff(length) <= most_edits;
    let with_edits = |name: &'k str| (strsim::osa_distance(&written, &name.to_lowercase()), name);
    let (edits, nearest) = known.into_iter().filter(may_be_near).map(with_edits).min()?;
    (edits <= most_edits).then_some(nearest)
}

/// The styles of prompt that each audience gets unless another is preferred.
pub const OWN_STYLES: [&str; 2] = ["human", "agent"];

/// The style that was probably meant, if `style` is none of `declared` or vsm's own, but is near one.
pub fn meant_style<'k>(style: &str, declared: impl IntoIterator<Item = &'k str>) -> Option<&'k str> {
    let known: Vec<&str> = declared.into_iter().chain(OWN_STYLES).collect();
    closest(style, known.iter().copied()).filter(|_| !known.contains(&style))
}

#[cfg(test)]
mod tests {
    use super::closest;

    #[test]
    fn a_longer_name_may_have_more_slips() {
        let known = ["x", "to", "amount", "requests_per_minute"];
        let near =
            ["X", "ot", "amount", "AMUONT", "request_per_minit"].map(|written| closest(written, known));
        assert_eq!(near, ["x", "to", "amount", "amount", "requests_per_minute"].map(Some));
        assert_eq!(["y", "", "account_id", "requests"].map(|written| closest(written, known)), [None; 4]);
    }
}
