"""A factorial hidden Markov model: two hidden chains, whose levels add up in one noisy signal.

Each step has a third variable, the pair of the two states, which takes the signal's likelihoods.
Exact inference and its gradient are checked against a sum over all paths, then learn the levels.
"""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
from common import panels, print_table, run
from jax.scipy.stats import norm
from matplotlib.figure import Figure

from jaxnb import bayesnet

STAY = np.array([[0.9, 0.1], [0.1, 0.9]], np.float32)
PAIR = np.eye(4, dtype=np.float32).reshape(2, 2, 4)
TRUE_LEVELS = jnp.array([1.0, 2.5])
NOISE = 0.4


def network_of(n_steps: int) -> bayesnet.Network:
    """The variables 3t and 3t + 1 are the chains at step t, and 3t + 2 is their pair."""
    parents = [(), (), (0, 1)]
    for first in range(3, 3 * n_steps, 3):
        parents += [(first - 3,), (first - 2,), (first, first + 1)]
    tables = ([0.5, 0.5], [0.5, 0.5], PAIR) + (STAY, STAY, PAIR) * (n_steps - 1)
    return bayesnet.Network(tables, bayesnet.Graph((2, 2, 4) * n_steps, tuple(parents)))


def means(levels: jax.Array) -> jax.Array:
    return jnp.array([[0, 0], [0, 1], [1, 0], [1, 1]]) @ levels


def log_likelihood(levels: jax.Array, signal: jax.Array) -> jax.Array:
    of_pairs = norm.logpdf(signal[:, None], means(levels), NOISE)
    logs = jnp.zeros((len(signal), 3, 4)).at[:, 2].set(of_pairs).reshape(-1, 4)
    unobserved = np.full(len(logs), -1)
    return bayesnet.log_evidence(network_of(len(signal)), unobserved, log_likelihoods=logs)


def by_brute_force(levels: jax.Array, signal: jax.Array) -> jax.Array:
    paths = np.array(list(itertools.product(range(4), repeat=len(signal))))
    steps = np.log(np.kron(STAY, STAY))[paths[:, :-1], paths[:, 1:]].sum(1)
    emissions = norm.logpdf(signal, means(levels)[paths], NOISE).sum(1)
    return jax.nn.logsumexp(np.log(1 / 4) + steps + emissions)


def experiment(figure: Figure, small: bool) -> None:
    n_steps = 60 if small else 300
    of_states, of_noise = jax.random.split(jax.random.key(0))
    pairs = bayesnet.sample(network_of(n_steps), of_states, 1)[0, 2::3]
    signal = means(TRUE_LEVELS)[pairs] + NOISE * jax.random.normal(of_noise, pairs.shape)
    start = jnp.array([0.5, 2.0])

    table = []
    for name, function in (("elimination", log_likelihood), ("brute force", by_brute_force)):
        value, slopes = jax.jit(jax.value_and_grad(function))(start, signal[:7])
        table.append((name, *(f"{one:.3f}" for one in (value, *slopes))))
    print_table(["Seven steps by", "ln P", "Slope in level 1", "Slope in level 2"], table)

    optimizer = optax.adam(0.05)

    def step(state: tuple, _: None) -> tuple:
        levels, moments = state
        updates, moments = optimizer.update(-jax.grad(log_likelihood)(levels, signal), moments)
        return (levels + updates, moments), levels

    _, path = jax.lax.scan(step, (start, optimizer.init(start)), length=100)
    (axes,) = panels(figure, 1, width=6)
    axes.plot(path)
    axes.hlines(TRUE_LEVELS, 0, len(path), "grey", linestyles=":")
    axes.set(xlabel="Step of gradient ascent", ylabel="Level of each chain")
    print_table(["True level", "Learnt"], zip(TRUE_LEVELS, path[-1].round(2), strict=True))


if __name__ == "__main__":
    run(experiment)
