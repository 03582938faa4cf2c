import collections
import dataclasses

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence

from castwise._needs import check, fingerprint, study
from tests.needs.helpers import Net, delivered, fit_of, needs_of, ones

FLOATS = [torch.float32, torch.float64, torch.bfloat16, torch.float16]


def recurrent(layer, run=lambda m, x: m.rnn(x)[0]):
    return Net(run, rnn=layer(4, 4, batch_first=True))


def encoder():
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 1)


FLOAT_MODELS = {
    "mlp": lambda: nn.Sequential(nn.Flatten(), nn.Linear(12, 2)),
    "conv": lambda: nn.Sequential(nn.Conv1d(3, 2, 2, padding=1, padding_mode="reflect")),
    "batch norm": lambda: nn.Sequential(nn.BatchNorm1d(3), nn.Linear(4, 2)),
    "layer norm": lambda: nn.Sequential(nn.LayerNorm(4), nn.Linear(4, 2)),
    "dropout, pooling": lambda: nn.Sequential(nn.Dropout(), nn.AvgPool1d(2), nn.Linear(2, 2)),
    "lazy": lambda: nn.Sequential(nn.LazyConv1d(2, 1), nn.LazyBatchNorm1d(), nn.LazyLinear(2)),
    "lstm": lambda: recurrent(nn.LSTM),
    "gru, state like x": lambda: recurrent(
        nn.GRU, lambda m, x: m.rnn(x, x.new_zeros(1, len(x), 4))[0]
    ),
    "rnn, state of x.dtype": lambda: recurrent(
        nn.RNN, lambda m, x: m.rnn(x, torch.zeros(1, len(x), 4, dtype=x.dtype))[0]
    ),
    "cell": lambda: Net(lambda m, x: m.cell(x[:, 0])[0], cell=nn.LSTMCell(4, 2)),
    "transformer": encoder,
    "matmul": lambda: Net(lambda m, x: x @ m.w, w=nn.Parameter(torch.ones(4, 2))),
    "einsum": lambda: Net(
        lambda m, x: torch.einsum("bti,io->bto", x, m.w), w=nn.Parameter(torch.ones(4, 2))
    ),
    "residual": lambda: Net(lambda m, x: x + m.fc(x), fc=nn.Linear(4, 4)),
    "split, cat": lambda: Net(
        lambda m, x: m.fc(torch.cat(x.transpose(1, 2).unbind(2), 1)), fc=nn.Linear(12, 2)
    ),
    "weight norm": lambda: nn.utils.parametrizations.weight_norm(nn.Linear(4, 2)),
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("make", FLOAT_MODELS.values(), ids=FLOAT_MODELS)
def test_a_float_layer_gets_its_own_dtype(make, dtype):
    for source in (torch.float64, torch.float16, torch.int64, torch.uint16):
        model, loss = make().to(dtype), nn.HuberLoss()
        batch = [ones(5, 3, 4, dtype=source), ones(5)]
        assert not any("probed" in note for note in needs_of(model, loss, batch).notes)
        x, y = delivered(model, loss, batch)
        assert x.dtype == y.dtype == model(x).dtype == dtype


LOOKUPS = {
    "embedding": lambda m, x: m.table(x),
    "after a mask": lambda m, x: (x != 0).unsqueeze(-1) * m.table(x.T).transpose(0, 1),
    "with offsets": lambda m, x: m.table(x + torch.arange(3)),
    "bag": lambda m, x: F.embedding_bag(x, m.table.weight),
    "one hot": lambda m, x: F.one_hot(x, 9).bfloat16() @ m.table.weight,
    "indexing": lambda m, x: m.table.weight[x],
}


@pytest.mark.parametrize("source", [torch.float64, torch.uint16, torch.int16, torch.uint8])
@pytest.mark.parametrize("run", LOOKUPS.values(), ids=LOOKUPS)
def test_ids_become_indices(run, source):
    model = Net(run, table=nn.Embedding(9, 2)).bfloat16()
    x, _ = delivered(model, None, [ones(5, 3, dtype=source), ones(5)])
    assert model(x).dtype == torch.bfloat16
    assert x.dtype == torch.int64 or (run is LOOKUPS["with offsets"] and x.dtype == source)


def test_int32_indices_stay_even_if_the_probe_saw_floats():
    needs = needs_of(nn.Embedding(9, 2), None, [ones(1, 3) * 500, ones(1)])
    assert fit_of(needs, [ones(5, 3, dtype=torch.int32), ones(5)], 0).dtype == torch.int32
    assert not needs.notes


@pytest.mark.parametrize(
    ("run", "source"),
    [
        (lambda m, x: m.fc(x.bfloat16() / 255), torch.uint8),
        (lambda m, x: m.fc(x.to(m.fc.weight)), torch.int64),
        (lambda m, x: m.fc(x.float().bfloat16()), torch.float32),
        (lambda m, x: m.fc(m.table(x.long())), torch.float32),
        (lambda m, x: m.fc((x > 0) * m.fc.weight[0]), torch.float32),
    ],
)
def test_an_input_that_the_model_converts_stays(run, source):
    model = Net(run, fc=nn.Linear(3, 2), table=nn.Embedding(9, 3)).bfloat16()
    batch = [ones(5, 3, dtype=source), ones(5)]
    needs = needs_of(model, None, batch)
    fit = fit_of(needs, batch, 0)
    assert fit is None or (fit.dtype, fit.reason) == (source, "unchanged")
    assert not needs.notes


@pytest.mark.parametrize("make", FLOAT_MODELS.values(), ids=FLOAT_MODELS)
def test_a_uint8_image_is_refused_with_both_ways_out(make):
    batch = [ones(5, 3, 4, dtype=torch.uint8), ones(5)]
    refusal = fit_of(needs_of(make(), None, batch), batch, 0).refusal
    assert "divide by 255" in refusal
    assert '"float32" in dtypes=' in refusal


@pytest.mark.parametrize(
    ("dtype", "result"), [(torch.float32, torch.uint8), (torch.half, torch.half)]
)
def test_a_uint8_image_that_the_model_scales(dtype, result):
    model = Net(lambda m, x: m.fc(x / 255), fc=nn.Linear(3, 2)).to(dtype)
    x, _ = delivered(model, None, [ones(5, 3, dtype=torch.uint8), ones(5)])
    assert (x.dtype, model(x).dtype) == (result, dtype)


def test_a_uint8_image_that_a_hook_may_scale_is_not_refused():
    model = nn.Linear(3, 2)
    model.register_forward_pre_hook(lambda module, args: args[0] / 255)
    x, _ = delivered(model, None, [ones(5, 3, dtype=torch.uint8), ones(5)])
    assert model(x).dtype == torch.float32


class Tagger(nn.Module):
    def __init__(self, use_mask):
        super().__init__()
        self.use_mask = use_mask
        self.words, self.extra, self.encoder = nn.Embedding(9, 4), nn.Linear(2, 4), encoder()

    def forward(self, ids, mask, extra=None):
        return self.use_mask(self, self.words(ids) + self.extra(extra)[:, None], mask)


MASK_USES = {
    "multiplied": lambda m, h, mask: m.encoder(h * mask[..., None]),
    "filled": lambda m, h, mask: m.encoder(h.masked_fill(mask[..., None] == 0, 0)),
    "padding": lambda m, h, mask: m.encoder(h, src_key_padding_mask=~mask.bool()),
    "branched on": lambda m, h, mask: m.encoder(h) if mask.all() else h,
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("mask", [torch.bool, torch.uint8, torch.int64])
@pytest.mark.parametrize("use", MASK_USES.values(), ids=MASK_USES)
def test_several_inputs_by_key_and_masks_stay(use, mask, dtype):
    model = Tagger(use).to(dtype)
    batch = {
        "time": ones(5),
        "extra": ones(5, 2, dtype=torch.int32),
        "mask": ones(5, 3, dtype=mask),
        "ids": ones(5, 3, dtype=torch.uint16),
        "labels": ones(5, 3),
        "text": ["a"],
    }
    out = delivered(model, nn.CrossEntropyLoss(), batch)
    dtypes = [out[key].dtype for key in ("time", "extra", "mask", "ids", "labels")]
    assert dtypes == [torch.float32, dtype, mask, torch.int64, torch.int64]
    assert model(out["ids"], out["mask"], out["extra"]).dtype == dtype


class Two(nn.Module):
    def __init__(self, run, **layers):
        super().__init__()
        self.run, self.layers = run, nn.ModuleDict(layers)

    def forward(self, x, mask):
        return self.run(self.layers, x, mask)


@pytest.mark.parametrize(
    ("run", "result"),
    [
        (lambda m, x, mask: m.fc(x * mask), torch.int64),
        (lambda m, x, mask: m.fc(x).masked_fill(mask, 0), torch.bool),
        (
            lambda m, x, mask: F.scaled_dot_product_attention(
                *[m.fc(x)[:, None]] * 3, mask[:, None, :1]
            ),
            torch.int64,
        ),
    ],
)
def test_an_integer_mask_never_becomes_a_float(run, result):
    batch = {"x": ones(5, 3, dtype=torch.int64), "mask": ones(5, 3, dtype=torch.int64)}
    out = delivered(Two(run, fc=nn.Linear(3, 3)), None, batch)
    assert (out["x"].dtype, out["mask"].dtype) == (torch.float32, result)


@pytest.mark.parametrize("source", [torch.float64, torch.int64])
def test_packed_sequences_keep_their_lengths(source):
    def run(m, x, lengths):
        return m.rnn(pack_padded_sequence(x, lengths, True, False))[1][0][-1]

    model = Two(run, rnn=nn.LSTM(4, 1)).bfloat16()
    batch = [[ones(5, 3, 4, dtype=source), torch.full((5,), 2)], ones(5)]
    (x, lengths), y = delivered(model, nn.MSELoss(), batch)
    assert (x.dtype, lengths.dtype, y.shape) == (torch.bfloat16, torch.int64, (5, 1))


def test_a_model_that_differentiates_its_input_or_asks_for_autocast():
    def run(m, x):
        x.requires_grad_()
        with torch.autocast("cpu"):
            energy = m.fc(x).sum()
        return torch.autograd.grad(energy, x)[0][:, :1]

    with torch.inference_mode():
        batch = [ones(5, 3), ones(5)]
    model = Net(run, fc=nn.Linear(3, 1))
    with torch.inference_mode(), torch.autocast("cpu"):
        x, y = delivered(model, nn.HuberLoss(), batch)
    assert (x.dtype, y.dtype, y.shape) == (torch.float32, torch.float32, (5, 1))


def test_a_model_of_two_dtypes():
    model = Net(
        lambda m, x: m.head(m.body(m.norm(x)).float()),
        head=nn.Linear(2, 1),
        norm=nn.LayerNorm(3),
        body=nn.Linear(3, 2).bfloat16(),
    )
    x, y = delivered(model, nn.HuberLoss(), [ones(5, 3, dtype=torch.int64), ones(5)])
    assert (x.dtype, y.dtype) == (torch.bfloat16, torch.float32)


Pair = collections.namedtuple("Pair", "features outcome")


@dataclasses.dataclass
class Record:
    x: torch.Tensor
    y: torch.Tensor


@pytest.mark.parametrize(
    ("batch", "run", "input_path", "target"),
    [
        (Pair, lambda x: x, ["features"], "outcome"),
        (Record, lambda x: x, ["x"], "y"),
        (lambda x, y: [{"x": x, "id": y}, y], lambda x: x, [0, "x"], 1),
        (lambda x, y: [{"a": x}, y], lambda x: x["a"], [0, "a"], 1),
        (lambda x, y: [[x, x], y], lambda x: x[1], [0, 1], 1),
        (lambda x, y: {"image": x, "target": y}, lambda x: x, ["image"], "target"),
        (lambda x, y: {"a": x, "b": x, "label": y}, lambda x: x["b"], ["b"], "label"),
    ],
)
def test_roles(batch, run, input_path, target):
    batch = batch(ones(5, 3, dtype=torch.int64), ones(5))
    model = Net(lambda m, x: m.fc(run(x)), fc=nn.Linear(3, 1))
    needs = needs_of(model, nn.MSELoss(), batch)
    assert fit_of(needs, batch, *input_path).reason == "Linear (fc) needs float32"
    assert fit_of(needs, batch, target).shape == (5, 1)


def test_other_batches_go_by_position_and_two_target_keys_make_no_target():
    model, x = nn.Linear(3, 1).half(), ones(5, 3)
    for batch in ([x, x, x], [x]):
        needs = needs_of(model, nn.MSELoss(), batch)
        assert fit_of(needs, batch, 0).dtype == torch.float16
        assert fit_of(needs, batch, 0).may_give_way
    assert "no field has the target's role" in needs.notes[0]
    batch = {"input": x, "label": x, "y": x}
    needs = needs_of(model, nn.MSELoss(), batch)
    assert fit_of(needs, batch, "label") is fit_of(needs, batch, "y") is None
    assert "exactly one key" in needs.notes[0]


@pytest.mark.parametrize("loss", [None, nn.CrossEntropyLoss()])
def test_a_transformers_model(loss):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=9, num_hidden_layers=1, num_labels=3, **sizes)
    model = transformers.BertForSequenceClassification(config).bfloat16()
    batch = {
        "input_ids": ones(5, 4, dtype=torch.uint16),
        "attention_mask": ones(5, 4, dtype=torch.int64).tril(2),
        "labels": ones(5, dtype=torch.int32),
    }
    out = delivered(model, loss, batch)
    assert config.problem_type is None
    assert {tensor.dtype for tensor in out.values()} == {torch.int64}
    model(**out).loss.backward()


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize("why", ["no sample", "ZeroDivisionError", "TorchScript"])
def test_without_a_probe_floating_inputs_take_the_parameters_dtype(why):
    if why == "TorchScript" and not hasattr(torch.jit, "script"):
        pytest.skip("this torch has no TorchScript")
    model = Net(lambda m, x: 1 / 0, fc=nn.Linear(3, 1)).half()
    model = torch.jit.script(model.fc) if why == "TorchScript" else model
    batch = [[ones(1, 3), ones(1, dtype=torch.int32)], ones(1)]
    needs = study(model, None, None if why == "no sample" else batch)
    assert fit_of(needs, batch, 0, 0).dtype == torch.float16
    assert fit_of(needs, batch, 0, 1) is fit_of(needs, batch, 1) is None
    assert why in needs.notes[0]


def test_float_ids_are_not_rounded_because_the_probe_failed_later():
    model = Net(lambda m, x: m.table(x.long()) + "text", table=nn.Embedding(9, 2)).bfloat16()
    assert delivered(model, None, [ones(5, 3), ones(5)])[0].dtype == torch.float32


def test_only_a_float64_model_keeps_float64():
    assert study(nn.Linear(1, 1).double(), None, None).keeps_float64
    assert not study(nn.Linear(1, 1), None, None).keeps_float64
    assert not study(nn.Identity(), None, None).keeps_float64


def test_the_fingerprint_follows_what_a_study_rests_on():
    model, loss = nn.Sequential(nn.Linear(3, 2), nn.LazyLinear(2)), nn.CrossEntropyLoss()
    seen = {fingerprint(model, loss)}
    nn.init.zeros_(model[0].weight)
    assert fingerprint(model.eval(), loss) in seen
    seen.add(fingerprint(model.half(), loss))
    model[1] = nn.Linear(2, 5).half()
    seen.add(fingerprint(model, loss))
    loss.ignore_index = 0
    seen.add(fingerprint(model, loss))
    assert len(seen) == 4


@pytest.mark.parametrize("model", [nn.Linear, lambda x: x, "resnet"])
def test_a_model_must_be_a_module(model):
    with pytest.raises(TypeError, match=r"instance of torch\.nn\.Module"):
        check(model, None)
