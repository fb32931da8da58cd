"""Two networks trained as one. The first reads every token; the second re-reads passages where the first is unsure."""

import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from chartseal.text.tagger.decode import OUTPUTS
from chartseal.text.tagger.features import AFFIX_ROWS, TRAIT_ROWS, Features
from chartseal.text.tagger.lexicon import FACTS
from training.quantise import quantise

EMBEDDING, WIDTH, RECURRENT, HIDDEN = 48, 96, 112, 128
DILATIONS = (1, 2, 4, 1)
DROPOUT = 0.18


def _drop_channels(rows: Tensor, training: bool) -> Tensor:
    """One mask for a whole row costs far less than one for each token."""
    if not training:
        return rows
    return rows * functional.dropout(rows.new_ones(rows.shape[0], 1, rows.shape[2]), DROPOUT)


class First(nn.Module):
    def __init__(self, words: int, codebook: np.ndarray) -> None:
        super().__init__()
        self.known = nn.Embedding(words + 1, EMBEDDING)
        self.affixes = nn.Embedding(AFFIX_ROWS, EMBEDDING)
        self.traits = nn.Embedding(TRAIT_ROWS, WIDTH)
        for table in (self.known, self.affixes, self.traits):
            nn.init.zeros_(table.weight)
        parts, centres, part_width = codebook.shape
        self.register_buffer("codebook", torch.tensor(codebook).reshape(-1, part_width))
        self.register_buffer("part_starts", torch.arange(parts) * centres)
        inputs = 2 * EMBEDDING + 2 * len(FACTS) + parts * part_width
        self.word = nn.Sequential(nn.Linear(inputs, 192), nn.ReLU(), nn.Linear(192, WIDTH))
        self.norm = nn.LayerNorm(WIDTH)
        self.convolutions = nn.ModuleList(nn.Linear(3 * WIDTH, WIDTH) for _ in DILATIONS)
        self.head = nn.Linear(WIDTH, OUTPUTS)

    def _summed(self, table: nn.Embedding, rows: Tensor) -> Tensor:
        if torch.onnx.is_in_onnx_export() or table.weight.dtype == torch.half:
            return sum(table(rows[..., column]).float() for column in range(int(rows.shape[-1])))
        return functional.embedding_bag(rows.flatten(0, -2), table.weight, mode="sum").unflatten(0, rows.shape[:-1])

    def forward(
        self, known: Tensor, affixes: Tensor, facts: Tensor, codes: Tensor, traits: Tensor, word: Tensor, trait: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`word` and `trait` come in rows of tokens."""
        learned = torch.cat([self.known(known).float(), self._summed(self.affixes, affixes) * 0.4], dim=1)
        vector = functional.embedding(codes.long() + self.part_starts, self.codebook).flatten(1)
        if self.training:  # What is learned about a word should hold for words like it.
            vector = vector + 0.35 * torch.randn_like(vector)
        levels = facts.float()
        described = [functional.dropout(learned, 0.25, self.training), levels / 5, levels.clamp(max=1), vector * 0.7]
        state = functional.embedding(word, self.word(torch.cat(described, dim=1)))
        if self.training:  # Some words must be judged by their context alone.
            state = state * (torch.rand(*word.shape, 1) > 0.04)
        state = state + functional.embedding(trait, self._summed(self.traits, traits))
        # Normalising each layer's input would take a quarter of the time that it takes to read a text.
        for convolution, step in zip(self.convolutions, DILATIONS, strict=True):
            read = _drop_channels(state, self.training)
            padded = functional.pad(read, (0, 0, step, step))
            state = state + convolution(torch.cat([padded[:, : -2 * step], read, padded[:, 2 * step :]], 2)).relu()
        state = self.norm(state)
        return state, self.head(state)


class Second(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lower = nn.LSTM(WIDTH, RECURRENT, bidirectional=True, batch_first=True)
        self.between = nn.Linear(2 * RECURRENT, WIDTH)
        self.upper = nn.LSTM(WIDTH, RECURRENT, bidirectional=True, batch_first=True)
        self.hidden = nn.Linear(2 * RECURRENT + WIDTH, HIDDEN)
        self.head = nn.Linear(HIDDEN, OUTPUTS)

    def forward(self, state: Tensor) -> Tensor:
        state = state + self.between(self.lower(_drop_channels(state, self.training))[0])
        both = torch.cat([state, self.upper(_drop_channels(state, self.training))[0]], dim=2)
        return self.head(self.hidden(_drop_channels(both, self.training)).relu())


class Network(nn.Module):
    def __init__(self, words: int, codebook: np.ndarray) -> None:
        super().__init__()
        self.first, self.second = First(words, codebook), Second()


def export(network: Network, example: Features, folder: Path) -> None:
    """Write both networks as ONNX. The large tables are stored at half precision, so this spoils `network`."""
    network.eval()
    network.first.known.half()
    network.first.affixes.half()
    network.first.traits.half()
    inputs = [torch.from_numpy(array) for array in example]
    inputs[-2:] = [array[None] for array in inputs[-2:]]
    ranges = _ranges(network.first, inputs)
    rows = {0: "rows", 1: "tokens"}
    sizes = [{0: "words"}] * 4 + [{0: "traits"}, rows, rows]
    graphs = {
        "first": (network.first, inputs, dict(zip(Features._fields, sizes, strict=True))),
        "second": (network.second, [torch.zeros(1, 8, WIDTH)], {"passages": rows}),
    }
    for name, (module, arguments, axes) in graphs.items():
        outputs = ["state", "logits"] if name == "first" else ["logits"]
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                module,
                tuple(arguments),
                folder / f"{name}.onnx",
                input_names=list(axes),
                output_names=outputs,
                dynamic_axes=axes | dict.fromkeys(outputs, rows),
                opset_version=17,
                dynamo=False,
            )
    quantise(folder / "first.onnx", ranges)


@torch.no_grad()
def _ranges(first: First, inputs: list[Tensor]) -> list[tuple[float, float]]:
    """The values between which each convolution's input nearly always lies."""
    seen: list[Tensor] = []
    hooks = [layer.register_forward_pre_hook(lambda _, read: seen.append(read[0])) for layer in first.convolutions]
    first(*inputs)
    for hook in hooks:
        hook.remove()
    return [tuple(np.quantile(read.numpy(), [0.00005, 0.99995])) for read in seen]
