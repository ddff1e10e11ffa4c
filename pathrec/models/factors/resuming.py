"""All that sampling changes, as a checkpoint holds it."""

from pathrec.models.factors.averaging import Average
from pathrec.models.training import State


def _changing(average: Average) -> list[tuple[object, list[str]]]:
    """The parts of the sampler and their attributes. A change here is a new format of checkpoint."""
    sampler = average.sampler
    sides = sampler.users, sampler.items
    return [
        (average, ["sweeps", "total", "loss", "user_biases", "item_biases", "users", "items", "leanings"]),
        (sampler, ["targets"]),
        (sampler.rng.bit_generator, ["state"]),
        *((side, ["vectors", "prior", "precisions", "trust"]) for side in sides),
        *((effects, ["values", "precisions"]) for side in sides for effects in side.effects),
        *((leanings, ["values", "precision"]) for leanings in sampler.leanings),
    ]


def progress(average: Average) -> list[State]:
    return [{name: getattr(part, name) for name in names} for part, names in _changing(average)]


def resume(average: Average, saved: list[State]) -> None:
    for (part, names), state in zip(_changing(average), saved, strict=True):
        for name in names:
            setattr(part, name, state[name])
