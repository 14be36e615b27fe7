"""The Hugging Face cache: what a model's snapshot lacks, and how to download the rest.

Other programs share the cache, and each downloads only the files that it reads. The weights may therefore be there
without the tokenizer or the preprocessor.
"""

import json
from contextlib import suppress
from pathlib import Path

SMALL_FILES = ["*.json", "*.txt", "*.model", "*.spm", "*.codes"]
WEIGHTS = ("model.safetensors", "pytorch_model.bin")  # the formats, in order of preference
VOCABULARIES = ("tokenizer.json", "vocab.txt", "*.model", "*.spm")  # each of which is enough alone


def has_weights(folder: Path, name: str) -> bool:
    """Return whether ``folder`` holds the weights file ``name``, or its index and every shard that this lists."""
    if (folder / name).is_file():
        return True
    shards = _read(folder / f"{name}.index.json").get("weight_map", {}).values()
    return bool(shards) and all((folder / shard).is_file() for shard in shards)


def snapshot(repository: str, revision: str | None) -> Path | None:
    """Return the cached folder of ``repository`` at ``revision``, however incomplete, without using the network."""
    from huggingface_hub import snapshot_download

    with suppress(OSError, ValueError):
        return Path(snapshot_download(repository, revision=revision, allow_patterns=[], local_files_only=True))
    return None


def lacking(repository: str, folder: Path, transcribing: bool, doubtful: bool = False) -> list[str]:
    """Name the parts of a model that are not in the cache, without using the network.

    Args:
        repository: The model's name on the hub.
        folder: Its snapshot in the cache.
        transcribing: Whether to count the parts that a speech model needs only to write text.
        doubtful: Whether to count files of settings that the repository may not have at all.
    """
    from huggingface_hub import try_to_load_from_cache

    def here(*patterns: str) -> bool:
        return any(file.is_file() for pattern in patterns for file in folder.glob(pattern))

    def offered(*patterns: str) -> bool:
        return listing is None or any(Path(file).match(pattern) for file in listing for pattern in patterns)

    def wanted(file: str) -> bool:
        if listing is not None:
            return file in listing and not here(file)
        return doubtful and try_to_load_from_cache(repository, file, revision=folder.name) is None

    listing, config = _listing(repository, folder), _read(folder / "config.json")
    speech = bool({"conv_kernel", "num_mel_bins"} & config.keys())
    whisper = config.get("model_type") == "whisper"
    recogniser = whisper or any(name.endswith("ForCTC") for name in config.get("architectures") or ())
    parts = [] if any(has_weights(folder, name) for name in _formats(repository)) else ["its weights"]
    if not (config or repository.startswith("timm/")):
        parts.append("config.json")
    if speech and not here("preprocessor_config.json") and offered("*processor_config.json"):
        nested = {"feature_extractor", "audio_processor"} & _read(folder / "processor_config.json").keys()
        parts += [] if nested else ["its preprocessor (preprocessor_config.json)"]
    if (transcribing and recogniser) if speech else "vocab_size" in config:
        pairs = here("vocab.json") and (here("merges.txt") or (speech and not whisper))
        if not (pairs or here(*VOCABULARIES)) and offered("vocab.json", *VOCABULARIES):
            parts.append("its tokenizer")
        # Without its settings, a cased tokenizer loads all the same, and lowers the case.
        parts += filter(wanted, ["tokenizer_config.json", *["generation_config.json"] * whisper])
    return parts


def download(repository: str, revision: str | None) -> Path:
    """Download what the cache lacks of ``repository`` at ``revision``, with the weights in one format only."""
    from huggingface_hub import snapshot_download

    def fetch(patterns: list[str], commit: str | None) -> Path:
        return Path(snapshot_download(repository, revision=commit, allow_patterns=patterns, ignore_patterns="*/*"))

    folder, formats = fetch(SMALL_FILES, revision), _formats(repository)
    for name in formats:
        if not any(has_weights(folder, other) for other in formats):
            fetch([name, name.replace(".", "-*-of-*.")], folder.name)
    return folder


def _formats(repository: str) -> tuple[str, ...]:
    return WEIGHTS[:1] if repository.startswith("timm/") else WEIGHTS


def _listing(repository: str, folder: Path) -> list[str] | None:
    """Return the repository's files, if the cache has kept a list of them."""
    from huggingface_hub import get_cached_repo_tree
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    with suppress(CachedRepoTreeNotFoundError):
        return [file.path for file in get_cached_repo_tree(repository, revision=folder.name) if "/" not in file.path]
    return None


def _read(path: Path) -> dict:
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    return {}
