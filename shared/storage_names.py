"""The names under which objects appear in a store's configuration fingerprint.

A public class and a user's class appear under their Python names. An internal class that can reach
the fingerprint defines `storage_name` and, if it is a dataclass, `get_stored_fields()`, both with
literal strings, so that renaming it does not change the fingerprint.
"""


def is_skerry_definition(definition: object) -> bool:
    """Return whether a class or function is defined in skerry."""
    return str(getattr(definition, "__module__", "")).startswith("skerry.")


def get_storage_name(instance: object) -> str:
    """Return the class's `storage_name`, which is not inherited, or else its Python name."""
    cls = type(instance)
    if is_skerry_definition(cls) and "storage_name" in vars(cls):
        return str(getattr(instance, "storage_name"))  # noqa: B009
    return cls.__name__
