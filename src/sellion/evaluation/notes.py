"""What a reader of the figures must know of the run as a whole."""

from collections.abc import Iterator, Mapping

import numpy as np

from sellion.evaluation.listing import Listing, some
from sellion.evaluation.results import MethodResult, percent
from sellion.evaluation.split import labelled_split


def split_notes(listing: Listing) -> Iterator[str]:
    if not (sides := labelled_split(listing)):
        if any("split" in entry.conditions for entry in listing.entries):
            yield "The split column lacks the label dev or eval, so the HTER is from random halves of the people."
        return
    if neither := len(listing) - sum(map(len, sides)):
        yield f"{neither} scans are in neither split, but count in the other figures; the role train leaves a scan out."
    shared = np.intersect1d(*(listing.people[side] for side in sides))
    if names := sorted({listing.entries[scan].person for scan in np.flatnonzero(np.isin(listing.people, shared))}):
        yield f"The development and evaluation scans share people, which flatters the HTER: {some(names)}."


def method_notes(results: Mapping[str, MethodResult]) -> Iterator[str]:
    for name, result in results.items():
        if (seen := result.at_default) and seen.fmr.low > seen.stated_fmr:
            yield (
                f"At its default threshold, {name} matches {percent(seen.fmr.value)} of different people here, where"
                f" the model states {percent(seen.stated_fmr)}. Use a lower false match rate, or train on such people."
            )
        if result.identification and (lost := result.identification.not_enrolled):
            yield (
                f"Under {name}, {sum(lost.values())} of the probes lost their rank, since their person's gallery scan"
                f" failed: {some(list(lost))}."
            )
