"""English and German word vectors, turned into one space and compressed to a few bytes a word."""

import re
from pathlib import Path

import numpy as np

from chartseal.text.tagger.lexicon import VECTOR_PARTS
from chartseal.text.tagger.tokens import GAP, tokenise

PART_WIDTH = 5
WORDS = {"en": 250_000, "de": 240_000}
PACKAGES = {"en": "en_core_web_lg", "de": "de_core_news_lg"}


def keys_of(words: list[str]) -> np.ndarray:
    """The key of each word, which must be a single token."""
    tokens = tokenise([" ".join(words).lower()])
    keys = tokens.key[tokens.group != GAP]
    assert len(keys) == len(words)
    return keys


def compress(models: Path, work: Path) -> dict[str, np.ndarray]:
    """Keys, their codes, the codebook, and the frequency rank of each word in each letter case."""
    cached = work / "vectors.npz"
    if not cached.exists():
        np.savez(cached, **_compress(models))
    return dict(np.load(cached))


def _read(models: Path, language: str) -> tuple[np.ndarray, np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    from spacy.vocab import Vocab

    vocab = Vocab().from_disk(next(models.glob(f"**/{PACKAGES[language]}-*/vocab")))
    entries = [(vocab.strings[key], row) for key, row in vocab.vectors.key2row.items()]
    rank = np.array([i for i, (word, _) in enumerate(entries) if re.fullmatch("[A-Za-zÀ-ÖØ-öø-ÿ]{1,30}", word)])
    words = [entries[i][0] for i in rank]
    keys = keys_of(words)
    cases = {}
    for case, test in (("small", str.islower), ("title", str.istitle), ("capitals", str.isupper)):
        chosen = np.array([test(word) for word in words])
        cases[f"{language}_{case}"] = np.stack([keys[chosen], rank[chosen]])
    first = np.sort(np.unique(keys, return_index=True)[1])[: WORDS[language]]
    vectors = np.asarray(vocab.vectors.data)[[entries[i][1] for i in rank[first]]]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
    return keys[first], rank[first], vectors - vectors[:60_000].mean(0), cases


def _compress(models: Path) -> dict[str, np.ndarray]:
    (en_keys, en_rank, en, en_cases), (de_keys, de_rank, de, de_cases) = (_read(models, code) for code in PACKAGES)
    # Words spelled alike are mostly names, places and loan words: enough to rotate one space onto the other.
    _, in_en, in_de = np.intersect1d(en_keys[2000:], de_keys[2000:], return_indices=True)
    left, _, right = np.linalg.svd(de[2000:][in_de].T @ en[2000:][in_en])
    de = de @ (left @ right) * (en.std() / de.std())

    keys, where = np.unique(np.concatenate([en_keys, de_keys]), return_inverse=True)
    vectors, weights = np.zeros((len(keys), en.shape[1]), np.float32), np.zeros((len(keys), 1), np.float32)
    for at, rank, table in ((where[: len(en)], en_rank, en), (where[len(en) :], de_rank, de)):
        weight = 1 / (rank[:, None] + 100.0)
        vectors[at] += weight * table
        weights[at] += weight
    vectors /= weights

    generator = np.random.default_rng(0)
    sample = generator.choice(len(keys), 30_000, replace=False, p=(p := weights[:, 0].astype(float) ** 0.4) / p.sum())
    width = VECTOR_PARTS * PART_WIDTH
    spread, axes = np.linalg.eigh(np.cov(vectors[sample].T))
    reduced = vectors @ (axes[:, -width:] / spread[-width:] ** 0.25).astype(np.float32)
    # Each part gets strong and weak axes alike.
    parts = (reduced / reduced[sample].std()).reshape(len(keys), PART_WIDTH, VECTOR_PARTS).transpose(2, 0, 1)
    books = np.stack([_centres(part[sample]) for part in parts])
    codes = [
        np.concatenate([_nearest(rows, book) for rows in np.array_split(part, 400)])
        for part, book in zip(parts, books, strict=True)
    ]
    return {"keys": keys, "codes": np.stack(codes, 1).astype(np.uint8), "codebook": books, **en_cases, **de_cases}


def _nearest(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return (rows @ centres.T - (centres**2).sum(1) / 2).argmax(1)


def _centres(rows: np.ndarray) -> np.ndarray:
    """Centre 0 stays at the origin, which is also what a word without a vector gets."""
    centres = rows[:256].copy()
    for _ in range(10):
        nearest = _nearest(rows, centres)
        sums = np.stack([np.bincount(nearest, column, 256) for column in rows.T], 1)
        centres = (sums / np.maximum(np.bincount(nearest, minlength=256), 1)[:, None]).astype(np.float32)
        centres[0] = 0
    return centres
