"""The image, as an OCI image layout. The same installation gives the same digest, and unpacking checks every blob."""

import hashlib
import io
import platform
import shutil
import tarfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

import msgspec

from chartseal.build.enclave.contents import ENVIRONMENT, HOME, PYTHON, Part, gather
from chartseal.errors import InputError, RefusedError
from chartseal.release import canonical, parse, pretty

BUILD_MANIFEST = "BUILD.json"

_MEDIA = "application/vnd.oci.image."
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


class Pinned(msgspec.Struct, frozen=True):
    """`sha256` is over the part's lines in the format of `sha256sum`, sorted by path in the image."""

    name: str
    version: str
    files: int
    sha256: str


class BuildManifest(msgspec.Struct, frozen=True):
    architecture: str
    extras: tuple[str, ...]
    parts: tuple[Pinned, ...]
    schema_version: Literal[1] = 1


class Image(msgspec.Struct, frozen=True):
    digest: str
    size: int
    manifest: BuildManifest


class _Descriptor(msgspec.Struct, rename="camel", omit_defaults=True):
    media_type: str
    digest: Annotated[str, msgspec.Meta(pattern=r"\Asha256:[0-9a-f]{64}\Z")]
    size: int
    annotations: dict[str, str] = {}


class _Index(msgspec.Struct, rename="camel"):
    manifests: tuple[_Descriptor]
    media_type: str = f"{_MEDIA}index.v1+json"
    schema_version: Literal[2] = 2


class _Manifest(msgspec.Struct, rename="camel"):
    config: _Descriptor
    layers: tuple[_Descriptor]
    media_type: str = f"{_MEDIA}manifest.v1+json"
    schema_version: Literal[2] = 2


def build_image(out: Path | str, *, extras: Sequence[str] = (), models: Sequence[str] = ()) -> Image:
    """Write the image to a new folder. Its build manifest lies inside it, and as a copy beside `index.json`."""
    out = Path(out)
    if out.exists():
        raise InputError(f"{out} exists, and an image is never overwritten. Choose a new folder.")
    parts = gather(extras, models)
    architecture = _ARCHITECTURES.get(platform.machine(), platform.machine())
    pinned = BuildManifest(architecture, tuple(sorted(set(extras))), tuple(map(_pin, parts)))
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=out.parent, prefix=f".{out.name}.") as scratch:
        staging = Path(scratch, "image")
        (staging / "blobs/sha256").mkdir(parents=True)
        (staging / BUILD_MANIFEST).write_bytes(pretty(pinned))
        files = {name: path for part in parts for name, path in part.files.items()}
        _write_layer(staging / "blob", files | {f"{HOME}/{BUILD_MANIFEST}": staging / BUILD_MANIFEST})
        layer = _keep_blob(staging, "layer.v1.tar")
        config = {
            "architecture": architecture,
            "os": "linux",
            "config": {
                "Entrypoint": [PYTHON, "-m", "chartseal"],
                "Env": [f"{name}={value}" for name, value in ENVIRONMENT.items()],
            },
            "rootfs": {"type": "layers", "diff_ids": [layer.digest]},
            "history": [{"created_by": "chartseal enclave build"}],
        }
        (staging / "blob").write_bytes(canonical(config))
        manifest = _Manifest(_keep_blob(staging, "config.v1+json"), (layer,))
        (staging / "blob").write_bytes(canonical(manifest))
        top = _keep_blob(staging, "manifest.v1+json")
        top.annotations = {"org.opencontainers.image.ref.name": "chartseal"}
        (staging / "index.json").write_bytes(pretty(_Index((top,))))
        (staging / "oci-layout").write_bytes(canonical({"imageLayoutVersion": "1.0.0"}))
        staging.rename(out)
    return Image(top.digest, layer.size, pinned)


def unpack(image: Path, root: Path) -> str:
    """Unpack an image that `build_image` made, and return its digest."""
    if not (image / "index.json").is_file():
        raise InputError(f"{image} is not an image. Make one with `chartseal enclave build`.")
    (top,) = parse((image / "index.json").read_bytes(), _Index, image / "index.json").manifests
    manifest = parse(_blob(image, top).read_bytes(), _Manifest, image)
    _blob(image, manifest.config)
    try:
        with tarfile.open(_blob(image, manifest.layers[0]), "r:") as layer:
            for member in layer:
                name, content = PurePosixPath(member.name), layer.extractfile(member) if member.isfile() else None
                if name.is_absolute() or ".." in name.parts or not (content or member.isdir()):
                    raise tarfile.TarError
                if content:
                    (root / name).parent.mkdir(parents=True, exist_ok=True)
                    with (root / name).open("xb") as file:
                        shutil.copyfileobj(content, file, 1 << 20)
                    (root / name).chmod(member.mode & 0o755)
    except tarfile.TarError:
        raise InputError(f"{image} was not made by `chartseal enclave build`. Run it with --engine.") from None
    return top.digest


def _pin(part: Part) -> Pinned:
    listing = "".join(f"{_sha256(path)}  {name}\n" for name, path in sorted(part.files.items()))
    return Pinned(part.name, part.version, len(part.files), hashlib.sha256(listing.encode()).hexdigest())


def _write_layer(target: Path, files: dict[str, Path]) -> None:
    """No time, owner or link goes in."""
    folders = {str(parent) for name in files for parent in PurePosixPath(name).parents[:-1]}
    with tarfile.open(target, "w", copybufsize=1 << 20) as layer:  # type: ignore[call-overload]
        for name in sorted(folders | files.keys()):
            member = tarfile.TarInfo(name)
            member.type, member.mode = (tarfile.DIRTYPE if name in folders else tarfile.REGTYPE), 0o755
            with io.BytesIO() if name in folders else files[name].open("rb") as content:
                member.size = content.seek(0, io.SEEK_END)
                content.seek(0)
                layer.addfile(member, content)


def _keep_blob(staging: Path, kind: str) -> _Descriptor:
    digest = _sha256(staging / "blob")
    blob = (staging / "blob").rename(staging / "blobs/sha256" / digest)
    return _Descriptor(_MEDIA + kind, f"sha256:{digest}", blob.stat().st_size)


def _blob(image: Path, descriptor: _Descriptor) -> Path:
    path = image / "blobs" / descriptor.digest.replace(":", "/")
    if f"sha256:{_sha256(path)}" != descriptor.digest:
        raise RefusedError(f"{path} differs from its digest. Build the image again, or fetch a fresh copy.")
    return path


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
