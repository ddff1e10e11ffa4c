"""SemRec's baseline and voices as a run stores them."""

from typing import Any

from pathrec.algorithms.biases import Biases
from pathrec.algorithms.similarity import Similarity
from pathrec.models.erasure import Erasure
from pathrec.models.semrec.baseline import Baseline
from pathrec.models.semrec.entry import Entry
from pathrec.models.semrec.voices import OWN_RATINGS, OwnRatings, SimilarUsers, Voice
from pathrec.models.training import State


def stored(baseline: Baseline, voices: list[Voice]) -> State:
    return {
        "ratings": baseline.ratings,
        "biases": vars(baseline.biases),
        "centred": baseline.centred,
        "user_gives": baseline.user_gives,
        "voices": [_stored_voice(voice) for voice in voices],
    }


def _stored_voice(voice: Voice) -> dict[str, Any]:
    shared = {"name": voice.name, "damping": voice.damping}
    if isinstance(voice, OwnRatings):
        return shared | {"kind": "own ratings", "tail": voice.tail}
    return shared | {
        "kind": "similar users",
        "half": voice.similarity.left,
        "middle": voice.similarity.middle,
        "entry": voice.entry and vars(voice.entry),
        "sharpening": voice.sharpening,
    }


def restored(state: State) -> tuple[Baseline, list[Voice]]:
    baseline = Baseline(state["ratings"], Biases(**state["biases"]), state["centred"], state["user_gives"])
    return baseline, [_restored_voice(baseline, voice) for voice in state["voices"]]


def _restored_voice(baseline: Baseline, voice: dict[str, Any]) -> Voice:
    if voice["kind"] == "own ratings":
        return OwnRatings(voice["name"], baseline, voice["tail"], voice["damping"])
    similarity = Similarity("pathsim", voice["half"], voice["middle"], voice["half"])
    entry = voice["entry"] and Entry(**voice["entry"])
    return SimilarUsers(voice["name"], baseline, similarity, entry, voice["sharpening"], voice["damping"])


def forget(state: State, node: Erasure) -> None:
    node.erase(state["ratings"], node.user, node.item)
    node.erase(state["user_gives"], node.user)
    node.erase_biases(state["biases"])
    for voice in state["voices"]:
        types = node.types_along(voice["name"].removeprefix(OWN_RATINGS))
        middle = types[len(types) // 2]
        if voice["kind"] == "own ratings":
            node.erase(voice["tail"], node.item, middle)
            continue
        node.erase(voice["half"], node.user, middle)
        if voice["entry"] and len(types) > 3:  # a shorter path's tail is the identity
            node.erase(voice["entry"]["tail"], node.item, middle)
