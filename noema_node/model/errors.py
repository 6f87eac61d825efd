"""The errors that reach users. Each message gives the cause and the next step."""


class NoemaError(Exception):
    """A refusal or a failure."""


class NotFoundError(NoemaError):
    """No such cortex, trace, version or peer."""


class ConflictError(NoemaError):
    """A write was based on a version that has since changed in a way that does not merge."""


class StorageError(NoemaError):
    """The disk or the database cannot be used for now, as when it is full or locked.

    `cause` is the message without what it says of the change that failed, for a read to pass on.
    """

    def __init__(self, message: str, cause: str = "") -> None:
        super().__init__(message)
        self.cause = cause or message


def missing_extra(extra: str) -> NoemaError:
    from noema_node.installation import how_to_add

    return NoemaError(f"This needs the `{extra}` extra. {how_to_add(extra)}")
