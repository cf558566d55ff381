"""NumPyro's distributions for a target whose zeros have a part of their own."""

import jax
import jax.numpy as jnp
from numpyro.distributions import Distribution, constraints

from taskgrove._core import Array

_MOST_TRIES = 1000  # for a count above zero, after which it is taken to be 1


class AboveZero(Distribution):
    """Counts, given that they are not zero."""

    support = constraints.positive_integer
    pytree_data_fields = ("counts",)

    def __init__(self, counts: Distribution) -> None:
        self.counts = counts
        super().__init__(counts.batch_shape)

    def log_prob(self, value: Array) -> Array:
        of_zero = self.counts.log_prob(jnp.zeros_like(value))
        return self.counts.log_prob(value) - jnp.log(-jnp.expm1(of_zero))

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        def again(state: tuple[int, Array]) -> tuple[int, Array]:
            tries, found = state
            drawn = self.counts.sample(jax.random.fold_in(key, tries), sample_shape)
            return tries + 1, jnp.where(found > 0, found, drawn)

        first = 0, self.counts.sample(key, sample_shape)
        _, found = jax.lax.while_loop(lambda x: (x[0] < _MOST_TRIES) & ~x[1].all(), again, first)
        return jnp.maximum(found, 1)


class WithZeros(Distribution):
    """A zero with these log odds, and otherwise a draw of the `rest`.

    `stand_in` is None where the rest has zeros too, and otherwise any value that it can take.
    """

    support = constraints.nonnegative
    pytree_data_fields = ("rest", "log_odds")
    pytree_aux_fields = ("stand_in",)

    def __init__(self, rest: Distribution, log_odds: Array, stand_in: float | None) -> None:
        self.rest = rest
        self.log_odds = log_odds
        self.stand_in = stand_in
        super().__init__(jnp.shape(log_odds))

    def log_prob(self, value: Array) -> Array:
        of_zero, of_rest = jax.nn.log_sigmoid(self.log_odds), jax.nn.log_sigmoid(-self.log_odds)
        if self.stand_in is None:
            of_rest += self.rest.log_prob(value)
            return jnp.where(value == 0, jnp.logaddexp(of_zero, of_rest), of_rest)
        of_rest += self.rest.log_prob(jnp.where(value == 0, self.stand_in, value))
        return jnp.where(value == 0, of_zero, of_rest)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        first, second = jax.random.split(key)
        rest = self.rest.sample(first, sample_shape)
        return jnp.where(
            jax.random.bernoulli(second, jax.nn.sigmoid(self.log_odds), rest.shape), 0, rest
        )
