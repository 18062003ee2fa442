"""The pieces of a dotted key, by name."""

from typing import NamedTuple


class KeyParts(NamedTuple):
    """`joints.pin.contact.stiffness` has the group "joints", the owner "pin" and two fields."""

    group: str
    owner: str
    fields: tuple[str, ...]

    @classmethod
    def of(cls, key: str) -> "KeyParts":
        group, _, rest = key.partition(".")
        owner, *fields = rest.split(".")
        return cls(group, owner, tuple(fields))

    @property
    def field(self) -> str:
        """The owner's own field that holds the value, or "" if the key names a whole part."""
        return self.fields[0] if self.fields else ""
