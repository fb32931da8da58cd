"""Find a Whisper model. Only a model that the user has named is ever downloaded."""

import os
import re
import sys
from pathlib import Path

from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

from chartseal.errors import InputError

VARIABLE = "CHARTSEAL_SPEECH_MODEL"

_UNNAMED = ("base", "small", "medium")
_SIZE = re.compile(r"(tiny|base|small|medium)(\.en)?|large-v[23](-turbo)?")
_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_FILES = ["*config.json", "tokenizer.json", "vocabulary.*", "model.bin", "model.safetensors"]


def locate(name: str = "") -> Path:
    """The folder of a model in CTranslate2's format. With no name, one that is already on this machine."""
    name = name or os.environ.get(VARIABLE, "")
    folder = _named(name) if name else next(filter(None, map(_on_this_machine, _UNNAMED)), None)
    if folder is None:
        raise InputError(
            "No speech model is on this machine, and none is downloaded unless you name it. Give `scrub` "
            f'--model base, or set model = "base" under [speech] in the policy, or set {VARIABLE}=base: '
            "that fetches openai/whisper-base (290 MB) from Hugging Face, once. A model's folder works too."
        )
    # Without this file, faster-whisper would fetch one by itself.
    if not _is_whole(folder):
        raise InputError(f"{folder}: a Whisper model needs tokenizer.json, and model.bin or model.safetensors.")
    if (folder / "model.bin").is_file():
        return folder
    from chartseal.sources.audio.convert import converted

    return converted(folder)


def _named(name: str) -> Path:
    """A folder, one that is built into an enclave's image, or a model on Hugging Face."""
    if Path(name).is_dir():
        return Path(name)
    if built_in := _built_in(name):
        return built_in
    if not (_SIZE.fullmatch(name) or _REPOSITORY.fullmatch(name)):
        raise InputError(
            f"{name}: not a speech model. Give a size (tiny, base, small, medium, large-v3, large-v3-turbo), "
            "a Hugging Face repository or a folder."
        )
    if found := _on_this_machine(name):
        return found
    repository = _repositories(name)[0]
    try:
        return Path(snapshot_download(repository, allow_patterns=_FILES))
    except (HfHubHTTPError, LocalEntryNotFoundError):
        raise InputError(f"{repository} could not be downloaded. Check the name, or give a model's folder.") from None


def _built_in(name: str) -> Path | None:
    return folder if _is_whole(folder := Path(sys.prefix, "models", name)) else None


def _on_this_machine(name: str) -> Path | None:
    if built_in := _built_in(name):
        return built_in
    for repository in _repositories(name):
        try:
            folder = Path(snapshot_download(repository, allow_patterns=_FILES, local_files_only=True))
        except LocalEntryNotFoundError:
            continue
        if _is_whole(folder):
            return folder
    return None


def _repositories(name: str) -> list[str]:
    """The publisher's own weights, then the copy that faster-whisper may have fetched for another program."""
    return [name] if "/" in name else [f"openai/whisper-{name}", f"Systran/faster-whisper-{name}"]


def _is_whole(folder: Path) -> bool:
    weights = (folder / "model.bin").is_file() or (folder / "model.safetensors").is_file()
    return weights and (folder / "tokenizer.json").is_file()
