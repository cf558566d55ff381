"""lme4's formulas, from their text to their terms. No table is needed, and nothing is run."""

from taskgrove.datasets._grammar.algebra import Product, Sum, name_of_term
from taskgrove.datasets._grammar.bars import RandomTerm
from taskgrove.datasets._grammar.calls import CONSTANTS, TRUTHS, WORDS, Arguments, function_of
from taskgrove.datasets._grammar.foreign import refuse_random
from taskgrove.datasets._grammar.syntax import LARGEST, Node, Refusal, fault, pointing_at
from taskgrove.datasets._grammar.terms import ParsedFormula, parsed
