"""Why a client is not served."""

from typing import Literal

from harken.errors import HarkenError

Code = Literal[
    "invalid_request", "invalid_api_key", "forbidden", "idle", "too_large", "server_error", "busy"
]
STATUSES: dict[Code, int] = {
    "invalid_request": 400,
    "invalid_api_key": 401,
    "forbidden": 403,
    "idle": 408,
    "too_large": 413,
    "server_error": 500,
    "busy": 503,
}


class Refusal(HarkenError):
    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code


def idle(seconds: float) -> Refusal:
    return Refusal("idle", f"nothing came for {seconds:g} s")


def code_of(error: HarkenError) -> Code:
    return error.code if isinstance(error, Refusal) else "invalid_request"
