"""One call of each guarded operator, on an input `i` that is valid in [0, N)."""

import torch
import torch.nn.functional as F

N = 7


def ones(i, *shape):
    return torch.ones(shape, device=i.device)


def table(i):
    return torch.arange(N * 8.0, device=i.device).view(N, 8)


def wide(i):
    """What `i` can index along its last dimension."""
    return ones(i, *i.shape[:-1], N)


def like(i):
    return ones(i, *i.shape)


def half(i):
    return torch.full_like(i, 0.5)


def logits(i):
    return ones(i, i.shape[0], N, *i.shape[1:])


def starts(i, *offsets):
    return torch.tensor(offsets, dtype=i.dtype, device=i.device)


def mask(i):
    return torch.eye(2, dtype=torch.bool, device=i.device) & (starts(i, 1, 0) > 0)


# A name, the operator in its record, and what `i` may be: its dimensions, and "i" for int32 or
# int64, "l" for int64, "b" for uint8 or int64, or "f" for any float.
CALLS = {
    "embedding": ("embedding", "123i", lambda i: F.embedding(i, table(i))),
    "embedding_padded": ("embedding", "2i", lambda i: F.embedding(i, table(i), padding_idx=-1)),
    "embedding_renorm": ("embedding", "2i", lambda i: F.embedding(i, table(i), max_norm=1.0)),
    "bag": ("embedding_bag", "1i", lambda i: F.embedding_bag(i, table(i), starts(i, 0, 1))),
    "bag_max": (
        "embedding_bag",
        "1i",
        lambda i: F.embedding_bag(i, table(i), starts(i, 0, 1), mode="max"),
    ),
    "index_select": ("index_select", "1i", lambda i: table(i).T.index_select(-1, i)),
    "gather": ("gather", "123i", lambda i: wide(i).gather(-1, i)),
    "scatter": ("scatter", "123l", lambda i: wide(i).scatter(-1, i, like(i))),
    "scatter_value": ("scatter", "2l", lambda i: wide(i).scatter_(1, i, 2.5)),
    "scatter_add": ("scatter", "123i", lambda i: wide(i).scatter_add_(-1, i, like(i))),
    "scatter_reduce": ("scatter", "2l", lambda i: wide(i).scatter_reduce(1, i, like(i), "amax")),
    "index_add": ("index_add", "1i", lambda i: table(i).index_add(0, i, ones(i, len(i), 8))),
    "index_reduce": (
        "index_reduce",
        "1i",
        lambda i: table(i).index_reduce(0, i, ones(i, len(i), 8), "amax"),
    ),
    "index_copy": ("index_copy", "1l", lambda i: table(i).index_copy_(0, i, ones(i, len(i), 8))),
    "index_fill": ("index_fill", "1l", lambda i: table(i).index_fill(0, i, -1)),
    "take": ("take", "123l", lambda i: ones(i, 1, N).take(i)),
    "put": ("put", "2l", lambda i: ones(i, N, 1).put_(i, like(i))),
    "index": ("index", "123i", lambda i: table(i)[i]),
    "index_second": ("index", "12i", lambda i: ones(i, 20, 3, N)[i.clamp(0, 0) + 19, :, i]),
    "index_from_cpu": ("index", "2l", lambda i: table(i)[i.cpu()]),
    "index_after_mask": ("index", "2l", lambda i: ones(i, 2, 2, N)[mask(i), i]),
    "index_put": ("index_put", "12i", lambda i: table(i).index_put((i,), ones(i, 8))),
    "index_put_adding": ("index_put", "2l", lambda i: table(i).index_put_((i,), ones(i, 8), True)),
    "one_hot": ("one_hot", "123l", lambda i: F.one_hot(i, N)),
    "nll_loss": ("nll_loss", "1b", lambda i: F.nll_loss(logits(i), i)),
    "cross_entropy": ("nll_loss", "123l", lambda i: F.cross_entropy(logits(i), i)),
    "cross_entropy_each": (
        "nll_loss",
        "123l",
        lambda i: F.cross_entropy(logits(i), i, reduction="none", ignore_index=N),
    ),
    "bce_input": ("binary_cross_entropy", "123f", lambda i: F.binary_cross_entropy(i, half(i))),
    "bce_target": ("binary_cross_entropy", "2f", lambda i: F.binary_cross_entropy(half(i), i)),
    "multinomial": ("multinomial", "12f", lambda i: torch.multinomial(i, 1)),
    "multinomial_many": ("multinomial", "12f", lambda i: torch.multinomial(i, 3, True)),
}
# Where PyTorch has named tensors, these are checked only in compiled graphs.
UNGUARDED = {"index_fill"} if hasattr(torch.Tensor, "refine_names") else set()
