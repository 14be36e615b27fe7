"""One reader for each corpus as it is downloaded. To add a corpus, append a ``Layout`` to ``LAYOUTS``."""

from experiments.data.layouts.adress import ADRESS
from experiments.data.layouts.adress_m import ADRESS_M
from experiments.data.layouts.adresso import ADRESSO
from experiments.data.layouts.layout import Layout
from experiments.data.layouts.pitt import PITT
from experiments.data.layouts.process import PROCESS, PROCESS_2
from experiments.data.layouts.taukadial import TAUKADIAL

LAYOUTS: list[Layout] = [ADRESS, ADRESSO, PITT, PROCESS_2, PROCESS, TAUKADIAL, ADRESS_M]
