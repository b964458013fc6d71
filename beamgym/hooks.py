"""The optional members of users' agents and scenarios, which are plain objects of any class."""

from typing import Any


class Hook[Value]:
    """One optional member with its default, declared in a subclass of `Hooks`. It is read afresh at each use."""

    def __init__(self, default: Value) -> None:
        self._default = default

    def __set_name__(self, hooks: type, name: str) -> None:
        self._name = name

    def __get__(self, hooks: Hooks, kind: type) -> Value:
        return getattr(hooks.owner, self._name, self._default)


class Hooks:
    """A view of a user's object, in which each declared member has a value."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner
