"""The base of the built-in models, which declare their stored arrays once and explain in one way."""

from collections.abc import Mapping
from typing import ClassVar, Final, Literal

from pathrec.models.base import Model, Part, Sessions, Who
from pathrec.models.erasure import Erasure
from pathrec.models.training import State

USER: Final = "user"
ITEM: Final = "item"
# By attribute: the nodes along its leading axes. Its key in a state is its name without underscores in front, so
# renaming one changes the stored form. One that its class sets to None may be absent from the states of older runs.
Layout = Mapping[str, tuple[Literal["user", "item"], ...]]


class BuiltIn(Model):
    """`state`, `restore` and `forget` follow `_layout`, to which each subclass adds its own."""

    _layout: ClassVar[Layout] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls._layout = {name: axes for one in cls.__mro__[::-1] for name, axes in vars(one).get("_layout", {}).items()}

    def state(self) -> State:
        return {name.lstrip("_"): getattr(self, name) for name in self._layout}

    def restore(self, state: State) -> None:
        for name in self._layout:
            key = name.lstrip("_")
            setattr(self, name, state.get(key) if hasattr(type(self), name) else state[key])

    @classmethod
    def forget(cls, state: State, node: Erasure) -> None:
        for name, axes in cls._layout.items():
            if (values := state.get(name.lstrip("_"))) is not None:
                node.erase(values, *(node.user if axis == USER else node.item for axis in axes))

    def explain(self, user: int, item: int) -> list[Part]:
        return self._explained(user, item)

    def explain_session(self, session: Sessions, item: int) -> list[Part]:
        return self._explained(session, item)

    def _explained(self, who: Who, item: int) -> list[Part]:
        return super().explain_session(who, item) if isinstance(who, Sessions) else super().explain(who, item)
