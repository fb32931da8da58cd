"""The networks' input. Training calls this same code, so the two cannot drift apart."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from chartseal.text.tagger.lexicon import PHRASE_FLAGS, Lexicon, look_up
from chartseal.text.tagger.tokens import BREAK, CAPITAL, DIGIT, GAP, MARK, UNCASED, Array, Hasher, Tokens, word_pairs

LANGUAGES = ("en", "de", "es")
AFFIX_ROWS = 1 << 15

_PREFIXES = np.array([1, 2, 3, 4, 6])
_SUFFIXES = np.array([2, 3, 4, 6])
_LENGTH_BANDS = np.array([0, 0, 1, 2, 3, 3, 4])
_TWO_DIGIT_BANDS = np.searchsorted([1, 10, 13, 24, 32, 60, 90], np.arange(100), "right")
_SMALL, _TITLE, _CAPITALS, _UNCASED, _NUMBER, _MARK, _GAP = 0, 5, 10, 15, 20, 42, 43
_STYLES, _SPACINGS, _ELSEWHERE, _CHUNK_ROWS, _PHRASES = 5, 5, 8, 4096, 1 << len(PHRASE_FLAGS)
_TRAIT_SIZES = ((_GAP + 1) * _STYLES, _SPACINGS**2, (len(LANGUAGES) + 1) * _ELSEWHERE, _CHUNK_ROWS, _PHRASES**2)
_TRAIT_STARTS = np.cumsum([0, *_TRAIT_SIZES[:-1]])
TRAIT_ROWS = sum(_TRAIT_SIZES)
GAP_TRAIT = _GAP * _STYLES
_PACKED_GAP = np.ravel_multi_index((GAP_TRAIT, 0, 0, 0, 0), _TRAIT_SIZES)


class Features(NamedTuple):
    """The first four have a row for each distinct word, and the last two one for each token."""

    known: Array  #: the word's row in the vocabulary
    affixes: Array
    facts: Array
    codes: Array
    traits: Array  #: each distinct mix of shape, spacing, use elsewhere, unspaced chunk and listed phrases
    word: Array  #: which distinct word the token is
    trait: Array  #: which row of `traits` it has


def featurise(tokens: Tokens, languages: Sequence[str], lexicon: Lexicon, vocabulary: Array) -> Features:
    keys, word = np.unique(tokens.key, return_inverse=True)
    example = np.empty(len(keys), np.int64)
    example[word] = np.arange(len(word))

    shape = _shapes(tokens)
    spacing = _spacings(tokens)
    language = np.array([LANGUAGES.index(code) if code in LANGUAGES else len(LANGUAGES) for code in languages])
    parts = (
        shape * _STYLES + _styles(tokens, shape)[tokens.text],
        spacing[:-1] * _SPACINGS + spacing[1:],
        language[tokens.text] * _ELSEWHERE + _elsewhere(tokens, word, shape),
        _chunks(tokens, shape, spacing),
        _phrases(tokens, lexicon),
    )
    packed = np.where(tokens.group == GAP, _PACKED_GAP, np.ravel_multi_index(parts, _TRAIT_SIZES))
    distinct, trait = np.unique(packed, return_inverse=True)
    traits = np.stack(np.unravel_index(distinct, _TRAIT_SIZES), axis=1) + _TRAIT_STARTS
    affixes = _affixes(tokens.hasher, tokens.start[example, None], tokens.end[example, None])
    known, facts, codes = look_up(vocabulary, keys), lexicon.facts(keys), lexicon.vector_codes(keys)
    return Features(known, affixes, facts, codes, traits, word, trait)


def _affixes(hasher: Hasher, start: Array, end: Array) -> Array:
    inner = start + np.maximum(end - start - 3, 0) * np.array([1, 2, 3]) // 4
    hashes: Array = np.concatenate(
        [
            hasher(start, np.minimum(start + _PREFIXES, end)),
            hasher(np.maximum(end - _SUFFIXES, start), end) + 1,
            hasher(inner, np.minimum(inner + 3, end)) + 2,
            np.minimum(end - start, 20),
        ],
        axis=1,
    )
    return hashes % AFFIX_ROWS


def _shapes(tokens: Tokens) -> Array:
    """Case and length for words. For numbers, length and whether it could be a day, month, year or time."""
    length = tokens.end - tokens.start
    capitals = tokens.classes[tokens.start + np.minimum(length - 1, 1)] == CAPITAL
    shape = np.where(tokens.group == CAPITAL, np.where(capitals, _CAPITALS, _TITLE), _SMALL)
    shape[tokens.group == UNCASED] = _UNCASED
    shape += _LENGTH_BANDS.take(length, mode="clip")
    shape[tokens.group == MARK] = _MARK
    shape[tokens.group == GAP] = _GAP

    at = np.flatnonzero(tokens.group == DIGIT)
    digits = np.clip(tokens.folded[tokens.start[at, None] + np.arange(3)].astype(np.int64) - ord("0"), 0, 9)
    lead, size = digits[:, 0] * 10 + digits[:, 1], length[at]
    four = size == 4
    shape[at] = _NUMBER + np.select(
        [size == 2, four & (lead >= 19) & (lead <= 20), four & (lead < 24) & (digits[:, 2] < 6)],
        [12 + _TWO_DIGIT_BANDS[lead], 20, 21],
        np.minimum(size, 11),
    )
    return shape


def _spacings(tokens: Tokens) -> Array:
    """What lies before each token, and after the last: nothing, a space, more, a line break or an empty line."""
    breaks = np.flatnonzero(tokens.classes == BREAK)
    lines = np.bincount(np.searchsorted(tokens.start, breaks), minlength=len(tokens.start) + 1)
    width = np.concatenate([[0], tokens.start[1:] - tokens.end[:-1], [0]])
    spacing = np.where(lines > 0, np.minimum(lines, 2) + 2, np.minimum(width, 2))
    gaps = np.flatnonzero(tokens.group == GAP)
    spacing[gaps] = spacing[gaps + 1] = _SPACINGS - 1
    return spacing


def _styles(tokens: Tokens, shape: Array) -> Array:
    """How far each text uses capitals, since a small letter means little where every letter is small."""
    count = len(tokens.origins)
    words = np.bincount(tokens.text[shape < _UNCASED], minlength=count)
    capitalised = np.bincount(tokens.text[tokens.group == CAPITAL], minlength=count)
    return np.searchsorted([0.005, 0.07, 0.75, 0.97], capitalised / np.maximum(words, 1))


def _elsewhere(tokens: Tokens, word: Array, shape: Array) -> Array:
    """Whether the same text also has this word in small letters, in title case and in capitals."""
    at = np.flatnonzero(shape < _UNCASED)
    _, same = np.unique(tokens.text[at] * len(word) + word[at], return_inverse=True)
    case = shape[at] // _TITLE
    counts = np.bincount(same * 3 + case, minlength=3 * len(at)).reshape(-1, 3)[same]
    result = np.zeros(len(word), np.int64)
    result[at] = (counts > (case[:, None] == np.arange(3))) @ np.array([1, 2, 4])
    return result


def _chunks(tokens: Tokens, shape: Array, spacing: Array) -> Array:
    """The outline of the unspaced run around a token that has digits in it, such as 99/99/9999."""
    outline = np.where(tokens.group == DIGIT, np.minimum(tokens.end - tokens.start, 9), 10)
    outline = np.where(shape == _MARK, tokens.folded[tokens.start], outline)
    edges = np.flatnonzero(spacing)
    hashes = Hasher(outline)(edges[:-1], edges[1:]) % (_CHUNK_ROWS - 1) + 1
    has_digit = np.add.reduceat(tokens.group == DIGIT, edges[:-1]) > 0
    return np.repeat(hashes * has_digit, np.diff(edges))


def _phrases(tokens: Tokens, lexicon: Lexicon) -> Array:
    first, second, keys = word_pairs(tokens)
    flags = lexicon.phrase_flags(keys)
    result = np.zeros(len(tokens.key), np.int64)
    result[first] = flags * _PHRASES
    result[second] += flags
    return result
