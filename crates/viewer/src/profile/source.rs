//! A function's cost beside its source text.

pub use proftrace_analysis::annotate::SourceListing as Listing;
use proftrace_analysis::annotate::SourceSearch;

use super::sums::Sums;

/// Lines without cost that are shown on either side of one with cost.
const CONTEXT_LINES: u32 = 8;
const NO_TEXT: &str = "this file holds no source text; export it with --source DIR to include that";

/// The page names a function and never a file, so only files that the profile names can be read.
pub fn listing(sums: &Sums, function: &str, sources: Option<&SourceSearch>) -> Listing {
    let mut listing = Listing::new(&sums.recording, &sums.costs, &sums.named(function), sources, CONTEXT_LINES);
    if sources.is_none() && !listing.files.is_empty() {
        listing.notes.push(NO_TEXT.to_owned());
    }
    listing
}
