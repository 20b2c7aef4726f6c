"""The beam search and the searches of point clouds, against searches that try everything."""

import itertools

import pytest
import torch
from functions import Model
from torch import nn
from torch.testing import assert_close

import ipusim.torch as poptorch


def on_device(function, *args):
    return poptorch.inferenceModel(Model(lambda _, *args: function(*args)))(*args)


def labellings(probabilities, blank):
    """Every labelling with its probability, the most probable first."""
    totals = {}
    for path in itertools.product(range(probabilities.shape[1]), repeat=len(probabilities)):
        labels = tuple(label for label, _ in itertools.groupby(path) if label != blank)
        totals[labels] = totals.get(labels, 0) + probabilities[range(len(path)), path].prod().item()
    return sorted(totals.items(), key=lambda item: -item[1])


@pytest.mark.parametrize("blank", [0, 2])
def test_a_wide_beam_finds_the_most_probable_labellings(blank):
    probs, lengths = torch.randn(5, 3, 3).log_softmax(2), torch.tensor([5, 3, 1])
    scores, counts, labels = on_device(lambda *x: poptorch.ctc_beam_search_decoder(*x, blank, 40, 4), probs, lengths)
    assert labels.shape == (3, 4, 5)
    for row, length in enumerate(lengths):
        best = labellings(probs[:length, row].exp(), blank)[:4]
        found = [tuple(path[:count].tolist()) for path, count in zip(labels[row], counts[row], strict=True)]
        assert found[: len(best)] == [path for path, _ in best]
        assert scores[row].exp().tolist() == pytest.approx(
            [chance for _, chance in best] + [0] * (4 - len(best)), rel=1e-4
        )


def test_a_narrow_beam_reads_a_clear_signal():
    probs = (nn.functional.one_hot(torch.tensor([1, 1, 0, 1, 7, 7, 0, 0, 3] * 3), 9) * 9.0).log_softmax(1)[:, None]
    _, counts, labels = on_device(
        lambda *x: poptorch.ctc_beam_search_decoder(*x, beam_width=3), probs, torch.tensor([27])
    )
    assert labels[0, 0, : counts.item()].tolist() == [1, 1, 7, 3] * 3


def test_ctc_loss_trains():
    def function(m, x, targets, lengths, counts):
        return m.loss(m.layer(x).log_softmax(2), targets, lengths, counts)

    model = Model(function, layer=nn.Linear(4, 5), loss=nn.CTCLoss())
    batch = torch.randn(9, 2, 4), torch.tensor([[1, 1, 3], [4, 2, 0]]), torch.tensor([9, 6]), torch.tensor([3, 2])
    expected = model.layer.weight.detach() - 0.01 * torch.autograd.grad(model(*batch), model.layer.weight)[0]
    poptorch.trainingModel(model)(*batch)
    assert_close(model.layer.weight.detach(), expected)


@pytest.mark.parametrize("random_start", [False, True])
def test_each_sampled_point_is_the_farthest_from_those_before(random_start):
    points = torch.randn(30, 3)
    chosen = on_device(lambda x: poptorch.fps(x, [0, 10, 10, 30], 0.25, random_start), points)
    assert chosen.dtype == torch.long and len(chosen) == 3 + 5
    for begin, end, picks in ((0, 10, chosen[:3]), (10, 30, chosen[3:])):
        assert picks[0] == begin or (random_start and begin <= picks[0] < end)
        for count in range(1, len(picks)):
            assert picks[count] == begin + torch.cdist(points[begin:end], points[picks[:count]]).amin(1).argmax()


def test_the_nearest_point_is_of_the_same_example():
    x, y, of_x, of_y = torch.randn(9, 2), torch.randn(6, 2), torch.arange(9) // 5, torch.arange(6) // 3
    distances = torch.cdist(x, y)
    assert on_device(poptorch.nearest, x, y).equal(distances.argmin(1))
    expected = torch.cat([distances[:5, :3].argmin(1), distances[5:, 3:].argmin(1) + 3])
    assert on_device(poptorch.nearest, x, y, of_x, of_y).equal(expected)
    assert on_device(lambda x, y: poptorch.nearest(x, y, of_x.tolist(), of_y.tolist()), x, y).equal(expected)
    with pytest.raises(poptorch.ApplicationError, match="none in y"):
        on_device(poptorch.nearest, x, y, of_x, of_y * 0)
