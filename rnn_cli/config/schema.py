"""Every setting, defined once. `docs/config.md` is generated from this file."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from rnn_cli.config.values import (
    WHOLE,
    ColumnNames,
    Count,
    EncodingName,
    Fraction,
    NonEmptyString,
    Positive,
    Range,
    Seed,
    StringList,
    Width,
    Window,
    any_spelling,
    as_list,
    as_row_number,
)

FormatName = Literal[
    "csv", "tsv", "excel", "json", "jsonl", "parquet", "fasttext", "label_first", "lines",
    "class_folders", "class_files", "parallel", "shards", "conll", "rasa", "slots",
    "tagged_words", "lexicon",
]  # fmt: skip
# `tasks.register` adds to these.
TASK_NAMES = ["classification", "regression", "tagging", "language_model", "text_to_text"]
TaskName = Annotated[
    str, any_spelling(TASK_NAMES), Field(json_schema_extra={"enum": [*TASK_NAMES]})
]
Offsets = Literal[
    "characters", "characters_inclusive", "utf16", "utf16_inclusive", "tokens", "tokens_inclusive"
]  # fmt: skip
DecimalMark = Literal["point", "comma"]
Level = Literal["word", "char", "piece"]
Chinese = Literal["words", "characters"]
Punctuation = Literal["drop", "keep"]
Side = Literal["pre", "post"]
Cut = Literal["pre", "post", "middle"]
Depths = Annotated[tuple[Count, ...], Field(min_length=1, max_length=64), BeforeValidator(as_list)]
EncoderLayers = Literal["auto"] | Depths | None
Index = Literal["frequency", "hash"]
EmbeddingKind = Literal["learned", "one_hot", "cooccurrence", "pretrained", "huggingface"]
CellName = Literal["simple_rnn", "lstm", "gru"]
GateStart = Literal["auto", "chrono", "keras"]
MergeMode = Literal["concat", "sum", "ave", "mul"]
Pooling = Literal["last", "max", "mean", "max_mean"]
Optimizer = Literal["adam", "sparse_adam", "muon", "rmsprop", "sgd"]
ScheduleName = Literal["constant", "cosine"]
Engine = Literal["auto", "fused", "keras"]


SCARCE_TOKENS = 50_000
AUTO_BATCH_SIZES = (16, 32, 64, 128)
MIN_AUTO_STEPS = 300
MIN_AUTO_EPOCHS = 3
NO_COLUMN = "none"


def setting(default: Any, description: str, known_as: str = "") -> Any:
    """Define a setting.

    `known_as` has its names in Keras and PyTorch, separated by spaces. They are not accepted as
    keys, but an error message leads from them to this one.
    """
    extra: dict[str, Any] = {"x-known-as": known_as.split()} if known_as else {}
    return Field(default, description=description, json_schema_extra=extra)


class Section(BaseModel):
    # Validators are built on first use: a command pays only for the sections that it reads.
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class DataConfig(Section):
    """Where the labelled texts are, and how they are split."""

    source: NonEmptyString = setting(
        "imdb", "`imdb`, or a file or folder of labelled texts (`--data`).", known_as="dataset file"
    )
    extra: StringList = setting((), "More labelled files to add to it (a repeated `--data`).")
    unlabelled: StringList = setting(
        (), "Files of [texts without labels](configuring.md#embeddings) (`--unlabelled`)."
    )
    classes: StringList = setting(
        (), "The names of the classes, or one file of them, to start without labels (`--classes`)."
    )
    validation: NonEmptyString | None = setting(
        None,
        "A file or folder of validation texts (`--validation`), in place of a split.",
        known_as="validation_data val_data",
    )
    test: NonEmptyString | None = setting(None, "A file or folder of test texts (`--test`).")
    task: TaskName | None = setting(
        None,
        "Whether a text has classes, a number, spans or another text, or is itself what a "
        "[language model](language-models.md) learns. Null: detect it.",
    )
    format: Annotated[FormatName, any_spelling(FormatName)] | None = setting(
        None, "The [format](data.md#formats) of the files. Null: find it."
    )
    header: Annotated[
        bool | Annotated[int, Field(ge=1, le=1_000)] | None, BeforeValidator(as_row_number)
    ] = setting(None, "Whether a table has a header, or the number of its row. Null: find it.")
    text: ColumnNames | None = setting(
        None,
        "The text column, by name or number, or a list to join. Null: find it.",
        known_as="text_column",
    )
    label: ColumnNames | None = setting(
        None,
        "The label column. A list names a 0/1 column for each label, or "
        "[several targets](targets.md). Null: find it.",
        known_as="target label_column",
    )
    pair: NonEmptyString | None = setting(
        None,
        "The column of [a second text](tables.md#pairs). Null: find it by its name. "
        "`none`: no pair.",
    )
    columns: StringList = setting(
        (), "[Columns](tables.md#columns) of numbers, categories or dates to read too, or `all`."
    )
    label_separator: NonEmptyString | None = setting(
        None, "What separates several labels in one cell. Null: detect it."
    )
    multi_label: bool | None = setting(
        None,
        "True: an empty label means that no label applies. False: such a row is left out, and "
        "every cell is one class. Null: detect it.",
    )
    offsets: Annotated[Offsets, any_spelling(Offsets)] | None = setting(
        None,
        "What spans' offsets count. With `_inclusive`, `end` is the last position, and not one "
        "past it. Null: detect it.",
    )
    decimal_mark: Annotated[DecimalMark, any_spelling(DecimalMark)] | None = setting(
        None, "The decimal mark of the data's numbers. Null: detect it."
    )
    class_names: bool = setting(True, "Replace class numbers with a Parquet file's class names.")
    encoding: EncodingName | None = setting(None, "The files' text encoding. Null: detect it.")
    sheet: NonEmptyString | None = setting(
        None, "The sheet of a workbook that has several with content."
    )
    group: ColumnNames | None = setting(
        None,
        "A column such as a customer's id, or a list of them. The rows of each id "
        "[stay in one split](data.md#splits). Null: those that are named as ids. `none`: no group.",
    )
    time: NonEmptyString | None = setting(
        None, "A column of dates. The newest rows are the test set, and those before validate."
    )
    day_first: bool | None = setting(
        None, "Whether a date such as 03/04/2025 is the 3rd of April. Null: detect it."
    )
    validation_split: Fraction = setting(
        0.2,
        "Fraction of the training rows that chooses the epoch and calibrates. 0: do neither.",
        known_as="val_split val_size",
    )
    test_split: Fraction = setting(
        0.2, "Fraction held out for the test if the data has no test set.", known_as="test_size"
    )
    seed: Seed = setting(0, "Chooses the validation and test rows.")

    @property
    def group_columns(self) -> list[str]:
        """The group columns that `data.group` names."""
        names = [self.group] if isinstance(self.group, str) else list(self.group or ())
        return [name for name in names if name.lower() != NO_COLUMN]

    @property
    def pair_column(self) -> str | None:
        return None if (self.pair or "").lower() == NO_COLUMN else self.pair

    @property
    def wants_all_columns(self) -> bool:
        return [name.lower() for name in self.columns] == ["all"]

    @property
    def paths(self) -> list[str]:
        named = (self.source, *self.extra, *self.unlabelled, self.validation, self.test)
        return list(filter(None, named))


class TokenizerConfig(Section):
    """How a text becomes a sequence of ids."""

    level: Annotated[Level, any_spelling(Level)] = setting(
        "word",
        "Split into words, characters or word pieces. Pieces are the encoder's, or else are "
        "fitted to the texts, and give a portable export.",
        known_as="char_level split",
    )
    ngram_range: Range = setting(
        (1, 1),
        "Shortest and longest n-gram of those words or characters to use as tokens.",
        known_as="ngrams",
    )
    chinese: Annotated[Chinese, any_spelling(Chinese)] = setting(
        "words", "At word level: segment Chinese with jieba, or take each character as a word."
    )
    lowercase: bool = setting(True, "Lower-case the text.", known_as="lower")
    punctuation: Annotated[Punctuation, any_spelling(Punctuation)] = setting(
        "drop", "Drop punctuation, or keep each mark as a token.", known_as="standardize"
    )
    strip_html: bool = setting(
        False, "Resolve entities such as `&amp;`, and except for a tagger, remove HTML tags."
    )
    index: Annotated[Index, any_spelling(Index)] = setting(
        "frequency", "Number tokens by frequency, or by a stable hash into `num_words` ids."
    )
    num_words: Annotated[int, Field(ge=2, le=5_000_000), WHOLE] | None = setting(
        None,
        "Number of ids, counting padding (0) and `oov_token`. Null: keep every token.",
        known_as="vocab_size max_tokens max_features max_words input_dim num_embeddings",
    )
    min_count: Count | Literal["auto"] = setting(
        1,
        "Tokens that occur less often than this are unknown. `auto`: 2, or 1 where the texts have "
        "under 50,000 tokens in all.",
        known_as="min_freq",
    )
    oov_token: NonEmptyString | None = setting(
        None,
        "Name for unknown tokens, which then take id 1. Null: drop them.",
        known_as="unk_token",
    )
    max_length: Annotated[int, Field(ge=1, le=100_000), WHOLE] | None = setting(
        None,
        "Most tokens kept of a text. Null: up to the limit of 100,000. A language model learns "
        "from windows of this many.",
        known_as="maxlen max_len input_length output_sequence_length sequence_length seq_len",
    )
    truncating: Annotated[Cut, any_spelling(Cut)] = setting(
        "pre",
        "What is cut off a long text: its beginning (`pre`), its end (`post`) or its `middle`.",
    )

    def resolve_min_count(self, all_tokens: int) -> int:
        if self.min_count == "auto":
            return 1 if all_tokens < SCARCE_TOKENS else 2
        return self.min_count


class FeaturesConfig(Section):
    """What each position carries beside its token's id."""

    subwords: Range | None = setting(
        None,
        "Shortest and longest character n-gram whose vector is added to a word's, as `[3, 5]`.",
    )
    letter_case: bool = setting(
        False, "For tagging: tell the network of each token's capitals, digits and punctuation."
    )
    pairs: bool = setting(
        False, "For tagging: give a vector to each pair of neighbouring tokens that recurs."
    )
    evidence: Annotated[int, Field(ge=0, le=5), WHOLE] | Literal["auto"] = setting(
        0,
        "Give the network each phrase's counts by class, for phrases up to this long. 0: none. "
        "`auto`: 3, or less with over 32 classes or very much text.",
    )
    encoder: NonEmptyString | None = setting(
        None,
        "A frozen pretrained model whose token vectors are extra inputs: a Hugging Face name, "
        "`name@revision` or a folder. `auto` and `auto_large` follow the texts' language.",
    )
    encoder_layers: EncoderLayers = setting(
        None,
        "The encoder's layers to read and average, counted from 1. Null: the last. `auto`: the "
        "one two thirds of the way up, or a sentence model's last for pairs and where classes "
        "have few rows.",
    )

    def same_encoder(self, other: "FeaturesConfig") -> bool:
        return self.encoder == other.encoder and self.encoder_layers == other.encoder_layers


class EmbeddingConfig(Section):
    """How an id becomes a vector."""

    kind: Annotated[EmbeddingKind, any_spelling(EmbeddingKind)] = setting(
        "learned",
        "Start from random vectors, use one-hot vectors, or start from the training texts' "
        "co-occurrence, a GloVe, word2vec or fastText text file, or a Hugging Face model.",
    )
    size: Width = setting(
        32,
        "Numbers in a vector. A `pretrained` file brings its own size.",
        known_as="output_dim embedding_dim embedding_size embed_dim input_size dim",
    )
    path: NonEmptyString | None = setting(
        None, "The `pretrained` file, or the `huggingface` model's name or folder."
    )
    trainable: bool = setting(True, "False freezes the vectors.", known_as="freeze")
    dropout: Fraction = setting(0.0, "Fraction of each vector's numbers dropped in training.")
    word_dropout: Fraction = setting(0.0, "Fraction of whole vectors dropped in training.")
    in_8_bits: bool = setting(
        False, "Store the trained vectors in 8 bits, if that costs under 0.3 points on validation."
    )


class ConvBlock(Section):
    """One entry of `model.conv`: Conv1D with ReLU, then max pooling."""

    filters: Width = setting(32, "Output channels.")
    kernel_size: Window = setting(5, "Tokens that a filter sees.")
    pool_size: Window = setting(2, "Positions pooled into one. 1: no pooling.")


class ModelConfig(Section):
    """The layers between the embedding and the output."""

    conv: Annotated[tuple[ConvBlock, ...], Field(max_length=16), BeforeValidator(as_list)] = (
        setting((), "Convolution blocks before the recurrent layers.")
    )
    cell: Annotated[CellName, any_spelling(CellName)] = setting(
        "lstm", "The recurrent cell.", known_as="type rnn_type cell_type"
    )
    units: Annotated[
        tuple[Width, ...], Field(min_length=1, max_length=16), BeforeValidator(as_list)
    ] = setting(
        (16,),
        "Units of each recurrent layer, as `[64, 32]` for two layers, or `64` for one.",
        known_as="hidden_size hidden_dim hidden_units num_layers n_layers layers",
    )
    gate_start: Annotated[GateStart, any_spelling(GateStart)] = setting(
        "auto",
        "The initial biases of an LSTM's or a GRU's gates. `chrono`: some units remember across a "
        "whole text. `keras`: all forget within a few tokens. `auto`: `chrono` if the median text "
        "has 24 steps or more.",
    )
    decoder: Literal["auto", "attention", "edits"] = setting(
        "auto",
        "For text to text. `attention` writes the output token by token, and `edits` predicts an "
        "edit for each source token. `auto`: `edits` if the targets mostly copy their sources.",
    )
    bidirectional: bool = setting(False, "Read each text in both directions.")
    merge_mode: Annotated[MergeMode, any_spelling(MergeMode)] = setting(
        "concat", "How the two directions are joined."
    )
    pooling: Annotated[Pooling, any_spelling(Pooling)] = setting(
        "last", "What the output layer sees: the last state, or all states pooled."
    )
    dense: Width | Literal["auto"] | None = setting(
        "auto",
        "Units of a Dense layer before the output layer. `auto`: 64 for pairs or columns, and "
        "otherwise none.",
    )
    dropout: Fraction = setting(0.0, "Dropout before the output layer.")
    input_dropout: Fraction = setting(
        0.0, "Dropout on each recurrent layer's inputs, the same at every step of a text."
    )
    recurrent_dropout: Fraction = setting(
        0.0, "Dropout on the recurrent state. Needs the slower `keras` engine."
    )
    linear: bool | Literal["auto"] = setting(
        False,
        "Add a linear model of TF-IDF, and of the encoder's mean vector, to the output. `auto`: "
        "up to 2 million training tokens. With pairs or columns, boosted trees then correct its "
        "errors.",
    )

    @property
    def directions(self) -> int:
        return 2 if self.bidirectional else 1

    @property
    def state_size(self) -> int:
        """The size of the last recurrent layer's state, in all its directions."""
        return self.units[-1] * self.directions


class TrainingConfig(Section):
    """How the weights are fitted."""

    epochs: Count | Literal["auto"] = setting(
        "auto",
        "Most passes over the data. `auto`: more for fewer rows and for more classes.",
        known_as="num_epochs n_epochs max_epochs",
    )
    batch_size: Count | Literal["auto"] = setting(
        "auto",
        "Texts in a step. `auto`: 128, or down to 16 so that training has at least 300 steps.",
    )
    optimizer: Annotated[Optimizer, any_spelling(Optimizer)] = setting(
        "adam",
        "The optimizer. `sparse_adam` touches only the embedding rows in a batch. "
        "`muon` takes fewer but slower steps.",
    )
    learning_rate: Positive = setting(
        0.001, "The rate, or its peak under a schedule.", known_as="lr"
    )
    weight_decay: Fraction = setting(
        0.0, "As in AdamW: each step shrinks the weights by this fraction of the learning rate."
    )
    warmup: Fraction = setting(
        0.0, "Fraction of the steps over which the rate rises from 0.", known_as="warmup_steps"
    )
    schedule: Annotated[ScheduleName, any_spelling(ScheduleName)] = setting(
        "constant",
        "After the warm-up, hold the rate or let it fall to 0.",
        known_as="scheduler lr_scheduler",
    )
    clip_norm: Positive | None = setting(
        None,
        "Largest norm of the whole gradient.",
        known_as="clipnorm global_clipnorm max_norm max_grad_norm",
    )
    label_smoothing: Fraction = setting(0.0, "Fraction of each target spread over all classes.")
    class_weights: bool = setting(
        False, "Weigh rows so that every class counts alike.", known_as="class_weight"
    )
    patience: Count | None = setting(
        3,
        "Stop after this many epochs with neither a better validation loss nor accuracy.",
        known_as="early_stopping",
    )
    calibrate: bool = setting(
        True, "Fit the probabilities, the confidence and any thresholds to held-out rows."
    )
    cross_validate: bool | Literal["auto"] = setting(
        False,
        "Cross-validate in four folds, one of them the validation rows, and calibrate on all. "
        "`auto`: up to 1,000 labelled rows, or 5,000 in at most 1,000 groups, unless you set "
        "`data.validation`, `data.validation_split` or `data.time`.",
    )
    learn_names: bool = setting(
        False, "Where classes have few rows and readable names, learn each name as one more row."
    )
    refit: bool | Literal["briefly"] = setting(
        False,
        "Train on the validation rows too. True: retrain on all rows, for the chosen "
        "number of epochs. `briefly`: go on from the chosen epoch.",
    )
    teacher: NonEmptyString | None = setting(
        None, "A run whose probabilities are soft targets beside the labels (`rnn distill`)."
    )
    engine: Annotated[Engine, any_spelling(Engine)] = setting(
        "auto",
        "`fused` trains on rnn's fast CPU kernels, and `keras` on stock Keras. `auto` uses the "
        "kernels wherever they apply.",
    )
    seed: Seed = setting(
        0, "Seeds the weights, the shuffling and dropout.", known_as="random_state manual_seed"
    )

    def batch_size_for(self, rows: float) -> int:
        """Return the batch size for a training set of so many rows."""
        if self.batch_size != "auto":
            return self.batch_size
        epochs = MIN_AUTO_EPOCHS if self.epochs == "auto" else self.epochs
        sizes = (size for size in AUTO_BATCH_SIZES if epochs * rows / size >= MIN_AUTO_STEPS)
        return max(sizes, default=min(AUTO_BATCH_SIZES))


class SearchRange(Section):
    """A numeric range under `search`."""

    low: int | float = Field(description="Smallest value.")
    high: int | float = Field(description="Largest value.")
    log: bool = setting(False, "Sample evenly on a logarithmic scale.")


class Config(Section):
    data: DataConfig = Field(default_factory=DataConfig)
    tokenizer: TokenizerConfig = Field(default_factory=TokenizerConfig)
    features: FeaturesConfig = Field(default_factory=FeaturesConfig)
    embedding: EmbeddingConfig = Field(default_factory=EmbeddingConfig)
    model: ModelConfig = Field(default_factory=ModelConfig)
    training: TrainingConfig = Field(default_factory=TrainingConfig)
    search: dict[str, Annotated[list[Any], Field(min_length=1)] | SearchRange] = Field(
        default_factory=dict,
        description="For `rnn tune`: a list of choices, or a range, for each dotted key.",
    )

    @property
    def pretrained(self) -> str | None:
        has_vectors = self.embedding.kind in ("pretrained", "huggingface")
        return self.features.encoder or (self.embedding.path if has_vectors else None)

    def flat(self) -> dict[str, Any]:
        """Return every setting but `search`, by its dotted key."""
        sections = self.model_dump(mode="json", exclude={"search"})
        return {
            f"{name}.{key}": value
            for name, section in sections.items()
            for key, value in section.items()
        }


SECTIONS: dict[str, type[Section]] = {
    "data": DataConfig,
    "tokenizer": TokenizerConfig,
    "features": FeaturesConfig,
    "embedding": EmbeddingConfig,
    "model": ModelConfig,
    "training": TrainingConfig,
}
KEYS = [f"{name}.{key}" for name, section in SECTIONS.items() for key in section.model_fields]
