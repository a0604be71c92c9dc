"""The error of a run that started well and could not go on."""


class RunError(RuntimeError):
    """The message gives the step, the place and the likely cause."""
