"""Finds and loads pretrained models. The network is used only to fetch one that is not on disk."""

import hashlib
import os
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from search_spaces.errors import InputError, ModelUnavailable

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
_UNUSED = ("pooler", "masked_spec_embed")  # checkpoints may lack these


def _weights(folder: Path) -> list[Path]:
    return next((files for pattern in _WEIGHTS if (files := sorted(folder.glob(pattern)))), [])


def model_files(folder: Path) -> list[Path]:
    """Those that loading reads."""
    patterns = "*config.json", "*.index.json", "tokenizer*", "*tokens*.json", "vocab.*", "merges.txt", "*.model"
    return sorted(
        {*_weights(folder), *(file for pattern in patterns for file in folder.glob(pattern) if file.is_file())}
    )


def failure(name: str, option: str, cause: object) -> ModelUnavailable:
    reason = str(cause).strip().partition("\n")[0]
    return ModelUnavailable(
        f"cannot load the model '{name}': {reason}\nName another model, or a local folder, with {option}."
    )


@cache
def locate(name: str, option: str) -> Path:
    """The folder that holds the model, which may be named as NAME@COMMIT. ``option`` is the option that names it."""
    from huggingface_hub import snapshot_download

    if Path(name).expanduser().is_dir():
        folder = Path(name).expanduser()
    elif Path(name).is_absolute():
        raise failure(name, option, "there is no such folder")
    else:
        repository, _, commit = name.partition("@")
        download = partial(snapshot_download, repository, revision=commit or None)
        with suppress(OSError, ValueError):
            folder = Path(download(allow_patterns="config.json", local_files_only=True))
            if _weights(folder):
                return folder
        try:
            # The small files come first, so that weights on disk mean a whole download.
            for patterns in (["*.json", "*.txt", "*.model"], *_WEIGHTS):
                folder = Path(download(allow_patterns=patterns, ignore_patterns="*/*"))
                if _weights(folder):
                    break
        except Exception as error:  # the hub's client raises many unrelated kinds
            raise failure(name, option, error) from None
    if not _weights(folder):
        raise failure(name, option, "it has no weights file")
    return folder


@cache
def revision(name: str, option: str) -> str:
    """A hub model's commit, or a digest of a local folder's files."""
    folder = locate(name, option)
    if not Path(name).expanduser().is_dir():
        return folder.name
    digest = hashlib.sha256()
    for path in sorted({*_weights(folder), *folder.glob("*.json"), *folder.glob("*.txt")}):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:40]


def load(loader: str, name: str, option: str, **settings: Any) -> Any:
    """Call ``from_pretrained`` of the Transformers class named ``loader``."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    folder = locate(name, option)
    try:
        return getattr(transformers, loader).from_pretrained(folder, trust_remote_code=False, **settings)
    except Exception as error:  # as does Transformers
        raise failure(name, option, error) from None


@cache
def config(name: str, option: str) -> Any:
    return load("AutoConfig", name, option)


def encoder(name: str, option: str) -> Any:
    model, report = load("AutoModel", name, option, dtype="float32", output_loading_info=True)
    missing = sorted(key for key in report["missing_keys"] if not key.startswith(_UNUSED))
    if missing:  # Transformers would fill them with noise
        raise failure(name, option, f"the checkpoint lacks {len(missing)} weights, such as {missing[0]}")
    return model


def frozen_layers(tuned: int | str, depth: int, key: str) -> int | None:
    """How many layers stay frozen under the top ``tuned``; None if even the embeddings are trained."""
    if isinstance(tuned, str):
        return None
    if tuned > depth:
        raise InputError(f"{key} is {tuned}, but the model has {depth} layers")
    return depth - tuned
