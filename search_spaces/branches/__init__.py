"""Branches: the named sources of features that a model can read. Loads without torch.

A branch owns its settings, its featuriser, its module and its explanation. Other code reaches it only through the
methods of ``Branch``, so a new one needs no edit elsewhere.
"""

from search_spaces.branches.base import Branch
from search_spaces.branches.columns import ColumnsBranch
from search_spaces.branches.image import CellsBranch, TimmBranch
from search_spaces.branches.markers import LanguageBranch, MarkersBranch
from search_spaces.branches.ssl import SslBranch
from search_spaces.branches.taught import TaughtBranch
from search_spaces.branches.text import TextBranch
from search_spaces.branches.tfidf import TfidfBranch

OWN_BRANCHES = (
    CellsBranch,
    TaughtBranch,
    TimmBranch,
    SslBranch,
    TextBranch,
    TfidfBranch,
    MarkersBranch,
    LanguageBranch,
    ColumnsBranch,
)
BRANCHES: dict[str, type[Branch]] = {branch.name: branch for branch in OWN_BRANCHES}  # plug-ins add theirs
