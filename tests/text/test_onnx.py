"""The ONNX engine, on small graphs whose answers are known and on a real model against its own outputs."""

import json
import threading
import time

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from chartseal.errors import InputError
from chartseal.text import ClinicalPrivacyProcessor, OnnxExecutionControl, OnnxModel, load_processor
from chartseal.text.onnx import ExecutionStopped, InferenceError, clinical_label_map
from chartseal.text.onnx.windows import windows
from tests.conftest import unavailable
from tests.text.support import document

LABELS = ["O", "B-first_name", "I-first_name", "B-tax_id", "B-blood_type"]
TOKENS = {
    "[PAD]": 0,
    "[UNK]": 0,
    "[CLS]": 0,
    "[SEP]": 0,
    "a": 0,
    "Ke": 1,
    "##ine": 0,
    "zork": 1,
    "mid": 2,
    "q7": 3,
    "ab": 4,
}


def save_model(folder, graph="model.onnx", labels=LABELS, scale=10.0, external=False, slow=False):
    """A classifier that gives each token the label that TOKENS lists for it."""
    (folder / graph).parent.mkdir(parents=True, exist_ok=True)
    tokenizer = Tokenizer(models.WordPiece({token: n for n, token in enumerate(TOKENS)}, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.enable_truncation(8)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "config.json").write_text(
        json.dumps({"id2label": dict(enumerate(labels)), "max_position_embeddings": 16})
    )
    table = np.eye(len(LABELS), dtype=np.float32)[list(TOKENS.values())] * np.float32(scale)
    weights = [numpy_helper.from_array(table, "table")]
    nodes = [helper.make_node("Gather", ["table", "input_ids"], ["x0" if slow else "logits"])]
    if slow:
        weights.append(numpy_helper.from_array(np.array(10**9), "forever"))
        scalars = [("i", TensorProto.INT64, []), ("go", TensorProto.BOOL, []), ("x", TensorProto.FLOAT, None)]
        outputs = [("on", TensorProto.BOOL, []), ("y", TensorProto.FLOAT, None)]
        steps = [helper.make_node("Identity", ["go"], ["on"]), helper.make_node("Relu", ["x"], ["y"])]
        body = helper.make_graph(
            steps, "body", *([helper.make_tensor_value_info(*v) for v in vs] for vs in (scalars, outputs))
        )
        nodes.append(helper.make_node("Loop", ["forever", "", "x0"], ["logits"], body=body))
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, ["b", "t"]) for name in ("input_ids", "attention_mask")
    ]
    output = helper.make_tensor_value_info("logits", TensorProto.FLOAT, None)
    model = helper.make_model(
        helper.make_graph(nodes, "toy", inputs, [output], weights),
        opset_imports=[helper.make_opsetid("", 17)],
        ir_version=8,
    )
    onnx.save(model, folder / graph, save_as_external_data=external, location="model.onnx_data", size_threshold=0)
    return folder


@pytest.fixture
def model(tmp_path):
    return OnnxModel.from_pretrained(save_model(tmp_path), variant="fp32")


def spans(entities):
    return [(entity.label, entity.start, entity.end) for entity in entities]


def test_the_specifications_example(model):
    processor = ClinicalPrivacyProcessor(model, model_id="toy", revision="1", batch_size=8, max_batch_tokens=4096)
    text = "Patientin: Anna Beispiel. Keine Dyspnoe. Kurznarkose."
    assert spans(model.predict_batch([text])[0]) == [("first_name", 26, 28)]
    [result] = processor.process_batch([document(text, language="DE", method="mask")])
    assert (result.status, result.text) == ("needs_review", "Patientin: [NAME]. Keine Dyspnoe. Kurznarkose.")


@pytest.mark.parametrize("kept", ["B-blood_type", "B-company"])
def test_a_likelier_label_that_is_kept_does_not_hide_an_identifier(tmp_path, kept):
    # At this scale `ab` has a chance of 0.29 for its own label, and of 0.36 for the two of a first name.
    folder = save_model(tmp_path, labels=[*LABELS[:4], kept], scale=0.5)
    assert load_processor(str(folder), alone=True).process_batch([document("ab")])[0].text == "[NAME]"


def test_a_graph_without_a_mask_is_given_no_padding(tmp_path):
    graph = onnx.load(save_model(tmp_path) / "model.onnx")
    del graph.graph.input[1]
    onnx.save(graph, tmp_path / "model.onnx")
    model, fed = OnnxModel.from_pretrained(tmp_path), []
    run = model.session.run
    model.session.run = lambda outputs, feed, options: fed.append(feed["input_ids"]) or run(outputs, feed, options)
    model.predict_batch(["a", "a a a"])
    assert [tokens.shape for tokens in fed] == [(1, 3), (1, 5)]


def test_it_runs_alone_or_beside_the_bundled_recogniser(tmp_path):
    note = [document("Her sister Camille brought q7 and ab.")]
    beside, alone = (load_processor(str(save_model(tmp_path)), alone=alone) for alone in (False, True))
    assert beside.process_batch(note)[0].text == "Her sister [NAME] brought [ID] and ab."
    assert alone.process_batch(note)[0].text == "Her sister Camille brought [ID] and ab."
    assert len({beside.identity, alone.identity, load_processor().identity}) == 3
    assert load_processor(str(save_model(tmp_path, scale=9))).identity != beside.identity


@pytest.mark.parametrize("before", [0, 9, 10, 11, 12, 13, 500])
def test_nothing_is_truncated_and_an_entity_crosses_windows_whole(model, before):
    [prediction] = model.predict_batch_detailed(["a " * before + "zork mid mid mid a"])
    assert spans(prediction.entities) == [("first_name", 2 * before, 2 * before + 16)]
    assert prediction.complete
    assert prediction.token_count == prediction.processed_tokens == before + 5
    assert (prediction.window_count > 1) == (before > 9)


@given(st.integers(0, 200), st.integers(1, 30), st.data())
def test_each_token_is_answered_once_by_the_window_with_most_context(count, size, data):
    cut = list(windows(0, count, size, data.draw(st.integers(0, size - 1))))
    assert [token for window in cut for token in range(window.keep_from, window.keep_to)] == list(range(count))

    def context(window, token):
        return min(
            token - window.start if window.start else count, window.end - 1 - token if window.end < count else count
        )

    for window in cut:
        for token in range(window.keep_from, window.keep_to):
            rivals = [other for other in cut if other.start <= token < other.end and other.start and other.end < count]
            assert context(window, token) >= max((context(other, token) for other in rivals), default=0)


def test_batches_are_real_bucketed_and_within_budget(model):
    shapes, session = [], model.session

    class Recording:
        def run(self, names, feed, options):
            shapes.append(feed["input_ids"].shape)
            return session.run(names, feed, options)

    model.session = Recording()
    texts = ["a " * 12 + "zork", "zork", "", "a " * 13, "a zork", "q7"]
    found = model.predict_batch(texts, batch_size=3, max_batch_tokens=30)
    assert shapes == [(3, 4), (2, 15)]
    assert found == [model.predict_batch([text])[0] for text in texts]
    with pytest.raises(InferenceError, match="max_windows"):
        model.predict_batch(["a " * 100], max_windows=2)
    with pytest.raises(InputError, match="max_length"):
        model.predict_batch(["a"], max_length=17)


@pytest.mark.parametrize(("fault", "message"), [({"scale": np.nan}, "not finite"), ({"labels": LABELS[:4]}, "shape")])
def test_a_faulty_output_fails_every_document(tmp_path, fault, message):
    results = load_processor(str(save_model(tmp_path, **fault))).process_batch(
        [document("a", "1"), document("ab", "2")]
    )
    assert [(result.status, result.text, message in result.error) for result in results] == [("failed", None, True)] * 2


@pytest.mark.parametrize("graph", ["model.onnx", "onnx/model.onnx"])
def test_both_layouts_load_from_a_snapshot_of_links_with_external_weights(tmp_path, graph):
    real = save_model(tmp_path / "real", graph, external=True)
    (tmp_path / "blobs").mkdir()
    for number, file in enumerate([path for path in real.rglob("*") if path.is_file()]):
        link = tmp_path / "snapshot" / file.relative_to(real)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file.rename(tmp_path / "blobs" / str(number)))
    assert spans(OnnxModel.from_pretrained(tmp_path / "snapshot").predict_batch(["q7"])[0]) == [("tax_id", 0, 2)]


def test_precision_and_provider_are_explicit(tmp_path):
    save_model(save_model(tmp_path), "onnx/model_int8.onnx")
    assert OnnxModel.from_pretrained(tmp_path).variant == "int8"
    assert OnnxModel.from_pretrained(tmp_path, variant="fp32").variant == "fp32"
    assert OnnxModel.from_pretrained(tmp_path / "onnx/model_int8.onnx").variant == "int8"
    with pytest.raises(InputError, match=r"no fp16 graph\. It has: int8, fp32"):
        OnnxModel.from_pretrained(tmp_path, variant="fp16")
    with pytest.raises(InputError, match="CPUExecutionProvider"):
        OnnxModel.from_pretrained(tmp_path, providers=["AbacusExecutionProvider"])
    with pytest.raises(InputError, match="not a model's folder"):
        OnnxModel.from_pretrained(tmp_path / "absent")


def test_the_whole_label_head_is_validated(tmp_path):
    aliases = ["B-tax_id", "I-fax_number", "S-device_identifier", "health_plan_beneficiary_number", "B-blood_type", "O"]
    assert list(clinical_label_map(aliases).values()) == ["KEEP", "ID", "PHONE", "ID", "ID"]
    save_model(tmp_path, labels=[*LABELS[:4], "B-pet_name"])
    with pytest.raises(InputError, match="pet_name"):
        load_processor(str(tmp_path))
    (tmp_path / "label_map.json").write_text('{"pet_name": "PERSON"}')
    assert load_processor(str(tmp_path), alone=True).process_batch([document("ab")])[0].text == "[NAME]"


@pytest.mark.parametrize("reason", ["cancelled", "deadline_exceeded"])
def test_native_inference_is_stopped_for_that_caller_only(tmp_path, reason):
    endless = OnnxModel.from_pretrained(save_model(tmp_path, slow=True))
    other, stopped = OnnxExecutionControl(timeout_seconds=60), []

    def other_caller():
        with pytest.raises(ExecutionStopped):
            endless.predict_batch(["a"], execution_control=other)
        stopped.append(True)

    (thread := threading.Thread(target=other_caller)).start()
    control = OnnxExecutionControl(timeout_seconds=0.1 if reason == "deadline_exceeded" else 60)
    if reason == "cancelled":
        threading.Timer(0.1, control.cancel).start()
    [result] = ClinicalPrivacyProcessor(endless, alone=True).process_batch([document("a")], execution_control=control)
    time.sleep(0.05)
    still_running = not stopped
    other.cancel()
    thread.join()
    assert (result.status, result.text, result.warnings) == ("failed", None, (reason,))
    assert still_running
    assert stopped


@pytest.mark.filterwarnings("ignore")
def test_a_real_model_gives_its_own_answers(tmp_path, cli):
    try:
        import torch
        import transformers

        name = "dslim/distilbert-NER"
        original = transformers.AutoModelForTokenClassification.from_pretrained(
            name, attn_implementation="eager"
        ).eval()
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    except (ImportError, OSError):
        unavailable("dslim/distilbert-NER with torch and transformers")
    torch.set_num_threads(1)
    tokenizer.save_pretrained(tmp_path)
    original.config.save_pretrained(tmp_path)
    example = tokenizer(["a b c", "d"], return_tensors="pt", padding=True)
    inputs = {name: example[name] for name in ("input_ids", "attention_mask")}
    axes = {name: {0: "batch", 1: "tokens"} for name in (*inputs, "logits")}
    graph = tmp_path / "model.onnx"
    names = {"input_names": list(inputs), "output_names": ["logits"]}
    torch.onnx.export(original, (), graph, kwargs=inputs, dynamic_axes=axes, dynamo=False, **names)

    texts = [
        "Marjorie Tennant flew from Zürich to Boston 😀 to see Dr. Okafor at Mercy Hospital.",
        "No fever.",
        "Anna left.",
    ]
    model = OnnxModel.from_pretrained(tmp_path, variant="fp32", threads=1)
    for text, entities in zip(texts, model.predict_batch(texts), strict=True):
        encoded = tokenizer(text, return_offsets_mapping=True, return_tensors="pt")
        with torch.no_grad():
            scores, labels = original(**{name: encoded[name] for name in inputs}).logits[0].softmax(-1).max(-1)
        tokens = zip(encoded["offset_mapping"][0].tolist(), labels.tolist(), scores.tolist(), strict=True)
        theirs = [
            (start, original.config.id2label[label][2:], score)
            for (start, end), label, score in tokens
            if label and end
        ]
        inside = [[token for token in theirs if entity.start <= token[0] < entity.end] for entity in entities]
        assert [token for own in inside for token in own] == theirs
        assert [{kind for _, kind, _ in own} for own in inside] == [{entity.label} for entity in entities]
        assert [entity.score for entity in entities] == pytest.approx(
            [np.mean([t[2] for t in own]) for own in inside], abs=1e-4
        )

    note = "Lungs clear, abdomen soft, no edema. " * 50 + "He went home with Barnaby Quist."
    done = cli("scrub", "-", "--model", tmp_path, "--alone", input=note)
    assert done.stdout.endswith("no edema. He went home with [NAME].")
    graph.unlink()
