"""`harken serve`"""

import os
import re
import sys
from contextlib import ExitStack
from functools import partial
from typing import Annotated

from cyclopts import Parameter, validators

from harken.cli.console import console, hint
from harken.cli.options import Decoding, Model, ready_model
from harken.cli.status import progress_bar
from harken.errors import HarkenError, needs_extra
from harken.server.options import Access, Limits

UPLOAD_PATH = "/v1/audio/transcriptions"
ApiKey = Annotated[str | None, Parameter(env_var="HARKEN_API_KEY")]


def serve(
    *,
    model: Model = None,
    host: str = "127.0.0.1",
    port: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65535))] = 10086,
    workers: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=1024))] = 1,
    api_key: ApiKey = None,
    no_auth: bool = False,
    allow_origin: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    limits: Annotated[Limits | None, Parameter(name="*", group="Limits")] = None,
    options: Decoding = None,
) -> None:
    """Serve live streams by WeNet's protocol, files by OpenAI's API, and a page for both.

    Parameters
    ----------
    host
        The address to listen on. Any but loopback needs an API key, or --no-auth.
    port
        0 takes any free one.
    workers
        Processes, each with its own copy of the model. 0 is one for each core.
    api_key
        What clients must send, as a bearer token or as ?api_key= in the address.
    no_auth
        Let anyone who can reach the address use the server.
    allow_origin
        A site whose pages may use the server, such as https://example.com. Can be repeated.
    """
    with needs_extra("serve", "serving"):
        import python_multipart  # noqa: F401 (these two would be missed only by a client)
        import websockets  # noqa: F401

        from harken.server.listener import bind, url_of
        from harken.server.worker import Job, Worker, prepare
        from harken.server.workers import Workers
    from loky import cpu_count

    from harken.api import load

    access, limits = _access(api_key, no_auth, allow_origin), limits or Limits()
    workers = workers or cpu_count()
    if workers > 1 and sys.platform == "win32":
        raise HarkenError(
            "--workers: Windows has only one; start a server on each of several ports"
        )
    with bind(host, port, access, limits) as listener, ExitStack() as serving:
        folder = ready_model(model, options)
        threads = (options and options.threads) or max(cpu_count() // workers, 1)
        job = Job(partial(load, folder, options, threads=threads), limits, access)

        def announce() -> None:
            serving.enter_context(progress_bar(""))
            console.print(f"Serving {folder.name} at {(url := url_of(listener))}")
            key = ' -H "Authorization: Bearer KEY"' if api_key else ""
            hint(f"open it in a browser, or: curl {url}{UPLOAD_PATH} -F file=@talk.mp3{key}")
            hint("Ctrl-C stops it")

        if workers == 1:
            Worker(prepare(job), access, announce).run([listener])
        else:
            os.environ.setdefault("OMP_NUM_THREADS", str(threads))  # For NumPy in the workers.
            Workers(job, listener).run(workers, announce)


def _access(api_key: str | None, no_auth: bool, origins: tuple[str, ...]) -> Access:
    if api_key and no_auth:
        raise HarkenError("--no-auth contradicts the API key; give only one of them")
    if api_key and not re.fullmatch("[!-~]+", api_key):
        raise HarkenError("--api-key: a header can hold only ASCII letters, digits and punctuation")
    origins = tuple(origin.lower().removesuffix("/") for origin in origins)
    for origin in origins:
        if not re.fullmatch(r"[a-z][a-z-]*://[^/*\s]+", origin):
            raise HarkenError(f"--allow-origin: {origin} is not like https://example.com")
    return Access(api_key=api_key or None, no_auth=no_auth, origins=origins)
