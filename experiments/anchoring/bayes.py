"""The ideal reader of a context: it knows the grammar, and weighs the ops by the examples."""

import numpy as np

from .grammar import COLOURS, DIFFERENCE, EXAMPLES, OPS, Grammar, Lines, answer_probability

_EVERY_OP = np.arange(len(OPS))


def _normalised(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(-1, keepdims=True)


def posteriors(grammar: Grammar, lines: Lines) -> np.ndarray:
    """[line, examples seen, op], from the prior (none seen) to the posterior (all three)."""
    own = answer_probability(_EVERY_OP, *lines.clauses[..., :EXAMPLES, None])  # [line, example, op]
    others = (own.sum(-1, keepdims=True) - own) / (len(OPS) - 1)
    true_rate = 1 - grammar.other_op_rate - grammar.random_answer_rate
    likelihood = true_rate * own + grammar.other_op_rate * others + grammar.random_answer_rate / COLOURS
    return _normalised(np.insert(likelihood, 0, 1, axis=1).cumprod(1))


def query_answers(lines: Lines) -> np.ndarray:
    """[line, op, colour]: how each op would answer each query."""
    a, b, _ = lines.clauses[..., EXAMPLES, None, None]
    return answer_probability(_EVERY_OP[:, None], a, b, np.arange(COLOURS))


def predictor_weights(posterior: np.ndarray) -> dict[str, np.ndarray]:
    """[line, op] for each yardstick: the best possible, one blind to examples, one blind to `difference`."""
    return {
        "ceiling": posterior,
        "floor": _normalised(np.ones_like(posterior)),
        "target_null": _normalised(posterior * (_EVERY_OP != DIFFERENCE)),
    }
