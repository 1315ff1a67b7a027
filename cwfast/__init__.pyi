from . import plots as plots
from . import rates as rates
from . import scalar as scalar
from . import theory as theory
from .council.comparison import Comparison as Comparison
from .council.comparison import compare_weights as compare_weights
from .council.estimated import Weights as Weights
from .council.optimal import democracy_deficit as democracy_deficit
from .council.optimal import optimal_weights as optimal_weights
from .data.reading import read_votes as read_votes
from .data.sample import Sample as Sample
from .estimation.fit_result import Fit as Fit
from .estimation.fitting import fit as fit
from .estimation.hypotheses import HypothesisTest as HypothesisTest
from .estimation.likelihood import Likelihood as Likelihood
from .models.curie_weiss import CurieWeiss as CurieWeiss
from .models.inversion import solve_beta as solve_beta
from .models.markov import Chain as Chain
from .models.markov import metropolis as metropolis
from .models.mean_field import inverse_magnetization as inverse_magnetization
from .models.mean_field import magnetization as magnetization
from .models.moment_table import moment_table as moment_table
from .studies.runner import study as study
from .studies.study_result import StudyResult as StudyResult
from .validation import Validation as Validation
from .validation import validate as validate

__version__: str
