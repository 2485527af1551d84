"""The one error that users can fix, and the one warning that they should read."""


class InputError(ValueError):
    """Bad input. The message is a plain sentence that names the cause and, where there is one, the cure."""


class Notice(UserWarning):
    """The work was done, but not quite as asked: a prompt was cut, or a phrase selected nothing."""
