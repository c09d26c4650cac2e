"""The types of the names that `__init__.py` loads on first use."""

from hwqnn.backends.registry import load_device as load_device
from hwqnn.devices.device import Device as Device
from hwqnn.devices.readers.counts import read_counts as read_counts
from hwqnn.errors import HwqnnError as HwqnnError
from hwqnn.errors import InputError as InputError
from hwqnn.errors import RunStopped as RunStopped
from hwqnn.estimators.features import QNNFeatures as QNNFeatures
from hwqnn.estimators.sklearn import QNNClassifier as QNNClassifier
from hwqnn.estimators.sklearn import QNNRegressor as QNNRegressor
from hwqnn.experiments.comparison import compare as compare
from hwqnn.job.job import Job as Job
from hwqnn.model.model import Model as Model
from hwqnn.placement.graph import lattice_graph as lattice_graph
from hwqnn.placement.layout import compile_model as compile_model
from hwqnn.prediction.advice import Advice as Advice
from hwqnn.prediction.advice import advise as advise
from hwqnn.prediction.prediction import Prediction as Prediction
from hwqnn.prediction.prediction import predict as predict
from hwqnn.runs.manage import cancel as cancel
from hwqnn.runs.manage import status as status
from hwqnn.runs.past_counts import learn_noise as learn_noise
from hwqnn.runs.probing import probe as probe
from hwqnn.runs.run import Run as Run
from hwqnn.runs.run import load_model as load_model
from hwqnn.runs.run import open_run as open_run
from hwqnn.runs.running import resume as resume
from hwqnn.runs.running import run as run
from hwqnn.runs.sources import learn_from as learn_from
from hwqnn.runs.trained import TrainedModel as TrainedModel
from hwqnn.twin.marginals import noisy_marginals as noisy_marginals
from hwqnn.twin.probabilities import noisy_probabilities as noisy_probabilities
from hwqnn.twin.rate import estimate_rate as estimate_rate
from hwqnn.twin.twin import Twin as Twin

__version__: str
