"""The paper's two routines, `laplace-em` and `hard-em`."""
