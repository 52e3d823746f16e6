"""The workings of `ffec run`: one command, behind a proxy that lives exactly as long."""


class LaunchError(Exception):
    """The command was not started."""

    def __init__(self, message: str, status: int = 2) -> None:
        self.status = status
        super().__init__(message)
