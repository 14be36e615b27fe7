"""DARTS cells: the operations, the supernet, the fixed network and the step from one to the other."""
