"""Merges a preset, a config file and options into what the user asks of a search. Loads without torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from experiments.config.changes import whole_path
from experiments.config.presets import Preset, default_preset, preset_named
from experiments.config.settings import Settings, catalogue
from nas.study.config_file import read_config
from search_spaces.branches import BRANCHES, OWN_BRANCHES
from search_spaces.branches.choosing import KIND, switch_of
from search_spaces.dimensions import Dimension, Range, Space, extremes
from search_spaces.errors import InputError
from search_spaces.spaces import SPACES
from search_spaces.spec import unknown


class Request(NamedTuple):
    """What the user asked for, on top of a preset."""

    name: str  # of the preset
    preset: Preset
    settings: Settings
    fixed: frozenset[str]  # the keys that were set, which leave the space
    custom: Space  # the config file's dimensions
    source: object  # what an error in them names


def merged(
    space: str | None, preset: str | None, demo: bool, changes: Mapping[str, Any], config: Path | None
) -> Request:
    """Return a preset with the user's settings on top.

    Args:
        space: The search space, or None for the preset's.
        preset: The starting point, or None for the space's usual one.
        demo: Whether the corpus is the synthetic demo.
        changes: The settings that options fix.
        config: A file of more settings, and of dimensions.
    """
    if space is not None and space not in SPACES:
        raise unknown("space", space, list(SPACES))
    name = preset or default_preset(space or "darts_speech", demo)
    chosen = preset_named(name)
    if space not in (None, chosen.space):
        raise InputError(f"the preset {name} lies in the space {chosen.space}, not in {space}")
    filed, custom = read_config(config) if config else ({}, {})
    if KIND in custom:
        raise _unsearchable(KIND, config)
    source, places = config or "options", [config.parent] if config else []
    # What selects the branches comes first, since it decides what the other keys mean.
    joins = (filed | dict(changes)).get("fusion.operator") != "sequence_attention"  # which reads one branch a modality
    tried = {switch_of(branch.name): "beside" for branch in added_branches(chosen) if joins}
    selecting = {key: value for key, value in (tried | filed | dict(changes)).items() if key == KIND or key in tried}
    selecting |= {key: value for key, value in (filed | dict(changes)).items() if key.endswith("_branch")}
    if switch_of(str(selecting.get(KIND))) in tried.keys() - filed.keys() - changes.keys():
        del selecting[switch_of(selecting[KIND])]
    start = chosen.settings.changed(selecting, "options" if selecting.keys() & changes.keys() else source)
    filed, custom, changes = (start.addressed(part) for part in (filed, custom, changes))
    if both := sorted(filed.keys() & custom.keys()):
        raise InputError(f"{config}: {both[0]} is both fixed and in the space")
    rest = {key: value for key, value in filed.items() if key not in selecting}
    settings = start.changed(rest, source).with_whole_paths(*places).changed(changes, "options").with_whole_paths()
    custom = {key: _typed(key, dimension, settings, source, places) for key, dimension in custom.items()}
    return Request(name, chosen, settings, frozenset({*filed, *changes}), custom, source)


def added_branches(preset: Preset) -> list[Any]:
    """Return the plug-ins' branches, which join every space unless the ``preset`` is a paper's."""
    return [branch for branch in BRANCHES.values() if branch not in OWN_BRANCHES and not preset.paper]


def _unsearchable(key: str, source: object) -> InputError:
    return InputError(f"{source}: {key} cannot be searched, because it must be the same in every trial")


def _typed(key: str, dimension: Dimension, settings: Settings, source: object, places: list[Path]) -> Dimension:
    """Return a config file's dimension with its values validated, or refuse a setting that cannot be searched so."""
    found = catalogue(settings.kind).get(key)
    if found and found.rules.search == "never":
        raise _unsearchable(key, source)
    typed = [settings.changed({key: value}, source).flat()[key] for value in extremes(dimension)]
    assert found is not None
    if not isinstance(dimension, Range):
        return tuple(dict.fromkeys(whole_path(value, *places) if found.rules.names_model else value for value in typed))
    if found.rules.search == "choices" or not all(type(value) in (int, float) for value in typed):
        raise InputError(f"{source}: {key} takes only certain multiples or values, so give it a list of choices")
    return Range(low=typed[0], high=typed[-1], log=dimension.log)
