"""The metrics from their definitions, sharing no code with the library."""

import math
from bisect import bisect_left, bisect_right
from statistics import NormalDist, fmean

NORMAL = NormalDist()


def coverage(sorted_abs_z, level):
    half_width = NORMAL.inv_cdf((1 + level) / 2) if level < 1 else math.inf
    return bisect_right(sorted_abs_z, half_width) / len(sorted_abs_z)


def uce(variances, squared_errors, bins=15):
    low, high = min(variances), max(variances)
    inner_edges = [low + (high - low) * k / bins for k in range(1, bins)]
    groups = {}
    for i, variance in enumerate(variances):
        groups.setdefault(bisect_left(inner_edges, variance), []).append(variance - squared_errors[i])
    return sum(len(gaps) / len(variances) * abs(fmean(gaps)) for gaps in groups.values())


def correlation(first, second):
    def covariance(a, b):
        mean_a, mean_b = fmean(a), fmean(b)
        return fmean((x - mean_a) * (b[i] - mean_b) for i, x in enumerate(a))

    return covariance(first, second) / math.sqrt(covariance(first, first) * covariance(second, second))


def ence(sigmas, squared_errors, bins=10):
    low, high = min(sigmas), max(sigmas)
    groups = {}
    for sigma, squared_error in zip(sigmas, squared_errors, strict=True):
        groups.setdefault(min(int((sigma - low) / (high - low) * bins), bins - 1), []).append((sigma**2, squared_error))
    roots = ([math.sqrt(fmean(part)) for part in zip(*group, strict=True)] for group in groups.values())
    return fmean(abs(expected - found) / expected for expected, found in roots)


def score(mean, sigma, target):
    residuals = [y - mean[i] for i, y in enumerate(target)]
    points = [(s, residuals[i] / s) for i, s in enumerate(sigma)]
    variances = [s * s for s in sigma]
    squared_errors = [r * r for r in residuals]
    sorted_abs_z = sorted(abs(z) for _, z in points)
    return {
        "mae": fmean(map(abs, residuals)),
        "mse": fmean(squared_errors),
        "rmse": math.sqrt(fmean(squared_errors)),
        "corr": correlation(variances, squared_errors),
        "uce": uce(variances, squared_errors),
        "log_likelihood": -fmean(math.log(2 * math.pi) / 2 + math.log(s) + z * z / 2 for s, z in points),
        "ece": fmean(abs(coverage(sorted_abs_z, k / 99) - k / 99) for k in range(100)),
        "rmsce": math.sqrt(fmean((coverage(sorted_abs_z, k / 99) - k / 99) ** 2 for k in range(100))),
        "ence": ence(sigma, squared_errors),
        "sharpness": math.sqrt(fmean(variances)),
        "crps": fmean(s * (z * (2 * NORMAL.cdf(z) - 1) + 2 * NORMAL.pdf(z) - math.pi**-0.5) for s, z in points),
        "coverage95": coverage(sorted_abs_z, 0.95),
    }
