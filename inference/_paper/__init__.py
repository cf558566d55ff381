"""The paper's two routines, `laplace-em` and `hard-em`."""

from taskgrove.inference._paper.tuning import paper_em
