"""Finds a `local` model's files, downloading them from Hugging Face the first time."""

import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from promptforge.base.atomic import replacing
from promptforge.base.folders import cache_folder
from promptforge.base.json import from_json, to_json
from promptforge.contract.effects import EffectError
from promptforge.models.binding import TINY, is_file

_USUAL_QUANTS = ("Q4_K_M", "Q4_K_S", "Q4_0", "MXFP4", "Q5_K_M", "Q8_0")
ONNX = "ONNX"  # in place of a quantisation: the files of an embedding model
_ONNX_FILES = ("tokenizer.json", "onnx/model.onnx")
_OPTIONAL_ONNX_FILES = ("onnx/model.onnx_data", "config.json", "1_Pooling/config.json")
_SHARD = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")


def on_disk(model: str) -> list[str] | None:
    """The model's files, its weights first, or None until they are downloaded. Never uses the network."""
    if is_file(model):
        return [model]
    try:
        paths: list[str] = from_json(_manifest(model).read_bytes())
    except (OSError, ValueError):
        return None
    return paths if all(map(os.path.exists, paths)) else None


def download(model: str) -> list[str]:
    """Downloads the model, one process at a time, and gives its files."""
    from filelock import FileLock

    manifest = _manifest(model)
    manifest.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(manifest.with_suffix(".lock")):
        if not (paths := on_disk(model)):  # another process may have got there first
            print(f"Downloading {model}; later runs will find it on disk.", file=sys.stderr)
            paths = [_converted(manifest.with_suffix(".gguf"))] if model == TINY else _published(model)
            manifest.write_bytes(to_json(paths))
    return paths


def is_projector(name: str) -> bool:
    """Whether the file is the part of a vision model that reads images."""
    return "mmproj" in os.path.basename(name).lower()


def choose_files(names: Iterable[str], quant: str) -> list[str]:
    """Of a repository's files: every shard of one quantisation, then the image projector if there is one."""
    ggufs = sorted(name for name in names if name.lower().endswith(".gguf"))
    variant = _choose_variant({_SHARD.sub("", name) for name in ggufs if not is_projector(name)}, quant)
    shards = [name for name in ggufs if _SHARD.sub("", name) == variant]
    projectors = [name for name in ggufs if is_projector(name)]
    preferred = _with_word(projectors, "F16") or projectors
    return shards + preferred[:1]


def _choose_variant(names: set[str], quant: str) -> str:
    """The shortest name that has `quant`, or a usual quantisation if none is asked for."""
    variants = sorted(names, key=lambda name: (len(name), name))
    if not variants:
        raise EffectError("the repository has no GGUF file", hint="look for one whose name ends in -GGUF")
    for wanted in [quant] if quant else _USUAL_QUANTS:
        if matches := _with_word(variants, wanted):
            return matches[0]
    if not quant and len(variants) == 1:
        return variants[0]
    message = f"the repository has no `{quant}` file" if quant else "the repository has several GGUF files"
    raise EffectError(message, hint=f"after the colon, name one of: {', '.join(variants)}")


def _with_word(names: list[str], word: str) -> list[str]:
    return [name for name in names if re.search(rf"(?i)(?<![a-z0-9]){re.escape(word)}(?![a-z0-9_])", name)]


def _manifest(model: str) -> Path:
    """The file that lists a model's files once all of them are downloaded."""
    return cache_folder() / "models" / f"{quote(model, safe='')}.json"


def _published(model: str) -> list[str]:
    from huggingface_hub import hf_hub_download, list_repo_files

    repository, _, quant = model.partition(":")
    names = list_repo_files(repository)
    chosen = _onnx_files(names) if quant == ONNX else choose_files(names, quant)
    return [hf_hub_download(repository, name) for name in chosen]


def _onnx_files(names: list[str]) -> list[str]:
    """The tokenizer comes first."""
    if lacking := [name for name in _ONNX_FILES if name not in names]:
        raise EffectError(f"the repository has no {lacking[0]}", hint="look for a copy of the model in ONNX form")
    return [name for name in (*_ONNX_FILES, *_OPTIONAL_ONNX_FILES) if name in names]


def _converted(target: Path) -> str:
    from huggingface_hub import hf_hub_download

    from promptforge.models.embedded.convert import SOURCE_FILES, convert

    sources = [hf_hub_download(TINY, name) for name in SOURCE_FILES]
    with replacing(target, is_locked=True) as draft:
        convert(Path(sources[0]).parent, Path(draft.name))
    return str(target)
