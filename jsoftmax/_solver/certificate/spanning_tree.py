"""The proof for more unpenalised parameters than one Newton system can hold.

A row's Hessian is the Laplacian of a graph on the classes, with the weight `pₖ pₗ` on each edge.
The edges of a spanning tree alone bound it from below (Vaidya 1991), and on a tree the gradient
fixes the flow through each edge. So the dual point needs one Gram matrix at a time: along an edge,
each row moves `pₖ pₗ ⟨x, u⟩` of probability. As in the plain proof, that step is only bounded.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jsoftmax._objective.kernels import matmul
from jsoftmax._objective.objective import Objective
from jsoftmax._solver.certificate import rounding
from jsoftmax._solver.certificate.duality import RowTerms, as_gap
from jsoftmax._solver.certificate.rows import Rows
from jsoftmax._solver.certificate.slopes import Slopes
from jsoftmax._solver.cholesky import whiten
from jsoftmax._solver.control import when
from jsoftmax._solver.sampling import Sample


def tree_bound(
    at: Slopes, needed: Bool[Array, " d+1"], width: int, sample: Array, chunk: int
) -> tuple[Float[Array, ""], Bool[Array, ""]]:
    """The gap, and whether an optimum exists, by a step in up to `width` unpenalised columns.

    Each edge takes a `sample` of the rows. Columns that are not `needed` repeat others.
    """
    (problem, lam, theta), objective, (K, d) = at[:3], at.problem.objective, at.theta.shape
    used, columns = lax.top_k((problem.unpenalised(lam) & needed).astype(theta.dtype), width)

    def survey(block: Objective) -> tuple[Array, Array]:
        proba, logits = RowTerms.of(block, theta).proba, block.logits(theta)
        return matmul(proba * block.weights, proba.T), jax.nn.logsumexp(logits, axis=0)

    edges, normalisers = objective.reduce_blocks(survey)
    parents, subtrees = _heaviest_tree(edges, problem.absent)
    flows, errors = (matmul(subtrees, part[:, columns]) * used for part in (at.slope, at.error))

    def along_edge(k: Array) -> tuple[Array, Array]:
        """The squared length of its step, and the largest `|⟨x, u⟩|`, which is to be below 1."""
        ends = jnp.stack([k, parents[k]])

        def both(block: Objective) -> Array:
            offset = 0 if block.offset is None else block.offset[ends].sum(axis=0)
            return block.design.matmul(theta[ends]).sum(axis=0) + offset

        weights = objective.weights * jnp.exp(objective.each_row(both) - 2 * normalisers)
        rows = Rows(objective, Sample.of(weights * problem.leverage, sample).mask(), chunk)

        def add(gram: Array, block: Objective, features: Array) -> Array:
            weights = block.weights * RowTerms.of(block, theta).proba[ends].prod(axis=0)
            return gram + matmul(features[columns] * weights, features[columns].T)

        gram = rows.total(rows.reduce(add, jnp.zeros((width, width), theta.dtype)))
        gram = jnp.where(used * used[:, None] > 0, gram, jnp.eye(width, dtype=bool))
        factor, lost = whiten(gram)
        factor *= used * jnp.where((jnp.diag(gram) > 0).all(), rounding.of_factor(lost), jnp.nan)
        length = jnp.linalg.norm(matmul(factor, flows[k])) + jnp.linalg.norm(factor * errors[k])

        def longest(most: Array, _: Objective, features: Array) -> Array:
            return jnp.maximum(most, (matmul(factor, features[columns]) ** 2).sum(axis=0).max())

        most = objective.design.layout.largest(rows.reduce(longest, jnp.zeros_like(length)))
        return length**2, length * jnp.sqrt(most)

    def add_edge(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        k, squares, _ = carry
        square, reach = when(parents[k] >= 0, lambda: along_edge(k), (zero, zero))
        return k + 1, squares + square, reach

    zero = jnp.zeros_like(lam)
    _, squares, reach = lax.while_loop(
        lambda carry: (carry[0] < K) & (carry[2] < 1), add_edge, (jnp.int32(0), zero, zero)
    )
    length = jnp.sqrt(2 * squares)  # each edge changes two classes
    free = needed & ~jnp.zeros(d, bool).at[columns].set(used > 0)
    excess = at.conjugate_gap(length, free) + (length + at.misplaced) ** 2
    exists = (reach < 1) & jnp.isfinite(excess)
    return as_gap(jnp.where(exists, excess, jnp.inf), at.value, at.unsure), exists


def _heaviest_tree(
    edges: Float[Array, "K K"], absent: Bool[Array, " K"]
) -> tuple[Int[Array, " K"], Float[Array, "K K"]]:
    """By Prim's algorithm: each class's parent or −1, and a row of ones for its descendants."""
    K, root = len(edges), edges.sum(axis=1).argmax().astype(jnp.int32)

    def join(_: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        outside, parents, paths = carry
        new = jnp.where(outside, edges[jnp.arange(K), parents], -1).argmax().astype(jnp.int32)
        paths = paths.at[new].add(paths[parents[new]])
        outside = outside.at[new].set(False)
        closer = outside & (edges[new] > edges[jnp.arange(K), parents])
        return outside, jnp.where(closer, new, parents), paths

    others = ~absent & (jnp.arange(K) != root)
    first = others, jnp.full(K, root), jnp.eye(K, dtype=edges.dtype)
    _, parents, paths = lax.fori_loop(0, others.sum(), join, first)
    return jnp.where(others, parents, -1), paths.T
