"""One reader for each corpus as it is downloaded. To add a corpus, append a ``Layout`` to ``LAYOUTS``."""

from experiments.corpus.layouts.adress import ADRESS
from experiments.corpus.layouts.adress_m import ADRESS_M
from experiments.corpus.layouts.adresso import ADRESSO
from experiments.corpus.layouts.layout import Layout
from experiments.corpus.layouts.pitt import PITT
from experiments.corpus.layouts.process import PROCESS, PROCESS_2
from experiments.corpus.layouts.taukadial import TAUKADIAL

LAYOUTS: list[Layout] = [ADRESS, ADRESSO, PITT, PROCESS_2, PROCESS, TAUKADIAL, ADRESS_M]
