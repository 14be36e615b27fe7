"""Which branches the settings select, and the section that each is addressed by. Loads without torch.

Each modality has a main branch: ``speech.kind`` names that of speech, and that of text is ``text``. An optional branch
has a switch, such as ``ssl_branch``, that leaves it off, joins it beside the main one, or puts it there instead.
The ``columns`` branch has no switch: it is used whenever a column is named.
"""

from search_spaces.branches import BRANCHES
from search_spaces.branches.base import Branch
from search_spaces.rules import Condition, Values

KIND = "speech.kind"


def switch_of(name: str) -> str:
    """Return the key of the switch for the optional branch ``name``."""
    return f"{name}_branch"


def sections(kind: str) -> dict[str, type[Branch]]:
    """Return the branches that can be used when the main speech branch is ``kind``, by their sections."""
    others = {
        name: branch
        for name, branch in BRANCHES.items()
        if name != kind and (branch.optional or name == branch.modality)
    }
    return {"speech": BRANCHES[kind], **others}


def why_unused(section: str, values: Values) -> str | None:
    """Return why the flat settings ``values`` leave out the branch of ``section``, or None if they use it."""
    known = sections(values[KIND])
    modality = known[section].modality
    if modality == "columns":
        return None if values["columns.names"] else "no column is named"
    if values["modalities"] not in ("both", modality):
        return f"modalities is {values['modalities']}"
    if section != modality:
        return f"{switch_of(section)} is off" if values[switch_of(section)] == "off" else None
    rivals = (switch_of(name) for name, branch in known.items() if name != modality and branch.modality == modality)
    return next((f"{switch} is instead" for switch in rivals if values[switch] == "instead"), None)


def in_use(values: Values, modality: str | None = None) -> dict[str, type[Branch]]:
    """Return the branches that the flat settings ``values`` use, by section, and of one ``modality`` if given."""
    return {
        section: branch
        for section, branch in sections(values[KIND]).items()
        if modality in (None, branch.modality) and not why_unused(section, values)
    }


def searches_cells(values: Values) -> bool:
    """Return whether the flat settings ``values`` use cells that a search has yet to choose."""
    return values.get("speech.cells", ...) is None and not why_unused("speech", values)


def tuned(modality: str) -> Condition:
    """Return the condition that some branch of ``modality`` trains pretrained weights."""

    def fault(values: Values, _: str) -> str | None:
        for section, branch in (used := in_use(values, modality)).items():
            own = {name: values[key] for name in branch.model_fields if (key := f"{section}.{name}") in values}
            if branch.model_construct(**own).tunes:
                return None
        return f"no layer of a pretrained {modality} encoder is tuned" if used else why_unused(modality, values)

    return Condition(f"a pretrained {modality} model is fine-tuned", fault)


def _no_images(values: Values, _: str) -> str | None:
    return why_unused("speech", values) or (
        None if BRANCHES[values[KIND]].reads_images else f"{KIND} is {values[KIND]}"
    )


IMAGES = Condition("the model reads images", _no_images)
RIVALLED = Condition(
    "it has another branch too",
    lambda values, _: None if len(in_use(values)) > 1 else "the images are all that the model reads",
)
