"""A trial: what does a fine-tuned pretrained transformer add to the tagger? The model card has the answer.

It is trained on the same mixture, with the tagger's own features added to its word pieces, and then scored on the held
documents alone, and averaged with the tagger wherever the tagger is unsure.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoModel, AutoTokenizer

from chartseal.text.tagger import Tagger
from chartseal.text.tagger.decode import OUTPUTS, softmax
from chartseal.text.tagger.features import TRAIT_ROWS, featurise
from chartseal.text.tagger.lexicon import FACTS, Lexicon
from chartseal.text.tagger.tokens import GAP, MARK, tokenise
from training import corpus, lists, mixture
from training.fit import label_tokens, token_loss

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
PIECES, ROWS = 64, 8


class Reader(nn.Module):
    def __init__(self, lexicon: Lexicon) -> None:
        super().__init__()
        self.lexicon, self.pieces = lexicon, AutoTokenizer.from_pretrained(ENCODER)
        self.encoder = AutoModel.from_pretrained(ENCODER, hidden_dropout_prob=0, attention_probs_dropout_prob=0)
        self.encoder.embeddings.word_embeddings.requires_grad_(False)
        width = self.encoder.config.hidden_size
        self.traits, self.facts = nn.Embedding(TRAIT_ROWS, width), nn.Linear(len(FACTS), width, bias=False)
        nn.init.zeros_(self.traits.weight)
        nn.init.zeros_(self.facts.weight)
        self.head = nn.Linear(width, OUTPUTS)

    def stream(self, documents: list[corpus.Document]) -> tuple[list[Tensor], np.ndarray, Tensor, Tensor]:
        """The inputs for each word piece, the token that it starts (or -1), and each token's labels."""
        tokens = tokenise([document.text for document in documents])
        features = featurise(tokens, [d.language for d in documents], self.lexicon, np.zeros(1, np.uint32))
        folded = tokens.folded.astype(np.uint32).tobytes().decode("utf-32-le")
        words = [folded[start:end] for start, end in zip(tokens.start, tokens.end, strict=True)]
        distinct = list(set(words))
        split = dict(zip(distinct, self.pieces(distinct, add_special_tokens=False)["input_ids"], strict=True))
        split["\0"] = [self.pieces.sep_token_id]
        at = np.flatnonzero((tokens.group != GAP) | (np.roll(tokens.group, 1) != GAP))
        pieces = [split[words[token]][:4] or [self.pieces.unk_token_id] for token in at]
        token = np.repeat(at, [len(each) for each in pieces])
        inputs = (np.concatenate(pieces), features.traits[features.trait[token]], features.facts[features.word[token]])
        labels, begins = map(torch.from_numpy, label_tokens(tokens, documents))
        return [*map(torch.from_numpy, inputs)], np.where(np.diff(token, prepend=-1), token, -1), labels, begins

    def forward(self, pieces: Tensor, traits: Tensor, facts: Tensor) -> Tensor:
        added = self.traits(traits).sum(2) + self.facts(facts / 8)
        return self.head(self.encoder(inputs_embeds=self.encoder.embeddings.word_embeddings(pieces) + added / 8)[0])


def fine_tune(reader: Reader, texts: mixture.Mixture, seconds: float) -> int:
    """Returns how many word pieces it had time for."""
    own = [weight for name, weight in reader.named_parameters() if not name.startswith("encoder")]
    groups = [{"params": reader.encoder.parameters(), "peak": 2e-4}, {"params": own, "peak": 2e-3}]
    optimiser = torch.optim.AdamW(groups, fused=True)
    began, steps, random = time.process_time(), 0, np.random.default_rng(0)
    while True:
        inputs, token, labels, begins = reader.stream([d for d in texts.round() if d.language == "en"])
        rows = random.permutation(np.arange(len(token) // PIECES * PIECES).reshape(-1, PIECES))
        rows = rows[((labels[token[rows]] > 1).sum(1) > 1).numpy() | (random.random(len(rows)) < 0.25)]
        for first in range(0, len(rows), ROWS):
            if (done := (time.process_time() - began) / seconds) >= 1:
                return steps * ROWS * PIECES
            steps += 1
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * min(done / 0.05, 1 - done)
            at = rows[first : first + ROWS]
            optimiser.zero_grad()
            # A piece that starts no token takes the last token's label, which is that of a gap: unknown.
            token_loss(reader(*(x[at] for x in inputs)), labels[token[at]], begins[token[at]]).mean().backward()
            nn.utils.clip_grad_norm_(reader.parameters(), 1.0)
            optimiser.step()


@torch.no_grad()
def compare(reader: Reader, tagger: Tagger, documents: list[corpus.Document]) -> None:
    """Prints the share of identifier words found when 3% of the other words are masked."""
    inputs, token, labels, _ = reader.stream(documents)
    tokens = tokenise([document.text for document in documents])
    _, ours, _ = tagger.read(tokens, ["en"] * len(documents), *tagger.settings.unsure)
    theirs = ours.copy()
    for first in range(0, len(token), PIECES // 2):
        window = slice(start := max(first - PIECES // 4, 0), start + PIECES)
        core = token[first : first + PIECES // 2]
        logits = reader(*(x[None, window] for x in inputs))[0, first - start :][: len(core)].numpy()
        theirs[core[core >= 0]] = logits[core >= 0]
    word = tokens.group != MARK
    inside, outside = word & (labels > 1).numpy(), word & (labels == 0).numpy()
    odds = [-np.log(1 / np.clip(1 - softmax(logits)[:, 0], 1e-6, 1 - 1e-6) - 1) for logits in (ours, theirs)]
    both = np.where(np.abs(odds[0]) < 4, 0.6 * odds[0] + 0.4 * odds[1], odds[0])
    for name, score in (("tagger", odds[0]), ("transformer", odds[1]), ("both where unsure", both)):
        print(f"{name:18} {(score[inside] > np.quantile(score[outside], 0.97)).mean():.4f} of {inside.sum()} words")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training.second_opinion", description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--work", type=Path, default=lists.HERE / "work", help="after `python -m training`")
    parser.add_argument("--stage", default="main", help="the tagger to compare with")
    parser.add_argument("--seconds", type=float, default=720, help="CPU time for fine-tuning")
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    reader, saved = Reader(Lexicon.load(args.work / args.stage)), args.work / "transformer.pt"
    if not saved.exists():
        texts = mixture.Mixture(args.data, lists.gather(args.data, args.work), reader.lexicon, {}, 0)
        print(f"Fine-tuned on {fine_tune(reader.train(), texts, args.seconds):,} word pieces.")
        torch.save(reader.state_dict(), saved)
    reader.load_state_dict(torch.load(saved))
    held = [document for document in corpus.written() if document.fold is not None and document.language == "en"]
    compare(reader.eval(), Tagger.load(args.work / args.stage), held)


if __name__ == "__main__":
    main()
