"""A Griffe extension: lists the public names that reading the source alone does not find.

Those are the ones that are assigned several at a time, or that share a name with their file.
"""

import inspect
import pkgutil
from typing import Any

import griffe

OWNERS = ("fastcls", "fastcls.Tensor", "fastcls.nn.functional", "fastcls.nn.utils")


class RuntimeNames(griffe.Extension):
    """Describes those names from the imported package."""

    def on_class_members(self, *, cls: griffe.Class, **kwargs: Any) -> None:
        """Leave out the attributes that only keep a constructor's arguments."""
        for name, member in list(cls.members.items()):
            if (
                not member.is_alias
                and member.labels == {"instance-attribute"}
                and not member.docstring
            ):
                cls.del_member(name)

    def on_package(self, *, pkg: griffe.Module, **kwargs: Any) -> None:
        for path in OWNERS:
            live, owner = pkgutil.resolve_name(path), pkg.modules_collection[path]
            owner = owner.final_target if owner.is_alias else owner
            for name in getattr(live, "__all__", None) or vars(live):
                value = getattr(live, name)
                if not (name.startswith("_") or inspect.ismodule(value) or _is_read(owner, name)):
                    owner.set_member(name, _described(name, value))


def _is_read(owner: griffe.Object, name: str) -> bool:
    try:
        member = owner.members[name]
        return (not member.is_module and member.has_docstring) or member.is_function
    except (KeyError, griffe.AliasResolutionError):
        return False


def _described(name: str, value: Any) -> griffe.Object:
    if not inspect.isroutine(value):
        return griffe.Attribute(name)
    parameters = [
        griffe.Parameter(
            p.name,
            kind=griffe.ParameterKind[p.kind.name.lower()],
            default=None if p.default is p.empty else repr(p.default),
        )
        for p in inspect.signature(value).parameters.values()
    ]
    text = inspect.getdoc(value)
    docstring = griffe.Docstring(text) if text else None
    return griffe.Function(name, parameters=griffe.Parameters(*parameters), docstring=docstring)
