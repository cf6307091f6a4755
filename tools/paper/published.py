"""The paper's own figures, where their units are ours."""

# Of its Table 1. Its errors on images are in units that it does not give.
COLUMNS = {
    "boston": ("mae", "mse", "corr", "log_likelihood"),
    "lorenz": ("mae", "mse", "corr"),
    "molecules": ("mae", "mse", "corr"),
    "super_resolution": ("psnr", "ssim", "corr"),
    "mri": ("psnr", "ssim", "corr"),
}

FIGURES: dict[str, dict[str, tuple[float, ...]]] = {
    "boston": {
        "posta, Equation 4 as printed": (2.593, 10.51, 0.348, -2.06),
        "nll": (2.663, 10.75, 0.107, -2.42),
        "dropout": (2.851, 13.26, 0.014, -2.46),
        "concrete-dropout": (2.413, 10.18, 0.135, -2.15),
        "ensemble, deterministic": (2.971, 13.76, 0.011, -2.41),
        "anchored-ensemble": (2.553, 10.11, 0.154, -2.32),
        "ttda": (2.584, 10.30, 0.007, -2.24),
        "quantile": (2.684, 11.49, 0.237, -2.11),
        "collaborating": (2.594, 11.13, 0.213, -2.23),
    },
    "lorenz": {
        "posta, Equation 4 as printed": (0.153, 0.029, 0.821),
        "nll": (0.172, 0.048, 0.588),
        "dropout": (1.373, 3.463, 0.281),
        "concrete-dropout": (1.247, 3.198, 0.311),
        "ensemble, deterministic": (2.544, 11.65, 0.778),
        "anchored-ensemble": (2.122, 10.12, 0.432),
        "ttda": (1.391, 3.764, 0.438),
    },
    "molecules": {
        "posta, Equation 4 as printed": (0.513, 0.495, 0.567),
        "nll": (0.498, 0.463, 0.164),
        "dropout": (1.950, 5.828, 0.085),
        "concrete-dropout": (1.834, 5.212, 0.136),
        "ensemble, deterministic": (1.215, 2.388, 0.138),
        "anchored-ensemble": (1.087, 1.743, 0.182),
        "ttda": (0.903, 1.301, 0.157),
        "quantile": (0.527, 0.873, 0.189),
        "collaborating": (0.521, 0.845, 0.087),
    },
    "super_resolution": {
        "posta, Equation 4 as printed": (37.87, 0.962, 0.518),
        "nll": (37.15, 0.955, 0.189),
        "dropout": (35.64, 0.947, 0.033),
        "concrete-dropout": (35.71, 0.951, 0.134),
        "ensemble, deterministic": (36.61, 0.953, 0.029),
        "anchored-ensemble": (36.63, 0.957, 0.178),
        "ttda": (34.94, 0.939, 0.047),
        # Its Table 2.
        "T2 = 0, T3 = 0": (37.15, 0.955, 0.189),
        "T2 = 100, T3 = 0": (37.72, 0.961, 0.062),
        "T2 = 0, T3 = 100": (20.19, 0.793, 0.219),
        "T2 ↓, T3 = 0": (37.76, 0.961, 0.077),
        "T2 = 0, T3 ↓": (37.71, 0.960, 0.442),
        "T2 ↓, T3 ↓": (37.87, 0.962, 0.518),
        "T2 ↓, T3 ↓, Gaussian prior": (36.98, 0.952, 0.488),
        "T2 ↓, T3 ↓, Laplace prior": (37.92, 0.966, 0.503),
    },
    "mri": {
        "posta, Equation 4 as printed": (35.27, 0.946, 0.432),
        "nll": (34.34, 0.938, 0.134),
        "dropout": (32.45, 0.912, 0.159),
        "concrete-dropout": (32.97, 0.917, 0.189),
        "ensemble, deterministic": (33.76, 0.927, 0.110),
        "anchored-ensemble": (33.84, 0.933, 0.166),
        "ttda": (32.18, 0.904, 0.128),
    },
}


def published(program: str, label: str, metric: str) -> float | None:
    return dict(zip(COLUMNS[program], FIGURES[program].get(label, ()), strict=False)).get(metric)
