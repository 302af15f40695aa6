"""Times unchanged programs from other libraries, with `enable()` off and on.

Arguments pick programs by name.
"""

from collections.abc import Callable
from typing import Any

import diffrax
import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import netket as nk
import numpy as np
from race import HEADER, chosen, compiled, random, report, scaled

import jaxext
from jaxext._tools.workloads import matrices


def oscillators(with_gradient: bool) -> tuple[Any, ...]:
    def solve(damping: jax.Array) -> jax.Array:
        term = diffrax.ODETerm(lambda t, y, _: jnp.stack([y[1], -y[0] - damping * y[1]]))
        return diffrax.diffeqsolve(
            term,
            diffrax.Tsit5(),
            0,
            20,
            0.1,
            jnp.ones(2),
            saveat=diffrax.SaveAt(ts=jnp.linspace(0, 20, 100)),
            stepsize_controller=diffrax.PIDController(1e-6, 1e-6),
            max_steps=512,
        ).ys.sum()

    return jax.vmap(jax.grad(solve) if with_gradient else solve), jnp.linspace(0.1, 1, 64)


def metropolis(make_sampler: Callable[[Any, Any], Any]) -> tuple[Any, ...]:
    lattice = nk.graph.Square(6)
    spins = nk.hilbert.Spin(1 / 2, N=lattice.n_nodes, total_sz=0)
    model, sampler = nk.models.RBM(alpha=1), make_sampler(spins, lattice)
    variables = model.init(jax.random.key(0), jnp.ones((1, spins.size)))

    def sample(variables: Any, state: Any) -> jax.Array:
        return sampler.sample(model, variables, state=state, chain_length=scaled(64))[0]

    state = sampler.reset(model, variables, sampler.init_state(model, variables, seed=0))
    return sample, variables, state


def graph_layer(layer: Callable[[Any], Any]) -> tuple[Any, ...]:
    def loss(nodes: jax.Array, senders: jax.Array, receivers: jax.Array) -> jax.Array:
        counts = jnp.array([len(nodes)]), jnp.array([len(senders)])
        graph = jraph.GraphsTuple(nodes, None, receivers, senders, None, *counts)
        return (layer(graph).nodes ** 2).sum()

    nodes = random.random((matrices.NODES, 64), np.float32)
    return jax.grad(loss), nodes, *matrices.edges(False, scaled(100000))


class TextModel(nn.Module):
    @nn.compact
    def __call__(self, tokens: jax.Array) -> jax.Array:
        embed = nn.Embed(8000, 64)
        hidden = nn.RNN(nn.GRUCell(64))(embed(tokens))[:, -1]
        scores = nn.log_softmax(embed.attend(hidden))
        return -jnp.take_along_axis(scores, tokens[:, :1], 1).mean()


def text_model() -> tuple[Any, ...]:
    tokens = random.integers(8000, size=(32, 64))
    return jax.grad(TextModel().apply), TextModel().init(jax.random.key(0), tokens), tokens


PROGRAMS: dict[str, Callable[[], tuple[Any, ...]]] = {
    "Diffrax: 64 oscillators under `vmap`": lambda: oscillators(False),
    "Diffrax: their gradients": lambda: oscillators(True),
    "NetKet: `MetropolisLocal`": lambda: metropolis(
        lambda spins, _: nk.sampler.MetropolisLocal(spins)
    ),
    "NetKet: `MetropolisExchange`": lambda: metropolis(
        lambda spins, lattice: nk.sampler.MetropolisExchange(spins, graph=lattice)
    ),
    "jraph: the gradient of `GraphConvolution`": lambda: graph_layer(
        jraph.GraphConvolution(jnp.tanh)
    ),
    "jraph: the gradient of `GAT`": lambda: graph_layer(
        jraph.GAT(lambda x: x.reshape(-1, 4, 16), lambda a, b, _: (a * b).mean(-1, keepdims=True))
    ),
    "Flax: the gradient of an embedding and a GRU": text_model,
}


if __name__ == "__main__":
    print(HEADER)
    for name in chosen(PROGRAMS):
        given = PROGRAMS[name]()
        calls = {"off": compiled(*given)}
        for label, gathers in [("jaxext", "auto"), ('`gathers="all"`', "all")]:
            with jaxext.enabled(gathers=gathers):
                calls[label] = compiled(*given)
        report(name, calls, seconds=1)
