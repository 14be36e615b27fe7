"""The DARTS search space (Liu, Simonyan and Yang, 2019): convolutional networks that repeat two searched cells.

A cell is a small directed graph. Its states are batches of feature maps: the outputs of the two cells before it, and
then its four nodes. An edge applies an operation, such as a convolution or a pooling, to an earlier state, and a node
is the sum of the edges that enter it. The cell's output joins its four nodes along the channels. A normal cell keeps
the size of the maps, and a reduction cell halves their height and width.

The supernet is the network that is trained during a search. It has an edge from every earlier state to each node, and
every operation on every edge. DARTS learns a number for each operation on each edge, called its alpha, and mixes an
edge's operations by the softmax of their alphas. Deriving a network keeps the two strongest edges into each node, each
with its strongest operation.
"""
