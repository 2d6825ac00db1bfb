"""Chooses between a plain training, distilling, and training from class names."""

from rnn_cli.config.schema import Config
from rnn_cli.data.corpus import Corpus, DataRecord
from rnn_cli.encoders.encoder import PretrainedEncoder
from rnn_cli.tasks import setup_for
from rnn_cli.workflows.class_names import ClassNamesRequest
from rnn_cli.workflows.request import Request, open_config_encoder
from rnn_cli.workflows.teacher import DistillRequest


def request_type(config: Config, record: DataRecord) -> type[Request]:
    if config.training.teacher:
        return DistillRequest
    if record.descriptions or config.training.learn_names:
        return ClassNamesRequest
    return Request


def build_request(
    name: str, config: Config, corpus: Corpus, encoder: PretrainedEncoder | None = None
) -> Request:
    """Return a checked request, of the type that the config needs."""
    return request_type(config, corpus.record).settled(name, config, corpus, encoder)


def with_config(request: Request, config: Config) -> Request:
    """Return a request for the same rows under another config, as a search tries."""
    setup_for(config).check(config)
    encoder = request.encoder
    if not config.features.same_encoder(request.config.features):
        config, encoder = open_config_encoder(config, request.corpus)
    return request_type(config, request.corpus.record)(
        request.name, config, request.corpus, encoder
    )
