"""The settings reference, written from the fields. ``python -m experiments.config.reference`` prints it."""

from collections.abc import Iterable

from experiments.config.settings import Setting, catalogue
from search_spaces.branches import OWN_BRANCHES

INTRODUCTION = """\
# Settings

`--set KEY=VALUE`, a `--config` file and the `settings` of the Python interface all take these keys. A setting that can
have no effect is an error, and the fourth column says when each one has an effect. The defaults are those of the
fields. A [preset](search.md) changes some of them, and a run's `run.json` holds the values that it used.

A [branch](architecture.md#branches) is one source of features, and its settings start with its name. The main speech
branch, which `speech.kind` names, is also called `speech`: `speech.depth` is `cells.depth`, and in the `fusion` space
`speech.pooling` is `ssl.pooling`. Messages and tables use that shorter name.

The last column says how a search can vary the setting. A supernet can choose it under `--one-shot` where it says so.

This page is written by `python -m experiments.config.reference > docs/settings.md`.
"""
SECTIONS = {
    "fusion": "The fusion",
    "head": "The head",
    "training": "Training by gradient descent, and the protocol",
    "linear": "The linear learner",
    "search": "The search",
    "data": "The corpus",
}
SEARCHED = {"any": "yes", "choices": "from a list", "never": "no"}


def reference() -> str:
    """Return the page in Markdown."""
    known = catalogue("cells")
    parts = [
        INTRODUCTION,
        "## The model\n",
        _table((k, s) for k, s in known.items() if "." not in k or k == "speech.kind"),
    ]
    for branch in OWN_BRANCHES:
        section, own = ("speech", catalogue(branch.name)) if branch.modality == "speech" else (branch.name, known)
        rows = [(key.replace(section, branch.name, 1), s) for key, s in _within(section, own) if key != "speech.kind"]
        suggested = "".join(f" As the main branch, it makes `{k}` {v}." for k, v in branch.suggests.items())
        parts += [f"## The `{branch.name}` branch\n", f"{branch.__doc__}{suggested}\n", _table(rows)]
    for section, title in SECTIONS.items():
        parts += [f"## {title}\n", _table(_within(section, known))]
    return "\n".join(parts)


def _within(section: str, known: dict[str, Setting]) -> list[tuple[str, Setting]]:
    return [(key, setting) for key, setting in known.items() if key.startswith(f"{section}.")]


def _table(settings: Iterable[tuple[str, Setting]]) -> str:
    lines = ["| key | default | meaning | has an effect when | searchable |", "|---|---|---|---|---|"]
    for key, (info, rules, conditions) in settings:
        default = str(info.default).lower() if isinstance(info.default, bool) else info.default
        when = ", and ".join(dict.fromkeys(condition.text for condition in conditions if condition.text))
        searched = SEARCHED[rules.search] + ", and by a supernet" * (rules.relax is not None)
        shown = "" if default in (None, ()) else f"`{default}`"
        lines.append(f"| `{key}` | {shown} | {info.description} | {when} | {searched} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(reference(), end="")
