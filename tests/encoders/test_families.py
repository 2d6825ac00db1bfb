import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from scipy.special import ndtr

from rnn_cli import RnnError
from rnn_cli.config.schema import TokenizerConfig
from rnn_cli.encoders import blocks, choice
from rnn_cli.encoders.families import FAMILIES
from rnn_cli.encoders.opening import open_encoder
from rnn_cli.encoders.tokenizer import tokenizer_of
from rnn_cli.text.pieces import HFTokenizer, PieceTokenizer
from tests import toy, toy_bert
from tests.encoders.make_families import FOLDER, IDS, INNER_LAYER


def opened(family, layers=None, quantised=True):
    folder = Path(shutil.copytree(FOLDER / family, family, dirs_exist_ok=True))
    (folder / "vocab.txt").write_text("\n".join(toy_bert.PIECES[:40]))
    return open_encoder(choice.encoder_files(family, [], {}), layers, quantised)


def vectors(encoder, ids=IDS):
    return encoder.model("vectors", ids=np.atleast_2d(ids))


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_agrees_with_transformers(family):
    inner, last = np.load(FOLDER / family / "expected.npy")
    exact = opened(family, quantised=False)
    assert vectors(exact)[0] == pytest.approx(last, abs=1e-4)
    both = opened(family, (INNER_LAYER, 3), quantised=False)
    assert vectors(both)[0] == pytest.approx((inner + last) / 2, abs=1e-4)
    rounded = opened(family)
    assert np.linalg.norm(vectors(rounded)[0] - last) < 0.06 * np.linalg.norm(last)

    padded = vectors(rounded, [IDS, [*IDS[:9], *[-1] * (len(IDS) - 9)]])
    assert np.array_equal(padded[1, :9], vectors(rounded, IDS[:9])[0])
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")  # which cannot overflow
    (careful,) = onnxruntime.InferenceSession(rounded.model.graph, options).run(
        None, {"ids": IDS[None]}
    )
    assert np.array_equal(careful, vectors(rounded))


def test_every_family_gives_the_same_bits_in_webassembly():
    graphs = {family: opened(family) for family in FAMILIES}
    for family, encoder in graphs.items():
        Path(f"{family}.onnx").write_bytes(encoder.model.graph)
    script = f"""
        import * as ort from "onnxruntime-web";
        import fs from "node:fs";
        const ids = new ort.Tensor("int64", {IDS.tolist()}.map(BigInt), [1, {len(IDS)}]), all = [];
        for (const family of {list(FAMILIES)}) {{
          const session = await ort.InferenceSession.create(fs.readFileSync(`${{family}}.onnx`));
          all.push([...(await session.run({{ ids }})).vectors.data]);
        }}
        console.log(JSON.stringify(all));
    """
    found = json.loads(toy.in_node(script))
    assert np.array_equal(found, [vectors(encoder).ravel() for encoder in graphs.values()])


def test_no_gelu_lies_where_a_last_bit_could_change_its_rounding():
    x = np.arange(-10, 10, blocks.GELU_INPUT_STEP)
    steps = x * ndtr(x) / blocks.GELU_OUTPUT_STEP
    margin = np.abs(steps - np.floor(steps) - 0.5) * blocks.GELU_OUTPUT_STEP
    assert (margin > 20 * np.finfo(np.float32).eps * np.abs(x)).all()


def test_layers_above_the_last_one_chosen_are_not_built():
    def products(encoder):
        nodes = onnx.load_from_string(encoder.model.graph).graph.node
        return sum(node.op_type == "MatMulIntegerToFloat" for node in nodes)

    assert [products(opened("roberta", layers)) for layers in ((1,), (1, 2), None)] == [4, 8, 12]
    with pytest.raises(RnnError, match="has the layers 1 to 3 only"):
        opened("roberta", (4,))


def split(folder, text, **settings):
    document = tokenizer_of(choice.encoder_files(str(folder), [], {}))
    return PieceTokenizer.from_hf_tokenizer(
        TokenizerConfig(**settings), HFTokenizer.from_document(document)
    )(text)


def changed_tokenizer(folder, change):
    file = toy_bert.save(folder) / "tokenizer.json"
    document = json.loads(file.read_text("utf-8"))
    change(document)
    file.write_text(json.dumps(document))
    return folder


def test_a_model_that_has_no_capitals_or_asks_for_none_gets_lower_case(tmp_path):
    def keep_case(document):
        document["normalizer"]["lowercase"] = False

    def add_a_capital(document):
        keep_case(document)
        document["model"]["vocab"]["Visa"] = len(toy_bert.PIECES)

    assert split(changed_tokenizer(tmp_path, keep_case), "Visa") == ["visa"]
    assert split(changed_tokenizer(tmp_path, add_a_capital), "Visa") == ["Visa"]
    Path("sentence_bert_config.json").write_text('{"do_lower_case": true}')
    assert split(tmp_path, "Visa") == ["visa"]


def test_a_sentence_models_own_length_limit_is_the_window(tmp_path):
    (toy_bert.save(tmp_path) / "sentence_bert_config.json").write_text('{"max_seq_length": 6}')
    encoder = open_encoder(choice.encoder_files(str(tmp_path), [], {}), None, False)
    assert encoder.gives_sentence_vectors
    assert vectors(encoder, IDS[:8])[0, 4:] == pytest.approx(toy_bert.vectors(IDS[4:8]), abs=1e-4)


def special(content, number):
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {"id": number, "content": content, "special": True, **flags}


def test_special_tokens_and_entities_in_a_text_are_text(tmp_path):
    def declare_marks(document):
        document["added_tokens"] = [special("[SEP]", 3)]
        document["model"]["vocab"] |= {mark: 200 + n for n, mark in enumerate("[]&;")}

    def as_unigram(document):
        pieces = [["<s>", 0.0], ["<unk>", 0.0], *([letter, -5.0] for letter in "<s>")]
        document["model"] = {"type": "Unigram", "unk_id": 1, "vocab": pieces}
        document |= {"added_tokens": [special("<s>", 0)], "pre_tokenizer": None}

    changed_tokenizer(tmp_path, declare_marks)
    assert split(tmp_path, "[SEP]") == ["[", "s", "##e", "##p", "]"]
    assert split(tmp_path, "a&amp;b&#38;<br>c", strip_html=True) == ["a", "&", "b", "&", "c"]
    assert split(tmp_path, "&amp;lt;", strip_html=True) == ["&", "l", "##t", ";"]
    assert split(changed_tokenizer(tmp_path, as_unigram), "<s>") == ["<", "s", ">"]


def sentence_model(folder, **files):
    (toy_bert.save(folder) / "1_Pooling").mkdir()
    for name, content in {"sentence_bert_config": {"do_lower_case": True}, **files}.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return open_encoder(choice.encoder_files(str(folder), [], {}), None, False)


def test_a_models_prompt_stands_before_each_text(tmp_path):
    prompts = {"prompts": {"query": "visa card "}, "default_prompt_name": "query"}
    encoder = sentence_model(tmp_path, config_sentence_transformers=prompts)
    prompt = encoder.pieces.token_ids(encoder.pieces.tokenize_batch(["visa card"])).values
    expected = toy_bert.vectors(np.append(prompt, IDS[:5]))[2:]
    assert vectors(encoder, IDS[:5])[0] == pytest.approx(expected, abs=1e-4)


def test_the_mean_vector_of_a_model_that_pools_by_its_first_mark_is_that_marks(tmp_path):
    encoder = sentence_model(tmp_path, **{"1_Pooling/config": {"pooling_mode_cls_token": True}})
    padded = vectors(encoder, [*IDS[:5], -1, -1])[0, :5]
    assert padded.mean(axis=0) == pytest.approx(toy_bert.vectors(IDS[:5], marks=True)[0], abs=1e-4)
