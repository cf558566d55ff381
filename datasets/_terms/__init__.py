"""The terms of the linear predictor that all tasks share. Each kind is one file."""

from taskgrove.datasets._terms.block import NO_BLOCK, Block, Layout, Shape, Stack
from taskgrove.datasets._terms.curve import Curve, SplineCurve
from taskgrove.datasets._terms.curve_by import CurveBy
from taskgrove.datasets._terms.grouping import LEVEL_INTERCEPT, Grouping, check_groupings
from taskgrove.datasets._terms.intercept import INTERCEPT, ROOT_INTERCEPT_SD, SLOPES, with_intercept
from taskgrove.datasets._terms.kinds import TERMS, smooth_functions, term_from_json
from taskgrove.datasets._terms.pair import Pair, products
from taskgrove.datasets._terms.shared import SharedWeights
from taskgrove.datasets._terms.surface import Surface, by_side
from taskgrove.datasets._terms.task_bars import TaskBars, as_matrix
from taskgrove.datasets._terms.task_curve import COSINES, TaskCurve, bends
from taskgrove.datasets._terms.term import Smooth, Term, Training
