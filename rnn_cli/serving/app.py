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
from rnn_cli.errors import RnnError
from rnn_cli.features.columns import TabularFeatures
from rnn_cli.inference.input_warnings import InputWarnings
from rnn_cli.inference.multi_target import MultiTargetPredictor
from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.readers.applying import parse_keyed_rows
from rnn_cli.readers.table import UNNAMED, name_key
from rnn_cli.tasks.formatter import PLAIN_TEMPLATES, ResultFormatter
from rnn_cli.tasks.language_model.generation import Sampling, generate_text, unknown_tokens

MAX_BODY_BYTES = 5_000_000
MAX_TEXTS = 1_000
MAX_EXPLAINED_TEXTS = 10
MAX_TEXT_LENGTH = 100_000
MAX_GENERATED_TOKENS = 5_000
MAX_CONCURRENT_PREDICTIONS = 4
SLICE_CHARACTERS = 100_000
SLICE_TOKENS = 50
MAX_OFFERED = 200  # values of a category
PLAIN_NAMES = ("label", "labels", "class", "target", "value", "output", "entities", "tags")
CLIENT_LEFT = 499
PAGE_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "connect-src 'self'; img-src data:"
)


SomeRequest = TypeVar("SomeRequest", bound=BaseModel)
Text = Annotated[str, Field(max_length=MAX_TEXT_LENGTH)]


JsonRow = dict[str, Text | int | float | bool | None]  # the model's inputs, by name


class PredictRequest(BaseModel):
    """It has either `texts` or `rows`."""

    model_config = ConfigDict(extra="forbid", strict=True)

    texts: list[Text] = Field([], max_length=MAX_TEXTS, fail_fast=True)
    rows: list[JsonRow] = Field([], max_length=MAX_TEXTS, fail_fast=True)
    explain: bool = Field(
        False, description=f"Weigh each word, of {MAX_EXPLAINED_TEXTS} texts at most."
    )
    explain_label: str | dict[str, str] | None = Field(
        None, description="Explain this one, not the predicted. By target, if there are several."
    )
    precision: float | None = Field(None, gt=0, le=1, description="As `rnn predict --precision`.")
    min_confidence: float | None = Field(None, ge=0, le=1, description="Below it, `unsure`.")
    top: int | None = Field(
        None, ge=1, description="How many alternatives to give, for text to text."
    )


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


class PredictionSchema(BaseModel):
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


def _response_model(formatter: ResultFormatter | dict[str, ResultFormatter]) -> type[BaseModel]:
    """Build the pydantic model of the /predict response, for the OpenAPI schema."""
    if isinstance(formatter, dict):
        fields: dict[str, Any] = {
            f"target_{index}": (_prediction_schema(each), Field(alias=target))
            for index, (target, each) in enumerate(formatter.items())
        }
        targets = (create_model("Targets", **fields), ...)
        prediction = create_model("Predictions", text=(str, ...), targets=targets)
    else:
        prediction = _prediction_schema(formatter)
    return create_model("PredictResponse", predictions=(list[prediction], ...))  # type: ignore[valid-type]


def _prediction_schema(formatter: ResultFormatter) -> type[BaseModel]:
    fields: dict[str, Any] = {
        field.key: (field.type, Field(None, description=field.description))
        for field in formatter.fields
        if field.key
    }
    return create_model("Prediction", __base__=PredictionSchema, **fields)


def _page(formatters: Iterable[ResultFormatter]) -> str:
    """Build the served page, with every task's view, so that it can follow a restarted server."""
    folder = Path(__file__).parent
    views = {
        *PLAIN_TEMPLATES.parent.glob("*/page.js"),
        *(formatter.templates / "page.js" for formatter in formatters),
    }
    paths = [folder / "drawing.js", *sorted(views), folder / "page.js"]
    script = "\n".join(path.read_text("utf-8") for path in paths)
    page = (folder / "page.html").read_text("utf-8")
    return page.replace("<script></script>", f"<script>\n{script}</script>")


def _describe_model(predictor: SavedPredictor, threshold: float | None) -> dict[str, Any]:
    """Return what `GET /model` says of one model."""
    run = predictor.run
    task = predictor.task
    labels = [name for name in predictor.schema.names("label") if not UNNAMED.fullmatch(name)]
    return {
        "name": run.path.resolve().name,
        "started": run.manifest["started"],
        "data": run.data.name,
        "task": task.name,
        "subject": task.formatter.subject,
        "target": labels[0]
        if len(labels) == 1 and name_key(labels[0]) not in PLAIN_NAMES
        else None,
        "view": task.formatter.templates.name,
        "strong_weight": task.formatter.strong_weight,
        "labels": task.names,
        "inputs": predictor.schema.input_keys,
        "fields": _fields(predictor),
        "threshold": None,
        "min_confidence": threshold,
        "max_text_length": MAX_TEXT_LENGTH,
    } | task.formatter.page_settings()


def _describe_targets(
    predictor: MultiTargetPredictor, thresholds: dict[str, float | None]
) -> dict[str, Any]:
    """Return what `GET /model` says of several runs."""
    described = {
        name: _describe_model(model, thresholds[name]) for name, model in predictor.targets.items()
    }
    label_columns = {tuple(run.data.schema.names("label")) for run in predictor.runs}
    is_one_target = len(label_columns) == 1  # as in a folder of configs
    count = len(described)
    return {
        "name": ", ".join(described),
        "data": ", ".join(dict.fromkeys(each["data"] for each in described.values())),
        "task": "several targets",
        "subject": f"set of {count} models" if is_one_target else f"model of {count} targets",
        "view": "several",
        "labels": [],
        "targets": described,
        "inputs": predictor.schema.input_keys,
        "fields": {
            key: field for each in described.values() for key, field in each["fields"].items()
        },
        "max_text_length": MAX_TEXT_LENGTH,
    }


def _fields(predictor: SavedPredictor) -> dict[str, Any]:
    """Return, for each input beside the text, its column's name, kind and values to offer."""
    columns = predictor.featurizer.get_feature(TabularFeatures)
    values = (
        {each.key: each.commonest_values(MAX_OFFERED) for each in columns.encodings}
        if columns
        else {}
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


def create_app(predictor: SavedPredictor | MultiTargetPredictor, **served: Any) -> FastAPI:
    """Build the FastAPI app. `served` is the default `precision` or `min_confidence`."""
    # FastAPI's own documentation pages load their scripts from another host.
    app = FastAPI(title="rnn", version="1", docs_url=None, redoc_url=None)
    default_options: Any = predictor.resolve_options(**served)
    if isinstance(predictor, MultiTargetPredictor):
        page = _page(default_options.formatter.values())
        description = _describe_targets(predictor, default_options.thresholds)
    else:
        page = _page([default_options.formatter])
        description = _describe_model(predictor, default_options.confidence_threshold)
    workers = CapacityLimiter(MAX_CONCURRENT_PREDICTIONS)

    async def on_a_worker(work: Callable[[], Any]) -> Any:
        """Run work on a worker thread, and turn an `RnnError` into a 422 response."""
        try:
            return await to_thread.run_sync(work, limiter=workers)
        except RnnError as error:
            message = str(error)
            for run in predictor.runs:
                message = message.replace(f"{run.path} ", "This model ")
            raise HTTPException(422, message) from None

    @app.get("/", include_in_schema=False)
    async def show_page() -> HTMLResponse:
        return HTMLResponse(page, headers={"Content-Security-Policy": PAGE_POLICY})

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """Respond at once, however busy the model is."""
        return {"status": "ok", "task": description["task"], "labels": description["labels"]}

    @app.get("/model")
    async def describe() -> dict[str, Any]:
        """Describe the model, its labels and its thresholds."""
        return description

    @app.post(
        "/predict",
        response_model=_response_model(default_options.formatter),
        **_documented_body(PredictRequest),
    )
    async def predict(request: Request) -> Response:
        """Predict each text or row, in order."""
        body = _predict_request(await _read_body(request))

        def run_prediction() -> Response:
            """Predict the request chunk by chunk, and stop if the client has left."""
            explain: Any = body.explain_label or body.explain
            if isinstance(explain, dict) and isinstance(predictor, SavedPredictor):
                raise RnnError("explain_label: this model has one target, so give one label.")
            requested = {"precision": body.precision, "min_confidence": body.min_confidence}
            has_threshold = any(value is not None for value in requested.values())
            options: Any = predictor.resolve_options(
                explain, top=body.top, **(requested if has_threshold else served)
            )
            predictions: list[Any] = []
            characters = 0 if explain else SLICE_CHARACTERS / options.relative_cost
            for inputs in _chunks(_inputs_of(body, predictor), characters):
                if from_thread.run(request.is_disconnected):
                    return Response(status_code=CLIENT_LEFT)
                predictions += predictor.predict_inputs(inputs, options, InputWarnings())
            return JSONResponse({"predictions": predictions})

        return await on_a_worker(run_prediction)

    @app.post("/generate", response_model_exclude_none=True, **_documented_body(GenerateRequest))
    async def generate(request: Request) -> Generated:
        """Continue a prompt with a language model."""
        body = _parsed(GenerateRequest, await _read_body(request), '{"prompt": "..."}')

        def write() -> Generated:
            """Generate the text, and stop if the client has left."""
            sampling = Sampling(**body.model_dump(exclude={"prompt"}))
            if not isinstance(predictor, SavedPredictor):
                raise RnnError("Generating is for one language model. Serve that run alone.")
            if from_thread.run(request.is_disconnected):  # while it waited for a worker
                raise HTTPException(CLIENT_LEFT, "The client left.")
            pieces = generate_text(predictor.model, predictor.featurizer, body.prompt, sampling)
            written = []
            for count, piece in enumerate(islice(pieces, MAX_GENERATED_TOKENS), 1):
                if count % SLICE_TOKENS == 0 and from_thread.run(request.is_disconnected):
                    raise HTTPException(CLIENT_LEFT, "The client left.")
                written.append(piece)
            unknown = unknown_tokens(predictor.featurizer, body.prompt) or None
            return Generated(prompt=body.prompt, text="".join(written), unknown=unknown)

        return await on_a_worker(write)

    return app


def _documented_body(kind: type[BaseModel]) -> dict[str, Any]:
    """Return the route arguments that document a request body and its errors."""
    content = {"application/json": {"schema": kind.model_json_schema()}}
    return {
        "responses": {
            413: {"description": f"The body is over {MAX_BODY_BYTES:,} bytes."},
            422: {"description": "The body is not such JSON, or is past a limit."},
        },
        "openapi_extra": {"requestBody": {"required": True, "content": content}},
    }


def _inputs_of(body: PredictRequest, predictor: SavedPredictor | MultiTargetPredictor) -> Inputs:
    """Convert a request's texts or rows to typed inputs."""
    if predictor.schema.input_keys != [TEXT]:
        rows = body.rows or [{TEXT: text} for text in body.texts]
        return parse_keyed_rows(rows, predictor.dialect, predictor.schema)
    if any(list(row) != [TEXT] or not isinstance(row[TEXT], str) for row in body.rows):
        raise RnnError('rows: this model reads a text alone. Send {"rows": [{"text": "..."}]}.')
    return Inputs.from_texts(body.texts or [str(row[TEXT]) for row in body.rows])


def _chunks(inputs: Inputs, characters: float) -> Iterator[Inputs]:
    """Yield chunks of about so many characters, so that work can stop when the client leaves."""
    start = size = 0
    for stop, row in enumerate(inputs.as_written().rows(), 1):
        if (size := size + sum(map(len, row.values()))) >= characters or stop == len(inputs):
            yield inputs.take(range(start, stop))
            start = stop
            size = 0


async def _read_body(request: Request) -> bytes:
    """Read a request's body up to the size limit, which FastAPI would not enforce."""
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


def _parsed(kind: type[SomeRequest], body: bytes, example: str) -> SomeRequest:
    try:
        return kind.model_validate_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        where = ".".join(map(str, first["loc"]))[:100] or "body"
        raise HTTPException(422, f"{where}: {first['msg']}. Send {example}.") from None


def _predict_request(body: bytes) -> PredictRequest:
    """Parse and check the body of a /predict request."""
    forms = '{"texts": ["..."]} or {"rows": [{"text": "..."}]}'
    parsed = _parsed(PredictRequest, body, forms)
    if len(parsed.model_fields_set & {"texts", "rows"}) != 1:
        raise HTTPException(422, f"Send either {forms}.")
    if (parsed.explain or parsed.explain_label) and len(
        parsed.texts or parsed.rows
    ) > MAX_EXPLAINED_TEXTS:
        raise HTTPException(422, f"explain takes at most {MAX_EXPLAINED_TEXTS} texts a request.")
    return parsed
