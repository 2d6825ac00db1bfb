"""Open a model's files as a `PretrainedEncoder`."""

from collections.abc import Sequence

from rnn_cli.encoders.choice import family_of
from rnn_cli.encoders.encoder import PretrainedEncoder
from rnn_cli.encoders.graph import EncoderSpec, encoder_graph
from rnn_cli.encoders.hub import ModelFiles
from rnn_cli.encoders.tokenizer import special_token_ids, tokenizer_of
from rnn_cli.errors import RnnError
from rnn_cli.system.onnx_model import OnnxModel
from rnn_cli.text.pieces import HFTokenizer

# Without VNNI, x86 adds two products of a byte and a weight in 16 bits. Wider weights overflow.
SAFE_WEIGHT_BITS = 7
MAX_WINDOW_LENGTH = 256  # attention costs the square of it
# Any text shows which of a model's channels are large. It is the same for everyone, so that one
# model gives one graph, whose vectors can be cached.
SAMPLE_TEXT = (
    "Why hasn't my card arrived? I ordered it on 3 May, and paid $12.50 for it. The film is slow, "
    "but its last hour is a joy! Shares in Lisbon fell by 2% as the rain set in. Gracias, ça va. "
    "这家酒店的房间很干净，服务也不错。球队昨天在北京赢了比赛，明天还要考试吗？"
)


def open_encoder(
    files: ModelFiles, layers: Sequence[int] | None = None, quantised: bool = True
) -> PretrainedEncoder:
    """Build a model's tokenizer and ONNX graph, for the mean of `layers` or the top one."""
    config = files.json("config.json")
    family = family_of(files)
    dimensions = family.dimensions_in(config)
    tokenizer = tokenizer_of(files)
    pieces = HFTokenizer.from_document(tokenizer)
    max_length = files.sentence_settings.get("max_seq_length") or MAX_WINDOW_LENGTH
    chosen_layers = _chosen_layers(layers, files, dimensions.depth)
    is_sentence_layer = files.is_sentence_model and chosen_layers == (dimensions.depth,)
    first_mark, last_mark = special_token_ids(files.name, tokenizer)
    prompt = pieces.token_ids(pieces.tokenize_batch([files.prompt.strip()])).values.tolist()
    spec = EncoderSpec(
        family=family,
        config=config,
        opening=(first_mark, *prompt),
        closing=last_mark,
        pools_by_first=is_sentence_layer and files.pooling == "cls",
        longest=min(dimensions.positions, max_length, MAX_WINDOW_LENGTH),
        layers=chosen_layers,
    )
    weight_bits = SAFE_WEIGHT_BITS if quantised else 32
    sample_ids = pieces.token_ids(pieces.tokenize_batch([SAMPLE_TEXT])).values
    return PretrainedEncoder(
        name=files.name,
        revision=files.revision,
        width=dimensions.width,
        gives_sentence_vectors=is_sentence_layer and files.pooling in ("mean", "cls"),
        pieces=pieces,
        model=OnnxModel(encoder_graph(files, spec, weight_bits, sample_ids)),
    )


def _chosen_layers(wanted: Sequence[int] | None, files: ModelFiles, depth: int) -> tuple[int, ...]:
    if wanted is None:
        return (depth,)
    if max(wanted) > depth:
        raise RnnError(f"features.encoder_layers: {files.name} has the layers 1 to {depth} only.")
    return tuple(sorted(set(wanted)))
