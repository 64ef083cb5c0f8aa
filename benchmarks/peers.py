"""Reference libraries, each timed on standardised data with the faster of one and two threads."""

import subprocess
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.timing import measure_best_time

MGCV_SCRIPT = """
suppressMessages(library(mgcv))
directory <- commandArgs(TRUE)[1]
train <- read.csv(file.path(directory, "train.csv"))
times <- sapply(rep(1:2, 4), function(threads) system.time(
  model <<- bam({arguments}, data = train, discrete = TRUE, nthreads = threads)
)[["elapsed"]])
test <- read.csv(file.path(directory, "test.csv"))
cat(min(times), predict(model, test, type = "response"), sep = "\\n")
"""


@dataclass
class PeerResult:
    """`fixed_values` are the fitted hyperparameters, as keyword arguments for `el.fit`."""

    name: str
    seconds: float
    fixed_values: dict


def _time_best_thread_count(job):
    runs = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for thread_count in (1, 2):
            with threadpool_limits(thread_count):
                runs.append(measure_best_time(job))
    return min(runs, key=lambda run: run[0])


def _standardise_columns(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


def _convert_hyperparameters(x, y, signal, noise, lengths=None):
    fixed_values = {"sigma_w": signal**0.5 * y.std(), "sigma_y": noise**0.5 * y.std()}
    return (
        fixed_values
        if lengths is None
        else fixed_values | {"bandwidths": np.asarray(lengths) * x.std(axis=0)}
    )


def fit_bayesian_ridge(x, y, spec):
    from sklearn.linear_model import BayesianRidge

    z, t = _standardise_columns(x), _standardise_columns(y)
    seconds, model = _time_best_thread_count(lambda: BayesianRidge().fit(z, t))
    return PeerResult(
        "BayesianRidge",
        seconds,
        _convert_hyperparameters(x, y, 1 / model.lambda_, 1 / model.alpha_),
    )


def fit_scikit_learn_gp(x, y, spec):
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

    z, t = _standardise_columns(x), _standardise_columns(y)
    kernel = ConstantKernel() * RBF(np.ones(x.shape[1]) if "ard" in spec else 1.0) + WhiteKernel()
    seconds, model = _time_best_thread_count(lambda: GaussianProcessRegressor(kernel).fit(z, t))
    signal, noise = model.kernel_.k1, model.kernel_.k2
    fixed_values = _convert_hyperparameters(
        x, y, signal.k1.constant_value, noise.noise_level, signal.k2.length_scale
    )
    return PeerResult("scikit-learn", seconds, fixed_values)


def fit_gpy(x, y, spec):
    import GPy

    z, t = _standardise_columns(x), _standardise_columns(y)[:, None]

    def optimise_model():
        model = GPy.models.GPRegression(z, t, GPy.kern.RBF(x.shape[1], ARD="ard" in spec))
        model.optimize()
        return model

    seconds, model = _time_best_thread_count(optimise_model)
    signal, noise = float(model.kern.variance[0]), float(model.likelihood.variance[0])
    return PeerResult(
        "GPy",
        seconds,
        _convert_hyperparameters(x, y, signal, noise, np.array(model.kern.lengthscale)),
    )


def _fit_classifier(create_classifier, x, y, test_x):
    """Return the fit time, and the probability of the positive class at `test_x`."""
    z = _standardise_columns(x)
    seconds, model = _time_best_thread_count(lambda: create_classifier().fit(z, y))
    return seconds, model.predict_proba((test_x - x.mean(axis=0)) / x.std(axis=0))[:, 1]


def fit_logistic_regression(x, y, test_x):
    from sklearn.linear_model import LogisticRegressionCV

    return _fit_classifier(LogisticRegressionCV, x, y, test_x)


def fit_process_classifier(x, y, test_x):
    from sklearn.gaussian_process import GaussianProcessClassifier
    from sklearn.gaussian_process.kernels import RBF, ConstantKernel

    return _fit_classifier(
        lambda: GaussianProcessClassifier(ConstantKernel() * RBF()), x, y, test_x
    )


def fit_mgcv_counts(x, y, test_x):
    return _run_bam('y ~ s(x, k = 20, bs = "cr"), family = nb()', x[:, 0], y, test_x[:, 0])


def fit_mgcv(x, y, test_x):
    seconds, predictions = _run_bam(
        'y ~ s(x, k = 40, bs = "cr")', x, _standardise_columns(y), test_x
    )
    return seconds, y.mean() + y.std() * predictions


def _run_bam(arguments, x, y, test_x):
    """Return mgcv's fit time, measured inside R, and its predictions at `test_x`."""
    centre, scale = x.mean(), x.std()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        train = np.column_stack(((x - centre) / scale, y))
        np.savetxt(directory / "train.csv", train, delimiter=",", header="x,y", comments="")
        np.savetxt(directory / "test.csv", (test_x - centre) / scale, header="x", comments="")
        (directory / "bam.R").write_text(MGCV_SCRIPT.format(arguments=arguments))
        command = ["Rscript", str(directory / "bam.R"), name]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    seconds, *predictions = map(float, output.split())
    return seconds, np.array(predictions)
