"""The error that users can fix themselves."""


class InputError(Exception):
    """Bad input. The commands print the message and exit with status 2, without a traceback."""


class ModelUnavailable(InputError):
    """A pretrained model cannot be found, fetched or used."""
