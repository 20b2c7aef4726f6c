"""Determinants, inverses and linear systems, in terms of the factorisations."""

import torch
from torch import Tensor, linalg

from ipusim.torch.rules.table import decomposition


def _identity(like: Tensor, columns: int | None = None) -> Tensor:
    rows = like.shape[-2]
    return torch.eye(rows, rows if columns is None else columns, dtype=like.dtype).expand(*like.shape[:-2], -1, -1)


@decomposition("linalg_lu")
def _lu(a: Tensor, pivot: bool = True) -> tuple[Tensor, ...]:
    lu, pivots, _ = linalg.lu_factor_ex(a, pivot=pivot)
    return tuple(torch.lu_unpack(lu, pivots, unpack_pivots=pivot))


@decomposition("linalg_lu_solve")
def _lu_solve(lu: Tensor, pivots: Tensor, b: Tensor, left: bool = True, adjoint: bool = False) -> Tensor:
    if lu.shape[-1] == 0:
        return lu @ b if left else b @ lu
    if not left:
        return _lu_solve(lu, pivots, b.mT, True, not adjoint).mT
    permutation = torch.lu_unpack(lu, pivots, unpack_data=False)[0]

    def permuted(x: Tensor, axis: int) -> Tensor:
        order, x = torch.broadcast_tensors(permutation.argmax(axis)[..., None], x)
        return x.gather(-2, order)

    if adjoint:
        b = linalg.solve_triangular(lu.mT, b, upper=False)
        return permuted(linalg.solve_triangular(lu.mT, b, upper=True, unitriangular=True), -1)
    b = linalg.solve_triangular(lu, permuted(b, -2), upper=False, unitriangular=True)
    x: Tensor = linalg.solve_triangular(lu, b, upper=True)
    return x


def _factored(a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The factors, the pivots and the permutation's sign. PyTorch's backward formulas expect them in this layout."""
    lu, pivots, _ = linalg.lu_factor_ex(a.mT if a.is_contiguous() else a)
    swaps = (pivots != torch.arange(1, a.shape[-1] + 1)).sum(-1)
    return lu, pivots, 1 - 2 * (swaps % 2)


@decomposition("_linalg_det")
def _determinant(a: Tensor) -> tuple[Tensor, ...]:
    lu, pivots, sign = _factored(a)
    return sign * lu.diagonal(0, -2, -1).prod(-1), lu, pivots


@decomposition("_linalg_slogdet")
def _log_determinant(a: Tensor) -> tuple[Tensor, ...]:
    lu, pivots, sign = _factored(a)
    diagonal = lu.diagonal(0, -2, -1)
    return sign * diagonal.sign().prod(-1), diagonal.abs().log().sum(-1), lu, pivots


@decomposition("_linalg_solve_ex")
def _solve(a: Tensor, b: Tensor, left: bool = True, check_errors: bool = False) -> tuple[Tensor, ...]:
    is_vector = b.dim() == 1 or b.shape == a.shape[:-1]
    lu, pivots, info = linalg.lu_factor_ex(a)
    x = _lu_solve(lu, pivots, b[..., None] if is_vector else b, left)
    return x[..., 0] if is_vector else x, lu, pivots, info


@decomposition("linalg_inv_ex")
def _inverse(a: Tensor, check_errors: bool = False) -> tuple[Tensor, ...]:
    lu, pivots, info = linalg.lu_factor_ex(a)
    return _lu_solve(lu, pivots, _identity(a)), info


@decomposition("triangular_solve")
def _triangular_solve(
    b: Tensor, a: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> tuple[Tensor, ...]:
    x = linalg.solve_triangular(a.mT if transpose else a, b, upper=upper != transpose, unitriangular=unitriangular)
    return x, a.expand(*x.shape[:-2], -1, -1)


decomposition("cholesky")(lambda a, upper=False: linalg.cholesky(a, upper=upper))


@decomposition("cholesky_solve")
def _cholesky_solve(b: Tensor, factor: Tensor, upper: bool = False) -> Tensor:
    lower = factor.mT if upper else factor
    x: Tensor = linalg.solve_triangular(lower.mT, linalg.solve_triangular(lower, b, upper=False), upper=True)
    return x


decomposition("cholesky_inverse")(lambda factor, upper=False: _cholesky_solve(_identity(factor), factor, upper))
decomposition("linalg_householder_product")(lambda a, taus: torch.ormqr(a, taus, _identity(a, a.shape[-1])))


@decomposition("linalg_qr")
def _qr(a: Tensor, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    packed, taus = torch.geqrf(a)
    count = a.shape[-2] if mode == "complete" else min(a.shape[-2:])
    q = a.new_empty(0) if mode == "r" else torch.ormqr(packed, taus, _identity(a, count))
    return q, packed[..., :count, :].triu()
