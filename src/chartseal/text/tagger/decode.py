"""From each token's probabilities to spans. In doubt, a span grows: half a name is a leak."""

from collections.abc import Collection

import numpy as np

from chartseal.text.tagger.tokens import GAP, MARK, Array, Tokens

_FAMILIES = (
    ("PAT", "DOC", "PER"),
    ("DATE", "DOB", "YEAR"),
    ("AGE",),
    ("ID", "PHONE", "EMAIL", "URL", "IP", "USER"),
    ("STREET", "ZIP", "CITY", "REGION", "COUNTRY", "PLACE", "HOSP", "WARD", "ORG"),
    ("JOB", "FAMILY"),
)
KINDS = tuple(kind for family in _FAMILIES for kind in family)
#: A network's outputs for a token: not an identifier, each kind, and whether an identifier begins here.
OUTPUTS = len(KINDS) + 2
#: A token next to an identifier joins it at this share of the threshold.
_GROWTH = 0.5
#: A span that may well be a name must not be called an employer, and kept, by a profile that keeps employers.
_WANTED_SHARE = 0.15
#: A text with this much doubt for each word gets its whole threshold, and the cleanest gets this share of it.
_MESSY, _CLEAN_SHARE = 0.016, 0.35
_FAMILY_OF = np.repeat(np.arange(len(_FAMILIES)), [len(family) for family in _FAMILIES])
_FAMILY_STARTS = np.flatnonzero(np.diff(_FAMILY_OF, prepend=-1))

Found = tuple[int, int, str, float]


def softmax(logits: Array) -> Array:
    """Over the classes, which are all outputs but the last."""
    powers = np.exp(logits[:, :-1] - logits[:, :-1].max(axis=1, keepdims=True))
    shares: Array = powers / powers.sum(axis=1, keepdims=True)
    return shares


def chance(logits: Array) -> Array:
    """That each token is an identifier of any kind. It is the same as `softmax` would give, in a third of the time."""
    odds = np.einsum("ij->i", np.exp(np.minimum(logits[:, 1:-1] - logits[:, :1], 30)))
    share: Array = odds / (1 + odds)
    return share


def tightened(tokens: Tokens, at: Array, logits: Array, thresholds: Array) -> Array:
    """Lower the threshold of a text that has a sure identifier and few doubtful words: masking those costs little."""
    score, count = chance(logits), len(thresholds)
    word = tokens.group < MARK
    text, score = tokens.text[at][word[at]], score[word[at]]
    doubt = np.bincount(text, score * (1 - score), count) - 0.25  # One doubtful word does not make a text messy.
    share = doubt / np.maximum(np.bincount(tokens.text[word], minlength=count), 1) / _MESSY
    identified = np.bincount(text, score > 0.9, count) > 0
    lowered: Array = thresholds * np.where(identified, np.clip(share, _CLEAN_SHARE, 1), 1)
    return lowered


def decode(
    tokens: Tokens, at: Array, logits: Array, thresholds: Array, wanted: Collection[str] = KINDS
) -> list[list[Found]]:
    """Each text's spans, given the logits of the tokens numbered `at` (ascending) and a threshold for each text."""
    found: list[list[Found]] = [[] for _ in thresholds]
    shares = softmax(logits)
    score, threshold = 1 - shares[:, 0], thresholds[tokens.text[at]]
    is_mark = tokens.group[at] == MARK
    near = (score >= threshold * _GROWTH) & (tokens.group[at] != GAP)
    if not near.any():
        return found
    begins = (logits[:, -1] > 0) & (score > 0.5)
    at, shares, score, threshold, is_mark, begins = (x[near] for x in (at, shares, score, threshold, is_mark, begins))

    apart = np.diff(at, prepend=-2) > 1
    run = np.cumsum(apart) - 1
    # A mark is never an identifier alone, and belongs to one at its edge only if it surely does.
    words = np.flatnonzero(~is_mark & np.isin(run, run[(score >= threshold) & ~is_mark]))
    if not len(words):
        return found
    part = np.cumsum(apart | begins)[words]
    firsts = np.flatnonzero(np.diff(part, prepend=0))
    first, last = words[firsts], words[np.append(firsts[1:], len(words)) - 1]
    sure_mark = np.append(is_mark & (score > 0.5), False)
    last += sure_mark[last + 1] & ~np.append(apart | begins, True)[last + 1]
    first -= sure_mark[first - 1] & ~(apart | begins)[first]

    votes = np.add.reduceat(shares[words, 1:], firsts)
    masked = votes * np.array([kind in wanted for kind in KINDS])
    votes = np.where((masked.sum(axis=1) >= _WANTED_SHARE * votes.sum(axis=1))[:, None], masked, votes)
    family = np.add.reduceat(votes, _FAMILY_STARTS, axis=1).argmax(axis=1)
    kinds = np.where(family[:, None] == _FAMILY_OF, votes, -1).argmax(axis=1)
    text = tokens.text[at[first]]
    columns = (text, tokens.start[at[first]] - tokens.origins[text], tokens.end[at[last]] - tokens.origins[text], kinds)
    scores = np.maximum.reduceat(score[words], firsts).astype(float).round(3)
    for number, start, end, kind, best in zip(*(x.tolist() for x in (*columns, scores)), strict=True):
        found[number].append((start, end, KINDS[kind], best))
    return found
