"""Fits the members of the ensemble."""

from rnn_cli.linear.base import EnsembleMember, MemberData
from rnn_cli.linear.mean_vector import MeanVectorMember
from rnn_cli.linear.tfidf import TfidfMember
from rnn_cli.linear.trees import TreesMember

LINEAR_MEMBERS: tuple[type[EnsembleMember], ...] = (TfidfMember, MeanVectorMember)


def fit_members(data: MemberData, with_linear: bool) -> list[EnsembleMember]:
    linear = [member for kind in LINEAR_MEMBERS if with_linear and (member := kind.fit(data))]
    return linear if data.folds is None else [TreesMember.fit(data, linear)]
