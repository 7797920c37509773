"""Finds absolute rotations from relative ones, robustly (Chatterjee and Govindu 2018)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slackwater.vision.arrays import Floats, Indices, group_sums
from slackwater.vision.geometry.rotations import quaternions, rotation_from_vector


@dataclass(frozen=True, kw_only=True)
class RotationAveragingOptions:
    l1_iterations: int = 30
    """The first iterations minimise absolute residuals, which has no local minimum."""
    robust_iterations: int = 10
    loss_scale_deg: float = 5.0
    """The scale of the Geman-McClure loss in the later ones. It allows for rough intrinsics."""
    min_residual_deg: float = 0.5
    """Smaller residuals count as this much in those first ones, which keeps the weights finite."""


class AveragedRotations(NamedTuple):
    rotations: Floats
    """(n, 3, 3), camera from world."""
    residuals_deg: Floats
    """The angle by which each edge disagrees with them, and so with the loops that it is in."""


def average_rotations(
    edges: Indices, second_from_first: Floats, weights: Floats, options: RotationAveragingOptions
) -> AveragedRotations:
    """The (m, 2) `edges` must connect all nodes, which are numbered from 0."""
    first, second = edges.T
    rotations = _chain_along_strongest_edges(edges, second_from_first, weights)
    count = len(rotations)
    for iteration in range(options.l1_iterations + options.robust_iterations):
        residuals = _rotation_vectors(rotations[second].mT @ second_from_first @ rotations[first])
        angles = np.degrees(np.linalg.norm(residuals, axis=1))
        if iteration < options.l1_iterations:
            robust = weights / angles.clip(min=options.min_residual_deg)
        else:
            robust = weights / (1 + (angles / options.loss_scale_deg) ** 2) ** 2
        # To first order, a residual is the difference of its two nodes' corrections.
        adjacency = np.zeros((count, count))
        np.add.at(adjacency, (first, second), robust)
        adjacency += adjacency.T
        pulls = robust[:, None] * residuals
        right_side = group_sums(second, pulls, count) - group_sums(first, pulls, count)
        laplacian = np.diag(adjacency.sum(axis=1)) - adjacency
        corrections = np.linalg.solve(laplacian[1:, 1:], right_side[1:])  # node 0 stays
        rotations[1:] = rotations[1:] @ rotation_from_vector(corrections)
    return AveragedRotations(rotations, angles)


def _chain_along_strongest_edges(
    edges: Indices, second_from_first: Floats, weights: Floats
) -> Floats:
    """Composes the relative rotations along a maximum spanning tree, by Prim's algorithm."""
    count = edges.max() + 1
    rotations, is_reached = np.tile(np.eye(3), (count, 1, 1)), np.arange(count) == 0
    for _ in range(count - 1):
        leaves_tree = is_reached[edges].sum(axis=1) == 1
        edge = np.argmax(np.where(leaves_tree, weights, -1))
        first, second = edges[edge]
        if is_reached[first]:
            rotations[second] = second_from_first[edge] @ rotations[first]
        else:
            rotations[first] = second_from_first[edge].T @ rotations[second]
        is_reached[edges[edge]] = True
    return rotations


def _rotation_vectors(rotations: Floats) -> Floats:
    cosine, axis = np.hsplit(quaternions(rotations), [1])
    half_angle = np.arctan2(np.linalg.norm(axis, axis=1, keepdims=True), cosine)
    return np.asarray(2 * axis / np.sinc(half_angle / np.pi))
