"""The routes and their limits."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, TypeVar

from anyio import CapacityLimiter, from_thread, to_thread
from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import HTMLResponse, JSONResponse, Response
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from starlette.requests import ClientDisconnect

from rnn_cli.data.inputs import Inputs
from rnn_cli.data.schema import TEXT
from rnn_cli.errors import RnnError, RowError
from rnn_cli.features.columns import Columns
from rnn_cli.inference.notices import Notices
from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.inference.several import SeveralPredictors
from rnn_cli.readers.applying import named_rows
from rnn_cli.readers.table import UNNAMED, name_key
from rnn_cli.tasks.display import PLAIN_TEMPLATES, Display
from rnn_cli.tasks.language_model.generation import Sampling, continuation, unknown_tokens

MAX_BODY_BYTES = 5_000_000
MAX_TEXTS = 1_000
MAX_EXPLAINED_TEXTS = 10
MAX_TEXT_LENGTH = 100_000
MAX_GENERATED_TOKENS = 5_000
PREDICTIONS_AT_ONCE = 4
SLICE_CHARACTERS = 100_000
SLICE_TOKENS = 50
MOST_OFFERED = 200  # values of a category
PLAIN_NAMES = ("label", "labels", "class", "target", "value", "output", "entities", "tags")
CLIENT_LEFT = 499
PAGE_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "connect-src 'self'; img-src data:"
)


Asked = TypeVar("Asked", bound=BaseModel)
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
    top: int | None = Field(None, ge=1, description="So many alternatives, of a written answer.")


class GenerateRequest(BaseModel):
    """As the options of `rnn generate`."""

    model_config = ConfigDict(extra="forbid", strict=True)

    prompt: Text = ""
    length: int | None = Field(None, ge=1, le=MAX_GENERATED_TOKENS)
    lines: int | None = Field(
        None, ge=1, le=MAX_GENERATED_TOKENS, description="Cut at that many tokens too."
    )
    temperature: float = 1.0
    top_p: float = 1.0
    seed: int | None = None
    acrostic: str | None = None


class Generated(BaseModel):
    prompt: str
    text: str = Field(description="What follows the prompt.")
    unknown: list[str] | None = Field(None, description="Tokens that the model never saw, if any.")


class Word(BaseModel):
    token: str
    weight: float = Field(description="How far the label's log-odds fall without this word.")
    start: int = Field(description="In Unicode code points.")
    end: int


class Prediction(BaseModel):
    """The task adds its own fields."""

    text: str = Field("", description="Not repeated for each of several targets.")
    unread: list[str] | None = Field(None, description="Columns whose cells could not be used.")
    explained_label: str | None = None
    explanation: list[Word] | None = None
    pair_explanation: list[Word] | None = None
    column_explanation: list[dict[str, Any]] | None = Field(
        None, description="Each `column`, its `value`, and its `weight` against typical values."
    )
    pair_read: tuple[int, int] | None = None
    pair_ignored: list[tuple[int, int]] | None = None
    pair_cut: tuple[int, int] | None = None
    read: tuple[int, int] | None = Field(None, description="The span that was not cut.")
    ignored: list[tuple[int, int]] | None = Field(None, description="Spans that gave no token.")
    cut: tuple[int, int] | None = Field(None, description="The middle of a long text, if cut out.")


def _response_model(displays: dict[str, Display]) -> type[BaseModel]:
    answers: dict[str, Any] = {target: _answer_model(own) for target, own in displays.items()}
    prediction = answers.get("")
    if prediction is None:
        fields: dict[str, Any] = {
            f"target_{number}": (answer, Field(alias=target))
            for number, (target, answer) in enumerate(answers.items())
        }
        targets = (create_model("Targets", **fields), ...)
        prediction = create_model("Predictions", text=(str, ...), targets=targets)
    return create_model("PredictResponse", predictions=(list[prediction], ...))  # type: ignore[valid-type]


def _answer_model(display: Display) -> type[BaseModel]:
    fields: dict[str, Any] = {
        field.key: (field.type, Field(None, description=field.description))
        for field in display.fields
        if field.key
    }
    return create_model("Prediction", __base__=Prediction, **fields)


def _page(displays: Iterable[Display]) -> str:
    """It has every task's view, so that it can follow a server that is started with another run."""
    folder = Path(__file__).parent
    views = {
        *PLAIN_TEMPLATES.parent.glob("*/page.js"),
        *(own.templates / "page.js" for own in displays),
    }
    paths = [folder / "drawing.js", *sorted(views), folder / "page.js"]
    script = "\n".join(path.read_text("utf-8") for path in paths)
    page = (folder / "page.html").read_text("utf-8")
    return page.replace("<script></script>", f"<script>\n{script}</script>")


def _described(predictor: SavedPredictor, threshold: float | None) -> dict[str, Any]:
    run = predictor.run
    task = predictor.task
    labels = [name for name in predictor.schema.names("label") if not UNNAMED.fullmatch(name)]
    return {
        "name": run.path.resolve().name,
        "started": run.manifest["started"],
        "data": run.data.name,
        "task": task.name,
        "subject": task.display.subject,
        "target": labels[0]
        if len(labels) == 1 and name_key(labels[0]) not in PLAIN_NAMES
        else None,
        "view": task.display.templates.name,
        "strong_weight": task.display.strong_weight,
        "labels": task.names,
        "inputs": predictor.schema.input_keys,
        "fields": _fields(predictor),
        "threshold": None,
        "min_confidence": threshold,
        "max_text_length": MAX_TEXT_LENGTH,
    } | task.display.page_settings()


def _fields(predictor: SavedPredictor) -> dict[str, Any]:
    """For each input beside the text: its column's name, its kind, and the values to offer."""
    columns = predictor.featurizer.find(Columns)
    values = (
        {each.key: each.commonest(MOST_OFFERED) for each in columns.encodings} if columns else {}
    )
    return {
        column.key: {
            "name": column.name,
            "kind": column.kind,
            "unit": column.unit,
            "values": values.get(column.key, []),
        }
        for column in predictor.schema.with_role("pair", "input")
    }


def create_app(predictor: SavedPredictor | SeveralPredictors, **served: Any) -> FastAPI:
    """`served` is a `precision` or a `min_confidence`, for requests that name neither."""
    # FastAPI's own documentation pages load their scripts from another host.
    app = FastAPI(title="rnn", version="1", docs_url=None, redoc_url=None)
    models = predictor.targets
    usual: Any = predictor.asked(**served)
    page = _page(usual.displays.values())
    by_target = getattr(usual, "by_target", {"": usual})
    described = {
        target: _described(own, by_target[target].sure_from) for target, own in models.items()
    }
    description = described.get("") or {
        "name": ", ".join(models),
        "data": ", ".join(dict.fromkeys(own["data"] for own in described.values())),
        "task": "several targets",
        "subject": f"model of {len(models)} targets",
        "view": "several",
        "labels": [],
        "targets": described,
        "inputs": predictor.schema.input_keys,
        "fields": {
            key: field for own in described.values() for key, field in own["fields"].items()
        },
        "max_text_length": MAX_TEXT_LENGTH,
    }
    workers = CapacityLimiter(PREDICTIONS_AT_ONCE)

    async def on_a_worker(work: Callable[[], Any]) -> Any:
        try:
            return await to_thread.run_sync(work, limiter=workers)
        except RnnError as error:
            message = str(error)
            for model in models.values():
                message = message.replace(f"{model.run.path} ", "This model ")
            raise HTTPException(422, message) from None

    @app.get("/", include_in_schema=False)
    async def show_page() -> HTMLResponse:
        return HTMLResponse(page, headers={"Content-Security-Policy": PAGE_POLICY})

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """Answers at once, however busy the model is."""
        return {"status": "ok", "task": description["task"], "labels": description["labels"]}

    @app.get("/model")
    async def describe() -> dict[str, Any]:
        """Which model this is, and where it draws its lines."""
        return description

    @app.post(
        "/predict",
        response_model=_response_model(usual.displays),
        **_documented_body(PredictRequest),
    )
    async def predict(request: Request) -> Response:
        """One prediction for each text, in order."""
        asked = _predict_request(await _read_body(request))

        def answer() -> Response:
            explain = asked.explain_label or asked.explain
            own = {"precision": asked.precision, "min_confidence": asked.min_confidence}
            has_own = any(value is not None for value in own.values())
            options: Any = predictor.asked(explain, top=asked.top, **(own if has_own else served))
            predictions: list[Any] = []
            for inputs in _slices(_inputs_of(asked, predictor), 0 if explain else SLICE_CHARACTERS):
                if from_thread.run(request.is_disconnected):
                    return Response(status_code=CLIENT_LEFT)
                try:
                    predictions += predictor.predictions(inputs, options, Notices())
                except RowError as error:
                    raise RowError(len(predictions) + error.place, error.problem) from None
            return JSONResponse({"predictions": predictions})

        return await on_a_worker(answer)

    @app.post("/generate", response_model_exclude_none=True, **_documented_body(GenerateRequest))
    async def generate(request: Request) -> Generated:
        """A language model goes on from the prompt."""
        asked = _parsed(GenerateRequest, await _read_body(request), '{"prompt": "..."}')

        def write() -> Generated:
            sampling = Sampling(**asked.model_dump(exclude={"prompt"}))
            if not isinstance(predictor, SavedPredictor):
                raise RnnError("Generating is for one language model. Serve that run alone.")
            if from_thread.run(request.is_disconnected):  # while it waited for a worker
                raise HTTPException(CLIENT_LEFT, "The client left.")
            pieces = continuation(predictor.model, predictor.featurizer, asked.prompt, sampling)
            written = []
            for count, piece in enumerate(islice(pieces, MAX_GENERATED_TOKENS), 1):
                if count % SLICE_TOKENS == 0 and from_thread.run(request.is_disconnected):
                    raise HTTPException(CLIENT_LEFT, "The client left.")
                written.append(piece)
            unknown = unknown_tokens(predictor.featurizer, asked.prompt) or None
            return Generated(prompt=asked.prompt, text="".join(written), unknown=unknown)

        return await on_a_worker(write)

    return app


def _documented_body(kind: type[BaseModel]) -> dict[str, Any]:
    content = {"application/json": {"schema": kind.model_json_schema()}}
    return {
        "responses": {
            413: {"description": f"The body is over {MAX_BODY_BYTES:,} bytes."},
            422: {"description": "The body is not such JSON, or is past a limit."},
        },
        "openapi_extra": {"requestBody": {"required": True, "content": content}},
    }


def _inputs_of(asked: PredictRequest, predictor: SavedPredictor | SeveralPredictors) -> Inputs:
    if predictor.schema.input_keys != [TEXT]:
        rows = asked.rows or [{TEXT: text} for text in asked.texts]
        return named_rows(rows, predictor.dialect, predictor.schema)
    if any(list(row) != [TEXT] or not isinstance(row[TEXT], str) for row in asked.rows):
        raise RnnError('rows: this model reads a text alone. Send {"rows": [{"text": "..."}]}.')
    return Inputs.of_texts(asked.texts or [str(row[TEXT]) for row in asked.rows])


def _slices(inputs: Inputs, characters: int) -> Iterator[Inputs]:
    """Work goes in steps, so that it can stop once nobody waits for it."""
    start = size = 0
    for stop, row in enumerate(inputs.as_written().rows(), 1):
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


def _parsed(kind: type[Asked], body: bytes, example: str) -> Asked:
    try:
        return kind.model_validate_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        where = ".".join(map(str, first["loc"]))[:100] or "body"
        raise HTTPException(422, f"{where}: {first['msg']}. Send {example}.") from None


def _predict_request(body: bytes) -> PredictRequest:
    forms = '{"texts": ["..."]} or {"rows": [{"text": "..."}]}'
    asked = _parsed(PredictRequest, body, forms)
    if len(asked.model_fields_set & {"texts", "rows"}) != 1:
        raise HTTPException(422, f"Send either {forms}.")
    if (asked.explain or asked.explain_label) and len(
        asked.texts or asked.rows
    ) > MAX_EXPLAINED_TEXTS:
        raise HTTPException(422, f"explain takes at most {MAX_EXPLAINED_TEXTS} texts a request.")
    return asked
