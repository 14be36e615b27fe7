"""The optional parts of the installation."""

from importlib.util import find_spec

from search_spaces.errors import InputError


def require(extra: str, feature: str, *modules: str) -> None:
    """Refuse a ``feature`` unless its ``modules`` are installed, and name the ``extra`` that brings them."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise InputError(
            f"{feature} needs {missing[0]}, which the {extra} extra brings. Install it with: "
            f"pip install 'dementia-nas[{extra}]' (in a clone: pip install -e '.[{extra}]')"
        )
