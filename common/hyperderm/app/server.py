"""The app's page, and a card for each photograph that it sends. Photographs stay in memory."""

from asyncio import Lock
from collections import Counter
from importlib.resources import files

import numpy as np
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Mount, Route

from hyperderm.app.guard import guarded
from hyperderm.app.listener import Listener
from hyperderm.data.details import BODY_SITES, SEXES, Details, details_from
from hyperderm.data.details.spellings import OLDEST
from hyperderm.data.images import FORMAT_NAMES
from hyperderm.errors import InputError
from hyperderm.prediction import Predictor
from hyperderm.prediction.cards import Card, Cards
from hyperderm.prediction.inputs import Source

MAX_UPLOAD_BYTES = 100_000_000
_TOO_LARGE = f"larger than {MAX_UPLOAD_BYTES // 10**6} MB; save it smaller, or as a JPEG"


def serve(listener: Listener, predictor: Predictor, model: str) -> None:
    """Answer until stopped. `model` is what the page calls the model."""
    # The first answer is several times slower than the rest.
    predictor.predict(np.zeros((64, 64, 3), np.uint8), explain=True)
    app = Starlette(routes=[Mount(f"/{listener.key}", routes=_routes(predictor, model))])
    config = uvicorn.Config(
        guarded(app, listener.key),
        access_log=False,  # it would hold the key, and patients' details and file names
        log_level="error",
        proxy_headers=False,  # or a client could hide its port, and so its account
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=2,
    )
    uvicorn.Server(config).run([listener.socket])


def _routes(predictor: Predictor, model: str) -> list[Route]:
    cards, one_at_a_time = Cards(predictor), Lock()
    parts = cards.page(
        "app/page.html",
        {},
        Counter(),
        model=model,
        details=[name for name in Details._fields if name in predictor.details],
        oldest=OLDEST,
        choices={"sex": SEXES, "body_site": BODY_SITES},
        formats=FORMAT_NAMES,
        most_bytes=MAX_UPLOAD_BYTES,
        too_large=_TOO_LARGE,
        unread_card=cards.html(Card("", "unread", "")),
    )
    page, script = "".join(parts), (files(__package__) / "page.js").read_bytes()

    def card_for(source: Source) -> str:
        [prediction] = predictor.predict(source, explain=True)
        return cards.html(cards.of(prediction))

    async def answer(request: Request) -> Response:
        name, details = request.query_params.get("name") or "picture", _details(request)
        source = Source(name, await _upload(request), details)
        async with one_at_a_time:
            return HTMLResponse(await run_in_threadpool(card_for, source))

    return [
        Route("/", lambda _: HTMLResponse(page)),
        Route("/page.js", lambda _: Response(script, media_type="text/javascript")),
        Route("/card", answer, methods=["POST"]),
    ]


def _details(request: Request) -> Details:
    try:
        return details_from(*map(request.query_params.get, ("age", "sex", "body_site")))
    except InputError as error:
        raise HTTPException(400, str(error)) from None


async def _upload(request: Request) -> bytes:
    """The body is the file itself: a form's parser would put a large one in a temporary file."""
    if int(request.headers.get("content-length", 0)) > MAX_UPLOAD_BYTES:
        raise HTTPException(413, _TOO_LARGE)
    content = bytearray()
    try:
        async for part in request.stream():
            content += part
            if len(content) > MAX_UPLOAD_BYTES:
                raise HTTPException(413, _TOO_LARGE)
    except ClientDisconnect:
        raise HTTPException(400, "the upload was cut off") from None
    return bytes(content)
