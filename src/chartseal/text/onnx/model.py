"""A token classifier under ONNX Runtime. Every token of every text is read, or the call fails."""

import os
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from chartseal.errors import ChartsealError, InputError
from chartseal.text.execution import OnnxExecutionControl
from chartseal.text.onnx import decode, folder
from chartseal.text.onnx.windows import Window, batches, windows
from chartseal.text.tagger.graphs import onnx_runtime

if TYPE_CHECKING:
    from tokenizers import Tokenizer

_INPUT_TYPES = {"tensor(int64)": np.int64, "tensor(int32)": np.int32, "tensor(float)": np.float32}


class InferenceError(ChartsealError):
    """The model could not give a trustworthy answer. Check the export, or raise the named budget."""


class OnnxPrediction(NamedTuple):
    entities: tuple[decode.OnnxEntity, ...]
    token_count: int
    processed_tokens: int
    window_count: int

    @property
    def complete(self) -> bool:
        return self.processed_tokens == self.token_count


class OnnxModel:
    """Make one with `from_pretrained`. Several threads may share it."""

    def __init__(self, files: folder.ModelFiles, session: Any, tokenizer: "Tokenizer") -> None:
        self.files, self.session, self._tokenizer = files, session, tokenizer
        self.variant, self.id2label = files.variant, files.id2label
        self._labels = [decode.split_label(label) for label in files.id2label.values()]
        self._inputs = {given.name: _INPUT_TYPES.get(given.type) for given in session.get_inputs()}
        known = {"input_ids", "attention_mask", "token_type_ids"}
        if "input_ids" not in self._inputs or not self._inputs.keys() <= known or None in self._inputs.values():
            raise InputError(f"{files.graph}: a token classifier's graph takes only {', '.join(sorted(known))}.")
        outputs = [output.name for output in session.get_outputs()]
        self._output = "logits" if "logits" in outputs else outputs[0]
        # A saved tokenizer may truncate by default, and `[SEP]` in a note is text like any other.
        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.encode_special_tokens = True
        probe = tokenizer.encode("a")
        content = [place for place, sequence in enumerate(probe.sequence_ids) if sequence is not None]
        self._prefix, self._suffix = probe.ids[: content[0]], probe.ids[content[-1] + 1 :]

    @classmethod
    def from_pretrained(
        cls,
        path: str | os.PathLike[str],
        *,
        variant: str = "auto",
        providers: Sequence[str] = ("CPUExecutionProvider",),
        threads: int | None = None,
    ) -> Self:
        """`variant` is `fp32`, `fp16` or `int8`. `auto` takes int8 where there is one, so name the one you measured."""
        files = folder.locate(Path(path).absolute(), variant)
        from tokenizers import Tokenizer

        onnxruntime = onnx_runtime()
        # ONNX Runtime would fall back to the CPU in silence. The Azure provider would send the text to a server.
        available = [name for name in onnxruntime.get_available_providers() if name != "AzureExecutionProvider"]
        if isinstance(providers, str) or not providers or not set(providers) <= set(available):
            raise InputError(f"The execution providers must be a list out of: {', '.join(available)}.")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        options.log_severity_level = 4
        try:
            tokenizer = Tokenizer.from_file(str(files.tokenizer))
            session = onnxruntime.InferenceSession(str(files.graph), options, list(providers))
        except Exception as error:  # Neither library has a base class for its errors.
            raise InputError(f"{files.graph.parent}: the model cannot be loaded ({error}).") from None
        if session.get_providers()[0] != providers[0]:
            raise InputError(f"{providers[0]} could not start. Check its drivers, or choose another provider.")
        return cls(files, session, tokenizer)

    @cached_property
    def identity(self) -> str:
        return self.files.digest()

    def predict_batch(self, texts: Sequence[str], **options: Any) -> list[list[decode.OnnxEntity]]:
        """The entities of `predict_batch_detailed`, which takes the same options."""
        return [list(prediction.entities) for prediction in self.predict_batch_detailed(texts, **options)]

    def predict_batch_detailed(
        self,
        texts: Sequence[str],
        *,
        threshold: float = 0.0,
        sensitivity: float | None = None,
        wanted: Collection[str] = (),
        max_length: int | None = None,
        stride: int | None = None,
        batch_size: int = 8,
        max_batch_tokens: int = 4096,
        max_windows: int = 100_000,
        execution_control: OnnxExecutionControl | None = None,
    ) -> list[OnnxPrediction]:
        """`max_length` is the size of a window and `stride` the overlap of two, in tokens.

        A token takes its likeliest label, and entities that score under `threshold` are left out. With `sensitivity`,
        a token is part of an entity as soon as the chance of that reaches this value, and that chance is its score.
        Where the `wanted` labels reach it by themselves, the likeliest of them wins over any other.
        """
        control = execution_control or OnnxExecutionControl()
        control.check()
        specials = len(self._prefix) + len(self._suffix)
        length = min(self.files.max_length, max_batch_tokens) if max_length is None else max_length
        size = length - specials
        overlap = size // 4 if stride is None else stride
        if not 0 <= overlap < size or length > min(self.files.max_length, max_batch_tokens) or batch_size < 1:
            raise InputError(
                f"max_length must be over {specials} and within both {self.files.max_length} and max_batch_tokens, "
                "stride must be smaller than a window, and batch_size must be 1 or more."
            )
        # Without a mask, padding would change the answers.
        batch_size = batch_size if "attention_mask" in self._inputs else 1
        ids, offsets = self._encode(texts)
        cut = [list(windows(text, len(tokens), size, overlap)) for text, tokens in enumerate(ids)]
        if sum(map(len, cut)) > max_windows:
            raise InferenceError(f"The texts need more than {max_windows} windows. Pass fewer, or raise max_windows.")
        chosen = [np.full(len(tokens), -1) for tokens in ids]
        scores = [np.zeros(len(tokens), np.float32) for tokens in ids]
        for batch in batches((window for own in cut for window in own), specials, batch_size, max_batch_tokens):
            labels, chances = self._choose(self._logits(batch, ids, control), sensitivity, wanted)
            for row, (text, start, _, keep_from, keep_to) in enumerate(batch):
                kept = slice(len(self._prefix) + keep_from - start, len(self._prefix) + keep_to - start)
                chosen[text][keep_from:keep_to], scores[text][keep_from:keep_to] = labels[row, kept], chances[row, kept]
        predictions = []
        for source, spans, label_ids, score, own in zip(texts, offsets, chosen, scores, cut, strict=True):
            if (processed := int((label_ids >= 0).sum())) != len(label_ids):
                raise InferenceError("Some tokens were in no window.")
            found = decode.entities(source, spans, [self._labels[label] for label in label_ids], score.tolist())
            confident = tuple(entity for entity in found if entity.score >= threshold)
            predictions.append(OnnxPrediction(confident, len(label_ids), processed, len(own)))
        control.check()
        return predictions

    def _encode(self, texts: Sequence[str]) -> tuple[list[list[int]], list[list[tuple[int, int]]]]:
        if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
            raise InputError("predict_batch takes a list of strings.")
        try:
            encodings = [self._tokenizer.encode(text, add_special_tokens=False) for text in texts]
        except Exception:  # The tokenizer's message may quote the text.
            raise InferenceError("The tokenizer could not read a text. Check that it is valid Unicode.") from None
        offsets = [encoding.offsets for encoding in encodings]
        for text, spans in zip(texts, offsets, strict=True):
            starts, ends = np.array(spans, np.int64).reshape(-1, 2).T
            if (starts > ends).any() or (ends > len(text)).any() or (np.diff(ends) < 0).any():
                raise InferenceError("The tokenizer gave offsets that do not fit the text.")
        return [encoding.ids for encoding in encodings], offsets

    def _logits(self, batch: list[Window], ids: list[list[int]], control: OnnxExecutionControl) -> NDArray[np.float32]:
        rows = [self._prefix + ids[window.text][window.start : window.end] + self._suffix for window in batch]
        tokens = np.full((len(rows), max(map(len, rows))), self.files.pad_id)
        mask = np.zeros_like(tokens)
        for place, row in enumerate(rows):
            tokens[place, : len(row)], mask[place, : len(row)] = row, 1
        arrays = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(tokens)}
        feed = {name: arrays[name].astype(kind) for name, kind in self._inputs.items()}
        run_options = onnx_runtime().RunOptions()
        run_options.log_severity_level = 4
        with control.watching(run_options):
            try:
                logits = np.asarray(self.session.run([self._output], feed, run_options)[0], np.float32)
            except Exception as error:  # Its message may quote token ids.
                raise InferenceError(f"ONNX Runtime failed ({type(error).__name__}). Check the export.") from None
        if logits.shape != (*tokens.shape, len(self._labels)):
            raise InferenceError(
                f"The model's output has shape {logits.shape}, not one score for each token and label."
            )
        logits = np.where(mask[..., None] == 1, logits, np.float32(0))
        if not np.isfinite(logits).all():
            raise InferenceError("The model's output is not finite. Try its fp32 graph.")
        return logits

    def _choose(
        self, logits: NDArray[np.float32], sensitivity: float | None, wanted: Collection[str]
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        chances = np.exp(logits - logits.max(-1, keepdims=True))
        chances /= chances.sum(-1, keepdims=True)
        if sensitivity is None:
            return chances.argmax(-1), chances.max(-1)
        labels, scores = chances.argmax(-1), chances.max(-1)
        for counted in ([bool(name) for _, name in self._labels], [name in wanted for _, name in self._labels]):
            inside = chances * np.array(counted)
            reached = (total := inside.sum(-1)) >= sensitivity
            labels, scores = np.where(reached, inside.argmax(-1), labels), np.where(reached, total, scores)
        return labels, scores
