"""What a gallery would decide: each person's scans merged, and scores normalised against the others enrolled."""

import numpy as np

from sellion.evaluation.intervals import proportion
from sellion.evaluation.listing import Listing
from sellion.evaluation.results import GalleryDecisions
from sellion.evaluation.scorers import Scorer, blocks
from sellion.methods.index import Index
from sellion.model.parts import LOWEST_FMR
from sellion.results import DEFAULT_FPIR, search_fmr


def through_gallery(listing: Listing, scorer: Scorer, fmr: float, seed: int) -> GalleryDecisions | None:
    """None for a method with no thresholds. A probe or a person with no template is rejected, and matches nobody."""
    enrolled = np.array([scan for scan in listing.gallery if scan not in scorer.failures], int)
    if scorer.templates is None or scorer.threshold is None or not len(enrolled) or not len(listing.probes):
        return None
    (recognizer, rows), probes = scorer.templates, listing.probes
    enrolled = enrolled[np.argsort(listing.people[enrolled], kind="stable")]
    index = Index(recognizer.method, recognizer.thresholds)
    index.put(listing.people[enrolled], rows[enrolled])
    strict = recognizer.threshold(max(search_fmr(len(index)), LOWEST_FMR))

    people, usable = listing.people[probes], ~np.isin(probes, list(scorer.failures))
    mated = np.isin(people, listing.people[listing.gallery])
    verified, named, misnamed, false_matches = np.zeros((4, len(probes)))
    for some in blocks(len(probes), len(index)):
        # Normalisation only lowers a score, so it is needed only where the bare one would do.
        hopeful = index.bare_scores(rows[probes[some]]) >= min(scorer.threshold, strict)
        for at in np.flatnonzero(usable[some] & hopeful.any(1)):
            probe, own = some.start + at, people[some.start + at]
            scores = index.verify_each(rows[probes[probe]], index.ids[hopeful[at]].tolist())
            verified[probe] = scores.get(own, -np.inf) >= scorer.threshold
            false_matches[probe] = sum(score >= scorer.threshold for other, score in scores.items() if other != own)
            named[probe] = scores.get(own, -np.inf) >= max(strict, *scores.values())
            if scores.keys() != {own}:
                misnamed[probe] = any(score >= strict for _, score in index.search(rows[probes[probe]], 1, without=own))

    # Where the data set has no strangers, each probe plays one, with its own person taken out of the gallery.
    strangers, claims = usable & (mated if mated.all() else ~mated), len(index) - np.isin(people, index.ids)
    compared = usable & (claims > 0)
    return GalleryDecisions(
        stated_fmr=fmr,
        fmr=proportion(false_matches[compared], people[compared], seed, claims[compared]),
        fnmr=proportion(1 - verified[mated], people[mated], seed),
        stated_fpir=DEFAULT_FPIR,
        fpir=proportion(misnamed[strangers], people[strangers], seed),
        fnir=proportion(1 - named[mated], people[mated], seed),
    )
