"""Find and load pretrained models. The network is used only to download files that are not on disk."""

import hashlib
import os
import sys
import threading
from functools import cache
from pathlib import Path
from typing import Any

from search_spaces.encoders import hub
from search_spaces.errors import InputError, ModelUnavailable

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

NO_MODEL = "none"  # the value of a setting that can do without its model
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
_TOKENIZER = ("tokenizer*", "*tokens*.json", "vocab.*", "merges.txt", "dict.txt", "*.model", "*.spm", "*.codes")
_ENCODING = ("AutoConfig", "AutoModel", "Wav2Vec2FeatureExtractor")  # the loaders that need no tokenizer
_UNUSED = ("pooler", "masked_spec_embed")  # checkpoints may lack these
# Loading switches off Transformers' tying of weights for a while. Two threads at once would leave it off for good.
_LOADING = threading.Lock()


def _weights(folder: Path) -> list[Path]:
    return next((files for pattern in _WEIGHTS if (files := sorted(folder.glob(pattern)))), [])


def model_files(folder: Path) -> list[Path]:
    """Return the files in ``folder`` that loading a model reads: its weights, settings and vocabulary."""
    patterns = "*config.json", "*.index.json", *_TOKENIZER
    return sorted(
        {*_weights(folder), *(file for pattern in patterns for file in folder.glob(pattern) if file.is_file())}
    )


def option_of(role: str) -> str:
    """Return the command-line option that names the model of this ``role``: speech, text, language or teacher."""
    others = {"language": "--set language.model=NAME (in features, --language-model)", "teacher": "--teacher"}
    return others.get(role, f"--{role}-model")


def failure(name: str, option: str, cause: object) -> ModelUnavailable:
    """Make the error for a model that cannot be used.

    Args:
        name: The model, as the user named it.
        option: The command-line option with which to name another.
        cause: The reason or the exception, of which the first line is shown.
    """
    reason = str(cause).strip().partition("\n")[0]
    return ModelUnavailable(
        f"cannot load the model '{name}': {reason}\nName another model, or a local folder, with {option}."
    )


@cache
def locate(name: str, option: str) -> Path:
    """Return the folder that holds a model, after downloading whatever the Hugging Face cache lacks of it.

    Args:
        name: A local folder, or the model's name on the hub, to which @COMMIT may be added.
        option: The command-line option that names the model, for error messages.
    """
    if _is_local(name):
        if not _weights(folder := Path(name).expanduser()):
            raise failure(name, option, "it has no weights file")
        return folder
    if Path(name).is_absolute():
        raise failure(name, option, "there is no such folder")
    repository, _, commit = name.partition("@")
    found = hub.snapshot(repository, commit or None)
    if found is None or hub.lacking(repository, found, transcribing=True, doubtful=True):
        try:
            # A cached model is completed at its own commit, so that runs and cached features keep their revision.
            found = hub.download(repository, found.name if found else commit or None)
        except Exception as error:  # the hub's client raises many unrelated kinds
            if found is None:
                raise failure(name, option, error) from None
            _require(name, option, found, transcribing=False, cause=error)
    _require(name, option, found, transcribing=False)
    return found


def one_file(name: str, file: str, user: str) -> Path:
    """Return a ``file`` of the hub's model ``name``, which ends in @COMMIT. An error says that ``user`` needs it."""
    from huggingface_hub import hf_hub_download

    repository, _, commit = name.partition("@")
    try:
        return Path(hf_hub_download(repository, file, revision=commit))
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise ModelUnavailable(
            f"cannot load the model '{repository}', which {user} needs: {reason}\n"
            "With internet, the same command or `dementia-nas fetch` downloads it."
        ) from None


def _is_local(name: str) -> bool:
    return Path(name).expanduser().is_dir()


def _require(name: str, option: str, folder: Path, transcribing: bool, cause: Exception | None = None) -> None:
    if parts := hub.lacking(name.partition("@")[0], folder, transcribing):
        raise failure(
            name,
            option,
            f"the copy in {folder} lacks {' and '.join(parts)}, which could not be downloaded. With internet, "
            f"the same command or `dementia-nas fetch` completes it. {cause or ''}",
        )


@cache
def revision(name: str, option: str) -> str:
    """Return a hub model's commit, or a digest of a local folder's files.

    Runs store this value and check it later, so the files that it covers must not change.

    Args:
        name: A local folder, or the model's name on the hub, to which @COMMIT may be added.
        option: The command-line option that names the model, for error messages.
    """
    folder = locate(name, option)
    if not _is_local(name):
        return folder.name
    digest = hashlib.sha256()
    for path in sorted({*_weights(folder), *folder.glob("*.json"), *folder.glob("*.txt")}):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:40]


def load(loader: str, name: str, option: str, **settings: Any) -> Any:
    """Load a model, or one of its parts, through Transformers. Code that comes with a model is never run.

    Args:
        loader: The name of the Transformers class whose ``from_pretrained`` is called.
        name: A local folder, or the model's name on the hub, to which @COMMIT may be added.
        option: The command-line option that names the model, for error messages.
        **settings: More arguments for ``from_pretrained``.
    """
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    folder = locate(name, option)
    if not _is_local(name) and loader not in _ENCODING:
        _require(name, option, folder, transcribing=True)
    if (folder / f"{hub.WEIGHTS[0]}.index.json").exists() and not hub.has_weights(folder, hub.WEIGHTS[0]):
        settings |= {"use_safetensors": False} if hub.has_weights(folder, hub.WEIGHTS[1]) else {}
    if loader not in _ENCODING and any(folder.glob("*.model")):
        _allow_old_protobuf()
    try:
        with _LOADING:
            return getattr(transformers, loader).from_pretrained(folder, trust_remote_code=False, **settings)
    except Exception as error:  # as does Transformers
        raise failure(name, option, error) from None


def _allow_old_protobuf() -> None:
    """Let SentencePiece models be read with protobuf 3, which the nni extra installs.

    SentencePiece's own description of its file format needs a newer protobuf, and Transformers' copy of it does not.
    """
    from google.protobuf import __version__

    if __version__.startswith("3."):
        from transformers.utils import sentencepiece_model_pb2

        sys.modules.setdefault("sentencepiece.sentencepiece_model_pb2", sentencepiece_model_pb2)


@cache
def config(name: str, option: str) -> Any:
    """Return a model's Transformers configuration.

    Args:
        name: A local folder, or the model's name on the hub, to which @COMMIT may be added.
        option: The command-line option that names the model, for error messages.
    """
    return load("AutoConfig", name, option)


def encoder(name: str, option: str) -> Any:
    """Load a model in float32 without its task's head, and refuse a checkpoint that lacks some weights.

    Args:
        name: A local folder, or the model's name on the hub, to which @COMMIT may be added.
        option: The command-line option that names the model, for error messages.
    """
    model, report = load("AutoModel", name, option, dtype="float32", output_loading_info=True)
    missing = sorted(key for key in report["missing_keys"] if not key.startswith(_UNUSED))
    if missing:  # Transformers would fill them with noise
        raise failure(name, option, f"the checkpoint lacks {len(missing)} weights, such as {missing[0]}")
    return model


def normalizes(name: str, option: str) -> bool:
    """Return whether a speech model expects audio that is scaled to zero mean and unit variance.

    Args:
        name: A local folder, or the model's name on the hub, to which @COMMIT may be added.
        option: The command-line option that names the model, for error messages.
    """
    if not any(locate(name, option).glob("*processor_config.json")):
        cause = "it has no preprocessor_config.json or processor_config.json, which says how to scale the audio"
        raise failure(name, option, cause)
    return bool(load("Wav2Vec2FeatureExtractor", name, option).do_normalize)


def frozen_layers(tuned: int | str, depth: int, key: str) -> int | None:
    """Return how many layers stay frozen under the tuned ones, or None if even the embeddings are tuned.

    Args:
        tuned: The number of top layers to fine-tune, or "all".
        depth: The number of layers in the model.
        key: The setting that gave ``tuned``, for the error message.
    """
    if isinstance(tuned, str):
        return None
    if tuned > depth:
        raise InputError(f"{key} is {tuned}, but the model has {depth} layers")
    return depth - tuned
