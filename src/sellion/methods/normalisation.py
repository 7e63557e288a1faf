"""Adaptive symmetric score normalisation, or adaptive S-norm (Kenny 2010; Matějka et al. 2017). See docs/method.md."""

import numpy as np
import scipy

from sellion.model.parts import Thresholds

_TOP = 8  # the highest eighth of a cohort's scores count, and at least eight
_PRIOR_PEOPLE = 8  # a few people can't show a spread, so the model's own counts for this many
_DUPLICATES, _DUPLICATE_FMR = 3, 1e-7


def s_norm(thresholds: Thresholds, score: float, cohort: np.ndarray) -> float:
    """A pair's score, lowered if it stands out too little from the (2, N) scores of probe and reference against others.

    It works on normal scores, so that the result has the method's own thresholds.
    """
    # A few who match the reference very well are the same face under other names. Any more are look-alikes.
    likeliest = np.argsort(-cohort[1])[: min(_DUPLICATES, (cohort.shape[1] + 1) // 2)]
    cohort = np.delete(cohort, likeliest[cohort[1, likeliest] >= thresholds.threshold(_DUPLICATE_FMR)], 1)
    if not (count := cohort.shape[1]):
        return float(score)
    # Each side's mean and spread are those of the normal distribution that has the same top, rank by rank.
    top = np.arange(count)[-max(count // _TOP, _TOP) :]
    others, usual = (
        thresholds.normal_scores(np.sort(cohort)[:, top]),
        scipy.special.ndtri((top + 0.625) / (count + 0.25)),
    )
    ranks = usual - usual.mean()
    spreads = (others @ ranks + _PRIOR_PEOPLE) / (ranks @ ranks + _PRIOR_PEOPLE)
    means = others.mean(1) - spreads * usual.mean()
    standing = np.mean((thresholds.normal_scores(score) - means) / spreads)
    return min(float(score), float(thresholds.from_normal_scores(standing)))
