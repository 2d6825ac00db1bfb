"""Chooses between a plain training, distilling, and training from class names."""

from rnn_cli.config.schema import Config
from rnn_cli.data.dataset_splits import DatasetInfo, DatasetSplits
from rnn_cli.encoders.encoder import PretrainedEncoder
from rnn_cli.tasks import task_factory
from rnn_cli.workflows.class_names import ClassNamesRequest
from rnn_cli.workflows.request import TrainRequest, open_config_encoder
from rnn_cli.workflows.teacher import DistillRequest


def request_type(config: Config, record: DatasetInfo) -> type[TrainRequest]:
    if config.training.teacher:
        return DistillRequest
    if record.descriptions or config.training.learn_names:
        return ClassNamesRequest
    return TrainRequest


def build_request(
    name: str, config: Config, splits: DatasetSplits, encoder: PretrainedEncoder | None = None
) -> TrainRequest:
    """Return a checked request, of the type that the config needs."""
    return request_type(config, splits.dataset_info).resolve(name, config, splits, encoder)


def with_config(request: TrainRequest, config: Config) -> TrainRequest:
    """Return a request for the same rows under another config, as a search tries."""
    task_factory(config).check(config)
    encoder = request.encoder
    if not config.features.same_encoder(request.config.features):
        config, encoder = open_config_encoder(config, request.splits)
    return request_type(config, request.splits.dataset_info)(
        request.name, config, request.splits, encoder
    )
