"""The routes and their limits."""

from collections.abc import Iterator
from importlib.resources import files
from typing import Annotated, Any

from anyio import CapacityLimiter, from_thread, to_thread
from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import HTMLResponse, JSONResponse, Response
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from starlette.requests import ClientDisconnect

from rnn_cli.data.inputs import TEXT, Inputs
from rnn_cli.errors import RnnError
from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.readers.memory import inputs_in
from rnn_cli.tasks.display import TEMPLATES, Display

MAX_BODY_BYTES = 5_000_000
MAX_TEXTS = 1_000
MAX_EXPLAINED_TEXTS = 10
MAX_TEXT_LENGTH = 100_000
PREDICTIONS_AT_ONCE = 4
SLICE_CHARACTERS = 100_000
CLIENT_LEFT = 499
PAGE_FILES = ("page.html", "page.js")
PAGE_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "connect-src 'self'; img-src data:"
)


Text = Annotated[str, Field(max_length=MAX_TEXT_LENGTH)]


Row = dict[str, Text | int | float | bool | None]  # the model's inputs, by name


class PredictRequest(BaseModel):
    """It has either `texts` or `rows`."""

    model_config = ConfigDict(extra="forbid", strict=True)

    texts: list[Text] = Field([], max_length=MAX_TEXTS, fail_fast=True)
    rows: list[Row] = Field([], max_length=MAX_TEXTS, fail_fast=True)
    explain: bool = Field(
        False, description=f"Weigh each word, of {MAX_EXPLAINED_TEXTS} texts at most."
    )
    explain_label: str | None = Field(None, description="Explain this one, not the likeliest.")
    precision: float | None = Field(None, gt=0, le=1, description="As `rnn predict --precision`.")
    min_confidence: float | None = Field(None, ge=0, le=1, description="Below it, `unsure`.")


class Word(BaseModel):
    token: str
    weight: float = Field(description="How far the label's log-odds fall without this word.")
    start: int = Field(description="In Unicode code points.")
    end: int


class Prediction(BaseModel):
    """The task adds its own fields."""

    text: str
    explained_label: str | None = None
    explanation: list[Word] | None = None
    pair_explanation: list[Word] | None = None
    column_explanation: list[dict[str, Any]] | None = Field(
        None, description="Each `column`, its `value`, and its `weight` against typical values."
    )
    read: tuple[int, int] | None = Field(None, description="The span that was not cut.")
    ignored: list[tuple[int, int]] | None = Field(None, description="Spans that gave no token.")
    cut: tuple[int, int] | None = Field(None, description="The middle of a long text, if cut out.")


def _response_model(display: Display) -> type[BaseModel]:
    fields: dict[str, Any] = {
        name: (field.type, Field(None, description=field.description))
        for name, field in display.fields().items()
    }
    prediction: Any = create_model("Prediction", __base__=Prediction, **fields)
    return create_model("PredictResponse", predictions=(list[prediction], ...))


def _page(display: Display) -> str:
    page, script = (files(__package__).joinpath(name).read_text("utf-8") for name in PAGE_FILES)
    own_script = (TEMPLATES / f"{display.template}.js").read_text("utf-8")
    return page.replace("<script></script>", f"<script>\n{own_script}\n{script}</script>")


def create_app(predictor: SavedPredictor, threshold: float | None = None) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from another host.
    app = FastAPI(title="rnn", version="1", docs_url=None, redoc_url=None)
    page = _page(predictor.task.display)
    run = predictor.run
    task = predictor.task
    workers = CapacityLimiter(PREDICTIONS_AT_ONCE)
    request_schema = PredictRequest.model_json_schema()
    body_schema = {"application/json": {"schema": request_schema}}

    @app.get("/", include_in_schema=False)
    async def show_page() -> HTMLResponse:
        return HTMLResponse(page, headers={"Content-Security-Policy": PAGE_POLICY})

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """Answers at once, however busy the model is."""
        return {"status": "ok", "task": task.name, "labels": task.names}

    @app.get("/model")
    async def describe() -> dict[str, Any]:
        """Which model this is, and where it draws its lines."""
        return {
            "name": run.path.resolve().name,
            "data": run.data.name,
            "task": task.name,
            "labels": task.names,
            "inputs": predictor.featurizer.input_names,
            "threshold": None,
            "min_confidence": threshold,
            "max_text_length": MAX_TEXT_LENGTH,
        } | task.display.page_settings()

    @app.post(
        "/predict",
        response_model=_response_model(task.display),
        responses={
            413: {"description": f"The body is over {MAX_BODY_BYTES:,} bytes."},
            422: {"description": "The body is not such JSON, or is past a limit."},
        },
        openapi_extra={"requestBody": {"required": True, "content": body_schema}},
    )
    async def predict(request: Request) -> Response:
        """One prediction for each text, in order."""
        asked = _parse(await _read_body(request))

        def answer() -> Response:
            limit = threshold
            if asked.precision is not None or asked.min_confidence is not None:
                limit = predictor.threshold(asked.precision, asked.min_confidence)
            explain = asked.explain_label or asked.explain
            predictions = []
            for inputs in _slices(_inputs_of(asked, predictor), 0 if explain else SLICE_CHARACTERS):
                if from_thread.run(request.is_disconnected):
                    return Response(status_code=CLIENT_LEFT)
                predictions += predictor.predict(inputs, explain, min_confidence=limit)
            return JSONResponse({"predictions": predictions})

        try:
            return await to_thread.run_sync(answer, limiter=workers)
        except RnnError as error:
            raise HTTPException(422, str(error).replace(str(run.path), "This model")) from None

    return app


def _inputs_of(asked: PredictRequest, predictor: SavedPredictor) -> Inputs:
    if predictor.featurizer.input_names != [TEXT]:
        return inputs_in(asked.rows or asked.texts, predictor.schema)
    if any(list(row) != [TEXT] or not isinstance(row[TEXT], str) for row in asked.rows):
        raise RnnError('rows: this model reads a text alone. Send {"rows": [{"text": "..."}]}.')
    return Inputs.of_texts(asked.texts or [str(row[TEXT]) for row in asked.rows])


def _slices(inputs: Inputs, characters: int) -> Iterator[Inputs]:
    """Work goes in steps, so that it can stop once nobody waits for it."""
    start = size = 0
    for stop, row in enumerate(inputs.rows(), 1):
        if (size := size + sum(map(len, row.values()))) >= characters or stop == len(inputs):
            yield inputs.take(range(start, stop))
            start = stop
            size = 0


async def _read_body(request: Request) -> bytes:
    """Read here and not by FastAPI, which would take in a body of any size first."""
    too_large = HTTPException(413, f"The body is over the limit of {MAX_BODY_BYTES:,} bytes.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise too_large
    except ClientDisconnect:
        raise HTTPException(400, "The body ended early.") from None
    return bytes(body)


def _parse(body: bytes) -> PredictRequest:
    try:
        asked = PredictRequest.model_validate_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        where = ".".join(map(str, first["loc"]))[:100] or "body"
        raise HTTPException(422, f'{where}: {first["msg"]}. Send {{"texts": ["..."]}}.') from None
    if len(asked.model_fields_set & {"texts", "rows"}) != 1:
        raise HTTPException(422, 'Send either {"texts": ["..."]} or {"rows": [{"text": "..."}]}.')
    if (asked.explain or asked.explain_label) and len(
        asked.texts or asked.rows
    ) > MAX_EXPLAINED_TEXTS:
        raise HTTPException(422, f"explain takes at most {MAX_EXPLAINED_TEXTS} texts a request.")
    return asked
