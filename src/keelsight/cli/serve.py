"""``keelsight serve``."""

from typing import Annotated

import typer

from keelsight.cli.options import ConfOption, ModelOption, SizeOption
from keelsight.core.errors import UsageError
from keelsight.core.extras import import_part


def serve(
    stray: Annotated[list[str] | None, typer.Argument(metavar="", hidden=True)] = None,
    model: ModelOption = "ships",
    camera: Annotated[
        list[str] | None,
        typer.Option(
            metavar="URL",
            envvar="KEELSIGHT_CAMERAS",
            help="A stream URL or a camera's number to watch. Repeat it for more.",
        ),
    ] = None,
    scene: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="A scene file for each camera, in order; - for none."),
    ] = None,
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="The port; 0 takes a free one.")
    ] = 8000,
    host: Annotated[
        str,
        typer.Option(metavar="ADDRESS", help="Where to listen. Any but loopback needs a token."),
    ] = "127.0.0.1",
    token: Annotated[
        str | None,
        typer.Option(metavar="TEXT", envvar="KEELSIGHT_TOKEN", help="What callers must present."),
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A further name of this server, such as a proxy's."),
    ] = None,
    conf: ConfOption = None,
    size: SizeOption = None,
    upload_mb: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Largest video or recording. Default: 500 MB."),
    ] = None,
) -> None:
    """Watch cameras on a web page, and detect over HTTP."""
    if stray:  # the parser's own complaint would repeat a camera's password
        raise UsageError("serve takes only options; put --camera before each camera")
    import_part("server.running").serve(
        model,
        camera or [],
        scene or [],
        size=size,
        conf=conf,
        host=host,
        port=port,
        token=token,
        names=allow_host or [],
        upload_mb=upload_mb,
    )
